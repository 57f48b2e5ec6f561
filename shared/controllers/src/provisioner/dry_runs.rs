//! Tries each node class's launch as a dry run. IAM cannot tell a dry run from a real launch, so only the provisioner
//! has the right.

use jiff::Timestamp;
use joiner_core::api::{EC2NodeClass, NodePool};
use joiner_core::catalog::Shortages;
use joiner_core::config::Config;
use joiner_core::function::Function;
use joiner_core::launch::{self, ClusterDetails, FreeAddresses, Surroundings};
use joiner_core::nodeclass::{DryRun, Ledger};
use joiner_core::overlay::Overlays;
use serde_json::json;

use crate::effect::{Effect, ErrorKind, Job, LedgerUpdate, Outcome, Store, Write};
use crate::supply::Supply;

/// The classes that are due a dry run. Those that pods may be waiting for come first.
pub fn due<'a>(classes: &'a [EC2NodeClass], ledger: &Ledger, now: Timestamp) -> Vec<&'a EC2NodeClass> {
    let mut due: Vec<_> =
        classes.iter().filter(|class| ledger.next_dry_run(class).is_some_and(|at| at <= now)).collect();
    due.sort_by_key(|class| class.is_ready());
    due
}

pub fn next_after(classes: &[EC2NodeClass], ledger: &Ledger, now: Timestamp) -> Option<Timestamp> {
    classes.iter().filter_map(|class| ledger.next_dry_run(class)).filter(|at| *at > now).min()
}

/// Sample launches, to be tried in order until one is [not refused](is_refused).
pub fn samples(
    class: &EC2NodeClass,
    pools: &[NodePool],
    supply: &Supply,
    cluster: &ClusterDetails,
    config: &Config,
    now: Timestamp,
) -> Vec<Effect> {
    // A dry run takes no capacity, so unavailable offerings will do.
    let shortages = &Shortages::default();
    let around = Surroundings {
        cluster,
        class: Some(class),
        config,
        overlays: &Overlays::default(),
        instance_types: &supply.types_of(class, shortages, now),
        shortages,
        free_addresses: &FreeAddresses::default(),
        now,
    };
    let samples = launch::samples(pools, around).into_iter();
    samples.map(|sample| Effect::new("make a dry run", "the class has changed", Write::DryRun(sample.into()))).collect()
}

fn verdict(outcome: &Outcome) -> DryRun {
    let Err(error) = outcome else { return DryRun::Passed };
    DryRun::of(if let ErrorKind::Aws { operation, .. } = error.kind { operation } else { "" }, &error.to_read_failure())
}

pub fn is_refused(outcome: &Outcome) -> bool {
    verdict(outcome).is_refusal()
}

/// One sample that passes is enough. If there is no sample to try, the NodePools' status reports that.
pub fn conclude(class: &EC2NodeClass, outcomes: &[Outcome], ledger: &mut Ledger, now: Timestamp) -> Job {
    let verdict = outcomes.iter().find(|it| !is_refused(it)).or(outcomes.first()).map_or(DryRun::Passed, verdict);
    let subject = json!({"node_class": class.name(), "outcome": format!("{verdict:?}")});
    let update = LedgerUpdate::DryRun(class.clone(), verdict);
    update.apply(ledger, now);
    Job::new(subject, [Effect::store("store the dry run's outcome", Store::Ledger(update.into()))]).then(|reports| {
        reports.info("made a dry run", json!({}));
        // Housekeeping writes the outcome to the class.
        reports.wake(Function::Housekeeping);
    })
}
