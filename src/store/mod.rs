//! Where runs and sessions are kept.
//!
//! The comments on [`Store`] are its specification, and one conformance suite checks each
//! implementation against them.

pub mod archive;
mod deliveries;
mod effects;
mod error;
mod histories;
mod interface;
mod location;
pub mod memory;
mod postgres;
mod replicas;
mod sled;
mod terms;
mod totals;
mod writes;

#[cfg(test)]
mod conformance;

pub use self::{
    deliveries::{Deliveries, Recipient, Undelivered},
    effects::{Action, Effect, EffectId, Effects, Tries},
    error::{Result, StoreError},
    histories::{Histories, ItemReader},
    interface::{Claimed, IfAbsent, Inventory, JOURNAL_PAGE, Removal, Store, Survey},
    location::Location,
    postgres::{ConnectError, PostgresStore},
    replicas::{News, Replicas},
    sled::{OpenError, SledStore},
    totals::{Place, Totals},
    writes::{Blob, Commit, NewRun, SessionChange, SessionClaim, Slice},
};
