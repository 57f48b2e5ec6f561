//! Selects node types by price: the cheapest for one node, and the few that the packer needs to consider.

use std::collections::BTreeSet;
use std::rc::Rc;

use fixedbitset::FixedBitSet;

use crate::dimensions;
use crate::discounts::{Discount, Discounts};
use crate::launch_target::LaunchTarget;
use crate::min_values::meets_min_values;
use crate::node_types::NodeTypeSet;
use crate::pack::{BinType, Item};
use crate::quotas::Quotas;
use crate::supply::{NodeType, Supply};

/// In millicores.
const CPU_STEP: i64 = 100;
const MAX_CPU_LEVELS: i64 = 20;

/// The cheapest node type that fits `size`. As at launch, an exotic type is chosen only if it is reserved or no
/// ordinary type fits.
pub(crate) fn cheapest(supply: &Supply, quotas: &Quotas, feasible: &NodeTypeSet, size: &[i64]) -> Option<NodeType> {
    let is_avoided =
        |node_type: &NodeType| supply.is_exotic(*node_type) && !supply.targets[node_type.target].is_reserved();
    let best_at = |target| {
        let mut all = feasible.fitting(supply, quotas, target, size).peekable();
        let first = *all.peek()?;
        cheapest_among(supply, all.filter(|node_type| !is_avoided(node_type)), size).or(Some(first))
    };
    let targets = feasible
        .targets()
        .map(|(target, _)| target)
        .filter(|target| meets_min_values(supply, quotas, feasible, *target, size));
    let by_cost = |a: &NodeType, b: &NodeType| supply.cost(*a, size).total_cmp(&supply.cost(*b, size));
    targets.filter_map(best_at).min_by(|a, b| is_avoided(a).cmp(&is_avoided(b)).then(by_cost(a, b)))
}

/// Takes node types in the order of their base cost, which CPU credits and a larger volume can only add to.
pub(crate) fn cheapest_among(
    supply: &Supply,
    mut node_types: impl Iterator<Item = NodeType>,
    size: &[i64],
) -> Option<NodeType> {
    let mut best = node_types.next()?;
    while supply.base_cost(best) < supply.cost(best, size)
        && let Some(next) = node_types.next().filter(|next| supply.base_cost(*next) < supply.cost(best, size))
    {
        if supply.cost(next, size) < supply.cost(best, size) {
            best = next;
        }
    }
    Some(best)
}

/// The node types that no other type dominates, and the packer's bin type for each. A type is dominated when another is
/// as cheap and as large, takes the same pods and uses no more quota.
pub(crate) fn undominated(
    supply: &Supply,
    quotas: &Quotas,
    discounts: &Discounts,
    classes: &[&NodeTypeSet],
    items: &[&Item],
    is_allowed: &dyn Fn(NodeType) -> bool,
) -> (Vec<NodeType>, Vec<BinType>) {
    let mut demand = vec![0; items.first().map_or(0, |item| item.size.len())];
    items.iter().for_each(|item| dimensions::add(&mut demand, &item.size, item.count.into()));
    let mut candidates = Vec::new();
    let targets: BTreeSet<_> = classes.iter().flat_map(|feasible| feasible.targets()).map(|(at, _)| at).collect();
    for (at, target) in targets.into_iter().map(|at| (at, &supply.targets[at])) {
        let parts = parts_by_class(target, classes.iter().map(|feasible| feasible.types_at(at)));
        for instance_type in target.by_price.iter().copied() {
            let node_type = NodeType { target: at, instance_type };
            let part = parts.iter().find(|(types, _)| types.contains(instance_type));
            let Some((_, classes)) = part.filter(|_| quotas.covers(supply, node_type) && is_allowed(node_type)) else {
                continue;
            };
            let discounts = discounts.on(supply, node_type);
            for millicores in cpu_levels(supply, node_type, &demand) {
                let cost = supply.base_cost(node_type) + supply.credits(node_type, millicores);
                for discount in discounts.iter().copied().chain([Discount::default()]) {
                    candidates.push((discount.cost(cost), node_type, millicores, classes.clone(), discount));
                }
            }
        }
    }
    candidates.sort_by(|a, b| a.0.total_cmp(&b.0));

    let (mut node_types, mut bin_types) = (Vec::new(), Vec::<BinType>::new());
    let mut bin_type = BinType::default();
    for (cost, node_type, millicores, classes, discount) in candidates {
        // Room beyond what all the pods need between them is worth nothing.
        bin_type.room.clear();
        bin_type.room.extend(supply.room(node_type).iter().zip(&demand).map(|(room, demand)| *room.min(demand)));
        if let Some(axis) = supply.cpu_axis {
            bin_type.room[axis] = millicores;
        }
        bin_type.charges.clear();
        bin_type.charges.extend(quotas.charges(supply, node_type));
        bin_type.is_prepaid = supply.targets[node_type.target].is_reserved();
        bin_type.is_exotic = supply.is_exotic(node_type) && !bin_type.is_prepaid;
        (bin_type.cost, bin_type.classes) = (cost, classes);
        discount.apply_to(&mut bin_type, supply, node_type);
        if !bin_types.iter().rev().any(|kept| kept.is_as_good_as(&bin_type)) {
            node_types.push(node_type);
            bin_types.push(bin_type.clone());
        }
    }
    (node_types, bin_types)
}

/// The packer needs a fixed cost for each bin type, and a burstable node's cost rises with its pods' CPU. So it is
/// offered once for each of these amounts of CPU, and any other node only with all that it has.
fn cpu_levels(supply: &Supply, node_type: NodeType, demand: &[i64]) -> impl Iterator<Item = i64> + use<> {
    let all = supply.cpu_axis.map_or(0, |axis| supply.room(node_type)[axis].min(demand[axis]));
    let step = CPU_STEP * (1 + all / (CPU_STEP * MAX_CPU_LEVELS));
    // The packer would spend a reservation on its smallest level.
    let is_reserved = supply.targets[node_type.target].is_reserved();
    let partial =
        if supply.instance_type(node_type).extras.credits.is_some() && !is_reserved { (all - 1) / step } else { 0 };
    (1..=partial).map(move |level| level * step).chain([all])
}

/// Splits a launch target's instance types by the item classes that can use them. Types that no class can use are left
/// out.
fn parts_by_class<'t>(
    target: &LaunchTarget,
    classes: impl ExactSizeIterator<Item = Option<&'t FixedBitSet>>,
) -> Vec<(FixedBitSet, Rc<FixedBitSet>)> {
    let mut parts = vec![(target.types.clone(), FixedBitSet::with_capacity(classes.len()))];
    for (class, usable) in classes.enumerate().filter_map(|(class, usable)| Some((class, usable?))) {
        for at in 0..parts.len() {
            let (types, users) = &mut parts[at];
            if types.is_subset(usable) {
                users.insert(class);
            } else if !types.is_disjoint(usable) {
                let mut split = (&*types & usable, users.clone());
                split.1.insert(class);
                types.difference_with(usable);
                parts.push(split);
            }
        }
    }
    parts.into_iter().filter(|(_, users)| !users.is_clear()).map(|(types, users)| (types, Rc::new(users))).collect()
}
