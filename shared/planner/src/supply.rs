//! The machines that the NodePools can launch, and the room that each has for the waiting pods.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use fixedbitset::FixedBitSet;
use joiner_core::api::{NodePool, condition};
use joiner_core::catalog::{InstanceType, Offering};
use joiner_core::keys::{self, NODE_OVERHEAD_PRICE};
use joiner_core::labels;
use joiner_core::requirements::{Requirement, Requirements};
use joiner_core::resources::Resources;
use joiner_core::snapshot::{NodeRules, Snapshot};
use k8s_openapi::api::core::v1::Taint;

use super::daemons::Daemon;
use super::dimensions::{self, Dimensions};
use super::hosts::{ANYWHERE, UNNAMED};
use super::market::{Market, Outlet, Shelf};
use super::observed::Observed;
use super::shapes::Shape;
use super::templates::{self, Template, Wishes};
use super::{Settings, SkippedPool};

pub(super) struct Supply<'a> {
    /// Heaviest first.
    pub pools: Vec<Rc<Pool<'a>>>,
    pub sites: Vec<Site<'a>>,
    pub skipped: Vec<SkippedPool>,
}

pub(super) struct Pool<'a> {
    /// Its place in [`Supply::pools`].
    pub id: usize,
    pub object: &'a NodePool,
    pub requirements: Requirements,
    pub shelf: &'a Shelf,
    pub weight: i32,
    pub overhead_price: f64,
    /// The keys with `minValues`, and their minimums.
    pub min_values: Vec<(String, usize)>,
    pub insists_on_min_values: bool,
}

/// Everything about a new node but its instance type: a pool, a choice of labels, a zone and a capacity type.
pub(super) struct Site<'a> {
    pub pool: Rc<Pool<'a>>,
    pub template: Rc<Template>,
    pub outlet: &'a Outlet,
    /// The types that the pool allows here, that are available, and that hold their DaemonSet pods.
    pub types: FixedBitSet,
    /// The same, cheapest first.
    pub by_price: Vec<usize>,
    /// For each DaemonSet, the types on which it runs.
    pub daemons: Rc<Vec<FixedBitSet>>,
    rooms: Rc<Rooms>,
}

/// Allocatable less DaemonSets, one row a type.
#[derive(Default)]
struct Rooms {
    width: usize,
    amounts: Vec<i64>,
    overfull: FixedBitSet,
}

/// An instance type at a site.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Machine {
    pub site: usize,
    pub instance_type: usize,
}

pub fn overhead_price(pool: &NodePool) -> Result<f64, String> {
    let Some(text) = pool.annotation(keys::NODE_OVERHEAD_PRICE) else { return Ok(0.0) };
    let price = text.trim().parse().ok().filter(|price: &f64| price.is_finite() && *price >= 0.0);
    price.ok_or_else(|| format!("its annotation {NODE_OVERHEAD_PRICE} is {text:?}, not dollars an hour such as 0.02"))
}

impl<'a> Pool<'a> {
    fn usable(id: usize, object: &'a NodePool, market: &'a Market, settings: &Settings) -> Result<Self, String> {
        let class = &object.spec.template.spec.node_class_ref;
        if object.is_deleting() {
            return Err("it is being deleted".into());
        }
        if object.spec.replicas.is_some() {
            return Err("it is static: its replicas set the number of its nodes".into());
        }
        object.validate().map_err(|fault| fault.to_string())?;
        if let Some(unready) = object.condition(condition::READY).filter(|ready| ready.is_false()) {
            return Err(format!("it is not ready: {}", unready.message));
        }
        let shelf = market.shelf(&class.name, Some(object.name())).filter(|_| class.is_ec2());
        let shelf = shelf.ok_or_else(|| format!("its {} {:?} is missing or not ready", class.kind, class.name))?;
        let overhead_price = overhead_price(object)?;
        let requirements = templates::requirements_of(object).map_err(|fault| fault.to_string())?;
        let min_values = requirements.iter().filter_map(|(key, each)| Some((key.into(), each.min_values()? as usize)));
        Ok(Self {
            id,
            object,
            shelf,
            weight: object.spec.weight.unwrap_or_default(),
            overhead_price,
            min_values: min_values.collect(),
            insists_on_min_values: !settings.relax_min_values,
            requirements,
        })
    }

    pub fn class(&self) -> &'a str {
        &self.object.spec.template.spec.node_class_ref.name
    }

    pub fn taints(&self) -> &'a [Taint] {
        &self.object.spec.template.spec.taints
    }

    /// The types that its requirements allow, whether or not they are on sale.
    pub fn types(&self) -> FixedBitSet {
        let mut types = self.shelf.no_types();
        types.insert_range(..);
        for (key, wanted) in self.requirements.iter().filter(|(key, _)| InstanceType::decides(key)) {
            types.intersect_with(&self.shelf.types_meeting(key, wanted));
        }
        types
    }
}

impl<'a> Supply<'a> {
    /// The DaemonSets that run on a machine.
    pub fn daemons_on(&self, machine: Machine) -> impl Iterator<Item = usize> {
        let daemons = self.sites[machine.site].daemons.iter().enumerate();
        daemons.filter(move |(_, types)| types.contains(machine.instance_type)).map(|(daemon, _)| daemon)
    }

    pub fn new(
        snapshot: &'a Snapshot,
        market: &'a Market,
        settings: &Settings,
        shapes: &[Shape],
        daemons: &[Daemon],
        dimensions: &Dimensions,
        observed: &Observed,
    ) -> Self {
        let mut objects: Vec<_> = snapshot.pools.iter().collect();
        objects.sort_by_key(|pool| Reverse((pool.spec.weight.unwrap_or_default(), pool.name())));
        let wishes = Wishes::of(snapshot, shapes, daemons);
        let mut supply = Self { pools: Vec::new(), sites: Vec::new(), skipped: Vec::new() };
        for object in objects {
            match Pool::usable(supply.pools.len(), object, market, settings) {
                Ok(pool) => supply.add_pool(Rc::new(pool), &wishes, daemons, dimensions, observed),
                Err(reason) => supply.skipped.push(SkippedPool { pool: object.name().into(), reason }),
            }
        }
        supply
    }

    fn add_pool(
        &mut self,
        pool: Rc<Pool<'a>>,
        wishes: &Wishes,
        daemons: &[Daemon],
        dimensions: &Dimensions,
        observed: &Observed,
    ) {
        let types = pool.types();
        let mut rooms_by_daemons: HashMap<Rc<Vec<FixedBitSet>>, Rc<Rooms>> = HashMap::new();
        for template in templates::of(&pool.requirements, pool.shelf, wishes).into_iter().map(Rc::new) {
            for outlet in pool.shelf.outlets.iter().filter(|outlet| outlet.offering.is_compatible(&pool.requirements)) {
                let mut site = Site {
                    pool: pool.clone(),
                    template: template.clone(),
                    outlet,
                    types: types.clone(),
                    by_price: Vec::new(),
                    daemons: Rc::default(),
                    rooms: Rc::default(),
                };
                let runs_on = |daemon: &Daemon| match daemon.tolerates(pool.taints()) {
                    true => site.types_meeting_any(&daemon.needs.node.terms),
                    false => pool.shelf.no_types(),
                };
                site.daemons = Rc::new(daemons.iter().map(runs_on).collect());
                let rooms = || Rc::new(Rooms::new(&site, daemons, dimensions, observed));
                site.rooms = rooms_by_daemons.entry(site.daemons.clone()).or_insert_with(rooms).clone();
                site.types.intersect_with(&outlet.available);
                site.types.difference_with(&site.rooms.overfull);
                site.by_price = outlet.by_price.iter().copied().filter(|each| site.types.contains(*each)).collect();
                self.sites.push(site);
            }
        }
        self.pools.push(pool);
    }

    #[inline]
    pub fn room(&self, machine: Machine) -> &[i64] {
        self.sites[machine.site].room(machine.instance_type)
    }

    /// Dollars an hour, with the pool's own cost for each node.
    pub fn cost(&self, machine: Machine) -> f64 {
        let site = &self.sites[machine.site];
        site.outlet.prices[machine.instance_type] + site.pool.overhead_price
    }

    pub fn instance_type(&self, machine: Machine) -> &'a InstanceType {
        &self.sites[machine.site].pool.shelf.types[machine.instance_type]
    }

    pub fn is_exotic(&self, machine: Machine) -> bool {
        self.sites[machine.site].pool.shelf.exotic.contains(machine.instance_type)
    }
}

impl Site<'_> {
    #[inline]
    pub fn room(&self, instance_type: usize) -> &[i64] {
        &self.rooms.amounts[instance_type * self.rooms.width..][..self.rooms.width]
    }

    pub fn is_reserved(&self) -> bool {
        self.outlet.offering.reservation.is_some()
    }

    /// Whether a node here must meet `minValues`. They guard against shortages, and a reservation has none.
    pub fn needs_variety(&self) -> bool {
        self.pool.insists_on_min_values && !self.pool.min_values.is_empty() && !self.is_reserved()
    }

    /// Whether a label's value here differs from one instance type to the next.
    pub fn leaves_to_type(&self, key: &str) -> bool {
        InstanceType::decides(key) && !self.template.contains_key(key)
    }

    /// The value of a label that is not left to the type.
    pub fn label(&self, key: &str) -> Option<&str> {
        match key {
            labels::HOSTNAME | NodeRules::NODE_NAME => Some(UNNAMED),
            labels::REGISTERED | labels::INITIALIZED | ANYWHERE | NodeRules::NEW_NODE => Some("true"),
            labels::NODE_CLASS => Some(self.pool.class()),
            _ if Offering::KEYS.contains(&key) => self.outlet.offering.label(key),
            _ => self.template.get(key)?.as_deref(),
        }
    }

    /// Keeps those of `types` on which the label meets the requirement.
    pub fn narrow(&self, types: &mut FixedBitSet, key: &str, wanted: &Requirement) {
        if self.leaves_to_type(key) {
            types.intersect_with(&self.pool.shelf.types_meeting(key, wanted));
        } else if !wanted.matches(self.label(key)) {
            types.clear();
        }
    }

    pub fn types_meeting_any(&self, terms: &[Requirements]) -> FixedBitSet {
        let mut meeting = self.pool.shelf.no_types();
        for term in terms {
            let mut types = self.types.clone();
            term.iter().for_each(|(key, wanted)| self.narrow(&mut types, key, wanted));
            meeting.union_with(&types);
        }
        meeting
    }

    /// What the DaemonSet pods on a type request between them.
    pub fn overhead(&self, instance_type: usize, daemons: &[Daemon]) -> Resources {
        let mut total = Resources::new();
        let running = daemons.iter().zip(self.daemons.iter()).filter(|(_, types)| types.contains(instance_type));
        running.for_each(|(daemon, _)| total += &daemon.needs.requests);
        total
    }
}

impl Rooms {
    fn new(site: &Site, daemons: &[Daemon], dimensions: &Dimensions, observed: &Observed) -> Self {
        let (shelf, class, width) = (site.pool.shelf, site.pool.class(), dimensions.len());
        let mut rooms = Self { width, amounts: vec![0; width * shelf.types.len()], overfull: shelf.no_types() };
        let of_daemons = daemons.iter().flat_map(|daemon| daemon.needs.requests.iter().map(|(name, _)| name));
        for resource in of_daemons.chain(dimensions.resources.iter().copied()).collect::<BTreeSet<_>>() {
            let mut column = shelf.allocatable(resource).map_or_else(|| vec![0; shelf.types.len()], <[_]>::to_vec);
            if observed.has_nodes_of(class) {
                for each in site.types.ones() {
                    let ceiling = observed.ceiling(class, &shelf.types[each], resource);
                    column[each] =
                        ceiling.map_or(column[each], |it| column[each].min(dimensions::amount(resource, it)));
                }
            }
            for (daemon, types) in daemons.iter().zip(site.daemons.iter()) {
                let request = dimensions::amount(resource, daemon.needs.requests.get(resource));
                types.ones().for_each(|each| column[each] = column[each].saturating_sub(request));
            }
            let axis = dimensions.resources.iter().position(|name| *name == resource);
            for each in site.types.ones() {
                match axis {
                    _ if column[each] < 0 => rooms.overfull.insert(each),
                    Some(axis) => rooms.amounts[each * width + axis] = column[each],
                    None => {}
                }
            }
        }
        for each in site.types.ones().filter(|_| dimensions.counts_volumes()) {
            let limit = |driver: &str| observed.attach_limit(driver, Some(&shelf.types[each]));
            let slots = dimensions.slots_left(&BTreeSet::new(), limit);
            rooms.amounts[(each + 1) * width - slots.len()..(each + 1) * width].copy_from_slice(&slots);
        }
        rooms
    }
}
