//! Resume tokens.
//!
//! A token is 33 bytes in URL-safe base64, with numbers in big-endian order:
//!
//! | version | run id | sequence | mark | CRC-32 of the rest |
//! |---------|--------|----------|------|--------------------|
//! | 1       | 16     | 8        | 4    | 4                  |

use std::{fmt, str::FromStr};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use bytes::{Buf, BufMut};

use super::id::RunId;

const VERSION: u8 = 1;
const BODY_LEN: usize = 29;
const LEN: usize = BODY_LEN + 4;

/// A position in one run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Token {
    /// The run.
    pub run: RunId,
    /// The last update that the holder has; zero at the beginning.
    pub sequence: u64,
    /// The [mark](super::journal::Entry::mark) of that update.
    pub mark: u32,
}

/// Why text is not a token.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum InvalidToken {
    #[error("is empty; a settled run has no token, so name it by its id")]
    Empty,
    #[error("is cut off or damaged")]
    Damaged,
    #[error("comes from a newer release of Continuo")]
    Newer,
}

impl Token {
    /// The position before a run's first update.
    pub fn beginning(run: RunId) -> Self {
        Self {
            run,
            sequence: 0,
            mark: 0,
        }
    }

    /// The token as users hold it.
    pub fn encode(self) -> String {
        let mut bytes = [0; LEN];
        let (body, checksum) = bytes.split_at_mut(BODY_LEN);
        let mut fields = &mut *body;
        fields.put_u8(VERSION);
        fields.put_slice(&self.run.0);
        fields.put_u64(self.sequence);
        fields.put_u32(self.mark);
        checksum.copy_from_slice(&crc32fast::hash(body).to_be_bytes());
        BASE64_URL_SAFE_NO_PAD.encode(bytes)
    }
}

impl From<RunId> for Token {
    fn from(run: RunId) -> Self {
        Self::beginning(run)
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.encode())
    }
}

impl FromStr for Token {
    type Err = InvalidToken;

    fn from_str(text: &str) -> Result<Self, InvalidToken> {
        let text = text.trim();
        if text.is_empty() {
            return Err(InvalidToken::Empty);
        }
        // Room for a later, longer version to be recognised as one.
        let mut buffer = [0; 4 * LEN];
        let len = BASE64_URL_SAFE_NO_PAD
            .decode_slice(text, &mut buffer)
            .map_err(|_| InvalidToken::Damaged)?;
        let (body, checksum) = buffer[..len]
            .split_last_chunk()
            .ok_or(InvalidToken::Damaged)?;
        if crc32fast::hash(body) != u32::from_be_bytes(*checksum) {
            return Err(InvalidToken::Damaged);
        }
        match body.split_first() {
            Some((&VERSION, mut fields)) if len == LEN => Ok(Self {
                run: RunId(fields.get_u128().to_be_bytes()),
                sequence: fields.get_u64(),
                mark: fields.get_u32(),
            }),
            Some((&version, _)) if version > VERSION => Err(InvalidToken::Newer),
            _ => Err(InvalidToken::Damaged),
        }
    }
}
