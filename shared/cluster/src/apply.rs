//! Server-side apply of whole manifests, for the installer.

use kube::Resource;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::core::{GroupVersionKind, Request};
use serde_json::Value;

use crate::client::Cluster;
use crate::error::{Error, Result};

const FIELD_MANAGER: &str = "joiner-installer";

impl Cluster {
    /// Makes the object what the manifest says, whoever set its fields last.
    pub async fn apply(&self, manifest: &Value) -> Result<()> {
        let object: DynamicObject = serde_json::from_value(manifest.clone())?;
        let kind = GroupVersionKind::try_from(object.types.clone().unwrap_or_default()).map_err(Error::setup)?;
        let path = DynamicObject::url_path(&ApiResource::from_gvk(&kind), object.metadata.namespace.as_deref());
        let name = object.metadata.name.unwrap_or_default();
        let params = PatchParams::apply(FIELD_MANAGER).force();
        self.call_for_text(Request::new(path).patch(&name, &params, &Patch::Apply(manifest))?).await.map(drop)
    }
}
