//! Applies objects to a snapshot. Each replaces the object of the same kind and name.

use std::collections::{BTreeSet, HashMap, HashSet};

use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{Node, PersistentVolumeClaim, Pod, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

use super::admission::Admitter;
use super::objects::{Entry, Identity, Object, names_volume};
use super::scalers::Range;
use super::stored_pods::CompactPod;
use super::templates::Templates;
use super::webhooks::{VpcWebhook, asks_for_sidecar};
use super::workloads::{self, Workload};
use super::{Applied, Base, ManifestError, Manifests, classes, node_groups, pools, replicas, unknown};
use crate::api::EC2NodeClass;
use crate::snapshot::{Budgets, Snapshot};

pub(super) fn apply(mut manifests: Manifests, cluster: Option<Base>) -> Result<Applied, ManifestError> {
    let is_live = cluster.is_some();
    let mut base = cluster.unwrap_or_default();
    keep_instances(&mut manifests, &base.snapshot);
    remove_replaced(&manifests, &mut base);
    let Base { mut snapshot, mut admission, budgets, mut node_overlays } = base;
    snapshot.budgets = Budgets::default();
    budgets.into_iter().for_each(|budget| snapshot.budgets.add(budget));
    let Manifests { entries, places, skipped_kinds, names_ordinal_labels, mut notes, .. } = manifests;
    notes.extend(unknown::notes(&entries));
    let (mut templates, mut webhook, mut classes_of_volumes) =
        (Templates::default(), VpcWebhook::default(), BTreeSet::new());
    for entry in &entries {
        add_template_and_selector(&mut snapshot, &entry.object);
        match &entry.object {
            Object::Deployment(deployment) => templates.add_deployment(deployment),
            Object::ReplicaSet(set) => templates.add_replica_set(set),
            Object::StatefulSet(set) => templates.add_stateful_set(set),
            Object::Job(job) => templates.add_job(job),
            Object::ServiceAccount(account) => webhook.accounts.push((**account).clone()),
            Object::SecurityGroupPolicy(policy) => webhook.policies.push((**policy).clone()),
            Object::PersistentVolume(volume) => {
                let unreserved = volume.spec.as_ref().filter(|spec| spec.claim_ref.is_none());
                classes_of_volumes.extend(unreserved.map(|spec| spec.storage_class_name.clone().unwrap_or_default()));
            }
            Object::LimitRange(range) => admission.limit_ranges.push((**range).clone()),
            Object::PriorityClass(class) => admission.priority_classes.push((**class).clone()),
            Object::RuntimeClass(class) => admission.runtime_classes.push((**class).clone()),
            Object::StorageClass(class) => admission.storage_classes.push((**class).clone()),
            _ => {}
        }
    }
    admission.storage_classes.iter().for_each(|class| snapshot.volumes.add_class(class));
    let has_nodes = entries.iter().any(|entry| matches!(entry.object, Object::Node(_)));
    let mut admitter = Admitter::new(admission, is_live || has_nodes);
    (admitter.webhook, admitter.classes_of_volumes) = (webhook, classes_of_volumes);

    let (mut workloads, mut meshed, mut ranges) = (Vec::new(), BTreeSet::new(), Vec::new());
    let (mut referenced, scaled_down) = (referenced_templates(&entries, &places), scaled_down(&entries));
    for Entry { place, identity, object, was_stored, .. } in entries {
        let mut range =
            |range: Option<Range>| ranges.extend(range.map(|it| (place.clone(), identity.namespace.clone(), it)));
        let fault = |problem: String| ManifestError::new(&place, problem);
        let mut workload = |workload: Result<Workload, String>| {
            workload.map(|workload| workloads.push((place.clone(), workload))).map_err(fault)
        };
        match object {
            Object::Deployment(_) if scaled_down.contains(&identity) => {}
            Object::Deployment(deployment) => workload(workloads::deployment(*deployment))?,
            Object::ReplicaSet(set) => {
                let is_given = |owner: &OwnerReference| {
                    let kind = ["Deployment", "Rollout"].into_iter().find(|kind| *kind == owner.kind);
                    kind.is_some_and(|kind| {
                        places.contains_key(&Identity { kind, name: owner.name.clone(), ..identity.clone() })
                    })
                };
                if !set.metadata.owner_references.iter().flatten().any(is_given) {
                    workload(workloads::replica_set(*set))?;
                }
            }
            Object::StatefulSet(set) => workload(workloads::stateful_set(*set))?,
            Object::Job(job) => workload(workloads::job(*job))?,
            // A dump has the Jobs that are running.
            Object::CronJob(_) if was_stored => {}
            Object::CronJob(cron_job) => {
                admitter.notes.insert("each CronJob is planned as one run, and all as running at once".into());
                workload(workloads::cron_job(*cron_job))?;
            }
            Object::Rollout(rollout) => match (referenced.remove(&identity), &rollout.spec.workload_ref) {
                (None, Some(wanted)) => notes.push(format!(
                    "{place}: Deployment {} is not in the files, so no pod is planned for it",
                    wanted.name
                )),
                (template, _) => workload(workloads::rollout(*rollout, template))?,
            },
            Object::HorizontalPodAutoscaler(scaler) => range(scaler.spec.map(Range::of_v2)),
            Object::HorizontalPodAutoscalerV1(scaler) => range(scaler.spec.map(Range::of_v1)),
            Object::ScaledObject(scaler) => range(Some(Range::of_keda(scaler.spec))),
            Object::CompactPod(CompactPod::Record(pod)) => snapshot.adopt_pod(*pod),
            Object::CompactPod(CompactPod::Json(json)) => {
                let pod = serde_json::from_str(&json).map_err(|problem| fault(problem.to_string()))?;
                add_pod(&mut snapshot, &mut admitter, &identity, pod).map_err(fault)?;
            }
            Object::Pod(pod) => add_pod(&mut snapshot, &mut admitter, &identity, *pod).map_err(fault)?,
            Object::DaemonSet(set) => add_daemon_set(&mut snapshot, &mut admitter, &identity, *set).map_err(fault)?,
            Object::Node(node) => add_node(&mut snapshot, *node).map_err(fault)?,
            Object::PersistentVolumeClaim(claim) => add_claim(&mut snapshot, &mut admitter, &identity, *claim),
            Object::EC2NodeClass(class) => notes.extend(classes::add(&mut snapshot, *class).map_err(fault)?),
            Object::Namespace(namespace) => {
                meshed.extend(asks_for_sidecar(&namespace.metadata).then_some(identity.name));
                snapshot.add_namespace(&namespace);
            }
            Object::PersistentVolume(volume) => snapshot.volumes.add_volume(&volume),
            Object::CSINode(node) => snapshot.volumes.add_csi_node(&node),
            Object::PodDisruptionBudget(budget) => snapshot.budgets.add(*budget),
            Object::NodePool(pool) => snapshot.pools.push(*pool),
            Object::NodeOverlay(overlay) => node_overlays.push(*overlay),
            Object::NodeClaim(claim) => snapshot.claims.push(*claim),
            Object::LimitRange(_) | Object::PriorityClass(_) | Object::RuntimeClass(_) | Object::StorageClass(_) => {}
            Object::Service(service) => snapshot.selectors.add_service(*service),
            Object::ConfigMap(map) => {
                snapshot.add_config_map(&map).map_or(Ok(()), |problem| Err(fault(format!("data: {problem}"))))?;
                if identity.namespace != "joiner" {
                    notes.push(format!("{place}: in a cluster it counts only in Joiner's namespace"));
                }
            }
            Object::CapacityBuffer(buffer) => snapshot.buffers.objects.push(*buffer),
            Object::DeviceClass(class) => snapshot.devices.classes.push(*class),
            Object::ResourceSlice(slice) => snapshot.devices.slices.push(*slice),
            Object::ResourceClaim(claim) => snapshot.devices.claims.push(*claim),
            Object::ResourceClaimTemplate(template) => snapshot.devices.templates.push(*template),
            Object::ServiceAccount(_) | Object::SecurityGroupPolicy(_) | Object::PodTemplate(_) => {}
        }
    }
    for (place, namespace, range) in ranges {
        let note = range.apply(&namespace, &mut workloads).map_err(|problem| ManifestError::new(&place, problem))?;
        notes.extend(note.map(|note| format!("{place}: {note}")));
    }
    let class = snapshot.classes.first().map_or("default", EC2NodeClass::name).to_owned();
    let is_proposal =
        snapshot.pools.is_empty() && snapshot.claims.is_empty() && node_groups::propose(&mut snapshot, &class) > 0;
    notes.extend(pools::complete(&mut snapshot, is_proposal));
    let gets_sidecar = |it: &Workload| meshed.contains(&it.namespace) || asks_for_sidecar(&it.pod.metadata);
    if let Some((place, _)) = workloads.iter().find(|(_, workload)| gets_sidecar(workload)) {
        notes.push(format!("the sidecars that a service mesh will inject are not counted, as for {place}"));
    }
    templates.apply_with(&mut snapshot, &mut admitter);
    notes.extend(replicas::add(&mut snapshot, &mut admitter, workloads, names_ordinal_labels)?);
    snapshot.volumes.bind_claims();
    notes.extend(snapshot.volumes.classes_that_choose_zones().into_iter().map(|name| {
        format!("StorageClass {name:?} binds immediately, so its volumes may be made in other zones than the plan's")
    }));
    notes.extend(admitter.notes);
    if !skipped_kinds.is_empty() {
        notes.push(format!("skipped these kinds: {}", Vec::from_iter(skipped_kinds).join(", ")));
    }
    Ok(Applied { is_proposal, snapshot, node_overlays, notes })
}

/// By Rollout, the template of the Deployment that its `workloadRef` names.
fn referenced_templates(entries: &[Entry], places: &HashMap<Identity, usize>) -> HashMap<Identity, PodTemplateSpec> {
    let template = |entry: &Entry| {
        let Object::Rollout(rollout) = &entry.object else { return None };
        let name = rollout.spec.workload_ref.as_ref()?.name.clone();
        let wanted = places.get(&Identity { kind: "Deployment", name, ..entry.identity.clone() })?;
        let Object::Deployment(deployment) = &entries[*wanted].object else { return None };
        Some((entry.identity.clone(), deployment.spec.as_ref()?.template.clone()))
    };
    entries.iter().filter_map(template).collect()
}

/// The Deployments whose pods a Rollout takes over.
fn scaled_down(entries: &[Entry]) -> HashSet<Identity> {
    let deployment = |entry: &Entry| {
        let Object::Rollout(rollout) = &entry.object else { return None };
        let wanted = rollout.spec.workload_ref.as_ref()?;
        matches!(wanted.scale_down.as_deref(), Some("onsuccess" | "progressively")).then(|| Identity {
            kind: "Deployment",
            name: wanted.name.clone(),
            ..entry.identity.clone()
        })
    };
    entries.iter().filter_map(deployment).collect()
}

/// For CapacityBuffers and default spreads.
fn add_template_and_selector(Snapshot { buffers, selectors, .. }: &mut Snapshot, object: &Object) {
    match object {
        Object::PodTemplate(template) => buffers.add_source(&**template),
        Object::Deployment(deployment) => _ = (buffers.add_source(&**deployment), selectors.add_owner(&**deployment)),
        Object::ReplicaSet(set) => _ = (buffers.add_source(&**set), selectors.add_owner(&**set)),
        Object::StatefulSet(set) => _ = (buffers.add_source(&**set), selectors.add_owner(&**set)),
        _ => {}
    }
}

/// A node and its claim are paired by their instance. If a file left that out, one machine would count as two.
fn keep_instances(manifests: &mut Manifests, live: &Snapshot) {
    let nodes: HashMap<_, _> = live.nodes.iter().map(|node| (node.name.as_str(), &node.provider_id)).collect();
    let claims: HashMap<_, _> = live.claims.iter().map(|claim| (claim.name(), claim)).collect();
    for Entry { identity, object, .. } in &mut manifests.entries {
        let name = identity.name.as_str();
        if let Object::Node(node) = object
            && let Some(Some(id)) = nodes.get(name)
        {
            node.spec.get_or_insert_default().provider_id.get_or_insert_with(|| id.clone());
        } else if let Object::NodeClaim(claim) = object
            && let Some(live) = claims.get(name).filter(|_| claim.provider_id().is_none())
        {
            claim.status = live.status.clone();
        }
    }
}

/// The other kinds are kept by name, so adding one replaces the one of the same name.
fn remove_replaced(manifests: &Manifests, Base { snapshot, admission, budgets, node_overlays }: &mut Base) {
    let is_kept = |kind, namespace: &str, name: &str| {
        !manifests.places.contains_key(&Identity { kind, namespace: namespace.into(), name: name.into() })
    };
    let keeps = |kind, metadata: &ObjectMeta| {
        is_kept(kind, metadata.namespace.as_deref().unwrap_or_default(), metadata.name.as_deref().unwrap_or_default())
    };
    snapshot.pods.retain(|pod| is_kept("Pod", &pod.namespace, &pod.name));
    snapshot.nodes.retain(|node| is_kept("Node", "", &node.name));
    snapshot.pools.retain(|pool| keeps("NodePool", &pool.metadata));
    snapshot.claims.retain(|claim| keeps("NodeClaim", &claim.metadata));
    snapshot.daemon_sets.retain(|set| keeps("DaemonSet", &set.metadata));
    snapshot.buffers.objects.retain(|buffer| keeps("CapacityBuffer", &buffer.metadata));
    snapshot.devices.classes.retain(|class| keeps("DeviceClass", &class.metadata));
    snapshot.devices.slices.retain(|slice| keeps("ResourceSlice", &slice.metadata));
    snapshot.devices.claims.retain(|claim| keeps("ResourceClaim", &claim.metadata));
    snapshot.devices.templates.retain(|template| keeps("ResourceClaimTemplate", &template.metadata));
    budgets.retain(|budget| keeps("PodDisruptionBudget", &budget.metadata));
    node_overlays.retain(|overlay| keeps("NodeOverlay", &overlay.metadata));
    admission.limit_ranges.retain(|range| keeps("LimitRange", &range.metadata));
    admission.priority_classes.retain(|class| keeps("PriorityClass", &class.metadata));
    admission.runtime_classes.retain(|class| keeps("RuntimeClass", &class.metadata));
    admission.storage_classes.retain(|class| keeps("StorageClass", &class.metadata));
}

fn add_pod(snapshot: &mut Snapshot, admitter: &mut Admitter, id: &Identity, mut pod: Pod) -> Result<(), String> {
    // One with a UID has been through admission already.
    if pod.metadata.uid.is_none() {
        let spec = pod.spec.get_or_insert_default();
        let labels = pod.metadata.labels.as_ref();
        admitter.admit_pod(&id.namespace, labels, spec).map_err(|problem| format!("spec.{problem}"))?;
    }
    let record = snapshot.read_new_pod(&pod).map_err(|problem| format!("spec: {problem}"))?;
    for (volume, mut claim) in pod.spec.iter().flat_map(workloads::ephemeral_claims) {
        admitter.admit_claim(&mut claim, &mut snapshot.volumes);
        replicas::ensure_claim(&mut snapshot.volumes, &mut claim, &id.namespace, &format!("{}-{volume}", id.name));
    }
    snapshot.pods.push(record);
    Ok(())
}

fn add_daemon_set(
    snapshot: &mut Snapshot,
    admitter: &mut Admitter,
    id: &Identity,
    mut set: DaemonSet,
) -> Result<(), String> {
    let template = &mut set.spec.get_or_insert_default().template;
    let (labels, spec) =
        (template.metadata.as_ref().and_then(|it| it.labels.as_ref()), template.spec.get_or_insert_default());
    admitter.admit_pod(&id.namespace, labels, spec).map_err(|problem| format!("spec.template.spec.{problem}"))?;
    snapshot.add_daemon_set(set);
    Ok(())
}

fn add_node(snapshot: &mut Snapshot, mut node: Node) -> Result<(), String> {
    if let Some(status) = node.status.as_mut().filter(|status| status.allocatable.is_none()) {
        status.allocatable = status.capacity.clone();
    }
    snapshot.add_node(&node).map_err(|problem| format!("status: {problem}"))
}

fn add_claim(snapshot: &mut Snapshot, admitter: &mut Admitter, id: &Identity, mut claim: PersistentVolumeClaim) {
    if !names_volume(&claim) {
        admitter.admit_claim(&mut claim, &mut snapshot.volumes);
        return replicas::ensure_claim(&mut snapshot.volumes, &mut claim, &id.namespace, &id.name);
    }
    // The volume controller soon completes a binding that a manifest states.
    if claim.metadata.uid.is_none() || claim.status.as_ref().and_then(|it| it.phase.as_deref()) == Some("Bound") {
        let annotations = claim.metadata.annotations.get_or_insert_default();
        annotations.insert("pv.kubernetes.io/bind-completed".into(), "yes".into());
    }
    snapshot.volumes.add_claim(&claim);
}
