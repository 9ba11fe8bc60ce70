//! What a tenant that is held to its agents may still ask for.

use serde_json::value::RawValue;

use super::{
    Engine,
    error::{Error, Result},
    request::Start,
};
use crate::{config::Agent, responses::first_foreign_tool, run::session::Given};

/// These shape one answer. None picks a model, a prompt, a price or what the upstream may reach.
const OPEN_OPTIONS: [&str; 18] = [
    "frequency_penalty",
    "include",
    "max_output_tokens",
    "max_tool_calls",
    "metadata",
    "parallel_tool_calls",
    "presence_penalty",
    "prompt_cache_key",
    "reasoning",
    "safety_identifier",
    "store",
    "temperature",
    "text",
    "tool_choice",
    "top_logprobs",
    "top_p",
    "truncation",
    "user",
];

impl Engine {
    pub(super) fn allows_overrides(&self, tenant: &str) -> bool {
        (self.config.tenants.get(tenant)).is_none_or(|tenant| tenant.allow_overrides)
    }

    /// Refuses a request that would undo a setting of `agent`, unless its tenant may.
    pub(super) fn check_overrides(&self, start: &Start, agent: &str) -> Result<()> {
        let agent = self.config.agents.get(agent);
        let Some(agent) = agent.filter(|_| !self.allows_overrides(&start.tenant)) else {
            return Ok(());
        };
        let replaces = |given: &str, own: &str| !given.is_empty() && given != own;
        let field = if replaces(&start.model, &self.model_of(agent)) {
            Some("model".to_owned())
        } else if !agent.instructions.is_empty()
            && replaces(&start.instructions, &agent.instructions)
        {
            Some("instructions".to_owned())
        } else {
            let mut options = start.options.iter();
            options.find_map(|(name, value)| refused_option(agent, name, value))
        };
        field.map_or(Ok(()), |field| Err(Error::OverrideNotAllowed(field)))
    }

    /// Refuses items that would give the model a hosted tool, unless the tenant may.
    pub(super) fn check_declared_tools(&self, tenant: &str, input: &[Given]) -> Result<()> {
        if self.allows_overrides(tenant) {
            return Ok(());
        }
        for (position, given) in input.iter().enumerate() {
            let Given::Item(item) = given else { continue };
            let members = item.members();
            // This only reports what the agent's own MCP server has.
            if item.kind == "mcp_list_tools" && members.all_named("type").count() == 1 {
                continue;
            }
            for tools in members.all_named("tools") {
                if let Some(index) = first_foreign_tool(tools, None) {
                    let field = format!("input[{position}].tools[{index}]");
                    return Err(Error::OverrideNotAllowed(field));
                }
            }
        }
        Ok(())
    }
}

/// The path of what may not be set in this option, if there is any such thing.
fn refused_option(agent: &Agent, name: &str, value: &RawValue) -> Option<String> {
    let own = agent.options.get(name);
    let is_allowed = match (name, value.get()) {
        ("tools", list) if list.starts_with('[') => {
            let index = first_foreign_tool(value, own)?;
            return Some(format!("options_json.tools[{index}]"));
        }
        ("store", "false") => true,
        (_, value) => match own {
            Some(own) => value == own.get(),
            None => value == "null" || OPEN_OPTIONS.contains(&name),
        },
    };
    (!is_allowed).then(|| format!("options_json.{name}"))
}
