//! Creating and updating.

use serde_json::{Value, json};

use super::admission::{admit, track_manager};
use super::patch::{copy, remove};
use super::{ApiServer, Kind, Object, Refusal, Verb, items, key, text};
use crate::clock;

/// The server's own fields, which no write changes.
const READ_ONLY: [&str; 7] = [
    "name",
    "namespace",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "generation",
    "managedFields",
];

/// What a write may change.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Part {
    AllButStatus,
    Status,
    /// For Kubernetes' own controllers, which would make two calls.
    All,
}

impl ApiServer {
    pub fn create(&mut self, kind: Kind, mut json: Value) -> Result<Object, Refusal> {
        if kind == Kind::Pod && self.refuses_new_pods {
            return Err(Refusal::new(403, "ValidatingAdmissionPolicy 'no-new-pods' denied request"));
        }
        if kind.is_custom() && self.existing(Kind::CustomResourceDefinition, &kind.definition())?.is_deleting() {
            return Err(Refusal::new(403, "create not allowed while custom resource definition is terminating"));
        }
        (json["apiVersion"], json["kind"]) = (kind.api_version().into(), kind.name().into());
        let metadata = &mut json["metadata"];
        if !metadata["resourceVersion"].is_null() {
            return Err(Refusal::new(500, "resourceVersion should not be set on objects to be created"));
        }
        if metadata["name"].is_null() {
            metadata["name"] = format!("{}{}", text(&metadata["generateName"]), self.names.suffix()).into();
        }
        let key = key(metadata.get("namespace").map_or("", text), text(&metadata["name"]));
        if self.get(kind, &key).is_some() {
            return Err(Refusal::new(409, format!("{} {key:?} already exists", kind.plural())));
        }
        ["resourceVersion", "deletionTimestamp", "managedFields"].iter().for_each(|field| remove(metadata, field));
        let [high, low] = [(); 2].map(|()| self.names.number(0..=u32::MAX.into()));
        metadata["uid"] = format!("{high:08x}-0000-4000-8000-0000{low:08x}").into();
        metadata["creationTimestamp"] = clock::text(clock::now()).into();
        metadata["generation"] = 1.into();
        match kind {
            Kind::Node => {}
            Kind::Pod => json["status"] = json!({"phase": "Pending"}),
            _ => remove(&mut json, "status"),
        }
        admit(kind, &mut json)?;
        Ok(self.commit(kind, Verb::Create, json, false))
    }

    /// A `resourceVersion` or `uid` that `change` leaves in the object is a precondition.
    pub fn update(
        &mut self,
        kind: Kind,
        key: &str,
        part: Part,
        change: impl FnOnce(&mut Value) -> Result<(), Refusal>,
    ) -> Result<Object, Refusal> {
        let before = self.existing(kind, key)?;
        let mut json = before.json();
        change(&mut json)?;
        let differs = |field| json["metadata"].get(field).is_some_and(|it| *it != before["metadata"][field]);
        if differs("resourceVersion") {
            return Err(Refusal::new(409, format!("{} {key:?}: the object has been modified", kind.plural())));
        }
        if differs("uid") {
            return Err(Refusal::new(422, "metadata.uid: field is immutable"));
        }
        match part {
            Part::AllButStatus => copy(&mut json, &before, "status"),
            Part::Status => ["metadata", "spec"].iter().for_each(|field| copy(&mut json, &before, field)),
            Part::All => {}
        }
        for field in READ_ONLY.iter().chain(&["resourceVersion", "uid"]) {
            copy(&mut json["metadata"], &before["metadata"], field);
        }
        admit(kind, &mut json)?;
        track_manager(kind, &before, &mut json, self.actor);
        if json == *before {
            return Ok(before);
        }

        let finalizers = items(&json["metadata"]["finalizers"]);
        if before.is_deleting() && finalizers.iter().any(|it| !items(&before["metadata"]["finalizers"]).contains(it)) {
            return Err(Refusal::new(422, "no new finalizers can be added if the object is being deleted"));
        }
        let is_gone =
            before.is_deleting() && finalizers.is_empty() && before["metadata"]["deletionGracePeriodSeconds"] == 0;
        if json["spec"] != before["spec"] {
            if kind == Kind::NodeClaim {
                return Err(Refusal::new(422, "spec is immutable"));
            }
            json["metadata"]["generation"] = (before["metadata"]["generation"].as_u64().unwrap_or(0) + 1).into();
        }
        Ok(self.commit(kind, Verb::Update, json, is_gone))
    }

    /// For Kubernetes' controllers, to which an object that has gone is no error.
    pub fn edit(&mut self, object: &Object, change: impl FnOnce(&mut Value)) {
        if self.get(object.kind(), object.key()).is_some_and(|stored| stored.uid() == object.uid()) {
            let infallible = |json: &mut Value| {
                change(json);
                Ok(())
            };
            self.update(object.kind(), object.key(), Part::All, infallible).expect("Kubernetes' own writes are valid");
        }
    }
}
