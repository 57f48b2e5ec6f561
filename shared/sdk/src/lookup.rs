//! Looking up known instances, also while a zone is impaired.
//!
//! `DescribeInstances` then answers only a call that names its instances, and none of them in that zone.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use aws_config::retry::RetryConfig;
use futures::future::join_all;
use joiner_core::api;
use joiner_core::launch::Instance;
use tokio::time::{Instant, sleep, timeout_at};

use crate::client::Aws;
use crate::error::failed;
use crate::instances::{BATCH, NOT_FOUND, instance};
use joiner_cloud::Lookup;
use joiner_cloud::{CloudError, Result};

/// How long the single call for all zones runs alone, before the calls for each zone start.
const HEAD_START: Duration = Duration::from_secs(1);

impl Aws {
    pub(crate) async fn look_up(&self, provider_ids: &[&str], within: Duration) -> Lookup {
        let deadline = Instant::now() + within;
        let mut by_zone = BTreeMap::<_, Vec<_>>::new();
        for provider_id in provider_ids {
            let zone = provider_id.rsplit_once('/').map(|(zone, _)| zone);
            by_zone.entry(zone).or_default().extend(api::instance_id(provider_id).map(str::to_owned));
        }
        let all: Vec<_> = by_zone.values().flatten().cloned().collect();
        let zone_by_zone = async {
            sleep(HEAD_START).await;
            let batches = by_zone.values().flat_map(|ids| ids.chunks(BATCH));
            let mut lookup = Lookup::default();
            for answer in join_all(batches.map(|ids| timeout_at(deadline, self.named_instances(ids)))).await {
                match answer.unwrap_or_else(|_| Err(CloudError::new("DescribeInstances", "no answer in time"))) {
                    Ok(found) => lookup.found.extend(found.into_iter().map(|it| (it.id.clone(), it))),
                    Err(error) => lookup.error = Some(error),
                }
            }
            lookup
        };
        tokio::select! {
            biased;
            Ok(found) = self.instances(&all) => Lookup { found, error: None, is_complete: true },
            lookup = zone_by_zone => lookup,
        }
    }

    /// One unknown ID fails the call, so it is made again without those that the error names.
    async fn named_instances(&self, ids: &[String]) -> Result<Vec<Instance>> {
        let mut ids = ids.to_vec();
        while !ids.is_empty() {
            // Retries for the impaired zone would delay the answers of the others.
            let once = aws_sdk_ec2::Config::builder().retry_config(RetryConfig::disabled());
            let call = self.ec2.describe_instances().set_instance_ids(Some(ids.clone()));
            let error = match call.customize().config_override(once).send().await {
                Ok(answer) => {
                    let described = answer.reservations().iter().flat_map(|it| it.instances());
                    return Ok(described.filter_map(instance).collect());
                }
                Err(error) => failed("DescribeInstances")(error),
            };
            let named: BTreeSet<_> = error.message.split(|it: char| !it.is_ascii_alphanumeric() && it != '-').collect();
            let asked = ids.len();
            ids.retain(|id| !named.contains(id.as_str()));
            if !error.is(NOT_FOUND) || ids.len() == asked {
                return Err(error);
            }
        }
        Ok(Vec::new())
    }
}
