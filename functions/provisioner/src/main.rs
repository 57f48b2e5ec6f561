//! Turns pending pods into NodeClaims, and NodeClaims into instances.

use joiner_lambda::Function;

fn main() -> anyhow::Result<()> {
    joiner_lambda::run(Function::Provisioner)
}
