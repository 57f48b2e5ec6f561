//! Reads which launch templates and instance profiles the cluster has.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use joiner_cluster::Object;
use joiner_controllers::effect::{Decision, Job};
use joiner_controllers::housekeeping::removal::{self, SpareProfile};
use joiner_core::api::{EC2NodeClass, Event, NodeClaim};
use joiner_core::function::Function;
use joiner_core::listed::{Listed, Unreadable};
use joiner_core::nodeclass::{Ledger, Needs, finalizer};

use crate::executor::{Executor, Limits};
use crate::invocation::Invocation;

const LIMITS: Limits = Limits { jobs_at_once: 1, time_for_a_job: Duration::from_secs(10), retry_after: None };

/// Removes the finalizer of each deleted class that nothing uses any more.
pub(super) async fn finalize(invocation: &Invocation, executor: &Executor<'_>, classes: &[EC2NodeClass]) -> Result<()> {
    let (cloud, due) = (&invocation.cloud, Vec::from_iter(classes.iter().filter(|class| removal::is_due(class))));
    if due.is_empty() {
        return Ok(());
    }
    // The nodes run on, and the CRD cannot be put back until it has gone. Tidying removes what is left in AWS.
    if invocation.cluster.is_crd_going::<EC2NodeClass>().await? {
        let releases = Decision::of(due.into_iter().map(removal::release));
        return executor.execute(&releases, Limits::default()).await.map(drop);
    }
    let claims = complete::<NodeClaim>(invocation).await?;
    let warm = if invocation.settings.config.warm_nodes { cloud.warm_instances().await? } else { Vec::new() };
    let only = |event| Job::default().then(|reports| reports.events.push(event));
    for class in due.into_iter().take_while(|_| invocation.has_time_for(LIMITS.time_for_a_job)) {
        let others = classes.iter().filter(|other| other.name() != class.name());
        let needs = Needs::of(others, &claims, cloud.cluster_name(), cloud.region());
        let read = async { anyhow::Ok((cloud.templates().await?, spare_profiles(invocation, &needs).await?)) };
        let job =
            match finalizer::awaits_claims(class, &claims).or_else(|| finalizer::awaits_warm_instances(class, &warm)) {
                Some(waiting) => only(waiting),
                None => match read.await {
                    Ok((templates, profiles)) => removal::finalize(class, &needs, &templates, &profiles),
                    Err(error) => {
                        let event = Event::warning(class, removal::TERMINATION_FAILED, format!("{error:#}"));
                        invocation.report(&error.context(format!("finalizing EC2NodeClass {}", class.name())));
                        only(event)
                    }
                },
            };
        _ = executor.run(&job, LIMITS).await;
        if let Some(wait) = removal::next_look(class, invocation.now()) {
            executor.wake_after(Function::Housekeeping, wait);
        }
    }
    Ok(())
}

/// What time does not allow is left to the next sweep.
pub(super) async fn tidy(invocation: &Invocation, executor: &Executor<'_>, ledger: &Ledger) -> Result<()> {
    let cloud = &invocation.cloud;
    let (classes, claims) =
        futures::try_join!(complete::<EC2NodeClass>(invocation), complete::<NodeClaim>(invocation))?;
    let needs = Needs::of(&classes, &claims, cloud.cluster_name(), cloud.region());
    let templates =
        invocation.optional(cloud.templates().await.context("listing launch templates")).unwrap_or_default();
    let profiles = spare_profiles(invocation, &needs).await.context("listing instance profiles");
    let profiles = invocation.optional(profiles).unwrap_or_default();
    let (deletions, note) = removal::tidy(&classes, &needs, &templates, &profiles, ledger);
    executor.execute(&deletions, LIMITS).await?;
    _ = executor.run(&note, LIMITS).await;
    Ok(())
}

async fn spare_profiles(invocation: &Invocation, needs: &Needs<'_>) -> Result<Vec<SpareProfile>> {
    let (cloud, mut profiles) = (&invocation.cloud, Vec::new());
    if invocation.settings.config.isolated_vpc {
        return Ok(profiles);
    }
    for name in cloud.profile_names().await?.iter().filter(|name| needs.may_spare_profile(name)) {
        if let Some(profile) = cloud.profile(name).await?.filter(|it| needs.spares_profile(it).is_some()) {
            let instances = cloud.instances_with_profile(&profile).await?;
            profiles.push((profile, instances));
        }
    }
    Ok(profiles)
}

/// An object that cannot be read may need anything.
async fn complete<K: Object>(invocation: &Invocation) -> Result<Vec<K>> {
    let Listed { items, unreadable } = invocation.cluster.list::<K>().await?;
    if let Some(Unreadable { reference, cause, .. }) = unreadable.first() {
        bail!("cannot read {}: {cause}", reference.name.as_deref().unwrap_or_default());
    }
    Ok(items)
}
