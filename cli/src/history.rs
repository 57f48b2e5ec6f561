//! `joiner history`: the nodes that were launched and removed.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::{self, Write};

use anyhow::Result;
use jiff::Timestamp;
use joiner_core::journal::{Actor, Entry, Kind, NodeRef, PodRef};
use serde::Serialize;

use crate::cluster::block_on;
use crate::journal::{Index, JournalOptions, NodeId, key_of, parse_since};
use crate::output::{self, Format, on_one_line, rounded};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// How far back to go, such as 90m, 7d or 2027-01-02T03:00
    #[arg(long, value_name = "TIME", value_parser = parse_since, default_value = "24h")]
    since: Timestamp,
    /// Only this NodePool's nodes
    #[arg(long, alias = "pool", value_name = "NAME")]
    nodepool: Option<String>,
    /// Only this reason, such as PendingPods, Underutilized, Drifted or SpotInterrupted
    #[arg(long, value_name = "WORD")]
    reason: Option<String>,
    /// Sum up, in place of a row for each node
    #[arg(long, value_name = "KEY", value_enum, ignore_case = true)]
    by: Option<Key>,
    /// How to print the history
    #[arg(short, long, value_name = "FORMAT", value_enum, ignore_case = true, default_value_t)]
    output: Format,
    #[command(flatten)]
    journal: JournalOptions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Key {
    #[value(alias = "nodepool")]
    Pool,
    Reason,
    Namespace,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Change<'a> {
    pub time: Timestamp,
    pub action: Action,
    pub actor: Actor,
    #[serde(flatten)]
    pub node: &'a NodeRef,
    pub reason: &'a str,
    pub message: &'a str,
    /// Those that it was launched for, or that had to leave it. None is a DaemonSet's.
    pub pods: Vec<&'a PodRef>,
    #[serde(skip)]
    pub id: Option<NodeId>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Action {
    Launch,
    Removal,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Total {
    pub name: String,
    pub launches: usize,
    pub removals: usize,
    pub pods_moved: usize,
    /// Of the instances.
    pub price_change_per_hour: f64,
}

#[derive(Serialize)]
struct Report<'a> {
    since: Timestamp,
    changes: Vec<Change<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    totals: Option<Vec<Total>>,
    notes: Vec<String>,
}

pub(crate) fn run(options: &Options, out: &mut impl Write) -> Result<()> {
    let (entries, mut notes) = block_on(async {
        let journal = options.journal.read_all(options.since).await?;
        Ok((journal.entries, journal.notes))
    })?;
    let index = Index::of(entries);
    let mut changes = changes(&index, options.since);
    let namespace = options.journal.cluster.namespace.as_deref();
    narrow(&mut changes, "NodePool", options.nodepool.as_deref(), Key::Pool, &mut notes);
    narrow(&mut changes, "reason", options.reason.as_deref(), Key::Reason, &mut notes);
    narrow(&mut changes, "namespace", namespace, Key::Namespace, &mut notes);
    let totals = options.by.map(|key| totals(&changes, key));
    let report = Report { since: options.since, changes, totals, notes };
    output::notes(&report.notes);
    match options.output {
        Format::Json => output::json(out, &report)?,
        Format::Table => print(out, &report)?,
    }
    Ok(())
}

/// Oldest first. An observer plans the same pods and nodes again and again, so only its last word on each counts.
pub(crate) fn changes(index: &Index, since: Timestamp) -> Vec<Change<'_>> {
    let (mut planned, mut chosen, mut all) = (HashSet::new(), HashSet::new(), Vec::new());
    for (entry, id) in index.entries.iter().rev().take_while(|(entry, _)| entry.time >= since) {
        let own = |kinds: &'static [Kind]| {
            let all = id.iter().flat_map(|id| index.about(*id)).map(|(_, entry)| entry);
            all.filter(move |it| kinds.contains(&it.kind) && it.actor != Actor::Observer)
        };
        let (action, why, with_pods): (_, &Entry, Vec<&Entry>) = match (entry.kind, entry.actor) {
            (Kind::Launched, Actor::Joiner) => {
                (Action::Launch, own(&[Kind::Planned]).next().unwrap_or(entry), own(&[Kind::Planned]).collect())
            }
            (Kind::Launched, _) => (Action::Launch, entry, own(&[Kind::Started]).take(1).collect()),
            (Kind::Removed, _) => {
                (Action::Removal, index.explaining(entry, *id), own(&[Kind::Evicted, Kind::Terminating]).collect())
            }
            (Kind::Planned, Actor::Observer) if entry.pods.iter().all(|pod| !planned.contains(&key_of(pod))) => {
                planned.extend(entry.pods.iter().map(key_of));
                (Action::Launch, entry, vec![entry])
            }
            (Kind::Chosen, Actor::Observer) if chosen.insert(*id) => (Action::Removal, entry, vec![entry]),
            _ => continue,
        };
        let pods = with_pods.iter().flat_map(|it| &it.pods).filter(|pod| !pod.is_daemon());
        let pods: BTreeMap<_, _> = pods.map(|pod| (key_of(pod), pod)).collect();
        all.push(Change {
            time: entry.time,
            action,
            actor: entry.actor,
            node: id.map_or(&entry.node, |id| &index.nodes[id].facts),
            reason: if why.reason.is_empty() { "Unknown" } else { &why.reason },
            message: &why.message,
            pods: pods.into_values().collect(),
            id: *id,
        });
    }
    all.reverse();
    all
}

impl<'a> Change<'a> {
    fn keys(&self, key: Key) -> BTreeSet<&'a str> {
        match key {
            Key::Pool => self.node.node_pool.as_deref().into_iter().collect(),
            Key::Reason => [self.reason].into(),
            Key::Namespace => self.pods.iter().map(|pod| pod.namespace.as_str()).collect(),
        }
    }

    pub(crate) fn price_change(&self) -> Option<f64> {
        self.node.price_per_hour.map(|price| if self.action == Action::Launch { price } else { -price })
    }
}

/// A value that matches nothing is more likely a typo than a quiet day, so a note lists those that there are.
fn narrow(changes: &mut Vec<Change>, what: &str, wanted: Option<&str>, key: Key, notes: &mut Vec<String>) {
    let Some(wanted) = wanted.map(str::trim) else { return };
    let present: BTreeSet<_> = changes.iter().flat_map(|change| change.keys(key)).collect();
    changes.retain(|change| change.keys(key).iter().any(|it| it.eq_ignore_ascii_case(wanted)));
    if changes.is_empty() && !present.is_empty() {
        notes.push(format!("nothing has the {what} {wanted:?}; there are {}", Vec::from_iter(present).join(", ")));
    }
}

/// Of what really happened. A node with pods of several namespaces counts in each, with their share of its price.
pub(crate) fn totals(changes: &[Change], key: Key) -> Vec<Total> {
    let mut totals = BTreeMap::<&str, Total>::new();
    for change in changes.iter().filter(|change| change.actor != Actor::Observer) {
        let names = Some(change.keys(key)).filter(|it| !it.is_empty()).unwrap_or_else(|| ["(none)"].into());
        for name in names {
            let pods = change.pods.iter().filter(|pod| !matches!(key, Key::Namespace) || pod.namespace == name).count();
            let share = if change.pods.is_empty() { 1.0 } else { pods as f64 / change.pods.len() as f64 };
            let total = totals.entry(name).or_insert_with(|| Total { name: name.into(), ..Total::default() });
            total.price_change_per_hour =
                rounded(total.price_change_per_hour + share * change.price_change().unwrap_or_default());
            match change.action {
                Action::Launch => total.launches += 1,
                Action::Removal => (total.removals, total.pods_moved) = (total.removals + 1, total.pods_moved + pods),
            }
        }
    }
    totals.into_values().collect()
}

fn print(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let since = format!("since {} {}", output::local_time(report.since), output::time_zone());
    match &report.totals {
        _ if report.changes.is_empty() => return writeln!(out, "No node was launched or removed {since}."),
        Some(totals) => {
            let row = |it: &Total| {
                let [launches, removals, pods] =
                    [it.launches, it.removals, it.pods_moved].map(|count| count.to_string());
                [on_one_line(&it.name), launches, removals, pods, format!("{:+.4}", it.price_change_per_hour)]
            };
            output::table(out, ["NAME", "LAUNCHES", "REMOVALS", "PODS MOVED", "$/HOUR"], 1, totals.iter().map(row))?;
        }
        None => {
            let header = ["TIME", "ACTION", "NODE", "NODEPOOL", "TYPE", "CAPACITY", "REASON", "PODS", "$/HOUR"];
            output::table(out, header, 7, report.changes.iter().map(row))?;
        }
    }
    let all = totals(&report.changes, Key::Reason);
    let (launches, removals) =
        (all.iter().map(|it| it.launches).sum::<usize>(), all.iter().map(|it| it.removals).sum::<usize>());
    let change = rounded(all.iter().map(|it| it.price_change_per_hour).sum());
    writeln!(out, "\n{launches} launched and {removals} removed {since}: {change:+.4} dollars an hour for instances.")
}

fn row(change: &Change) -> [String; 9] {
    let action = match (change.action, change.actor) {
        (Action::Launch, Actor::Joiner) => "launched",
        (Action::Launch, Actor::Observer) => "would launch",
        (Action::Launch, Actor::Karpenter) => "Karpenter launched",
        (Action::Removal, Actor::Joiner) => "removed",
        (Action::Removal, Actor::Observer) => "would remove",
        (Action::Removal, Actor::Karpenter) => "Karpenter removed",
    };
    let NodeRef { node, instance, node_pool, instance_type, capacity_type, .. } = change.node;
    let text = |value: Option<&String>| value.map_or("-".into(), |it| on_one_line(it));
    [
        output::local_time(change.time),
        action.into(),
        text(node.as_ref().or(instance.as_ref())),
        text(node_pool.as_ref()),
        text(instance_type.as_ref()),
        text(capacity_type.as_ref()),
        on_one_line(change.reason),
        change.pods.len().to_string(),
        change.price_change().map_or("-".into(), |price| format!("{price:+.4}")),
    ]
}
