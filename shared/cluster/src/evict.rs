//! Evicting and deleting pods.

use joiner_controllers::gate::Permit;
use k8s_openapi::api::core::v1::{ObjectReference, Pod};
use kube::api::{DeleteParams, EvictParams, Preconditions};

use crate::client::{Cluster, HttpRequest, collection};
use crate::error::{Error, Result};

/// How the API server words a refusal that it sends with status 500.
const OVERLAPPING_BUDGETS: &str = "more than one PodDisruptionBudget";

/// A connection that tries each call once.
pub struct Evictor(Cluster);

#[derive(Debug, PartialEq, Eq)]
pub enum Removed {
    Now,
    /// The pod is already gone, or its name belongs to another pod.
    Earlier,
    /// With the API server's reason.
    Refused(String),
}

impl Cluster {
    pub fn evictor(&self) -> Result<Evictor> {
        let mut cluster = self.clone();
        cluster.client = (self.without_retries)()?;
        Ok(Evictor(cluster))
    }
}

impl Evictor {
    /// Asks the Eviction API, which keeps to the pod's budget.
    pub async fn evict(&self, pod: &ObjectReference, _: Permit) -> Result<Removed> {
        let params = EvictParams { delete_options: Some(only(pod)), ..Default::default() };
        self.send(collection::<Pod>(pod.namespace.as_deref()).evict(name(pod), &params)?).await
    }

    pub async fn delete(&self, pod: &ObjectReference, grace_seconds: u32, _: Permit) -> Result<Removed> {
        let params = only(pod).grace_period(grace_seconds);
        self.send(collection::<Pod>(pod.namespace.as_deref()).delete(name(pod), &params)?).await
    }

    async fn send(&self, request: HttpRequest) -> Result<Removed> {
        match self.0.call_for_text(request).await {
            Ok(_) => Ok(Removed::Now),
            Err(error) if error.is_not_found() || error.is_conflict() => Ok(Removed::Earlier),
            Err(Error::Refused { code, message, .. }) if code == 429 || message.contains(OVERLAPPING_BUDGETS) => {
                Ok(Removed::Refused(message))
            }
            Err(error) => Err(error),
        }
    }
}

fn name(pod: &ObjectReference) -> &str {
    pod.name.as_deref().unwrap_or_default()
}

fn only(pod: &ObjectReference) -> DeleteParams {
    DeleteParams::default().preconditions(Preconditions { uid: pod.uid.clone(), resource_version: None })
}
