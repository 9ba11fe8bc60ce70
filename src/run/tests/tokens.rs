//! A token is the position that it was made for, or an error.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use proptest::{prelude::*, sample::Index};

use crate::run::{InvalidToken, RunId, Token, journal::BlobId};

pub fn token() -> impl Strategy<Value = Token> {
    let sequence = prop_oneof![0..1_000_u64, any::<u64>(), Just(u64::MAX)];
    (any::<[u8; 16]>(), sequence, any::<u32>()).prop_map(|(run, sequence, mark)| Token {
        run: RunId(run),
        sequence,
        mark,
    })
}

/// Any bytes, under a checksum that is right for them.
pub fn sealed(body: &[u8]) -> String {
    let checksum = crc32fast::hash(body).to_be_bytes();
    BASE64_URL_SAFE_NO_PAD.encode([body, &checksum].concat())
}

#[test]
fn a_token_of_version_1_keeps_its_meaning() {
    let token = Token {
        run: RunId(*b"0123456789abcdef"),
        sequence: 258,
        mark: 0xfeed_beef,
    };
    assert_eq!(
        "ATAxMjM0NTY3ODlhYmNkZWYAAAAAAAABAv7tvu_TgX0G".parse(),
        Ok(token)
    );
}

proptest! {
    #![proptest_config(super::config(256))]

    #[test]
    fn a_token_is_short_url_safe_and_read_back(token in token(), space in "[ \t\r\n]{0,3}") {
        let text = token.to_string();
        prop_assert_eq!(text.len(), 44);
        prop_assert!(text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)));
        // Command lines tell a token from a flag and from a run id by how it begins.
        prop_assert!(text.starts_with('A'));
        prop_assert_eq!(format!("{space}{text}{space}").parse(), Ok(token));
    }

    #[test]
    fn every_change_of_one_character_is_refused(token in token(), at in any::<Index>()) {
        let text = token.to_string();
        let at = at.index(text.len());
        for other in (' '..='~').map(String::from).chain([String::new(), "é".into()]) {
            let changed = [&text[..at], &other, &text[at + 1..]].concat();
            if changed != text {
                prop_assert_eq!(changed.parse::<Token>(), Err(InvalidToken::Damaged));
            }
        }
    }

    #[test]
    fn a_token_that_is_cut_or_extended_is_refused(token in token(), extra in "[!-~]{1,200}") {
        let text = token.to_string();
        let pieces = (1..text.len()).flat_map(|at| [&text[..at], &text[at..]]);
        for changed in pieces.chain([format!("{text}{extra}").as_str()]) {
            prop_assert_eq!(changed.parse::<Token>(), Err(InvalidToken::Damaged));
        }
    }

    #[test]
    fn a_later_version_is_named_as_such(
        version in 2..=u8::MAX,
        fields in prop::collection::vec(any::<u8>(), 0..100),
    ) {
        let text = sealed(&[&[version], &fields[..]].concat());
        prop_assert_eq!(text.parse::<Token>(), Err(InvalidToken::Newer));
    }

    #[test]
    fn ids_are_read_back(update in token(), part in any::<u8>()) {
        let blob = BlobId { update, part };
        prop_assert_eq!(blob.to_string().parse(), Ok(blob));
        prop_assert_eq!(update.run.to_string().parse(), Ok(update.run));
    }
}
