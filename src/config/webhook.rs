//! An endpoint that is told when runs settle.

use std::{collections::BTreeSet, fmt};

use base64::{Engine, engine::general_purpose::STANDARD};
use secrecy::SecretSlice;
use url::Url;

use super::{
    roots::ExtraRoots,
    secret::{Content, Secret},
};

/// Where deliveries go, and which. Each list that is set has to name the run's.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct Webhook {
    pub(crate) url: Url,
    pub(crate) keys: Secret<SigningKeys>,
    pub(crate) roots: ExtraRoots,
    pub tenants: Option<BTreeSet<String>>,
    pub agents: Option<BTreeSet<String>>,
    pub events: Option<BTreeSet<String>>,
}

impl Webhook {
    /// Whether it is to hear of this `event` of a run.
    pub fn wants(&self, tenant: &str, agent: &str, event: &str) -> bool {
        [
            (&self.tenants, tenant),
            (&self.agents, agent),
            (&self.events, event),
        ]
        .iter()
        .all(|(list, name)| list.as_ref().is_none_or(|it| it.contains(*name)))
    }
}

impl fmt::Debug for Webhook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Its URL may hold a key.
        f.debug_struct("Webhook").finish_non_exhaustive()
    }
}

/// Each of these signs a delivery, so that one can take over from another.
#[derive(Clone)]
pub(crate) struct SigningKeys(pub(crate) Vec<SecretSlice<u8>>);

impl Content for SigningKeys {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let decode = |word: &str| {
            let key = STANDARD.decode(word.strip_prefix("whsec_")?).ok()?;
            (24..=64).contains(&key.len()).then(|| key.into())
        };
        let keys: Option<Vec<_>> = text.split_whitespace().map(decode).collect();
        (keys.filter(|it| !it.is_empty()).map(Self))
            .ok_or("it must be `whsec_` and the base64 of 24 to 64 bytes")
    }

    fn fallback(&self) -> Self {
        self.clone()
    }
}
