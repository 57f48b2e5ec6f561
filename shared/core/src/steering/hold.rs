//! The cordon that keeps other pods off a new node until its own have been nominated. DaemonSet pods tolerate it.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Node;
use kube_core::ResourceExt;

use crate::api::{FIELD_MANAGER, taints};
use crate::duration;
use crate::snapshot::NodeRecord;

/// Marks the cordon as Joiner's, and says when it ends at the latest.
const ANNOTATION: &str = "joiner/held-until";
/// Keeps workload pods off a held node.
pub const TAINT: &str = "joiner/held";
const OPENED: &str = "joiner/opened-at";
/// How long the scheduler is given to fill a node that has opened.
pub(super) const SETTLING: SignedDuration = SignedDuration::from_secs(30);
/// Longer than a node takes to initialise. One that never does may still be of use to some pods.
const LONGEST: SignedDuration = SignedDuration::from_mins(3);
const OVERDUE: SignedDuration = SignedDuration::from_mins(2);

/// A node that somebody has cordoned already is left alone.
pub(crate) fn place(node: &mut Node, now: Timestamp) {
    place_until(node, duration::after(now, LONGEST));
}

pub(crate) fn place_until(node: &mut Node, end: Timestamp) {
    let spec = node.spec.get_or_insert_default();
    if spec.unschedulable != Some(true) {
        spec.unschedulable = Some(true);
        node.annotations_mut().insert(ANNOTATION.into(), format!("{end:.0}"));
    }
}

pub fn is_held(node: &Node) -> bool {
    node.annotations().contains_key(ANNOTATION)
}

pub(crate) fn lasts_past(node: &Node, time: Timestamp) -> bool {
    let end = node.annotations().get(ANNOTATION).and_then(|text| text.parse::<Timestamp>().ok());
    end.is_some_and(|end| time < end) && node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true))
}

/// A time that cannot be read has passed.
pub(crate) fn end_of(node: &NodeRecord) -> Option<Timestamp> {
    node.annotations.get(ANNOTATION).map(|text| text.parse().unwrap_or_default())
}

/// Whether it is held, and not so long past its time that something must be keeping it from opening.
pub(crate) fn will_open(node: &NodeRecord, now: Timestamp) -> bool {
    end_of(node).is_some_and(|end| now.duration_since(end) < OVERDUE)
}

pub fn is_overdue(node: &NodeRecord, now: Timestamp) -> bool {
    end_of(node).is_some() && !will_open(node, now)
}

/// Whether it opened so lately that the scheduler may still be filling it.
pub(crate) fn is_settling(node: &NodeRecord, now: Timestamp) -> bool {
    opened_at(node).is_some_and(|at| now.duration_since(at).abs() < SETTLING)
}

pub(crate) fn opened_at(node: &NodeRecord) -> Option<Timestamp> {
    node.annotations.get(OPENED)?.parse().ok()
}

/// The node without its hold. It stays cordoned if its `managedFields` show that somebody else has cordoned it since.
pub fn lifted(node: &Node, now: Timestamp) -> Node {
    let others = node.managed_fields().iter().filter(|entry| entry.manager.as_deref() != Some(FIELD_MANAGER));
    let mut fields = others.filter_map(|entry| entry.fields_v1.as_ref());
    let is_users = fields.any(|fields| fields.0["f:spec"].get("f:unschedulable").is_some());
    let mut node = node.clone();
    if node.annotations_mut().remove(ANNOTATION).is_some() && !is_users {
        node.annotations_mut().insert(OPENED.into(), format!("{now:.0}"));
        let spec = node.spec.get_or_insert_default();
        spec.unschedulable = None;
        // Kubernetes would remove it a moment later, and a pod tried in that moment would lose its nomination.
        spec.taints.iter_mut().for_each(|taints| taints.retain(|taint| taint.key != taints::CORDONED));
    }
    node
}
