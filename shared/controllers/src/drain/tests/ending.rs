use joiner_core::api::condition::VOLUMES_DETACHED;
use serde_json::json;

use super::*;

fn uses_volume() -> Value {
    json!({"spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}})
}

fn storage_driver() -> Value {
    json!({"spec": {"volumes": [{"name": "registry", "hostPath": {"path": "/var/lib/kubelet/plugins_registry/"}}]}})
}

fn with_attachment() -> Scene {
    let mut scene = Scene::new();
    let (volumes, source) = (scene.volumes.as_mut().unwrap(), json!({"persistentVolumeName": "pv"}));
    volumes.add_attachment(from(json!({"spec": {"attacher": "ebs", "nodeName": "node", "source": source}})));
    volumes
        .add_claim(from(json!({"metadata": {"namespace": "default", "name": "data"}, "spec": {"volumeName": "pv"}})));
    scene
}

#[test]
fn an_empty_node_is_closed_drained_after_five_seconds_ended_and_released() {
    let mut scene = Scene::new();
    scene.pass(0);
    assert_eq!(scene.nodes[0].spec.as_ref().unwrap().taints, Some(vec![taints::disrupted()]));
    assert_eq!(scene.nodes[0].metadata.labels.as_ref().unwrap()[labels::EXCLUDE_FROM_LOAD_BALANCERS], "karpenter");
    assert_eq!(scene.pass(4).only_waits_until(), Some(at(5)));
    assert_eq!(scene.pass(5).terminates().unwrap(), "i-1");
    assert!([DRAINED, VOLUMES_DETACHED, INSTANCE_TERMINATING].iter().all(|it| scene.claims[0].is_true(it)));
    scene.state(InstanceState::ShuttingDown);
    assert_eq!(scene.pass(10).only_waits_until(), Some(at(15)));
    scene.state(InstanceState::Terminated);
    assert_eq!(scene.pass(15).actions(), RELEASE_BOTH);
}

#[test]
fn a_claim_waits_five_minutes_for_another_finalizer_on_its_node() {
    let mut scene = Scene::new();
    scene.nodes[0].finalizers_mut().push("example.com/backup".into());
    scene.pass(0);
    assert_eq!(scene.pass(5).terminates().unwrap(), "i-1");
    scene.state(InstanceState::Terminated);
    assert_eq!(scene.pass(15).actions(), RELEASE_NODE);
    finalizers::remove_termination(&mut scene.nodes[0]);
    assert!(scene.pass(304).only_waits_until().is_some());
    assert_eq!(scene.pass(305).actions(), [RELEASE_CLAIM]);
    scene.nodes.clear();
    assert_eq!(scene.pass(20).actions(), [RELEASE_CLAIM]);
}

#[test]
fn deleting_either_object_deletes_the_other() {
    let mut scene = Scene::new();
    scene.claims[0].metadata.deletion_timestamp = None;
    assert!(matches!(scene.pass(0).actions()[..], [TAINT, DELETE_CLAIM]));

    let mut scene = Scene::new();
    (scene.nodes[0].metadata.deletion_timestamp, scene.nodes[0].metadata.finalizers) = (None, None);
    assert!(matches!(scene.pass(0).actions()[..], [TAINT, DELETE_NODE, _]));
    assert!(finalizers::has_termination(&scene.nodes[0]));
}

#[test]
fn only_an_unready_node_whose_instance_is_gone_skips_the_drain() {
    use InstanceState::{ShuttingDown, Stopped, Terminated};
    let scene = |state, is_ready: bool| {
        let mut scene = Scene::new().pod("web", []);
        scene.state(state);
        scene.nodes[0].status.take_if(|_| !is_ready);
        scene
    };
    assert_eq!(scene(Terminated, false).pass(0).actions(), RELEASE_BOTH);
    for (state, is_ready) in [(Terminated, true), (ShuttingDown, false), (Stopped, false)] {
        assert_eq!(scene(state, is_ready).removes(0), ["evict web"]);
    }
}

#[test]
fn an_instance_is_not_gone_while_ec2_is_silent_or_may_not_know_it_yet() {
    let is_released = |answer, now| {
        let mut scene = Scene::new();
        (scene.instance, scene.nodes[0].status) = (answer, None);
        scene.pass(0);
        scene.pass(now).actions().contains(&RELEASE_CLAIM)
    };
    assert!(!is_released(None, 1000));
    assert!(!is_released(Some(None), 100));
    assert!(is_released(Some(None), 1000));
}

#[test]
fn a_failed_or_partial_read_is_not_an_empty_node() {
    let partial = Pods { unreadable: 1, ..Pods::default() };
    for (pods, volumes) in
        [(None, Some(Volumes::default())), (Some(partial), Some(Volumes::default())), (Some(Pods::default()), None)]
    {
        let mut scene = Scene { pods, volumes, ..Scene::new() };
        assert_eq!([0, 5, 1000].map(|now| scene.pass(now).terminates()), [None, None, None]);
    }
}

#[test]
fn a_node_without_a_claim_takes_its_instance_along_only_if_the_tags_are_ours() {
    for (cluster, is_ended) in [("ours", true), ("theirs", false)] {
        let mut scene = Scene { claims: Vec::new(), ..Scene::new() };
        let tags = [(tags::EKS_CLUSTER_NAME, cluster), (tags::NODE_POOL, "p"), (tags::NODE_CLASS, "c")];
        scene.instance.as_mut().unwrap().as_mut().unwrap().tags = tags.map(|(k, v)| (k.into(), v.into())).into();
        assert_eq!(scene.pass(100).terminates(), None);
        let decision = scene.pass(101);
        assert_eq!(decision.terminates().is_some(), is_ended);
        assert_eq!(decision.actions() == RELEASE_NODE, !is_ended);
    }
}

#[test]
fn a_claim_whose_node_has_vanished_ends_its_instance() {
    assert!(Scene { nodes: Vec::new(), ..Scene::new() }.pass(0).terminates().is_some());
}

#[test]
fn several_claims_count_as_none_and_another_providers_node_is_left_alone() {
    let Scene { mut claims, nodes, .. } = Scene::new();
    assert!(departures(&[claims[0].clone(), claims[0].clone()], &nodes, &[], &[])[0].claim.is_none());
    claims[0].spec.node_class_ref.group = "eks.amazonaws.com".into();
    assert!(departures(&claims, &nodes, &[], &[]).is_empty());
}

#[test]
fn an_attachment_keeps_the_instance_until_the_deadline() {
    let mut scene = with_attachment().deadline(60);
    assert_eq!([0, 5, 60].map(|now| scene.pass(now).terminates()), [None, None, None]);
    assert_eq!(scene.claims[0].condition(VOLUMES_DETACHED).unwrap().reason, "AwaitingVolumeDetachment");
    assert!(scene.pass(61).terminates().is_some());
    assert!(scene.claims[0].condition(VOLUMES_DETACHED).unwrap().is_false());
}

#[test]
fn the_attachment_of_a_pod_that_tolerates_the_taint_does_not_block() {
    let mut scene = with_attachment().pod("agent", [tolerant(), uses_volume()]);
    scene.pass(0);
    assert!(scene.pass(5).terminates().is_some());
}

#[test]
fn a_storage_driver_runs_until_the_other_pods_volumes_have_detached() {
    let mut scene = with_attachment().pod("csi", [daemon(), storage_driver()]);
    assert!(scene.removes(0).is_empty());
    assert_eq!(scene.pod("own", [tolerant(), uses_volume()]).removes(1), ["evict csi"]);
}

#[test]
fn a_storage_driver_that_is_still_needed_runs_until_the_deadline_itself() {
    let with_driver = |scene: Scene| scene.deadline(110).pod("csi", [daemon(), storage_driver()]);
    for scene in [Scene::new().pod("db", [terminating(110, 29)]), with_attachment()] {
        let mut scene = with_driver(scene);
        assert!(scene.removes(90).is_empty() && scene.removes(110).is_empty());
        assert_eq!(scene.removes(111), ["delete csi in 1"]);
    }
    assert_eq!(with_driver(Scene::new().pod("db", [])).removes(81), ["delete db in 29"]);
    assert_eq!(with_driver(Scene::new()).removes(90), ["delete csi in 20"]);
}

#[test]
fn a_refused_termination_is_told_to_node_and_claim_in_words_that_repeat() {
    let mut scene = Scene::new();
    let terminate =
        [0, 1, 6].map(|now| scene.pass(now)).into_iter().find(|job| job.terminates().is_some()).unwrap().effects.pop();
    let error = "UnauthorizedOperation: Not allowed. Encoded authorization failure message: x7Qz";
    let events = Vec::from_iter(terminate.unwrap().warning.unwrap().events(error));
    assert_eq!(Vec::from_iter(events.iter().filter_map(|it| it.object.name.as_deref())), ["node", "claim"]);
    assert!(events.iter().all(|it| it.message.ends_with("UnauthorizedOperation: Not allowed.")));
}

#[test]
fn a_nodes_writes_share_one_time_limit_and_end_with_the_call_to_ec2() {
    let mut scene = Scene::new();
    let job = (0..10).map(|seconds| scene.pass(seconds)).find(|job| job.terminates().is_some()).unwrap();
    assert_eq!(job.time_limit, Some(std::time::Duration::from_secs(10)));
    assert!(job.effects.len() > 1 && job.effects.iter().all(|effect| effect.time_limit.is_none()));
}
