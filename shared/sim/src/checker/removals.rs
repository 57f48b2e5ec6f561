//! Judges what Joiner does to nodes: taints, cordons, deletions and terminations.

use std::collections::BTreeSet;

use super::history::workload_pods;
use super::reasons::{Case, Reason};
use super::{Checker, DISRUPTED, SWEEP, Truth, known_to_all, object_if};
use crate::api::{Change, Object, Verb, text};
use crate::clock::{self, Time};
use crate::kubernetes::tolerates;
use crate::world::Caller;

/// A node counts as leaving from Joiner's taint until `TerminateInstances`.
pub(super) struct Leaving {
    /// When the invocation began that chose it.
    pub decided: Time,
    pub since: Time,
    /// Those that allowed it.
    pub reasons: Vec<Reason>,
    pub is_draining: bool,
}

fn taint_keys(node: Option<&Object>) -> BTreeSet<&str> {
    let keys = node.into_iter().flat_map(Object::taints).map(|taint| text(&taint["key"]));
    keys.filter(|key| !key.starts_with("node.kubernetes.io/")).collect()
}

impl Checker {
    pub(super) fn judge_node_write(&mut self, change: &Change, caller: Caller, truth: Truth) {
        self.last_write = clock::now();
        let (node, name) = (&change.object, change.object.name());
        let Some(id) = node.instance_id().filter(|id| self.machines.contains_key(*id)) else { return };
        let has_pods = workload_pods(name, truth).next().is_some();
        if has_pods && change.began(Object::is_cordoned) {
            self.breach(format_args!("{name} was cordoned while it ran workload pods"));
        }
        let (before, after) = (taint_keys(change.before.as_ref()), taint_keys(Some(node)));
        for key in after.difference(&before) {
            if *key == DISRUPTED {
                self.begin(id, "tainted", caller, truth);
            }
            if has_pods {
                self.machine(id).taints.insert((*key).to_owned(), caller.started);
            }
        }
        before.difference(&after).for_each(|key| self.untainted(id, key, truth));
        if change.verb == Verb::Delete {
            self.begin_drain(id, "deleted", caller, truth);
        }
    }

    pub(super) fn judge_claim_write(&mut self, change: &Change, caller: Caller, truth: Truth) {
        self.last_write = clock::now();
        match (change.verb, change.object.instance_id()) {
            (Verb::Create, _) => self.claim_created(&change.object, caller, truth),
            (Verb::Delete, Some(id)) if self.machines.contains_key(id) => {
                self.begin_drain(id, "deleted", caller, truth)
            }
            _ => {}
        }
    }

    pub fn terminating(&mut self, id: &str, caller: Caller, truth: Truth) {
        let instance = &truth.ec2.instances[id];
        self.touching(instance);
        if instance.is_warm() {
            self.ending_warm(id, truth);
        }
        if !instance.is_running() || !self.machines.contains_key(id) {
            return;
        }
        self.begin_drain(id, "terminated", caller, truth);
        let case = self.case(id, truth);
        if case.deadline(&case.reasons(caller)).is_none_or(|deadline| clock::now() < deadline) {
            let taint = serde_json::json!({"key": DISRUPTED, "effect": "NoSchedule"});
            let has_had_its_time = |pod: &Object| {
                clock::parse(text(&pod["metadata"]["deletionTimestamp"])).is_some_and(|end| end <= clock::now())
            };
            let pods = truth.api.pods_on(&instance.node_name());
            for pod in pods.filter(|pod| !pod.is_daemon() && !tolerates(pod, &taint) && !has_had_its_time(pod)) {
                self.breach(format_args!("{id} was terminated under the pod {}", pod.name()));
            }
        }
        self.machine(id).is_ended = true;
    }

    fn machine(&mut self, id: &str) -> &mut super::Machine {
        self.machines.get_mut(id).expect("the machine is known")
    }

    fn begin(&mut self, id: &str, action: &str, caller: Caller, truth: Truth) {
        let case = self.case(id, truth);
        if case.machine.leaving.is_some() || case.machine.is_ended {
            return;
        }
        let paced = case.paced_neighbours(caller) + 1;
        let verdicts =
            case.reasons_since(caller.started).into_iter().map(|it| (it, case.may_begin(it, paced, caller))).collect();
        let reasons = self.allowing(format_args!("{} was {action}", truth.ec2.instances[id].node_name()), verdicts);
        if reasons.iter().all(|reason| reason.is_paced()) {
            self.max_leaving = self.max_leaving.max(paced);
        }
        self.machine(id).leaving =
            Some(Leaving { decided: caller.started, since: clock::now(), reasons, is_draining: false });
    }

    /// The first step that takes pods away, or cannot be undone.
    pub(super) fn begin_drain(&mut self, id: &str, action: &str, caller: Caller, truth: Truth) {
        self.begin(id, action, caller, truth);
        let case = self.case(id, truth);
        let Some(leaving) = case.machine.leaving.as_ref().filter(|it| !it.is_draining && !it.reasons.is_empty()) else {
            return;
        };
        let verdicts = case.reasons(caller).into_iter().map(|it| (it, case.may_drain(it, leaving))).collect();
        self.allowing(format_args!("{} was {action}", truth.ec2.instances[id].node_name()), verdicts);
        self.machine(id).leaving.iter_mut().for_each(|leaving| leaving.is_draining = true);
    }

    fn untainted(&mut self, id: &str, key: &str, truth: Truth) {
        if key == DISRUPTED {
            self.machine(id).leaving = None;
        }
        let Some(decided) = self.machine(id).taints.remove(key) else { return };
        // Pods that came or went anywhere may have taken the room that the move had counted on.
        let pods_moved = self.machines.values().any(|it| it.pod_changes.last().is_some_and(|time| *time >= decided));
        if key != DISRUPTED || !(pods_moved || self.was_upset_since(decided.saturating_sub(3 * SWEEP), truth)) {
            let name = truth.ec2.instances[id].node_name();
            self.breach(format_args!("{name} stayed, and had the taint {key} over workload pods"));
        }
    }
}

impl Case<'_> {
    /// Those that it began to leave for and that may still hold, and any new ones.
    pub fn reasons(self, caller: Caller) -> Vec<Reason> {
        let mut reasons = self.reasons_since(known_to_all(caller, self.truth).saturating_sub(SWEEP));
        let first = self.machine.leaving.iter().flat_map(|leaving| &leaving.reasons);
        // A new reason that has a pace has not been checked against it.
        reasons.retain(|reason| first.clone().any(|it| it == reason) || !reason.keeps_to_budgets());
        // The drain's own evictions change whether a node is quiet or empty.
        reasons.extend(first.filter(|reason| **reason != Reason::Drifted));
        reasons.sort();
        reasons.dedup();
        reasons
    }

    /// How many others of its pool are leaving at a pace.
    fn paced_neighbours(self, caller: Caller) -> usize {
        let cases =
            self.checker.cases(self.truth).filter(|it| it.machine.leaving.is_some() && it.instance.is_running());
        cases
            .filter(|it| {
                it.machine.claim.pool == self.machine.claim.pool && it.reasons(caller).iter().all(|it| it.is_paced())
            })
            .count()
    }

    fn may_begin(self, reason: Reason, leaving: usize, caller: Caller) -> Result<(), String> {
        if !reason.is_paced() {
            return Ok(());
        }
        let since = caller.started;
        object_if(self.checker.is_crd_deleted.since(since).all(|it| *it), "a CRD is being deleted")?;
        object_if(reason.stops_in_a_pause() && self.is_paused(since), "disruption is paused")?;
        object_if(reason.stops_in_mass_failure() && self.is_in_mass_failure(since), "too many nodes are unhealthy")?;
        let is_released = reason == Reason::NoClaim && self.is_released();
        let mut shifts = self.checker.shifted_zone.since(known_to_all(caller, self.truth).saturating_sub(SWEEP));
        let is_shifted = shifts.all(|zone| *zone == Some(self.instance.zone.as_str()));
        object_if(reason.stops_in_mass_failure() && is_shifted && !is_released, "its zone is under a zonal shift")?;
        let is_unreadable = |pod: &Object| self.checker.pods[pod.uid()].unreadable.is_some_and(|time| time < since);
        let has_unreadable_pod = workload_pods(&self.instance.node_name(), self.truth).any(is_unreadable);
        object_if(has_unreadable_pod, "one of its pods cannot be read")?;
        object_if(
            reason == Reason::NoClaim && !is_released && self.is_held_by_breaker(),
            "too many nodes lost their claims",
        )?;
        let must_end = reason != Reason::Drifted && self.deadline(&[reason]).is_some();
        let is_protected = reason != Reason::Unhealthy && self.machine.is_protected.since(since).all(|it| *it);
        object_if(is_protected && !must_end, "the node has do-not-disrupt")?;

        let nodes = self.pool.nodes.since(since).copied().max().unwrap_or(0);
        // A deleted pool keeps the pace that it had.
        let specs = self.pool.specs_since(if self.machine.claim.lost_its_pool || self.pool.spec.latest().is_null() {
            Time::ZERO
        } else {
            since
        });
        let allowed = specs.map(|spec| reason.allowed(spec, nodes)).max().unwrap_or(0);
        object_if(leaving > allowed, format_args!("{leaving} nodes are leaving at once and the gate allows {allowed}"))
    }

    fn is_held_by_breaker(self) -> bool {
        let lost_with_it = self.checker.cases(self.truth).filter(|it| it.machine.claim.lost == self.machine.claim.lost);
        lost_with_it.filter(|it| it.machine.was_used && it.machine.leaving.is_none()).count() > 3
    }

    fn is_released(self) -> bool {
        self.machine.node.as_ref().is_some_and(|node| node.annotation("joiner/collect") == Some("true"))
    }

    /// No move drains a node under a pod that was protected before the taint.
    fn may_drain(self, reason: Reason, leaving: &Leaving) -> Result<(), String> {
        let has_deadline = self.deadline(&[reason]).is_some();
        let is_obstacle = |pod: &&Object| {
            let times = &self.checker.pods[pod.uid()];
            let is_protected = times.protected.is_some_and(|time| time <= leaving.decided) && !has_deadline;
            let is_unowned =
                pod.owners().is_empty() && !self.machine.is_forced && (reason == Reason::Drifted || !has_deadline);
            times.bound <= leaving.since
                && (is_protected || is_unowned)
                && (reason != Reason::Unhealthy || pod.is_ready())
        };
        match workload_pods(&self.instance.node_name(), self.truth).find(is_obstacle).filter(|_| reason.is_paced()) {
            Some(pod) => Err(format!("it has the protected pod {}", pod.name())),
            None => Ok(()),
        }
    }
}
