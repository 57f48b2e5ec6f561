//! Whole manifests, for the installer and the commands that set things up and take them away.

use kube::Resource;
use kube::api::{ApiResource, DeleteParams, DynamicObject, Patch, PatchParams};
use kube::core::{GroupVersionKind, Request};
use serde_json::Value;

use crate::client::Cluster;
use crate::error::{Error, Result};

const FIELD_MANAGER: &str = "joiner-installer";

impl Cluster {
    /// Makes the object what the manifest says, whoever set its fields last.
    pub async fn apply(&self, manifest: &Value) -> Result<()> {
        let ((request, name), params) = (address(manifest)?, PatchParams::apply(FIELD_MANAGER).force());
        self.call_for_text(request.patch(&name, &params, &Patch::Apply(manifest))?).await.map(drop)
    }

    /// As `kubectl delete --ignore-not-found --wait=false`. Returns whether the object was still there.
    pub async fn delete_manifest(&self, manifest: &Value) -> Result<bool> {
        let (request, name) = address(manifest)?;
        match self.call_for_text(request.delete(&name, &DeleteParams::background())?).await {
            Err(error) if error.is_not_found() => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }
}

fn address(manifest: &Value) -> Result<(Request, String)> {
    let object: DynamicObject = serde_json::from_value(manifest.clone())?;
    let kind = GroupVersionKind::try_from(object.types.unwrap_or_default()).map_err(Error::setup)?;
    let path = DynamicObject::url_path(&ApiResource::from_gvk(&kind), object.metadata.namespace.as_deref());
    Ok((Request::new(path), object.metadata.name.unwrap_or_default()))
}
