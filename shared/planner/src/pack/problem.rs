//! The packer's input and output.

use std::rc::Rc;

use fixedbitset::FixedBitSet;

use crate::dimensions::{Vector, fits};

/// The index of a quota, and how much a node takes from it.
pub(crate) type Charge = (usize, i64);

/// `count` identical things to pack.
#[derive(Clone)]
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
    /// The quota of the commitment that has prepaid it, and the dollars an hour that this covers.
    pub commitment: Option<usize>,
    pub covered: f64,
    /// For the caller: the warm instance that it stands for.
    pub warm: Option<usize>,
}

/// The free room of a node that exists or is already planned.
pub(crate) struct Bin<'a> {
    pub id: usize,
    pub room: &'a [i64],
    pub node_caps: &'a Caps,
}

pub(crate) struct Problem<'a> {
    pub items: &'a [&'a Item],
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
    /// What the new nodes cost.
    pub cost: f64,
    /// No packing of these items costs less, even without their optional caps.
    pub lower_bound: f64,
    /// How many items are in none of the loads.
    pub unpacked: u64,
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

    /// How much it takes of its commitment.
    pub(super) fn commitment_charge(&self) -> f64 {
        self.charges.iter().filter(|(quota, _)| Some(*quota) == self.commitment).map(|(_, it)| *it as f64).sum()
    }

    pub(super) fn takes(&self, item: &Item) -> bool {
        self.classes.contains(item.class) && fits(&item.size, &self.room)
    }
}

/// `count` pods of the kind that `key` names, and the `limit` on such pods on the same node. A pod that only avoids a
/// kind has a count of zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Cap {
    pub key: usize,
    pub count: u32,
    pub limit: u32,
}

impl Cap {
    pub(super) fn is_required(&self) -> bool {
        self.key < Caps::optional_key(0)
    }
}

/// The caps of one pod, or of all the pods on a node, sorted by key. They limit how many pods of a kind may share a
/// node, and so express host ports, and anti-affinity and spread by hostname.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Caps {
    all: Vec<Cap>,
    /// Set on a node to which the optional caps do not apply.
    pub waives_optional: bool,
}

impl Caps {
    /// The key of an optional cap. Other keys count up from zero.
    pub const fn optional_key(number: usize) -> usize {
        usize::MAX / 2 + number
    }

    pub fn as_slice(&self) -> &[Cap] {
        &self.all
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn insert(&mut self, cap: Cap) {
        match self.all.binary_search_by_key(&cap.key, |each| each.key) {
            Ok(at) => {
                self.all[at].count += cap.count;
                self.all[at].limit = self.all[at].limit.min(cap.limit);
            }
            Err(at) => self.all.insert(at, cap),
        }
    }

    pub fn add(&mut self, other: &Self, times: u32) {
        other.all.iter().for_each(|cap| self.insert(Cap { count: cap.count * times, ..*cap }));
    }

    /// How many more pods with the caps `other` this node can take.
    #[inline]
    pub fn room_for(&self, other: &Self) -> u32 {
        if other.is_empty() { u32::MAX } else { self.room_for_capped(other) }
    }

    fn room_for_capped(&self, other: &Self) -> u32 {
        let room = |cap: &Cap| {
            let present = self.all.binary_search_by_key(&cap.key, |each| each.key).map(|at| self.all[at]);
            let (count, limit) =
                present.map_or((0, cap.limit), |present| (present.count, present.limit.min(cap.limit)));
            limit.saturating_sub(count).checked_div(cap.count).unwrap_or(if count <= cap.limit { u32::MAX } else { 0 })
        };
        other.all.iter().filter(|cap| !self.waives_optional || cap.is_required()).map(room).min().unwrap_or(u32::MAX)
    }
}

impl FromIterator<Cap> for Caps {
    fn from_iter<I: IntoIterator<Item = Cap>>(caps: I) -> Self {
        let mut node_caps = Self::default();
        caps.into_iter().for_each(|cap| node_caps.insert(cap));
        node_caps
    }
}
