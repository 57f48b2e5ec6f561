//! Keeps each pool's warm instances: launches them, has them pull their images, stops them, and removes those that have
//! drifted or are too many. A claim starts one in `provisioner::launch`.
//!
//! Nothing is done to an instance that a claim names or that its pool's record lists as ready, since a plan may be
//! taking it. So one that must go is first struck from the record, and terminated in the next sweep.

mod jobs;
mod pull;
mod refill;

use std::collections::{BTreeMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use joiner_core::account::Account;
use joiner_core::api::{self, EC2NodeClass, Event, Family, NodeClaim, NodePool, tags, taints};
use joiner_core::catalog::{InstanceType, Shortages};
use joiner_core::config::Config;
use joiner_core::launch::{
    self, ClusterDetails, FreeAddresses, Instance, InstanceState, Prepared, Refusal, Surroundings,
};
use joiner_core::listed::Listed;
use joiner_core::node::{is_ready, provider_id};
use joiner_core::overlay::Overlays;
use joiner_core::records::Record;
use joiner_core::warm::{WarmInstance, WarmInstances, WarmSettings, narrowed};
use joiner_core::{keys, pod};
use k8s_openapi::api::core::v1::{Node, Pod};

pub(crate) use self::jobs::record;
pub use self::refill::{Refill, after_refill};
use crate::effect::Decision;
use crate::node_edit::has_taint;
use crate::provisioner::EndedInstance;
use crate::supply::Supply;

/// For booting and pulling together.
const TIME_TO_PREPARE: SignedDuration = SignedDuration::from_mins(20);
/// Image tags move on, and so do the patches that user data installs.
const MAX_AGE: SignedDuration = SignedDuration::from_hours(7 * 24);
/// An instance that never joined keeps its place for this long after its launch. EC2 lists it for longer.
const REST_AFTER_FAILURE: SignedDuration = SignedDuration::from_mins(60);

/// Read in the order of its first fields, so that a claim is seen whenever its start is.
pub struct View<'a> {
    /// Those with [`keys::WARM_TAG`], also if a claim has started them or they have ended.
    pub instances: &'a [Instance],
    /// The pools' Nodes that no claim has registered.
    pub nodes: &'a [Node],
    /// Those on the warm instances' Nodes.
    pub pods: &'a [Pod],
    pub pools: &'a Listed<NodePool>,
    pub claims: &'a Listed<NodeClaim>,
    /// Those that EC2 has ended at their launch. Needed only if [`has_ended_early`].
    pub ended: &'a [EndedInstance],
    pub account: &'a Account,
    pub supply: &'a Supply,
    pub cluster: &'a ClusterDetails,
    pub config: &'a Config,
    /// Joiner's own.
    pub namespace: &'a str,
}

/// Whether the rest of a view is worth reading.
pub fn is_in_use(pools: &[NodePool], instances: &[Instance]) -> bool {
    let has_any =
        |pool: &NodePool| [keys::WARM_NODES, keys::WARM_INSTANCES].iter().any(|key| pool.annotation(key).is_some());
    pools.iter().any(has_any) || instances.iter().any(|it| it.is_warm() && !it.is_ending())
}

pub fn has_ended_early(instance: &Instance, now: Timestamp) -> bool {
    let is_recent = instance.launched_at.is_some_and(|at| now.duration_since(at) < REST_AFTER_FAILURE);
    instance.is_warm() && instance.is_ending() && is_recent
}

/// The launches are apart, since EC2's answers to them go to [`after_refill`].
pub fn decide(view: &View, now: Timestamp) -> (Decision, Vec<Refill>) {
    let named = view.claims.items.iter().flat_map(|claim| [claim.annotation(keys::WARM_INSTANCE), claim.instance_id()]);
    let of_unreadable =
        view.claims.unreadable.iter().map(|it| it.json["metadata"]["annotations"][keys::WARM_INSTANCE].as_str());
    let taken: HashSet<_> = named.chain(of_unreadable).flatten().collect();
    let mut by_pool = BTreeMap::<_, Vec<_>>::new();
    for instance in view.instances.iter().filter(|it| crate::garbage::is_ours(it, &view.cluster.name)) {
        by_pool.entry(instance.tags[tags::NODE_POOL].as_str()).or_default().push(instance);
    }
    let is_free = |instance: &&Instance| instance.is_warm() && !instance.is_ending() && !taken.contains(&*instance.id);
    let (mut decision, mut refills) = (Decision::default(), Vec::new());
    for object in view.pools.items.iter().filter(|pool| pool.spec.template.spec.node_class_ref.is_ec2()) {
        let all = by_pool.remove(object.name()).unwrap_or_default();
        if !all.is_empty() || is_in_use(std::slice::from_ref(object), &[]) {
            let pool = Pool::new(view, object, now);
            let kept = pool.keep(all.iter().copied().filter(is_free).collect(), &mut decision);
            refills.extend(refill::plan(&pool, &kept, &all, &mut decision.reports));
        }
    }
    by_pool.retain(|name, _| view.pools.unreadable.iter().all(|it| it.reference.name.as_deref() != Some(name)));
    for instance in by_pool.into_values().flatten().filter(is_free).filter(|it| workload_on(view, it).is_none()) {
        decision.jobs.extend(jobs::terminate(instance, node_of(view.nodes, instance), "its NodePool is gone"));
    }
    (decision, refills)
}

pub fn node_of<'a>(nodes: &'a [Node], instance: &Instance) -> Option<&'a Node> {
    nodes.iter().find(|node| provider_id(node).and_then(api::instance_id) == Some(&instance.id))
}

/// A pod that tolerates every taint can be bound to the Node while the instance is being prepared.
fn workload_on<'a>(view: &View<'a>, instance: &Instance) -> Option<&'a Pod> {
    let name =
        node_of(view.nodes, instance).filter(|_| instance.state != InstanceState::Stopped)?.metadata.name.as_ref();
    let is_there = |it: &&Pod| it.spec.as_ref().is_some_and(|spec| spec.node_name.as_ref() == name);
    view.pods.iter().filter(is_there).find(|it| pod::is_reschedulable(it) && !pull::is_for(it, instance))
}

struct Pool<'a> {
    view: &'a View<'a>,
    object: &'a NodePool,
    /// While they cannot be read, the pool's instances are neither added to nor removed.
    settings: Result<WarmSettings, String>,
    class: Option<&'a EC2NodeClass>,
    /// Without shortages, which make no instance out of date.
    types: Vec<InstanceType>,
    now: Timestamp,
}

impl<'a> Pool<'a> {
    fn new(view: &'a View<'a>, object: &'a NodePool, now: Timestamp) -> Self {
        let class = view.supply.classes().iter().find(|it| it.name() == object.spec.template.spec.node_class_ref.name);
        let types = class.map(|class| view.supply.types_of(class, &Shortages::default(), now)).unwrap_or_default();
        let settings = if object.is_deleting() { Ok(WarmSettings::default()) } else { WarmSettings::of(object) };
        // Its kubelet is not known to start again after a stop, nor a custom image's to keep pods off its Node.
        let family = class.map(|class| Family::of(&class.spec));
        let settings = settings.and_then(|it| match family {
            Some(family) if it.nodes > 0 && (family.is_windows() || family == Family::Custom) => {
                Err("Windows nodes and those of a Custom class cannot be warm".into())
            }
            _ => Ok(it),
        });
        Self { view, object, settings, class, types, now }
    }

    /// What a claim of the pool would launch with.
    fn launch(&self, instance_type: &str, zone: &str, shortages: &Shortages) -> Result<Prepared, Refusal> {
        let around = Surroundings {
            cluster: self.view.cluster,
            class: self.class,
            config: self.view.config,
            overlays: &Overlays::default(),
            instance_types: &self.types,
            shortages,
            free_addresses: &FreeAddresses::default(),
            now: self.now,
        };
        let claim = narrowed(&joiner_planner::claim_from_template(self.object), instance_type, zone);
        launch::prepare(&claim, around, &mut Vec::new())
    }

    fn age(&self, instance: &Instance) -> SignedDuration {
        instance.launched_at.map_or(SignedDuration::ZERO, |at| self.now.duration_since(at))
    }

    /// `None` while that cannot be told, as when the class is being checked.
    fn is_current(&self, instance: &Instance) -> Option<bool> {
        let (settings, class_name) =
            (self.settings.as_ref().ok()?, &self.object.spec.template.spec.node_class_ref.name);
        let launch = match self.launch(&instance.instance_type, &instance.zone, &Shortages::default()) {
            Ok(launch) => launch,
            Err(Refusal::NoCapacity(_)) if !self.view.supply.is_in_doubt(class_name) => return Some(false),
            Err(_) => return None,
        };
        let is_selected =
            |subnet: &String| self.class.iter().flat_map(|it| &it.status.subnets).any(|it| it.id == *subnet);
        Some(
            instance.was_warmed_as(&launch)
                && instance.placement.subnet.as_ref().is_none_or(is_selected)
                && instance.tags.get(keys::WARM_IMAGES_TAG) == Some(&settings.images_digest())
                && (settings.instance_types.is_empty() || settings.instance_types.contains(&instance.instance_type))
                && self.age(instance) < MAX_AGE,
        )
    }

    /// Takes each instance one step on, and returns those that stay.
    fn keep(&self, mut instances: Vec<&'a Instance>, decision: &mut Decision) -> Vec<&'a Instance> {
        if let Err(fault) = &self.settings {
            let message = format!("Its warm nodes are neither used nor refilled: {fault}");
            decision.reports.reminders.push(Event::warning(self.object, "InvalidAnnotation", message));
        }
        let stored = WarmInstances::read(self.object).unwrap_or_default();
        let wanted = self.settings.as_ref().map_or(usize::MAX, |it| it.nodes);
        instances.sort_by_key(|it| (it.state != InstanceState::Stopped, &it.id));
        let (mut kept, mut record) = (Vec::new(), WarmInstances::default());
        for instance in instances {
            let (node, is_current) = (node_of(self.view.nodes, instance), self.is_current(instance));
            let is_on_offer = stored.instances.iter().any(|it| it.id == instance.id && it.ready);
            let removal = match is_current {
                _ if kept.len() >= wanted => Some("its NodePool has enough warm nodes"),
                Some(false) => Some("it is out of date"),
                _ => None,
            };
            let workload = workload_on(self.view, instance);
            decision.reports.reminders.extend(workload.map(|pod| jobs::in_use(self.object, instance, pod)));
            let job = match removal {
                _ if is_on_offer || workload.is_some() => None,
                Some(reason) => jobs::terminate(instance, node, reason),
                None => self.prepare(instance, node),
            };
            decision.jobs.extend(job);
            if removal.is_none() {
                kept.push(instance);
                record.instances.push(WarmInstance {
                    id: instance.id.clone(),
                    instance_type: instance.instance_type.clone(),
                    zone: instance.zone.clone(),
                    ready: is_current == Some(true) && instance.state == InstanceState::Stopped && node.is_none(),
                    price_per_hour: self.class.map_or(0.0, |class| (class.volumes_price() * 1e6).round() / 1e6),
                });
            }
        }
        record.instances.sort_by(|a, b| a.id.cmp(&b.id));
        decision.jobs.extend(jobs::record(self.object, &record));
        kept
    }

    fn prepare(&self, instance: &Instance, node: Option<&Node>) -> Option<crate::effect::Job> {
        let is_late = self.age(instance) > TIME_TO_PREPARE;
        match (instance.state, node) {
            // The kubelet gives a Node its taints only as it creates it.
            (InstanceState::Stopped, Some(node)) => jobs::delete_node(instance, node),
            (InstanceState::Running, Some(_)) if self.age(instance) > 2 * TIME_TO_PREPARE => {
                jobs::give_up(self.object, instance, node, "it was not stopped in time")
            }
            (InstanceState::Running, Some(node)) if is_ready(node) && has_taint(node, taints::UNREGISTERED) => {
                let images = self.settings.as_ref().map_or(&[][..], |it| &it.images);
                match self.view.pods.iter().find(|pod| pull::is_for(pod, instance)).map(pull::lacking) {
                    _ if images.is_empty() => jobs::stop(self.object, instance, node, &[]),
                    Some(lacking) if lacking.is_empty() || is_late => jobs::stop(self.object, instance, node, &lacking),
                    None if is_late => jobs::stop(self.object, instance, node, images),
                    None => Some(jobs::pull(self.object, pull::pod(instance, node, images, self.view.namespace))),
                    Some(_) => None,
                }
            }
            (InstanceState::Running | InstanceState::Pending, _) if is_late => {
                jobs::give_up(self.object, instance, node, "its node did not become Ready")
            }
            _ => None,
        }
    }
}
