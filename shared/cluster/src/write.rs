//! Writes. An update is a merge patch of just what changed.

use std::time::Duration;

use joiner_controllers::effect::{self, Precondition};
use joiner_controllers::gate::Permit;
use joiner_core::api::FIELD_MANAGER;
use joiner_core::patch::{self, Part};
use kube::Resource;
use kube::api::{ApiResource, DeleteParams, DynamicObject, ObjectMeta, Patch, PatchParams, PostParams, Preconditions};
use kube::core::Request;
use serde_json::{Value, json};

use crate::client::{Cluster, Object, collection};
use crate::error::{Error, Result};

const MAX_TRIES: u32 = 10;

/// Repeats a read and a conditional write for as long as another writer comes first. `attempt` is told whether it is
/// a repeat.
pub async fn retry_on_conflict<T, E>(
    is_conflict: impl Fn(&E) -> bool,
    mut attempt: impl AsyncFnMut(bool) -> Result<T, E>,
) -> Result<T, E> {
    for tries in 1..MAX_TRIES {
        match attempt(tries > 1).await {
            Err(error) if is_conflict(&error) => tokio::time::sleep(Duration::from_millis(10) * (tries - 1)).await,
            outcome => return outcome,
        }
    }
    attempt(true).await
}

/// An object to write, and the version that it must still have.
pub(crate) struct Target<'a> {
    resource: ApiResource,
    metadata: &'a ObjectMeta,
    pub(crate) resource_version: Option<String>,
}

impl<'a> Target<'a> {
    pub(crate) fn of(object: &'a effect::Object, precondition: Precondition) -> Self {
        let version = object.metadata().resource_version.clone().filter(|_| precondition == Precondition::Unchanged);
        Self { resource: object.resource(), metadata: object.metadata(), resource_version: version }
    }

    fn unchanged<K: Object>(object: &'a K) -> Self {
        let (resource, metadata) = (ApiResource::erase::<K>(&()), object.meta());
        Self { resource, metadata, resource_version: metadata.resource_version.clone() }
    }

    fn request(&self) -> (Request, &str) {
        let path = DynamicObject::url_path(&self.resource, self.metadata.namespace.as_deref());
        (Request::new(path), self.metadata.name.as_deref().unwrap_or_default())
    }
}

impl Cluster {
    pub(crate) async fn create<K: Object>(&self, object: &K) -> Result<K> {
        let params = PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..Default::default() };
        self.call(collection::<K>(object.meta().namespace.as_deref()).create(&params, serde_json::to_vec(object)?)?)
            .await
    }

    /// Without a version to match, an object that is gone or has been replaced counts as deleted.
    pub(crate) async fn delete(&self, target: &Target<'_>, _: Permit) -> Result<()> {
        let (uid, resource_version) = (target.metadata.uid.clone(), target.resource_version.clone());
        let params = DeleteParams::default().preconditions(Preconditions { uid, resource_version });
        let (request, name) = target.request();
        match self.call_for_text(request.delete(name, &params)?).await {
            Err(error) if error.is_outdated() && target.resource_version.is_none() => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    /// Sends a merge patch, and returns the object as JSON.
    pub(crate) async fn patch(&self, target: &Target<'_>, part: Part, mut patch: Value) -> Result<String> {
        // A UID cannot change, so naming it keeps the patch off a later object of the same name.
        for (field, value) in [("uid", &target.metadata.uid), ("resourceVersion", &target.resource_version)] {
            if let Some(value) = value {
                patch["metadata"][field] = json!(value);
            }
        }
        let ((request, name), patch) = (target.request(), Patch::Merge(patch));
        let request = match part {
            Part::Main => request.patch(name, &patch_params(), &patch)?,
            Part::Status => request.patch_subresource("status", name, &patch_params(), &patch)?,
        };
        self.call_for_text(request).await
    }

    /// Writes what differs outside the status, provided that the stored object is still `before`.
    pub(crate) async fn update<K: Object>(&self, before: &K, after: &K) -> Result<K> {
        let Some(patch) = patch::between(before, after, Part::Main) else { return Ok(before.clone()) };
        Ok(serde_json::from_str(&self.patch(&Target::unchanged(before), Part::Main, patch).await?)?)
    }

    /// Changes a cluster-scoped object as it is stored now. One that is gone is a success.
    pub async fn edit<K: Object>(&self, name: &str, edited: impl Fn(&K) -> K) -> Result<()> {
        retry_on_conflict(Error::is_conflict, async |_| match self.get(name).await? {
            Some(object) => self.update(&object, &edited(&object)).await.map(drop),
            None => Ok(()),
        })
        .await
    }
}

pub(crate) fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..Default::default() }
}
