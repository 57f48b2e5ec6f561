//! Where metrics are sent by remote write.

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prometheus {
    pub url: String,
    /// Set for Amazon's managed service, whose requests are signed for this region.
    pub signing_region: Option<String>,
}

impl Prometheus {
    /// With both, the URL is another way to the workspace, such as a VPC endpoint.
    pub fn of(url: Option<&str>, workspace_arn: Option<&str>) -> Result<Option<Self>, &'static str> {
        let Some(arn) = workspace_arn else { return Ok(url.map(|url| Self { url: url.into(), signing_region: None })) };
        let ["arn", partition, "aps", region, _, resource] = Vec::from_iter(arn.split(':'))[..] else {
            return Err("it is not the ARN of a workspace of Amazon Managed Service for Prometheus");
        };
        let id = resource.strip_prefix("workspace/").ok_or("its resource is not workspace/ID")?;
        let domain = if partition == "aws-cn" { "amazonaws.com.cn" } else { "amazonaws.com" };
        let usual = || format!("https://aps-workspaces.{region}.{domain}/workspaces/{id}/api/v1/remote_write");
        Ok(Some(Self { url: url.map_or_else(usual, Into::into), signing_region: Some(region.into()) }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_workspace_gives_its_url_and_region_and_a_bare_url_is_not_signed() {
        let arn = Some("arn:aws:aps:eu-west-1:123456789012:workspace/ws-1");
        let managed = Prometheus::of(None, arn).unwrap().unwrap();
        assert_eq!(managed.url, "https://aps-workspaces.eu-west-1.amazonaws.com/workspaces/ws-1/api/v1/remote_write");
        assert_eq!(managed.signing_region.as_deref(), Some("eu-west-1"));
        assert_eq!(Prometheus::of(Some("http://own/write"), None).unwrap().unwrap().signing_region, None);
        assert_eq!(Prometheus::of(None, None), Ok(None));
        assert!(Prometheus::of(None, Some("arn:aws:sns:eu-west-1:1:topic")).is_err());
    }
}
