//! Removes and replaces nodes by moves: for their price, for drift, expiry, repair or maintenance, or for their pool.

use joiner_runtime::{Function, lambda};

fn main() -> anyhow::Result<()> {
    lambda::run(Function::Disruption)
}
