//! Chooses nodes to remove or replace: for consolidation, drift, expiry, repair or maintenance. [`assess`] is the entry
//! point, `due` says when a node must go, and the gate has the last word on each.
//!
//! A *move* is the removal of some nodes together with the launch of their replacements. It takes several passes. The
//! first records the move on its claims and orders the replacements (`begin`). Later passes check it again, taint its
//! nodes and hand them to the drain (`advance`), and release their pods in `rounds`. Until the drain deletes the
//! claims, the move can be undone (`rollback`).

mod advance;
mod allowances;
mod assessment;
mod backoff;
mod begin;
mod consolidate;
mod deletion_costs;
mod destinations;
mod drift;
mod due;
mod eligibility;
mod fleet;
mod fresh;
pub(crate) mod hashes;
mod load;
mod minimum;
#[cfg(any(test, feature = "testing"))]
pub mod model;
mod moves;
pub mod obstacles;
mod overview;
mod pass;
mod payback;
mod placements;
mod policy;
mod ranking;
mod reboot;
mod repeats;
mod replace;
mod report;
mod rollback;
mod rounds;
mod static_pools;
mod trouble;
mod upkeep;
mod workloads;
mod worth;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use joiner_core::config::{Config, Gates};
use joiner_core::launch::InstancePlacement;
use joiner_core::reason::Reason;
use joiner_core::snapshot::Snapshot;
use joiner_planner::Market;

use self::fleet::Candidate;
use self::pass::Pass;
use crate::supply::Supply;

pub use self::assessment::{Assessment, Stage, Step, store_history};
pub use self::fresh::{Comparison, assume_claims, compare_with_fresh_plan};
pub use self::moves::nodes_in_moves;
pub use self::overview::{Drift, Overview};
pub use self::placements::Placements;
pub use self::policy::needs_pod_history;
pub use self::report::{REMOVAL_BLOCKED, unclaimed};
pub use crate::gate::{Blocked, Cause};

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub plan: joiner_planner::Settings,
    pub gates: Gates,
    /// Whether the prices are estimates that nobody chose, since the real ones could not be read.
    pub lacks_prices: bool,
    /// Whether the market lists all that EC2 sells, so that a type which it lacks has drifted.
    pub has_whole_catalog: bool,
    /// The zones under a zonal shift, whose nodes are left as they are.
    pub shifted_zones: BTreeSet<String>,
}

impl Settings {
    pub fn of(config: &Config) -> Self {
        Self { plan: joiner_planner::Settings::of(config), gates: config.gates, ..Self::default() }
    }

    /// The settings for the Lambda function, which has the whole catalog and a limit on its time.
    pub fn with_supply(config: &Config, supply: &Supply) -> Self {
        Self {
            plan: joiner_planner::Settings::of(config).in_batches(),
            lacks_prices: supply.has_unread_prices() && !config.isolated_vpc,
            has_whole_catalog: true,
            shifted_zones: supply.shifted_zones(),
            ..Self::of(config)
        }
    }
}

/// The input to one pass.
#[derive(Clone, Copy, Debug)]
pub struct Facts<'a> {
    /// Must include every PodDisruptionBudget.
    pub snapshot: &'a Snapshot,
    pub market: &'a Market,
    /// By instance ID. A claim whose instance is missing here keeps its stored drift.
    pub placements: &'a BTreeMap<String, InstancePlacement>,
}

/// Runs one pass. The same input gives the same result: effort is counted in steps and not in time. If the effort
/// cannot cover every node, the minute of `now` chooses which are tried.
pub fn assess(facts: Facts, settings: &Settings, now: Timestamp) -> Assessment {
    with_pass(facts, settings, now, |pass, ranked| {
        repeats::forget_old(&mut pass.assessment.history, now);
        load::note(&mut pass.assessment.history, pass.candidates, facts.snapshot, now);
        advance::all_moves(pass);
        reboot::advance_all(pass);
        replace::due(pass, Reason::Maintenance);
        reboot::begin_due(pass);
        static_pools::scale(pass);
        minimum::grow(pass);
        [Reason::Unhealthy, Reason::PoolDeleted, Reason::NoClaim, Reason::Expired]
            .into_iter()
            .for_each(|it| replace::due(pass, it));
        // The pods of a node that must go may take a buffer's room. From here on, a move must leave as much as it found.
        pass.simulation.keep_buffers();
        consolidate::empty_nodes(pass);
        replace::drifted(pass);
        consolidate::search(pass, ranked);
        deletion_costs::update(pass);
        report::finish(pass)
    })
}

/// Gives `work` a pass that has done nothing yet, and the candidates with the most wasteful first.
fn with_pass<T>(
    facts: Facts,
    settings: &Settings,
    now: Timestamp,
    work: impl for<'a> FnOnce(&mut Pass<'a>, &[&'a Candidate<'a>]) -> T,
) -> T {
    let pools = policy::pools(facts, now);
    let mut candidates = fleet::survey(facts, &pools, now);
    candidates.iter_mut().for_each(|candidate| upkeep::update(candidate, facts, settings, now));
    let ranked = ranking::by_waste(&candidates, facts, now);
    work(&mut Pass::new(facts, settings, &pools, &candidates, &ranked, now), &ranked)
}

#[cfg(test)]
mod tests;
