//! Removing launch templates and instance profiles: a deleted class's at once, and unused ones each hour.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use joiner_cluster::{Listed, Object, Unreadable};
use joiner_core::api::{EC2NodeClass, Event, NodeClaim};
use joiner_core::nodeclass::{Ledger, Needs, StoredProfile, finalizer};

use crate::Invocation;

const TIME_FOR_A_STEP: Duration = Duration::from_secs(10);

/// Lets go of each deleted class that nothing holds up. One that fails is tried again by the next sweep.
pub(super) async fn finalize(invocation: &Invocation, classes: &[EC2NodeClass]) -> Result<()> {
    let is_due = |class: &&EC2NodeClass| class.is_deleting() && finalizer::is_held(class);
    if !classes.iter().any(|class| is_due(&class)) {
        return Ok(());
    }
    // The nodes run on, and the CRD cannot be put back until it has gone. Tidying removes what is left in AWS.
    if invocation.cluster.is_crd_going::<EC2NodeClass>().await? {
        for class in classes.iter().filter(is_due) {
            release(invocation, class).await?;
        }
        return Ok(());
    }
    let claims = complete::<NodeClaim>(invocation).await?;
    for class in classes.iter().filter(is_due).take_while(|_| invocation.has_time_for(TIME_FOR_A_STEP)) {
        let event = match finalizer::awaits_claims(class, &claims) {
            Some(waiting) => Some(waiting),
            None => finalize_one(invocation, class, classes, &claims).await.unwrap_or_else(|error| {
                let event = Event::warning(class, "TerminationFailed", format!("{error:#}"));
                invocation.report(&error.context(format!("finalizing EC2NodeClass {}", class.name())));
                Some(event)
            }),
        };
        invocation.cluster.notify_all(event.as_slice()).await;
    }
    Ok(())
}

/// Returns why the class must stay, if it must.
async fn finalize_one(
    invocation: &Invocation,
    class: &EC2NodeClass,
    classes: &[EC2NodeClass],
    claims: &[NodeClaim],
) -> Result<Option<Event>> {
    let cloud = &invocation.cloud;
    let others = classes.iter().filter(|other| other.name() != class.name());
    let needs = Needs::of(others, claims, cloud.cluster_name(), cloud.region());
    for template in cloud.templates().await?.iter().filter(|it| needs.spares_template(it) == Some(class.name())) {
        if !invocation.has_time_for(TIME_FOR_A_STEP) {
            return Ok(None);
        }
        cloud.delete_template(template).await?;
    }
    let profiles = unnamed_profiles(invocation, &needs).await?;
    for profile in profiles.iter().filter(|it| needs.spares_profile(it) == Some(class.name())) {
        let instances = cloud.instances_with_profile(profile).await?;
        if let Some(waiting) = finalizer::awaits_instances(class, &profile.name, &instances) {
            return Ok(Some(waiting));
        }
        cloud.delete_profile(profile).await?;
    }
    release(invocation, class).await.map(|()| None)
}

async fn release(invocation: &Invocation, class: &EC2NodeClass) -> Result<()> {
    match invocation.cluster.update(class, &finalizer::released(class)).await {
        Ok(_) => tracing::info!(node_class = class.name(), "finalized a node class"),
        Err(error) if error.is_outdated() => {}
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

/// Removes what was spare an hour ago and still is. What time does not allow is left to the next sweep.
pub(super) async fn tidy(invocation: &Invocation, ledger: &Ledger) -> Result<()> {
    let (cloud, now) = (&invocation.cloud, invocation.now());
    let (classes, claims) =
        futures::try_join!(complete::<EC2NodeClass>(invocation), complete::<NodeClaim>(invocation))?;
    let needs = Needs::of(&classes, &claims, cloud.cluster_name(), cloud.region());
    let mut spare = BTreeSet::new();
    let templates = tidy_templates(invocation, &needs, ledger, &mut spare).await.context("removing launch templates");
    let profiles = tidy_profiles(invocation, &needs, ledger, &mut spare).await.context("removing instance profiles");
    [templates, profiles].into_iter().filter_map(Result::err).for_each(|error| invocation.report(&error));
    if invocation.has_time_for(TIME_FOR_A_STEP) {
        invocation.cluster.amend(|ledger: &mut Ledger| ledger.note_tidying(spare.clone(), &classes, now)).await?;
    }
    Ok(())
}

async fn tidy_templates(
    invocation: &Invocation,
    needs: &Needs<'_>,
    ledger: &Ledger,
    spare: &mut BTreeSet<String>,
) -> Result<()> {
    let mut templates = invocation.cloud.templates().await?;
    templates.retain(|template| needs.spares_template(template).is_some());
    spare.extend(templates.iter().map(|template| template.id.clone()));
    let due = templates.iter().filter(|template| ledger.was_spare(&template.id));
    for template in due.take_while(|_| invocation.has_time_for(TIME_FOR_A_STEP)) {
        if let Err(error) = invocation.cloud.delete_template(template).await {
            invocation.report(&anyhow::Error::new(error).context(format!("deleting {}", template.name)));
        }
    }
    Ok(())
}

async fn tidy_profiles(
    invocation: &Invocation,
    needs: &Needs<'_>,
    ledger: &Ledger,
    spare: &mut BTreeSet<String>,
) -> Result<()> {
    let profiles = unnamed_profiles(invocation, needs).await?;
    for profile in profiles.iter().take_while(|_| invocation.has_time_for(TIME_FOR_A_STEP)) {
        if !invocation.cloud.instances_with_profile(profile).await?.is_empty() {
            continue;
        }
        spare.insert(profile.id.clone());
        if ledger.was_spare(&profile.id)
            && let Err(error) = invocation.cloud.delete_profile(profile).await
        {
            invocation.report(&anyhow::Error::new(error).context(format!("deleting {}", profile.name)));
        }
    }
    Ok(())
}

/// The cluster's managed profiles that no class or claim names.
async fn unnamed_profiles(invocation: &Invocation, needs: &Needs<'_>) -> Result<Vec<StoredProfile>> {
    let mut profiles = Vec::new();
    if invocation.settings.config.isolated_vpc {
        return Ok(profiles);
    }
    for name in invocation.cloud.profile_names().await?.iter().filter(|name| needs.may_spare_profile(name)) {
        profiles.extend(invocation.cloud.profile(name).await?.filter(|it| needs.spares_profile(it).is_some()));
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
