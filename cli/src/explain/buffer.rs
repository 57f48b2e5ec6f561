//! `joiner explain capacitybuffer/NAME`: where the buffer has its room, or why it has none.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Result, anyhow};
use joiner_core::snapshot::{Buffer, PodId};
use serde::Serialize;

use super::report::describe;
use crate::input::Input;
use crate::output::{self, Format, counted};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'a> {
    capacity_buffer: String,
    replicas: usize,
    /// By place, how many of its pods have room there.
    room: BTreeMap<String, usize>,
    /// Why the others have none.
    reason: Option<&'a str>,
    notes: &'a [String],
}

pub(super) fn explain(input: &Input, name: &str, format: Format, out: &mut impl Write) -> Result<()> {
    output::notes(&input.notes);
    let (snapshot, namespace) = (&input.snapshot, &input.namespace);
    let is_it = |it: &&Buffer| it.object.name() == name && it.object.metadata.namespace.as_ref() == Some(namespace);
    let missing = || anyhow!("found no CapacityBuffer {namespace}/{name}; they are read while their gate is on");
    let pods = snapshot.buffers.resolved.iter().find(is_it).ok_or_else(missing)?.pods.as_ref();
    let own = |ids: &[PodId]| ids.iter().filter(|id| pods.is_ok_and(|it| *snapshot.pod(**id).uid == it.key)).count();

    let Input { market, settings, now, .. } = input;
    let first = joiner_planner::plan(snapshot, market, settings, *now);
    let plan = joiner_planner::plan_buffers(snapshot, market, settings, *now, &first);
    let present = plan.assignments.iter().map(|it| {
        (it.node.clone().or(it.claim.clone()).unwrap_or_else(|| "the new nodes of waiting pods".into()), own(&it.pods))
    });
    let new = plan.nodes.iter().map(|node| (format!("new {}", describe(&node.offer())), own(&node.pods)));
    let mut room = BTreeMap::new();
    present
        .chain(new)
        .filter(|(_, count)| *count > 0)
        .for_each(|(place, count)| *room.entry(place).or_default() += count);
    let unplaced = plan.unschedulable.iter().find(|group| own(&group.pods) > 0).map(|group| &*group.reason);
    let report = Report {
        capacity_buffer: format!("{namespace}/{name}"),
        replicas: pods.map_or(0, |pods| pods.count),
        room,
        reason: pods.err().map(|(_, message)| &**message).or(unplaced),
        notes: &input.notes,
    };
    if let Format::Json = format {
        return Ok(output::json(out, &report)?);
    }
    writeln!(out, "CapacityBuffer {} asks for room for {}.", report.capacity_buffer, counted(report.replicas, "pod"))?;
    report.room.iter().try_for_each(|(place, count)| writeln!(out, "  {count} on {place}"))?;
    Ok(report.reason.map_or(Ok(()), |reason| writeln!(out, "It lacks room: {reason}"))?)
}
