//! Adding the pods that workloads lack. Siblings are copies of one record.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::PersistentVolumeClaim;

use super::admission::Admitter;
use super::workloads::{self, Controller, REVISION_HASH, ROLLOUT_HASH, TEMPLATE_HASH, Workload};
use super::{MAX_PODS, MAX_VOLUME_CLAIMS, ManifestError};
use crate::snapshot::{Labels, PodRecord, Snapshot, Volumes};

/// The pods that are there before any is added.
#[derive(Default)]
struct Present {
    /// By namespace, kind and name of the workload: how many are active, and the labels of the newest.
    active: HashMap<(String, String, String), (usize, Arc<Labels>)>,
    /// By namespace and the name before the index.
    indexes: HashMap<(String, String), HashSet<usize>>,
}

impl Present {
    fn of(snapshot: &Snapshot) -> Self {
        let mut present = Self::default();
        let mut pods: Vec<&PodRecord> = snapshot.pods.iter().filter(|pod| !pod.is_terminal).collect();
        pods.sort_by_key(|pod| pod.created);
        for pod in pods {
            if let Some((stem, Ok(index))) = pod.name.rsplit_once('-').map(|(stem, index)| (stem, index.parse())) {
                present.indexes.entry((pod.namespace.to_string(), stem.into())).or_default().insert(index);
            }
            let Some(owner) = pod.owner.as_ref().filter(|_| !pod.is_terminating) else { continue };
            let kind = if pod.labels.contains_key(ROLLOUT_HASH) { "Rollout" } else { "Deployment" };
            let deployment = workloads::deployment_of(pod).map(|name| (kind, name));
            for (kind, name) in deployment.into_iter().chain([(owner.kind.as_str(), owner.name.as_str())]) {
                let key = (pod.namespace.to_string(), kind.into(), name.into());
                let (count, labels) = present.active.entry(key).or_default();
                (*count, *labels) = (*count + 1, pod.labels.clone());
            }
        }
        present
    }

    /// The indexes of the pods to add. They join the revision of the newest pod that the workload has.
    fn missing(&mut self, workload: &mut Workload) -> Vec<usize> {
        let key = (workload.namespace.clone(), <&str>::from(workload.controller).to_owned(), workload.name.clone());
        let (active, labels) = self.active.remove(&key).unwrap_or_default();
        for key in [TEMPLATE_HASH, ROLLOUT_HASH, REVISION_HASH] {
            if let Some(revision) = labels.get(key) {
                workload.label(key, revision.clone());
            }
        }
        let taken = self.indexes.entry((key.0, key.2)).or_default();
        let is_free = |index: &usize| taken.insert(*index);
        match workload.controller {
            Controller::StatefulSet { first } => (first..first + workload.replicas).filter(is_free).collect(),
            _ => (0..).filter(is_free).take(workload.replicas.saturating_sub(active)).collect(),
        }
    }
}

/// Each workload comes with its place in the input. Returns notes for the user.
pub(super) fn add(
    snapshot: &mut Snapshot,
    admitter: &mut Admitter,
    mut workloads: Vec<(String, Workload)>,
    with_ordinal_labels: bool,
) -> Result<Vec<String>, ManifestError> {
    // A StatefulSet's pods have no choice of name, so they pick first.
    workloads.sort_by_key(|(_, workload)| !matches!(workload.controller, Controller::StatefulSet { .. }));
    let mut present = Present::of(snapshot);
    let (mut pods, mut claims, mut kept) = (0, 0, 0);
    let mut missing = Vec::new();
    for (place, workload) in &mut workloads {
        let indexes = present.missing(workload);
        let volumes = workload.pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
        let claimed = volumes.filter(|it| it.persistent_volume_claim.is_some() || it.ephemeral.is_some()).count();
        pods += indexes.len();
        claims += indexes.len() * (claimed + workload.claim_templates.len());
        kept += workload.replicas - indexes.len();
        for (count, max, what) in [(pods, MAX_PODS, "pods"), (claims, MAX_VOLUME_CLAIMS, "volume claims")] {
            if count > max {
                return Err(ManifestError::new(place, format!("it takes the input over the limit of {max} {what}")));
            }
        }
        missing.push(indexes);
    }
    snapshot.pods.reserve_exact(pods);
    for ((place, workload), indexes) in workloads.into_iter().zip(missing) {
        expand(snapshot, admitter, workload, &indexes, with_ordinal_labels)
            .map_err(|problem| ManifestError::new(place, format!("spec.template.spec.{problem}")))?;
    }
    let note = || format!("{kept} of the workloads' pods exist already and stay as they are; no rollout is planned");
    Ok((kept > 0).then(note).into_iter().collect())
}

fn expand(
    snapshot: &mut Snapshot,
    admitter: &mut Admitter,
    mut workload: Workload,
    indexes: &[usize],
    with_ordinal_labels: bool,
) -> Result<(), String> {
    if indexes.is_empty() {
        return Ok(());
    }
    let spec = workload.pod.spec.get_or_insert_default();
    admitter.admit_pod(&workload.namespace, workload.pod.metadata.labels.as_ref(), spec)?;
    let mut ephemeral = workloads::ephemeral_claims(spec);
    if let Some(volumes) = &mut spec.volumes {
        volumes.retain(|volume| volume.ephemeral.is_none());
    }
    for (_, claim) in ephemeral.iter_mut().chain(&mut workload.claim_templates) {
        admitter.admit_claim(claim, &mut snapshot.volumes);
    }
    let read = |snapshot: &mut Snapshot, pod: &_| snapshot.read_new_pod(pod).map_err(|it| format!("containers: {it}"));
    let sibling = read(snapshot, &workload.pod)?;
    for index in indexes {
        // Pods with different labels are planned separately, so per-pod labels are set only if something may read them.
        let is_distinct = with_ordinal_labels && workload.label_ordinal(*index);
        let mut pod = if is_distinct { read(snapshot, &workload.pod)? } else { sibling.clone() };
        pod.name = format!("{}-{index}", workload.name).into();
        let name = &pod.name;
        let own = ephemeral.iter_mut().map(|(volume, claim)| (format!("{name}-{volume}"), claim));
        let lasting = workload.claim_templates.iter_mut().map(|(volume, claim)| (format!("{volume}-{name}"), claim));
        let mut claims = pod.volume_claims.into_vec();
        for (name, claim) in own.chain(lasting) {
            ensure_claim(&mut snapshot.volumes, claim, &workload.namespace, &name);
            claims.push(name);
        }
        pod.volume_claims = claims.into();
        snapshot.pods.push(pod);
    }
    Ok(())
}

/// A claim that exists already keeps its volume, and so its zone.
pub(super) fn ensure_claim(volumes: &mut Volumes, claim: &mut PersistentVolumeClaim, namespace: &str, name: &str) {
    if !volumes.has_claim(namespace, name) {
        (claim.metadata.namespace, claim.metadata.name) = (Some(namespace.into()), Some(name.into()));
        match claim.metadata.uid {
            Some(_) => volumes.add_claim(claim),
            None => volumes.add_new_claim(claim),
        }
    }
}
