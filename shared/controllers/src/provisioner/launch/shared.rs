//! What the launches of one invocation share: shortages, instance types and the subnets' free addresses.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::{EC2NodeClass, Event, NodeClaim};
use joiner_core::catalog::{Diagnosis, FailureKind, InstanceType, Shortage, Shortages};
use joiner_core::config::Config;
use joiner_core::function::Function;
use joiner_core::journal::{Entry, Kind, Why};
use joiner_core::launch::{
    self, ClusterDetails, FleetAnswer, FreeAddresses, Order, Prepared, Refusal, Rejection, Surroundings,
};
use joiner_core::metrics;
use joiner_core::overlay::Overlays;
use joiner_core::text::first_few;
use serde_json::json;

use super::Stage;
use crate::effect::Reports;
use crate::provisioner::queue::LaunchQueue;
use crate::supply::Supply;

const MAX_NAMES_LOGGED: usize = 40;

pub struct Launches<'a> {
    supply: &'a Supply,
    cluster: &'a ClusterDetails,
    config: &'a Config,
    overlays: Overlays,
    shortages: Shortages,
    /// Resolved with the current shortages. Keyed by class, and also by pool where an overlay selects the pool.
    instance_types: BTreeMap<(String, Option<String>), Arc<[InstanceType]>>,
    /// The claims that pods on leaving nodes wait for.
    pub(super) replacements: BTreeSet<String>,
    pub addresses: FreeAddresses,
    /// The caller takes these after each step.
    pub reports: Reports,
    /// The wake-ups for when all launches are over.
    pub at_the_end: Reports,
    /// Some claim is deleted, so its pods need a new plan.
    pub has_given_up: bool,
    /// By claim, why EC2 gave it no instance.
    pub diagnoses: BTreeMap<String, Diagnosis>,
}

impl<'a> Launches<'a> {
    pub fn new(
        queue: &LaunchQueue,
        supply: &'a Supply,
        cluster: &'a ClusterDetails,
        config: &'a Config,
        now: Timestamp,
    ) -> Self {
        Self {
            supply,
            cluster,
            config,
            overlays: supply.overlays(now),
            shortages: supply.shortages().clone(),
            instance_types: BTreeMap::new(),
            replacements: queue.replacements.iter().map(|claim| claim.name().to_owned()).collect(),
            addresses: FreeAddresses::default(),
            reports: Reports::default(),
            at_the_end: Reports::default(),
            has_given_up: false,
            diagnoses: BTreeMap::new(),
        }
    }

    /// The subnets whose free addresses bear on a launch.
    pub fn subnets_to_read(&self) -> Vec<String> {
        let all: BTreeSet<_> = self.supply.classes().iter().flat_map(FreeAddresses::needed_for).collect();
        all.into_iter().map(str::to_owned).collect()
    }

    pub(super) fn shortages(&self) -> &Shortages {
        &self.shortages
    }

    /// Logs what the filters reject, unless `logged` has it already.
    pub(super) fn prepare(
        &mut self,
        claim: &NodeClaim,
        logged: &mut Vec<Rejection>,
        now: Timestamp,
    ) -> Result<Prepared, Refusal> {
        let around = Surroundings {
            instance_types: &self.instance_types(claim, now),
            cluster: self.cluster,
            class: self.class_of(claim),
            config: self.config,
            overlays: &self.overlays,
            shortages: &self.shortages,
            free_addresses: &self.addresses,
            now,
        };
        let mut rejections = Vec::new();
        let prepared = launch::prepare(claim, around, &mut rejections);
        for Rejection { filter, instance_types } in rejections.iter().filter(|it| !logged.contains(it)) {
            let rejected = instance_types[..instance_types.len().min(MAX_NAMES_LOGGED)].join(",");
            let fields =
                json!({"claim": claim.name(), "filter": filter, "count": instance_types.len(), "rejected": rejected});
            self.reports.info("filter rejected instance types", fields);
        }
        *logged = rejections;
        prepared
    }

    /// An instance outlives its class, so a missing class gets the defaults.
    pub(super) fn instance_types(&mut self, claim: &NodeClaim, now: Timestamp) -> Arc<[InstanceType]> {
        let (class, pool) = (self.class_of(claim), claim.pool_name().filter(|pool| self.overlays.selects(pool)));
        let resolve = || {
            let mut types = self.supply.types_of(class.unwrap_or(&EC2NodeClass::default()), &self.shortages, now);
            if let Some(pool) = pool {
                self.overlays.apply(pool, &mut types);
            }
            types.into()
        };
        self.instance_types
            .entry((claim.spec.node_class_ref.name.clone(), pool.map(Into::into)))
            .or_insert_with(resolve)
            .clone()
    }

    fn class_of(&self, claim: &NodeClaim) -> Option<&'a EC2NodeClass> {
        self.supply.classes().iter().find(|class| class.name() == claim.spec.node_class_ref.name)
    }

    /// Marks offerings as unavailable, and notes what users should be told. Returns whether there is something to
    /// store.
    pub(super) fn learn(&mut self, claim: &NodeClaim, order: &Order, answer: &FleetAnswer, now: Timestamp) -> bool {
        let (shortages, diagnosis) = (answer.shortages(&order.request), answer.diagnosis(&order.request));
        self.reports.count(metrics::CAPACITY_SHORTAGES, None, shortages.len());
        if !shortages.is_empty() {
            let first = format!("{:?}", &shortages[..shortages.len().min(MAX_NAMES_LOGGED)]);
            self.reports.info(
                "marking shortages",
                json!({"claim": claim.name(), "count": shortages.len(), "shortages": first}),
            );
        }
        let has_failure = !shortages.is_empty() || diagnosis.is_some();
        if has_failure {
            self.reports.journal.push(refusal(claim, diagnosis.as_ref(), &shortages));
        }
        let mut is_news =
            has_failure && self.change_shortages(|known| known.note_failure(claim, diagnosis.as_ref(), shortages, now));
        if answer.instance.is_some() {
            let (pool, capacity_type) = (claim.pool_name().unwrap_or_default(), order.request.market.capacity_type());
            is_news |= self.shortages.failures.note_launch(pool, capacity_type, now);
            self.diagnoses.remove(claim.name());
        } else {
            self.diagnoses.extend(diagnosis.map(|diagnosis| (claim.name().to_owned(), diagnosis)));
        }
        // A pool's launches have begun or ceased to fail, which its status shows.
        if is_news {
            self.at_the_end.wake(Function::Housekeeping);
        }
        if answer.lacks_spot_role() {
            let message = "spot needs the service-linked role for spot.amazonaws.com, which this account lacks";
            self.reports.events.push(Event::warning(claim, "SpotServiceLinkedRoleCreationFailure", message));
        }
        has_failure || is_news
    }

    pub(super) fn change_shortages<T>(&mut self, change: impl FnOnce(&mut Shortages) -> T) -> T {
        let before = self.shortages.clone();
        let outcome = change(&mut self.shortages);
        if self.shortages != before {
            self.instance_types.clear();
        }
        outcome
    }

    pub(super) fn count_failure(&mut self, claim: &NodeClaim) {
        self.reports.count(metrics::LAUNCH_FAILURES, claim.pool_name(), 1);
    }

    /// Ends a claim's launch for this invocation.
    pub(super) fn retry_after(&mut self, delay: SignedDuration) -> Stage {
        self.at_the_end.wake_after(Function::Provisioner, delay.unsigned_abs());
        Stage::Done
    }
}

/// Without a diagnosis, EC2 had none of some offerings and went on to the next.
fn refusal(claim: &NodeClaim, diagnosis: Option<&Diagnosis>, shortages: &[Shortage]) -> Entry {
    let why = match diagnosis {
        Some(it) => Why::new(it.kind.as_str(), &it.message),
        None => Why::new(FailureKind::InsufficientCapacity.as_str(), "the other choices are tried next"),
    };
    let rejected = first_few(shortages).map(|all| format!("Not available for now: {all}"));
    Entry { rejected: rejected.into_iter().collect(), ..Entry::new(Kind::LaunchFailed, claim).because(why) }
}
