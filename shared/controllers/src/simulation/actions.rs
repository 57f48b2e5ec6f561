//! The API server's side of a decision.

use joiner_core::api::NodeClaim;
use joiner_core::snapshot::NodeRecord;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::Model;
use crate::disruption::{Action, Decision};

impl Model {
    pub(super) fn carry_out(&mut self, decision: &Decision) {
        self.snapshot.history.clone_from(&decision.history);
        decision.jobs.iter().flat_map(|job| &job.actions).chain(&decision.upkeep).for_each(|action| self.take(action));
    }

    /// Panics where the API server would answer with a conflict.
    pub fn take(&mut self, action: &Action) {
        let now = self.now;
        match action {
            Action::UpdateClaim { before, after }
            | Action::DrainClaim { before, after, .. }
            | Action::RetireClaim { before, after, .. } => {
                let stored = self.claim(before.name());
                assert_eq!(*stored, **before, "one look wrote a claim twice");
                stored.clone_from(after);
                if matches!(action, Action::RetireClaim { .. }) {
                    stored.metadata.deletion_timestamp = Some(Time(now));
                }
            }
            Action::DiscardClaim(claim, _) => self.claim(claim.name()).metadata.deletion_timestamp = Some(Time(now)),
            Action::CreateClaim(claim) => self.launch((**claim).clone()),
            Action::EditNode(name, edit) => self.edit_node(name, |node| *node = edit.applied_to(node, now)),
        }
    }

    pub fn claim(&mut self, name: &str) -> &mut NodeClaim {
        self.snapshot.claims.iter_mut().find(|claim| claim.name() == name).expect("the claim exists")
    }

    pub fn edit_node(&mut self, name: &str, edit: impl FnOnce(&mut Node)) {
        let node = self.nodes.get_mut(name).expect("the node exists");
        edit(node);
        let record = NodeRecord::try_from(&*node).expect("its resources came from a catalog");
        match self.snapshot.nodes.binary_search_by(|each| each.name.as_str().cmp(name)) {
            Ok(at) => self.snapshot.nodes[at] = record,
            Err(at) => self.snapshot.nodes.insert(at, record),
        }
    }
}
