//! Whether a subnet and security groups let a node or a function reach what it needs.

use anyhow::Result;

use crate::aws::Aws;
use crate::aws::ec2::{Group, Route, RouteTable, Rule};

/// A VPC's ways out.
#[derive(Default)]
pub(crate) struct Routes {
    pub tables: Vec<RouteTable>,
    /// The services that have a VPC endpoint, such as `ec2` or `ecr.api`.
    pub endpoints: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WayOut {
    None,
    /// Of use only with a public address.
    InternetGateway,
    /// A NAT gateway, a transit gateway, a firewall or the like.
    Private,
}

impl Routes {
    pub(crate) async fn read(aws: &Aws, vpc: &str) -> Result<Self> {
        let (tables, endpoints) = tokio::try_join!(aws.route_tables(vpc), aws.vpc_endpoints(vpc))?;
        let region = format!(".{}.", aws.region);
        let endpoints = endpoints.iter().filter_map(|it| Some(it.service_name.split_once(&region)?.1.to_owned()));
        Ok(Self { tables, endpoints: endpoints.collect() })
    }

    pub(crate) fn way_out(&self, subnet: &str) -> WayOut {
        let own = self.tables.iter().find(|table| table.association_set.item.iter().any(|it| it.subnet_id == subnet));
        let table =
            own.or_else(|| self.tables.iter().find(|table| table.association_set.item.iter().any(|it| it.main)));
        let is_default = |it: &&Route| it.destination_cidr_block == "0.0.0.0/0" && it.state != "blackhole";
        match table.and_then(|table| table.route_set.item.iter().find(is_default)) {
            None => WayOut::None,
            Some(route) if route.gateway_id.starts_with("igw-") => WayOut::InternetGateway,
            Some(_) => WayOut::Private,
        }
    }

    pub(crate) fn without_endpoint<'a>(&self, services: &[&'a str]) -> Vec<&'a str> {
        services.iter().copied().filter(|it| !self.endpoints.iter().any(|known| known == it)).collect()
    }
}

/// Whether one of `groups` may let HTTPS in from `sources`. A rule for a range of addresses gets the benefit of the doubt.
pub(crate) fn admits_https(groups: &[Group], sources: &[String]) -> bool {
    let admits = |rule: &Rule| {
        let has_port = rule.from_port <= Some(443) && rule.to_port >= Some(443);
        let is_source = rule.groups.item.iter().any(|it| sources.contains(&it.group_id));
        (rule.ip_protocol == "-1" || (rule.ip_protocol == "tcp" && has_port))
            && (is_source || !rule.ip_ranges.item.is_empty() || !rule.prefix_list_ids.item.is_empty())
    };
    groups.iter().flat_map(|group| &group.ip_permissions.item).any(admits)
}
