//! The engine and its gRPC service on a store in memory and a paused clock, where a seed decides all.
//!
//! [`histories`] draws faults at random and asks the checker; [`cases`] sets up one fault at a time.

mod cases;
mod cluster;
mod generation;
mod histories;
mod model;
mod process;
mod world;
