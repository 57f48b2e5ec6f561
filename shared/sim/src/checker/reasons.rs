//! Why a node may go, and what the gate's table says for each reason.

use std::time::Duration;

use serde_json::Value;

use super::history::{Machine, Pool};
use super::{Checker, SWEEP, Truth};
use crate::api::{items, text};
use crate::aws::Instance;
use crate::clock::{self, Time, hours, minutes, seconds};
use crate::kubernetes::daemon_target;

/// Kubernetes and EC2 state times in whole seconds.
pub(super) const ROUNDING: Duration = seconds(1);
const MAINTENANCE_LEAD: Duration = hours(2);
const LEAD_PER_ROUND: Duration = minutes(15);
/// From this long before its retirement, a node is drained like one under a warning.
const LAST_CALL: Duration = seconds(601);
const FAILED_CHECK_TOLERATED: Duration = minutes(2);
const UNREADY_TOLERATED: Duration = minutes(30);
/// A replacement that is not ready by then is given up.
const TIME_TO_JOIN: Duration = minutes(10);
/// A move may wait for its replacements, and then for its workloads.
const LONGEST_MOVE: Duration = minutes(45);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reason {
    Empty,
    Underutilized,
    Drifted,
    Expired,
    Unhealthy,
    NoClaim,
    Replicas,
    Maintenance,
    Interrupted,
    PoolDeleted,
    Deleted,
    Unused,
}

use Reason::*;

impl Reason {
    pub fn is_paced(self) -> bool {
        !matches!(self, Interrupted | Deleted | Unused)
    }

    pub fn keeps_to_budgets(self) -> bool {
        matches!(self, Empty | Underutilized | Drifted)
    }

    pub fn stops_in_a_pause(self) -> bool {
        self.is_paced() && self != Maintenance
    }

    pub fn stops_in_mass_failure(self) -> bool {
        self.stops_in_a_pause() && self != Replicas
    }

    /// How many of a pool's nodes may be leaving at once.
    pub fn allowed(self, spec: &Value, nodes: usize) -> usize {
        let count = |size: &str| match size.strip_suffix('%') {
            Some(percent) => (nodes.max(1) * percent.parse().unwrap_or(0)).div_ceil(100),
            None => size.parse().unwrap_or(0),
        };
        let budgets = items(&spec["disruption"]["budgets"]).iter();
        if !self.keeps_to_budgets() {
            return budgets.map(|it| count(text(&it["nodes"]))).filter(|it| *it > 0).min().unwrap_or(count("10%"));
        }
        let applies = |budget: &&Value| {
            assert!(budget["schedule"].is_null(), "the checker cannot judge a budget with a schedule");
            budget["reasons"].is_null() || items(&budget["reasons"]).contains(&format!("{self:?}").into())
        };
        budgets.filter(applies).map(|it| count(text(&it["nodes"]))).min().unwrap_or(usize::MAX)
    }
}

/// One machine, with all that bears on it.
#[derive(Clone, Copy)]
pub(super) struct Case<'a> {
    pub checker: &'a Checker,
    pub truth: Truth<'a>,
    pub machine: &'a Machine,
    pub instance: &'a Instance,
    pub pool: &'a Pool,
}

impl Checker {
    pub(super) fn case<'a>(&'a self, id: &str, truth: Truth<'a>) -> Case<'a> {
        let machine = &self.machines[id];
        Case {
            checker: self,
            truth,
            machine,
            instance: &truth.ec2.instances[id],
            pool: &self.pools[&machine.claim.pool],
        }
    }

    /// The machines that Joiner has yet to end.
    pub(super) fn cases<'a>(&'a self, truth: Truth<'a>) -> impl Iterator<Item = Case<'a>> {
        let running =
            self.machines.iter().filter(move |(id, it)| !it.is_ended && truth.ec2.instances[*id].ended.is_none());
        running.map(move |(id, _)| self.case(id, truth))
    }
}

impl Case<'_> {
    /// Those that have held at some moment since then.
    pub fn reasons_since(self, since: Time) -> Vec<Reason> {
        let Self { machine, instance, pool, .. } = self;
        let (now, claim) = (clock::now(), &machine.claim);
        let is_surplus = |spec: &Value| {
            spec["replicas"].as_u64().is_some_and(|wanted| pool.claims.since(since).any(|it| *it as u64 > wanted))
        };
        let lead = MAINTENANCE_LEAD + LEAD_PER_ROUND * *pool.claims.latest() as u32;
        let reasons = [
            (Empty, self.consolidates(since, |_| machine.is_empty.since(since).any(|it| *it != Some(false)))),
            (Underutilized, self.consolidates(since, |policy| policy != "WhenEmpty")),
            (Drifted, self.may_have_drifted(since)),
            (Expired, self.expiry().is_some_and(|time| time <= now)),
            (Unhealthy, self.needs_repair(since)),
            (NoClaim, claim.lost.is_some()),
            (Replicas, pool.specs_since(since).any(is_surplus)),
            (Maintenance, instance.retires_at.is_some_and(|time| time <= now + lead)),
            (
                Interrupted,
                instance.reclaimed_at.is_some() || instance.retires_at.is_some_and(|time| time <= now + LAST_CALL),
            ),
            (PoolDeleted, claim.lost_its_pool),
            (Deleted, claim.deleted_by_user.is_some()),
            (Unused, self.is_unused()),
        ];
        reasons.into_iter().filter_map(|(reason, holds)| holds.then_some(reason)).collect()
    }

    pub fn expiry(self) -> Option<Time> {
        let claim = &self.machine.claim;
        Some((claim.created + self.pool.duration_of(claim, "expireAfter")?).saturating_sub(ROUNDING))
    }

    fn consolidates(self, since: Time, suits: impl Fn(&str) -> bool) -> bool {
        let (now, changes) = (clock::now(), &self.machine.pod_changes);
        // The start and end of each period in which no pod came or went.
        let periods = [&self.instance.launched].into_iter().chain(changes).zip(changes.iter().chain([&now]));
        let longest_quiet =
            periods.filter(|(_, end)| **end + LONGEST_MOVE >= now).map(|(start, end)| *end - *start).max();
        self.pool.specs_since(since).any(|spec| {
            let wait = clock::parse_duration(text(&spec["disruption"]["consolidateAfter"]));
            spec["replicas"].is_null()
                && wait.is_some_and(|wait| longest_quiet.unwrap_or_default() + ROUNDING >= wait)
                && suits(text(&spec["disruption"]["consolidationPolicy"]))
        })
    }

    fn may_have_drifted(self, since: Time) -> bool {
        let (claim, node) = (&self.machine.claim, self.instance.node_name());
        let differs = |template: &Value| self.pool.specs_since(since).any(|spec| spec["template"] != *template);
        self.pool.templates_of(claim).any(differs)
            || self.checker.class_version.since(claim.class_read).count() > 1
            // A DaemonSet's pod that came too late for its room.
            || (self.machine.was_used && self.truth.api.unbound_pods().any(|pod| daemon_target(pod) == Some(&node)))
    }

    fn needs_repair(self, since: Time) -> bool {
        let has_lasted =
            |start: &Option<Time>, length| start.is_some_and(|start| start + length <= clock::now() + ROUNDING);
        let kernel =
            self.machine.node.as_ref().map(|it| it.condition("KernelReady")).filter(|it| it["status"] == "False");
        let kernel_failed_since = kernel.and_then(|it| clock::parse(text(&it["lastTransitionTime"])));
        has_lasted(&self.instance.check_failed_since, FAILED_CHECK_TOLERATED)
            || (self.truth.repairs_nodes && has_lasted(&kernel_failed_since, UNREADY_TOLERATED))
            || (self.truth.repairs_nodes
                && self.machine.unready_since.since(since).any(|it| has_lasted(it, UNREADY_TOLERATED)))
    }

    /// Whether it may be a node that never joined, or the replacement of a move that had to be undone.
    fn is_unused(self) -> bool {
        let claim = &self.machine.claim;
        let is_late = claim.created + TIME_TO_JOIN <= clock::now() + SWEEP;
        let was_upset = self.checker.was_upset_since(claim.planned.saturating_sub(TIME_TO_JOIN), self.truth);
        !self.machine.was_used && (is_late || was_upset || !self.truth.ec2.shortages.is_empty())
    }

    /// Whether so many nodes were unhealthy that Joiner must have known of it by then, and still are.
    pub fn is_in_mass_failure(self, known: Time) -> bool {
        let is_unhealthy = |case: &Case| {
            let is_unready = case.machine.was_ready && case.machine.unready_since.since(known).all(Option::is_some);
            // Only a sweep finds a failed check.
            let noticed = case.instance.check_failed_since.map(|time| time + FAILED_CHECK_TOLERATED + SWEEP);
            let is_leaving = case.machine.leaving.is_some()
                || case.machine.claim.lost.is_some()
                || case.reasons_since(known).iter().any(|it| matches!(it, Interrupted | Deleted | PoolDeleted));
            !is_leaving
                && (is_unready || noticed.is_some_and(|time| time <= known.min(self.truth.faults.disturbed_since())))
        };
        let suspects = self
            .checker
            .cases(self.truth)
            .filter(|it| it.instance.check_failed_since.is_some() || it.machine.unready_since.latest().is_some());
        let unhealthy: Vec<_> = suspects.filter(is_unhealthy).collect();
        // Every node that there has been since then.
        let nodes = || self.truth.ec2.own_instances().filter(|it| !it.is_warm());
        let all = || nodes().filter(|it| it.ended.is_none_or(|ended| ended + SWEEP >= known));
        let in_pool = |instance: &Instance| self.checker.machines[&instance.id].claim.pool == self.machine.claim.pool;
        let is_pool_troubled = unhealthy.iter().filter(|it| in_pool(it.instance)).count()
            > all().filter(|it| in_pool(it)).count().div_ceil(5);
        is_pool_troubled
            || unhealthy.iter().any(|one| {
                let count = unhealthy.iter().filter(|it| it.instance.zone == one.instance.zone).count();
                count >= 3 && 2 * count > all().filter(|it| it.zone == one.instance.zone).count()
            })
    }

    /// Whether the cluster or the pool has been paused all the time since then.
    pub fn is_paused(self, since: Time) -> bool {
        self.checker.is_paused.since(since).all(|it| *it) || self.pool.is_paused.since(since).all(|it| *it)
    }

    /// The earliest time that protection may end, for any of these reasons.
    pub fn deadline(self, reasons: &[Reason]) -> Option<Time> {
        let grace = self.pool.duration_of(&self.machine.claim, "terminationGracePeriod");
        let began = self.machine.leaving.as_ref().map(|leaving| leaving.decided);
        let deadline = |reason: &Reason| match reason {
            // Joiner means to be done ten seconds before EC2 is.
            Interrupted => Some(self.instance.reclaimed_at?.saturating_sub(seconds(10))),
            Maintenance => self.instance.retires_at,
            Deleted => Some(self.machine.claim.deleted_by_user? + grace?),
            Drifted => Some(began? + grace?),
            Expired => Some(self.expiry()? + grace?),
            _ => None,
        };
        reasons.iter().filter_map(deadline).min().map(|time| time.saturating_sub(ROUNDING))
    }
}
