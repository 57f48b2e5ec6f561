use super::*;

fn fixed(fields: &str) -> Scene {
    let mut scene = Scene::new("spec: {replicas: 3}").edit_pool(fields);
    scene.settings.gates.static_capacity = true;
    scene.settled()
}

#[test]
fn a_static_pool_keeps_its_replicas_though_they_are_empty() {
    assert_eq!(fixed("").types(), ["c6a.large"; 3]);
    assert_eq!(fixed("spec: {limits: {nodes: 2}}").types().len(), 2);
    let assessment = Scene::new("spec: {replicas: 3}").assess();
    assert_eq!((assessment.steps.len(), assessment.reminders[0].reason.as_str()), (0, "StaticCapacityDisabled"));
}

#[test]
fn pending_pods_do_not_grow_it() {
    let scene = fixed("").with(|world| world.pods("big", 1, "requests: {cpu: 3}")).settled();
    assert_eq!(scene.types().len(), 3);
}

#[test]
fn it_shrinks_by_its_empty_nodes_first_and_its_protected_ones_last() {
    let scene = fixed(ANY_NUMBER);
    let names: Vec<_> = scene.snapshot.nodes.iter().map(|node| node.name.clone()).collect();
    let scene = scene.pods(1, &names[0], PROTECTED).pods(2, &names[1], "").edit_pool("spec: {replicas: 1}");
    assert_eq!(scene.begins(), [2, 1].map(|at| format!("Replicas {}", names[at])));
}

#[test]
fn drift_replaces_it_one_for_one() {
    let scene = fixed("").drifted().reconciled();
    assert_eq!((scene.types().len(), scene.moving().len()), (4, 1));
    let scene = scene.settled();
    assert_eq!(scene.snapshot.claims.iter().map(|it| it.label("edition")).collect::<Vec<_>>(), [Some("second"); 3]);
}

#[test]
fn at_its_limit_a_node_ends_first_only_if_the_pool_says_so_and_a_bad_image_costs_one() {
    let scene = fixed(ANY_NUMBER).edit_pool("spec: {limits: {nodes: 3}}").drifted();
    assert!(scene.begins().is_empty());
    let mut scene = scene.edit_pool("metadata: {annotations: {joiner/terminate-first: 'true'}}");
    scene.is_image_broken = true;
    (0..240).for_each(|_| _ = scene.tick());
    assert_eq!(scene.snapshot.nodes.len(), 2);
}

#[test]
fn it_shrinks_at_its_pace_whatever_the_room() {
    let scene = fixed("spec: {disruption: {budgets: [{nodes: '0'}]}}");
    let names: Vec<_> = scene.snapshot.nodes.iter().map(|node| node.name.clone()).collect();
    let scene = names.iter().fold(scene, |scene, name| scene.pods(3, name, "")).edit_pool("spec: {replicas: 0}");
    assert_eq!(scene.begins().len(), 1);
    assert_eq!(scene.run(3600).types().len(), 0);
}

#[test]
fn its_nodes_count_while_their_claims_are_lost_or_being_restored() {
    let mut scene = fixed("");
    let mut claims = std::mem::take(&mut scene.snapshot.claims);
    assert!(scene.assess().steps.is_empty());
    for claim in &mut claims {
        claim.status = Default::default();
        claim.annotate(joiner_core::api::annotations::TAGGED, "true");
    }
    scene.snapshot.claims = claims;
    assert!(scene.edit_pool("spec: {replicas: 1}").assess().steps.is_empty());
}
