//! Seeded properties of tokens and the state machine, and a fuzzer for what parses outside text.

mod fuzz;
mod generation;
mod machine;
mod regularity;
mod stored_run;
mod tokens;

use std::env;

use proptest::test_runner::{Config, RngSeed};

/// The same `cases` every time, unless `CONTINUO_TEST_SEED` or `CONTINUO_TEST_CASES` ask for others.
fn config(cases: u32) -> Config {
    let number = |name| env::var(name).ok().map(|it| it.parse::<u32>().unwrap());
    Config {
        cases: number("CONTINUO_TEST_CASES").unwrap_or(cases),
        rng_seed: RngSeed::Fixed(number("CONTINUO_TEST_SEED").unwrap_or(1).into()),
        failure_persistence: None,
        ..Config::default()
    }
}
