//! Tenants, and telling which of them a bearer key belongs to.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use sha2::{Digest, Sha256};
use subtle::{Choice, ConditionallySelectable, ConstantTimeEq};

use super::secret::{Content, Secret};

/// A group of callers who share runs and sessions, and can see no one else's.
#[derive(Clone, Debug, Default)]
pub struct Tenant {
    /// The agents of which every run must name one. `None` allows any agent, or none.
    pub agents: Option<BTreeSet<String>>,
    /// Whether its requests may replace an agent's settings and add hosted tools.
    pub allow_overrides: bool,
    /// The most runs of this tenant that generate at once.
    pub max_concurrent: Option<usize>,
    /// Whether its requests may name what the upstream stores, such as responses and files.
    pub upstream_ids: bool,
    pub(super) keys: Vec<Secret<Keys>>,
}

/// The digests of some bearer keys. Comparing digests hides the keys' lengths as well.
#[derive(Clone, Default)]
pub(super) struct Keys(Arc<[KeyDigest]>);

/// Two words compare in constant time much faster than 32 bytes.
type KeyDigest = [u128; 2];

impl Keys {
    pub(super) fn digests(&self) -> &[KeyDigest] {
        &self.0
    }
}

impl Content for Keys {
    fn parse(text: &str) -> Result<Self, &'static str> {
        if text.trim().is_empty() {
            return Err("it is empty; a tenant with no key needs a `# comment` line in its place");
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

    /// Someone who empties or deletes the file means to lock the tenant out.
    fn fallback(&self) -> Self {
        Self::default()
    }
}

fn digest(key: &str) -> KeyDigest {
    let bytes = Sha256::digest(key);
    let (halves, _) = bytes.as_chunks();
    [0, 1].map(|half| u128::from_le_bytes(halves[half]))
}

/// Compares `key` with every key of every tenant, without stopping at a match.
pub(super) fn sole_holder<'a>(tenants: &'a BTreeMap<String, Tenant>, key: &str) -> Option<&'a str> {
    let presented = digest(key);
    let (mut holders, mut holder) = (0, 0);
    for (index, tenant) in (0_u32..).zip(tenants.values()) {
        let mut holds = Choice::from(0);
        for keys in &tenant.keys {
            for digest in keys.get().digests() {
                holds |= digest.ct_eq(&presented);
            }
        }
        holders += usize::from(holds.unwrap_u8());
        holder.conditional_assign(&index, holds);
    }
    let name = tenants.keys().nth(holder as usize)?;
    (holders == 1).then_some(name)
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
        let tenant = |keys| Tenant {
            keys: vec![keys],
            ..Tenant::default()
        };
        let tenants = BTreeMap::from([
            ("ops".to_owned(), tenant(Secret::fixed("fixed").unwrap())),
            ("web".to_owned(), tenant(Secret::file(&path).unwrap())),
        ]);
        let holders = || {
            tenants["web"].keys[0].expire();
            ["fixed", "old", "new"].map(|key| sole_holder(&tenants, key).unwrap_or("nobody"))
        };
        assert_eq!(holders(), ["ops", "web", "web"]);
        for stranger in ["", "ne", "newer", "# the web team"] {
            assert_eq!(sole_holder(&tenants, stranger), None);
        }

        fs::write(&path, "new\nfixed\n").unwrap();
        assert_eq!(holders(), ["nobody", "nobody", "web"]);
        fs::write(&path, "\n").unwrap();
        assert_eq!(holders(), ["ops", "nobody", "nobody"]);
        assert_eq!(sole_holder(&tenants, ""), None);
        fs::write(&path, "new\nnew\n").unwrap();
        assert_eq!(holders(), ["ops", "nobody", "web"]);
        fs::remove_file(&path).unwrap();
        assert_eq!(holders(), ["ops", "nobody", "nobody"]);
    }
}
