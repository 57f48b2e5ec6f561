//! What an observer does in place of writing statuses: it resolves the classes by reads alone, and keeps the result.

use anyhow::{Context, Result};
use futures::{StreamExt, stream};
use joiner_controllers::handover::Preview;
use joiner_core::api::{EC2NodeClass, condition};
use joiner_core::nodeclass::{self, Findings, ProfileSource, Reads};

use crate::functions::housekeeping::node_classes::{CLASSES_AT_ONCE, TIME_PER_CLASS, look_up};
use crate::{Invocation, Mode};

/// Returns the classes as an active Joiner would leave them.
pub(crate) async fn run(invocation: &Invocation, mut classes: Vec<EC2NodeClass>) -> Result<Vec<EC2NodeClass>> {
    let cluster = &invocation.cluster;
    let stored = cluster.load::<Preview>().await.context("reading the rehearsal")?;
    stored.iter().for_each(|preview| preview.apply_to(&mut classes));
    // A wake-up may be about one new class, and no reason to read all the others again.
    if invocation.is_sweep() || !classes.iter().all(is_resolved) {
        classes = stream::iter(classes).map(|it| resolve(invocation, it)).buffered(CLASSES_AT_ONCE).collect().await;
        let mut next = stored.clone().unwrap_or_default();
        next.set_classes(&classes);
        if Some(next) != stored {
            cluster.amend(|it: &mut Preview| it.set_classes(&classes)).await.context("storing the rehearsal")?;
        }
    }
    if invocation.settings.mode == Mode::Observe && invocation.is_news("mode") {
        let lease = &invocation.settings.config.leader_election_name;
        match cluster.is_karpenter_leading(lease).await.context("checking for Karpenter")? {
            true => tracing::info!("observing beside Karpenter, since Mode is observe"),
            false => tracing::warn!(
                "nothing adds or drains nodes, or writes the status of classes and pools: Mode is observe, and \
                 Karpenter does not hold its lease"
            ),
        }
    }
    Ok(classes)
}

fn is_resolved(class: &EC2NodeClass) -> bool {
    class.is_deleting() || class.condition(condition::READY).is_some_and(|it| it.is_current(class.metadata.generation))
}

async fn resolve(invocation: &Invocation, class: EC2NodeClass) -> EC2NodeClass {
    if class.is_deleting() || !invocation.has_time_for(TIME_PER_CLASS) {
        return class;
    }
    let cloud = &invocation.cloud;
    // No profile is made, so it is taken to be there.
    let profile = nodeclass::profile_source(&class, cloud.cluster_name(), cloud.region()).map(|source| match source {
        ProfileSource::Existing(name) => name,
        ProfileSource::Managed(profile) => profile.name,
    });
    let findings = match nodeclass::validate_in(&class, &invocation.details) {
        Ok(()) => {
            let selected = look_up::selections(invocation, &class, Reads::ALL).await;
            Ok(Findings { instance_profile: Some(Ok(profile)), ..selected })
        }
        Err(fault) => Err(fault),
    };
    let next = nodeclass::assess(&class, findings, None, invocation.now()).class;
    let (node_class, ready) = (next.name(), next.is_ready());
    let cause = next.condition(condition::READY).map(|it| it.message.as_str()).filter(|it| !it.is_empty());
    let images = Vec::from_iter(next.status.amis.iter().map(|image| image.id.as_str())).join(",");
    if invocation.is_news((node_class, cause, &images)) {
        tracing::info!(node_class, ready, cause, images, "would write the node class's status");
    }
    next
}
