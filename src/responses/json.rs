//! Lenient readers for the members of a server's JSON.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{SeqAccess, Visitor},
};
use serde_json::value::RawValue;

/// The most bytes that are kept of a [`short`] field.
pub const MAX_SHORT: usize = 4096;

/// Text that is not what a Responses server should have sent. It keeps none of that text, which
/// may hold a prompt.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the upstream sent something that is not a Responses object")]
pub struct Malformed;

/// Parses a JSON object. On its own, serde would also fill a struct from an array.
pub fn object<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Malformed> {
    if !json.trim_start().starts_with('{') {
        return Err(Malformed);
    }
    serde_json::from_str(json).map_err(|_| Malformed)
}

/// Reads a field, taking null or a value of another type as the default.
pub fn lenient<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    let raw = <&RawValue>::deserialize(deserializer)?;
    Ok(serde_json::from_str(raw.get()).unwrap_or_default())
}

/// Reads a field that travels outside any blob, so that its size has to be bounded.
pub fn short<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    lenient(deserializer).map(|text: String| shortened(&text).to_owned())
}

/// As much of `text` as a [`short`] field keeps.
pub fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_SHORT)]
}

/// Visits the elements of an array, and nothing of another value. A list of them could take many
/// times the memory of its text.
pub fn for_each_element<'a>(array: &'a RawValue, visit: impl FnMut(&'a RawValue)) {
    struct Elements<F>(F);

    impl<'a, F: FnMut(&'a RawValue)> Visitor<'a> for Elements<F> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an array")
        }

        fn visit_seq<A: SeqAccess<'a>>(mut self, mut elements: A) -> Result<(), A::Error> {
            while let Some(element) = elements.next_element()? {
                self.0(element);
            }
            Ok(())
        }
    }

    if array.get().starts_with('[') {
        // A raw value is valid JSON.
        let _ = array.deserialize_seq(Elements(visit));
    }
}

/// The JSON of an array with each element translated, given its position. The first error ends it.
pub fn map_elements<'a, E>(
    array: &'a RawValue,
    mut translate: impl FnMut(usize, &'a RawValue) -> Result<String, E>,
) -> Result<String, E> {
    let (mut json, mut position) = (Ok(String::from("[")), 0);
    for_each_element(array, |element| {
        if let Ok(list) = &mut json {
            match translate(position, element) {
                Ok(element) => list.extend([if position > 0 { "," } else { "" }, &element]),
                Err(error) => json = Err(error),
            }
        }
        position += 1;
    });
    Ok(json? + "]")
}

/// Reads a model's text. JSON allows half a surrogate pair, which must not cost the whole answer.
pub fn prose(value: &RawValue) -> Option<String> {
    struct Lossy;

    impl Visitor<'_> for Lossy {
        type Value = String;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
            Ok(String::from_utf8_lossy(bytes).into_owned())
        }
    }

    value.deserialize_bytes(Lossy).ok()
}
