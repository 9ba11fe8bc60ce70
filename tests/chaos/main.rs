//! The guarantees under faults, on the real binary. `docs/reference/guarantees.md` has the commands.
//!
//! A [trial](trial) lets [clients](clients) work while a [nemesis](nemesis) breaks things, and gives
//! the [history](history) of what they saw to the [checker](checker).

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

#[path = "../harness/mod.rs"]
mod harness;

mod checker;
mod clients;
mod disk;
mod history;
mod nemesis;
mod replies;
mod trial;

mod crashes;
mod disks;
mod planted;
mod replicas;
