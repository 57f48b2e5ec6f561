//! Trying each node class's launch as a dry run. IAM cannot tell one from a real launch, so no other function may.

use std::time::Duration;

use anyhow::{Context, Result};
use joiner_core::api::{EC2NodeClass, NodePool};
use joiner_core::catalog::Shortages;
use joiner_core::launch::{self, FreeAddresses, Prepared, Surroundings};
use joiner_core::nodeclass::{DryRun, Ledger};
use joiner_core::overlay::Overlays;
use tokio::time::timeout_at;

use crate::{Function, Invocation, Supply};

const TIME_FOR_A_CLASS: Duration = Duration::from_secs(10);

/// Housekeeping sends a wake-up for as long as one is due, and writes the outcome to the class.
pub(crate) async fn run_due(invocation: &Invocation) {
    if invocation.is_sweep() || !invocation.settings.classes.dry_runs {
        return;
    }
    if let Ok(Err(error)) = timeout_at(invocation.deadline, run(invocation)).await {
        invocation.report(&error.context("trying the node classes"));
    }
}

async fn run(invocation: &Invocation) -> Result<()> {
    let cluster = &invocation.cluster;
    let (classes, ledger) = tokio::try_join!(cluster.list::<EC2NodeClass>(), cluster.load::<Ledger>())?;
    let (mut classes, mut ledger) = (classes.items, ledger.unwrap_or_default());
    let now = invocation.now();
    classes.sort_by_key(EC2NodeClass::is_ready);
    let due: Vec<_> = classes.iter().filter(|class| ledger.next_dry_run(class).is_some_and(|at| at <= now)).collect();
    if !due.is_empty() && invocation.may_act().await? {
        let Some(supply) = Supply::read(invocation).await? else { return Ok(()) };
        let pools = cluster.list::<NodePool>().await?.items;
        for class in due.into_iter().take_while(|_| invocation.has_time_for(TIME_FOR_A_CLASS)) {
            let outcome = try_each(invocation, &samples(invocation, &supply, class, &pools)).await;
            tracing::info!(node_class = class.name(), ?outcome, "made a dry run");
            let note =
                cluster.amend(|ledger: &mut Ledger| ledger.note_dry_run(class, outcome.clone(), invocation.now()));
            ledger = note.await.context("storing the outcome")?;
        }
        invocation.wake(Function::Housekeeping).await?;
    }
    let retry = classes.iter().filter_map(|class| ledger.next_dry_run(class)).filter(|at| *at > now).min();
    if let Some(at) = retry {
        invocation.wake_after(Function::Provisioner, invocation.time_until(at)).await?;
    }
    Ok(())
}

fn samples(invocation: &Invocation, supply: &Supply, class: &EC2NodeClass, pools: &[NodePool]) -> Vec<Prepared> {
    // A dry run takes no capacity, so what is sold out will do.
    let (shortages, now) = (&Shortages::default(), invocation.now());
    let around = Surroundings {
        cluster: &invocation.details,
        class: Some(class),
        config: &invocation.settings.config,
        overlays: &Overlays::default(),
        instance_types: &supply.types().of(class, shortages, now),
        shortages,
        free_addresses: &FreeAddresses::default(),
        now,
    };
    launch::samples(pools, around)
}

/// One sample that passes is enough. With none to try, it is the NodePools' status that says so.
async fn try_each(invocation: &Invocation, samples: &[Prepared]) -> DryRun {
    let mut first_refusal = None;
    for sample in samples {
        let outcome = match invocation.cloud.dry_run(sample).await {
            Ok(()) => DryRun::Passed,
            Err(error) => DryRun::of(error.operation, &error.into()),
        };
        if !outcome.is_refusal() {
            return outcome;
        }
        first_refusal.get_or_insert(outcome);
    }
    first_refusal.unwrap_or(DryRun::Passed)
}
