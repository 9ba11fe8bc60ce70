//! The terms under which stores index runs and sessions.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use crate::run::Filter;

/// One condition of a filter, of fixed length whatever names a user chose. Terms are stored.
pub type Term = [u8; 20];

/// The terms that a run has to have, from the widest to what is likely the narrowest.
pub fn terms(filter: &Filter) -> Vec<Term> {
    let field =
        |name, value| Some([name, value, ""]).filter(|[_, value, _]: &[&str; 3]| !value.is_empty());
    let state = filter
        .state
        .map(|state| format!("RUN_STATE_{}", <&str>::from(state)));
    let answered = filter.answers.map(|it| it.to_string()).unwrap_or_default();
    let labels = filter
        .labels
        .iter()
        .map(|(key, value)| ["label", key, value]);
    [["all", "", ""]]
        .into_iter()
        .chain(field("state", state.as_deref().unwrap_or_default()))
        .chain(field("agent", &filter.agent))
        .chain(labels)
        .chain(field("session", &filter.session_id))
        .chain(field("enqueued", &filter.session_id).filter(|_| filter.is_enqueued))
        .chain(field("answers", &answered))
        .map(|[kind, name, value]| digest(&[&filter.tenant, kind, name, value]))
        .collect()
}

/// The term for each label of a session.
pub fn label_terms(tenant: &str, labels: &BTreeMap<String, String>) -> Vec<Term> {
    let term = |(key, value): (&String, &String)| digest(&[tenant, "label", key, value]);
    labels.iter().map(term).collect()
}

pub fn digest(names: &[&str]) -> [u8; 20] {
    let mut hasher = Sha256::new();
    for name in names {
        hasher.update((name.len() as u64).to_be_bytes());
        hasher.update(name);
    }
    let digest = hasher.finalize();
    std::array::from_fn(|index| digest[index])
}
