//! The wait for volumes to detach. An instance that ends first leaves its pods' successors waiting for minutes.

use std::collections::{HashMap, HashSet};

use jiff::SignedDuration;
use joiner_core::api::condition::{DRAINED, VOLUMES_DETACHED};
use joiner_core::api::{ConditionStatus, Event};
use joiner_core::pod;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use k8s_openapi::api::storage::v1::VolumeAttachment;

use super::{Facts, Pass, some_of};

const AWAITING: &str = "AwaitingVolumeDetachment";

#[derive(Clone, Debug, Default)]
pub struct Volumes {
    /// The names of the PersistentVolumes attached to each node.
    attached: HashMap<String, Vec<String>>,
    /// The PersistentVolume of each claim, by its namespace and name.
    bound: HashMap<(String, String), String>,
}

impl Volumes {
    pub fn add_attachment(&mut self, attachment: VolumeAttachment) {
        if let Some(volume) = attachment.spec.source.persistent_volume_name {
            self.attached.entry(attachment.spec.node_name).or_default().push(volume);
        }
    }

    pub fn add_claim(&mut self, claim: PersistentVolumeClaim) {
        let key = claim.metadata.namespace.zip(claim.metadata.name);
        self.bound.extend(key.zip(claim.spec.and_then(|spec| spec.volume_name)));
    }

    pub fn any_attached_to(&self, node: &str) -> bool {
        self.attached.contains_key(node)
    }

    fn of_pod<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a String> {
        let namespace = pod.metadata.namespace.clone().unwrap_or_default();
        pod::volume_claims(pod).filter_map(move |claim| self.bound.get(&(namespace.clone(), claim)))
    }
}

/// Whether a volume may yet detach, with time left to wait for it.
pub(super) fn are_awaited(pass: &Pass, facts: &Facts) -> bool {
    obstacle(pass, facts).is_some() && !is_too_late(pass)
}

/// Returns whether the instance may end.
pub(super) fn wait(pass: &mut Pass, facts: &Facts) -> bool {
    let Some(message) = obstacle(pass, facts) else {
        pass.mark_true(VOLUMES_DETACHED);
        return true;
    };
    if is_too_late(pass) {
        pass.set(VOLUMES_DETACHED, ConditionStatus::False, "TerminationGracePeriodElapsed", &message);
        return true;
    }
    pass.wait_for(VOLUMES_DETACHED, AWAITING, &message);
    pass.job
        .on_success
        .reminders
        .extend(pass.departure.nodes.iter().map(|node| Event::normal(*node, AWAITING, &message)));
    pass.poll();
    if let Some(drained) = pass.since(DRAINED) {
        pass.poll_around(drained, SignedDuration::ZERO);
    }
    false
}

pub(super) fn is_too_late(pass: &Pass) -> bool {
    pass.deadline.is_some_and(|deadline| pass.now > deadline)
}

fn obstacle(pass: &Pass, facts: &Facts) -> Option<String> {
    let Some((volumes, pods)) = facts.volumes.zip(facts.pods) else {
        return Some("Volume attachments could not be listed".into());
    };
    // The volume of a pod that is not being removed will not detach.
    let remains = |pod: &&Pod| !pod::is_drainable(pod, pass.now) || pod::is_active(pod);
    let in_use: HashSet<_> = pods.readable.iter().filter(remains).flat_map(|pod| volumes.of_pod(pod)).collect();
    let attached = pass.departure.nodes.iter().filter_map(|node| volumes.attached.get(node.metadata.name.as_ref()?));
    let blocking: Vec<_> = attached.flatten().filter(|volume| !in_use.contains(volume)).cloned().collect();
    (!blocking.is_empty()).then(|| format!("Awaiting the detachment of volumes: {}", some_of(blocking)))
}
