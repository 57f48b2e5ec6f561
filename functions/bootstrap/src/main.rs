//! Every function in one program, which a release ships. The template's `Handler` chooses among them.
//!
//! They share nearly all their code, so one archive is hardly larger than any one function's, and is optimised once.

use anyhow::Context;
use joiner_lambda::Function;

fn main() -> anyhow::Result<()> {
    let handler = std::env::var("_HANDLER").context("Lambda gave no _HANDLER")?;
    if handler == "installer" {
        return joiner_installer::run();
    }
    let function = Function::ALL.into_iter().find(|function| function.name() == handler);
    joiner_lambda::run(function.with_context(|| format!("the Handler {handler:?} names no function"))?)
}
