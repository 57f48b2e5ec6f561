//! Applies a pass's effects to the model, as the API server would.

use joiner_core::api::NodeClaim;
use joiner_core::patch::Part;
use joiner_core::snapshot::NodeRecord;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::Model;
use crate::disruption::Assessment;
use crate::effect::{Effect, Object, Write};

impl Model {
    pub(super) fn carry_out(&mut self, assessment: &Assessment) {
        self.snapshot.history.clone_from(&assessment.history);
        let upkeep = assessment.upkeep.iter().flat_map(|job| &job.effects);
        assessment.steps.iter().flat_map(|step| &step.effects).chain(upkeep).for_each(|effect| self.take(effect));
    }

    /// Panics where the API server would answer with a conflict.
    pub fn take(&mut self, effect: &Effect) {
        let now = self.now;
        match &effect.write {
            Write::Update { before: Object::NodeClaim(before), after: Object::NodeClaim(after), part, .. } => {
                let stored = self.claim(before.name());
                if *part == Part::Status {
                    assert_eq!(stored.status, before.status, "one pass wrote a claim twice");
                    stored.status.clone_from(&after.status);
                } else {
                    assert_eq!(stored.metadata, before.metadata, "one pass wrote a claim twice");
                    stored.metadata.clone_from(&after.metadata);
                }
            }
            Write::Delete { object: Object::NodeClaim(claim), .. } => {
                self.claim(claim.name()).metadata.deletion_timestamp = Some(Time(now));
            }
            Write::CreateClaim(claim) => self.launch((**claim).clone()),
            Write::EditNode(name, edit) => self.edit_node(name, |node| *node = edit.applied_to(node, now)),
            // The hashes of pools and classes matter only to Karpenter.
            _ => {}
        }
    }

    pub fn claim(&mut self, name: &str) -> &mut NodeClaim {
        self.snapshot.claims.iter_mut().find(|claim| claim.name() == name).expect("the claim exists")
    }

    pub(crate) fn edit_node(&mut self, name: &str, edit: impl FnOnce(&mut Node)) {
        let node = self.nodes.get_mut(name).expect("the node exists");
        edit(node);
        let record = NodeRecord::try_from(&*node).expect("its resources came from a catalog");
        match self.snapshot.nodes.binary_search_by(|each| each.name.as_str().cmp(name)) {
            Ok(at) => self.snapshot.nodes[at] = record,
            Err(at) => self.snapshot.nodes.insert(at, record),
        }
    }
}
