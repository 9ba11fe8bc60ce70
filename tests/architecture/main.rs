//! The shape of `src/`: no import cycles, layers that keep to themselves, and little manual polling.
//!
//! Code under `#[cfg(test)]` is left out.

#![allow(clippy::panic, clippy::unwrap_used)]

mod cycles;
mod layers;
mod parse;
mod polling;
mod references;
