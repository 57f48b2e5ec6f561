//! What the API server of an EKS cluster fills in as it admits a pod or a volume claim.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{LimitRange, PersistentVolumeClaim, PodSpec};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::api::storage::v1::StorageClass;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::webhooks::VpcWebhook;
use crate::pod;
use crate::snapshot::{Labels, Volumes};

const DEFAULT_CLASS_MARKS: [&str; 2] =
    ["storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class"];
const BETA_STORAGE_CLASS: &str = "volume.beta.kubernetes.io/storage-class";

/// The objects that admission consults.
#[derive(Clone, Debug, Default)]
pub struct Admission {
    pub limit_ranges: Vec<LimitRange>,
    pub priority_classes: Vec<PriorityClass>,
    pub runtime_classes: Vec<RuntimeClass>,
    pub storage_classes: Vec<StorageClass>,
}

#[derive(Default)]
pub(super) struct Admitter {
    objects: Admission,
    pub webhook: VpcWebhook,
    /// The classes that the input's volumes have. One without a class has the empty name.
    pub classes_of_volumes: BTreeSet<String>,
    default_class: Option<String>,
    /// Whether the input says nothing of storage, as an application's manifests seldom do.
    assumes_classes: bool,
    assumed_classes: BTreeSet<String>,
    pub notes: BTreeSet<String>,
}

impl Admitter {
    pub fn new(objects: Admission, describes_cluster: bool) -> Self {
        let is_default = |class: &&StorageClass| {
            let mut annotations = class.metadata.annotations.iter().flatten();
            annotations.any(|(key, value)| DEFAULT_CLASS_MARKS.contains(&key.as_str()) && value == "true")
        };
        let defaults = objects.storage_classes.iter().filter(is_default).map(|class| &class.metadata);
        let newest = defaults.max_by_key(|class| (&class.creation_timestamp, std::cmp::Reverse(&class.name)));
        let assumes_classes = !describes_cluster && objects.storage_classes.is_empty();
        let default_class = newest.and_then(|class| class.name.clone()).or(assumes_classes.then(|| "default".into()));
        Self { objects, default_class, assumes_classes, ..Self::default() }
    }

    /// An error begins with the field's path within the pod's spec.
    pub fn admit_pod(&mut self, namespace: &str, labels: Option<&Labels>, spec: &mut PodSpec) -> Result<(), String> {
        if spec.containers.is_empty() {
            return Err("containers: there must be at least one".into());
        }
        pod::default_requests_to_limits(spec);
        self.apply_limit_ranges(namespace, spec);
        self.apply_priority_class(spec);
        self.apply_runtime_class(spec)?;
        self.webhook.admit(namespace, labels, spec);
        // The API server runs its own plugins again once a webhook has changed the pod.
        pod::tolerate_extended_resources(spec);
        Ok(())
    }

    fn apply_limit_ranges(&self, namespace: &str, spec: &mut PodSpec) {
        let own = self.objects.limit_ranges.iter().filter(|it| it.metadata.namespace.as_deref() == Some(namespace));
        let items = own.filter_map(|range| range.spec.as_ref()).flat_map(|range| range.limits.iter());
        for item in items.filter(|item| item.type_ == "Container") {
            // The order in which a LimitRange's own `defaultRequest` is defaulted.
            let defaults = [&item.default_request, &item.default, &item.max, &item.min];
            for (name, amount) in defaults.into_iter().flatten().flatten() {
                for container in spec.containers.iter_mut().chain(spec.init_containers.iter_mut().flatten()) {
                    let requests = container.resources.get_or_insert_default().requests.get_or_insert_default();
                    requests.entry(name.clone()).or_insert_with(|| amount.clone());
                }
            }
        }
    }

    /// Under a pool's limits, the pods of higher priority get the nodes.
    fn apply_priority_class(&mut self, spec: &mut PodSpec) {
        let (mut classes, name) = (self.objects.priority_classes.iter(), spec.priority_class_name.as_deref());
        let value = match name.filter(|name| !name.is_empty()) {
            Some("system-node-critical") => Some(2_000_001_000),
            Some("system-cluster-critical") => Some(2_000_000_000),
            Some(name) => {
                classes.find(|it| it.metadata.name.as_deref() == Some(name)).map(|it| it.value).or_else(|| {
                    self.notes
                        .insert(format!("PriorityClass {name:?} was not found, so its pods are planned at priority 0"));
                    None
                })
            }
            None => classes.filter(|it| it.global_default == Some(true)).map(|it| it.value).min(),
        };
        spec.priority = spec.priority.or(value);
    }

    fn apply_runtime_class(&mut self, spec: &mut PodSpec) -> Result<(), String> {
        let Some(name) = spec.runtime_class_name.as_ref().filter(|name| !name.is_empty()) else { return Ok(()) };
        let Some(class) = self.objects.runtime_classes.iter().find(|it| it.metadata.name.as_ref() == Some(name)) else {
            self.notes.insert(format!("RuntimeClass {name:?} was not found, so its overhead is not counted"));
            return Ok(());
        };
        if let Some(overhead) = &class.overhead {
            spec.overhead = overhead.pod_fixed.clone();
        }
        let Some(scheduling) = &class.scheduling else { return Ok(()) };
        for (key, value) in scheduling.node_selector.iter().flatten() {
            let own = spec.node_selector.get_or_insert_default().entry(key.clone()).or_insert_with(|| value.clone());
            if own != value {
                return Err(format!("nodeSelector.{key}: it is {own:?}, but RuntimeClass {name:?} needs {value:?}"));
            }
        }
        spec.tolerations.get_or_insert_default().extend(scheduling.tolerations.iter().flatten().cloned());
        Ok(())
    }

    /// Gives the claim its class. A class that has to be assumed is added to `volumes`.
    pub fn admit_claim(&mut self, claim: &mut PersistentVolumeClaim, volumes: &mut Volumes) {
        let annotated = claim.metadata.annotations.as_ref().and_then(|all| all.get(BETA_STORAGE_CLASS)).cloned();
        let class = &mut claim.spec.get_or_insert_default().storage_class_name;
        // An assumed default would keep the claim from a volume that was written for it.
        let has_classless_volume = self.assumes_classes && self.classes_of_volumes.contains("");
        *class = annotated.or(class.take()).or_else(|| self.default_class.clone().filter(|_| !has_classless_volume));
        let Some(name) = class.as_ref().filter(|name| self.assumes_classes && !name.is_empty()) else { return };
        if !self.classes_of_volumes.contains(name) && self.assumed_classes.insert(name.clone()) {
            self.notes.insert(format!(
                "the input has no StorageClass, so class {name:?} is taken to make EBS volumes in each pod's zone"
            ));
            volumes.add_class(&StorageClass {
                metadata: ObjectMeta { name: Some(name.clone()), ..ObjectMeta::default() },
                provisioner: Volumes::EBS_DRIVER.into(),
                volume_binding_mode: Some("WaitForFirstConsumer".into()),
                ..StorageClass::default()
            });
        }
    }
}
