//! Looking up what each node class selects, and writing it to the class's status.

use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use joiner_cloud::CloudError;
use joiner_cluster::{Listed, Unreadable};
use joiner_core::api::EC2NodeClass;
use joiner_core::nodeclass::{self, Assessment, Findings};
use joiner_runtime::Invocation;

use crate::Outcome;

/// A class takes about 13 calls, and EC2's describe calls refill at 20 a second.
const CLASSES_AT_ONCE: usize = 3;
const TIME_PER_CLASS: Duration = Duration::from_secs(10);

/// Returns the classes as they now stand.
pub(crate) async fn update(
    invocation: &Invocation,
    listed: Listed<EC2NodeClass>,
    outcome: &mut Outcome,
) -> Vec<EC2NodeClass> {
    let unreadable: Vec<_> = listed.unreadable.iter().map(Unreadable::notice).collect();
    invocation.cluster.notify_all(&unreadable).await;

    let mut classes = listed.items;
    // Those that pods may be waiting for go first.
    classes.sort_by_key(EC2NodeClass::is_ready);
    let updates = stream::iter(classes).map(async |class| {
        let written = update_one(invocation, &class).await;
        (class, written)
    });
    let updates: Vec<_> = updates.buffer_unordered(CLASSES_AT_ONCE).collect().await;
    let standing = updates.into_iter().map(|(before, written)| match written {
        Ok(after) => {
            if after.status != before.status {
                tracing::info!(node_class = after.name(), ready = after.is_ready(), "updated a node class's status");
                outcome.wakes_provisioner |= after.is_ready();
            }
            after
        }
        Err(error) => {
            outcome.note_failure(invocation, error, "EC2NodeClass", before.name());
            before
        }
    });
    standing.collect()
}

async fn update_one(invocation: &Invocation, class: &EC2NodeClass) -> joiner_cluster::Result<EC2NodeClass> {
    if class.is_deleting() || !invocation.has_time_for(TIME_PER_CLASS) {
        return Ok(class.clone());
    }
    let findings = match nodeclass::validate(class) {
        Ok(()) => Ok(look_up(invocation, class).await),
        Err(fault) => Err(fault),
    };
    let Assessment { status, notices } = nodeclass::assess(class, findings, Timestamp::now());
    let stored = invocation.cluster.update_status(class, &EC2NodeClass { status, ..class.clone() }).await?;
    for notice in &notices {
        tracing::warn!(
            node_class = class.name(),
            reason = notice.reason,
            cause = notice.message,
            "a node class has a fault"
        );
    }
    invocation.cluster.notify_all(&notices).await;
    Ok(stored)
}

async fn look_up(invocation: &Invocation, class: &EC2NodeClass) -> Findings {
    let (cloud, spec) = (&invocation.cloud, &class.spec);
    let (subnets, security_groups, images, reservations, instance_profile) = futures::join!(
        async { cloud.subnets(&nodeclass::subnet_queries(spec)).await },
        async { cloud.security_groups(&nodeclass::security_group_queries(spec)).await },
        cloud.images(spec, &invocation.details.version),
        async { cloud.reservations(&nodeclass::reservation_queries(spec)).await },
        async {
            match nodeclass::profile_source(class, cloud.cluster_name(), cloud.region()) {
                Some(source) => cloud.ensure_instance_profile(&source).await,
                None => Ok(None),
            }
        },
    );
    Findings {
        subnets: subnets.map_err(CloudError::into),
        security_groups: security_groups.map_err(CloudError::into),
        images: images.map_err(CloudError::into),
        reservations: reservations.map_err(CloudError::into),
        instance_profile: instance_profile.map_err(CloudError::into),
    }
}
