//! Finding the cluster and signing in to it.

use std::fmt;
use std::time::Duration;

use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_sdk_ec2::error::BoxError;
use aws_sdk_eks::types::IpFamily;
use aws_sdk_sts::config::endpoint::{DefaultResolver, Params, ResolveEndpoint};
use aws_sigv4::http_request::{SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::{SignedDuration, Timestamp};
use joiner_core::launch::ClusterDetails;
use url::Url;

use crate::client::Aws;
use crate::error::{caused_by, failed};
use joiner_cloud::{CloudError, Result};

/// EKS accepts a token for 15 minutes. The rest is left for an invocation that starts just before renewal.
const RENEW_AFTER: SignedDuration = SignedDuration::from_mins(5);

/// A bearer token for the cluster's API server.
#[derive(Clone)]
pub struct ClusterToken {
    pub value: String,
    pub renew_at: Timestamp,
}

impl fmt::Debug for ClusterToken {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ClusterToken").field("renew_at", &self.renew_at).finish_non_exhaustive()
    }
}

impl Aws {
    pub async fn describe_cluster(&self) -> Result<ClusterDetails> {
        const OPERATION: &str = "DescribeCluster";
        let answer = self.eks.describe_cluster().name(&self.cluster_name).send().await.map_err(failed(OPERATION))?;
        let lacks = |what| CloudError::new(OPERATION, format!("cluster {} has no {what} yet", self.cluster_name));
        let cluster = answer.cluster.ok_or_else(|| lacks("description"))?;
        let network = cluster.kubernetes_network_config;
        let ipv6 = network.as_ref().is_some_and(|network| network.ip_family == Some(IpFamily::Ipv6));
        let authority = cluster.certificate_authority.and_then(|authority| authority.data);
        Ok(ClusterDetails {
            name: self.cluster_name.clone(),
            arn: cluster.arn.ok_or_else(|| lacks("ARN"))?,
            endpoint: cluster.endpoint.ok_or_else(|| lacks("endpoint"))?,
            certificate_authority: authority.ok_or_else(|| lacks("certificate authority"))?,
            version: cluster.version.ok_or_else(|| lacks("version"))?,
            service_cidr: network.and_then(|it| if ipv6 { it.service_ipv6_cidr } else { it.service_ipv4_cidr }),
            ipv6,
        })
    }

    /// Signs a token locally: it is EKS that calls STS.
    pub async fn cluster_token(&self, now: Timestamp) -> Result<ClusterToken> {
        const OPERATION: &str = "Signing the EKS token";
        let credentials = self.credentials.provide_credentials().await;
        let credentials = credentials.map_err(|error| caused_by(OPERATION, &error))?;
        let value = sign_token(credentials, &self.region, &self.cluster_name, now)
            .await
            .map_err(|error| caused_by(OPERATION, &*error))?;
        Ok(ClusterToken { value, renew_at: now + RENEW_AFTER })
    }
}

async fn sign_token(credentials: Credentials, region: &str, cluster: &str, now: Timestamp) -> Result<String, BoxError> {
    // The region's public endpoint, whatever this process calls: EKS accepts no other host.
    let sts = DefaultResolver::new().resolve_endpoint(&Params::builder().region(region).build()?).await?;
    let mut url = Url::parse(sts.url())?;
    url.set_query(Some("Action=GetCallerIdentity&Version=2011-06-15"));

    let mut settings = SigningSettings::default();
    settings.signature_location = SignatureLocation::QueryParams;
    // EKS requires the parameter and ignores its value.
    settings.expires_in = Some(Duration::from_secs(60));
    let identity = credentials.into();
    let params =
        SigningParams::builder().identity(&identity).region(region).name("sts").time(now.into()).settings(settings);
    let headers = [("x-k8s-aws-id", cluster)].into_iter();
    let request = SignableRequest::new("GET", url.as_str(), headers, SignableBody::empty())?;
    let (signature, _) = sign(request, &params.build()?.into())?.into_parts();

    url.query_pairs_mut().extend_pairs(signature.params());
    Ok(format!("k8s-aws-v1.{}", BASE64_URL_SAFE_NO_PAD.encode(url.as_str())))
}

#[cfg(test)]
mod tests;
