//! NodePools that could take the place of a cluster's managed node groups.
//!
//! A pool keeps its groups' capacity type, architecture, zones, labels and taints. So what it would save comes from the
//! choice and number of instances alone, and not from a move to spot or to another processor.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Taint;
use serde_json::json;

use crate::api::{NodeClassRef, NodePool, taints};
use crate::labels;
use crate::snapshot::{Labels, NodeRecord, Snapshot};

const GROUP: &str = "eks.amazonaws.com/nodegroup";
const CAPACITY_TYPE: &str = "eks.amazonaws.com/capacityType";
/// Labels under these come from EKS or from an agent on the node.
const SYSTEM_DOMAINS: [&str; 6] = ["kubernetes.io", "k8s.io", "amazonaws.com", "aws.com", "eksctl.io", "nvidia.com"];
const USUAL_CATEGORIES: [&str; 3] = ["c", "m", "r"];
const NEWEST_FLOOR: u32 = 5;

/// Groups that agree on this share a pool, so that their pods can share nodes.
#[derive(PartialEq)]
struct Kind {
    labels: Labels,
    taints: Vec<Taint>,
    capacity_type: &'static str,
    architecture: String,
    /// Empty unless the nodes have accelerators or local disks, which their pods may count on without saying so.
    families: BTreeSet<String>,
}

/// Adds the pools, and labels each group's nodes as if its pool had launched them. Returns how many there are.
pub(super) fn propose(snapshot: &mut Snapshot, class: &str) -> usize {
    let terms = snapshot.pods.iter().flat_map(|pod| &pod.needs.node.terms);
    let selected: BTreeSet<_> = terms.flat_map(|term| term.iter().map(|(key, _)| key)).collect();
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (at, node) in snapshot.nodes.iter().enumerate().filter(|(_, node)| label(node, labels::OS) != "windows") {
        node.labels.get(GROUP).into_iter().for_each(|name| groups.entry(name.clone()).or_default().push(at));
    }
    let mut pools: Vec<(Kind, String, Vec<usize>)> = Vec::new();
    for (name, members) in groups {
        let Some(kind) = Kind::of(&Vec::from_iter(members.iter().map(|at| &snapshot.nodes[*at])), &selected) else {
            continue;
        };
        match pools.iter_mut().find(|pool| pool.0 == kind) {
            Some(pool) => pool.2.extend(members),
            None => {
                let name = pool_name(&name, |name| pools.iter().any(|pool| pool.1 == name));
                pools.push((kind, name, members));
            }
        }
    }
    for (kind, name, members) in &pools {
        snapshot.pools.push(kind.pool(name, class, &Vec::from_iter(members.iter().map(|at| &snapshot.nodes[*at]))));
        for at in members {
            let own = [(labels::NODE_POOL, name.as_str()), (labels::CAPACITY_TYPE, kind.capacity_type)];
            snapshot.nodes[*at].labels.extend(own.map(|(key, value)| (key.into(), value.into())));
        }
    }
    pools.len()
}

impl Kind {
    /// `None` for a group of Capacity Blocks, which are paid for already.
    fn of(nodes: &[&NodeRecord], selected: &BTreeSet<&str>) -> Option<Self> {
        let first = nodes.first()?;
        let is_own = |key: &str| {
            let is_system = SYSTEM_DOMAINS.iter().any(|domain| labels::is_under(key, domain));
            let key = labels::canonical(key);
            !labels::is_well_known(key) && !labels::is_restricted(key) && (!is_system || selected.contains(key))
        };
        let mut shared = first.labels.clone();
        shared.retain(|key, value| is_own(key) && nodes.iter().all(|node| node.labels.get(key) == Some(value)));
        let is_lasting = |taint: &&Taint| {
            !labels::is_under(&taint.key, "kubernetes.io")
                && !taint.key.contains("ClusterAutoscaler")
                && taint.key != GROUP
        };
        let on_all = |taint: &&Taint| nodes.iter().all(|node| node.taints.iter().any(|it| taints::same(it, taint)));
        let families: BTreeSet<_> = nodes.iter().map(|node| family(node).to_owned()).collect();
        let is_plain = |family: &String| {
            let (category, _, options) = parts(family);
            (USUAL_CATEGORIES.contains(&category) || category == "t") && !options.contains('d')
        };
        Some(Self {
            labels: shared,
            taints: first.taints.iter().filter(is_lasting).filter(on_all).cloned().collect(),
            capacity_type: match label(first, CAPACITY_TYPE) {
                "SPOT" => "spot",
                "ON_DEMAND" | "" => "on-demand",
                _ => return None,
            },
            architecture: first.labels.get(labels::ARCH).map_or("amd64".into(), Clone::clone),
            families: if families.iter().all(is_plain) { BTreeSet::new() } else { families },
        })
    }

    fn pool(&self, name: &str, class: &str, nodes: &[&NodeRecord]) -> NodePool {
        let one_of = |key, values: BTreeSet<&str>| json!({"key": key, "operator": "In", "values": values});
        let zones: BTreeSet<_> =
            nodes.iter().map(|node| label(node, labels::ZONE)).filter(|it| !it.is_empty()).collect();
        let mut requirements = vec![
            one_of(labels::CAPACITY_TYPE, [self.capacity_type].into()),
            one_of(labels::ARCH, [&*self.architecture].into()),
        ];
        requirements.extend((!zones.is_empty()).then(|| one_of(labels::ZONE, zones)));
        if self.families.is_empty() {
            let present = || nodes.iter().map(|node| parts(family(node)));
            let floor = present().map(|it| it.1).fold(NEWEST_FLOOR, u32::min).saturating_sub(1);
            requirements
                .push(one_of(labels::INSTANCE_CATEGORY, present().map(|it| it.0).chain(USUAL_CATEGORIES).collect()));
            requirements
                .push(json!({"key": labels::INSTANCE_GENERATION, "operator": "Gt", "values": [floor.to_string()]}));
        } else {
            requirements.push(one_of(labels::INSTANCE_FAMILY, self.families.iter().map(String::as_str).collect()));
        }
        let spec = json!({"template": {
            "metadata": {"labels": self.labels},
            "spec": {"nodeClassRef": NodeClassRef::ec2(class), "taints": self.taints, "requirements": requirements},
        }});
        NodePool::new(name, serde_json::from_value(spec).expect("a test plans with such pools"))
    }
}

/// A group's name may have capitals and underscores.
fn pool_name(group: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let mut name = group.to_lowercase().replace('_', "-").trim_matches('-').to_owned();
    while is_taken(&name) {
        name.push('2');
    }
    name
}

fn label<'a>(node: &'a NodeRecord, key: &str) -> &'a str {
    node.labels.get(key).map_or("", String::as_str)
}

fn family(node: &NodeRecord) -> &str {
    label(node, labels::INSTANCE_TYPE).split('.').next().unwrap_or_default()
}

/// `m6id` is of the category `m` and the generation 6, with the options `id`.
fn parts(family: &str) -> (&str, u32, &str) {
    let (category, rest) = family.split_at(family.find(|it: char| it.is_ascii_digit()).unwrap_or(family.len()));
    let (generation, options) = rest.split_at(rest.find(|it: char| !it.is_ascii_digit()).unwrap_or(rest.len()));
    (category, generation.parse().unwrap_or(NEWEST_FLOOR), options)
}
