//! The console's addresses.

use url::form_urlencoded::Serializer;

use crate::run::RunId;

/// Where the console is on the service's port.
pub const ROOT: &str = "/console";

/// A page, with those of `parameters` that are not empty.
pub fn to(path: &str, parameters: &[(&str, &str)]) -> String {
    let mut query = Serializer::new(String::new());
    query.extend_pairs(parameters.iter().filter(|(_, value)| !value.is_empty()));
    match query.finish() {
        query if query.is_empty() => format!("{ROOT}{path}"),
        query => format!("{ROOT}{path}?{query}"),
    }
}

pub fn run(id: RunId) -> String {
    format!("{ROOT}/runs/{id}")
}

/// Its id is in the query, since it can be any text, even `..`.
pub fn session(tenant: &str, id: &str) -> String {
    to("/session", &[("tenant", tenant), ("id", id)])
}
