//! What a run's record keeps of its tools and their rounds.

use serde::{Deserialize, Serialize};

/// The longest function name that OpenAI takes.
const MAX_NAME: usize = 64;

/// A round is one generation and the calls of the service's tools that it makes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rounds {
    /// The tools that the latest generation was offered, until the run settles.
    pub offers: Vec<Offer>,
    /// How many rounds the run may have.
    pub limit: usize,
    /// How many it has begun, with that of the calls which its caller has approved.
    pub count: usize,
    /// The paid generations of the earlier rounds.
    pub generations: u32,
    /// How many of those continued another.
    pub continuations: u32,
    /// Whether the open calls may have been sent. It is stored before sending, so that a crash
    /// leaves doubt instead of a second call.
    pub is_calling: bool,
    /// Whether any call so far may have changed something.
    pub has_side_effects: bool,
}

/// A tool that the model may call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Offer {
    pub server: String,
    pub tool: String,
    pub needs_approval: bool,
}

impl Rounds {
    /// The tool that a function stands for, if the service is to answer its calls. That includes
    /// one which the model has made up for a server, so that the model is told and the run goes on.
    pub fn offer_named(&self, function: &str) -> Option<Offer> {
        let mut offers = self.offers.iter();
        let offered = (offers.clone()).find(|it| function_name(&it.server, &it.tool) == function);
        offered.cloned().or_else(|| {
            offers.find_map(|Offer { server, .. }| {
                Some(Offer {
                    tool: function
                        .strip_prefix(server)?
                        .strip_prefix("__")?
                        .to_owned(),
                    server: server.clone(),
                    needs_approval: false,
                })
            })
        })
    }
}

/// What the model knows a server's tool as. A name that has to be changed gets a checksum, to stay distinct.
pub fn function_name(server: &str, tool: &str) -> String {
    let whole = format!("{server}__{tool}");
    let mut plain = whole.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if plain == whole && plain.len() <= MAX_NAME {
        return plain;
    }
    let checksum = format!("_{:08x}", crc32fast::hash(whole.as_bytes()));
    plain.truncate(MAX_NAME - checksum.len());
    plain + &checksum
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn each_tool_has_a_legal_name_that_leads_back_to_it(
            tools in prop::collection::btree_set("x{0,70}[a_./é]{1,3}", 1..20),
        ) {
            let offer = |tool| Offer { server: "files".into(), tool, needs_approval: true };
            let rounds = Rounds { offers: tools.into_iter().map(offer).collect(), ..Rounds::default() };
            for offer in &rounds.offers {
                let name = function_name(&offer.server, &offer.tool);
                let is_legal = |c: char| c.is_ascii_alphanumeric() || c == '_';
                prop_assert!(name.len() <= MAX_NAME && name.chars().all(is_legal));
                prop_assert_eq!(rounds.offer_named(&name), Some(offer.clone()));
            }
        }
    }
}
