//! Launches like those that a class will be asked for, to send as dry runs.

use super::{Prepared, Surroundings, prepare};
use crate::api::{NodeClaim, NodeClassRef, NodePool, condition};
use crate::catalog::{CapacityType, InstanceType};
use crate::labels;
use crate::requirements::{Requirement, Requirements};

/// `RunInstances` takes five calls at once.
const MAX_SAMPLES: usize = 3;

/// Each is one on-demand instance type in one zone. They keep to what the class's pools allow, since a policy may
/// forbid other types, and they differ in both.
pub fn samples(pools: &[NodePool], around: Surroundings) -> Vec<Prepared> {
    let Some(mut class) = around.class.cloned() else { return Vec::new() };
    class.set_true(condition::READY, around.now);
    let around = Surroundings { class: Some(&class), ..around };

    let own = pools.iter().filter(|pool| pool.spec.template.spec.node_class_ref.name == class.name());
    let mut claims: Vec<_> = own.flat_map(|pool| claims(pool.name(), &pool.template_requirements(), around)).collect();
    if claims.is_empty() {
        claims = self::claims("", &Requirements::new(), around);
    }
    claims.sort_by_key(|(rank, _)| *rank);
    let prepared = claims.iter().filter_map(|(_, claim)| prepare(claim, around, &mut Vec::new()).ok());
    prepared.take(MAX_SAMPLES).collect()
}

/// The pool's most ordinary types, each with its rank.
fn claims(pool: &str, wanted: &Requirements, around: Surroundings) -> Vec<(usize, NodeClaim)> {
    let mut types: Vec<_> = (around.instance_types.iter().filter(|candidate| candidate.is_compatible(wanted)))
        .map(|candidate| {
            let on_demand = candidate.offerings.iter().filter(|it| it.capacity_type == CapacityType::OnDemand);
            (candidate, Vec::from_iter(on_demand.filter(|it| it.available && wanted.allows(labels::ZONE, &it.zone))))
        })
        .filter(|(_, offerings)| !offerings.is_empty())
        .collect();
    // The image for an accelerated type may need a larger disk, and the smallest types lack features.
    let oddness = |it: &InstanceType| (it.is_exotic(), !it.name.ends_with(".large"));
    types.sort_by(|(a, of_a), (b, of_b)| oddness(a).cmp(&oddness(b)).then(of_a[0].price.total_cmp(&of_b[0].price)));

    let claim = |instance_type: &str, zone: &str| {
        let mut requirements = Requirements::from_iter([
            (labels::INSTANCE_TYPE, Requirement::equal_to(instance_type)),
            (labels::ZONE, Requirement::equal_to(zone)),
            (labels::CAPACITY_TYPE, Requirement::equal_to(CapacityType::OnDemand.as_str())),
        ]);
        if !wanted.allows(labels::INSTANCE_TENANCY, "default") {
            requirements.set(labels::INSTANCE_TENANCY, Requirement::equal_to("dedicated"));
        }
        let mut claim = NodeClaim::new("dry-run", Default::default());
        claim.metadata.labels = Some([(labels::NODE_POOL.into(), pool.into())].into());
        claim.spec.node_class_ref = NodeClassRef::ec2(around.class.map_or("", |class| class.name()));
        claim.spec.requirements = requirements.to_specs();
        claim
    };
    let ranked = types.iter().take(MAX_SAMPLES).enumerate();
    ranked.map(|(rank, (it, offerings))| (rank, claim(&it.name, &offerings[rank % offerings.len()].zone))).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::tags;
    use crate::launch::fixtures::*;
    use crate::resources::NVIDIA_GPU;

    fn sampled(pools: &[NodePool]) -> Vec<String> {
        let both = |price| [spot(0.1), on_demand(price), in_zone("b", on_demand(price))];
        let gpu = with_resource(kind("g.large", both(0.5)), NVIDIA_GPU, "1");
        let mut scene =
            Scene::new([gpu, kind("m.large", both(2.0)), kind("m.xlarge", both(4.0)), kind("t.nano", both(1.0))]);
        scene.class.status.conditions.clear();
        let describe = |sample: Prepared| {
            let request = &sample.order.request;
            let [only] = request.overrides()[..] else { panic!("{request:?}") };
            assert_eq!((sample.templates.len(), request.market), (1, crate::launch::Market::OnDemand));
            format!("{}:{}:{}", request.tags[tags::NODE_POOL], only.instance_type, only.zone)
        };
        samples(pools, scene.surroundings(&cluster())).into_iter().map(describe).collect()
    }

    fn pool(name: &str, class: &str, instance_type: &str) -> NodePool {
        let requirements = json!([
            {"key": labels::INSTANCE_TYPE, "operator": "In", "values": [instance_type]},
            {"key": labels::CAPACITY_TYPE, "operator": "In", "values": ["spot"]},
        ]);
        let spec = json!({"nodeClassRef": NodeClassRef::ec2(class), "requirements": requirements});
        from_json(json!({"metadata": {"name": name}, "spec": {"template": {"spec": spec}}}))
    }

    #[test]
    fn a_class_without_pools_is_tried_with_ordinary_types_in_several_zones() {
        assert_eq!(sampled(&[pool("x", "other", "g.large")]), [":m.large:a", ":t.nano:b", ":m.xlarge:a"]);
    }

    #[test]
    fn a_class_is_tried_with_what_its_pools_allow() {
        let pools = [pool("gpu", "default", "g.large"), pool("big", "default", "m.xlarge")];
        assert_eq!(sampled(&pools), ["gpu:g.large:a", "big:m.xlarge:a"]);
    }
}
