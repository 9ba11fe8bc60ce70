//! Bearer keys, and telling whose a key is.

use std::{fmt, str::FromStr, sync::Arc};

use sha2::{Digest, Sha256};
use subtle::{Choice, ConditionallySelectable, ConstantTimeEq};

use super::secret::{Content, Secret};
use crate::time::Timestamp;

/// The digests of some bearer keys. Comparing digests hides the keys' lengths as well.
#[derive(Clone, Default)]
pub(super) struct Keys(Arc<[KeyDigest]>);

/// Two words compare in constant time much faster than 32 bytes.
pub(super) type KeyDigest = [u128; 2];

impl Keys {
    pub(super) fn digests(&self) -> &[KeyDigest] {
        &self.0
    }
}

impl Content for Keys {
    fn parse(text: &str) -> Result<Self, &'static str> {
        if text.trim().is_empty() {
            return Err("it is empty; a holder with no key needs a `# comment` line in its place");
        }
        let keys = (text.lines().map(str::trim))
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .map(|key| {
                (key.bytes().all(|byte| byte.is_ascii_graphic()))
                    .then(|| digest(key))
                    .ok_or("it must hold one key a line, in printable ASCII without spaces")
            });
        keys.collect::<Result<_, _>>().map(Self)
    }

    /// Someone who empties or deletes the file means to lock its holder out.
    fn fallback(&self) -> Self {
        Self::default()
    }
}

fn digest(key: impl AsRef<[u8]>) -> KeyDigest {
    let bytes = Sha256::digest(key);
    let (halves, _) = bytes.as_chunks();
    [0, 1].map(|half| u128::from_le_bytes(halves[half]))
}

/// What shows that a caller has a key.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Proof {
    /// The key itself.
    Key(KeyDigest),
    /// A ticket that was made from it.
    Ticket(Ticket),
}

/// Stands for a key until it expires or that key is revoked, so that a browser need not keep the
/// key. Any replica can check one, since nothing of it is stored.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket {
    /// When it stops working.
    pub expiry: Timestamp,
    seal: KeyDigest,
}

impl Proof {
    /// That of a bearer key.
    pub fn of_key(key: &str) -> Self {
        Self::Key(digest(key.trim()))
    }

    fn is_of(&self, key: &KeyDigest) -> Choice {
        match self {
            Self::Key(presented) => key.ct_eq(presented),
            Self::Ticket(ticket) => Ticket::sealed(key, ticket.expiry).seal.ct_eq(&ticket.seal),
        }
    }
}

impl Ticket {
    /// One for a bearer key.
    pub fn new(key: &str, expiry: Timestamp) -> Self {
        Self::sealed(&digest(key.trim()), expiry)
    }

    fn sealed([first, second]: &KeyDigest, expiry: Timestamp) -> Self {
        let words = [*first, *second, expiry.0.into()].map(u128::to_le_bytes);
        let seal = digest(words.as_flattened());
        Self { expiry, seal }
    }
}

impl fmt::Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:x}.{:x}.{:x}",
            self.expiry.0, self.seal[0], self.seal[1]
        )
    }
}

impl FromStr for Ticket {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let mut words = text.splitn(3, '.');
        let mut next = || u128::from_str_radix(words.next().ok_or(())?, 16).map_err(drop);
        Ok(Self {
            expiry: Timestamp(next()?.try_into().map_err(drop)?),
            seal: [next()?, next()?],
        })
    }
}

/// The position of the one holder who has the key of `proof`. It compares with every key of every
/// holder, without stopping at a match.
pub(super) fn sole_holder<'a>(
    holders: impl Iterator<Item = &'a Vec<Secret<Keys>>>,
    proof: &Proof,
) -> Option<usize> {
    let (mut count, mut holder) = (0, 0);
    for (index, sources) in (0_u32..).zip(holders) {
        let mut holds = Choice::from(0);
        for keys in sources {
            for key in keys.get().digests() {
                holds |= proof.is_of(key);
            }
        }
        count += usize::from(holds.unwrap_u8());
        holder.conditional_assign(&index, holds);
    }
    (count == 1).then_some(holder as usize)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn keys_are_rotated_and_revoked_through_their_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("keys");
        fs::write(&path, "# the web team\nold\n\n new \n").unwrap();
        let sources = [
            Secret::fixed("fixed").unwrap(),
            Secret::file(&path).unwrap(),
        ]
        .map(|it| vec![it]);
        let holder = |key: &str| {
            let by_key = sole_holder(sources.iter(), &Proof::of_key(key));
            let ticket = Ticket::new(key, Timestamp(7)).to_string().parse().unwrap();
            assert_eq!(sole_holder(sources.iter(), &Proof::Ticket(ticket)), by_key);
            by_key.map_or("nobody", |index| ["ops", "web"][index])
        };
        let holders = || {
            sources[1][0].expire();
            ["fixed", "old", "new"].map(holder)
        };
        assert_eq!(holders(), ["ops", "web", "web"]);
        for stranger in ["", "ne", "newer", "# the web team"] {
            assert_eq!(holder(stranger), "nobody");
        }

        fs::write(&path, "new\nfixed\n").unwrap();
        assert_eq!(holders(), ["nobody", "nobody", "web"]);
        fs::write(&path, "\n").unwrap();
        assert_eq!(holders(), ["ops", "nobody", "nobody"]);
        assert_eq!(holder(""), "nobody");
        fs::write(&path, "new\nnew\n").unwrap();
        assert_eq!(holders(), ["ops", "nobody", "web"]);
        fs::remove_file(&path).unwrap();
        assert_eq!(holders(), ["ops", "nobody", "nobody"]);
    }

    #[test]
    fn a_ticket_cannot_be_made_to_last_longer() {
        let sources = [vec![Secret::fixed("key").unwrap()]];
        let ticket = Ticket {
            expiry: Timestamp(8),
            ..Ticket::new("key", Timestamp(7))
        };
        assert_eq!(sole_holder(sources.iter(), &Proof::Ticket(ticket)), None);
    }
}
