//! Active capacity reservations and capacity blocks.

use std::collections::BTreeMap;

use aws_sdk_ec2::types as ec2;
use jiff::Timestamp;
use joiner_core::api::CapacityReservation;
use joiner_core::nodeclass::Query;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{PAGE, count, filters};
use crate::client::{Aws, filter};
use crate::error::failed;
use joiner_cloud::Result;

impl Aws {
    pub(crate) async fn reservations(&self, queries: &[Query]) -> Result<Vec<CapacityReservation>> {
        let mut found = Vec::new();
        for query in queries {
            let active = self.active_reservations(query).await?.into_iter().filter_map(reservation);
            found.extend(active.filter(|active| query.reservation_id.as_ref().is_none_or(|id| *id == active.id)));
        }
        Ok(found)
    }

    pub(crate) async fn reservation_counts(&self, ids: &[String]) -> Result<BTreeMap<String, u32>> {
        if ids.is_empty() {
            return Ok(BTreeMap::new());
        }
        let active = self.active_reservations(&Query::default()).await?.into_iter();
        let counts = active.filter_map(|it| Some((it.capacity_reservation_id?, count(it.available_instance_count))));
        Ok(counts.filter(|(id, _)| ids.contains(id)).collect())
    }

    /// Never names IDs in the request, since one that EC2 has forgotten would fail it.
    async fn active_reservations(&self, query: &Query) -> Result<Vec<ec2::CapacityReservation>> {
        let request = self.ec2.describe_capacity_reservations().set_filters(Some(filters(query)));
        let pages = request.filters(filter("state", ["active"])).into_paginator().page_size(PAGE);
        pages.items().send().try_collect().await.map_err(failed("DescribeCapacityReservations"))
    }
}

fn reservation(listed: ec2::CapacityReservation) -> Option<CapacityReservation> {
    Some(CapacityReservation {
        id: listed.capacity_reservation_id?,
        availability_zone: listed.availability_zone?,
        instance_type: listed.instance_type?,
        owner_id: listed.owner_id?,
        instance_match_criteria: listed.instance_match_criteria?.as_str().into(),
        end_time: listed.end_date.and_then(|end| Timestamp::from_second(end.secs()).ok()).map(Time),
        interruptible: listed.interruptible.unwrap_or_default(),
        reservation_type: match listed.reservation_type {
            None | Some(ec2::CapacityReservationType::Default) => Some("default".into()),
            Some(ec2::CapacityReservationType::CapacityBlock) => Some("capacity-block".into()),
            // Joiner would not know how to launch into a kind that is newer than it.
            Some(_) => return None,
        },
        ..CapacityReservation::default()
    })
}
