//! `joiner verify`: takes one node through its whole life on the user's cluster, and removes what it made.

mod clean_up;
mod diagnosis;
mod objects;
mod steps;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use anyhow::Result;
use joiner_controllers::interruption::TEST_POOL;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use self::diagnosis::Failure;
use self::steps::Run;
use crate::cluster::ClusterOptions;
use crate::consent::Consent;
use crate::output::{on_one_line, say};
use crate::stack::StackOptions;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The node class to copy. Without it: `default`, the first by name, or one like the cluster's nodes
    #[arg(long, value_name = "NAME")]
    node_class: Option<String>,
    /// The pod's image, which needs `sleep` and `nslookup`
    #[arg(long, value_name = "NAME", default_value = "busybox:1.37")]
    image: String,
    /// How long each step may take
    #[arg(long, value_name = "SECONDS", default_value_t = 300, value_parser = clap::value_parser!(u64).range(1..=900))]
    timeout: u64,
    /// Only remove what a run that was killed has left
    #[arg(long)]
    clean_up: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    stack: StackOptions,
    #[command(flatten)]
    cluster: ClusterOptions,
}

/// Returns whether every step passed.
pub(crate) async fn run(options: &Options) -> Result<bool> {
    let kube = options.cluster.connect().await?;
    let (target, eks) = options.stack.target_of(&kube).await?;
    if options.clean_up {
        return Ok(step("Removed all that it made", clean_up::run(&kube, &target)).await.is_some());
    }
    let stack = target.get().await?;
    say(format!(
        "This launches two small spot instances in {}, one after the other, for about ten minutes. That costs under five \
         cents.\nIt makes a NodePool, a node class and a namespace, each called {TEST_POOL}, and removes them again.\n\
         A pod of yours that tolerates every taint may be bound to its nodes, and is then evicted.",
        eks.name
    ));
    options.consent.ask()?;

    let is_interrupted = Arc::new(AtomicBool::new(false));
    // A second Ctrl-C ends the program at once.
    signal_hook::flag::register_conditional_shutdown(SIGINT, 130, is_interrupted.clone())?;
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, is_interrupted.clone())?;
    }
    let timeout = Duration::from_secs(options.timeout);
    let run = Run { kube: &kube, target: &target, eks: &eks, stack: &stack, timeout, is_interrupted: &is_interrupted };
    if step("Joiner is active, and its functions can sign in", run.check_installation()).await.is_none() {
        return Ok(false);
    }
    let has_passed = steps(&run, options).await.is_some();
    let is_clean = step("Removed all that it made", clean_up::run(&kube, &target)).await.is_some();
    if has_passed && is_clean {
        say(format!("\nJoiner works in {}.", eks.name));
    }
    Ok(has_passed && is_clean)
}

async fn steps(run: &Run<'_>, options: &Options) -> Option<()> {
    step("The node class and the pool are ready", run.create_pool(options.node_class.as_deref())).await?;
    let first = step("A pending pod gets an instance", run.launch(&options.image)).await?;
    step("Its node joins", run.join(&first)).await?;
    step("The pod runs", run.pod_runs(&first)).await?;
    step("The pod resolves names", run.pod_resolves(&first)).await?;
    step("A spot warning passes through EventBridge", run.warn(&first)).await?;
    let second = step("A replacement joins", run.replace(&first)).await?;
    step("The old node is drained and its instance ended", run.drain(&first, &second)).await
}

async fn step<T>(title: &str, work: impl Future<Output = Result<T>>) -> Option<T> {
    let started = Instant::now();
    let outcome = work.await;
    let word = if outcome.is_ok() { "ok" } else { "FAILED" };
    say(format!("{word:<6} {:>5.1} s  {title}", started.elapsed().as_secs_f64()));
    let show = |error: anyhow::Error| {
        let Failure { cause, remedy } = error.downcast().unwrap_or_else(|other| Failure::unforeseen(&other));
        say(format!("  Cause:  {}\n  Remedy: {}", on_one_line(&cause), on_one_line(&remedy)));
    };
    outcome.map_err(show).ok()
}
