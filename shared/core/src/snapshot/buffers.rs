//! CapacityBuffers, and the *virtual pods* that stand for their room. Those exist only in a snapshot.

use std::collections::HashMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Pod, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use sha2::{Digest, Sha256};

use super::{Needs, PodRecord, PodSource, Snapshot, SourceId};
use crate::api::syntax::is_object_name;
use crate::api::{ACTIVE_CAPACITY, CapacityBuffer, CapacityBufferSpec};
use crate::resources::Resources;
use crate::{keys, pod, schedule};

/// For all buffers together. It bounds what a mistyped number buys.
pub const MAX_VIRTUAL_PODS: usize = 10_000;
pub(super) const OWNER_KIND: &str = "CapacityBuffer";
const POD_TEMPLATE: &str = "PodTemplate";

#[derive(Clone, Debug, Default)]
pub struct Buffers {
    pub objects: Vec<CapacityBuffer>,
    sources: HashMap<SourceId, Source>,
    /// One for each of `objects` that is Joiner's to fill, once the virtual pods are added.
    pub resolved: Vec<Buffer>,
}

#[derive(Clone, Debug)]
struct Source {
    template: PodTemplateSpec,
    generation: Option<i64>,
    replicas: i32,
}

#[derive(Clone, Debug)]
pub struct Buffer {
    pub object: CapacityBuffer,
    pub pods: Result<BufferPods, BufferFault>,
}

#[derive(Clone, Debug)]
pub struct BufferPods {
    /// The [shape key](PodRecord::shape_key) of its virtual pods.
    pub key: String,
    pub count: usize,
    pub template_generation: Option<i64>,
}

/// The reason and message of its `ReadyForProvisioning` condition.
pub type BufferFault = (&'static str, String);

impl SourceId {
    /// The object that has a buffer's pod template.
    pub fn of(buffer: &CapacityBuffer) -> Result<Self, BufferFault> {
        let (kind, name) = match (&buffer.spec.pod_template_ref, &buffer.spec.scalable_ref) {
            (Some(template), _) => (POD_TEMPLATE, &template.name),
            (_, Some(workload))
                if matches!(workload.api_group.as_deref(), None | Some("" | "apps"))
                    && matches!(&*workload.kind, "Deployment" | "StatefulSet" | "ReplicaSet") =>
            {
                (&*workload.kind, &workload.name)
            }
            _ => {
                return Err(failed(
                    "it needs a podTemplateRef, or a scalableRef to a Deployment, StatefulSet or ReplicaSet",
                ));
            }
        };
        // The name goes into a URL.
        if !is_object_name(name) {
            return Err(failed(format!("{name:?} is not a valid name")));
        }
        let namespace = buffer.metadata.namespace.clone().unwrap_or_default();
        Ok(Self { namespace, kind: kind.into(), name: name.clone() })
    }
}

fn failed(message: impl Into<String>) -> BufferFault {
    ("ResolutionFailed", message.into())
}

impl Buffers {
    pub fn add_source(&mut self, object: &impl PodSource) {
        let (template, generation) = (object.template().cloned().unwrap_or_default(), object.metadata().generation);
        self.sources.insert(object.id(), Source { template, generation, replicas: object.replicas() });
    }

    /// Another strategy is another autoscaler's.
    pub fn is_ours(buffer: &CapacityBuffer) -> bool {
        !buffer.is_deleting() && buffer.spec.provisioning_strategy.as_deref().is_none_or(|it| it == ACTIVE_CAPACITY)
    }
}

impl Snapshot {
    pub(super) fn add_virtual_pods(&mut self, now: Timestamp) {
        let mut objects: Vec<_> = self.buffers.objects.iter().filter(|it| Buffers::is_ours(it)).cloned().collect();
        // The oldest first, so that a new buffer cannot push another over the limit.
        objects.sort_by_key(|it| (it.created().is_none(), it.created()));
        let mut left = MAX_VIRTUAL_PODS;
        for object in objects {
            let pods = self.virtual_pod(&object).and_then(|(pod, source)| {
                // Between its entries, `limits` alone would make the buffer as large as it can be.
                let has_own_size = object.spec.replicas.or(object.spec.percentage).is_some();
                let between = (object.annotation(keys::SCHEDULE).is_some() && !has_own_size).then_some(0);
                let scheduled = schedule::wanted(&object, now).map_err(failed)?.or(between);
                let count = count(&object.spec, scheduled, source.replicas, pod.requests());
                let too_many =
                    || failed(format!("its {count} pods take all buffers over the limit of {MAX_VIRTUAL_PODS}"));
                left = left.checked_sub(count).ok_or_else(too_many)?;
                let key = pod.shape_key();
                self.pods.extend(std::iter::repeat_n(pod, count));
                Ok(BufferPods { key, count, template_generation: source.generation })
            });
            self.buffers.resolved.push(Buffer { object, pods });
        }
    }

    /// A plan buys a node for a preference, and consolidation would find that node needless, again and again.
    pub(super) fn drop_virtual_preferences(&mut self) {
        let mut known = HashMap::new();
        for pod in self.pods.iter_mut().filter(|pod| pod.is_virtual()) {
            let needs = known.entry(pod.needs.clone()).or_insert_with(|| pod.needs.changed(Needs::drop_preferences));
            pod.needs = needs.clone();
        }
    }

    fn virtual_pod(&mut self, buffer: &CapacityBuffer) -> Result<(PodRecord, Source), BufferFault> {
        let id = SourceId::of(buffer)?;
        let reason = if id.kind == POD_TEMPLATE { "PodTemplateNotFound" } else { "ScalableRefNotFound" };
        let source = self.buffers.sources.get(&id).cloned();
        let source = source.ok_or_else(|| (reason, format!("there is no {} {:?}", id.kind, id.name)))?;
        let mut spec = source.template.spec.clone().unwrap_or_default();
        let labels = source.template.metadata.as_ref().and_then(|it| it.labels.clone());
        // Each real pod will bring volumes and a node of its own.
        (spec.volumes, spec.node_name, spec.scheduling_gates) = (None, None, None);
        pod::default_requests_to_limits(&mut spec);
        pod::tolerate_extended_resources(&mut spec);
        let recipe = serde_json::json!([id.namespace, buffer.name(), spec]).to_string();
        let owner = OwnerReference { kind: OWNER_KIND.into(), name: buffer.name().into(), ..Default::default() };
        let metadata = ObjectMeta {
            namespace: Some(id.namespace),
            uid: Some(hex::encode(&Sha256::digest(recipe)[..5])),
            owner_references: Some(vec![owner]),
            labels,
            ..ObjectMeta::default()
        };
        let record = self.reader.read(&Pod { metadata, spec: Some(spec), status: None });
        let record = record.map_err(|error| failed(format!("its pod template: {error}")))?;
        Ok((PodRecord { is_reschedulable: false, is_evictable: false, ..record }, source))
    }
}

/// What is scheduled, or else the greater of `replicas` and `percentage`, within `limits`.
fn count(spec: &CapacityBufferSpec, scheduled: Option<u32>, scale: i32, requests: &Resources) -> usize {
    let whole = |number: i32| u64::try_from(number).unwrap_or_default();
    let share = spec.percentage.filter(|_| spec.pod_template_ref.is_none());
    let share = share.map(|percent| (whole(percent) * whole(scale)).div_ceil(100));
    let limited = spec.limits.iter().filter(|(name, _)| requests.get(name).millis() > 0);
    let most = limited.map(|(name, limit)| (limit.millis() / requests.get(name).millis()).max(0).unsigned_abs()).min();
    let wanted = scheduled.map(u64::from).or(spec.replicas.map(whole).max(share));
    wanted.into_iter().chain(most).min().unwrap_or_default() as usize
}
