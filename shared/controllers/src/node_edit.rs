//! Idempotent changes to a node, which apply to whatever version of it is stored.

use jiff::Timestamp;
use joiner_core::api::taints;
use joiner_core::records::hold;
use joiner_core::{keys, labels, leaving};
use k8s_openapi::api::core::v1::{Node, Taint};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube_core::ResourceExt;

use crate::gate::Permit;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeEdit {
    Taint(Permit),
    /// Removes a move's taint, unless a drain has taken the taint over.
    Untaint,
    /// Removes the taint and puts the node back into load balancers, after a drain that was stopped.
    Reopen,
    TaintForReboot(Permit),
    EndReboot,
    /// Opens a held node to its planned pods alone, until then.
    Reserve(Timestamp),
    /// Lifts a new node's hold.
    Open,
    /// Turns the cordon of a new node's hold back into a taint.
    HoldByTaint,
    /// Turns the cordon back into a taint, and restarts the hold's time.
    ProlongHold,
    /// Removes a taint that stored nodes may still have.
    StopKeepingFree,
}

impl NodeEdit {
    pub fn applied_to(self, node: &Node, now: Timestamp) -> Node {
        let mut node = node.clone();
        match self {
            Self::Taint(_) => {
                let taint = Taint { time_added: Some(Time(now)), ..taints::disrupted() };
                set_taint(&mut node, taints::DISRUPTED, Some(taint));
            }
            Self::TaintForReboot(_) => {
                let taint = Taint { key: taints::REBOOTING.into(), time_added: Some(Time(now)), ..taints::disrupted() };
                set_taint(&mut node, taints::REBOOTING, Some(taint));
            }
            Self::EndReboot => set_taint(&mut node, taints::REBOOTING, None),
            Self::Untaint if leaving::is_closed_for_drain(node.labels()) => {}
            Self::Untaint | Self::Reopen => reopen(&mut node),
            Self::Reserve(end) => node = hold::reserved(&node, end),
            Self::Open => node = hold::lifted(&node, now),
            Self::HoldByTaint => node = hold::by_taint(&node),
            Self::ProlongHold => node = hold::prolonged(&node, now),
            Self::StopKeepingFree => set_taint(&mut node, keys::KEPT_FREE_TAINT, None),
        }
        node
    }

    pub(crate) fn action(self) -> &'static str {
        match self {
            Self::Taint(_) | Self::TaintForReboot(_) => "taint the node",
            Self::Untaint | Self::EndReboot | Self::StopKeepingFree => "remove the node's taint",
            Self::Reopen => "stop the node's drain",
            Self::Reserve(_) => "reserve the held node",
            Self::Open => "open the held node",
            Self::HoldByTaint | Self::ProlongHold => "update the node",
        }
    }
}

pub(crate) fn has_taint(node: &Node, key: &str) -> bool {
    node.spec.iter().flat_map(|spec| spec.taints.iter().flatten()).any(|taint| taint.key == key)
}

fn set_taint(node: &mut Node, key: &str, taint: Option<Taint>) {
    let present = &mut node.spec.get_or_insert_default().taints;
    let others = present.iter().flatten().filter(|other| other.key != key).cloned();
    *present = Some(others.chain(taint).collect::<Vec<_>>()).filter(|all| !all.is_empty());
}

/// Keeps new pods and load balancers away. Returns whether pods were kept away already.
pub(crate) fn close(node: &mut Node, _: Permit) -> bool {
    let labels = node.metadata.labels.get_or_insert_default();
    labels.entry(labels::EXCLUDE_FROM_LOAD_BALANCERS.into()).or_insert_with(|| "karpenter".into());
    let (taint, present) = (taints::disrupted(), node.spec.get_or_insert_default().taints.get_or_insert_default());
    let was_tainted = present.iter().any(|other| taints::same(other, &taint));
    if !was_tainted {
        present.retain(|other| other.key != taint.key);
        present.push(taint);
    }
    was_tainted
}

/// Undoes [`close`].
pub(crate) fn reopen(node: &mut Node) {
    if let Some(labels) = node.metadata.labels.as_mut().filter(|labels| leaving::is_closed_for_drain(labels)) {
        labels.remove(labels::EXCLUDE_FROM_LOAD_BALANCERS);
    }
    if let Some(spec) = &mut node.spec {
        if let Some(all) = &mut spec.taints {
            all.retain(|taint| taint.key != taints::DISRUPTED);
        }
        spec.taints.take_if(|all| all.is_empty());
    }
}
