//! Which changes in the cluster are worth a wake-up.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use joiner_core::api::{CapacityBuffer, ClassKind, EC2NodeClass, NodeClaim, NodePool, annotations, condition, taints};
use joiner_core::function::Function::{self, Disruption, Housekeeping, Lifecycle, Provisioner, Termination};
use joiner_core::{keys, labels};
use k8s_openapi::api::core::v1::{Node, Pod, PodTemplate};
use kube_core::Resource;

use crate::node_edit;

/// A kind that the watcher follows.
pub trait Watched: Resource<DynamicType = ()> {
    /// The functions to wake when changes to this kind may have been missed.
    const CONCERNS: &'static [Function];

    /// The functions that have work to do for the object as it is now.
    fn calls_for(&self) -> &'static [Function];

    /// Feeds in the fields that this work depends on, and nothing that a heartbeat changes.
    fn fingerprint(&self, hasher: &mut impl Hasher);

    fn removal_calls_for(&self) -> &'static [Function];
}

/// Fingerprints of the objects that last woke a function, so that an irrelevant write wakes nobody. Starting empty is
/// safe: a missing fingerprint costs one extra wake-up.
#[derive(Debug, Default)]
pub struct Interest {
    reported: HashMap<String, u64>,
}

impl Interest {
    pub fn stored(&mut self, object: &impl Watched) -> &'static [Function] {
        let (uid, functions) = (object.meta().uid.clone().unwrap_or_default(), object.calls_for());
        if functions.is_empty() {
            self.reported.remove(&uid);
            return functions;
        }
        let mut hasher = DefaultHasher::new();
        (functions, object.meta().generation).hash(&mut hasher);
        object.fingerprint(&mut hasher);
        let print = hasher.finish();
        if self.reported.insert(uid, print) == Some(print) { &[] } else { functions }
    }

    pub fn removed(&mut self, object: &impl Watched) -> &'static [Function] {
        self.reported.remove(object.meta().uid.as_deref().unwrap_or_default());
        object.removal_calls_for()
    }
}

impl Watched for Pod {
    const CONCERNS: &'static [Function] = &[Provisioner];

    fn calls_for(&self) -> &'static [Function] {
        if joiner_core::pod::is_provisionable(self) { &[Provisioner] } else { &[] }
    }

    fn fingerprint(&self, hasher: &mut impl Hasher) {
        // The scheduler's message changes when it has tried the pod on other nodes and failed again.
        for condition in self.status.iter().flat_map(|status| status.conditions.iter().flatten()) {
            condition.message.hash(hasher);
        }
    }

    fn removal_calls_for(&self) -> &'static [Function] {
        &[]
    }
}

impl Watched for Node {
    const CONCERNS: &'static [Function] = &[Provisioner, Lifecycle, Termination];

    fn calls_for(&self) -> &'static [Function] {
        let has_label = |key| self.metadata.labels.as_ref().is_some_and(|labels| labels.contains_key(key));
        let has_taint = |key| node_edit::has_taint(self, key);
        let is_managed = has_label(ClassKind::served().key) || has_taint(taints::UNREGISTERED);
        if is_managed && self.metadata.deletion_timestamp.is_some() {
            // The provisioner was already woken when the node was tainted.
            if has_taint(taints::DISRUPTED) { &[Termination] } else { &[Provisioner, Termination] }
        } else if self.metadata.deletion_timestamp.is_some() || has_taint(taints::DISRUPTED) {
            &[Provisioner]
        } else if is_managed && !has_label(labels::INITIALIZED) {
            &[Lifecycle]
        } else {
            &[]
        }
    }

    fn fingerprint(&self, hasher: &mut impl Hasher) {
        if let Some(spec) = &self.spec {
            spec.provider_id.hash(hasher);
            spec.taints.iter().flatten().for_each(|taint| (&taint.key, &taint.effect).hash(hasher));
        }
        if let Some(status) = &self.status {
            let ready = status.conditions.iter().flatten().find(|condition| condition.type_ == "Ready");
            ready.map(|ready| &ready.status).hash(hasher);
            status.allocatable.iter().flatten().for_each(|(name, amount)| (name, &amount.0).hash(hasher));
        }
    }

    fn removal_calls_for(&self) -> &'static [Function] {
        &[Provisioner, Lifecycle]
    }
}

impl Watched for NodeClaim {
    const CONCERNS: &'static [Function] = &[Provisioner, Lifecycle, Termination];

    fn calls_for(&self) -> &'static [Function] {
        if !self.is_managed() {
            &[]
        } else if self.leaving_since().is_some() && self.is_true(condition::REGISTERED) {
            // A claim that was deleted with its pool waits for a move, and nothing here tells it from a claim that a
            // user deleted.
            let may_wait = self.is_owned_by_pool()
                && self.annotation(keys::DEPARTURE_REASON).is_none()
                && self.condition(condition::DRAINED).is_none();
            if may_wait { &[Provisioner, Termination, Disruption] } else { &[Provisioner, Termination] }
        } else if self.is_deleting() {
            &[Provisioner, Lifecycle]
        } else if !self.is_true(condition::LAUNCHED)
            && (!self.is_owned_by_pool() || crate::adoption::awaits_adoption(self))
        {
            // The provisioner launches a pool's claim as it creates it. A claim written by hand needs a wake-up.
            &[Provisioner]
        } else {
            &[]
        }
    }

    fn fingerprint(&self, hasher: &mut impl Hasher) {
        self.provider_id().hash(hasher);
        [annotations::TERMINATION_TIMESTAMP, keys::FORCE_DELETE].map(|key| self.annotation(key)).hash(hasher);
        self.is_deleting().hash(hasher);
    }

    fn removal_calls_for(&self) -> &'static [Function] {
        // A node that is gone frees its place in the budgets. A failed launch frees none, and must not be hurried.
        if self.is_true(condition::INITIALIZED) { &[Provisioner, Disruption] } else { &[Provisioner] }
    }
}

/// Either changes its generation with all that a buffer's pods depend on.
macro_rules! watched_for_buffers {
    ($kind:ty) => {
        impl Watched for $kind {
            const CONCERNS: &'static [Function] = &[Provisioner, Disruption];

            fn calls_for(&self) -> &'static [Function] {
                Self::CONCERNS
            }

            fn fingerprint(&self, _: &mut impl Hasher) {}

            fn removal_calls_for(&self) -> &'static [Function] {
                Self::CONCERNS
            }
        }
    };
}

watched_for_buffers!(CapacityBuffer);
watched_for_buffers!(PodTemplate);

/// A new spec is judged by housekeeping, and then may let pending pods in, or call for other nodes.
macro_rules! watched_configuration {
    ($kind:ty) => {
        impl Watched for $kind {
            const CONCERNS: &'static [Function] = &[Provisioner, Housekeeping];

            fn calls_for(&self) -> &'static [Function] {
                let is_judged =
                    self.condition(condition::READY).is_some_and(|c| c.is_current(self.metadata.generation));
                if is_judged && !self.is_deleting() { &[Provisioner, Disruption] } else { &[Housekeeping] }
            }

            fn fingerprint(&self, hasher: &mut impl Hasher) {
                (self.is_ready(), self.annotation(keys::PAUSED)).hash(hasher);
            }

            fn removal_calls_for(&self) -> &'static [Function] {
                &[Housekeeping]
            }
        }
    };
}

watched_configuration!(NodePool);
watched_configuration!(EC2NodeClass);
