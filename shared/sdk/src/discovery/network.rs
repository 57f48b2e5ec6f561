//! Subnets and security groups.

use std::collections::BTreeMap;

use aws_sdk_ec2::types::{self as ec2, Filter};
use joiner_core::api::{SecurityGroup, Subnet};
use joiner_core::nodeclass::Query;

use super::{PAGE, count, filters};
use crate::client::{Aws, filter};
use crate::error::failed;
use joiner_cloud::Result;

/// The most filter values that one EC2 request takes.
const BATCH: usize = 200;

impl Aws {
    pub(crate) async fn subnets(&self, queries: &[Query]) -> Result<Vec<Subnet>> {
        let mut found = Vec::new();
        for query in queries {
            found.extend(self.describe_subnets(filters(query)).await?.into_iter().filter_map(|subnet| {
                let (id, zone) = (subnet.subnet_id?, subnet.availability_zone?);
                Some(Subnet { id, zone, zone_id: subnet.availability_zone_id, ..Subnet::default() })
            }));
        }
        Ok(found)
    }

    pub(crate) async fn subnet_free_addresses(&self, ids: &[String]) -> Result<BTreeMap<String, u32>> {
        let mut free = BTreeMap::new();
        for batch in ids.chunks(BATCH) {
            let subnets = self.describe_subnets(vec![filter("subnet-id", batch)]).await?.into_iter();
            free.extend(
                subnets.filter_map(|subnet| Some((subnet.subnet_id?, count(subnet.available_ip_address_count)))),
            );
        }
        Ok(free)
    }

    async fn describe_subnets(&self, filters: Vec<Filter>) -> Result<Vec<ec2::Subnet>> {
        let pages = self.ec2.describe_subnets().set_filters(Some(filters)).into_paginator().page_size(PAGE);
        pages.items().send().try_collect().await.map_err(failed("DescribeSubnets"))
    }

    pub(crate) async fn security_groups(&self, queries: &[Query]) -> Result<Vec<SecurityGroup>> {
        let mut found = Vec::new();
        for query in queries {
            let pages = self.ec2.describe_security_groups().set_filters(Some(filters(query))).into_paginator();
            let groups = pages.page_size(PAGE).items().send().try_collect().await;
            found.extend(groups.map_err(failed("DescribeSecurityGroups"))?.into_iter().filter_map(|group| {
                Some(SecurityGroup { id: group.group_id?, name: group.group_name, ..SecurityGroup::default() })
            }));
        }
        Ok(found)
    }
}
