//! Splits the packer's items into parts that share no pool and no node. Each is packed alone, since the packer's limited
//! effort would otherwise be divided among them.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::Placer;
use super::packing::Piece;

pub(super) fn split(placer: &Placer, pieces: Vec<Piece>) -> Vec<Vec<Piece>> {
    let supply = placer.context.supply;
    if supply.pools.len() < 2 {
        return vec![pieces];
    }
    // A disjoint-set forest over the pieces. Each pool and each node joins the pieces that can use it.
    let mut parents: Vec<_> = (0..pieces.len()).collect();
    let (mut by_type_set, mut by_pool, mut by_bins, mut by_node) = Default::default();
    for (at, piece) in pieces.iter().enumerate() {
        // Returns whether the piece is the first with that key.
        let mut join = |firsts: &mut HashMap<usize, usize>, key| {
            let first = *firsts.entry(key).or_insert(at);
            let (own, other) = (root(&mut parents, at), root(&mut parents, first));
            parents[own.max(other)] = own.min(other);
            first == at
        };
        if join(&mut by_type_set, piece.feasible) {
            let targets = placer.partitions.type_sets[piece.feasible].targets();
            targets.for_each(|(target, _)| _ = join(&mut by_pool, supply.targets[target].pool.id));
        }
        if let Some(bins) = piece.item.bins.as_ref().filter(|bins| join(&mut by_bins, Rc::as_ptr(bins).addr())) {
            bins.ones().for_each(|node| _ = join(&mut by_node, node));
        }
    }
    let mut parts: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (at, piece) in pieces.into_iter().enumerate() {
        parts.entry(root(&mut parents, at)).or_default().push(piece);
    }
    parts.into_values().collect()
}

fn root(parents: &mut [usize], mut at: usize) -> usize {
    while parents[at] != at {
        parents[at] = parents[parents[at]];
        at = parents[at];
    }
    at
}
