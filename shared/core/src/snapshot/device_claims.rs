//! Turns pods' ResourceClaims into requests and node affinity, and nodes' devices into allocatable.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use k8s_openapi::api::core::v1::{NodeSelector, Pod};
use k8s_openapi::api::resource::v1::{DeviceClaim, DeviceClass, ResourceClaim, ResourceClaimTemplate};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::{Needs, NodeRecord, NodeRules, PodRecord, Snapshot};
use crate::api::condition::{DRIFTED, INITIALIZED};
use crate::devices::{Claim, Demand, Inventories, Inventory, Matcher, room_in};
use crate::labels;
use crate::quantity::Quantity;
use crate::requirements::Requirements;
use crate::resources::Resources;

/// Each different set of claims is tried on every node that has devices.
const MAX_DEMANDS: usize = 200;
/// The node affinities of a pod's devices multiply.
const MAX_TERMS: usize = 1000;

/// One entry of a pod's `resourceClaims`.
#[derive(Clone, Debug)]
pub struct DeviceClaimRef {
    /// Unset until Kubernetes has made it from the template.
    claim: Option<String>,
    template: Option<String>,
}

impl DeviceClaimRef {
    pub(super) fn all_of(pod: &Pod) -> impl Iterator<Item = Self> {
        pod.spec.iter().flat_map(|spec| spec.resource_claims.iter().flatten()).map(|entry| {
            let mut statuses = pod.status.iter().flat_map(|status| status.resource_claim_statuses.iter().flatten());
            let made = statuses.find(|it| it.name == entry.name).and_then(|it| it.resource_claim_name.clone());
            Self {
                claim: entry.resource_claim_name.clone().or(made),
                template: entry.resource_claim_template_name.clone(),
            }
        })
    }
}

/// A namespace and a name.
type Id<'a> = (&'a str, &'a str);

fn id(metadata: &ObjectMeta) -> Id<'_> {
    (metadata.namespace.as_deref().unwrap_or_default(), metadata.name.as_deref().unwrap_or_default())
}

fn claims_of(pod: &PodRecord) -> impl Iterator<Item = Id<'_>> {
    pod.device_claims.iter().filter_map(|it| Some((&*pod.namespace, it.claim.as_deref()?)))
}

/// What a pod's claims add to its needs.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Addition {
    requests: Resources,
    /// The node must meet one term of each list.
    terms: Vec<Vec<Requirements>>,
    fault: Option<String>,
}

struct Resolver<'a> {
    classes: &'a [DeviceClass],
    claims: HashMap<Id<'a>, &'a ResourceClaim>,
    templates: HashMap<Id<'a>, &'a ResourceClaimTemplate>,
    /// The pods that use each claim.
    users: HashMap<Id<'a>, Vec<&'a PodRecord>>,
    inventories: Inventories<'a>,
    /// A node of each class and type that has devices.
    samples: BTreeMap<[&'a str; 2], Inventory>,
    demands: Vec<Demand>,
    /// How many more pods can have each claim on remote devices.
    remote: Vec<(Claim, usize)>,
    matcher: Matcher,
}

impl Snapshot {
    /// A DaemonSet's devices are only counted as taken, since its pods never need a node.
    pub(super) fn resolve_device_claims(&mut self) {
        let is_concerned = |pod: &PodRecord| pod.needs.has_unresolved_claims && !pod.is_daemon && !pod.is_terminal;
        if !self.pods.iter().any(is_concerned) {
            return;
        }
        let mut resolver = Resolver::new(self);
        let concerned = self.pods.iter().enumerate().filter(|(_, pod)| is_concerned(pod));
        let additions: Vec<_> = concerned.map(|(at, pod)| (at, resolver.addition(pod))).collect();
        let rooms: Vec<_> = self.nodes.iter().map(|node| resolver.room_on(node)).collect();
        let observed = resolver.samples.into_iter().map(|(key, sample)| (key.map(String::from), sample)).collect();
        (self.devices.demands, self.devices.observed) = (resolver.demands, observed);

        // The values keep the old needs alive, so that no others can take their address.
        let (mut known, mut in_use) = (HashMap::new(), HashMap::<_, Resources>::new());
        for (at, addition) in additions {
            let pod = &mut self.pods[at];
            *in_use.entry(pod.node.clone()).or_default() += &addition.requests;
            let (_, needs) = known.entry((Arc::as_ptr(&pod.needs), addition)).or_insert_with_key(|(_, addition)| {
                (pod.needs.clone(), pod.needs.changed(|needs| addition.apply_to(needs)))
            });
            pod.needs = needs.clone();
        }
        // The planner subtracts the bound pods' requests from allocatable, so those go on top of what is free.
        let mut bound: HashMap<_, Vec<_>> = HashMap::new();
        self.pods
            .iter()
            .filter(|pod| !pod.is_terminal)
            .for_each(|pod| bound.entry(pod.node.as_deref()).or_default().push(pod));
        for (node, (room, extended)) in self.nodes.iter_mut().zip(rooms) {
            node.allocatable += &room;
            node.allocatable += &in_use.remove(&Some(node.name.as_str().into())).unwrap_or_default();
            for (name, free) in extended.iter() {
                let pods = bound.get(&Some(&*node.name)).into_iter().flatten();
                node.allocatable.set(name, pods.fold(free, |total, pod| total + pod.requests().get(name)));
            }
        }
    }
}

impl Addition {
    fn apply_to(&self, needs: &mut Needs) {
        needs.has_unresolved_claims = false;
        needs.unsupported = needs.unsupported.take().or_else(|| self.fault.clone());
        needs.requests += &self.requests;
        for (at, terms) in self.terms.iter().enumerate() {
            if self.terms[..at].contains(terms) {
                continue;
            }
            if needs.node.terms.len() * terms.len() > MAX_TERMS {
                needs.unsupported = Some(format!("its devices give it over {MAX_TERMS} node affinity terms"));
                return;
            }
            let both = |(mut own, term): (Requirements, &Requirements)| {
                own.add_all(term);
                own
            };
            needs.node.terms = needs.node.terms.drain(..).cartesian_product(terms).map(both).collect();
        }
    }
}

/// `None` stands for all nodes.
fn terms_of(selector: Option<&NodeSelector>) -> Vec<Requirements> {
    selector.map_or(vec![Requirements::new()], |it| NodeRules::read_terms(&it.node_selector_terms).unwrap_or_default())
}

impl<'a> Resolver<'a> {
    fn new(snapshot: &'a Snapshot) -> Self {
        let devices = &snapshot.devices;
        let mut users: HashMap<_, Vec<_>> = HashMap::new();
        for pod in snapshot.pods.iter().filter(|pod| !pod.is_terminal) {
            claims_of(pod).for_each(|claim| users.entry(claim).or_default().push(pod));
        }
        let is_daemons = |claim: &&ResourceClaim| users.get(&id(&claim.metadata)).is_some_and(|pods| pods[0].is_daemon);
        let (of_daemons, others): (Vec<_>, Vec<_>) = devices.claims.iter().partition(is_daemons);
        let mut inventories = Inventories::of(&devices.slices);
        of_daemons.into_iter().for_each(|claim| inventories.subtract(claim));
        let samples = samples(snapshot, &inventories);
        others.into_iter().for_each(|claim| inventories.subtract(claim));
        Self {
            classes: &devices.classes,
            claims: devices.claims.iter().map(|claim| (id(&claim.metadata), claim)).collect(),
            templates: devices.templates.iter().map(|template| (id(&template.metadata), template)).collect(),
            users,
            inventories,
            samples,
            demands: Vec::new(),
            remote: Vec::new(),
            matcher: Matcher::default(),
        }
    }

    fn addition(&mut self, pod: &'a PodRecord) -> Addition {
        let (mut addition, mut local, mut names) = (Addition::default(), Vec::new(), Vec::new());
        for entry in &pod.device_claims {
            let name = entry.template.as_ref().or(entry.claim.as_ref()).map_or("", String::as_str);
            match self.resolve(pod, entry, &mut addition) {
                Ok(claim) => claim.into_iter().for_each(|claim| _ = (local.push(claim), names.push(name))),
                Err(cause) => {
                    return Addition {
                        fault: Some(format!("resource claim {name:?}: {cause}")),
                        ..Addition::default()
                    };
                }
            }
        }
        if !local.is_empty() {
            match self.demand(format!("{}/{}", pod.namespace, names.join("+")), local) {
                Some(demand) => addition.requests += &demand.requests,
                None => {
                    addition.fault = Some(format!("pods have over {MAX_DEMANDS} different sets of resource claims"))
                }
            }
        }
        addition
    }

    /// The part of the claim that the pod's node must have devices for.
    fn resolve(
        &mut self,
        pod: &'a PodRecord,
        entry: &DeviceClaimRef,
        addition: &mut Addition,
    ) -> Result<Option<Claim>, String> {
        let Some((spec, followers)) = self.to_allocate(pod, entry, addition)? else { return Ok(None) };
        let mut local = Claim::read(spec, self.classes, &mut self.matcher)?;
        let (inventory, matcher) = (&self.inventories.remote, &mut self.matcher);
        let remote = local.split_off(inventory, matcher);
        for devices in remote.choices(inventory, matcher) {
            addition
                .terms
                .push(devices.iter().map(|it| it.node_selector.as_ref()).dedup().flat_map(terms_of).collect());
        }
        // A running pod frees the devices that its successor needs.
        if !remote.is_empty() && pod.node.is_none() {
            let at = self.remote.iter().position(|(known, _)| *known == remote).unwrap_or(self.remote.len());
            if at == self.remote.len() {
                self.remote.push((remote.clone(), remote.copies_in(inventory, matcher)));
            }
            self.remote[at].1 = self.remote[at].1.checked_sub(1).ok_or("too few of its network's devices are free")?;
        }
        if local.is_empty() {
            return Ok(None);
        }
        addition.requests += &followers;
        Ok(Some(local))
    }

    /// What will be allocated for the pod or its successor, and the requests of the pods that will share it. `None`
    /// if the claim keeps the devices that it has.
    fn to_allocate(
        &self,
        pod: &PodRecord,
        entry: &DeviceClaimRef,
        addition: &mut Addition,
    ) -> Result<Option<(&'a DeviceClaim, Resources)>, String> {
        let claim = entry.claim.as_ref().and_then(|name| self.claims.get(&(&*pod.namespace, &**name)).copied());
        let template =
            entry.template.as_ref().and_then(|name| self.templates.get(&(&*pod.namespace, &**name)).copied());
        let Some(claim) = claim.filter(|_| pod.node.is_none() || entry.template.is_none()) else {
            let kind = if entry.template.is_some() { "ResourceClaimTemplate" } else { "ResourceClaim" };
            return Ok(template
                .ok_or_else(|| format!("there is no such {kind}"))?
                .spec
                .spec
                .devices
                .as_ref()
                .map(|it| (it, Resources::new())));
        };
        let users = self.users.get(&id(&claim.metadata)).map_or(&[][..], Vec::as_slice);
        let others = || users.iter().filter(|other| !std::ptr::eq(**other, pod) && !other.is_terminating);
        let is_freed = pod.node.is_some() && others().next().is_none();
        if let Some(allocation) = claim.status.as_ref().and_then(|it| it.allocation.as_ref()).filter(|_| !is_freed) {
            addition.terms.push(terms_of(allocation.node_selector.as_ref()));
            return Ok(None);
        }
        // Where the first user goes the others must follow, so its node gets room for them all.
        match users.iter().find(|user| !user.is_terminating).filter(|first| !std::ptr::eq(**first, pod)) {
            Some(first) => Err(format!("it is shared with {}, which gets its node first", first.full_name())),
            None => {
                let mut followers = Resources::new();
                others().for_each(|other| followers += other.requests());
                Ok(claim.spec.devices.as_ref().map(|it| (it, followers)))
            }
        }
    }

    fn demand(&mut self, mut name: String, claims: Vec<Claim>) -> Option<&Demand> {
        let at = self.demands.iter().position(|known| known.is_for(&claims)).unwrap_or(self.demands.len());
        if at == self.demands.len() && at < MAX_DEMANDS {
            // A template may have been made anew, with other requests.
            if self.demands.iter().any(|known| known.is_called(&name)) {
                name = format!("{name} ({at})");
            }
            // Nodes of other autoscalers have no sample, so each driver's first node stands in too.
            let mut drivers = HashSet::new();
            let others = self.inventories.by_node.values().filter(|it| drivers.insert(it.drivers()));
            let samples: Vec<_> = self.samples.values().chain(others).collect();
            self.demands.push(Demand::new(&name, claims, &samples, &mut self.matcher));
        }
        self.demands.get(at)
    }

    /// What the node has free for the demands, and of the extended resources that its devices serve.
    fn room_on(&mut self, node: &NodeRecord) -> (Resources, Resources) {
        // A node with an unreadable pod has no allocatable, and gets none here.
        let inventory = self.inventories.by_node.get(&*node.name).filter(|_| !node.allocatable.is_empty());
        let Some(inventory) = inventory else { return Default::default() };
        let extended = self.classes.iter().flat_map(|class| {
            let claim = Claim::for_one_of(class, &mut self.matcher).ok();
            let free = claim.map_or(0, |claim| claim.copies_in(inventory, &mut self.matcher));
            crate::devices::extended_resources(class).map(move |name| (name, Quantity::from_units(free as i64)))
        });
        let extended = extended.filter(|(name, _)| node.allocatable.get(name).is_zero()).collect();
        (room_in(inventory, &self.demands, &mut self.matcher), extended)
    }
}

/// For each class and type, the devices of the node that has the most. A drifted node serves where all have drifted.
fn samples<'a>(snapshot: &'a Snapshot, inventories: &Inventories) -> BTreeMap<[&'a str; 2], Inventory> {
    let nodes = snapshot.claims.iter().filter(|claim| claim.is_true(INITIALIZED)).filter_map(|claim| {
        let key = [&*claim.spec.node_class_ref.name, claim.label(labels::INSTANCE_TYPE)?];
        Some((key, inventories.by_node.get(claim.status.node_name.as_deref()?)?, claim.is_true(DRIFTED)))
    });
    let mut nodes: Vec<_> = nodes.collect();
    nodes.sort_by_key(|(_, inventory, is_drifted)| (!is_drifted, inventory.devices.len()));
    let best: BTreeMap<_, _> = nodes.into_iter().map(|(key, inventory, _)| (key, inventory)).collect();
    best.into_iter().map(|(key, inventory)| (key, inventory.without_taints())).collect()
}
