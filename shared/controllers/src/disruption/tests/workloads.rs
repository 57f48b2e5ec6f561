//! What moves leave of a workload.

use joiner_core::keys;
use joiner_core::reason::Reason;
use joiner_core::records::Record;
use joiner_core::records::moves::{Deferred, MoveRecord};
use joiner_core::snapshot::Evicted;

use super::*;
use crate::disruption::model::Successors;

const NO_CONSOLIDATION: &str = "spec: {disruption: {consolidateAfter: Never}}";

fn ready(scene: &Scene) -> usize {
    scene.snapshot.pods.iter().filter(|pod| pod.is_ready()).count()
}

fn wanting(mut scene: Scene, replicas: usize) -> Scene {
    scene.snapshot.replicas.insert("default/ReplicaSet/web".into(), replicas);
    scene
}

/// Eight replicas, each on a node that has drifted.
fn eight(pool: &str, successors: Successors) -> Scene {
    let scene = Scene::new(NO_CONSOLIDATION).edit_pool(pool).nodes(8, "c6a.large");
    let mut scene =
        (0..8).fold(scene, |scene, at| scene.pods(1, &format!("n{at}"), "requests: {cpu: 1500m}")).drifted();
    scene.successors = successors;
    wanting(scene, 8)
}

#[test]
fn a_workload_that_has_not_recovered_stops_the_next_move_and_is_named() {
    for successors in [Successors::Refused, Successors::NeverReady] {
        let scene = eight("", successors).run(7200);
        assert_eq!((ready(&scene), scene.cause("n7")), (7, Cause::Recovering));
        let assessment = scene.assess();
        assert!(assessment.reminders.iter().any(|it| it.message.contains("default/ReplicaSet/web has not recovered")));
        assert_eq!(assessment.stuck_too_long, 7);

        let mut scene = wanting(scene, 7);
        scene.successors = Successors::Ready;
        let scene = scene.run(3600);
        assert!(
            scene.snapshot.nodes.iter().all(|node| !node.name.starts_with('n'))
                && scene.snapshot.history.evicted.is_empty()
        );
    }
}

#[test]
fn an_owner_that_does_not_tell_its_size_has_shrunk_only_if_it_can_make_pods() {
    let mut scene = eight("", Successors::Refused);
    scene.snapshot.replicas.clear();
    let mut scene = scene.run(3 * 3600);
    assert_eq!((ready(&scene), scene.cause("n7")), (7, Cause::Recovering));

    scene.snapshot.pods[0].created = Some(scene.now);
    scene.successors = Successors::Ready;
    assert_eq!(scene.run(3600).totals.evictions, 8);
}

#[test]
fn once_two_workloads_have_not_come_back_no_other_loses_its_only_pod() {
    for successors in [Successors::Refused, Successors::NeverReady, Successors::Ready] {
        let mut scene = Scene::new(NO_CONSOLIDATION).nodes(8, "c6a.large");
        for at in 0..8 {
            let app = format!("app{at}");
            scene = scene.with(|world| world.bound(&app, 1, &format!("n{at}"), "requests: {cpu: 1500m}"));
            scene.snapshot.replicas.insert(format!("default/ReplicaSet/{app}"), 1);
        }
        scene.successors = successors;
        let scene = scene.drifted().run(7200);
        if successors == Successors::Ready {
            assert_eq!((ready(&scene), scene.totals.evictions), (8, 8));
        } else {
            assert_eq!((ready(&scene), scene.cause("n7")), (6, Cause::Recovering));
            assert!(scene.assess().stuck_too_long >= 6);
        }
    }
}

const TOLERANT: &str = "tolerations: [{operator: Exists}]";

#[test]
fn pods_that_would_stop_with_their_node_keep_to_their_budget_and_leave_a_replica() {
    let scene = |here, elsewhere| {
        let scene = Scene::new(NO_CONSOLIDATION).nodes(2, "c6a.xlarge");
        scene.pods(here, "n0", TOLERANT).pods(elsewhere, "n1", TOLERANT).patch_node("n1", PROTECTED).drifted()
    };
    assert_eq!(scene(2, 0).cause("n0"), Cause::LastReplica);
    assert_eq!(scene(1, 1).pod_budget(0, "").cause("n0"), Cause::PodDisruptionBudget);
    assert_eq!(scene(2, 1).pod_budget(1, "").cause("n0"), Cause::PodDisruptionBudget);
    for allowed in [scene(1, 0), scene(2, 1), scene(2, 1).pod_budget(2, "")] {
        assert_eq!(allowed.reconciled().moving(), ["n0"]);
    }
}

#[test]
fn nodes_with_such_pods_of_one_workload_go_one_at_a_time() {
    let scene = Scene::new(NO_CONSOLIDATION).edit_pool(ANY_NUMBER).nodes(2, "c6a.xlarge");
    let scene = scene.pods(1, "n0", TOLERANT).pods(1, "n1", TOLERANT).drifted().reconciled();
    assert_eq!((scene.moving(), scene.cause("n1")), (vec!["n0"], Cause::WorkloadMoving));
}

#[test]
fn a_drain_is_not_undone_under_a_pod_that_it_has_freed_from_its_replica_set() {
    let paused = |has_successor: bool| {
        let mut scene = wanting(Scene::new("").node("a", "c6a.xlarge").pods(2, "a", ""), 2);
        scene.successors = Successors::NeverReady;
        let mut scene = scene.run(600).with(|world| world.bound("solo", 1, "a", ""));
        let solo = scene.snapshot.pods.last_mut().unwrap();
        (solo.has_successor, solo.is_reschedulable) = (has_successor, !has_successor);
        scene.snapshot.controls.is_paused = true;
        scene.reconciled().leaving().len()
    };
    assert_eq!([false, true].map(paused), [0, 1]);
}

#[test]
fn a_replica_that_was_unready_before_stops_no_move() {
    let mut scene = eight("", Successors::Ready);
    scene.snapshot.pods[7].is_unready = true;
    assert_eq!(scene.settled().totals.evictions, 8);
}

#[test]
fn the_last_ready_replica_is_kept_whatever_the_budget() {
    for successors in [Successors::Refused, Successors::NeverReady] {
        assert_eq!(ready(&eight(ANY_NUMBER, successors).run(3600)), 1);
    }
}

#[test]
fn of_two_replicas_on_one_node_the_second_goes_once_the_firsts_successor_is_ready() {
    let mut scene = wanting(Scene::new("").node("a", "c6a.xlarge").pods(2, "a", ""), 2);
    scene.successors = Successors::NeverReady;
    let mut scene = scene.run(600);
    assert_eq!((scene.totals.evictions, scene.leaving()), (1, vec!["a"]));
    scene.snapshot.pods.iter_mut().for_each(|pod| pod.is_unready = false);
    assert_eq!(scene.run(120).totals.evictions, 2);
}

#[test]
fn no_move_begins_under_the_only_ready_replica_of_several_and_a_single_one_can_move() {
    let lone = || Scene::new("").node("a", "c6a.xlarge").pods(1, "a", "");
    assert_eq!(wanting(lone(), 3).cause("a"), Cause::LastReplica);
    assert_eq!(wanting(lone(), 1).settled().totals.evictions, 1);
}

#[test]
fn a_move_waits_while_another_drains_the_same_workload() {
    let mut scene =
        eight("spec: {disruption: {budgets: [{nodes: '1'}]}}", Successors::Ready).reconciled().after(45).reconciled();
    scene = scene.edit_pool(ANY_NUMBER);
    assert_eq!(scene.cause("n7"), Cause::WorkloadMoving);
    assert_eq!(scene.after(5).reconciled().cause("n7"), Cause::WorkloadMoving);
}

#[test]
fn pods_that_could_take_each_others_room_go_in_rounds_the_largest_first() {
    let eviction_rounds = |mut scene: Scene| {
        let mut rounds = Vec::new();
        for _ in 0..60 {
            let on_old = |scene: &Scene| {
                Vec::from_iter(
                    scene
                        .snapshot
                        .pods
                        .iter()
                        .filter(|it| it.node.as_deref() == Some("a"))
                        .map(|it| it.name.to_string()),
                )
            };
            let before = on_old(&scene);
            scene.tick();
            let gone: Vec<_> = before
                .into_iter()
                .filter(|name| !on_old(&scene).contains(name))
                .map(|name| name[..3].to_owned())
                .collect();
            rounds.extend((!gone.is_empty()).then(|| gone.join(" ")));
        }
        rounds
    };
    let step = "metadata: {ownerReferences: [{apiVersion: batch/v1, kind: Job, name: job, uid: job}]}";
    let scene = |types: &str| {
        let only = format!(
            "spec: {{template: {{spec: {{requirements: [{{key: node.kubernetes.io/instance-type, operator: In, values: [{types}]}}]}}}}}}"
        );
        let scene = Scene::new(NO_CONSOLIDATION).node("a", "c6a.2xlarge").edit_pool(&only);
        let scene = scene.with(|world| world.bound("low", 3, "a", &format!("{step}, requests: {{cpu: 600m}}")));
        scene.with(|world| world.bound("big", 3, "a", &format!("{step}, requests: {{cpu: 1300m}}")))
    };
    assert_eq!(eviction_rounds(scene("c6a.large")), ["big big big", "low low low"]);
    assert_eq!(eviction_rounds(scene("c6a.4xlarge")), ["low low low big big big"]);
}

#[test]
fn the_revisions_of_a_deployment_are_one_workload() {
    let revision = |hash: &str| {
        let owner = format!("{{apiVersion: apps/v1, kind: ReplicaSet, name: web-{hash}, uid: u}}");
        format!("labels: {{pod-template-hash: {hash}}}, metadata: {{ownerReferences: [{owner}]}}")
    };
    let mut scene =
        Scene::new("").node("a", "c6a.xlarge").pods(1, "a", &revision("abc")).pods(1, "a", &revision("def"));
    scene.snapshot.replicas.insert("default/Deployment/web".into(), 2);
    scene.successors = Successors::Refused;
    assert_eq!(ready(&scene.run(3600)), 1);
}

#[test]
fn a_drain_whose_claim_is_deleted_already_keeps_the_last_ready_replica_too() {
    let scene = Scene::new(NO_CONSOLIDATION).nodes(2, "c6a.large").pods(2, "n0", "");
    let mut scene = wanting(scene, 2);
    let claim = scene.claim("n0");
    claim.metadata.deletion_timestamp.clone_from(&claim.metadata.creation_timestamp);
    claim.annotate(keys::DEPARTURE_REASON, "expired");
    scene.successors = Successors::Refused;
    assert_eq!(ready(&scene.reconciled().run(600)), 1);
}

#[test]
fn the_last_ready_replica_is_kept_though_the_others_are_on_a_node_that_goes_without_rounds() {
    let scene = Scene::new(NO_CONSOLIDATION).edit_pool(ANY_NUMBER).without_spreading().nodes(2, "c6a.large");
    let scene = scene.pods(2, "n0", "").pods(1, "n1", "").with(|it| it.node("own", 'a', "4", ""));
    let mut scene = wanting(scene, 3).drifted().reconciled();
    let claim = scene.claim("n0");
    MoveRecord { needs_room: false, ..MoveRecord::of(claim).unwrap() }.write_to(claim);
    let mut scene = scene.after(5).reconciled();
    assert_eq!(scene.leaving(), ["n0", "n1"]);
    assert_eq!(Deferred::of(scene.claim("n1")).unwrap().last_ready.len(), 1);
}

#[test]
fn a_pod_that_turns_ready_during_a_drain_does_not_count_as_a_successor() {
    let mut scene = eight("", Successors::NeverReady);
    scene.snapshot.pods[7].is_unready = true;
    while scene.leaving().is_empty() {
        scene = scene.after(5).reconciled();
    }
    scene.snapshot.pods[7].is_unready = false;
    let scene = scene.reconciled().run(7200);
    assert_eq!((ready(&scene), scene.totals.evictions), (7, 1));
}

#[test]
fn an_unready_successor_delays_the_next_move_though_as_many_pods_are_ready_as_before() {
    let mut scene = eight("", Successors::NeverReady);
    let at = scene.now;
    scene.snapshot.history.evicted.insert("default/ReplicaSet/web".into(), Evicted { ready: 7, at });
    (scene.snapshot.pods[7].is_unready, scene.snapshot.pods[7].created) = (true, Some(at));
    let scene = scene.after(60);
    assert_eq!(scene.cause("n0"), Cause::Recovering);
    assert_eq!(scene.after(900).begins().len(), 1);
}

#[test]
fn a_drain_that_waits_for_a_successor_in_vain_gives_its_node_back() {
    let mut scene = wanting(Scene::new("").node("a", "c6a.xlarge").pods(2, "a", ""), 2);
    scene.successors = Successors::NeverReady;
    let scene = scene.run(1500);
    assert_eq!((scene.totals.evictions, scene.tainted(), scene.cause("a")), (1, vec![], Cause::Recovering));
}

#[test]
fn smaller_pods_leave_a_last_ready_replica_its_room_for_two_minutes() {
    let only = "[{key: node.kubernetes.io/instance-type, operator: In, values: [c6a.large]}]";
    let scene = Scene::new(NO_CONSOLIDATION)
        .node("a", "c6a.2xlarge")
        .edit_pool(&format!("spec: {{template: {{spec: {{requirements: {only}}}}}}}"))
        .with(|world| world.bound("low", 3, "a", &format!("{JOB}, requests: {{cpu: 600m}}")));
    let mut scene = wanting(scene.pods(2, "a", "requests: {cpu: 1300m}"), 2);
    scene.successors = Successors::NeverReady;
    (0..60).find(|_| {
        scene.tick();
        scene.totals.evictions > 0
    });
    let scene = scene.run(90);
    assert_eq!(scene.totals.evictions, 1);
    assert_eq!(scene.run(120).totals.evictions, 4);
}

const JOB: &str = "metadata: {ownerReferences: [{apiVersion: batch/v1, kind: Job, name: job, uid: job}]}";

/// The first two nodes are being drained, and the pod of one waits for a later round.
fn draining_two(mut scene: Scene, waiting: usize) -> Scene {
    let (now, pod) = (scene.now, scene.snapshot.pods[waiting].full_name());
    for (at, claim) in scene.snapshot.claims[..2].iter_mut().enumerate() {
        let later = (at == waiting).then(|| pod.clone()).into_iter().collect();
        let deferred = Some(Deferred { later, ..Deferred::default() });
        MoveRecord { deferred, ..MoveRecord::for_drain(claim, Reason::Expired) }.write_to(claim);
        claim.annotate(keys::DEPARTURE_REASON, "expired");
        claim.annotate(keys::DRAINING_SINCE, now.to_string());
    }
    scene
}

fn waiting_pods(scene: &Scene) -> [usize; 2] {
    [0, 1].map(|at| Deferred::of(&scene.snapshot.claims[at]).map(|it| it.later.len() + it.delayed.len()).unwrap())
}

#[test]
fn a_released_pod_keeps_the_only_room_whichever_pod_the_plan_gives_it_to() {
    let term = "{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}";
    let apart =
        format!("{JOB}, affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}");
    let scene = || Scene::new(NO_CONSOLIDATION).nodes(3, "c6a.large").pods(1, "n0", &apart).pods(1, "n1", &apart);
    assert_eq!(waiting_pods(&draining_two(scene(), 0).reconciled()), [1, 0]);
    assert_eq!(waiting_pods(&draining_two(scene(), 1).reconciled()), [0, 1]);
}

#[test]
fn a_released_pod_that_its_budget_delays_waits_again_once_another_may_take_its_room() {
    let scene = Scene::new(NO_CONSOLIDATION).nodes(4, "c6a.large");
    let scene = scene.pods(1, "n0", &format!("{JOB}, requests: {{cpu: 1500m}}")).pod_budget(0, "");
    let scene = scene.with(|world| world.bound("small", 1, "n1", &format!("{JOB}, requests: {{cpu: 700m}}")));
    assert_eq!(waiting_pods(&draining_two(scene, 1).reconciled()), [1, 0]);
}

#[test]
fn a_released_pod_waits_again_when_its_room_is_taken() {
    let large = format!("{JOB}, requests: {{cpu: 1500m}}");
    let scene = || Scene::new(NO_CONSOLIDATION).nodes(3, "c6a.large").pods(1, "n0", &large);
    let scene = || scene().with(|world| world.bound("small", 1, "n1", &format!("{JOB}, requests: {{cpu: 100m}}")));
    assert_eq!(waiting_pods(&draining_two(scene(), 1).reconciled()), [0, 0]);
    let crowded = scene().with(|world| world.bound("other", 1, "n2", &large));
    assert_eq!(waiting_pods(&draining_two(crowded, 1).reconciled()), [1, 0]);
}

#[test]
fn a_round_releases_no_more_pods_than_their_budget_allows() {
    for allowed in 0..=3 {
        let scene = Scene::new(NO_CONSOLIDATION).nodes(3, "c6a.xlarge").pods(1, "n0", JOB).pods(2, "n1", JOB);
        let scene = draining_two(scene.pod_budget(allowed, ""), 0).reconciled();
        assert_eq!(waiting_pods(&scene).iter().sum::<usize>(), 3 - allowed as usize);
    }
}

#[test]
fn a_move_waits_for_the_pods_that_a_workload_has_yet_to_create_since_its_last() {
    let mut scene = wanting(eight("", Successors::Ready), 9);
    let evicted = Evicted { ready: 8, at: scene.now };
    scene.snapshot.history.evicted.insert("default/ReplicaSet/web".into(), evicted);
    assert_eq!(scene.cause("n0"), Cause::Recovering);
    assert_eq!(scene.after(1000).reconciled().moving().len(), 1);
}

#[test]
fn a_long_drain_is_undone_for_a_delayed_pod_without_room_but_not_for_its_budget() {
    let is_undone = |other_cpu: &str| {
        let scene = Scene::new(NO_CONSOLIDATION).nodes(2, "c6a.large").edit_pool("spec: {limits: {cpu: 1}}");
        let scene = scene.pods(1, "n0", &format!("{JOB}, requests: {{cpu: 1500m}}")).pod_budget(0, "");
        let mut scene = scene.with(|world| world.bound("other", 1, "n1", &format!("requests: {{cpu: {other_cpu}}}")));
        let (began, pod) = (scene.now - SignedDuration::from_mins(30), scene.snapshot.pods[0].full_name());
        let claim = scene.claim("n0");
        let deferred = Some(Deferred { delayed: [pod].into(), ..Deferred::default() });
        MoveRecord { deferred, ..MoveRecord::for_drain(claim, Reason::Expired) }.write_to(claim);
        claim.annotate(keys::DEPARTURE_REASON, "expired");
        claim.annotate(keys::DRAINING_SINCE, began.to_string());
        scene.assess().steps.iter().any(|step| step.stage == Stage::RollBack)
    };
    assert_eq!(["100m", "1500m"].map(is_undone), [false, true]);
}
