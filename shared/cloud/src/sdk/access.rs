//! Letting node roles into the cluster.

use joiner_controllers::install::NodeEntry;

use crate::error::Result;
use crate::sdk::Aws;
use crate::sdk::error::failed;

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
}
