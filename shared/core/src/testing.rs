//! What the tests of several modules share.

use proptest::test_runner::{Config, RngSeed};

/// Property test settings under which every run tries the same cases.
pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
