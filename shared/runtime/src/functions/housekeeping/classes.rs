//! Asks AWS what each node class selects.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::OptionFuture;
use futures::{StreamExt, stream};
use joiner_controllers::effect::{Job, Level, Reports, WriteError};
use joiner_controllers::housekeeping::classes::{self, ProfileStep};
use joiner_core::api::EC2NodeClass;
use joiner_core::config::Mode;
use joiner_core::listed::{Listed, Unreadable};
use joiner_core::nodeclass::{self, Findings, Ledger, Occasion, Read, Reads};
use joiner_core::records::preview::Preview;
use serde_json::Value;

use crate::executor::{Executor, Limits};
use crate::invocation::Invocation;

/// A class takes about 13 calls, and EC2's describe calls refill at 20 a second.
const CLASSES_AT_ONCE: usize = 3;
const TIME_FOR_A_CLASS: Duration = Duration::from_secs(10);

/// Returns the classes as they now stand, and the names of those that somebody else has written meanwhile.
pub(super) async fn update(
    invocation: &Invocation,
    executor: &Executor<'_>,
    mut listed: Listed<EC2NodeClass>,
    ledger: &Ledger,
    limits: Limits,
) -> (Vec<EC2NodeClass>, Vec<String>) {
    executor.report(&Reports::of_events(listed.unreadable.iter().map(Unreadable::event)));
    // Those that pods may be waiting for go first.
    listed.items.sort_by_key(EC2NodeClass::is_ready);
    let update = async |class: &EC2NodeClass| {
        if class.is_deleting() || !invocation.has_time_for(TIME_FOR_A_CLASS) {
            return Ok(class.clone());
        }
        let class =
            executor.run(&classes::add_finalizer(class), limits).await?.into_class().unwrap_or_else(|| class.clone());
        let (job, next) = resolve(invocation, executor, &class, Some(ledger)).await;
        executor.run(&job, limits).await.map(|_| next)
    };
    let updates = stream::iter(listed.items).map(async |class| (update(&class).await, class));
    let updates: Vec<_> = updates.buffer_unordered(CLASSES_AT_ONCE).collect().await;
    let outdated = updates.iter().filter(|(updated, _)| updated.as_ref().is_err_and(WriteError::is_outdated));
    let outdated = outdated.map(|(_, class)| class.name().to_owned()).collect();
    (updates.into_iter().map(|(updated, class)| updated.unwrap_or(class)).collect(), outdated)
}

/// Returns the classes as an active Joiner would leave them.
pub(super) async fn preview(
    invocation: &Invocation,
    executor: &Executor<'_>,
    mut all: Vec<EC2NodeClass>,
) -> Result<Vec<EC2NodeClass>> {
    let stored = invocation.cluster.load::<Preview>().await.context("reading the preview")?;
    if let Some(preview) = &stored {
        preview.apply_to(&mut all);
    }
    // A wake-up may be about one new class, and no reason to read all the others again.
    if invocation.is_sweep || !all.iter().all(classes::is_resolved) {
        let resolve = async |class: EC2NodeClass| {
            if class.is_deleting() || !invocation.has_time_for(TIME_FOR_A_CLASS) {
                return class;
            }
            let (job, next) = resolve(invocation, executor, &class, None).await;
            _ = executor.run(&job, Limits::default()).await;
            next
        };
        all = stream::iter(all).map(resolve).buffered(CLASSES_AT_ONCE).collect().await;
        executor.require(&classes::update_preview(stored.as_ref(), &all)).await?;
    }

    if invocation.settings.mode == Mode::Observe && invocation.is_sweep {
        let lease = &invocation.settings.config.leader_election_name;
        let (level, message) =
            match invocation.cluster.is_karpenter_leading(lease).await.context("checking for Karpenter")? {
                true => (Level::Info, "observing beside Karpenter, since Mode is observe"),
                false => (
                    Level::Warn,
                    "nothing adds or drains nodes, or writes the status of classes and pools: Mode is observe, and \
                 Karpenter does not hold its lease",
                ),
            };
        executor.log_hourly(level, message, &Value::Null);
    }
    Ok(all)
}

/// An observer has no ledger, and reads everything.
async fn resolve(
    invocation: &Invocation,
    executor: &Executor<'_>,
    class: &EC2NodeClass,
    ledger: Option<&Ledger>,
) -> (Job, EC2NodeClass) {
    let Invocation { cloud, settings, details, is_sweep, .. } = invocation;
    let occasion = Occasion {
        settings: settings.classes,
        kubernetes: details.version.clone(),
        is_sweep: *is_sweep,
        now: invocation.now(),
    };
    let reads = ledger.map_or(Reads::ALL, |ledger| ledger.reads_due(class, &occasion));
    let profile = async {
        let source = nodeclass::profile_source(class, cloud.cluster_name(), cloud.region());
        match classes::profile_step(source, settings.config.isolated_vpc, ledger.is_none()) {
            ProfileStep::Known(name) => Ok(name),
            ProfileStep::Ensure(effect) => classes::profile_found(executor.call(*effect).await),
        }
    };
    let findings = match nodeclass::validate_in(class, details)
        .and_then(|()| nodeclass::validate_expressions(class, &settings.config))
    {
        Ok(()) => {
            let profile = OptionFuture::from(reads.others.then_some(profile));
            let (selected, instance_profile) = futures::join!(selections(invocation, class, reads), profile);
            Ok(Findings { instance_profile, ..selected })
        }
        Err(fault) => Err(fault),
    };
    classes::update_status(class, findings, ledger, &occasion, invocation.now())
}

async fn selections(invocation: &Invocation, class: &EC2NodeClass, reads: Reads) -> Findings {
    let (cloud, spec) = (&invocation.cloud, &class.spec);
    let (subnets, security_groups, images, reservations, placement_group) = futures::join!(
        read(reads.subnets, async { cloud.subnets(&nodeclass::subnet_queries(spec)).await }),
        read(reads.others, async { cloud.security_groups(&nodeclass::security_group_queries(spec)).await }),
        read(reads.images, cloud.images(spec, &invocation.details.version)),
        read(reads.others, async { cloud.reservations(&nodeclass::reservation_queries(spec)).await }),
        read(reads.others, async {
            match &spec.placement_group_selector {
                Some(selector) => cloud.placement_group(selector).await,
                None => Ok(None),
            }
        }),
    );
    Findings { subnets, security_groups, images, reservations, placement_group, instance_profile: None }
}

async fn read<T>(is_due: bool, call: impl Future<Output = joiner_cloud::Result<T>>) -> Option<Read<T>> {
    OptionFuture::from(is_due.then_some(call)).await.map(|answer| answer.map_err(Into::into))
}
