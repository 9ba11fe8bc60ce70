//! Resume tokens and ids. What is accepted reads back the same, and a token has only one spelling.

#![no_main]

use std::str::FromStr;

use base64::prelude::*;
use continuo::run::{RunId, Token, journal::BlobId};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // With its checksum too, which mutation alone would never get right.
    let checksum = crc32fast::hash(bytes).to_be_bytes();
    let sealed = BASE64_URL_SAFE_NO_PAD.encode([bytes, &checksum].concat());
    for text in [&*String::from_utf8_lossy(bytes), &sealed] {
        if let Ok(token) = text.parse::<Token>() {
            assert_eq!(token.to_string(), text.trim());
        }
        check::<BlobId>(text);
        check::<RunId>(text);
    }
});

fn check<T: FromStr + ToString + PartialEq>(text: &str) {
    if let Ok(parsed) = text.parse::<T>() {
        assert!(parsed.to_string().parse().ok() == Some(parsed), "{text}");
    }
}
