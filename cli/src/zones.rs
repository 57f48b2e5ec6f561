//! The zones for a catalog that has none of the cluster's.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use joiner_core::catalog::{Catalog, Zone};
use joiner_core::labels;
use joiner_core::requirements::Operator;
use joiner_core::snapshot::Snapshot;

/// Those of the node classes' subnets and of the nodes.
pub(crate) fn in_use(snapshot: &Snapshot) -> Vec<Zone> {
    let subnets = snapshot.classes.iter().flat_map(|class| &class.status.subnets);
    let of_subnets = subnets.map(|subnet| (&subnet.zone, subnet.zone_id.as_ref()));
    let nodes = snapshot.nodes.iter();
    let of_nodes = nodes.filter_map(|node| Some((node.labels.get(labels::ZONE)?, node.labels.get(labels::ZONE_ID))));
    let zones: BTreeMap<_, _> = of_nodes.chain(of_subnets).collect();
    zones.into_iter().map(|(name, id)| Zone { name: name.clone(), id: id.cloned().unwrap_or_default() }).collect()
}

/// For files alone. The region is that of the zones in use, or else of those that the pools or the pods ask for.
pub(crate) fn follow_files(catalog: Catalog, snapshot: &Snapshot, notes: &mut Vec<String>) -> Catalog {
    let used = in_use(snapshot);
    let requirements = snapshot.pools.iter().flat_map(|pool| pool.spec.template.spec.requirements.iter());
    let of_pools = requirements
        .filter(|it| labels::canonical(&it.key) == labels::ZONE && it.operator == Operator::In)
        .flat_map(|it| &it.values);
    let terms = snapshot.pods.iter().map(|pod| &pod.needs).dedup().flat_map(|needs| &needs.node.terms);
    let of_pods = terms.filter_map(|term| term.get(labels::ZONE)?.finite_values()).flatten().map(String::as_str);
    let named =
        Vec::from_iter(used.iter().map(|zone| zone.name.as_str()).chain(of_pools.map(String::as_str)).chain(of_pods));
    let Some(region) = named.iter().find_map(|name| region_of(name)) else { return catalog };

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

/// `None` unless the name is shaped like an Availability Zone's, such as `eu-west-1a`.
fn region_of(zone: &str) -> Option<&str> {
    let region = zone.strip_suffix(|letter| matches!(letter, 'a'..='f'))?;
    (region.ends_with(|it: char| it.is_ascii_digit()) && matches!(region.split('-').count(), 3 | 4)).then_some(region)
}
