//! The zones for a catalog that has none of the cluster's.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use joiner_core::catalog::{Catalog, Zone};
use joiner_core::labels;
use joiner_core::requirements::Operator;
use joiner_core::snapshot::Snapshot;

use crate::output::grouped;

/// Those of the node classes' subnets and of the nodes.
pub(crate) fn in_use(snapshot: &Snapshot) -> Vec<Zone> {
    let subnets = snapshot.classes.iter().flat_map(|class| &class.status.subnets);
    let of_subnets = subnets.map(|subnet| (&subnet.zone, subnet.zone_id.as_ref()));
    let nodes = snapshot.nodes.iter();
    let of_nodes = nodes.filter_map(|node| Some((node.labels.get(labels::ZONE)?, node.labels.get(labels::ZONE_ID))));
    let zones: BTreeMap<_, _> = of_nodes.chain(of_subnets).collect();
    zones.into_iter().map(|(name, id)| Zone { name: name.clone(), id: id.cloned().unwrap_or_default() }).collect()
}

/// For files alone. The region is the one that the nodes, the pools, the pods and the volumes name most.
pub(crate) fn follow_files(catalog: Catalog, snapshot: &Snapshot, notes: &mut Vec<String>) -> Catalog {
    let used = in_use(snapshot);
    let named = Vec::from_iter(used.iter().map(|zone| zone.name.as_str()).chain(asked_for(snapshot, labels::ZONE)));
    let regions = asked_for(snapshot, labels::REGION).filter(|name| is_region(name));
    let by_region = grouped(named.iter().filter_map(|name| region_of(name)).chain(regions), |it| *it);
    let Some((region, _)) = by_region.into_iter().max_by_key(|(_, mentions)| mentions.len()) else {
        if [labels::ZONE, labels::REGION, labels::ZONE_ID].iter().any(|key| asked_for(snapshot, key).next().is_some()) {
            notes.push(format!("the files show no region, so {} is assumed; --prices gives another", catalog.region));
        }
        return catalog;
    };

    let mut names: BTreeSet<_> = ["a", "b", "c"].map(|letter| format!("{region}{letter}")).into();
    names.extend(used.iter().map(|zone| zone.name.clone()));
    names.extend(named.iter().filter(|name| region_of(name) == Some(region)).map(|name| (*name).to_owned()));
    if names.iter().eq(catalog.zones.iter().map(|zone| &zone.name)) {
        return catalog;
    }
    notes.push(format!(
        "from the zones that the files name, the region is taken to be {region}, with {}",
        names.iter().join(", ")
    ));
    let zone =
        |name: String| used.iter().find(|it| it.name == name).cloned().unwrap_or(Zone { name, id: String::new() });
    catalog.in_zones(names.into_iter().map(zone).collect())
}

fn asked_for<'a>(snapshot: &'a Snapshot, key: &'a str) -> impl Iterator<Item = &'a str> {
    let templates = || snapshot.pools.iter().map(|pool| &pool.spec.template);
    let required = templates().flat_map(|it| it.spec.requirements.iter());
    let required = required.filter(move |it| labels::canonical(&it.key) == key && it.operator == Operator::In);
    let labelled = templates().filter_map(move |it| it.metadata.labels.get(key));
    let terms = snapshot.pods.iter().map(|pod| &pod.needs).dedup().flat_map(|needs| &needs.node.terms);
    let selected = terms.chain(snapshot.volumes.all_terms()).filter_map(move |term| term.get(key)?.finite_values());
    required.flat_map(|it| &it.values).chain(labelled).chain(selected.flatten()).map(String::as_str)
}

/// `None` unless the name is shaped like an Availability Zone's, such as `eu-west-1a`.
fn region_of(zone: &str) -> Option<&str> {
    zone.strip_suffix(|letter| matches!(letter, 'a'..='f')).filter(|region| is_region(region))
}

/// By its shape, so that a new region counts and most typos do not.
fn is_region(name: &str) -> bool {
    const DIRECTIONS: [&str; 9] =
        ["central", "east", "west", "north", "south", "northeast", "northwest", "southeast", "southwest"];
    match Vec::from_iter(name.split('-'))[..] {
        [_, direction, number] | [_, _, direction, number] => {
            DIRECTIONS.contains(&direction) && number.parse::<u8>().is_ok()
        }
        _ => false,
    }
}
