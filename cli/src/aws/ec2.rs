//! Instances, and the network that they and the functions run in.

use anyhow::Result;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Aws, Field, List, field};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Instance {
    pub instance_id: String,
    pub subnet_id: String,
    pub group_set: List<Group>,
    tag_set: List<Tag>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Tag {
    key: String,
    value: String,
}

impl Instance {
    pub(crate) fn tag(&self, key: &str) -> Option<&str> {
        self.tag_set.item.iter().find(|tag| tag.key == key).map(|tag| tag.value.as_str())
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Subnet {
    pub subnet_id: String,
    pub vpc_id: String,
    pub map_public_ip_on_launch: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Group {
    pub group_id: String,
    pub vpc_id: String,
    pub ip_permissions: List<Rule>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Rule {
    pub ip_protocol: String,
    pub from_port: Option<i32>,
    pub to_port: Option<i32>,
    pub groups: List<Group>,
    pub ip_ranges: List<Range>,
    pub prefix_list_ids: List<Range>,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Range {}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RouteTable {
    pub route_set: List<Route>,
    pub association_set: List<Association>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Route {
    pub destination_cidr_block: String,
    pub gateway_id: String,
    pub state: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Association {
    pub subnet_id: String,
    pub main: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Endpoint {
    pub service_name: String,
}

/// A filter's name and the values that it takes.
pub(crate) type Filter<'a> = (&'a str, &'a [String]);

impl Aws {
    /// Those that have not ended.
    pub(crate) async fn instances(&self, filter: Filter<'_>) -> Result<Vec<Instance>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Reservation {
            instances_set: List<Instance>,
        }
        let alive = ["pending", "running", "stopping", "stopped"].map(String::from);
        let found: Vec<Reservation> =
            self.describe("DescribeInstances", &[filter, ("instance-state-name", &alive)]).await?;
        Ok(found.into_iter().flat_map(|it| it.instances_set.item).collect())
    }

    pub(crate) async fn subnets(&self, filters: &[Filter<'_>]) -> Result<Vec<Subnet>> {
        self.describe("DescribeSubnets", filters).await
    }

    pub(crate) async fn security_groups(&self, filters: &[Filter<'_>]) -> Result<Vec<Group>> {
        self.describe("DescribeSecurityGroups", filters).await
    }

    pub(crate) async fn route_tables(&self, vpc: &str) -> Result<Vec<RouteTable>> {
        self.describe("DescribeRouteTables", &[("vpc-id", &[vpc.into()])]).await
    }

    pub(crate) async fn vpc_endpoints(&self, vpc: &str) -> Result<Vec<Endpoint>> {
        self.describe("DescribeVpcEndpoints", &[("vpc-id", &[vpc.into()])]).await
    }

    async fn describe<T: DeserializeOwned>(&self, action: &str, filters: &[Filter<'_>]) -> Result<Vec<T>> {
        let mut fields = Vec::new();
        for (at, (name, values)) in (1..).zip(filters) {
            fields.push(field(format!("Filter.{at}.Name"), name));
            fields.extend((1..).zip(*values).map(|(each, value)| field(format!("Filter.{at}.Value.{each}"), value)));
        }
        self.ec2_pages(action, &fields).await
    }

    pub(super) async fn ec2_pages<T: DeserializeOwned>(&self, action: &str, fields: &[Field]) -> Result<Vec<T>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Page<T> {
            #[serde(default = "List::default", alias = "subnetSet", alias = "securityGroupInfo")]
            #[serde(alias = "routeTableSet", alias = "vpcEndpointSet", alias = "spotPriceHistorySet")]
            reservation_set: List<T>,
            next_token: Option<String>,
        }
        let (mut all, mut next) = (Vec::new(), None);
        loop {
            let fields = Vec::from_iter(fields.iter().cloned().chain(next));
            let page: Page<T> = self.query(("ec2", "2016-11-15"), action, &fields).await?;
            all.extend(page.reservation_set.item);
            let Some(token) = page.next_token.filter(|it| !it.is_empty()) else { return Ok(all) };
            next = Some(field("NextToken", token));
        }
    }
}
