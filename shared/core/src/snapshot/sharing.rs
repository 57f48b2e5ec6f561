//! Beside another autoscaler, which pods Joiner launches for. Both see every pending pod, and the other cannot be told to
//! leave one, so Joiner takes only those that the other has no way to serve.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Labels, Snapshot};
use crate::api::{ClassKind, NodePool};
use crate::labels;
use crate::requirements::{Requirement, Requirements};
use crate::resources::CPU;

/// What the nodes of each side could be like.
struct Sides<'a> {
    own_pools: Vec<Requirements>,
    other_pools: Vec<Requirements>,
    /// Cluster Autoscaler's node groups show only in their nodes.
    group_nodes: Vec<&'a Labels>,
}

impl Snapshot {
    /// A pod on one of Joiner's nodes is Joiner's to move, whatever it selects.
    pub(super) fn leave_pods_to_others(&mut self) {
        let (own, others): (Vec<_>, Vec<_>) =
            self.pools.iter().partition(|pool| pool.spec.template.spec.node_class_ref.is_ec2());
        let group_nodes = self.nodes.iter().map(|node| &node.labels).filter(|it| !it.contains_key(labels::NODE_POOL));
        let sides = Sides {
            own_pools: own.into_iter().map(labels_of).collect(),
            other_pools: others.into_iter().filter(|pool| may_launch(pool)).map(labels_of).collect(),
            group_nodes: group_nodes.collect(),
        };
        let is_own_node: HashMap<_, _> =
            self.nodes.iter().map(|node| (&*node.name, node.labels.contains_key(ClassKind::served().key))).collect();
        let mut verdicts = HashMap::new();
        for pod in
            self.pods.iter_mut().filter(|pod| pod.node.as_deref().is_none_or(|it| is_own_node.get(it) != Some(&true)))
        {
            let is_own = verdicts.entry(Arc::as_ptr(&pod.needs)).or_insert_with(|| sides.is_own(&pod.needs.node.terms));
            pod.is_left_to_others = !*is_own;
        }
    }
}

impl Sides<'_> {
    fn is_own(&self, terms: &[Requirements]) -> bool {
        let admits = |pools: &[Requirements], term| pools.iter().any(|pool| pool.admit(term).is_ok());
        terms.iter().any(|term| admits(&self.own_pools, term))
            && !terms.iter().any(|term| admits(&self.other_pools, term) || self.may_suit_a_group(term))
    }

    /// A group at zero shows nothing, and may have any instance type or zone. So only a custom label rules groups out.
    fn may_suit_a_group(&self, term: &Requirements) -> bool {
        let is_custom = |key: &str| key == labels::NODE_POOL || !labels::is_well_known(key);
        let custom = || term.iter().filter(|(key, _)| is_custom(key));
        let matches = |node: &&Labels| custom().all(|(key, wanted)| wanted.matches(node.get(key).map(String::as_str)));
        custom().all(|(_, wanted)| wanted.may_be_absent()) || self.group_nodes.iter().any(matches)
    }
}

/// A CPU limit of zero is how a pool is retired while its nodes still run.
fn may_launch(pool: &NodePool) -> bool {
    let is_retired = pool.spec.limits.contains(CPU) && pool.spec.limits.get(CPU).is_zero();
    !pool.is_deleting() && !is_retired
}

fn labels_of(pool: &NodePool) -> Requirements {
    let (mut all, class) = (pool.template_requirements(), &pool.spec.template.spec.node_class_ref);
    all.set(labels::NODE_POOL, Requirement::equal_to(pool.name()));
    all.set(&format!("{}/{}", class.group, class.kind.to_lowercase()), Requirement::equal_to(&class.name));
    all
}
