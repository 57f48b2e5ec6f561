use joiner_core::snapshot::Load;

use super::*;

const NO_PAYBACK: &str = "metadata: {annotations: {joiner/eviction-cost: 0s}}";

/// The fields of a pod that was made so many minutes ago.
fn made(scene: &Scene, minutes: i64, kind: &str, owner: &str, hash: &str) -> String {
    let created = scene.now - SignedDuration::from_mins(minutes);
    let owners = format!("ownerReferences: [{{apiVersion: v1, kind: {kind}, name: {owner}, uid: {owner}}}]");
    format!("metadata: {{creationTimestamp: '{created}', {owners}, labels: {{pod-template-hash: '{hash}'}}}}")
}

/// An m6a.large whose one pod would fit a c6a.large, for a saving of 7%.
fn a_little_dear(pool: &str, kind: &str, minutes: i64, cost: i32) -> Scene {
    let rows = ["m6a.large,us-east-1a,on-demand,0.1", "c6a.large,us-east-1a,on-demand,0.093"];
    let mut scene = Scene::selling(super::consolidation::types(rows.map(String::from)), pool).node("a", "m6a.large");
    let fields = format!("requests: {{cpu: 1800m, memory: 2500Mi}}, {}", made(&scene, minutes, kind, "web", ""));
    scene = scene.pods(1, "a", &fields);
    scene.snapshot.pods.iter_mut().for_each(|pod| pod.disruption_cost = cost as f32);
    scene
}

#[test]
fn a_small_saving_waits_until_its_pods_have_shown_that_they_stay() {
    let moves = |pool, kind, minutes, cost| !a_little_dear(pool, kind, minutes, cost).begins().is_empty();
    assert_eq!([5, 180].map(|minutes| moves("", "ReplicaSet", minutes, 1)), [false, true]);
    assert!(a_little_dear("", "ReplicaSet", 5, 1).assess().blocked["a"].message.contains("repaying its cost"));
    assert!(moves("", "StatefulSet", 5, 1));
    assert!(moves(NO_PAYBACK, "ReplicaSet", 5, 1));
    assert!(!moves("", "ReplicaSet", 180, 5), "a pod that is dear to disturb");
    assert!(!moves("", "Job", 180, 1), "a Job would start over");
}

#[test]
fn a_pod_that_runs_to_completion_starts_over_whoever_owns_it() {
    let moves = |policy| {
        let mut scene = a_little_dear("", "Workflow", 180, 1);
        let spec = serde_json::json!({"spec": {"restartPolicy": policy}});
        let read = joiner_core::snapshot::PodReader::default().read(&joiner_core::testing::object(spec, "")).unwrap();
        scene.snapshot.pods.iter_mut().for_each(|pod| pod.runs_to_completion = read.runs_to_completion);
        !scene.begins().is_empty()
    };
    assert_eq!(["Always", "OnFailure", "Never"].map(moves), [true, false, false]);
}

#[test]
fn a_job_that_holds_the_gpu_would_lose_the_work_of_the_whole_node() {
    let moves = |kind| {
        let rows = ["g5.2xlarge,us-east-1a,on-demand,1.2", "g5.xlarge,us-east-1a,on-demand,1"];
        let scene = Scene::selling(super::consolidation::types(rows.map(String::from)), "").node("a", "g5.2xlarge");
        let fields = format!("requests: {{cpu: 1, nvidia.com/gpu: 1}}, {}", made(&scene, 1200, kind, "train", ""));
        !scene.pods(1, "a", &fields).begins().is_empty()
    };
    assert_eq!(["ReplicaSet", "Job"].map(moves), [true, false]);
}

fn oversized(pool: &str, node_minutes: i64, pods: &[(i64, &str, &str, &str)]) -> Scene {
    let scene = Scene::new(pool).without_spreading().node("a", "c6a.4xlarge").after(node_minutes * 60);
    pods.iter().fold(scene, |scene, (minutes, kind, owner, hash)| {
        let fields = made(&scene, *minutes, kind, owner, hash);
        scene.pods(1, "a", &fields)
    })
}

#[test]
fn a_node_waits_for_a_young_job_unless_it_has_long_been_there_and_is_idle() {
    let job = |pool, node_minutes, minutes| oversized(pool, node_minutes, &[(minutes, "Job", "report", "")]);
    assert_eq!(job("", 0, 9).cause("a"), Cause::ShortJob);
    for scene in [job("", 0, 10), job("", 61, 1), job(NO_PAYBACK, 0, 1)] {
        assert_eq!(scene.begins(), ["Underutilized a > c6a.large"]);
    }
}

#[test]
fn a_node_waits_for_a_rollout_that_makes_progress() {
    let old = (600, "ReplicaSet", "web-1", "1");
    assert_eq!(oversized("", 0, &[old, (9, "ReplicaSet", "web-2", "2")]).cause("a"), Cause::Rollout);
    for other in [(10, "ReplicaSet", "web-2", "2"), (1, "ReplicaSet", "web-1", "1"), (1, "ReplicaSet", "api-2", "2")] {
        assert_eq!(oversized("", 0, &[old, other]).begins(), ["Underutilized a > c6a.large"], "{other:?}");
    }
}

#[test]
fn room_that_was_bought_for_growth_is_kept_until_the_pods_are_overdue() {
    let mut scene = Scene::new("").node("b", "c6a.large").node("a", "c6a.4xlarge").pods(1, "a", "").pods(
        1,
        "b",
        "requests: {cpu: 1500m}",
    );
    let until = scene.now + SignedDuration::from_mins(5);
    scene.snapshot.claims[1].annotate("joiner/growing-until", until.to_string());
    assert_eq!((scene.cause("a"), scene.cause("b")), (Cause::Growth, Cause::NoSaving));
    assert_ne!(scene.after(300).begins(), [""; 0]);
}

/// Two nodes, whose pods fill more than half of each and would fit one node that costs a little less than both.
fn changing(pool: &str, changes: usize, minutes: i64) -> Scene {
    let rows = ["c6a.xlarge,us-east-1a,on-demand,0.2", "c6a.2xlarge,us-east-1a,on-demand,0.3"];
    let scene = Scene::selling(super::consolidation::types(rows.map(String::from)), pool).without_spreading();
    let mut scene = scene.edit_pool("spec: {disruption: {budgets: [{nodes: 100%}]}}");
    for node in ["a", "b"] {
        scene = scene.node(node, "c6a.xlarge").pods(12, node, "requests: {cpu: 250m}");
    }
    let all = scene.snapshot.pods.clone();
    for step in (0..=changes).rev() {
        scene.snapshot.pods = all[3 * step..].to_vec();
        scene.snapshot.history = scene.assess().history;
        scene = scene.after(minutes * 60);
    }
    scene
}

#[test]
fn a_pool_whose_load_keeps_changing_makes_only_large_savings() {
    let moves = |scene: Scene| !scene.begins().is_empty();
    assert!(moves(changing("", 3, 10)));
    assert!(!moves(changing("", 4, 10)));
    assert!(!moves(changing("", 4, 120)));
    assert!(moves(changing("", 4, 300)), "changes that are far apart are no pattern");
    assert!(moves(changing("", 4, 10).after(2 * 3600)), "the load has come to hold still");
    assert!(moves(changing(NO_PAYBACK, 4, 10)));

    let mut idle = changing("", 4, 10);
    idle.snapshot.pods.drain(1..12);
    assert_eq!(idle.begins(), ["Underutilized a"]);
}

#[test]
fn a_nearly_empty_node_of_small_pods_goes_while_the_load_changes() {
    let mut scene = Scene::new("").without_spreading().node("a", "c6a.large").node("b", "c6a.8xlarge");
    scene = scene.pods(10, "a", "requests: {cpu: 20m, memory: 32Mi}").pods(10, "b", "requests: {cpu: 3}");
    let scene = after_four_changes(scene, 60);
    assert_eq!(scene.begins(), ["Underutilized a"], "{:?}", scene.assess().blocked);
}

fn after_four_changes(mut scene: Scene, minutes_apart: i64) -> Scene {
    let load = |at: i64| Load { since: scene.now - SignedDuration::from_mins(minutes_apart * (4 - at)), millicores: 0 };
    let (pool, mut loads) = scene.assess().history.load.pop_first().unwrap();
    loads.splice(..0, (0..4).map(load));
    scene.snapshot.history.load.insert(pool, loads);
    scene
}

#[test]
fn a_replacement_must_repay_its_overlap_before_the_load_changes_again() {
    // The pod would fit a node at 40% of the price.
    let half_empty = |minutes| {
        let rows = ["c6a.xlarge,us-east-1a,on-demand,0.2", "c6a.large,us-east-1a,on-demand,0.08"];
        let scene = Scene::selling(super::consolidation::types(rows.map(String::from)), "").without_spreading();
        after_four_changes(scene.node("a", "c6a.xlarge").pods(1, "a", "requests: {cpu: 1500m}"), minutes)
    };
    assert_eq!(half_empty(60).begins(), ["Underutilized a > c6a.large"]);
    assert_eq!(half_empty(1).cause("a"), Cause::NoSaving);
}

#[test]
fn a_pod_that_waits_for_a_node_still_counts_in_its_pools_load() {
    let mut scene = Scene::new("").node("a", "c6a.4xlarge");
    let fields = made(&scene, 0, "ReplicaSet", "web", "");
    scene = scene.pods(10, "a", &fields);
    scene.snapshot.history = scene.assess().history;
    scene.snapshot.pods[..5].iter_mut().for_each(|pod| pod.node = None);
    assert_eq!(scene.assess().history.load, scene.snapshot.history.load);
    scene.snapshot.pods.drain(..5);
    assert_ne!(scene.assess().history.load, scene.snapshot.history.load);
}
