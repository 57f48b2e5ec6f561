//! Removes and replaces nodes by moves: for their price, for drift, expiry, repair or maintenance, or for their pool.

use joiner_lambda::Function;

fn main() -> anyhow::Result<()> {
    joiner_lambda::run(Function::Disruption)
}
