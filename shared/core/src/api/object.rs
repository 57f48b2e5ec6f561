//! What the four kinds have in common.

use jiff::Timestamp;
use k8s_openapi::{Metadata, Resource};
use kube_core::ObjectMeta;
use macro_rules_attribute::attribute_alias;
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Condition, ConditionStatus, condition};

/// Fields that this release does not know, kept so that they survive a write.
pub type UnknownFields = serde_json::Map<String, serde_json::Value>;

/// A field that the CRD requires. It is written even when empty.
pub type Required<T> = T;

attribute_alias! {
    // How a spec, a status or a part of one is stored. A field's type decides: strings and integers are required, and
    // options, collections and flags are left out when unset.
    #[apply(api_struct!)] =
        #[serde_with::apply(
            Option => #[serde(skip_serializing_if = "Option::is_none")],
            Required => #[serde(default, deserialize_with = "null_as_default")],
            String => #[serde(default, deserialize_with = "null_as_default")],
            i32 => #[serde(default, deserialize_with = "null_as_default")],
            Vec => #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "is_default")],
            BTreeMap => #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "is_default")],
            Resources => #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "is_default")],
            bool => #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "is_default")],
            UnknownFields => #[serde(flatten)],
        )]
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize, kube::KubeSchema)]
        #[serde(rename_all = "camelCase")];
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The API server treats `null` as absent, so a manifest that is read from a file may have one anywhere.
pub(super) fn null_as_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(de: D) -> Result<T, D::Error> {
    Option::deserialize(de).map(Option::unwrap_or_default)
}

/// A cluster-scoped custom resource. The struct that `kube::CustomResource` generates is not used, because it makes
/// `status` an `Option` and cannot read an object without `metadata` or `spec`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(bound = "Spec: Default + Deserialize<'de>, S: Default + Deserialize<'de>")]
pub struct Object<Spec, S> {
    #[serde(default)]
    pub metadata: ObjectMeta,
    #[serde(default, deserialize_with = "null_as_default")]
    pub spec: Spec,
    #[serde(default, deserialize_with = "null_as_default")]
    pub status: S,
}

pub trait Status: Default + PartialEq + Serialize {
    /// The conditions that must all be true for `Ready` to be true.
    const READY_DEPENDS_ON: &[&str];

    fn conditions(&self) -> &[Condition];
    fn conditions_mut(&mut self) -> &mut Vec<Condition>;
}

impl<Spec, S: Status> Object<Spec, S> {
    /// An object with a name, a spec and no status.
    pub fn new(name: &str, spec: Spec) -> Self {
        let metadata = ObjectMeta { name: Some(name.to_owned()), ..Default::default() };
        Self { metadata, spec, status: Default::default() }
    }

    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.metadata.labels.as_ref()?.get(key).map(String::as_str)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(key).map(String::as_str)
    }

    pub fn annotate(&mut self, key: &str, value: impl Into<String>) {
        self.metadata.annotations.get_or_insert_default().insert(key.to_owned(), value.into());
    }

    pub fn remove_annotation(&mut self, key: &str) {
        if let Some(all) = &mut self.metadata.annotations {
            drop(all.remove(key));
        }
    }

    pub fn created(&self) -> Option<Timestamp> {
        self.metadata.creation_timestamp.as_ref().map(|time| time.0)
    }

    pub fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    pub fn condition(&self, type_: &str) -> Option<&Condition> {
        self.status.conditions().iter().find(|condition| condition.type_ == type_)
    }

    pub fn is_true(&self, type_: &str) -> bool {
        self.condition(type_).is_some_and(Condition::is_true)
    }

    /// Whether `Ready` is true and was decided on the current spec.
    pub fn is_ready(&self) -> bool {
        self.condition(condition::READY)
            .is_some_and(|ready| ready.is_true() && ready.is_current(self.metadata.generation))
    }

    /// Sets a condition at the object's generation and recomputes `Ready`. The transition time moves
    /// only when the status does. Returns whether anything changed.
    pub fn set_condition(
        &mut self,
        type_: &str,
        status: ConditionStatus,
        reason: &str,
        message: &str,
        now: Timestamp,
    ) -> bool {
        let condition = Condition::new(type_, status, reason, message, self.metadata.generation, now);
        condition::set(self.status.conditions_mut(), condition, S::READY_DEPENDS_ON)
    }

    /// For a condition that is either true or absent.
    pub fn remove_condition(&mut self, type_: &str) {
        self.status.conditions_mut().retain(|condition| condition.type_ != type_);
    }

    /// Sets a condition true, with its type as the reason.
    pub fn set_true(&mut self, type_: &str, now: Timestamp) -> bool {
        self.set_condition(type_, ConditionStatus::True, type_, "", now)
    }
}

impl<Spec: Serialize, S: Status> Serialize for Object<Spec, S>
where
    Self: kube_core::Resource<DynamicType = ()>,
{
    fn serialize<W: Serializer>(&self, serializer: W) -> Result<W::Ok, W::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("apiVersion", &<Self as kube_core::Resource>::api_version(&()))?;
        map.serialize_entry("kind", &<Self as kube_core::Resource>::kind(&()))?;
        map.serialize_entry("metadata", &self.metadata)?;
        map.serialize_entry("spec", &self.spec)?;
        if !is_default(&self.status) {
            map.serialize_entry("status", &self.status)?;
        }
        map.end()
    }
}

impl<Spec, S> Metadata for Object<Spec, S>
where
    Self: Resource,
{
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
