//! The `joiner` command. Each subcommand has a file of its own.

mod aws;
mod catalog;
mod cluster;
mod cluster_wide;
mod consent;
mod doctor;
mod dump;
mod explain;
mod exposure;
mod files;
mod history;
mod input;
mod install;
mod journal;
mod manifests;
mod mode;
mod moves;
mod network;
mod output;
mod parameters;
mod pause;
mod plan;
mod prices;
mod release;
mod repair;
mod replay;
mod report;
mod settings;
mod stack;
mod starter;
mod static_pools;
mod status;
mod uninstall;
mod verify;
mod why;
mod zones;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

/// 1 is for a cluster that cannot be read, and 2 for a wrong flag.
const FOUND_A_PROBLEM: u8 = 3;

/// Installs and steers Joiner, the node autoscaler for EKS, and shows what it knows and would do.
#[derive(Parser)]
#[command(name = "joiner", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show the nodes that Joiner would launch, remove or replace, for files, a cluster or both
    #[command(after_help = "Examples:
  joiner plan -f nodepool.yaml -f app.yaml   Plan from files alone
  helm template ./chart | joiner plan -f -   Plan from standard input
  joiner plan                                Plan for the cluster, and see what it would save
  joiner plan --live -f app.yaml             See what app.yaml would add to the cluster")]
    Plan(plan::Options),
    /// Say where a pod goes or why it gets no node, or why a node stays
    #[command(after_help = "Examples:
  joiner explain shop/web-5d9c7-x2x4k   A pod of the cluster
  joiner explain node/ip-10-0-1-7       A node of the cluster
  joiner explain web-0 -f app.yaml      The first pod of Deployment web, from files alone")]
    Explain(explain::Options),
    /// Show a cluster's pools, nodes, price, pending pods, drains and functions
    #[command(after_help = "Examples:
  joiner status --context staging
  joiner status --watch   A live view of nodes, prices, fill, moves and pending pods
  joiner status -o json | jq .pricePerHour")]
    Status(status::Options),
    /// Tell what happened to a pod, a workload or a node, also one that is long gone
    #[command(after_help = "Examples:
  joiner why pod/web-5d9c7-x2x4k -n shop
  joiner why deployment/web --since 24h
  joiner why i-0abc1234def567890")]
    Why(why::Options),
    /// List the nodes that were launched and removed. -n keeps those that had a namespace's pods
    #[command(after_help = "Examples:
  joiner history --since 24h
  joiner history --since 7d --by reason
  joiner history --nodepool general --reason Drifted -n shop")]
    History(history::Options),
    /// Write one HTML page on the bill, what blocks a saving, evictions, waits and nodes
    #[command(after_help = "Examples:
  joiner report                      The last week, in joiner-report.html
  joiner report --since 30d --file -")]
    Report(report::Options),
    /// Check Joiner's installation in a cluster, and say how to mend what is wrong
    #[command(after_help = "Examples:
  joiner doctor           Exits with 3 if it finds a problem
  joiner doctor -o json | jq '.findings[] | select(.status != \"ok\")'")]
    Doctor(doctor::Options),
    /// Stop every eviction by choice, in the cluster or one NodePool. Launches and interruptions go on
    #[command(after_help = "Examples:
  joiner pause           The whole cluster
  joiner pause general   One NodePool")]
    Pause(pause::Options),
    /// End a pause
    #[command(after_help = "Examples:
  joiner resume
  joiner resume general")]
    Resume(pause::Options),
    /// Undo the holds, taints and half-done work of a Joiner that has stopped acting
    #[command(after_help = "Examples:
  joiner release --dry-run   See what would be undone
  joiner release             After `joiner mode observe`, and before Karpenter takes over")]
    Release(release::Options),
    /// Write what Joiner reads of a cluster, without environment values, commands or user data
    #[command(after_help = "Examples:
  joiner dump > cluster.json")]
    Dump(dump::Options),
    /// Show what each controller would do next to a dumped cluster, and why
    #[command(after_help = "Examples:
  joiner replay cluster.json
  joiner dump | joiner replay -")]
    Replay(replay::Options),
    /// List instance types with their allocatable resources and prices, cheapest first
    #[command(after_help = "Examples:
  joiner catalog                      Every type, at estimated prices; needs no cluster
  joiner catalog --live               Every type, at the cluster's prices
  joiner catalog -f nodepool.yaml     What the NodePool in this file can launch
  joiner catalog --nodepool general   What this NodePool of the cluster can launch")]
    Catalog(catalog::Options),
    /// Create or upgrade a cluster's stack, from the release that this program came with
    #[command(after_help = "Examples:
  joiner install --cluster prod
  joiner install --cluster prod --parameter NodeRepair=on LogLevel=debug --tag team=platform")]
    Install(install::Options),
    /// Prove the installation with a real node, a pod and a spot warning, for a few cents
    #[command(after_help = "Examples:
  joiner verify                      Exits with 3 if a step fails
  joiner verify --node-class gpu     With the role, image and network of this class")]
    Verify(verify::Options),
    /// Make Joiner act, or only observe, which is the emergency stop
    #[command(after_help = "Examples:
  joiner mode observe --cluster prod
  joiner mode active --cluster prod")]
    Mode(mode::Options),
    /// Have the installer apply the CRDs and RBAC again
    #[command(after_help = "Examples:
  joiner repair --cluster prod")]
    Repair(stack::StackOptions),
    /// Print the CRDs, RBAC and policies, for a stack with ClusterManifests=external
    #[command(after_help = "Examples:
  joiner manifests > joiner.yaml
  joiner manifests --parameter NodeOverlay=on")]
    Manifests(manifests::Options),
    /// Remove Joiner from a cluster, with or without its nodes
    #[command(after_help = "Examples:
  joiner uninstall --delete-nodes
  joiner uninstall --keep-nodes")]
    Uninstall(uninstall::Options),
    /// Print a shell's completion script
    #[command(
        alias = "completion",
        after_help = "Examples:
  source <(joiner completions bash)
  joiner completions fish > ~/.config/fish/completions/joiner.fish"
    )]
    Completions { shell: Shell },
}

fn main() -> ExitCode {
    match run(Arguments::parse().command) {
        Ok(code) => code,
        // The reader has all it wants, as with `joiner catalog | head`.
        Err(error) if error.downcast_ref::<io::Error>().is_some_and(|io| io.kind() == io::ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    let mut out = BufWriter::new(io::stdout().lock());
    let mut is_healthy = true;
    match command {
        Command::Plan(options) => plan::run(&options, &mut out)?,
        Command::Explain(options) => explain::run(&options, &mut out)?,
        Command::Status(options) => status::run(&options, &mut out)?,
        Command::Why(options) => why::run(&options, &mut out)?,
        Command::History(options) => history::run(&options, &mut out)?,
        Command::Report(options) => report::run(&options, &mut out)?,
        Command::Doctor(options) => is_healthy = doctor::run(&options, &mut out)?,
        Command::Pause(options) => pause::run(&options, true, &mut out)?,
        Command::Resume(options) => pause::run(&options, false, &mut out)?,
        Command::Release(options) => release::run(&options, &mut out)?,
        Command::Dump(options) => dump::run(&options, &mut out)?,
        Command::Replay(options) => replay::run(&options, &mut out)?,
        Command::Catalog(options) => catalog::run(&options, &mut out)?,
        Command::Install(options) => cluster::block_on(install::run(&options))?,
        Command::Verify(options) => is_healthy = cluster::block_on(verify::run(&options))?,
        Command::Mode(options) => cluster::block_on(mode::run(&options))?,
        Command::Repair(options) => cluster::block_on(repair::run(&options))?,
        Command::Manifests(options) => manifests::run(&options, &mut out)?,
        Command::Uninstall(options) => cluster::block_on(uninstall::run(&options))?,
        Command::Completions { shell } => {
            // `generate` panics if it cannot write.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "joiner", &mut script);
            out.write_all(&script)?;
        }
    }
    // A reader that leaves early must not turn a problem into a success.
    out.flush().or_else(|error| if is_healthy { Err(error) } else { Ok(()) })?;
    Ok(if is_healthy { ExitCode::SUCCESS } else { ExitCode::from(FOUND_A_PROBLEM) })
}
