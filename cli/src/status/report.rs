//! What `joiner status` says, in the shape of its JSON.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use joiner_cluster::Heartbeat;
use joiner_controllers::disruption::{self, REMOVAL_BLOCKED};
use joiner_core::api::annotations::TERMINATION_TIMESTAMP;
use joiner_core::api::condition::{
    DRAINED, INITIALIZED, INSTANCE_TERMINATING, LAUNCHES_FAILING, READY, UNMATCHED_VALUES, VOLUMES_DETACHED,
};
use joiner_core::api::{ClassKind, NodeClaim, NodePool};
use joiner_core::catalog::{CapacityType, Catalog};
use joiner_core::function::Function;
use joiner_core::machine::Machines;
use joiner_core::metrics::is_late;
use joiner_core::quantity::Quantity;
use joiner_core::resources::{CPU, MEMORY, NODES, PODS, Resources};
use joiner_core::snapshot::{Controls, NodeRecord, Snapshot};
use joiner_core::{keys, labels};
use joiner_planner::{Exposure, Market, Plan};
use serde::Serialize;

use super::progress::{self, Move, Roll};
use crate::cluster_wide::ClusterWide;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Report {
    pub node_pools: Vec<Pool>,
    pub nodes: Vec<Machine>,
    /// Nodes that belong to no NodePool.
    pub other_nodes: usize,
    pub price_per_hour: f64,
    /// With volumes, addresses and CPU credits.
    pub total_price_per_hour: f64,
    pub prices_are_estimates: bool,
    /// How much of all these nodes their pods request.
    pub cpu_share: Option<f64>,
    pub memory_share: Option<f64>,
    pub exposure: Exposure,
    #[serde(flatten)]
    pub wide: ClusterWide,
    pub moves: Vec<Move>,
    pub rolls: Vec<Roll>,
    pub pending_pods: Vec<PendingPod>,
    pub drains: Vec<Drain>,
    /// Whether the whole cluster is paused.
    pub paused: bool,
    pub blocked: Vec<Removal>,
    pub functions: Vec<Sweep>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Pool {
    pub name: String,
    pub ready: bool,
    pub message: Option<String>,
    pub launches_failing: Option<LaunchFailure>,
    pub unmatched_values: Option<String>,
    pub paused: bool,
    pub usage: Resources,
    pub limits: Resources,
    pub price_per_hour: f64,
}

#[derive(Serialize)]
pub(crate) struct LaunchFailure {
    pub reason: String,
    pub message: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Machine {
    pub node: Option<String>,
    pub node_claim: Option<String>,
    pub node_pool: Option<String>,
    pub instance_type: Option<String>,
    pub zone: Option<String>,
    pub capacity_type: Option<String>,
    pub state: &'static str,
    /// Why it has drifted, if it has.
    pub drift: Option<String>,
    pub pods: usize,
    /// How much of it its pods request. `None` until it has a Node.
    pub cpu_share: Option<f64>,
    pub memory_share: Option<f64>,
    pub price_per_hour: Option<f64>,
    pub created: Option<Timestamp>,
}

#[derive(Serialize)]
pub(crate) struct PendingPod {
    pub pod: String,
    pub created: Option<Timestamp>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Drain {
    pub node: Option<String>,
    pub node_claim: Option<String>,
    pub reason: Option<String>,
    pub since: Option<Timestamp>,
    pub deadline: Option<Timestamp>,
    pub waiting_for: String,
}

/// A node that must go, and that the gate blocks.
#[derive(Serialize)]
pub(crate) struct Removal {
    pub node: String,
    pub cause: String,
    pub since: Option<Timestamp>,
    pub message: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Sweep {
    pub name: &'static str,
    pub last_ran: Option<Timestamp>,
    pub late: bool,
    pub mode: Option<String>,
    pub outcome: Option<String>,
    pub error: Option<String>,
}

/// A claim and its node. Either may be missing.
#[derive(Clone, Copy)]
struct Pair<'a> {
    claim: Option<&'a NodeClaim>,
    node: Option<&'a NodeRecord>,
    is_leaving: bool,
}

impl Report {
    pub(crate) fn new(
        snapshot: &Snapshot,
        catalog: &Catalog,
        heartbeats: &BTreeMap<String, Heartbeat>,
        notes: Vec<String>,
        now: Timestamp,
    ) -> Self {
        let pairs = pairs(snapshot);
        let mut requests: HashMap<&str, Resources> = HashMap::new();
        for (node, pod) in
            snapshot.pods.iter().filter(|pod| !pod.is_terminal).filter_map(|pod| Some((pod.node.as_deref()?, pod)))
        {
            *requests.entry(node).or_default() += pod.requests();
        }
        let nodes: Vec<_> = pairs.iter().map(|pair| pair.machine(catalog, &requests)).collect();
        let [cpu_share, memory_share] = shares(pairs.iter().filter_map(|pair| pair.node), &requests);
        let pending = snapshot.pods.iter().filter(|pod| pod.is_provisionable && !pod.is_terminating);
        Self {
            node_pools: snapshot.pools.iter().map(|it| pool(it, &pairs, &nodes)).collect(),
            other_nodes: snapshot.nodes.len() - pairs.iter().filter(|pair| pair.node.is_some()).count(),
            price_per_hour: price(&nodes),
            total_price_per_hour: price(&nodes) + extras(snapshot, catalog, &pairs, &requests),
            cpu_share,
            memory_share,
            wide: ClusterWide::of(snapshot, &market(snapshot, catalog, now), &[], now),
            moves: progress::moves(snapshot),
            rolls: progress::rolls(snapshot),
            exposure: Exposure::of(snapshot, &Plan::default()),
            prices_are_estimates: catalog.prices_are_estimates(),
            nodes,
            pending_pods: pending.map(|pod| PendingPod { pod: pod.full_name(), created: pod.created }).collect(),
            drains: pairs.iter().filter(|pair| pair.is_leaving).map(Pair::drain).collect(),
            paused: snapshot.controls.is_paused,
            blocked: pairs.iter().filter_map(Pair::blocked).collect(),
            functions: Function::ALL.map(|it| sweep(it.name(), heartbeats.get(it.name()), now)).into(),
            notes,
        }
    }
}

impl Machine {
    /// In the JSON a drifted node that works stays `Ready`, since programs wait for that.
    pub(crate) fn shown_state(&self) -> &'static str {
        if self.state == "Ready" && self.drift.is_some() { "Drifted" } else { self.state }
    }
}

/// Only limits and commitments need its prices, and it takes a moment to make.
fn market(snapshot: &Snapshot, catalog: &Catalog, now: Timestamp) -> Market {
    if !snapshot.limits.is_set() && snapshot.commitments.all.is_empty() {
        return Market::default();
    }
    let types =
        catalog.resolve(&Default::default(), &Default::default(), &Default::default(), &Default::default(), now);
    Market::new([(String::new(), types)].into())
}

fn pairs(snapshot: &Snapshot) -> Vec<Pair<'_>> {
    let machines = Machines::pair(&snapshot.claims, &snapshot.nodes);
    let is_paired = |node| machines.claim_of(node).and_then(|claim| machines.node_of(claim)).is_some();
    let claimless =
        snapshot.nodes.iter().filter(|node| node.labels.contains_key(labels::NODE_POOL) && !is_paired(*node));
    let claimed = snapshot.claims.iter().map(|claim| Pair::new(snapshot, Some(claim), machines.node_of(claim)));
    claimed.chain(claimless.map(|node| Pair::new(snapshot, None, Some(node)))).collect()
}

fn price<'a>(machines: impl IntoIterator<Item = &'a Machine>) -> f64 {
    machines.into_iter().filter_map(|machine| machine.price_per_hour).fold(0.0, |total, price| total + price)
}

/// Of CPU and of memory.
fn shares<'a>(
    nodes: impl Iterator<Item = &'a NodeRecord> + Clone,
    requests: &HashMap<&str, Resources>,
) -> [Option<f64>; 2] {
    [CPU, MEMORY].map(|name| {
        let whole: f64 = nodes.clone().map(|node| node.allocatable.get(name).as_f64()).sum();
        let part = nodes
            .clone()
            .filter_map(|node| requests.get(node.name.as_str()))
            .fold(0.0, |sum, it| sum + it.get(name).as_f64());
        (whole > 0.0).then(|| part / whole)
    })
}

fn extras(snapshot: &Snapshot, catalog: &Catalog, pairs: &[Pair], requests: &HashMap<&str, Resources>) -> f64 {
    let of_node = |pair: &Pair| {
        let class = snapshot.classes.iter().find(|class| pair.label(ClassKind::served().key) == Some(class.name()))?;
        let extras = catalog.extras(pair.label(labels::INSTANCE_TYPE)?, class)?;
        let requests = pair.node.and_then(|node| requests.get(node.name.as_str()));
        let capacity = pair.node.map(|node| &node.capacity).or(pair.claim.map(|claim| &claim.status.capacity))?;
        Some(extras.fixed_for(capacity) + extras.credits_for(requests.map_or(0.0, |it| it.get(CPU).as_f64())))
    };
    pairs.iter().filter_map(of_node).sum()
}

fn pool(pool: &NodePool, pairs: &[Pair], machines: &[Machine]) -> Pool {
    let (mut usage, mut count) = (Resources::new(), 0);
    for pair in pairs.iter().filter(|pair| pair.label(labels::NODE_POOL) == Some(pool.name()) && !pair.is_leaving) {
        let reported = pair.node.map(|node| &node.capacity).filter(|capacity| !capacity.is_empty());
        usage += reported.or(pair.claim.map(|claim| &claim.status.capacity)).unwrap_or(&Resources::new());
        count += 1;
    }
    usage.set(NODES, Quantity::from_units(count));
    let message = pool.condition(READY).map(|ready| ready.message.clone());
    let failing = pool.condition(LAUNCHES_FAILING).filter(|failing| failing.is_true());
    Pool {
        name: pool.name().to_owned(),
        ready: pool.is_ready(),
        message: message.filter(|message| !message.is_empty()),
        launches_failing: failing.map(|it| LaunchFailure { reason: it.reason.clone(), message: it.message.clone() }),
        unmatched_values: pool.condition(UNMATCHED_VALUES).map(|it| it.message.clone()),
        paused: Controls::default().pauses(Some(pool)),
        usage,
        limits: pool.spec.limits.clone(),
        price_per_hour: price(machines.iter().filter(|machine| machine.node_pool.as_deref() == Some(pool.name()))),
    }
}

fn sweep(name: &'static str, heartbeat: Option<&Heartbeat>, now: Timestamp) -> Sweep {
    Sweep {
        name,
        last_ran: heartbeat.map(|it| it.time),
        late: heartbeat.is_some_and(|it| is_late(it.time, now)),
        mode: heartbeat.map(|it| it.mode.clone()),
        outcome: heartbeat.map(|it| it.outcome.clone()),
        error: heartbeat.and_then(|it| it.error.clone()),
    }
}

impl<'a> Pair<'a> {
    fn new(snapshot: &Snapshot, claim: Option<&'a NodeClaim>, node: Option<&'a NodeRecord>) -> Self {
        Self { claim, node, is_leaving: snapshot.is_leaving(claim, node) }
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.claim.and_then(|claim| claim.label(key)).or_else(|| self.node?.labels.get(key).map(String::as_str))
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        let on_node = || self.node?.annotations.get(key).map(String::as_str);
        self.claim.and_then(|claim| claim.annotation(key)).or_else(on_node)
    }

    fn blocked(&self) -> Option<Removal> {
        let node = self.node.filter(|_| !self.is_leaving)?;
        let (cause, since, message) = match self.claim {
            Some(claim) => {
                claim.condition(REMOVAL_BLOCKED).map(|it| (it.reason.clone(), it.since(), it.message.clone()))?
            }
            None => disruption::unclaimed(node).map(|it| (format!("{:?}", it.cause), None, it.message))?,
        };
        // As `explain` spells it.
        let cause = cause.chars().take(1).flat_map(char::to_lowercase).chain(cause.chars().skip(1)).collect();
        Some(Removal { node: node.name.clone(), cause, since, message })
    }

    fn state(&self) -> &'static str {
        match (self.claim, self.node) {
            _ if self.is_leaving => "Leaving",
            (Some(claim), _) if claim.provider_id().is_none() => "Launching",
            (Some(claim), _) if !claim.is_true(INITIALIZED) => "Starting",
            (_, Some(node)) if node.is_ready && node.is_cordoned && !node.is_held() => "Cordoned",
            (_, Some(node)) if node.is_ready => "Ready",
            _ => "NotReady",
        }
    }

    fn machine(&self, catalog: &Catalog, requests: &HashMap<&str, Resources>) -> Machine {
        let [cpu_share, memory_share] = shares(self.node.into_iter(), requests);
        let requested = self.node.and_then(|node| requests.get(node.name.as_str()));
        let label = |key| self.label(key).map(str::to_owned);
        let is_prepaid = self.label(labels::CAPACITY_TYPE) == Some(CapacityType::Reserved.as_str());
        let claimed = self.claim.and_then(|claim| Some(claim.metadata.creation_timestamp.as_ref()?.0));
        Machine {
            node: self.node.map(|node| node.name.clone()),
            node_claim: self.claim.map(|claim| claim.name().to_owned()),
            node_pool: label(labels::NODE_POOL),
            instance_type: label(labels::INSTANCE_TYPE),
            zone: label(labels::ZONE),
            capacity_type: label(labels::CAPACITY_TYPE),
            state: self.state(),
            drift: self.claim.and_then(progress::drift).map(Into::into),
            pods: requested.map_or(0, |it| it.get(PODS).units() as usize),
            cpu_share,
            memory_share,
            price_per_hour: if is_prepaid { Some(0.0) } else { self.claim.and_then(|claim| catalog.price_of(claim)) },
            created: claimed.or_else(|| self.node?.created),
        }
    }

    fn drain(&self) -> Drain {
        Drain {
            node: self.node.map(|node| node.name.clone()),
            node_claim: self.claim.map(|claim| claim.name().to_owned()),
            reason: self.annotation(keys::DEPARTURE_REASON).map(str::to_owned),
            since: self.claim.and_then(NodeClaim::leaving_since),
            deadline: self.annotation(TERMINATION_TIMESTAMP).and_then(|text| text.trim().parse().ok()),
            waiting_for: self.claim.map_or("see the node's events; it has no NodeClaim", awaited).to_owned(),
        }
    }
}

/// The termination function writes each wait into a condition of the claim.
fn awaited(claim: &NodeClaim) -> &str {
    if claim.is_true(INSTANCE_TERMINATING) {
        return "EC2 to end the instance";
    }
    let mut steps = [DRAINED, VOLUMES_DETACHED].into_iter().filter_map(|step| claim.condition(step));
    let waiting = steps.find(|step| !step.is_true() && !step.is_false() && !step.message.is_empty());
    waiting.map_or("Joiner's next step", |step| &step.message)
}
