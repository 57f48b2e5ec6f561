use joiner_core::api::{NodeClaim, taints};
use joiner_core::keys;
use joiner_core::records::moves::{MoveRecord, is_moving};

use super::*;

fn replacing() -> Scene {
    Scene::new("").node("a", "c6a.xlarge").pods(1, "a", "").reconciled()
}

#[track_caller]
fn assert_undone(scene: &Scene) {
    assert_eq!((scene.tainted(), scene.totals.evictions), (vec![], 0));
    assert!(scene.totals.rollbacks > 0 && !scene.leaving().contains(&"a"));
    assert!(!scene.snapshot.claims.iter().any(is_moving));
}

#[test]
fn the_old_node_is_tainted_and_drained_only_once_its_replacement_is_initialised() {
    let scene = replacing().after(40).reconciled();
    assert_eq!((scene.moving(), scene.tainted()), (vec!["a"], vec![]));
    let scene = scene.after(5).reconciled();
    assert_eq!((scene.tainted(), scene.leaving()), (vec!["a"], vec![]));
    assert_eq!(scene.after(5).reconciled().leaving(), ["a"]);
}

#[test]
fn a_pod_that_lands_on_an_empty_node_before_the_last_reconcile_keeps_it() {
    for fields in ["", PROTECTED] {
        let scene = Scene::new("").node("a", "c6a.large").reconciled();
        assert_eq!(scene.tainted(), ["a"]);
        assert_undone(&scene.pods(1, "a", fields).after(5).reconciled());
    }
}

#[test]
fn a_blocker_that_arrives_during_the_wait_undoes_the_move() {
    let removing =
        || Scene::new("").node("a", "c6a.large").pods(1, "a", "").with(|it| it.node("own", 'a', "4", "")).reconciled();
    assert!(removing().after(5).reconciled().tainted().is_empty());
    assert_eq!(removing().after(10).committed().leaving(), ["a"]);
    let blockers: [fn(Scene) -> Scene; 5] = [
        |scene| scene.pods(1, "a", PROTECTED),
        |scene| scene.pod_budget(0, ""),
        |scene| scene.patch_node("a", PROTECTED),
        |scene| scene.edit_pool("spec: {disruption: {budgets: [{nodes: '0'}]}}"),
        |scene| scene.pods(8, "own", ""),
    ];
    for block in blockers {
        assert_undone(&block(removing()).after(10).reconciled());
        assert_undone(&block(removing().after(10).reconciled()).after(5).reconciled());
    }
}

#[test]
fn a_move_whose_room_was_taken_records_the_room_that_it_is_tainted_for() {
    let own = |scene: Scene, name| scene.with(|it| it.node(name, 'a', "4", ""));
    let destinations =
        |scene: &mut Scene| Vec::from_iter(MoveRecord::of(scene.claim("a")).unwrap().assignments.into_keys());
    let mut scene = own(Scene::new("").node("a", "c6a.large").pods(1, "a", ""), "first").reconciled();
    assert_eq!(destinations(&mut scene), ["first"]);
    scene = own(scene, "second").pods(8, "first", "").after(10).reconciled();
    assert_eq!(scene.tainted(), ["a"]);
    assert_eq!(destinations(&mut scene), ["second"]);
}

#[test]
fn a_replacement_that_is_given_up_leaves_the_old_node_and_the_move_backs_off_ever_longer() {
    let mut scene = replacing();
    for minutes in [5, 10, 20] {
        scene.snapshot.claims.pop();
        scene = scene.reconciled().after(minutes * 60 - 5);
        assert_undone(&scene);
        assert_eq!(scene.cause("a"), Cause::Backoff);
        scene = scene.after(5).reconciled();
        assert_eq!(scene.moving(), ["a"]);
    }
}

#[test]
fn an_image_that_never_joins_costs_no_old_node() {
    let scene = (0..3).fold(Scene::new("").nodes(3, "c6a.large"), |it, at| it.pods(3, &format!("n{at}"), ""));
    let mut scene = scene.edit_class("status: {amis: [{id: ami-2, requirements: []}]}");
    scene.is_image_broken = true;
    scene = scene.reconciled().after(600);
    let assessment = scene.reconcile();
    assert!(assessment.steps[0].events[0].message.contains("was not ready in time"));
    assert!(scene.tainted().is_empty() && !scene.leaving()[0].starts_with('n'), "the replacement is deleted");
    (0..1440).for_each(|_| _ = scene.tick());
    assert_eq!((scene.snapshot.nodes.len(), scene.totals.evictions), (3, 0));
}

#[test]
fn a_move_that_is_cut_short_after_any_write_is_finished_or_undone() {
    let start = || Scene::new("").node("n0", "c6a.xlarge").pods(1, "n0", "");
    let stages: [&dyn Fn() -> Scene; 4] =
        [&start, &|| start().reconciled().after(45), &|| start().reconciled().after(45).reconciled().after(5), &|| {
            start().reconciled().after(5).patch_node("n0", PROTECTED)
        }];
    for (stage, scene) in stages.into_iter().enumerate() {
        let actions = scene().assess().steps.remove(0).effects;
        assert_eq!(actions.len(), [3, 1, 1, 4][stage]);
        for done in 0..actions.len() {
            let mut scene = scene();
            actions[..done].iter().for_each(|action| scene.take(action));
            (0..240).for_each(|_| _ = scene.tick());
            let scene = scene.settled();
            assert_eq!((scene.types().len(), scene.tainted().len()), (1, 0), "{done} writes of stage {stage}");
            assert!(scene.snapshot.pods.iter().all(|pod| pod.node.is_some()) && scene.totals.provisioned == 0);
        }
    }
}

#[test]
fn a_record_that_cannot_be_read_is_undone() {
    for text in ["junk", r#"{"version": 2, "claims": 1}"#] {
        let mut scene = replacing();
        scene.claim("a").annotate(keys::MOVE, text);
        assert_undone(&scene.after(45).reconciled());
    }
}

#[test]
fn a_stored_record_of_the_first_version_is_finished() {
    let mut scene = Scene::new("")
        .node("a", "c6a.large")
        .patch_node("a", &format!("spec: {{taints: [{}]}}", serde_json::json!(taints::disrupted())));
    let text = r#"{"version":1,"id":"0a1b2c3d","reason":"Empty","began":"2027-01-15T08:00:00Z",
        "deadline":"2027-01-15T08:10:00Z","claims":1,"replacements":[],"seats":{},"needsRoom":true,"saving":0.0765}"#;
    scene.claim("a").annotate(keys::MOVE, text);
    assert_eq!(scene.reconciled().leaving(), ["a"]);
}

#[test]
fn a_replacements_room_is_kept_from_pending_pods() {
    let scene = replacing()
        .with(|world| {
            world.pods("new", 1, "requests: {cpu: 1500m}, nodeSelector: {node.kubernetes.io/instance-type: c6a.large}")
        })
        .after(5);
    assert_eq!(scene.snapshot.claims.iter().filter(|it: &&NodeClaim| it.name() != "a").count(), 2);
}

#[test]
fn a_move_changes_no_node_that_is_not_in_it() {
    let scene = Scene::new("").nodes(3, "c6a.xlarge").pods(1, "n0", "").pods(2, "n1", "requests: {cpu: 400m}");
    let mut scene = scene.pods(4, "n2", "").pods(1, "n0", "requests: {cpu: 100m}");
    for _ in 0..200 {
        scene.tick();
        let in_moves = [scene.moving(), scene.leaving()].concat();
        let mut others = scene.snapshot.nodes.iter().filter(|node| !in_moves.contains(&&*node.name));
        assert!(others.all(|node| node.taints.is_empty() && !node.is_cordoned));
    }
    assert!(scene.totals.moves > 0);
}

#[test]
fn a_stored_taint_that_kept_a_node_free_is_removed() {
    let taint = "spec: {taints: [{key: joiner/kept-free-until, value: '9999999999', effect: PreferNoSchedule}]}";
    let scene = Scene::new("").node("a", "c6a.large").pods(3, "a", "").patch_node("a", taint).reconciled();
    assert_eq!(scene.snapshot.nodes[0].taints, []);
}

#[test]
fn an_undone_move_leaves_no_annotation_behind() {
    let mut scene = Scene::new("spec: {disruption: {consolidateAfter: Never}}")
        .node("a", "c6a.large")
        .pods(1, "a", "")
        .reconciled();
    let before = scene.claim("a").metadata.clone();
    let mut scene = scene.drifted().reconciled().after(45).committed();
    assert_eq!(scene.leaving(), ["a"]);
    scene = scene.patch_node("a", PROTECTED).reconciled().after(7 * 3600).reconciled();
    assert_eq!(scene.claim("a").metadata, before);
}

#[test]
fn a_replacement_that_has_pods_outlives_the_rollback() {
    let mut scene = replacing().after(45);
    let new = scene.snapshot.claims[1].name().to_owned();
    scene.claim(&new).remove_condition(joiner_core::api::condition::INITIALIZED);
    let scene = scene.pods(1, &new, "").after(600).reconciled();
    assert_undone(&scene);
    assert!(scene.leaving().is_empty());
}

#[test]
fn the_wait_counts_from_the_taint() {
    let mut scene = Scene::new("").node("a", "c6a.large");
    let actions = scene.assess().steps.remove(0).effects;
    scene = scene.after(30);
    actions.iter().for_each(|action| scene.take(action));
    scene = scene.reconciled();
    assert!(scene.leaving().is_empty());
    assert_eq!(scene.after(5).reconciled().leaving(), ["a"]);
}

#[test]
fn a_rollback_that_is_cut_short_anywhere_is_finished_with_its_replacement() {
    for taken in 1..=2 {
        let mut scene = replacing().after(5).pods(1, "a", PROTECTED);
        let actions = scene.assess().steps.remove(0).effects;
        actions[..taken].iter().for_each(|action| scene.take(action));
        // The cause passes, so nothing but what is stored can finish the rollback.
        scene.snapshot.pods.pop();
        let scene = scene.reconciled();
        let new = scene.snapshot.claims.iter().map(NodeClaim::name).filter(|name| *name != "a");
        assert_eq!((scene.leaving(), scene.tainted()), (Vec::from_iter(new), vec![]), "after {taken} writes");
    }
}

#[test]
fn a_tainted_node_without_a_claim_is_reopened_unless_it_is_interrupted() {
    let taint = serde_json::json!(taints::disrupted());
    for (annotations, tainted) in [("", vec![]), ("joiner/departure-reason: spot_interrupted", vec!["a"])] {
        let fields = format!("metadata: {{annotations: {{{annotations}}}}}, spec: {{taints: [{taint}]}}");
        let mut scene = Scene::new("").node("a", "c6a.large").patch_node("a", &fields);
        scene.snapshot.claims.clear();
        assert_eq!(scene.reconciled().tainted(), tainted);
    }
}
