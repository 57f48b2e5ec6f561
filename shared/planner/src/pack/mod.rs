//! Packs items into free bins and the cheapest set of priced offers. It knows numbers, and nothing of Kubernetes.
//!
//! A few items are packed exactly (`exact`). Otherwise a small linear program gives each resource a price (`bound`),
//! and `greedy` keeps building the node that holds the most worth for its cost (`fill`). Where nodes are many and
//! items few, a linear program over whole loads may do better (`columns`). Then `repack` empties a few nodes at a
//! time and looks for a cheaper set, and `merge` joins nodes where that costs no more.
//! Effort is counted in steps, so no result depends on the clock.

mod bound;
mod columns;
mod exact;
mod fill;
mod greedy;
mod merge;
mod repack;
mod state;
mod tally;

use std::rc::Rc;

use fixedbitset::FixedBitSet;

use self::state::{State, Table};
use super::allowance::Charge;
use super::dimensions::{Vector, fits};

pub(super) use tally::{Mark, Tally};

pub(super) struct Item {
    pub size: Vector,
    pub count: u32,
    pub marks: Tally,
    /// Offers say which classes they take.
    pub class: usize,
    /// The ids of the bins that take it.
    pub bins: Option<Rc<FixedBitSet>>,
}

/// A kind of node that can be bought as often as the accounts allow.
#[derive(Clone, Default)]
pub(super) struct Offer {
    pub cost: f64,
    pub room: Vector,
    pub classes: Rc<FixedBitSet>,
    pub charges: Vec<Charge>,
    /// Bought only for an item that no other offer holds.
    pub is_exotic: bool,
    /// Filled before anything is paid for.
    pub is_prepaid: bool,
}

/// Room that is there already.
pub(super) struct Bin<'a> {
    pub id: usize,
    pub room: &'a [i64],
    pub tally: &'a Tally,
}

pub(super) struct Problem<'a> {
    pub items: &'a [Item],
    /// Cheapest first.
    pub offers: &'a [Offer],
    pub bins: &'a [Bin<'a>],
    pub accounts: &'a [i64],
}

/// Items in ascending order, and how many of each.
pub(super) type Load = Vec<(usize, u32)>;

/// Items that the accounts leave no room for are in none of the loads.
#[derive(Clone, Default)]
pub(super) struct Packing {
    /// By bin id.
    pub bins: Vec<(usize, Load)>,
    /// By offer.
    pub nodes: Vec<(usize, Load)>,
}

impl Item {
    fn may_go_in(&self, bin: &Bin) -> bool {
        self.bins.as_ref().is_some_and(|bins| bins.contains(bin.id))
    }
}

impl Offer {
    /// But for its cost.
    pub fn is_as_good_as(&self, other: &Self) -> bool {
        let is_charged_too =
            |(account, charge): &Charge| other.charges.iter().any(|theirs| theirs.0 == *account && theirs.1 >= *charge);
        fits(&other.room, &self.room)
            && (other.is_exotic || !self.is_exotic)
            && self.classes.is_superset(&other.classes)
            && self.charges.iter().all(is_charged_too)
    }

    fn takes(&self, item: &Item) -> bool {
        self.classes.contains(item.class) && fits(&item.size, &self.room)
    }
}

/// Makes a node's share of a limit outweigh its price.
const SCARCITY: f64 = 100.0;

pub(super) fn pack(problem: &Problem) -> Packing {
    let table = Table::new(problem, problem.offers.iter().map(|offer| offer.cost));
    let cheapest = solve(&table, problem.bins);
    if cheapest.left.is_empty() {
        return cheapest.into_packing();
    }
    // A limit has shut items out, so try again with the nodes that make the most of it.
    let share = |(account, charge): &Charge| *charge as f64 / problem.accounts[*account].max(1) as f64;
    let surcharge = |offer: &Offer| SCARCITY * cheapest.cost * offer.charges.iter().map(share).sum::<f64>();
    let table = Table::new(problem, problem.offers.iter().map(|offer| offer.cost + surcharge(offer)));
    let fullest = solve(&table, problem.bins);
    if fullest.unpacked() < cheapest.unpacked() { fullest.into_packing() } else { cheapest.into_packing() }
}

fn solve<'a>(table: &'a Table, bins: &[Bin]) -> State<'a> {
    let mut start = State::new(table);
    if let Some(best) = exact::finish(&start, bins) {
        return best;
    }
    greedy::use_what_is_free(&mut start, bins);
    if let Some(best) = exact::finish(&start, &[]) {
        return best;
    }
    let mut best = greedy::finish(start.clone());
    if let Some(better) =
        columns::buy_bulk(&start, &best).map(greedy::finish).filter(|other| other.is_better_than(&best))
    {
        best = better;
    }
    repack::improve(&mut best);
    merge::fewer_nodes(&mut best);
    best
}
