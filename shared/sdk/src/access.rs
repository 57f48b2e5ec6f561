//! Access entries: letting node roles into the cluster, and the installer for a while.

use aws_sdk_eks::types::{AccessScope, AccessScopeType};
use joiner_controllers::install::NodeEntry;

use crate::client::Aws;
use crate::error::failed;
use joiner_cloud::Result;

impl Aws {
    /// Gives the role an access entry unless it has one, and returns the type of the one that it has now.
    pub async fn ensure_node_entry(&self, role_arn: &str, entry: NodeEntry) -> Result<String> {
        let create = self.eks.create_access_entry().cluster_name(&self.cluster_name).principal_arn(role_arn);
        match create.r#type(entry.name()).send().await.map_err(failed("CreateAccessEntry")) {
            Ok(_) => return Ok(entry.name().to_owned()),
            Err(error) if error.is("ResourceInUseException") => {}
            Err(error) => return Err(error),
        }
        let describe = self.eks.describe_access_entry().cluster_name(&self.cluster_name).principal_arn(role_arn);
        let answer = describe.send().await.map_err(failed("DescribeAccessEntry"))?;
        Ok(answer.access_entry.and_then(|entry| entry.r#type).unwrap_or_default())
    }

    pub async fn begin_cluster_admin(&self, role_arn: &str) -> Result<()> {
        let call = self.eks.associate_access_policy().cluster_name(&self.cluster_name).principal_arn(role_arn);
        let call = call.access_scope(AccessScope::builder().r#type(AccessScopeType::Cluster).build());
        call.policy_arn(admin_policy(role_arn)).send().await.map_err(failed("AssociateAccessPolicy")).map(drop)
    }

    pub async fn end_cluster_admin(&self, role_arn: &str) -> Result<()> {
        let call = self.eks.disassociate_access_policy().cluster_name(&self.cluster_name).principal_arn(role_arn);
        match call.policy_arn(admin_policy(role_arn)).send().await.map_err(failed("DisassociateAccessPolicy")) {
            Err(error) if !error.is("ResourceNotFoundException") => Err(error),
            _ => Ok(()),
        }
    }
}

/// In the role's partition.
fn admin_policy(role_arn: &str) -> String {
    let partition = role_arn.split(':').nth(1).unwrap_or_default();
    format!("arn:{partition}:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy")
}
