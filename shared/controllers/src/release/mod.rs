//! Finds what Joiner leaves half done when it stops acting, and undoes it for `joiner release`.

use std::collections::HashSet;

use jiff::Timestamp;
use joiner_core::api::condition::DISRUPTION_REASON;
use joiner_core::api::{ClassKind, NodeClaim, taints};
use joiner_core::launch::LaunchRecord;
use joiner_core::records::moves::{forget_move, is_moving};
use joiner_core::snapshot::{NodeRecord, Snapshot};
use joiner_core::{keys, leaving};
use k8s_openapi::api::core::v1::Node;

use crate::disruption::hashes;
use crate::effect::{Effect, Write};
use crate::gate;
use crate::node_edit::NodeEdit;

#[derive(Clone, Debug, PartialEq)]
pub struct Leftover {
    /// As `kubectl` names it, such as `node/ip-10-0-1-7`.
    pub object: String,
    /// What undoing it does.
    pub action: &'static str,
    pub undo: Undo,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Undo {
    /// Undone by [`released_node`].
    EditNode(String, NodeEdit),
    /// Undone by [`end_move`].
    EndMove {
        claim: String,
        clears_reason: bool,
    },
    /// Deleted only if unchanged. Karpenter would launch the claim again, whereas it collects an instance that has no
    /// claim.
    DeleteClaim {
        write: Write,
        uid: String,
    },
    Stamp(Write),
}

/// The leftovers, in the order to undo them. A running Karpenter lifts stray `karpenter.sh/disrupted` taints by itself,
/// and only Karpenter can tell them from its own. The drain of a deleted claim is left to whoever acts next, since a
/// deletion cannot be taken back.
pub fn leftovers(snapshot: &Snapshot, is_karpenter_leading: bool) -> Vec<Leftover> {
    let mut all = Vec::new();
    let mut add = |object: String, action, undo| all.push(Leftover { object, action, undo });
    let leaving = snapshot.claims.iter().filter(|claim| claim.is_deleting());
    // Karpenter knows nothing of a drain whose claim is not deleted yet.
    let draining = snapshot.claims.iter().filter(|claim| is_draining(claim));
    let draining: HashSet<_> = draining.filter_map(NodeClaim::provider_id).collect();
    let leaving: HashSet<_> = leaving.filter_map(NodeClaim::provider_id).collect();
    let is_kept =
        |node: &&NodeRecord| !node.is_deleting && node.provider_id.as_deref().is_none_or(|id| !leaving.contains(id));
    for node in snapshot.nodes.iter().filter(is_kept) {
        let is_in_move = node.has_taint(taints::DISRUPTED)
            && node.labels.contains_key(ClassKind::served().key)
            && !leaving::is_closed_for_drain(&node.labels);
        let is_draining = node.provider_id.as_deref().is_some_and(|id| draining.contains(id));
        for (applies, action, edit) in [
            (node.is_held(), "lift the hold", NodeEdit::Open),
            (
                node.has_taint(keys::KEPT_FREE_TAINT),
                "remove the taint joiner/kept-free-until",
                NodeEdit::StopKeepingFree,
            ),
            (is_in_move && !is_karpenter_leading, "remove the taint karpenter.sh/disrupted", NodeEdit::Untaint),
            (is_draining, "stop its drain", NodeEdit::Reopen),
        ] {
            if applies {
                add(format!("node/{}", node.name), action, Undo::EditNode(node.name.clone(), edit));
            }
        }
    }
    for claim in snapshot.claims.iter().filter(|claim| claim.is_managed() && !claim.is_deleting()) {
        let object = || format!("nodeclaim/{}", claim.name());
        if is_moving(claim) || is_draining(claim) {
            let undo = Undo::EndMove { claim: claim.name().into(), clears_reason: !is_karpenter_leading };
            add(object(), "cancel its move", undo);
        } else if claim.is_owned_by_pool()
            && may_have_unrecorded_instance(claim)
            && let Ok(permit) = gate::check_unregistered(claim)
        {
            add(
                object(),
                "delete it, since its launch has no known outcome",
                Undo::DeleteClaim {
                    write: Write::delete(claim, permit),
                    uid: claim.metadata.uid.clone().unwrap_or_default(),
                },
            );
        }
    }
    for hashes::Stamp { object, write } in hashes::unfinished(snapshot) {
        add(object, "give it Joiner's hash, so that Karpenter restamps its claims", Undo::Stamp(write));
    }
    all
}

fn is_draining(claim: &NodeClaim) -> bool {
    claim.draining_since().is_some() && !claim.is_deleting()
}

fn may_have_unrecorded_instance(claim: &NodeClaim) -> bool {
    claim.provider_id().is_none() && LaunchRecord::of(claim).map_or(true, |record| record.order().is_some())
}

/// A node that has begun to drain since it was read is left as it is.
pub fn released_node(node: &Node, edit: NodeEdit, now: Timestamp) -> Node {
    if node.metadata.deletion_timestamp.is_some() { node.clone() } else { edit.applied_to(node, now) }
}

/// The record goes last, so that a run which is cut short still finds the claim.
pub fn end_move(claim: &NodeClaim, clears_reason: bool) -> impl Iterator<Item = Write> + use<> {
    Effect::update_claim(claim, &released_claim(claim, clears_reason), "").into_iter().map(|effect| effect.write)
}

fn released_claim(claim: &NodeClaim, clears_reason: bool) -> NodeClaim {
    let mut claim = claim.clone();
    if is_moving(&claim) || is_draining(&claim) {
        forget_move(&mut claim);
        if clears_reason {
            claim.remove_condition(DISRUPTION_REASON);
        }
    }
    claim
}

#[cfg(test)]
mod tests;
