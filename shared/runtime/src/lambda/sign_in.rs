//! What is kept between invocations to reach the cluster sooner.

use anyhow::{Context, Result};
use jiff::Timestamp;
use joiner_cloud::{Aws, ClusterToken};
use joiner_core::launch::ClusterDetails;

#[derive(Clone)]
pub(crate) struct SignIn {
    pub(crate) details: ClusterDetails,
    pub(crate) token: ClusterToken,
}

impl SignIn {
    /// Goes by wall time, since a monotonic clock may stand still in a freeze. The details are renewed with the
    /// token because the cluster's CA can rotate.
    pub(crate) async fn reuse_or_renew(kept: Option<Self>, cloud: &Aws) -> Result<Self> {
        let now = Timestamp::now();
        if let Some(kept) = kept.filter(|kept| now < kept.token.renew_at) {
            return Ok(kept);
        }
        Ok(Self {
            details: cloud.describe_cluster().await.context("finding the cluster")?,
            token: cloud.cluster_token(now).await.context("signing in to the cluster")?,
        })
    }
}
