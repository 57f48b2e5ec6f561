//! `joiner explain`: where one pod goes or why it goes nowhere, why one node is kept, or where a CapacityBuffer has room.

mod buffer;
mod node;
mod report;

use std::io::{self, Write};

use anyhow::{Result, bail};
use itertools::Itertools;
use joiner_core::snapshot::{NodeRecord, PodId, Snapshot};

use self::report::Report;
use crate::input::InputOptions;
use crate::output::{self, Format};
use crate::static_pools;

const MAX_SUGGESTED: usize = 5;

#[derive(clap::Args)]
// One file for each `-f`, or it would swallow the name.
#[command(mut_arg("files", |files| files.num_args(1)))]
pub(crate) struct Options {
    /// A pod as NAME, NAMESPACE/NAME or pod/NAME, a node as NAME, node/NAME or nodeclaim/NAME, or capacitybuffer/NAME
    ///
    /// The pods of a workload in a file are <name>-0, <name>-1 and so on.
    #[allow(rustdoc::invalid_html_tags, reason = "this is the help text")]
    name: String,
    /// How to print the explanation
    #[arg(short, long, value_name = "FORMAT", value_enum, ignore_case = true, default_value_t)]
    output: Format,
    #[command(flatten)]
    input: InputOptions,
}

pub(crate) fn run(options: &Options, out: &mut impl Write) -> Result<()> {
    let mut input = options.input.load()?;
    if let Some(("capacitybuffer" | "capacitybuffers" | "cb", name)) = options.name.split_once('/') {
        return buffer::explain(&input, name, options.output, out);
    }
    let pod = find_pod(&input.snapshot, &options.name, options.input.cluster.namespace.as_deref(), &input.namespace);
    if pod.is_err()
        && let Some(node) = find_node(&input.snapshot, &options.name)?
    {
        return Ok(node::explain(&mut input, node, options.output, out)?);
    }
    let planned = pod.map(|id| (id, static_pools::plan_with(&mut input)));
    output::notes(&input.notes);
    let (id, plan) = planned?;
    let report = Report::new(&input, &plan, id);
    match options.output {
        Format::Json => output::json(out, &report)?,
        Format::Table => print(out, &report)?,
    }
    Ok(())
}

fn print(out: &mut impl Write, report: &Report) -> io::Result<()> {
    writeln!(out, "{} {}", report.pod, report.message)?;
    writeln!(out, "It requests {}.", report.requests)?;
    if report.node_pools.is_empty() {
        return Ok(());
    }
    writeln!(out)?;
    let rows = report.node_pools.iter().map(|pool| {
        let offer = pool.offer.as_ref().map(|offer| format!("can launch {}", report::describe(offer)));
        [pool.node_pool.clone(), offer.or_else(|| pool.reason.clone()).unwrap_or_default()]
    });
    output::table(out, ["NODEPOOL", "FOR THIS POD"], 2, rows)
}

/// With no namespace asked for, `usual` is tried first, and then any other that alone has the name.
fn find_pod(snapshot: &Snapshot, typed: &str, flag: Option<&str>, usual: &str) -> Result<PodId> {
    let find = |namespace: &str, name: &str| {
        snapshot.pods().find(|(_, pod)| *pod.namespace == *namespace && *pod.name == *name).map(|(id, _)| id)
    };
    let (asked, name) = match typed.split_once('/') {
        // A namespace may itself be called `pod`.
        Some((first @ ("pod" | "pods" | "po"), name)) if flag.is_some() || find(first, name).is_none() => (flag, name),
        Some((namespace, name)) => (Some(namespace), name),
        None => (flag, typed),
    };
    if let Some(id) = find(asked.unwrap_or(usual), name) {
        return Ok(id);
    }
    let namesakes: Vec<_> = snapshot.pods().filter(|(_, pod)| *pod.name == *name).collect();
    match (asked, &namesakes[..]) {
        (None, [(id, _)]) => Ok(*id),
        (None, [_, _, ..]) => bail!("several pods are called {name}: {}", like(snapshot, name)),
        _ => match like(snapshot, name) {
            similar if similar.is_empty() => bail!("found no pod {typed}; finished pods are not read"),
            similar => bail!("found no pod {typed}; did you mean {similar}?"),
        },
    }
}

/// A node's name. `None` if nothing says that a node is meant.
fn find_node(snapshot: &Snapshot, typed: &str) -> Result<Option<String>> {
    let (is_meant, name) = match typed.split_once('/') {
        Some(("node" | "nodes" | "no" | "nodeclaim" | "nodeclaims", name)) => (true, name),
        Some(_) => return Ok(None),
        None => (false, typed),
    };
    let claim = snapshot.claims.iter().find(|claim| claim.name() == name);
    let instance = claim.and_then(|claim| claim.provider_id());
    let is_it =
        |node: &&NodeRecord| node.name == name || (instance.is_some() && node.provider_id.as_deref() == instance);
    match snapshot.nodes.iter().find(is_it) {
        None if claim.is_some() => bail!("NodeClaim {name} has no node; `joiner status` shows how far it has come"),
        None if is_meant => bail!("found no node or NodeClaim {name}"),
        found => Ok(found.map(|node| node.name.clone())),
    }
}

fn like(snapshot: &Snapshot, name: &str) -> String {
    let mut similar: Vec<_> =
        snapshot.pods.iter().filter(|pod| !pod.is_virtual() && pod.name.starts_with(name)).collect();
    similar.sort_by_key(|pod| pod.name.len());
    similar.iter().take(MAX_SUGGESTED).map(|pod| pod.full_name()).join(", ")
}
