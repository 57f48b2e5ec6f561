//! Gathers items of one class and of like proportions, which a linear program need not tell apart.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::problem::Load;
use super::state::{Lane, Table, fits};

/// Within a group, the ratio of the two dearest axes differs by less than this factor.
const WIDTH: f64 = 1.1;

pub(super) struct Group {
    pub load: Load,
    pub size: Vec<Lane>,
    mean: Vec<Lane>,
    class: usize,
}

/// Leaves out the items that need an exotic bin type.
pub(super) fn of(table: &Table, items: &Load, bin_types: &[usize]) -> Vec<Group> {
    let Some(axes) = dearest_axes(table, items, bin_types) else { return Vec::new() };
    let mut loads = BTreeMap::<_, Load>::new();
    for (item, count) in items.iter().filter(|(item, _)| !table.needs_exotic[*item]) {
        let size = table.size(*item).as_flattened();
        let ratio = ((size[axes.0] + 1.0) / (size[axes.1] + 1.0)).log(WIDTH).round() as i64;
        let is_used = size.iter().map(|amount| *amount > 0.0).collect_vec();
        loads.entry((table.items[*item].class, ratio, is_used)).or_default().push((*item, *count));
    }
    table.spend(4 * items.len());
    let group = |((class, ..), load): ((usize, _, _), Load)| {
        let (size, count) = (table.size_of(&load), load.iter().map(|(_, count)| f64::from(*count)).sum::<f64>());
        Group { class, mean: size.iter().map(|lane| lane.map(|amount| amount / count)).collect(), size, load }
    };
    loads.into_iter().map(group).collect()
}

/// The two axes on which the items would cost the most, if they needed no other. Usually CPU and memory.
fn dearest_axes(table: &Table, items: &Load, bin_types: &[usize]) -> Option<(usize, usize)> {
    let demand = table.size_of(items);
    let costs = demand.as_flattened().iter().enumerate().map(|(axis, amount)| {
        let each = bin_types.iter().map(|at| table.costs[*at] / table.room(*at).as_flattened()[axis].max(1.0));
        (axis, each.fold(f64::MAX, f64::min) * amount)
    });
    costs.sorted_by(|a, b| b.1.total_cmp(&a.1)).map(|(axis, _)| axis).next_tuple()
}

impl Group {
    /// The axis on which the group would fill the most nodes of the bin type, and how many it would on each axis.
    pub fn nodes(&self, table: &Table, bin_type: usize) -> Option<(usize, Vec<f64>)> {
        let room = table.room(bin_type);
        if !table.bin_types[bin_type].classes.contains(self.class) || !fits(&self.mean, room) {
            return None;
        }
        let nodes = self.size.as_flattened().iter().zip(room.as_flattened()).map(|(size, room)| size / room.max(1.0));
        let nodes = nodes.collect_vec();
        Some((nodes.iter().position_max_by(|a, b| a.total_cmp(b))?, nodes))
    }
}
