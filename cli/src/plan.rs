//! `joiner plan`: the nodes that Joiner would launch for the pods that wait, and those that it would remove.

mod json;
mod savings;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Instant;

use itertools::Itertools;
use joiner_core::resources::{CPU, MEMORY, PODS};
use joiner_core::snapshot::{PodId, Snapshot};
use joiner_core::text::first_few;
use joiner_planner::{Exposure, Plan, PlannedNode};

use self::savings::Savings;
use crate::cluster_wide::ClusterWide;
use crate::exposure;
use crate::input::{Input, InputOptions};
use crate::output::{self, Format, HOURS_A_MONTH, counted};
use crate::static_pools;

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    input: InputOptions,
    /// How to print the plan
    #[arg(short, long, value_name = "FORMAT", value_enum, ignore_case = true, default_value_t)]
    output: Format,
}

pub(crate) fn run(options: &Options, out: &mut impl Write) -> anyhow::Result<()> {
    let mut input = options.input.load()?;
    let started = Instant::now();
    let plan = static_pools::plan_with(&mut input);
    let took = started.elapsed();
    let wide = ClusterWide::of(&input.snapshot, &input.market, &plan.nodes, input.now);
    let before = ClusterWide::of(&input.snapshot, &input.market, &[], input.now);
    let added = plan.total_price() - (wide.covered_per_hour - before.covered_per_hour);
    let savings = Savings::of(&mut input);
    output::notes(&input.notes);
    match options.output {
        Format::Json => output::json(out, &json::Report::new(&input, &plan, savings, wide, added, took))?,
        Format::Table => {
            print(out, &input, &plan)?;
            wide.print(out)?;
            if wide.covered_per_hour > before.covered_per_hour {
                let month = added.max(0.0) * HOURS_A_MONTH;
                writeln!(
                    out,
                    "\nAfter commitments, the new nodes add ${:.4} an hour, ${month:.2} a month.",
                    added.max(0.0)
                )?;
            }
            savings.print(out, input.catalog.prices_are_estimates())?;
            let exposure = Exposure::of(&input.snapshot, &plan);
            if exposure.replicas > 0 {
                writeln!(out)?;
            }
            exposure::print(out, &exposure)?;
        }
    }
    Ok(())
}

/// The plan for people.
fn print(out: &mut impl Write, input: &Input, plan: &Plan) -> io::Result<()> {
    let snapshot = &input.snapshot;
    if !plan.nodes.is_empty() {
        new_nodes(out, input, plan)?;
    } else if plan.assignments.is_empty() && plan.unschedulable.is_empty() {
        writeln!(out, "No pod is waiting for a node.")?;
    } else {
        writeln!(out, "No new nodes.")?;
    }
    if !plan.assignments.is_empty() {
        let assigned = plan.assignments.iter().map(|assignment| assignment.pods.len()).sum();
        writeln!(out, "\nNodes that are there or on their way take {}:", counted(assigned, "pod"))?;
        for assignment in &plan.assignments {
            let name = assignment.node.as_deref().or(assignment.claim.as_deref()).unwrap_or_default();
            writeln!(out, "  {name}: {}", named(snapshot, &assignment.pods))?;
        }
    }
    if !plan.unschedulable.is_empty() {
        let left = plan.unschedulable.iter().map(|group| group.pods.len()).sum();
        writeln!(out, "\nNo node can take {}:", counted(left, "pod"))?;
        for group in &plan.unschedulable {
            writeln!(out, "  {}: {}", named(snapshot, &group.pods), group.reason)?;
        }
    }
    if !plan.skipped_pools.is_empty() {
        writeln!(out, "\nNodePools that can launch nothing:")?;
        for skipped in &plan.skipped_pools {
            writeln!(out, "  {}: {}", skipped.pool, skipped.reason)?;
        }
    }
    Ok(())
}

fn new_nodes(out: &mut impl Write, input: &Input, plan: &Plan) -> io::Result<()> {
    let mut folded: BTreeMap<_, (usize, f64)> = BTreeMap::new();
    for node in &plan.nodes {
        let (count, price) = folded.entry(cells(&input.snapshot, node)).or_default();
        (*count, *price) = (*count + 1, *price + node.price);
    }
    let rows = folded.into_iter().map(|([pool, instance_type, zone, capacity, pods, cpu, memory], (count, price))| {
        [pool, instance_type, zone, capacity, count.to_string(), pods, cpu, memory, format!("{price:.4}")]
    });
    let header = ["POOL", "TYPE", "ZONE", "CAPACITY", "NODES", "PODS", "CPU", "MEMORY", "$/HOUR"];
    output::table(out, header, 4, rows)?;
    let (nodes, pods) = (plan.nodes.len(), plan.nodes.iter().map(|node| node.pods.len()).sum());
    let (hour, month) = (plan.price(), plan.price() * HOURS_A_MONTH);
    let (nodes, pods) = (counted(nodes, "new node"), counted(pods, "pod"));
    writeln!(out, "\n{nodes} for {pods}: ${hour:.4} an hour, ${month:.2} a month.")?;
    let (hour, month) = (plan.total_price(), plan.total_price() * HOURS_A_MONTH);
    writeln!(out, "With volumes, addresses and CPU credits: ${hour:.4} an hour, ${month:.2} a month.")?;
    let volumes =
        plan.nodes.iter().filter_map(|node| node.volume_gib).sorted_unstable().dedup_with_count().collect_vec();
    if !volumes.is_empty() {
        let mut sizes = volumes.into_iter().map(|(nodes, gib)| format!("{nodes} of {gib}Gi"));
        writeln!(out, "Data volumes, sized for their pods: {}.", sizes.join(", "))?;
    }
    if let Some(started) = first_few(plan.nodes.iter().filter_map(|node| node.warm_instance.as_ref())) {
        writeln!(out, "Warm instances that start in place of a launch: {started}.")?;
    }
    writeln!(out, "PODS, CPU and MEMORY show how full each node is, DaemonSets included.")?;
    if input.catalog.prices_are_estimates() {
        writeln!(out, "Prices are estimates: give real ones with --prices.")?;
    }
    Ok(())
}

fn cells(snapshot: &Snapshot, node: &PlannedNode) -> [String; 7] {
    let mut requested = node.overhead.clone();
    node.pods.iter().for_each(|id| requested += snapshot.pod(*id).requests());
    let share = |name| format!("{:.0}%", 100.0 * requested.get(name).as_f64() / node.allocatable.get(name).as_f64());
    [
        node.pool.clone(),
        node.instance_type.clone(),
        node.zone.clone(),
        node.capacity_type.as_str().into(),
        format!("{}/{}", requested.get(PODS).units(), node.allocatable.get(PODS).units()),
        share(CPU),
        share(MEMORY),
    ]
}

fn named(snapshot: &Snapshot, pods: &[PodId]) -> String {
    let first = pods.first().map(|id| snapshot.pod(*id).full_name()).unwrap_or_default();
    if pods.len() > 1 { format!("{first} and {} more", pods.len() - 1) } else { first }
}
