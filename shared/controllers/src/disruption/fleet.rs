//! Builds a [`Candidate`] for each of Joiner's claims, with everything that bears on its removal.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use joiner_core::api::annotations::DO_NOT_DISRUPT;
use joiner_core::api::{ClassKind, Event, EventType, NodeClaim, taints};
use joiner_core::catalog::CapacityType;
use joiner_core::journal::{Entry, Kind, Why};
use joiner_core::leaving::Leaving;
use joiner_core::machine::Machines;
use joiner_core::reason::{Pace, Protection};
use joiner_core::records::moves::{MoveRecord, began_after_deletion};
use joiner_core::resources::{ACCELERATORS, CPU, MEMORY, Resources};
use joiner_core::snapshot::{NodeRecord, PodId, PodRecord, Snapshot};
use joiner_core::{devices, labels};

use super::policy::{Pool, Pools};
use super::{Blocked, Cause, Facts, Reason};
use crate::effect::Effect;
use crate::gate::PodObstacles;

pub(super) struct Candidate<'a> {
    pub stored: &'a NodeClaim,
    /// The claim with this pass's upkeep applied.
    pub claim: Cow<'a, NodeClaim>,
    pub node: Option<&'a NodeRecord>,
    pub pool: Option<&'a Pool<'a>>,
    pub record: Option<MoveRecord>,
    /// The unfinished pods that are bound to the node.
    pub pods: Vec<(PodId, &'a PodRecord)>,
    /// Dollars an hour, with its extras and its pool's own cost for each node.
    pub price: Option<f64>,
    /// The part of that which is for volumes, an address and CPU credits.
    pub extras: f64,
    /// The positive disruption costs of its reschedulable pods, summed.
    pub cost: f64,
    pub obstacles: PodObstacles,
    pub leaving: Option<Leaving>,
}

pub(super) fn survey<'a>(facts: Facts<'a>, pools: &'a Pools<'a>, now: Timestamp) -> Vec<Candidate<'a>> {
    let snapshot = facts.snapshot;
    let machines = Machines::pair(&snapshot.claims, &snapshot.nodes);
    let mut pods: HashMap<&str, Vec<_>> = HashMap::new();
    for (id, pod) in snapshot.pods().filter(|(_, pod)| !pod.is_terminal) {
        if let Some(node) = &pod.node {
            pods.entry(node).or_default().push((id, pod));
        }
    }
    let mut blockers = Blockers { snapshot, now, refusals: HashMap::new() };
    let candidate = |claim: &'a NodeClaim| {
        let node = machines.node_of(claim);
        let pods = node.and_then(|node| pods.remove(node.name.as_str())).unwrap_or_default();
        let pool = claim.pool_name().and_then(|name| pools.get(name));
        let overhead = pool.and_then(|pool| joiner_planner::overhead_price(pool.object).ok()).unwrap_or_default();
        let costs = pods.iter().filter(|(_, pod)| pod.is_reschedulable).map(|(_, pod)| pod.disruption_cost.max(0.0));
        let extras = facts.market.instance_type(claim).map_or(0.0, |it| {
            it.extras.fixed_for(node.map_or(&claim.status.capacity, |node| &node.capacity))
                + it.extras.credits_for(pods.iter().map(|(_, pod)| pod.requests().get(CPU).as_f64()).sum())
        });
        Candidate {
            stored: claim,
            claim: Cow::Borrowed(claim),
            node,
            pool,
            record: MoveRecord::of(claim),
            price: facts.market.price_of(claim).map(|price| price + extras + overhead),
            extras,
            cost: costs.map(f64::from).sum(),
            obstacles: blockers.among(&pods),
            leaving: snapshot.leaving(Some(claim), node),
            pods,
        }
    };
    snapshot.claims.iter().filter(|claim| claim.is_managed()).map(candidate).collect()
}

/// Each obstacle of each pod, where [`Candidate::obstacles`] has only the first.
pub(super) fn obstacles_by_pod<'a>(
    candidate: &Candidate<'a>,
    snapshot: &'a Snapshot,
    now: Timestamp,
) -> Vec<(&'a PodRecord, PodObstacles)> {
    let (mut blockers, mut all) = (Blockers { snapshot, now, refusals: HashMap::new() }, Vec::new());
    for &(_, pod) in &candidate.pods {
        let ready = |blocked: &Option<Blocked>| blocked.clone().filter(|_| !pod.is_unready);
        let by_budget = pod.is_evictable.then(|| blockers.budget_against(pod)).flatten();
        for any in [protection(pod, now), by_budget].into_iter().filter(Option::is_some) {
            all.push((pod, PodObstacles { ready: ready(&any), any, unowned: None }));
        }
        let unowned = without_owner([pod].into_iter());
        all.extend(unowned.is_some().then(|| (pod, PodObstacles { ready: ready(&unowned), any: None, unowned })));
    }
    all
}

fn protection(pod: &PodRecord, now: Timestamp) -> Option<Blocked> {
    pod.is_protected(now)
        .then(|| Cause::Protected.because(format!("Pod has {DO_NOT_DISRUPT:?} annotation: {}", pod.full_name())))
}

/// The nodes of Joiner's that lost their claims while they were leaving.
pub(super) fn tainted_without_claim(snapshot: &Snapshot) -> Vec<&NodeRecord> {
    let machines = Machines::pair(&snapshot.claims, &snapshot.nodes);
    let tainted = snapshot.nodes.iter().filter(|node| node.has_taint(taints::DISRUPTED));
    let machine = |node: &NodeRecord| machines.get(node.provider_id.as_deref()?);
    let unclaimed = tainted.filter(|node| machine(node).is_some_and(|machine| machine.claims.is_empty()));
    unclaimed.filter(|node| node.labels.contains_key(ClassKind::served().key)).collect()
}

struct Blockers<'a> {
    snapshot: &'a Snapshot,
    now: Timestamp,
    /// Cached, since pods with the same namespace and labels are under the same PodDisruptionBudgets.
    refusals: HashMap<(usize, usize, bool, bool), Vec<&'a str>>,
}

impl<'a> Blockers<'a> {
    fn among(&mut self, pods: &[(PodId, &'a PodRecord)]) -> PodObstacles {
        let all = || pods.iter().map(|(_, pod)| *pod);
        let ready = || all().filter(|pod| !pod.is_unready);
        let (any, unowned) = (self.refusal(all()), without_owner(all()));
        let is_clear = any.is_none() && unowned.is_none();
        let ready = if is_clear { None } else { self.refusal(ready()).or_else(|| without_owner(ready())) };
        PodObstacles { any, unowned, ready }
    }

    fn refusal(&mut self, pods: impl Iterator<Item = &'a PodRecord> + Clone) -> Option<Blocked> {
        if let Some(blocked) = pods.clone().find_map(|pod| protection(pod, self.now)) {
            return Some(blocked);
        }
        if let Some(budget) = self.snapshot.budgets.exceeded_by(pods.clone().filter(|pod| pod.stops_with_its_node())) {
            let message =
                format!("Pods that tolerate the drain's taint would stop together, and {budget} allows fewer");
            return Some(Cause::PodDisruptionBudget.because(message));
        }
        pods.filter(|pod| pod.is_evictable).find_map(|pod| self.budget_against(pod))
    }

    fn budget_against(&mut self, pod: &'a PodRecord) -> Option<Blocked> {
        let namespace = &pod.namespace;
        if self.snapshot.doubts.namespaces.contains(&**namespace) {
            return Some(Cause::Unreadable.because(format!("A PodDisruptionBudget in {namespace} cannot be read")));
        }
        let key = (Arc::as_ptr(namespace).addr(), Arc::as_ptr(&pod.labels).addr(), pod.is_unready, pod.is_pending);
        let cause = match &self.refusals.entry(key).or_insert_with(|| self.snapshot.budgets.refusing(pod))[..] {
            [] => return None,
            [only] => format!("{namespace}/{only} allows none now"),
            several => format!("a pod in {namespace} is under several, {}", several.join(" and ")),
        };
        Some(Cause::PodDisruptionBudget.because(format!("Pdb prevents pod evictions: {cause}")))
    }
}

fn without_owner<'a>(mut pods: impl Iterator<Item = &'a PodRecord>) -> Option<Blocked> {
    let name = pods.find(|pod| pod.is_unowned && pod.is_reschedulable)?.full_name();
    Some(Cause::NoOwner.because(format!(
        "Pod {name} has no owner, so it would not come back. Annotate it with {DO_NOT_DISRUPT}=false to let it go"
    )))
}

impl<'a> Candidate<'a> {
    /// The claim's name.
    pub fn name(&self) -> &'a str {
        self.stored.name()
    }

    pub fn node_name(&self) -> &'a str {
        self.node.map_or(self.name(), |node| &node.name)
    }

    pub fn is_leaving(&self) -> bool {
        self.leaving.is_some_and(|leaving| leaving.is_started)
    }

    /// How much of its node's CPU, memory and accelerators these requests are.
    pub fn shares(&self, requests: &Resources) -> [f64; 3] {
        let of = |name| {
            let whole = self.node.map_or(0.0, |node| node.allocatable.get(name).as_f64());
            if whole > 0.0 { requests.get(name).as_f64() / whole } else { 0.0 }
        };
        let claimed = self.node.map_or(0.0, |node| devices::share_of(requests, &node.allocatable));
        [of(CPU), of(MEMORY), ACCELERATORS.map(of).into_iter().fold(claimed, f64::max)]
    }

    /// Whether a move is draining it, and can still be undone.
    pub fn is_reversible(&self) -> bool {
        let can_be_kept = |record| !self.stored.is_deleting() || began_after_deletion(self.stored, record);
        self.stored.draining_since().is_some()
            && self.record.as_ref().is_some_and(can_be_kept)
            && self.leaving.is_some_and(|it| it.reason.rule().pace != Pace::Unlimited)
            && self.reschedulable().any(|(_, pod)| pod.is_evictable)
    }

    pub fn is_tainted(&self) -> bool {
        self.node.is_some_and(|node| node.has_taint(taints::DISRUPTED))
    }

    /// Empty by Karpenter's definition, so the node may still have pods that cost nothing to disturb.
    pub fn is_empty(&self) -> bool {
        self.cost <= 0.0
    }

    pub fn has_pods_to_move(&self) -> bool {
        self.reschedulable().next().is_some()
    }

    pub fn is_spot(&self) -> bool {
        self.claim.label(labels::CAPACITY_TYPE) == Some(CapacityType::Spot.as_str())
    }

    pub fn is_static(&self) -> bool {
        self.pool.is_some_and(|pool| pool.is_static() && !pool.object.is_deleting())
    }

    pub fn reschedulable(&self) -> impl Iterator<Item = (PodId, &'a PodRecord)> {
        self.pods.iter().copied().filter(|(_, pod)| pod.is_reschedulable)
    }

    /// The pods that need room before a move may drain the node. Pods that only the node's deadline will remove are
    /// given room nearer to that deadline.
    pub fn pods_to_move(&self, reason: Reason, snapshot: &Snapshot, now: Timestamp) -> Vec<PodId> {
        let moves = |pod: &PodRecord| match reason.rule().protection {
            Protection::Always | Protection::WhileReady => true,
            _ => self.obstacles.any.is_none() || !snapshot.is_pinned(pod, now),
        };
        self.reschedulable().filter(|(_, pod)| moves(pod)).map(|(id, _)| id).collect()
    }

    /// Writes the claim with this pass's upkeep and the given change.
    pub fn update(&self, reason: &'static str, change: impl FnOnce(&mut NodeClaim)) -> Vec<Effect> {
        let mut after = self.claim.clone().into_owned();
        change(&mut after);
        Effect::update_claim(self.stored, &after, reason)
    }

    /// An entry with the node's workload pods.
    pub fn entry(&self, kind: Kind, why: Why) -> Entry {
        Entry::new(kind, self.stored).because(why).with_pods(self.reschedulable().map(|(_, pod)| pod))
    }

    /// The same event for the node and for its claim.
    pub fn events(&self, type_: EventType, reason: &str, message: &str) -> impl Iterator<Item = Event> + use<> {
        let on_claim = Event { type_, ..Event::normal(self.stored, reason, message) };
        let on_node = self.node.map(|node| Event { object: node.reference(), ..on_claim.clone() });
        on_node.into_iter().chain([on_claim])
    }
}
