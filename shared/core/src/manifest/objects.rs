//! From untyped documents to the objects that affect a plan.

use k8s_openapi::Resource;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::autoscaling::v1::HorizontalPodAutoscaler as HorizontalPodAutoscalerV1;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1::{
    ConfigMap, LimitRange, Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod, PodTemplate, Service,
    ServiceAccount,
};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::resource::v1::{DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice};
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::api::storage::v1::{CSINode, StorageClass};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::scalers::{Rollout, ScaledObject};
use super::stored_pods::CompactPod;
use super::webhooks::SecurityGroupPolicy;
use super::{MAX_OBJECTS, MAX_PODS, MAX_VALUES, ManifestError, Manifests, unknown};
use crate::api::{CapacityBuffer, ClassKind, EC2NodeClass, NodeClaim, NodeOverlay, NodePool};
use crate::quantity::Quantity;
use crate::snapshot::USERS_CONFIG_MAPS;

const MAX_NAME_BYTES: usize = 253;
const QUANTITY_MAPS: [&str; 10] = [
    "requests",
    "limits",
    "overhead",
    "podFixed",
    "capacity",
    "allocatable",
    "default",
    "defaultRequest",
    "min",
    "max",
];
const TEXT_MAPS: [&str; 4] = ["labels", "annotations", "nodeSelector", "matchLabels"];

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Identity {
    pub kind: &'static str,
    /// Empty for a kind that has none.
    pub namespace: String,
    pub name: String,
}

pub(super) struct Entry {
    /// The file and the object, for messages.
    pub place: String,
    pub identity: Identity,
    pub object: Object,
    /// Whether it comes from an API server, as in the output of `kubectl get`.
    pub was_stored: bool,
    pub unknown_fields: Vec<String>,
}

struct Kind {
    name: &'static str,
    api_version: &'static str,
    is_namespaced: bool,
    read: fn(Value, &mut Vec<String>) -> Result<Object, String>,
}

macro_rules! kinds {
    ($($kind:ident: $is_namespaced:literal,)+) => {
        #[expect(clippy::enum_variant_names, reason = "KEDA calls its kind ScaledObject")]
        pub(super) enum Object {
            $($kind(Box<$kind>),)+
            /// What a `Pod` becomes before it is kept.
            CompactPod(CompactPod),
        }

        const KINDS: &[Kind] = &[$(Kind {
            name: $kind::KIND,
            api_version: $kind::API_VERSION,
            is_namespaced: $is_namespaced,
            read: |value, ignored| typed(value, ignored).map(Object::$kind),
        },)+ Kind {
            name: ClassKind::JOINER.kind,
            api_version: ClassKind::JOINER.api_version,
            is_namespaced: false,
            read: |value, ignored| typed(value, ignored).map(Object::EC2NodeClass),
        }];
    };
}

kinds! {
    Pod: true,
    Deployment: true,
    ReplicaSet: true,
    StatefulSet: true,
    Job: true,
    CronJob: true,
    Rollout: true,
    HorizontalPodAutoscaler: true,
    HorizontalPodAutoscalerV1: true,
    ScaledObject: true,
    DaemonSet: true,
    PersistentVolumeClaim: true,
    PodDisruptionBudget: true,
    LimitRange: true,
    ServiceAccount: true,
    SecurityGroupPolicy: true,
    Service: true,
    ConfigMap: true,
    PodTemplate: true,
    CapacityBuffer: true,
    ResourceClaim: true,
    ResourceClaimTemplate: true,
    DeviceClass: false,
    ResourceSlice: false,
    Node: false,
    Namespace: false,
    PersistentVolume: false,
    StorageClass: false,
    CSINode: false,
    RuntimeClass: false,
    PriorityClass: false,
    NodePool: false,
    EC2NodeClass: false,
    NodeClaim: false,
    NodeOverlay: false,
}

fn typed<T: DeserializeOwned>(value: Value, ignored: &mut Vec<String>) -> Result<T, String> {
    let mut record = |path: serde_ignored::Path| ignored.push(unknown::spelled(&path));
    serde_path_to_error::deserialize(serde_ignored::Deserializer::new(value, &mut record)).map_err(|error| {
        let problem = error.inner().to_string();
        let is_bare = ["boolean", "integer", "floating"].iter().any(|it| problem.contains(&format!("type: {it}")));
        let hint = if is_bare && problem.ends_with("a string") { "; put it in quotes" } else { "" };
        format!("{}: {problem}{hint}", error.path())
    })
}

impl Manifests {
    /// `implied` is the kind and API version that a typed list gives its items.
    pub(super) fn add(
        &mut self,
        file: &str,
        position: &str,
        mut value: Value,
        implied: Option<(&str, &str)>,
    ) -> Result<(), ManifestError> {
        let unnamed = |problem: &str| ManifestError::new(format!("{file}: {position}"), problem);
        let text = |key: &str| value[key].as_str().filter(|text| !text.is_empty());
        let kind = text("kind").or(implied.map(|(kind, _)| kind)).unwrap_or_default().to_owned();
        let version = text("apiVersion").or(implied.map(|(_, version)| version)).unwrap_or_default().to_owned();
        let items = match &mut value {
            Value::Null => return Ok(()),
            Value::Array(_) => value.take(),
            Value::Object(fields) if fields.is_empty() => return Ok(()),
            Value::Object(_) if kind.is_empty() => return Err(unnamed("kind: it is missing")),
            Value::Object(fields) if kind.ends_with("List") => fields.remove("items").unwrap_or_default(),
            Value::Object(_) => return self.add_object(file, position, (&kind, &version), value),
            _ => return Err(unnamed("it is not a Kubernetes object")),
        };
        let items: Option<Vec<Value>> = match items {
            Value::Array(items) => Some(items),
            Value::Null => None,
            _ => return Err(unnamed("items: it is not a list")),
        };
        let implied = kind.strip_suffix("List").filter(|kind| !kind.is_empty()).map(|kind| (kind, version.as_str()));
        for (index, item) in items.into_iter().flatten().enumerate() {
            self.add(file, &format!("{position}, items[{index}]"), item, implied)?;
        }
        Ok(())
    }

    fn add_object(
        &mut self,
        file: &str,
        position: &str,
        (kind, version): (&str, &str),
        mut value: Value,
    ) -> Result<(), ManifestError> {
        let is_meant = |known: &&Kind| {
            // Other projects have a Job or a NodePool too, and their groups always have a dot.
            let group = group(version);
            known.name.eq_ignore_ascii_case(kind) && (group == self::group(known.api_version) || !group.contains('.'))
        };
        self.objects_seen += 1;
        let is_joiners = USERS_CONFIG_MAPS.iter().any(|name| value["metadata"]["name"] == *name);
        let kinds = KINDS.iter().filter(|known| known.name != ConfigMap::KIND || is_joiners);
        let Some(known) = kinds.filter(is_meant).min_by_key(|known| known.api_version != version) else {
            self.skipped_kinds.insert(kind.escape_debug().collect());
            return Ok(());
        };
        let identity = self
            .identify(known, &value["metadata"])
            .map_err(|problem| ManifestError::new(format!("{file}: {position} ({kind})"), problem))?;
        let slash = if known.is_namespaced { "/" } else { "" };
        let place = format!("{file}: {} {}{slash}{}", known.name, identity.namespace, identity.name);
        let fault = |problem: String| ManifestError::new(&place, problem);
        if kind != known.name {
            return Err(fault(format!("kind: it is spelled {}", known.name)));
        }
        // `helm template` falls back to these without a cluster. What a plan reads of them has not changed.
        let is_earlier = matches!(
            (kind, version),
            ("CronJob", "batch/v1beta1") | ("HorizontalPodAutoscaler", "autoscaling/v2beta1" | "autoscaling/v2beta2")
        );
        if is_earlier {
            self.notes
                .push(format!("{place}: no EKS cluster serves {version}, so it is read as {}", known.api_version));
            value["apiVersion"] = known.api_version.into();
        } else if version != known.api_version {
            return Err(fault(format!("apiVersion: it must be {}, not {version:?}", known.api_version)));
        }
        // `identify` found a name, so the metadata is a map.
        value["metadata"]["name"] = identity.name.as_str().into();
        value["metadata"]["managedFields"] = Value::Null;
        if known.is_namespaced {
            value["metadata"]["namespace"] = identity.namespace.as_str().into();
        }
        tidy(&mut value).map_err(|problem| fault(problem.trim_start_matches('.').into()))?;
        let (was_stored, mut unknown_fields) = (value["metadata"]["uid"].is_string(), Vec::new());
        let values = count_values(&value);
        let object = match (known.read)(value, &mut unknown_fields).map_err(fault)? {
            Object::Pod(pod) => Object::CompactPod(CompactPod::of(&pod, &mut self.reader).map_err(fault)?),
            other => other,
        };
        self.values += if matches!(object, Object::CompactPod(CompactPod::Record(_))) { 0 } else { values };
        // The kind and version were read above, and only the cluster writes a stored object's status.
        unknown_fields.retain(|it| !(it == "kind" || it == "apiVersion" || was_stored && it.starts_with("status.")));
        unknown_fields.extend(unknown::kept_in(&object));
        let entry = Entry { place, identity: identity.clone(), object, was_stored, unknown_fields };
        let over = |max: usize, what: &str| {
            let problem = format!("it takes the input over the limit of {max} {what}; read the cluster with --live");
            Err(ManifestError::new(&entry.place, problem))
        };
        let is_pod = known.name == Pod::KIND;
        match self.places.get(&identity) {
            _ if self.values > MAX_VALUES => return over(MAX_VALUES, "keys and values"),
            Some(at) => self.entries[*at].replace(entry),
            None if is_pod && self.pods == MAX_PODS => return over(MAX_PODS, "Pods"),
            None if !is_pod && self.entries.len() - self.pods == MAX_OBJECTS => {
                return over(MAX_OBJECTS, "objects besides Pods");
            }
            None => {
                self.pods += usize::from(is_pod);
                self.places.insert(identity, self.entries.len());
                self.entries.push(entry);
            }
        }
        Ok(())
    }

    fn identify(&self, kind: &Kind, metadata: &Value) -> Result<Identity, String> {
        let field = |key: &str| match &metadata[key] {
            Value::Null => Ok(None),
            Value::String(text) if text.len() > MAX_NAME_BYTES => {
                Err(format!("metadata.{key}: it is longer than {MAX_NAME_BYTES} characters"))
            }
            Value::String(text) if text.contains(|c: char| c == '/' || !c.is_ascii_graphic()) => {
                Err(format!("metadata.{key}: {text:?} is not a valid name"))
            }
            Value::String(text) => Ok(Some(text.clone()).filter(|text| !text.is_empty())),
            _ => Err(format!("metadata.{key}: it is not a string; put it in quotes")),
        };
        let generated = field("generateName")?.map(|prefix| format!("{prefix}{}", self.entries.len()));
        let name = field("name")?.or(generated).ok_or("metadata.name: it is missing")?;
        let namespace = field("namespace")?.unwrap_or_else(|| self.namespace.clone());
        Ok(Identity { kind: kind.name, namespace: if kind.is_namespaced { namespace } else { String::new() }, name })
    }
}

impl Entry {
    fn replace(&mut self, later: Self) {
        // Applying a claim's manifest again does not unbind it.
        let is_bound =
            |entry: &Self| matches!(&entry.object, Object::PersistentVolumeClaim(claim) if names_volume(claim));
        if !is_bound(self) || is_bound(&later) {
            *self = later;
        }
    }
}

pub(super) fn names_volume(claim: &PersistentVolumeClaim) -> bool {
    claim.spec.as_ref().and_then(|spec| spec.volume_name.as_ref()).is_some_and(|name| !name.is_empty())
}

fn count_values(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(count_values).sum::<usize>(),
        Value::Object(fields) => 1 + fields.len() + fields.values().map(count_values).sum::<usize>(),
        _ => 1,
    }
}

fn group(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// Reads an empty entry of a map as the API server does, and checks quantities while their path is still known.
fn tidy(value: &mut Value) -> Result<(), String> {
    match value {
        // A device's capacities are objects, under a name that elsewhere holds quantities.
        Value::Object(fields) if fields.contains_key("driver") && fields.contains_key("pool") => Ok(()),
        Value::Object(fields) if fields.contains_key("deviceClassName") => Ok(()),
        Value::Array(items) => items
            .iter_mut()
            .enumerate()
            .try_for_each(|(index, item)| tidy(item).map_err(|problem| format!("[{index}]{problem}"))),
        Value::Object(fields) => fields.iter_mut().try_for_each(|(key, field)| {
            match field {
                Value::Object(map) if TEXT_MAPS.contains(&key.as_str()) => {
                    map.values_mut().filter(|text| text.is_null()).for_each(|text| *text = "".into());
                    Ok(())
                }
                // A RuntimeClass keeps its overhead one level deeper than a pod does.
                Value::Object(map) if QUANTITY_MAPS.contains(&key.as_str()) && !map.contains_key("podFixed") => {
                    map.iter_mut().try_for_each(|(name, amount)| {
                        if amount.is_null() {
                            *amount = 0.into();
                        }
                        Quantity::deserialize(&*amount).map(drop).map_err(|problem| format!(".{name}: {problem}"))
                    })
                }
                _ => tidy(field),
            }
            .map_err(|problem| format!(".{key}{problem}"))
        }),
        // As kubectl turns YAML into JSON, `2.0` and `1e3` become whole numbers.
        Value::Number(number) if number.is_f64() => {
            if let Ok(whole) = number.as_f64().unwrap_or_default().to_string().parse::<i64>() {
                *value = whole.into();
            }
            Ok(())
        }
        _ => Ok(()),
    }
}
