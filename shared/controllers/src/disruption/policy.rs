//! Each NodePool's disruption settings, parsed from its spec and annotations.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::condition::READY;
use joiner_core::api::{EC2NodeClass, Event, NodePool};
use joiner_core::records::pool_backoff::pause;
use joiner_core::requirements::Requirements;
use joiner_core::{duration, keys, schedule};

use super::Facts;

/// More than spot prices drift in a day, so that their noise moves nothing.
const DEFAULT_MIN_SAVING: Saving = Saving::Share(0.05);
/// About 15 cents a month.
const DEFAULT_MIN_SAVING_PER_POD: f64 = 0.0002;
/// About what a pod takes to stop, start and warm up again.
const DEFAULT_EVICTION_COST: SignedDuration = SignedDuration::from_mins(5);

pub(super) type Pools<'a> = BTreeMap<&'a str, Pool<'a>>;

pub(super) struct Pool<'a> {
    pub object: &'a NodePool,
    pub class: Option<&'a EC2NodeClass>,
    pub hash: String,
    pub class_hash: Option<String>,
    /// `None` if the pool's requirements cannot be read.
    pub requirements: Option<Requirements>,
    /// Why the pool could launch no replacement.
    pub fault: Option<String>,
    /// Why the pool's launches are paused. Its nodes can still be removed.
    pub pause: Option<String>,
    pub consolidation: Consolidation,
    /// `None` means `Never`.
    pub consolidate_after: Option<SignedDuration>,
    pub min_saving: Saving,
    /// Dollars an hour for a pod of ordinary cost.
    pub min_saving_per_pod: f64,
    /// The work that an evicted pod loses. With zero, no move has to repay its cost.
    pub eviction_cost: SignedDuration,
    /// The fewest nodes that it keeps now. `None` if that cannot be read.
    pub minimum: Option<usize>,
    pub surges: bool,
    pub terminates_first: bool,
    pub warnings: Vec<Event>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Consolidation {
    WhenEmpty,
    WhenEmptyOrUnderutilized,
    Balanced,
}

#[derive(Clone, Copy)]
pub(super) enum Saving {
    /// A share of the price of the nodes that a move removes.
    Share(f64),
    DollarsAnHour(f64),
}

pub(super) fn pools(facts: Facts<'_>, now: Timestamp) -> Pools<'_> {
    let ours = facts.snapshot.pools.iter().filter(|pool| pool.spec.template.spec.node_class_ref.is_ec2());
    ours.map(|pool| (pool.name(), Pool::new(pool, facts, now))).collect()
}

impl<'a> Pool<'a> {
    fn new(object: &'a NodePool, facts: Facts<'a>, now: Timestamp) -> Self {
        let (disruption, template) = (&object.spec.disruption, &object.spec.template.spec);
        let class = facts.snapshot.classes.iter().find(|class| class.name() == template.node_class_ref.name);
        let consolidation = match disruption.consolidation_policy.as_deref() {
            None | Some("WhenEmptyOrUnderutilized") => Ok(Consolidation::WhenEmptyOrUnderutilized),
            Some("WhenEmpty") => Ok(Consolidation::WhenEmpty),
            Some("Balanced") => Ok(Consolidation::Balanced),
            Some(other) => Err(format!("its consolidationPolicy {other:?} is unknown")),
        };
        let mut choices = Choices { pool: object, warnings: Vec::new() };
        let saving =
            choices.read(keys::MIN_SAVING, "a percentage such as 5%, or dollars an hour such as 0.01", Saving::parse);
        let per_pod = choices.read(keys::MIN_SAVING_PER_POD, "dollars an hour such as 0.0002", amount);
        let eviction_cost = choices.read(keys::EVICTION_COST, "a duration such as 5m", |text| {
            duration::parse(text).ok().filter(|time| !time.is_negative())
        });
        // The budgets and the planner read these themselves. Reading them here only produces the warning for a bad value.
        choices.is_on(keys::EXPIRY_RESPECTS_BUDGETS);
        choices.read(keys::SPREAD_REPLICAS, "preferred, strict or off", joiner_planner::ReplicaSpread::parse);
        choices.read(keys::MAX_SPOT_POOL_SHARE, "a percentage such as 50%", joiner_planner::parse_share);
        let minimum = schedule::min_nodes(object, now);
        if let Err(fault) = &minimum {
            let message = format!("No node is added for its minimum, and consolidation removes none: {fault}");
            choices.warnings.push(Event::warning(object, "InvalidAnnotation", message));
        }
        Self {
            minimum: minimum.ok(),
            object,
            class,
            hash: object.drift_hash(),
            class_hash: class.map(EC2NodeClass::drift_hash),
            requirements: Requirements::from_specs(&template.requirements).ok(),
            fault: fault(object, facts).or(consolidation.clone().err()),
            pause: pause(object, now),
            consolidation: consolidation.unwrap_or(Consolidation::WhenEmpty),
            consolidate_after: consolidate_after(object),
            min_saving: saving.unwrap_or(DEFAULT_MIN_SAVING),
            min_saving_per_pod: per_pod.unwrap_or(DEFAULT_MIN_SAVING_PER_POD),
            eviction_cost: eviction_cost.unwrap_or(DEFAULT_EVICTION_COST),
            surges: choices.is_on(keys::SURGE_SINGLE_REPLICAS),
            terminates_first: choices.is_on(keys::TERMINATE_FIRST),
            warnings: choices.warnings,
        }
    }

    pub fn name(&self) -> &'a str {
        self.object.name()
    }

    pub fn waits_for_quiet(&self) -> bool {
        self.consolidate_after.is_some_and(|wait| !wait.is_zero())
    }

    pub fn is_static(&self) -> bool {
        self.object.spec.replicas.is_some()
    }
}

/// Whether any pool has a use for the times at which pods left their nodes.
pub fn needs_pod_history(pools: &[NodePool]) -> bool {
    pools.iter().any(|pool| consolidate_after(pool).is_some_and(|wait| !wait.is_zero()))
}

fn consolidate_after(pool: &NodePool) -> Option<SignedDuration> {
    let wait = duration::parse_or_never(pool.spec.disruption.consolidate_after.as_deref().unwrap_or("0s"));
    wait.ok().flatten().filter(|_| pool.spec.replicas.is_none())
}

fn fault(pool: &NodePool, facts: Facts) -> Option<String> {
    let class = &pool.spec.template.spec.node_class_ref.name;
    if pool.is_deleting() {
        Some("it is being deleted".into())
    } else if let Err(fault) = pool.validate() {
        Some(fault.to_string())
    } else if let Some(unready) = pool.condition(READY).filter(|ready| ready.is_false()) {
        Some(format!("it is not ready: {}", unready.message))
    } else if facts.market.types(class).is_none_or(<[_]>::is_empty) {
        Some(format!("its EC2NodeClass {class:?} is missing or not ready"))
    } else {
        joiner_planner::overhead_price(pool).err()
    }
}

impl Saving {
    fn parse(text: &str) -> Option<Self> {
        match text.strip_suffix('%') {
            Some(percent) => amount(percent.trim()).filter(|it| *it <= 100.0).map(|it| Self::Share(it / 100.0)),
            None => amount(text).map(Self::DollarsAnHour),
        }
    }
}

fn amount(text: &str) -> Option<f64> {
    text.trim_start_matches('$').parse().ok().filter(|amount: &f64| amount.is_finite() && *amount >= 0.0)
}

/// Reads a pool's annotations. An invalid value leaves the default, and gives a warning.
struct Choices<'a> {
    pool: &'a NodePool,
    warnings: Vec<Event>,
}

impl Choices<'_> {
    fn read<T>(&mut self, key: &str, wanted: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        let text = self.pool.annotation(key)?;
        let value = parse(text.trim());
        self.warnings.extend(value.is_none().then(|| Event::invalid_annotation(self.pool, key, text, wanted)));
        value
    }

    fn is_on(&mut self, key: &str) -> bool {
        self.read(key, "true or false", |text| text.to_ascii_lowercase().parse().ok()).unwrap_or(false)
    }
}
