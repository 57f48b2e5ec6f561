use joiner_core::api::annotations::POD_DELETION_COST;
use joiner_core::pod::DeletionCost;

use super::*;
use crate::effect::{Object, Write};

/// One ReplicaSet, with 2, 4 and 8 pods on three nodes that no budget lets go now.
fn uneven() -> Scene {
    let scene = Scene::new("spec: {disruption: {budgets: [{nodes: '0'}]}}").nodes(3, "c6a.2xlarge");
    let mut scene = scene.pods(2, "n0", "").pods(4, "n1", "").pods(8, "n2", "");
    scene.settings.gates.pod_deletion_costs = true;
    scene
}

/// Applies the pass's costs, and returns how many it wrote.
fn annotate(scene: &mut Scene) -> usize {
    let writes =
        scene.assess().upkeep.into_iter().flat_map(|job| job.effects).filter_map(|effect| match effect.write {
            Write::Update { after: Object::Pod(pod), .. } => Some(pod.metadata),
            _ => None,
        });
    let apply = |written: kube_core::ObjectMeta| {
        let cost = written.annotations.unwrap().get(POD_DELETION_COST).map(|it| it.parse().unwrap());
        let pod = scene.snapshot.pods.iter_mut().find(|pod| Some(&*pod.name) == written.name.as_deref()).unwrap();
        pod.deletion_cost = cost.map_or(DeletionCost::Unset, DeletionCost::Ours);
    };
    writes.map(apply).count()
}

/// The last digit of each pod's node, in the order in which the ReplicaSet would delete them.
fn order(mut scene: Scene) -> String {
    annotate(&mut scene);
    assert_eq!(annotate(&mut scene), 0, "a second pass has nothing to write");
    let mut pods = scene.snapshot.pods.clone();
    pods.sort_by_key(|pod| if let DeletionCost::Ours(cost) = pod.deletion_cost { cost } else { 0 });
    pods.iter().map(|pod| &pod.node.as_ref().unwrap()[1..]).collect()
}

#[test]
fn the_emptiest_node_goes_first_and_the_last_two_pods_are_apart() {
    assert_eq!(order(uneven()), "00111222222212");
}

#[test]
fn a_node_that_cannot_go_keeps_its_pods_longest() {
    assert_eq!(order(uneven().patch_node("n0", PROTECTED)), "11112222222002");
}

#[test]
fn a_users_cost_is_left_alone_and_nothing_is_written_without_the_gate() {
    let mut scene = uneven().pods(1, "n0", &format!("metadata: {{annotations: {{{POD_DELETION_COST}: '5'}}}}"));
    scene.settings.gates.pod_deletion_costs = false;
    assert_eq!(annotate(&mut scene), 0);
    scene.settings.gates.pod_deletion_costs = true;
    assert_eq!(annotate(&mut scene), 12);
    assert_eq!(scene.snapshot.pods[14].deletion_cost, DeletionCost::Theirs);
}
