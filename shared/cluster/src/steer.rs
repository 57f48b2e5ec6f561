//! Reading unbound pods, and letting them onto reserved nodes.

use http::header::{CONTENT_TYPE, HeaderValue};
use joiner_controllers::effect::PodSteer;
use joiner_core::records::hold;
use joiner_core::snapshot::Snapshot;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, Patch};
use serde_json::json;

use crate::client::{Cluster, collection};
use crate::error::{Error, Result};
use crate::read::UNBOUND_PODS;
use crate::write::patch_params;

const FIELD: &str = "/spec/tolerations";
/// How the API server answers a JSON patch whose test fails.
const TEST_FAILED: u16 = 422;

impl Cluster {
    /// Adds the pods that might be steered, their volumes and the nodes' volume limits. A pod that cannot be read is
    /// merely not steered.
    pub async fn add_unbound_pods(&self, snapshot: &mut Snapshot) -> Result<()> {
        let all = ListParams::default;
        self.visit(all().fields(UNBOUND_PODS), |pod| drop(snapshot.add_pod(&pod))).await?;
        if !snapshot.nodes.is_empty() && snapshot.pods.iter().any(|pod| !pod.volume_claims.is_empty()) {
            self.visit(all(), |claim| snapshot.volumes.add_claim(&claim)).await?;
            self.visit(all(), |volume| snapshot.volumes.add_volume(&volume)).await?;
            self.visit(all(), |class| snapshot.volumes.add_class(&class)).await?;
            self.visit(all(), |node| snapshot.volumes.add_csi_node(&node)).await?;
        }
        Ok(())
    }

    /// Writes only if the pod is still unbound and has the tolerations that were read.
    ///
    /// A resource version would not do as the precondition, since the scheduler rewrites a pending pod at every try.
    pub async fn steer(&self, PodSteer { pod, tolerations, claim }: &PodSteer) -> Result<()> {
        let (before, after) =
            (Some(tolerations).filter(|all| !all.is_empty()), [tolerations, &[hold::toleration(claim)][..]].concat());
        let patch = Patch::Merge(json!([
            {"op": "test", "path": "/metadata/uid", "value": pod.uid},
            {"op": "test", "path": "/spec/nodeName", "value": null},
            {"op": "test", "path": FIELD, "value": before},
            {"op": "add", "path": FIELD, "value": after},
        ]));
        let pods = collection::<Pod>(pod.namespace.as_deref());
        let mut request = pods.patch(pod.name.as_deref().unwrap_or_default(), &patch_params(), &patch)?;
        request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json-patch+json"));
        match self.call_for_text(request).await {
            Err(Error::Refused { code: 404 | TEST_FAILED, .. }) => Ok(()),
            outcome => outcome.map(drop),
        }
    }
}
