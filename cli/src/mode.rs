//! `joiner mode`: the emergency stop, and its end.

use anyhow::{Result, ensure};

use crate::output::say;
use crate::stack::StackOptions;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Mode {
    /// Log what would be done, and launch, drain and delete nothing
    Observe,
    /// Add and remove nodes
    Active,
}

#[derive(clap::Args)]
pub(crate) struct Options {
    #[arg(value_enum, ignore_case = true)]
    mode: Mode,
    #[command(flatten)]
    stack: StackOptions,
}

pub(crate) async fn run(options: &Options) -> Result<()> {
    let target = options.stack.target().await?;
    // Another update may take many minutes, and an operator must not think meanwhile that Joiner is stopping.
    let is_busy = target.aws.stack(&target.stack).await?.is_some_and(|it| it.is_busy());
    ensure!(!is_busy, "{} is being updated; to stop a function now, set its reserved concurrency to 0", target.stack);
    let stack = target.set_mode(target.get().await?, options.mode.into()).await?;
    say(target.describe_mode(&stack));
    // So that finishing an interrupted installation does not overrule this. Whoever may stop Joiner need not have S3.
    _ = async { target.bucket(None).await?.delete(&target.unfinished_key()).await }.await;
    Ok(())
}
