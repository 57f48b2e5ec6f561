//! Turns pending pods into NodeClaims, and NodeClaims into instances.

use joiner_runtime::{Function, lambda};

fn main() -> anyhow::Result<()> {
    lambda::run(Function::Provisioner)
}
