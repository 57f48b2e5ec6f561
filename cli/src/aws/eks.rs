//! Clusters and their access entries.

use anyhow::{Context, Result};
use http::Method;
use serde::Deserialize;

use super::{Aws, escaped, unless};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct EksCluster {
    pub name: String,
    pub version: String,
    pub certificate_authority: Authority,
    pub access_config: Access,
    pub resources_vpc_config: Vpc,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Authority {
    pub data: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Access {
    pub authentication_mode: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Vpc {
    pub vpc_id: String,
    pub subnet_ids: Vec<String>,
    pub cluster_security_group_id: String,
    pub security_group_ids: Vec<String>,
    pub endpoint_public_access: bool,
    pub endpoint_private_access: bool,
    pub public_access_cidrs: Vec<String>,
}

impl Vpc {
    pub(crate) fn is_open_to_the_internet(&self) -> bool {
        self.endpoint_public_access && self.public_access_cidrs.iter().any(|it| it == "0.0.0.0/0")
    }

    /// Those on the API server's network interfaces.
    pub(crate) fn control_plane_groups(&self) -> Vec<String> {
        [std::slice::from_ref(&self.cluster_security_group_id), &self.security_group_ids].concat()
    }
}

impl Aws {
    pub(crate) async fn cluster(&self, name: &str) -> Result<EksCluster> {
        let answer =
            unless("ResourceNotFound", self.rest("eks", Method::GET, &format!("/clusters/{}", escaped(name))).await)?;
        let answer = answer.with_context(|| format!("there is no EKS cluster {name} in {}", self.region))?;
        Ok(EksCluster::deserialize(&answer["cluster"])?)
    }

    pub(crate) async fn cluster_names(&self) -> Result<Vec<String>> {
        self.eks_pages("/clusters", "clusters").await
    }

    /// Their principals' ARNs.
    pub(crate) async fn access_entries(&self, cluster: &str) -> Result<Vec<String>> {
        self.eks_pages(&format!("/clusters/{}/access-entries", escaped(cluster)), "accessEntries").await
    }

    pub(crate) async fn delete_access_entry(&self, cluster: &str, principal: &str) -> Result<()> {
        let path = format!("/clusters/{}/access-entries/{}", escaped(cluster), escaped(principal));
        unless("ResourceNotFound", self.rest("eks", Method::DELETE, &path).await).map(drop)
    }

    async fn eks_pages(&self, path: &str, key: &str) -> Result<Vec<String>> {
        let (mut all, mut query) = (Vec::new(), String::new());
        loop {
            let page = self.rest("eks", Method::GET, &format!("{path}{query}")).await?;
            all.extend(Vec::<String>::deserialize(&page[key])?);
            let Some(token) = page["nextToken"].as_str() else { return Ok(all) };
            query = format!("?nextToken={}", escaped(token));
        }
    }
}
