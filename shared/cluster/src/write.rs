//! Writes are merge patches of just what changed, so fields that Joiner does not know survive.

use joiner_controllers::gate::Permit;
use joiner_core::api::FIELD_MANAGER;
use kube::ResourceExt;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use serde_json::{Map, Value, json};

use crate::client::collection;
use crate::{Cluster, Object, Result};

const MAX_CONFLICTS: usize = 3;

impl Cluster {
    pub async fn create<K: Object>(&self, object: &K) -> Result<K> {
        let params = PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..Default::default() };
        self.call(home(object).create(&params, serde_json::to_vec(object)?)?).await
    }

    /// Deletes this very object, never a later one of the same name. One that is already gone is a success.
    pub async fn delete<K: Object>(&self, object: &K, _: Permit) -> Result<()> {
        match self.delete_if(object, Preconditions { uid: object.uid(), resource_version: None }).await {
            Err(error) if error.is_conflict() => Ok(()),
            outcome => outcome,
        }
    }

    /// Deletes the object only as it was read: a conflict means that the reason for deleting it may have passed.
    pub async fn delete_unchanged<K: Object>(&self, object: &K, _: Permit) -> Result<()> {
        self.delete_if(object, Preconditions { uid: object.uid(), resource_version: object.resource_version() }).await
    }

    /// Like [`Self::delete_unchanged`], but an object that is gone is an error, so only one caller ever succeeds.
    pub async fn delete_once<K: Object>(&self, object: &K, _: Permit) -> Result<()> {
        let preconditions = Preconditions { uid: object.uid(), resource_version: object.resource_version() };
        let params = DeleteParams::default().preconditions(preconditions);
        self.call_for_text(home(object).delete(&object.name_any(), &params)?).await.map(drop)
    }

    async fn delete_if<K: Object>(&self, object: &K, preconditions: Preconditions) -> Result<()> {
        let params = DeleteParams::default().preconditions(preconditions);
        match self.call_for_text(home(object).delete(&object.name_any(), &params)?).await {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    /// Writes what differs outside the status, provided that the stored object is still `before`.
    pub async fn update<K: Object>(&self, before: &K, after: &K) -> Result<K> {
        match conditional_patch(before, after, |field| field != "status")? {
            Some(patch) => self.patch(before, patch).await,
            None => Ok(before.clone()),
        }
    }

    /// Changes a cluster-scoped object as it is stored now. One that is gone is a success.
    pub async fn edit<K: Object>(&self, name: &str, edited: impl Fn(&K) -> K) -> Result<()> {
        let mut conflicts = 0;
        while let Some(object) = self.get(name).await? {
            match self.update(&object, &edited(&object)).await {
                Err(error) if error.is_conflict() && conflicts < MAX_CONFLICTS => conflicts += 1,
                outcome => return outcome.map(drop),
            }
        }
        Ok(())
    }

    /// Like [`Self::update`], and clears the object's `managedFields`. The API server then stops tracking them, which
    /// spares it work at every later write and list. Only for an object that nobody applies on the server side.
    pub async fn update_untracked<K: Object>(&self, before: &K, after: &K) -> Result<K> {
        let Some(mut patch) = conditional_patch(before, after, |field| field != "status")? else {
            return Ok(before.clone());
        };
        // An empty list would leave them as they are.
        patch["metadata"]["managedFields"] = json!([{}]);
        self.patch(before, patch).await
    }

    /// Writes what differs in the status, provided that the stored object is still `before`.
    pub async fn update_status<K: Object>(&self, before: &K, after: &K) -> Result<K> {
        match conditional_patch(before, after, |field| field == "status")? {
            Some(patch) => self.patch_status(before, patch).await,
            None => Ok(before.clone()),
        }
    }

    /// Sends a merge patch. A `metadata.resourceVersion` in it is a precondition.
    pub async fn patch<K: Object>(&self, object: &K, patch: Value) -> Result<K> {
        self.call(home(object).patch(&object.name_any(), &patch_params(), &pinned(object, patch))?).await
    }

    pub async fn patch_status<K: Object>(&self, object: &K, patch: Value) -> Result<K> {
        let patch = pinned(object, patch);
        self.call(home(object).patch_subresource("status", &object.name_any(), &patch_params(), &patch)?).await
    }
}

fn home<K: Object>(object: &K) -> kube::core::Request {
    collection::<K>(object.meta().namespace.as_deref())
}

pub(crate) fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..Default::default() }
}

/// A UID cannot change, so naming it keeps the patch off a later object of the same name.
fn pinned<K: Object>(object: &K, mut patch: Value) -> Patch<Value> {
    if let (Some(uid), Some(fields)) = (object.uid(), patch.as_object_mut())
        && let Value::Object(metadata) = fields.entry("metadata").or_insert_with(|| json!({}))
    {
        metadata.insert("uid".to_owned(), uid.into());
    }
    Patch::Merge(patch)
}

fn conditional_patch<K: Object>(before: &K, after: &K, wanted: impl Fn(&str) -> bool) -> Result<Option<Value>> {
    let mut after = after.clone();
    // These are the server's. `after` may have been derived from an earlier version of the object.
    after.meta_mut().resource_version.clone_from(&before.meta().resource_version);
    after.meta_mut().managed_fields.clone_from(&before.meta().managed_fields);
    let mut changes = difference(&fields_of(before)?, &fields_of(&after)?);
    changes.retain(|field, _| wanted(field));
    if changes.is_empty() {
        return Ok(None);
    }
    let mut patch = Value::Object(changes);
    patch["metadata"]["resourceVersion"] = before.resource_version().into();
    Ok(Some(patch))
}

fn fields_of<K: Object>(object: &K) -> Result<Map<String, Value>> {
    Ok(serde_json::from_value(serde_json::to_value(object)?)?)
}

/// The RFC 7386 patch from one object to another. A map that went away loses only the keys that were known.
fn difference(before: &Map<String, Value>, after: &Map<String, Value>) -> Map<String, Value> {
    let added = after.keys().filter(|key| !before.contains_key(*key));
    let change = |key: &String| match (before.get(key), after.get(key)) {
        (old, new) if old == new => None,
        (Some(Value::Object(old)), Some(Value::Object(new))) => Some(difference(old, new).into()),
        (Some(Value::Object(old)), None) => (!old.is_empty()).then(|| difference(old, &Map::new()).into()),
        (_, new) => Some(new.cloned().unwrap_or_default()),
    };
    before.keys().chain(added).filter_map(|key| Some((key.clone(), change(key)?))).collect()
}

#[cfg(test)]
mod tests;
