//! What keeps other pods off a new node until its own have been bound.
//!
//! A hold is a taint, because `kubectl cordon` writes nothing to a node that is cordoned already, so a cordon of
//! Joiner's would hide an administrator's. But a DaemonSet makes no pod for a node whose taints it does not tolerate,
//! and every DaemonSet tolerates a cordon. So a cordon takes the taint's place just while such pods are bound.
//!
//! In its last step the hold is a reservation: a taint that the node's planned pods are given a toleration for.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Node, Taint, Toleration};
use kube_core::ResourceExt;

use crate::api::{FIELD_MANAGER, taints};
use crate::{duration, keys};

/// Longer than a node takes to initialise. One that never does may still be of use to some pods.
pub const LONGEST: SignedDuration = SignedDuration::from_mins(3);
pub(crate) const OVERDUE: SignedDuration = SignedDuration::from_mins(2);

/// A node that somebody has cordoned already is left alone.
pub fn place(node: &mut Node, now: Timestamp) {
    if !is_cordoned(node) {
        add_taint(node, keys::HELD_TAINT, None);
        set_end(node, duration::after(now, LONGEST));
    }
}

pub fn set_end(node: &mut Node, end: Timestamp) {
    node.annotations_mut().insert(keys::HELD_UNTIL.into(), format!("{end:.0}"));
}

/// Starts the hold's time afresh.
pub fn renew(node: &mut Node, now: Timestamp) {
    if is_held(node) {
        set_end(node, duration::after(now, LONGEST));
    }
}

pub fn is_held(node: &Node) -> bool {
    node.annotations().contains_key(keys::HELD_UNTIL)
}

/// Whether the hold is in force, and will be at that time.
pub fn lasts_past(node: &Node, time: Timestamp) -> bool {
    let end = node.annotations().get(keys::HELD_UNTIL).and_then(|text| text.parse::<Timestamp>().ok());
    end.is_some_and(|end| time < end) && has_taint(node) != is_cordoned(node)
}

/// The held node as every DaemonSet tolerates it.
pub fn by_cordon(node: &Node) -> Node {
    let mut node = node.clone();
    if is_held(&node) && has_taint(&node) && !is_cordoned(&node) {
        remove_taints(&mut node);
        node.spec.get_or_insert_default().unschedulable = Some(true);
    }
    node
}

/// The held node with its taint again. It must have its `managedFields`.
pub fn by_taint(node: &Node) -> Node {
    let mut node = node.clone();
    if has_own_cordon(&node) {
        uncordon(&mut node);
        add_taint(&mut node, keys::HELD_TAINT, None);
    }
    node
}

/// The held node for a further term. It must have its `managedFields`.
pub fn prolonged(node: &Node, now: Timestamp) -> Node {
    let mut node = by_taint(node);
    renew(&mut node, now);
    node
}

/// The held node, open until `end` to the pods that have its claim's [`toleration`]. It must have its `managedFields`.
pub fn reserved(node: &Node, end: Timestamp) -> Node {
    let mut node = by_taint(node);
    let claim = node.owner_references().iter().find(|owner| owner.kind == "NodeClaim").map(|owner| owner.name.clone());
    if is_held(&node) && has_taint(&node) {
        remove_taints(&mut node);
        add_taint(&mut node, keys::RESERVED_TAINT, claim);
        set_end(&mut node, end);
    }
    node
}

pub fn toleration(claim: &str) -> Toleration {
    Toleration {
        key: Some(keys::RESERVED_TAINT.into()),
        operator: Some("Equal".into()),
        value: Some(claim.into()),
        effect: Some(taints::NO_SCHEDULE.into()),
        toleration_seconds: None,
    }
}

/// The claim for which this is the [`toleration`].
pub(crate) fn tolerated_claim(toleration: &Toleration) -> Option<&str> {
    toleration.value.as_deref().filter(|_| toleration.key.as_deref() == Some(keys::RESERVED_TAINT))
}

pub fn is_taint(taint: &Taint) -> bool {
    taint.key == keys::HELD_TAINT || taint.key == keys::RESERVED_TAINT
}

/// The node without its hold, and with any cordon of somebody else's. It must have its `managedFields`.
pub fn lifted(node: &Node, now: Timestamp) -> Node {
    let mut node = by_taint(node);
    remove_taints(&mut node);
    if node.annotations_mut().remove(keys::HELD_UNTIL).is_some() && !is_cordoned(&node) {
        node.annotations_mut().insert(keys::OPENED_AT.into(), format!("{now:.0}"));
    }
    node
}

/// Whoever uncordons a held node and cordons it again becomes the field's manager.
pub fn has_own_cordon(node: &Node) -> bool {
    let others = node.managed_fields().iter().filter(|entry| entry.manager.as_deref() != Some(FIELD_MANAGER));
    let mut fields = others.filter_map(|entry| entry.fields_v1.as_ref());
    let is_others = fields.any(|fields| fields.0["f:spec"].get("f:unschedulable").is_some());
    is_held(node) && is_cordoned(node) && !has_taint(node) && !is_others
}

fn is_cordoned(node: &Node) -> bool {
    node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true))
}

fn uncordon(node: &mut Node) {
    node.spec.get_or_insert_default().unschedulable = None;
    // Kubernetes would remove it a moment later, and a pod that is tried in that moment would have to back off.
    retain_taints(node, |taint| taint.key != taints::CORDONED);
}

fn has_taint(node: &Node) -> bool {
    node.spec.iter().flat_map(|spec| spec.taints.iter().flatten()).any(is_taint)
}

fn add_taint(node: &mut Node, key: &str, value: Option<String>) {
    if !has_taint(node) {
        let taint = Taint { key: key.into(), value, effect: taints::NO_SCHEDULE.into(), time_added: None };
        node.spec.get_or_insert_default().taints.get_or_insert_default().push(taint);
    }
}

fn remove_taints(node: &mut Node) {
    retain_taints(node, |taint| !is_taint(taint));
}

fn retain_taints(node: &mut Node, keep: fn(&Taint) -> bool) {
    node.spec.iter_mut().flat_map(|spec| &mut spec.taints).for_each(|all| all.retain(keep));
}
