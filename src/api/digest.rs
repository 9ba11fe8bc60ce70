//! A digest in which neither the order of a JSON object's keys nor its white space counts.
//!
//! JSON is hashed as it is parsed, since a tree can take thirty times the memory of its text.

use std::{collections::BTreeMap, fmt};

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use sha2::{Digest as _, Sha256};

use crate::limits;

#[derive(Default)]
pub struct Digest(Sha256);

impl Digest {
    pub fn text(&mut self, text: &str) {
        self.number(text.len() as u128);
        self.0.update(text);
    }

    pub fn number(&mut self, number: u128) {
        self.0.update(number.to_be_bytes());
    }

    pub fn labels(&mut self, labels: &BTreeMap<String, String>) {
        self.number(labels.len() as u128);
        for (key, value) in labels {
            self.text(key);
            self.text(value);
        }
    }

    /// Adds a JSON value. An error continues a sentence about it, and quotes none of it.
    pub fn json(&mut self, json: &str) -> Result<(), String> {
        let mut parser = serde_json::Deserializer::from_str(json);
        let parsed = Value {
            digest: self,
            depth: 0,
        }
        .deserialize(&mut parser)
        .and_then(|()| parser.end());
        parsed.map_err(|error| {
            if error.is_data() {
                error.to_string()
            } else if error.to_string().contains("hex escape") {
                format!(
                    "has half a surrogate pair, as when text is cut within a character: {error}"
                )
            } else {
                format!("is not valid JSON: {error}")
            }
        })
    }

    pub fn finish(self) -> String {
        hex::encode(self.0.finalize())
    }

    fn tagged(&mut self, tag: u8, bytes: &[u8]) {
        self.0.update([tag]);
        self.0.update(bytes);
    }
}

struct Value<'a> {
    digest: &'a mut Digest,
    depth: usize,
}

impl Value<'_> {
    fn inner_depth<E: de::Error>(&self) -> Result<usize, E> {
        if self.depth == limits::JSON_DEPTH {
            return Err(E::custom(format_args!(
                "nests more than {} levels deep",
                limits::JSON_DEPTH
            )));
        }
        Ok(self.depth + 1)
    }

    fn scalar<E>(self, tag: u8, bytes: &[u8]) -> Result<(), E> {
        self.digest.tagged(tag, bytes);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Value<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Value<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON value")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.scalar(b'n', &[])
    }

    fn visit_bool<E>(self, value: bool) -> Result<(), E> {
        self.scalar(b'b', &[value.into()])
    }

    fn visit_u64<E>(self, value: u64) -> Result<(), E> {
        self.scalar(b'u', &value.to_be_bytes())
    }

    fn visit_i64<E>(self, value: i64) -> Result<(), E> {
        self.scalar(b'i', &value.to_be_bytes())
    }

    fn visit_f64<E>(self, value: f64) -> Result<(), E> {
        self.scalar(b'f', &value.to_be_bytes())
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.digest.tagged(b's', &[]);
        self.digest.text(text);
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<(), A::Error> {
        let depth = self.inner_depth()?;
        self.digest.tagged(b'[', &[]);
        while elements
            .next_element_seed(Value {
                digest: self.digest,
                depth,
            })?
            .is_some()
        {}
        self.scalar(b']', &[])
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let depth = self.inner_depth()?;
        // A sum is the same in any order.
        let mut sum = 0_u128;
        let (mut member, mut count) = (Digest::default(), 0);
        while members
            .next_key_seed(Value {
                digest: &mut member,
                depth,
            })?
            .is_some()
        {
            members.next_value_seed(Value {
                digest: &mut member,
                depth,
            })?;
            count += 1;
            if count > limits::JSON_MEMBERS {
                let limit = limits::JSON_MEMBERS;
                return Err(de::Error::custom(format_args!(
                    "has an object of more than {limit} members"
                )));
            }
            let hash = member.0.finalize_reset();
            sum = sum.wrapping_add(hash.first_chunk().copied().map_or(0, u128::from_be_bytes));
        }
        self.scalar(b'{', &sum.to_be_bytes())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn of(json: &str) -> String {
        let mut digest = Digest::default();
        digest.json(json).unwrap();
        digest.finish()
    }

    #[test]
    fn spelling_does_not_count() {
        assert_eq!(
            of(r#"{"a":[1,{"x":"é","y":null}],"b":2}"#),
            of(r#" { "b":2, "a":[1, {"y":null,"x":"\u00e9"}] }"#)
        );
    }

    #[test]
    fn structure_does() {
        let values = [
            "[1,2]",
            "[2,1]",
            "[[1],2]",
            "[[1,2]]",
            r#"["1",2]"#,
            "[]",
            "{}",
            "null",
            "false",
            r#""""#,
            r#"{"a":1,"b":2}"#,
            r#"{"a":2,"b":1}"#,
            r#"{"a":{"b":1}}"#,
            r#"["ab",""]"#,
            r#"["a","b"]"#,
        ];
        assert_eq!(
            values
                .iter()
                .map(|json| of(json))
                .collect::<HashSet<_>>()
                .len(),
            values.len()
        );
    }
}
