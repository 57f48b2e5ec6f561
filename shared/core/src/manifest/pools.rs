//! Defaults for the NodePool and the node classes that the input leaves out.

use serde_json::json;

use crate::api::{EC2NodeClass, NodeClassRef, NodePool};
use crate::snapshot::Snapshot;
use crate::{labels, nodeclass};

/// Returns a note for each thing that it assumed.
pub(super) fn complete(snapshot: &mut Snapshot, is_proposal: bool) -> Vec<String> {
    let mut notes = Vec::new();
    for class in snapshot.classes.iter().filter(|it| it.status.subnets.is_empty() && it.status.conditions.is_empty()) {
        notes.push(format!("EC2NodeClass {:?} has no status, so it is taken to reach every zone", class.name()));
        notes.extend(nodeclass::validate(class).err().map(|fault| {
            format!("EC2NodeClass {:?} is planned for, but Joiner would not launch from it: {fault}", class.name())
        }));
    }
    if is_proposal {
        notes.push("no NodePool was found, so pools are proposed from the managed node groups".into());
    }
    let is_defaulted = snapshot.pools.is_empty();
    if is_defaulted {
        let class = snapshot.classes.first().map_or("default", EC2NodeClass::name);
        snapshot.pools.push(default_pool(class));
        notes.push(
            "no NodePool was found, so a default one is used: on-demand, amd64, categories c, m and r, generation 3 on"
                .into(),
        );
    }
    for pool in &snapshot.pools {
        let wanted = &pool.spec.template.spec.node_class_ref;
        if wanted.is_ec2() && !snapshot.classes.iter().any(|class| class.name() == wanted.name) {
            snapshot.classes.push(EC2NodeClass::new(&wanted.name, Default::default()));
            if !is_defaulted && !is_proposal {
                notes.push(format!("EC2NodeClass {:?} was not found, so a default AL2023 one is used", wanted.name));
            }
        }
    }
    notes
}

fn default_pool(class: &str) -> NodePool {
    let spec = json!({"template": {"spec": {
        "nodeClassRef": NodeClassRef::ec2(class),
        "requirements": [
            {"key": labels::CAPACITY_TYPE, "operator": "In", "values": ["on-demand"]},
            {"key": labels::ARCH, "operator": "In", "values": ["amd64"]},
            {"key": labels::INSTANCE_CATEGORY, "operator": "In", "values": ["c", "m", "r"]},
            {"key": labels::INSTANCE_GENERATION, "operator": "Gt", "values": ["2"]},
        ],
    }}});
    NodePool::new("default", serde_json::from_value(spec).expect("a test plans with this very pool"))
}
