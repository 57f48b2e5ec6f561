//! Whether the node classes and NodePools can launch nodes.

use jiff::Timestamp;
use joiner_controllers::backoff;
use joiner_core::api::condition::{LAUNCHES_FAILING, NODE_REGISTRATION_HEALTHY, READY};
use joiner_core::api::{ClassKind, Condition, EC2NodeClass, NodePool};
use joiner_core::catalog::FailureKind;
use joiner_core::listed::Unreadable;
use joiner_core::manifest::{unknown_class_fields, unknown_pool_fields};
use joiner_core::nodeclass;

use super::facts::{Facts, Read, known};
use super::finding::{Finding, Status};
use super::handover::is_observing;
use crate::cluster::note_on;

const UNJUDGED: &str = "An active Joiner judges it within a minute. See the functions and karpenter checks.";

pub(super) fn check_classes(facts: &Facts, now: Timestamp) -> Read<Vec<Finding>> {
    let listed = known(&facts.classes)?;
    let mut classes = listed.items.clone();
    // What matters before the move is whether Joiner could launch from them, not whether Karpenter can.
    if is_observing(facts, now).unwrap_or_default() {
        facts.preview.iter().flatten().for_each(|preview| preview.apply_to(&mut classes));
    }
    let judge = |class: &EC2NodeClass| {
        let title = format!("{} {}", ClassKind::served().kind, class.name());
        if class.is_deleting() {
            let remedy = "It goes once no NodeClaim uses it: point its NodePools at another class.";
            return Some(Finding::warning(format!("{title} is being deleted"), remedy));
        }
        let remedy = if nodeclass::uses_last_resolved(class) {
            "Mend what the message names, or undo the edit. Until then nodes launch from the last spec that resolved."
        } else {
            "Mend what the message names. docs/reference/node-class-status.md explains each condition."
        };
        unready(&title, class.condition(READY), class.metadata.generation, remedy)
            .or_else(|| ignored(&title, &unknown_class_fields(&class.spec)))
    };
    let mut findings: Vec<_> =
        classes.iter().filter_map(judge).chain(listed.unreadable.iter().map(unreadable)).collect();
    if classes.is_empty() && findings.is_empty() {
        findings.push(Finding::warning("There is no EC2NodeClass", "Apply one; see docs/reference/node-classes.md."));
    }
    Ok(findings)
}

pub(super) fn check_pools(facts: &Facts, now: Timestamp) -> Read<Vec<Finding>> {
    let listed = known(&facts.pools)?;
    // A group with a version after it is a mistake to report, not another provider.
    let is_ours =
        |pool: &&NodePool| pool.spec.template.spec.node_class_ref.group.starts_with(ClassKind::served().group);
    let pools: Vec<_> = listed.items.iter().filter(is_ours).filter(|pool| !pool.is_deleting()).collect();
    let judge = |pool: &&NodePool| {
        let title = format!("NodePool {}", pool.name());
        let remedy = "Mend what the message names. `joiner catalog --nodepool <name>` shows what a pool can launch.";
        let fault = unready(&title, pool.condition(READY), pool.metadata.generation, remedy).or_else(|| {
            let failing = pool.condition(NODE_REGISTRATION_HEALTHY).filter(|health| health.is_false())?;
            Some(Finding::problem(
                format!("The nodes of {title} fail to launch or join: {}", failing.message),
                "See the events of its NodeClaims, and \"Nodes do not join\" in docs/guides/troubleshooting.md.",
            ))
        });
        let fault = fault.or_else(|| backing_off(&title, pool, now));
        [launches_failing(&title, pool), fault.or_else(|| ignored(&title, &unknown_pool_fields(&pool.spec)))]
    };
    let mut findings: Vec<_> =
        pools.iter().flat_map(judge).flatten().chain(listed.unreadable.iter().map(unreadable)).collect();
    if pools.is_empty() && findings.is_empty() {
        findings.push(Finding::warning("There is no NodePool, so no pod gets a node", "Apply one."));
    }
    Ok(findings)
}

fn unready(title: &str, ready: Option<&Condition>, generation: Option<i64>, remedy: &str) -> Option<Finding> {
    match ready.filter(|ready| ready.is_current(generation)) {
        Some(ready) if ready.is_true() => None,
        Some(ready) => Some(Finding::problem(format!("{title} is not ready: {}", ready.message), remedy)),
        None => Some(Finding::problem(format!("{title} has no status for its present spec"), UNJUDGED)),
    }
}

fn launches_failing(title: &str, pool: &NodePool) -> Option<Finding> {
    let failing = pool.condition(LAUNCHES_FAILING).filter(|failing| failing.is_true())?;
    let is_avoided = [FailureKind::InsufficientCapacity, FailureKind::PartlyRefused].map(FailureKind::as_str);
    Some(Finding::new(
        if is_avoided.contains(&&*failing.reason) { Status::Warning } else { Status::Problem },
        format!("Launches of {title} fail with {}: {}", failing.reason, failing.message),
        "Do as the message says, and see \"Launches fail\" in docs/guides/troubleshooting.md.",
    ))
}

fn backing_off(title: &str, pool: &NodePool, now: Timestamp) -> Option<Finding> {
    let (trouble, explanation) = backoff::troubles(pool, now).next()?;
    let (name, key) = (pool.name(), trouble.annotation());
    let remedy = format!("Mend what the message names, then end the pause: kubectl annotate nodepool {name} {key}-");
    Some(Finding::problem(format!("{title}: {explanation}"), remedy))
}

/// A newer Karpenter's CRD stores them, and nothing else would tell that they have no effect.
fn ignored(title: &str, fields: &[String]) -> Option<Finding> {
    let remedy = "Joiner's nodes do not follow them. Remove them, or stay with Karpenter if you rely on them.";
    (!fields.is_empty()).then(|| {
        Finding::warning(format!("{title} has fields that Joiner does not know: {}", fields.join(", ")), remedy)
    })
}

fn unreadable(object: &Unreadable) -> Finding {
    Finding::problem(format!("Joiner {}", note_on(object)), "Correct the field that the message names.")
}
