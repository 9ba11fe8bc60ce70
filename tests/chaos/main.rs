//! The guarantees under faults. `docs/reference/guarantees.md` has the commands.
//!
//! A [trial](trial) lets [clients](clients) work while a [nemesis](nemesis) breaks things, and gives
//! the [history](history) of what they saw to the [checker](checker). Trials run the real binary. The
//! [simulation](simulation) has the same clients and checker, and the engine alone on a paused clock.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

#[path = "../harness/mod.rs"]
mod harness;

mod checker;
mod clients;
mod disk;
mod history;
mod http_reader;
mod nemesis;
mod pacing;
mod replies;
mod trial;

mod crashes;
mod disks;
mod planted;
mod replicas;
mod simulation;
