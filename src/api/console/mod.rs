//! The web console: pages that are rendered here, and one script that keeps them current.
//!
//! Templates escape all text, so nothing that a caller or a model wrote can become markup.

mod answer;
mod approvals;
mod error;
mod format;
mod guard;
mod items;
mod layout;
mod links;
mod overview;
mod plot;
mod routes;
mod run;
mod runs;
mod sessions;
mod sign_in;
mod state;
mod try_agent;
mod viewer;
mod waterfall;

pub use self::{links::ROOT, routes::router, state::Console};
