//! Changes to a node. Each is made to the node as it is stored then, and can be made twice.

use jiff::Timestamp;
use joiner_core::api::taints;
use joiner_core::records::hold;
use joiner_core::{keys, leaving};
use k8s_openapi::api::core::v1::{Node, Taint};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube_core::ResourceExt;

use crate::drain;
use crate::gate::Permit;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeEdit {
    Taint(Permit),
    /// Unless a drain has taken the taint over.
    Untaint,
    /// Also puts it back into load balancers, after a drain that was stopped.
    Reopen,
    /// Lifts a new node's hold.
    Open,
    /// Removes a taint that stored nodes may still have.
    StopKeepingFree,
}

impl NodeEdit {
    pub fn applied_to(self, node: &Node, now: Timestamp) -> Node {
        let mut node = node.clone();
        match self {
            Self::Taint(_) => set_taint(
                &mut node,
                taints::DISRUPTED,
                Some(Taint { time_added: Some(Time(now)), ..taints::disrupted() }),
            ),
            Self::Untaint if leaving::is_closed_for_drain(node.labels()) => {}
            Self::Untaint | Self::Reopen => drain::reopen(&mut node),
            Self::Open => node = hold::lifted(&node, now),
            Self::StopKeepingFree => set_taint(&mut node, keys::KEPT_FREE_TAINT, None),
        }
        node
    }
}

fn set_taint(node: &mut Node, key: &str, taint: Option<Taint>) {
    let present = &mut node.spec.get_or_insert_default().taints;
    let others = present.iter().flatten().filter(|other| other.key != key).cloned();
    *present = Some(others.chain(taint).collect::<Vec<_>>()).filter(|all| !all.is_empty());
}
