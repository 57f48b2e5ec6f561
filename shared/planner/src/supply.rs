//! Works out the node types that the NodePools can launch, and the room that each has for the waiting pods.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::rc::Rc;

use fixedbitset::FixedBitSet;
use joiner_core::catalog::{CapacityType, InstanceType};
use joiner_core::limits;
use joiner_core::resources::{CPU, EPHEMERAL_STORAGE};
use joiner_core::snapshot::Snapshot;

use crate::daemons::Daemon;
use crate::dimensions::Dimensions;
use crate::launch_target::{LaunchTarget, Rooms};
use crate::market::Market;
use crate::node_pool::Pool;
use crate::observed::Observed;
use crate::plan::{Offer, SkippedPool};
use crate::pool_labels::{self, RequestedLabels};
use crate::settings::Settings;
use crate::shapes::Shape;

/// Everything that the NodePools can launch for one plan.
pub(crate) struct Supply<'a> {
    /// Highest weight first.
    pub pools: Vec<Rc<Pool<'a>>>,
    pub targets: Vec<LaunchTarget<'a>>,
    pub skipped: Vec<SkippedPool>,
    /// `None` if no waiting pod requests CPU.
    pub cpu_axis: Option<usize>,
    /// The same for ephemeral storage.
    pub storage_axis: Option<usize>,
    pub market: &'a Market,
}

/// One way to launch a node: an instance type at a launch target. Both fields are indexes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NodeType {
    pub target: usize,
    pub instance_type: usize,
}

impl<'a> Supply<'a> {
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
        let requested = RequestedLabels::of(snapshot, shapes, daemons);
        let [cpu_axis, storage_axis] =
            [CPU, EPHEMERAL_STORAGE].map(|it| dimensions.resources.iter().position(|name| *name == it));
        let mut supply =
            Self { pools: Vec::new(), targets: Vec::new(), skipped: Vec::new(), cpu_axis, storage_axis, market };
        let unreadable_limits = snapshot.limits.fault.as_ref().map(|fault| {
            format!("nothing is launched while the ConfigMap {} cannot be read: {fault}", limits::CONFIG_MAP)
        });
        for object in objects {
            match unreadable_limits
                .clone()
                .map_or_else(|| Pool::usable(supply.pools.len(), object, market, settings), Err)
            {
                Ok(pool) => supply.add_pool(Rc::new(pool), &requested, daemons, dimensions, observed),
                Err(reason) => supply.skipped.push(SkippedPool { pool: object.name().into(), reason }),
            }
        }
        supply
    }

    fn add_pool(
        &mut self,
        pool: Rc<Pool<'a>>,
        requested: &RequestedLabels,
        daemons: &[Daemon],
        dimensions: &Dimensions,
        observed: &Observed,
    ) {
        let types = pool.types();
        let mut rooms_by_daemons: HashMap<Rc<Vec<FixedBitSet>>, Rc<Rooms>> = HashMap::new();
        for label_choice in pool_labels::choices(&pool.requirements, pool.catalog, requested).into_iter().map(Rc::new) {
            for offerings in pool
                .catalog
                .offering_groups
                .iter()
                .filter(|offerings| offerings.sample.is_compatible(&pool.requirements))
            {
                let mut target = LaunchTarget {
                    pool: pool.clone(),
                    label_choice: label_choice.clone(),
                    offerings,
                    types: types.clone(),
                    by_price: Vec::new(),
                    daemons: Rc::default(),
                    rooms: Rc::default(),
                };
                let runs_on = |daemon: &Daemon| match daemon.tolerates(pool.taints()) {
                    true => target.types_meeting_any(&daemon.needs.node.terms),
                    false => pool.catalog.no_types(),
                };
                target.daemons = Rc::new(daemons.iter().map(runs_on).collect());
                let rooms = || Rc::new(Rooms::new(&target, daemons, dimensions, observed));
                target.rooms = rooms_by_daemons.entry(target.daemons.clone()).or_insert_with(rooms).clone();
                target.types.intersect_with(&offerings.available);
                target.types.difference_with(&target.rooms.overfull);
                target.by_price =
                    offerings.by_price.iter().copied().filter(|each| target.types.contains(*each)).collect();
                self.targets.push(target);
            }
        }
        self.pools.push(pool);
    }

    /// The DaemonSets that run on a node type.
    pub fn daemons_on(&self, node_type: NodeType) -> impl Iterator<Item = usize> {
        let daemons = self.targets[node_type.target].daemons.iter().enumerate();
        daemons.filter(move |(_, types)| types.contains(node_type.instance_type)).map(|(daemon, _)| daemon)
    }

    #[inline]
    pub fn room(&self, node_type: NodeType) -> &[i64] {
        self.targets[node_type.target].room(node_type.instance_type)
    }

    /// Dollars an hour, with the pool's overhead price for each node, and without CPU credits.
    pub fn base_cost(&self, node_type: NodeType) -> f64 {
        let target = &self.targets[node_type.target];
        target.offerings.costs[node_type.instance_type] + target.pool.overhead_price
    }

    /// Dollars an hour for a node with pods of this total size.
    pub fn cost(&self, node_type: NodeType, size: &[i64]) -> f64 {
        self.base_cost(node_type) + self.credits_for(node_type, size) + self.volume_surcharge(node_type, size)
    }

    pub fn credits_for(&self, node_type: NodeType, size: &[i64]) -> f64 {
        self.credits(node_type, self.cpu_axis.map_or(0, |axis| size[axis]))
    }

    /// The price of what the data volume needs beyond its smallest size.
    fn volume_surcharge(&self, node_type: NodeType, size: &[i64]) -> f64 {
        let Some(axis) = self.storage_axis else { return 0.0 };
        self.instance_type(node_type).extras.volume.map_or(0.0, |volume| volume.surcharge(volume.gib_for(size[axis])))
    }

    /// The price of the CPU credits for the node's DaemonSet pods and for pods that request so much.
    pub fn credits(&self, node_type: NodeType, millicores: i64) -> f64 {
        let instance_type = self.instance_type(node_type);
        let Some(axis) = self.cpu_axis.filter(|_| instance_type.extras.credits.is_some()) else { return 0.0 };
        let of_daemons = instance_type.allocatable.get(CPU).millis() - self.room(node_type)[axis];
        instance_type.extras.credits_for((of_daemons + millicores) as f64 / 1000.0)
    }

    /// The launch targets that differ from this one only in their zone, and this one.
    pub fn zones_of(&self, target: usize) -> impl Iterator<Item = usize> {
        let capacity_type = self.targets[target].offerings.sample.capacity_type;
        self.siblings_of(target).filter(move |at| self.targets[*at].offerings.sample.capacity_type == capacity_type)
    }

    /// The launch targets with this one's pool and labels, which are listed together.
    pub fn siblings_of(&self, target: usize) -> impl Iterator<Item = usize> {
        let is_sibling =
            move |at: &usize| Rc::ptr_eq(&self.targets[*at].label_choice, &self.targets[target].label_choice);
        let first = (0..target).rev().take_while(is_sibling).last().unwrap_or(target);
        (first..self.targets.len()).take_while(is_sibling)
    }

    pub fn zone(&self, target: usize) -> &'a str {
        &self.targets[target].offerings.sample.zone
    }

    pub fn instance_type(&self, node_type: NodeType) -> &'a InstanceType {
        &self.targets[node_type.target].pool.catalog.types[node_type.instance_type]
    }

    pub fn offer(&self, node_type: NodeType) -> Offer {
        let offerings = self.targets[node_type.target].offerings;
        Offer {
            instance_type: self.instance_type(node_type).name.to_string(),
            zone: offerings.sample.zone.to_string(),
            capacity_type: offerings.sample.capacity_type,
            price: offerings.prices[node_type.instance_type],
        }
    }

    pub fn is_spot(&self, node_type: NodeType) -> bool {
        self.targets[node_type.target].offerings.sample.capacity_type == CapacityType::Spot
    }

    pub fn is_exotic(&self, node_type: NodeType) -> bool {
        self.targets[node_type.target].pool.catalog.exotic.contains(node_type.instance_type)
    }
}
