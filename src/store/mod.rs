//! Where runs and sessions are kept.
//!
//! The comments on [`Store`] are its specification, and one conformance suite checks each
//! implementation against them.

pub mod archive;
mod error;
mod interface;
mod location;
pub mod memory;
mod postgres;
mod replicas;
mod sled;
mod terms;
mod writes;

#[cfg(test)]
mod conformance;

pub use self::{
    error::{Result, StoreError},
    interface::{Claimed, IfAbsent, Inventory, JOURNAL_PAGE, Slice, Store},
    location::Location,
    postgres::{ConnectError, PostgresStore},
    replicas::{Admitted, Limits, News, Replicas},
    sled::{OpenError, SledStore},
    writes::{Blob, Commit, NewRun, SessionChange, SessionClaim},
};
