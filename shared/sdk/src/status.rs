//! What EC2 says of running instances: failed checks, scheduled events, and the loss of a reservation.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ec2::primitives::DateTime;
use aws_sdk_ec2::types::{self as ec2, Filter, StatusType};
use jiff::Timestamp;
use joiner_controllers::interruption::InstanceStatus;
use joiner_core::records::maintenance::ScheduledEvent;

use crate::client::{Aws, filter};
use crate::error::failed;
use joiner_cloud::Result;

const PAGE: i32 = 1000;
/// A request takes 200 filter values, and the state is one of them.
const IDS_AT_ONCE: usize = 199;
const EVENT_CODES: [&str; 5] =
    ["instance-reboot", "instance-retirement", "instance-stop", "system-maintenance", "system-reboot"];

impl Aws {
    pub(crate) async fn troubled_instances(&self) -> Result<BTreeMap<String, InstanceStatus>> {
        // Filters in one request must all match.
        let (instance, system, events) = futures::try_join!(
            self.statuses(filter("instance-status.status", ["impaired"])),
            self.statuses(filter("system-status.status", ["impaired"])),
            self.statuses(filter("event.code", EVENT_CODES)),
        )?;
        Ok(instance.iter().chain(&system).chain(&events).filter_map(status).collect())
    }

    pub(crate) async fn unreserved_instances(&self, ids: &[String]) -> Result<BTreeSet<String>> {
        let mut found = BTreeSet::new();
        for batch in ids.chunks(IDS_AT_ONCE) {
            let filters = vec![filter("instance-id", batch), filter("instance-state-name", ["running"])];
            let request = self.ec2.describe_instances().set_filters(Some(filters)).max_results(PAGE);
            let groups = request.into_paginator().items().send().try_collect().await;
            let groups = groups.map_err(failed("DescribeInstances"))?;
            let unreserved = groups.iter().flat_map(|group| group.instances()).filter(|instance| {
                instance.capacity_reservation_id().is_none_or(str::is_empty) && instance.instance_lifecycle().is_none()
            });
            found.extend(unreserved.filter_map(|instance| instance.instance_id.clone()));
        }
        Ok(found)
    }

    async fn statuses(&self, filter: Filter) -> Result<Vec<ec2::InstanceStatus>> {
        let request = self.ec2.describe_instance_status().filters(filter).max_results(PAGE);
        request.into_paginator().items().send().try_collect().await.map_err(failed("DescribeInstanceStatus"))
    }
}

fn status(listed: &ec2::InstanceStatus) -> Option<(String, InstanceStatus)> {
    let events = listed.events().iter().map(|event| ScheduledEvent {
        code: event.code().map(|code| code.as_str().into()).unwrap_or_default(),
        description: event.description().unwrap_or_default().into(),
        not_before: event.not_before().and_then(time),
    });
    let status = InstanceStatus {
        instance_failed_since: listed.instance_status().and_then(failed_since),
        system_failed_since: listed.system_status().and_then(failed_since),
        events: events.collect(),
    };
    Some((listed.instance_id()?.into(), status))
}

fn failed_since(summary: &ec2::InstanceStatusSummary) -> Option<Timestamp> {
    let failed = summary.details().iter().filter(|check| check.status() == Some(&StatusType::Failed));
    failed.filter_map(|check| time(check.impaired_since()?)).min()
}

fn time(time: &DateTime) -> Option<Timestamp> {
    Timestamp::from_second(time.secs()).ok()
}
