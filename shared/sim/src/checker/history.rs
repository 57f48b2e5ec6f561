//! What the checker remembers of each pool, claim, machine and pod.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;

use super::removals::Leaving;
use super::{Checker, DISRUPTED, DO_NOT_DISRUPT, NODE_POOL, SWEEP, Timeline, Truth};
use crate::api::{Change, Kind, Object, Verb, text};
use crate::clock::{self, Time};
use crate::world::Actor;

#[derive(Default)]
pub(super) struct Pool {
    /// `null` while there is no such pool.
    pub spec: Timeline<Value>,
    pub is_paused: Timeline<bool>,
    /// Those that have been Ready.
    pub nodes: Timeline<usize>,
    pub claims: Timeline<usize>,
}

#[derive(Clone, Default)]
pub(super) struct Claim {
    pub pool: String,
    /// When the invocation began that created it.
    pub planned: Time,
    /// The oldest state of its class that it may have been launched from.
    pub class_read: Time,
    pub created: Time,
    pub deleted_by_user: Option<Time>,
    pub lost_its_pool: bool,
    /// When it vanished with no finalizer run.
    pub lost: Option<Time>,
}

/// An instance, and its node once that has registered.
#[derive(Default)]
pub(super) struct Machine {
    pub claim: Claim,
    /// Kept after the Node has gone.
    pub node: Option<Object>,
    /// The last version of the node that took pods, and when it ceased to.
    pub open: Option<(Object, Time)>,
    pub was_ready: bool,
    pub unready_since: Timeline<Option<Time>>,
    pub is_protected: Timeline<bool>,
    pub is_forced: bool,
    pub was_used: bool,
    /// A user has deleted one of its DaemonSet pods, whose room kube-scheduler may then give to any pod.
    pub lost_a_daemon: bool,
    pub is_empty: Timeline<Option<bool>>,
    /// When workload pods came and went.
    pub pod_changes: Vec<Time>,
    /// Joiner's taints that it has borne over workload pods, and when the invocation began that added each.
    pub taints: BTreeMap<String, Time>,
    pub leaving: Option<Leaving>,
    /// Joiner has terminated it.
    pub is_ended: bool,
}

#[derive(Default)]
pub(super) struct Pod {
    pub bound: Time,
    pub ready: Time,
    pub protected: Option<Time>,
    pub unreadable: Option<Time>,
    pub is_successor: bool,
}

impl Pool {
    pub fn specs_since(&self, time: Time) -> impl Iterator<Item = &Value> {
        self.spec.since(time).filter(|spec| !spec.is_null())
    }

    /// The templates that the claim may have been made from.
    pub fn templates_of<'a>(&'a self, claim: &Claim) -> impl Iterator<Item = &'a Value> + use<'a> {
        self.spec.between(claim.planned, claim.created).filter(|spec| !spec.is_null()).map(|spec| &spec["template"])
    }

    /// The shortest that a duration in the claim's template may be.
    pub fn duration_of(&self, claim: &Claim, field: &str) -> Option<Duration> {
        self.templates_of(claim).filter_map(|template| clock::parse_duration(text(&template["spec"][field]))).min()
    }
}

pub(super) fn is_protected(object: &Object) -> bool {
    object.annotation(DO_NOT_DISRUPT) == Some("true")
}

pub(super) fn workload_pods<'a>(node: &str, truth: Truth<'a>) -> impl Iterator<Item = &'a Object> + use<'a> {
    truth.api.pods_on(node).filter(|pod| !pod.is_daemon() && !pod.is_deleting() && !pod.only_pulls())
}

impl Checker {
    pub fn launched(&mut self, id: &str, truth: Truth) {
        if truth.ec2.instances[id].is_warm() {
            return self.last_write = clock::now();
        }
        let name = truth.ec2.instances[id].claim_name();
        let count = truth.ec2.own_instances().filter(|it| it.claim_name() == name).count();
        if count > 1 {
            self.breach(format_args!("the claim {name} has had {count} instances"));
        }
        let Some(claim) = self.claims.get(name).cloned() else {
            return self.breach(format_args!("{id} was launched for no claim"));
        };
        self.machines.insert(id.to_owned(), Machine { claim, ..Machine::default() });
        self.last_write = clock::now();
    }

    pub(super) fn record(&mut self, change: &Change, truth: Truth) {
        let object = &change.object;
        match object.kind() {
            Kind::Pod => self.record_pod(change, truth),
            Kind::Node => self.record_node(change, truth),
            Kind::NodeClaim => self.record_claim(change, truth),
            Kind::NodePool => {
                let pool = self.pools.entry(object.name().into()).or_default();
                pool.spec.set(change.after().map_or(Value::Null, |it| it["spec"].clone()));
                pool.is_paused.set(change.after().is_some_and(|it| it.annotation("joiner/paused") == Some("true")));
            }
            Kind::EC2NodeClass if change.actor == Actor::User && !self.claims.is_empty() => self.class_changed(),
            Kind::ConfigMap if object.name() == "joiner-pause" => self.is_paused.set(!change.is_gone),
            Kind::ConfigMap if object.name() == "joiner-limits" => {
                self.cluster_limits.set(change.after().map_or(Value::Null, |it| it["data"].clone()));
            }
            Kind::CustomResourceDefinition => {
                let stored = |kind: Kind| truth.api.get(Kind::CustomResourceDefinition, &kind.definition());
                self.is_crd_deleted.set(
                    [Kind::NodeClaim, Kind::NodePool].map(stored).iter().any(|it| it.is_none_or(Object::is_deleting)),
                );
            }
            Kind::ReplicaSet | Kind::StatefulSet => {
                let workload = (object.kind(), object.key().to_owned());
                self.make_good(&workload, 0, truth);
                if change.before.as_ref().is_none_or(|before| before["spec"]["replicas"] != object["spec"]["replicas"])
                {
                    self.successors_due.remove(&workload);
                    self.last_lost.insert(workload, clock::now());
                }
            }
            _ => {}
        }
    }

    fn record_pod(&mut self, change: &Change, truth: Truth) {
        let (pod, now) = (&change.object, clock::now());
        if change.is_gone {
            self.pods.remove(pod.uid());
        } else {
            let times = self.pods.entry(pod.uid().into()).or_default();
            times.protected = is_protected(pod).then(|| times.protected.unwrap_or(now));
            times.unreadable = pod.is_unreadable().then(|| times.unreadable.unwrap_or(now));
            if change.verb == Verb::Create
                && let Some(due @ 1..) = pod.controller().and_then(|it| self.successors_due.get_mut(&it))
            {
                (*due, times.is_successor) = (*due - 1, true);
            }
            if change.began(Object::is_ready) {
                times.ready = now;
            }
            if change.began(|pod| pod.node_name().is_some()) {
                times.bound = now;
            }
        }
        if let Some(workload) = pod.controller() {
            self.make_good(&workload, change.began(Object::is_serving).into(), truth);
            if change.ended(Object::is_serving) && !matches!(change.actor, Actor::Joiner(_)) {
                self.last_lost.insert(workload, now);
            }
        }
        let node = pod.node_name().and_then(|name| truth.api.get(Kind::Node, name));
        let Some((node, machine)) = node.and_then(|it| Some((it, self.machines.get_mut(it.instance_id()?)?))) else {
            return;
        };
        machine.lost_a_daemon |= pod.is_daemon() && change.actor == Actor::User && change.verb == Verb::Delete;
        let is_placed =
            |pod: &Object| pod.node_name().is_some() && !pod.is_daemon() && !pod.is_deleting() && !pod.only_pulls();
        if change.began(is_placed) || change.ended(is_placed) {
            machine.was_used = true;
            machine.pod_changes.push(now);
            machine.is_empty.set(Some(workload_pods(node.name(), truth).next().is_none()));
        }
    }

    fn record_node(&mut self, change: &Change, truth: Truth) {
        let (node, now) = (&change.object, clock::now());
        let Some(machine) = node.instance_id().and_then(|id| self.machines.get_mut(id)) else { return };
        machine.node = Some(node.clone());
        machine.was_ready |= node.is_ready();
        machine.is_protected.set(is_protected(node));
        let unready_since = machine.unready_since.latest().unwrap_or(now);
        machine.unready_since.set((!node.is_ready()).then_some(unready_since));
        // Joiner cordons only new nodes, and opens them when their pods come.
        let is_cordoned = node.is_cordoned() && node["metadata"]["managedFields"][0]["manager"] != "joiner";
        if !change.is_gone && node.is_ready() && !is_cordoned && !node.has_taint(DISRUPTED) {
            machine.open = Some((node.clone(), Time::MAX));
        } else if let Some((_, closed)) = &mut machine.open {
            *closed = now.min(*closed);
        }
        if change.actor == Actor::User && change.verb == Verb::Delete {
            machine.claim.deleted_by_user.get_or_insert(now);
        }
        if change.is_gone || change.began(Object::is_ready) {
            let name = machine.claim.pool.clone();
            let machines = truth.api.all(Kind::Node).filter_map(|node| self.machines.get(node.instance_id()?));
            let count = machines.filter(|it| it.was_ready && it.claim.pool == name).count();
            self.pools.entry(name).or_default().nodes.set(count);
        }
    }

    fn record_claim(&mut self, change: &Change, truth: Truth) {
        let (object, now) = (&change.object, clock::now());
        let pool = object.label(NODE_POOL).unwrap_or_default();
        if change.verb == Verb::Create || change.is_gone {
            let count = truth.api.all(Kind::NodeClaim).filter(|it| it.label(NODE_POOL) == Some(pool)).count();
            self.pools.entry(pool.into()).or_default().claims.set(count);
        }
        let claim = self.claims.entry(object.name().into()).or_insert_with(|| {
            let planned = if let Actor::Joiner(caller) = change.actor { caller.started } else { now };
            let class_read = planned.min(truth.faults.disturbed_since()).saturating_sub(SWEEP);
            Claim { pool: pool.into(), planned, class_read, created: now, ..Claim::default() }
        });
        if matches!(change.actor, Actor::Joiner(_)) {
            return;
        }
        let is_its =
            |id: &str| object.instance_id() == Some(id) || truth.ec2.instances[id].claim_name() == object.name();
        let mut claims = vec![claim];
        for (_, machine) in self.machines.iter_mut().filter(|(id, _)| is_its(id)) {
            machine.is_forced = object.annotation("joiner/force-delete") == Some("true");
            claims.push(&mut machine.claim);
        }
        for claim in claims {
            match (change.verb, change.actor) {
                (Verb::Create, _) => claim.lost = None,
                (_, Actor::User) if change.is_gone => claim.lost = Some(now),
                (Verb::Delete, Actor::User) => _ = claim.deleted_by_user.get_or_insert(now),
                (Verb::Delete, _) if *self.is_crd_deleted.latest() => claim.lost = Some(now),
                (Verb::Delete, _) => claim.lost_its_pool = true,
                _ => {}
            }
        }
    }
}
