//! `joiner status`: what Joiner runs and does in a cluster just now.

mod progress;
mod report;
mod watch;

use std::io::{self, Write};

use jiff::Timestamp;
use joiner_cluster::{Cluster, ObjectCache};
use joiner_core::nodeclass;
use joiner_core::quantity::Quantity;
use joiner_core::resources::{CPU, MEMORY, NODES};
use joiner_core::text::first_few;

use self::progress::{Move, Roll};
use self::report::{Drain, Pool, Removal, Sweep};
use crate::cluster::{self, ClusterOptions, if_allowed};
use crate::output::{self, Format, HOURS_A_MONTH};
use crate::{cluster_wide, exposure};

pub(crate) use self::report::{Machine, Report};

const MAX_PENDING_NAMED: usize = 20;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// How to print the status
    #[arg(short, long, value_name = "FORMAT", value_enum, ignore_case = true, default_value_t)]
    output: Format,
    /// Show a live view until interrupted. With -o json, print one line every two seconds
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    cluster: ClusterOptions,
}

pub(crate) fn run(options: &Options, out: &mut impl Write) -> anyhow::Result<()> {
    if options.watch {
        return cluster::block_on(async { watch::run(&options.cluster.connect().await?, options.output, out).await });
    }
    let report = options.cluster.connected(async |cluster| read(cluster, &mut ObjectCache::default()).await)?;
    output::notes(&report.notes);
    match options.output {
        Format::Json => output::json(out, &report)?,
        Format::Table => tables(out, &report, Timestamp::now())?,
    }
    Ok(())
}

async fn read(cluster: &Cluster, cache: &mut ObjectCache) -> joiner_cluster::Result<Report> {
    let (mut snapshot, unreadable) = cluster.snapshot_with(cache).await?;
    let mut notes: Vec<_> = unreadable.iter().map(cluster::note_on).collect();
    for class in snapshot.classes.iter().filter(|class| nodeclass::uses_last_resolved(class)) {
        notes.push(format!("EC2NodeClass {} does not resolve, so its last spec that did is in use", class.name()));
    }
    snapshot.controls = if_allowed(cluster.controls().await, "the pause", &mut notes)?;
    let catalog = cluster::catalog(cluster, &snapshot, &mut notes).await?;
    let heartbeats = if_allowed(cluster.heartbeats().await, "the functions' heartbeats", &mut notes)?;
    let lease = cluster::karpenter_lease(cluster, &mut notes).await?;
    if if_allowed(cluster.is_karpenter_leading(&lease).await, "Karpenter's lease", &mut notes)? {
        notes.push("Karpenter holds its lease, so Joiner only observes, whatever its mode".into());
    }
    if_allowed(cluster.add_limits(&mut snapshot).await, "the limits and the commitments", &mut notes)?;
    let config = cluster::config_of(&cluster::variables(cluster, &mut Vec::new()).await?, &mut Vec::new());
    snapshot.resolve_account(&config, Timestamp::now());
    notes.extend(cluster_wide::notes(&snapshot, &config, Timestamp::now()));
    Ok(Report::new(&snapshot, &catalog, &heartbeats, notes, Timestamp::now()))
}

fn tables(out: &mut impl Write, report: &Report, now: Timestamp) -> io::Result<()> {
    if report.node_pools.is_empty() {
        writeln!(out, "No NodePools.")?;
    } else {
        let header = ["NODEPOOL", "READY", "NODES", "CPU", "MEMORY", "OTHER LIMITS", "$/HOUR"];
        output::table(out, header, 2, report.node_pools.iter().map(pool_row))?;
    }
    for pool in report.node_pools.iter().filter(|pool| !pool.ready) {
        writeln!(out, "{} is not ready: {}", pool.name, pool.message.as_deref().unwrap_or("it has not been checked"))?;
    }
    for (pool, failure) in report.node_pools.iter().filter_map(|it| Some((&it.name, it.launches_failing.as_ref()?))) {
        let line = format!("Launches of {pool} fail with {}: {}", failure.reason, failure.message);
        writeln!(out, "{}", output::on_one_line(&line))?;
    }
    for (pool, values) in report.node_pools.iter().filter_map(|it| Some((&it.name, it.unmatched_values.as_ref()?))) {
        writeln!(out, "In the requirements of {pool}, {}.", output::on_one_line(values))?;
    }
    for roll in &report.rolls {
        writeln!(out, "{}", roll_line(roll))?;
        for (word, count) in
            roll.causes.iter().map(|it| ("drifted", it)).chain(roll.held_by.iter().map(|it| ("held", it)))
        {
            writeln!(out, "  {} {word}: {}.", count.nodes, output::on_one_line(&count.message))?;
        }
    }
    let paused = report.node_pools.iter().filter(|pool| pool.paused).map(|pool| pool.name.as_str());
    for scope in report.paused.then_some("The cluster").into_iter().chain(paused) {
        writeln!(out, "{scope} is paused: no pod is evicted by choice until `joiner resume`.")?;
    }
    writeln!(out)?;
    if !report.nodes.is_empty() {
        let header = ["NODE", "NODEPOOL", "TYPE", "ZONE", "CAPACITY", "STATE", "PODS", "AGE", "$/HOUR"];
        output::table(out, header, 6, report.nodes.iter().map(|node| node_row(node, now)))?;
    }
    total(out, report)?;
    pending(out, report, now)?;
    if !report.moves.is_empty() {
        let header = ["MOVING", "REASON", "STAGE", "AGE", "NEW NODES", "SAVES $/HOUR"];
        output::table(out, header, 3, report.moves.iter().map(|it| move_row(it, now)))?;
        writeln!(out)?;
    }
    if !report.drains.is_empty() {
        let header = ["DRAINING", "REASON", "AGE", "DEADLINE", "WAITING FOR"];
        output::table(out, header, header.len(), report.drains.iter().map(|drain| drain_row(drain, now)))?;
        writeln!(out)?;
    }
    if !report.blocked.is_empty() {
        let row = |it: &Removal| [it.node.clone(), it.cause.clone(), age(it.since, now), it.message.clone()];
        output::table(out, ["BLOCKED", "CAUSE", "AGE", "MESSAGE"], 4, report.blocked.iter().map(row))?;
        writeln!(out)?;
    }
    let header = ["FUNCTION", "LAST SWEEP", "MODE", "OUTCOME"];
    output::table(out, header, header.len(), report.functions.iter().map(|sweep| sweep_row(sweep, now)))
}

fn total(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let (count, hourly) = (report.nodes.len(), report.price_per_hour);
    write!(out, "{count} node(s): ${hourly:.4} an hour, ${:.2} a month", hourly * HOURS_A_MONTH)?;
    writeln!(out, "{}.", if report.prices_are_estimates { ", at estimated prices" } else { "" })?;
    writeln!(out, "With volumes, addresses and CPU credits: ${:.4} an hour.", report.total_price_per_hour)?;
    let unpriced = report.nodes.iter().filter(|node| node.price_per_hour.is_none()).count();
    if unpriced + report.other_nodes > 0 {
        writeln!(
            out,
            "Not in that price: {unpriced} with no known price, {} outside the NodePools.",
            report.other_nodes
        )?;
    }
    exposure::print(out, &report.exposure)?;
    report.wide.print(out)?;
    writeln!(out)
}

fn pending(out: &mut impl Write, report: &Report, now: Timestamp) -> io::Result<()> {
    let pods = &report.pending_pods;
    if pods.is_empty() {
        return writeln!(out, "No pod waits for a node.\n");
    }
    let rows = pods.iter().take(MAX_PENDING_NAMED).map(|pod| [pod.pod.clone(), age(pod.created, now)]);
    output::table(out, ["PENDING POD", "AGE"], 1, rows)?;
    if pods.len() > MAX_PENDING_NAMED {
        writeln!(out, "and {} more", pods.len() - MAX_PENDING_NAMED)?;
    }
    writeln!(out, "`joiner explain POD` says what each waits for.\n")
}

fn pool_row(pool: &Pool) -> [String; 7] {
    let used = |name: &str| {
        let show = |amount: Quantity| match name {
            MEMORY => format!("{:.1}Gi", amount.as_f64() / f64::from(1 << 30)),
            _ => amount.to_string(),
        };
        let limit = pool.limits.contains(name).then(|| format!("/{}", show(pool.limits.get(name))));
        show(pool.usage.get(name)) + &limit.unwrap_or_default()
    };
    let others = pool.limits.iter().filter(|(name, _)| ![NODES, CPU, MEMORY].contains(name));
    let others: Vec<_> = others.map(|(name, _)| format!("{name} {}", used(name))).collect();
    [
        pool.name.clone(),
        if pool.ready { "yes" } else { "no" }.into(),
        used(NODES),
        used(CPU),
        used(MEMORY),
        if others.is_empty() { "-".into() } else { others.join(", ") },
        format!("{:.4}", pool.price_per_hour),
    ]
}

fn node_row(machine: &Machine, now: Timestamp) -> [String; 9] {
    [
        or_dash(machine.node.as_ref().or(machine.node_claim.as_ref())),
        or_dash(machine.node_pool.as_ref()),
        or_dash(machine.instance_type.as_ref()),
        or_dash(machine.zone.as_ref()),
        or_dash(machine.capacity_type.as_ref()),
        machine.shown_state().into(),
        machine.pods.to_string(),
        age(machine.created, now),
        or_dash(machine.price_per_hour.map(|price| format!("{price:.4}"))),
    ]
}

fn roll_line(Roll { node_pool, up_to_date, drifted, being_replaced, .. }: &Roll) -> String {
    format!(
        "{node_pool} is rolling: {up_to_date} up to date, {drifted} drifted, of which {being_replaced} being replaced."
    )
}

fn move_row(each: &Move, now: Timestamp) -> [String; 6] {
    [
        first_few(&each.nodes).unwrap_or_default(),
        each.reason.as_str().into(),
        each.stage.into(),
        age(Some(each.since), now),
        each.replacements.len().to_string(),
        format!("{:.4}", each.saving_per_hour),
    ]
}

fn drain_row(drain: &Drain, now: Timestamp) -> [String; 5] {
    [
        or_dash(drain.node.as_ref().or(drain.node_claim.as_ref())),
        or_dash(drain.reason.as_ref()),
        age(drain.since, now),
        or_dash(drain.deadline),
        drain.waiting_for.clone(),
    ]
}

fn sweep_row(sweep: &Sweep, now: Timestamp) -> [String; 4] {
    let when = match sweep.last_ran {
        None => "none seen".into(),
        time => format!("{} ago{}", age(time, now), if sweep.late { " (late)" } else { "" }),
    };
    let error = sweep.error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
    [sweep.name.into(), when, or_dash(sweep.mode.as_ref()), or_dash(sweep.outcome.as_ref()) + &error]
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

fn age(time: Option<Timestamp>, now: Timestamp) -> String {
    or_dash(time.map(|time| output::length(now.duration_since(time))))
}

#[cfg(test)]
mod tests;
