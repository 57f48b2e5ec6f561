//! Selects node types by price: the cheapest for one node, and the few that the packer needs to consider.

use std::rc::Rc;

use fixedbitset::FixedBitSet;

use crate::dimensions;
use crate::launch_target::LaunchTarget;
use crate::min_values::meets_min_values;
use crate::node_types::NodeTypeSet;
use crate::pack::{BinType, Item};
use crate::quotas::Quotas;
use crate::supply::{NodeType, Supply};

/// The cheapest node type that fits `size`. As at launch, an exotic type is chosen only if it is reserved or no
/// ordinary type fits.
pub(crate) fn cheapest(supply: &Supply, quotas: &Quotas, feasible: &NodeTypeSet, size: &[i64]) -> Option<NodeType> {
    let is_avoided =
        |node_type: &NodeType| supply.is_exotic(*node_type) && !supply.targets[node_type.target].is_reserved();
    let best_at = |target| {
        let mut node_types = feasible.fitting(supply, quotas, target, size).peekable();
        let first = *node_types.peek()?;
        Some(node_types.find(|node_type| !is_avoided(node_type)).unwrap_or(first))
    };
    let targets = feasible
        .targets()
        .map(|(target, _)| target)
        .filter(|target| meets_min_values(supply, quotas, feasible, *target, size));
    targets
        .filter_map(best_at)
        .min_by(|a, b| is_avoided(a).cmp(&is_avoided(b)).then(supply.cost(*a).total_cmp(&supply.cost(*b))))
}

/// The node types that no other type dominates, and the packer's bin type for each. A type is dominated when another is
/// as cheap and as large, takes the same pods and uses no more quota.
pub(crate) fn undominated(
    supply: &Supply,
    quotas: &Quotas,
    classes: &[&NodeTypeSet],
    items: &[Item],
) -> (Vec<NodeType>, Vec<BinType>) {
    let mut demand = vec![0; items.first().map_or(0, |item| item.size.len())];
    items.iter().for_each(|item| dimensions::add(&mut demand, &item.size, item.count.into()));
    let mut candidates = Vec::new();
    for (at, target) in supply.targets.iter().enumerate() {
        let parts = parts_by_class(target, classes.iter().map(|feasible| feasible.types_at(at)));
        for instance_type in target.by_price.iter().copied() {
            let node_type = NodeType { target: at, instance_type };
            let part = parts.iter().find(|(types, _)| types.contains(instance_type));
            candidates.extend(
                part.filter(|_| quotas.covers(supply, node_type)).map(|(_, classes)| (node_type, classes.clone())),
            );
        }
    }
    candidates.sort_by(|(a, _), (b, _)| supply.cost(*a).total_cmp(&supply.cost(*b)));

    let (mut node_types, mut bin_types) = (Vec::new(), Vec::<BinType>::new());
    let mut bin_type = BinType::default();
    for (node_type, classes) in candidates {
        // Room beyond what all the pods need between them is worth nothing.
        bin_type.room.clear();
        bin_type.room.extend(supply.room(node_type).iter().zip(&demand).map(|(room, demand)| *room.min(demand)));
        bin_type.charges.clear();
        bin_type.charges.extend(quotas.charges(supply, node_type));
        bin_type.is_prepaid = supply.targets[node_type.target].is_reserved();
        bin_type.is_exotic = supply.is_exotic(node_type) && !bin_type.is_prepaid;
        (bin_type.cost, bin_type.classes) = (supply.cost(node_type), classes);
        if !bin_types.iter().rev().any(|kept| kept.is_as_good_as(&bin_type)) {
            node_types.push(node_type);
            bin_types.push(bin_type.clone());
        }
    }
    (node_types, bin_types)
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
