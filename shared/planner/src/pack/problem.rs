//! The packer's input and output.

use std::rc::Rc;

use fixedbitset::FixedBitSet;

use super::caps::Caps;
use crate::dimensions::{Vector, fits};

/// The index of a quota, and how much a node takes from it.
pub(crate) type Charge = (usize, i64);

/// `count` identical things to pack.
pub(crate) struct Item {
    pub size: Vector,
    pub count: u32,
    pub caps: Caps,
    /// Items of one class can go on the same bin types.
    pub class: usize,
    /// The ids of the existing bins that may take the item.
    pub bins: Option<Rc<FixedBitSet>>,
}

/// A kind of node that can be bought as often as the quotas allow.
#[derive(Clone, Default)]
pub(crate) struct BinType {
    pub cost: f64,
    pub room: Vector,
    /// The item classes that it takes.
    pub classes: Rc<FixedBitSet>,
    pub charges: Vec<Charge>,
    /// Bought only for an item that no ordinary bin type fits.
    pub is_exotic: bool,
    /// Filled before anything else is bought, like a capacity reservation.
    pub is_prepaid: bool,
}

/// The free room of a node that exists or is already planned.
pub(crate) struct Bin<'a> {
    pub id: usize,
    pub room: &'a [i64],
    pub node_caps: &'a Caps,
}

pub(crate) struct Problem<'a> {
    pub items: &'a [Item],
    /// Cheapest first.
    pub bin_types: &'a [BinType],
    pub bins: &'a [Bin<'a>],
    /// What is left of each quota.
    pub quotas: &'a [i64],
}

/// The contents of one node: items in ascending order, and how many of each.
pub(crate) type Load = Vec<(usize, u32)>;

/// Items that the quotas leave no room for are in none of the loads.
#[derive(Clone, Default)]
pub(crate) struct Packing {
    /// Each used bin's id, and its load.
    pub bins: Vec<(usize, Load)>,
    /// Each new node's bin type, and its load.
    pub nodes: Vec<(usize, Load)>,
}

impl Item {
    pub(super) fn may_go_in(&self, bin: &Bin) -> bool {
        self.bins.as_ref().is_some_and(|bins| bins.contains(bin.id))
    }
}

impl BinType {
    /// Whether this bin type can replace `other` in any packing, cost aside.
    pub fn is_as_good_as(&self, other: &Self) -> bool {
        let is_charged_too =
            |(quota, charge): &Charge| other.charges.iter().any(|theirs| theirs.0 == *quota && theirs.1 >= *charge);
        fits(&other.room, &self.room)
            && (other.is_exotic || !self.is_exotic)
            && self.classes.is_superset(&other.classes)
            && self.charges.iter().all(is_charged_too)
    }

    pub(super) fn takes(&self, item: &Item) -> bool {
        self.classes.contains(item.class) && fits(&item.size, &self.room)
    }
}
