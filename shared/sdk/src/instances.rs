//! Describing, tagging, stopping and ending instances.

use std::collections::BTreeMap;

use aws_config::retry::RetryConfig;
use aws_sdk_ec2::types::{self as ec2, Filter, InstanceStateName, Tag};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use joiner_controllers::gate::Permit;
use joiner_controllers::provisioner::EndedInstance;
use joiner_core::api::{ClassKind, tags};
use joiner_core::keys::{self, CLAIM_UID_TAG};
use joiner_core::launch::{Instance, InstancePlacement, InstanceState};

use crate::client::{Aws, filter};
use crate::error::failed;
use joiner_cloud::Found;
use joiner_cloud::Result;

/// The most filter values that one EC2 request takes.
pub(crate) const BATCH: usize = 200;
pub(crate) const NOT_FOUND: &str = "InvalidInstanceID.NotFound";
pub(crate) const PAGE: i32 = 1000;
/// `TerminateInstances` refills at five calls a second.
const SINGLE_TERMINATIONS_AT_ONCE: usize = 4;

impl Aws {
    pub(crate) async fn instances(&self, ids: &[String]) -> Result<BTreeMap<String, Instance>> {
        let mut found = BTreeMap::new();
        for batch in ids.chunks(BATCH) {
            // With `InstanceIds` in place of a filter, one unknown ID would fail the call.
            let instances = self.describe_instances(vec![filter("instance-id", batch)]).await?;
            found.extend(instances.into_iter().map(|instance| (instance.id.clone(), instance)));
        }
        Ok(found)
    }

    pub(crate) async fn cluster_instances(&self) -> Result<Vec<Instance>> {
        let ours = filter(format!("tag:{}", tags::EKS_CLUSTER_NAME), [&self.cluster_name]);
        self.describe_instances(vec![ours, filter("tag-key", [ClassKind::served().key])]).await
    }

    pub(crate) async fn ended_instances(&self) -> Result<Vec<EndedInstance>> {
        let ours = filter(format!("tag:{}", tags::EKS_CLUSTER_NAME), [&self.cluster_name]);
        let described = self.describe(vec![ours, filter("state-reason-code", EndedInstance::CODES)]).await?;
        let ended = described.iter().filter_map(|it| {
            let reason = it.state_reason()?;
            Some(EndedInstance { instance: instance(it)?, reason: reason.message().or(reason.code())?.into() })
        });
        Ok(ended.collect())
    }

    pub(crate) async fn claim_instances(&self, claim_name: &str, claim_uid: &str) -> Result<Vec<Instance>> {
        let filters = vec![
            filter(format!("tag:{}", tags::EKS_CLUSTER_NAME), [&self.cluster_name]),
            filter(format!("tag:{}", tags::NODE_CLAIM), [claim_name]),
        ];
        let mut instances = self.describe_instances(filters).await?;
        // An earlier claim may have had the same name.
        instances.retain(|instance| instance.tags.get(keys::CLAIM_UID_TAG).is_none_or(|uid| uid == claim_uid));
        instances.sort_by(|a, b| (a.launched_at, &a.id).cmp(&(b.launched_at, &b.id)));
        Ok(instances)
    }

    pub(crate) async fn instances_of_claims(&self, uids: &[String]) -> Result<BTreeMap<String, Vec<Instance>>> {
        let mut found: BTreeMap<_, Vec<_>> = BTreeMap::new();
        // The cluster's name takes one of the filter values.
        for batch in uids.chunks(BATCH - 1) {
            let ours = filter(format!("tag:{}", tags::EKS_CLUSTER_NAME), [&self.cluster_name]);
            for instance in self.describe_instances(vec![ours, filter(format!("tag:{CLAIM_UID_TAG}"), batch)]).await? {
                found
                    .entry(instance.tags.get(keys::CLAIM_UID_TAG).cloned().unwrap_or_default())
                    .or_default()
                    .push(instance);
            }
        }
        Ok(found)
    }

    pub(crate) async fn terminate(&self, permitted: &[(String, Permit)]) -> BTreeMap<String, Result<Found>> {
        let ids: Vec<_> = permitted.iter().map(|(id, _)| id.clone()).collect();
        let mut results = BTreeMap::new();
        for batch in ids.chunks(BATCH) {
            let result = self.terminate_together(batch.to_vec()).await;
            // One unknown, protected or forbidden instance fails the call for the others.
            let may_concern_one = match &result {
                Ok(found) => *found == Found::No,
                Err(error) => error.code.is_some() && !error.is("RequestLimitExceeded"),
            };
            if may_concern_one && batch.len() > 1 {
                let singly = stream::iter(batch.to_vec())
                    .map(|id| async move { (id.clone(), self.terminate_together(vec![id]).await) })
                    .buffer_unordered(SINGLE_TERMINATIONS_AT_ONCE);
                results.extend(singly.collect::<Vec<_>>().await);
            } else {
                results.extend(batch.iter().map(|id| (id.clone(), result.clone())));
            }
        }
        results
    }

    pub(crate) async fn warm_instances(&self) -> Result<Vec<Instance>> {
        let ours = filter(format!("tag:{}", tags::EKS_CLUSTER_NAME), [&self.cluster_name]);
        self.describe_instances(vec![ours, filter("tag-key", [keys::WARM_TAG])]).await
    }

    pub(crate) async fn stop(&self, id: &str) -> Result<()> {
        self.ec2.stop_instances().instance_ids(id).send().await.map(drop).map_err(failed("StopInstances"))
    }

    pub(crate) async fn start(&self, id: &str) -> Result<()> {
        // EC2 reports a shortage as a server error, which the SDK would retry while pods wait.
        let once = aws_sdk_ec2::Config::builder().retry_config(RetryConfig::disabled());
        let request = self.ec2.start_instances().instance_ids(id).customize().config_override(once);
        request.send().await.map(drop).map_err(failed("StartInstances"))
    }

    pub(crate) async fn reboot(&self, id: &str) -> Result<()> {
        self.ec2.reboot_instances().instance_ids(id).send().await.map(drop).map_err(failed("RebootInstances"))
    }

    pub(crate) async fn tag_instance(&self, id: &str, tags: &BTreeMap<String, String>) -> Result<Found> {
        let answer = self.ec2.create_tags().resources(id).set_tags(Some(ec2_tags(tags))).send().await;
        found(answer.map_err(failed("CreateTags")))
    }

    async fn terminate_together(&self, ids: Vec<String>) -> Result<Found> {
        let answer = self.ec2.terminate_instances().set_instance_ids(Some(ids)).send().await;
        found(answer.map_err(failed("TerminateInstances")))
    }

    pub(crate) async fn describe_instances(&self, filters: Vec<Filter>) -> Result<Vec<Instance>> {
        Ok(self.describe(filters).await?.iter().filter_map(instance).collect())
    }

    async fn describe(&self, filters: Vec<Filter>) -> Result<Vec<ec2::Instance>> {
        let request = self.ec2.describe_instances().set_filters(Some(filters)).max_results(PAGE);
        let reservations = request.into_paginator().items().send().try_collect().await;
        let reservations = reservations.map_err(failed("DescribeInstances"))?;
        Ok(reservations.into_iter().flat_map(|reservation| reservation.instances.unwrap_or_default()).collect())
    }
}

fn found<T>(answer: Result<T>) -> Result<Found> {
    match answer {
        Ok(_) => Ok(Found::Yes),
        Err(error) if error.is(NOT_FOUND) => Ok(Found::No),
        Err(error) => Err(error),
    }
}

pub(crate) fn ec2_tags(tags: &BTreeMap<String, String>) -> Vec<Tag> {
    tags.iter().map(|(key, value)| Tag::builder().key(key).value(value).build()).collect()
}

pub(crate) fn instance(described: &ec2::Instance) -> Option<Instance> {
    let state = match described.state().and_then(|state| state.name()) {
        Some(InstanceStateName::Pending) => InstanceState::Pending,
        Some(InstanceStateName::Running) => InstanceState::Running,
        Some(InstanceStateName::Stopping) => InstanceState::Stopping,
        Some(InstanceStateName::Stopped) => InstanceState::Stopped,
        Some(InstanceStateName::ShuttingDown) => InstanceState::ShuttingDown,
        Some(InstanceStateName::Terminated) => InstanceState::Terminated,
        _ => InstanceState::Unknown,
    };
    let tags = described.tags().iter().filter_map(|tag| Some((tag.key()?.into(), tag.value().unwrap_or("").into())));
    Some(Instance {
        id: described.instance_id()?.into(),
        instance_type: described.instance_type().map(|name| name.as_str()).unwrap_or_default().into(),
        zone: described.placement().and_then(|placement| placement.availability_zone()).unwrap_or_default().into(),
        image_id: described.image_id().unwrap_or_default().into(),
        state,
        launched_at: described.launch_time().and_then(|time| Timestamp::from_second(time.secs()).ok()),
        tags: tags.collect(),
        placement: InstancePlacement {
            subnet: described.subnet_id.clone(),
            security_groups: described.security_groups().iter().filter_map(|group| group.group_id.clone()).collect(),
            reservation: described.capacity_reservation_id.clone(),
            partition: described.placement().and_then(|placement| placement.partition_number),
            is_spot: described.instance_lifecycle() == Some(&ec2::InstanceLifecycleType::Spot),
        },
    })
}
