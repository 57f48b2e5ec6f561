//! Starts the successor of a Deployment's only pod before that pod is evicted.
//!
//! Without its `pod-template-hash` label the pod no longer counts for its ReplicaSet, which makes another. Services
//! and PodDisruptionBudgets select by the other labels, so it goes on serving. The Deployment is not written to.
//!
//! The ReplicaSet then lets go of the pod, and Argo CD prunes a pod that has an application's label and no owner. So
//! the same write makes the Deployment a second owner.

use std::collections::{HashMap, HashSet};

use jiff::SignedDuration;
use joiner_core::journal::Kind;
use joiner_core::records::Record;
use joiner_core::records::surge::{Surge, has_successor};
use joiner_core::{duration, keys, pod};
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube_core::{Resource, ResourceExt};
use serde_json::json;

use super::Departure;
use super::pass::Pass;
use crate::effect::{OnFailure, Write};

const TEMPLATE_HASH: &str = "pod-template-hash";
const LONGEST_WAIT: SignedDuration = SignedDuration::from_mins(5);
/// How long after a drain began a surge may still begin. The pod may first have waited for a replacement node.
const LAST_BEGINNING: SignedDuration = SignedDuration::from_mins(10);

/// What has to be read before a pod's fate is known.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SurgeRead {
    /// This ReplicaSet of the pod's namespace and its Deployment, for [`Surges::add_owners`].
    Owners { replica_set: String },
    /// The pods with this label, for [`Surges::add_sibling`].
    Siblings { selector: String },
}

/// What the reads found. ReplicaSets are keyed by UID.
#[derive(Clone, Debug, Default)]
pub struct Surges {
    /// The ReplicaSets of a single pod, with their Deployments.
    single: HashMap<String, OwnerReference>,
    with_ready_pod: HashSet<String>,
}

fn controller<'a>(metadata: &'a ObjectMeta, kind: &str) -> Option<&'a OwnerReference> {
    metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true) && owner.kind == kind)
}

/// The ReplicaSet to surge. A volume may be usable by only one pod, in which case the successor could never start.
fn replica_set_of(pod: &Pod) -> Option<&OwnerReference> {
    let is_free = pod.labels().contains_key(TEMPLATE_HASH) && pod::volume_claims(pod).next().is_none();
    controller(&pod.metadata, "ReplicaSet").filter(|_| is_free && pod::readiness(pod) == Some(true))
}

impl Departure<'_> {
    pub fn surges(&self) -> bool {
        self.claim.is_some_and(|claim| claim.annotation(keys::SURGE_SINGLE_REPLICAS) == Some("true"))
    }
}

impl Surges {
    pub fn read_for(pod: &Pod) -> Option<SurgeRead> {
        match Surge::read(pod) {
            _ if !pod::is_evictable(pod) => None,
            Some(handover) => {
                let is_plain = handover.template_hash.bytes().all(|byte| byte.is_ascii_alphanumeric());
                is_plain
                    .then(|| SurgeRead::Siblings { selector: format!("{TEMPLATE_HASH}={}", handover.template_hash) })
            }
            None => replica_set_of(pod).map(|owner| SurgeRead::Owners { replica_set: owner.name.clone() }),
        }
    }

    /// The Deployment that is worth reading too.
    pub fn deployment_of(set: &ReplicaSet) -> Option<&str> {
        let is_single = set.spec.as_ref()?.replicas.unwrap_or(1) == 1;
        controller(&set.metadata, "Deployment").filter(|_| is_single).map(|owner| owner.name.as_str())
    }

    /// `Recreate` and a surge of zero say that two pods must not run at once.
    pub fn add_owners(&mut self, set: &ReplicaSet, deployment: &Deployment) {
        let Some(spec) = &deployment.spec else { return };
        let strategy = spec.strategy.clone().unwrap_or_default();
        let surge = strategy.rolling_update.and_then(|it| it.max_surge).map(|it| serde_json::json!(it));
        let forbids = strategy.type_.as_deref() == Some("Recreate") || surge.is_some_and(|it| it == 0 || it == "0%");
        if spec.replicas.unwrap_or(1) == 1 && !forbids {
            self.single.extend(set.uid().zip(deployment.owner_ref(&())));
        }
    }

    pub fn add_sibling(&mut self, pod: &Pod) {
        if pod::is_active(pod) && pod::readiness(pod) == Some(true) && !has_successor(pod) {
            self.with_ready_pod.extend(controller(&pod.metadata, "ReplicaSet").map(|owner| owner.uid.clone()));
        }
    }
}

/// Whether the pod must keep running until its successor is ready. `None` stands for reads that failed.
pub(super) fn keeps(pass: &mut Pass, surges: Option<&Surges>, pod: &Pod) -> bool {
    if !pass.departure.surges() || !pass.departure.nodes.iter().any(|node| super::is_ready(node)) {
        return false;
    }
    // A label that cannot be removed, say because of a webhook, must not block the drain for ever.
    let may_begin = pass.departure.began().is_some_and(|began| pass.now < duration::after(began, LAST_BEGINNING));
    let is_within_wait = |since| pass.now < duration::after(since, LONGEST_WAIT);
    match (Surge::read(pod), replica_set_of(pod), surges) {
        (Some(handover), _, _) => {
            is_within_wait(handover.at)
                && surges.is_none_or(|it| !it.with_ready_pod.contains(&handover.replica_set_uid))
        }
        (None, Some(_), None) => may_begin,
        (None, Some(owner), Some(surges)) if may_begin && surges.single.contains_key(&owner.uid) => {
            let mut after = pod.clone();
            after.owner_references_mut().push(surges.single[&owner.uid].clone());
            let template_hash = after.labels_mut().remove(TEMPLATE_HASH).unwrap_or_default();
            Surge { at: pass.now, replica_set_uid: owner.uid.clone(), template_hash }.write_to(&mut after);
            let surge = pass.effect("start a pod's successor", Write::update(pod, &after)).on_failure(OnFailure::Skip);
            let surge = surge.then(|it| it.journal.push(pass.entry(Kind::Surged).with_pods([pod])));
            pass.job
                .effects
                .push(surge.then(|it| it.info("started a pod's successor", json!({"pod": pod.metadata.name}))));
            true
        }
        _ => false,
    }
}
