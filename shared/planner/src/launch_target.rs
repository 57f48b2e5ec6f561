//! The labels, DaemonSets and free room of the nodes that one pool can launch in one zone and capacity type.

use std::collections::BTreeSet;
use std::rc::Rc;

use fixedbitset::FixedBitSet;
use joiner_core::api::ClassKind;
use joiner_core::catalog::{InstanceType, Offering};
use joiner_core::labels;
use joiner_core::requirements::{Requirement, Requirements};
use joiner_core::resources::Resources;
use joiner_core::snapshot::NodeRules;

use crate::daemons::Daemon;
use crate::dimensions::{self, Dimensions};
use crate::hosts::{ANYWHERE, UNNAMED};
use crate::market::OfferingGroup;
use crate::node_pool::Pool;
use crate::observed::Observed;
use crate::pool_labels::LabelChoice;

/// Everything about a new node except its instance type: a pool, a choice of labels, a zone and a capacity type.
pub(crate) struct LaunchTarget<'a> {
    pub pool: Rc<Pool<'a>>,
    pub label_choice: Rc<LabelChoice>,
    pub offerings: &'a OfferingGroup,
    /// The instance types that the pool allows here, that are available, and that fit their DaemonSet pods.
    pub types: FixedBitSet,
    /// `types`, cheapest first.
    pub by_price: Vec<usize>,
    /// For each DaemonSet, the types on which it runs.
    pub daemons: Rc<Vec<FixedBitSet>>,
    pub rooms: Rc<Rooms>,
}

/// Allocatable minus DaemonSet requests, as a matrix with a row for each instance type.
#[derive(Default)]
pub(crate) struct Rooms {
    width: usize,
    amounts: Vec<i64>,
    /// The types that are too small for their DaemonSet pods alone.
    pub overfull: FixedBitSet,
}

impl LaunchTarget<'_> {
    #[inline]
    pub fn room(&self, instance_type: usize) -> &[i64] {
        &self.rooms.amounts[instance_type * self.rooms.width..][..self.rooms.width]
    }

    pub fn is_reserved(&self) -> bool {
        self.offerings.sample.reservation.is_some()
    }

    /// Whether a node here must meet `minValues`. They guard against capacity shortages, so a reservation is exempt.
    pub fn enforces_min_values(&self) -> bool {
        self.pool.has_strict_min_values && !self.pool.min_values.is_empty() && !self.is_reserved()
    }

    /// Whether a label's value here differs from one instance type to the next.
    pub fn depends_on_type(&self, key: &str) -> bool {
        InstanceType::decides(key) && !self.label_choice.contains_key(key)
    }

    /// The value of a label that does not depend on the instance type.
    pub fn label(&self, key: &str) -> Option<&str> {
        match key {
            labels::HOSTNAME | NodeRules::NODE_NAME => Some(UNNAMED),
            labels::REGISTERED | labels::INITIALIZED | ANYWHERE | NodeRules::NEW_NODE => Some("true"),
            _ if key == ClassKind::served().key => Some(self.pool.class()),
            _ if Offering::KEYS.contains(&key) => self.offerings.sample.label(key),
            _ => self.label_choice.get(key)?.as_deref(),
        }
    }

    /// Removes from `types` the instance types on which the label fails the requirement.
    pub fn narrow(&self, types: &mut FixedBitSet, key: &str, wanted: &Requirement) {
        if self.depends_on_type(key) {
            types.intersect_with(&self.pool.catalog.types_meeting(key, wanted));
        } else if !wanted.matches(self.label(key)) {
            types.clear();
        }
    }

    pub fn types_meeting_any(&self, terms: &[Requirements]) -> FixedBitSet {
        let mut meeting = self.pool.catalog.no_types();
        for term in terms {
            let mut types = self.types.clone();
            term.iter().for_each(|(key, wanted)| self.narrow(&mut types, key, wanted));
            meeting.union_with(&types);
        }
        meeting
    }

    /// The total requests of the DaemonSet pods on an instance type.
    pub fn overhead(&self, instance_type: usize, daemons: &[Daemon]) -> Resources {
        let mut total = Resources::new();
        let running = daemons.iter().zip(self.daemons.iter()).filter(|(_, types)| types.contains(instance_type));
        running.for_each(|(daemon, _)| total += &daemon.needs.requests);
        total
    }
}

impl Rooms {
    pub fn new(target: &LaunchTarget, daemons: &[Daemon], dimensions: &Dimensions, observed: &Observed) -> Self {
        let (catalog, class, width) = (target.pool.catalog, target.pool.class(), dimensions.len());
        let mut rooms = Self { width, amounts: vec![0; width * catalog.types.len()], overfull: catalog.no_types() };
        let of_daemons = daemons.iter().flat_map(|daemon| daemon.needs.requests.iter().map(|(name, _)| name));
        for resource in of_daemons.chain(dimensions.resources.iter().copied()).collect::<BTreeSet<_>>() {
            let mut column = catalog.allocatable(resource).map_or_else(|| vec![0; catalog.types.len()], <[_]>::to_vec);
            if observed.has_nodes_of(class) {
                for each in target.types.ones() {
                    let ceiling = observed.ceiling(class, &catalog.types[each], resource);
                    column[each] =
                        ceiling.map_or(column[each], |it| column[each].min(dimensions::amount(resource, it)));
                }
            }
            for (daemon, types) in daemons.iter().zip(target.daemons.iter()) {
                let request = dimensions::amount(resource, daemon.needs.requests.get(resource));
                types.ones().for_each(|each| column[each] = column[each].saturating_sub(request));
            }
            let axis = dimensions.resources.iter().position(|name| *name == resource);
            for each in target.types.ones() {
                match axis {
                    _ if column[each] < 0 => rooms.overfull.insert(each),
                    Some(axis) => rooms.amounts[each * width + axis] = column[each],
                    None => {}
                }
            }
        }
        for each in target.types.ones().filter(|_| dimensions.counts_volumes()) {
            let limit = |driver: &str| observed.attach_limit(driver, Some(&catalog.types[each]));
            let slots = dimensions.slots_left(&BTreeSet::new(), limit);
            rooms.amounts[(each + 1) * width - slots.len()..(each + 1) * width].copy_from_slice(&slots);
        }
        rooms
    }
}
