//! The tools that the service runs itself.
//!
//! The model is offered them as functions. Readers and histories have their calls as MCP items, which
//! become function calls again on their way to an upstream.

mod call;
mod functions;
mod rounds;

pub use self::{
    call::{ORIGIN_MEMBER, ToolCall, ToolResult, hide_function_call, is_own},
    rounds::{Offer, Rounds, function_name},
};
