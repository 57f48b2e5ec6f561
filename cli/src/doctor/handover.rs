//! Whether exactly one of Joiner and Karpenter acts, and what the change from one to the other leaves or brings.

use std::collections::BTreeMap;

use jiff::Timestamp;
use joiner_controllers::release::{self, Leftover};
use joiner_core::api::ClassKind;
use joiner_core::api::taints::REBOOTING;
use joiner_core::metrics::is_late;
use joiner_core::text::first_few;
use k8s_openapi::api::apps::v1::Deployment;

use super::facts::{Facts, Read, known};
use super::finding::Finding;
use crate::release::acting;

const OBSERVE: &str = "`joiner mode observe --cluster <cluster>`";
const ACTIVATE: &str = "`joiner mode active --cluster <cluster>`";

fn is_active(facts: &Facts, now: Timestamp) -> Read<bool> {
    Ok(!acting(known(&facts.heartbeats)?, now).is_empty())
}

/// Whether Joiner only observes, by its mode or because Karpenter is the leader.
pub(super) fn is_observing(facts: &Facts, now: Timestamp) -> Read<bool> {
    let is_running = known(&facts.heartbeats)?.values().any(|heartbeat| !is_late(heartbeat.time, now));
    Ok(is_running && (!is_active(facts, now)? || *known(&facts.is_karpenter_leading)?))
}

pub(super) fn check_controllers(facts: &Facts, now: Timestamp) -> Read<Vec<Finding>> {
    let is_leading = *known(&facts.is_karpenter_leading)?;
    if ClassKind::served().shares_the_cluster() {
        return Ok(vec![match is_active(facts, now)? {
            true => Finding::ok("Joiner is active, for the pools of JoinerNodeClasses alone"),
            false => Finding::problem("Joiner is not active, so nothing serves its pools", format!("Run {ACTIVATE}.")),
        }]);
    }
    let is_scaled_up = |it: &&Deployment| it.spec.as_ref().is_some_and(|spec| spec.replicas != Some(0));
    let running = facts.karpenters.iter().flatten().find(is_scaled_up).map(|deployment| &deployment.metadata);
    let stop = match running.and_then(|it| it.name.as_ref().zip(it.namespace.as_ref())) {
        Some((name, namespace)) => format!("`kubectl scale deployment {name} -n {namespace} --replicas=0`"),
        None => "scale Karpenter to zero".into(),
    };
    let choose = format!("To move to Joiner: {stop}. To stay with Karpenter: {OBSERVE}.");
    let finding = match (is_active(facts, now)?, is_leading) {
        (true, true) => Finding::problem(
            "Karpenter is still active. Joiner stands back, but would act whenever Karpenter restarts",
            choose,
        ),
        (true, false) if running.is_some() => Finding::problem(
            "Joiner is active, and Karpenter has replicas but not the lease. With leader election off or renamed, both act",
            choose,
        ),
        (true, false) => return known(&facts.karpenters).map(|_| Vec::new()),
        (false, true) => Finding::warning(
            "Karpenter is still active, and Joiner is not",
            format!("To move to Joiner, follow docs/guides/karpenter.md: {stop}, then {ACTIVATE}."),
        ),
        (false, false) => Finding::problem(
            "Joiner is not active and Karpenter does not hold its lease, so nothing adds or drains nodes",
            format!("Run {ACTIVATE}, or start Karpenter."),
        ),
    };
    Ok(vec![finding])
}

pub(super) fn check_cluster_autoscaler(facts: &Facts, _: Timestamp) -> Read<Vec<Finding>> {
    let remedy = "Scale it to zero, or give Joiner pools of its own: docs/guides/one-pool.md.";
    Ok(known(&facts.cluster_autoscalers)?.iter().map(|message| Finding::warning(message, remedy)).collect())
}

pub(super) fn check_holds(facts: &Facts, now: Timestamp) -> Read<Vec<Finding>> {
    let (snapshot, is_leading) = (known(&facts.snapshot)?, *known(&facts.is_karpenter_leading)?);
    let nodes = || snapshot.nodes.iter().filter(|node| !node.is_deleting);
    let is_active = is_active(facts, now)?;
    let left = if is_active && !is_leading {
        first_few(nodes().filter(|node| node.is_hold_overdue(now)).map(|node| &node.name)).map(|names| {
            let remedy = "Lifecycle cannot lift the hold, and its log says why. Meanwhile, `kubectl uncordon` them.";
            Finding::problem(format!("Held past their time: {names}"), remedy)
        })
    } else {
        let mut objects: Vec<_> =
            release::leftovers(snapshot, is_leading).into_iter().map(|Leftover { object, .. }| object).collect();
        objects.dedup();
        let first = if is_active { format!("{OBSERVE}, then ") } else { String::new() };
        first_few(objects).map(|names| {
            let remedy =
                format!("Run {first}`joiner release`; `--dry-run` shows what it undoes. Or let Joiner act alone.");
            Finding::problem(format!("Left held or half done: {names}"), remedy)
        })
    };
    let rebooting = nodes().filter(|node| !is_leading && !is_active && node.has_taint(REBOOTING));
    let rebooting = first_few(rebooting.map(|node| &node.name)).map(|names| {
        Finding::problem(
            format!("A reboot was left unfinished on {names}"),
            format!(
                "Let Joiner or Karpenter act, or if the node is healthy, `kubectl taint node <name> {REBOOTING}-`."
            ),
        )
    });
    Ok(left.into_iter().chain(rebooting).collect())
}

pub(super) fn check_drift(facts: &Facts, now: Timestamp) -> Read<Vec<Finding>> {
    if !is_observing(facts, now)? {
        return Ok(vec![Finding::ok("Drift is forecast only while Joiner observes")]);
    }
    let Some(preview) = known(&facts.preview)? else {
        return Ok(vec![Finding::warning("Joiner has made no forecast of drift yet", "Try again in two minutes.")]);
    };
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    preview.drifts.iter().for_each(|(claim, reason)| by_reason.entry(reason).or_default().push(claim));
    let finding = |(reason, claims): (&String, Vec<&String>)| {
        Some(Finding::warning(
            format!("Once active, Joiner would replace for {reason}: {}", first_few(claims)?),
            "docs/reference/disruption.md explains each reason. To keep the nodes, mend the pool or class, or give \
             the pool the budget {nodes: \"0\", reasons: [Drifted]}.",
        ))
    };
    Ok(by_reason.into_iter().filter_map(finding).collect())
}
