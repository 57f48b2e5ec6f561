use joiner_core::labels;
use joiner_core::node::is_temporary_taint;

use super::*;

#[test]
fn registration_hands_the_node_what_the_claim_has() {
    let mut world = World::joined();
    world.claim.spec.taints = vec![taint("dedicated"), taint("present")];
    world.node_taints().push(Taint { value: Some("own".into()), ..taint("present") });
    let decision = world.run(30);

    let expected = json!({
        "name": "node-1",
        "finalizers": ["karpenter.sh/termination"],
        "labels": {"karpenter.sh/nodepool": "general", "karpenter.sh/registered": "true", "team": "web", "own": "kept"},
        "annotations": {"owner": "web"},
        "ownerReferences": [{
            "apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "name": "general-1", "uid": "claim-1",
            "blockOwnerDeletion": true,
        }],
    });
    assert_eq!(json!(world.nodes[0].metadata), expected);
    let taints: Vec<_> = world.node_taints().iter().map(taints::display).collect();
    assert_eq!(taints, ["present=own:NoSchedule", "dedicated:NoSchedule"]);
    assert!(world.claim.is_true(REGISTERED));
    assert_eq!(world.claim.status.node_name.as_deref(), Some("node-1"));
    assert_eq!((decision.outcome, decision.job.on_success.events), (Some(Registration::Registered), vec![]));
}

#[test]
fn a_startup_taint_removed_before_registration_is_not_restored() {
    let mut world = World::joined();
    world.claim.spec.startup_taints = vec![taint("ebs.csi.aws.com/agent-not-ready")];
    world.turn_ready();
    world.run(30);
    assert!(world.node_taints().is_empty());
    assert!(world.claim.is_ready() && is_marked(&world.nodes[0], labels::INITIALIZED));
}

#[test]
fn a_node_may_opt_out_of_the_claims_taints() {
    let mut world = World::joined();
    world.claim.spec.taints = vec![taint("dedicated")];
    world.nodes[0].labels_mut().insert(labels::DO_NOT_SYNC_TAINTS.into(), "true".into());
    world.run(30);
    assert!(world.node_taints().is_empty());
}

#[test]
fn a_node_without_the_unregistered_taint_registers_with_a_warning() {
    let mut world = World::joined();
    world.node_taints().clear();
    assert_eq!(events(&world.run(30)), ["UnregisteredTaintMissing"]);
    assert!(world.claim.is_true(REGISTERED));
}

#[test]
fn only_one_live_node_with_the_provider_id_registers() {
    let mut stranger = World::joined();
    stranger.nodes[0].spec.as_mut().unwrap().provider_id = Some("aws:///us-east-1a/i-2".into());
    let mut leaving = World::joined();
    leaving.nodes[0].metadata.deletion_timestamp = Some(Time(at(20)));
    let mut doubled = World::joined();
    doubled.nodes.push(doubled.nodes[0].clone());
    for (mut world, cause) in [(stranger, "NodeNotFound"), (leaving, "NodeNotFound"), (doubled, "MultipleNodesFound")] {
        assert_eq!(reasons(&world.run(30)), [reason::WAITING]);
        assert_eq!(world.cause(REGISTERED), cause);
    }
}

#[test]
fn a_pass_cut_short_at_any_step_ends_the_same() {
    let start = || {
        let mut world = World::joined();
        world.claim.finalizers_mut().clear();
        world.turn_ready();
        world
    };
    let mut whole = start();
    let decision = whole.run(30);
    assert_eq!(reasons(&decision), ["adopted", "registering", "registered", "initialized", "tagging", "tagging"]);
    assert_eq!(whole.decide(31), Progress::default());

    for taken in 0..decision.job.effects.len() {
        let mut world = start();
        decision.job.effects[..taken].iter().for_each(|step| world.apply(step, 30));
        assert_eq!(world.run(30).job.on_success.events, []);
        assert_eq!((&world.claim, &world.nodes, &world.instances), (&whole.claim, &whole.nodes, &whole.instances));
    }
}

#[test]
fn initialization_names_each_obstacle_in_turn() {
    let mut world = World::joined();
    world.claim.spec.startup_taints = vec![taint("cilium")];
    world.claim.spec.resources.requests = read(json!({"nvidia.com/gpu": 1, "unwanted": 0}));
    world.node_taints().extend([taint("readiness.k8s.io/network"), taint("cilium")]);
    let offer_gpus = |world: &mut World, count| {
        world.nodes[0].status.as_mut().unwrap().allocatable = read(json!({"nvidia.com/gpu": count}));
    };
    offer_gpus(&mut world, "0");

    world.run(30);
    assert_eq!(world.cause(INITIALIZED), "NodeNotReady");
    world.turn_ready();
    for cause in ["StartupTaintsExist", "KnownEphemeralTaintsExist", "ResourceNotRegistered"] {
        world.run(40);
        assert_eq!(world.cause(INITIALIZED), cause);
        world.node_taints().pop();
    }
    offer_gpus(&mut world, "1");
    world.run(50);
    assert!(world.claim.is_ready());
    assert!(!Timeouts::default().counts_as_on_its_way(&world.claim, at(50)));

    world.nodes[0].status = None;
    assert_eq!(world.decide(60), Progress::default(), "a node that turns unready stays initialized");
}

#[test]
fn a_node_that_does_not_initialize_is_reported_and_written_off_but_never_deleted() {
    let mut world = World::joined();
    let deadline = 30 + 15 * MINUTE;
    assert_eq!(world.run(30).job.on_success.requeue_at, Some(at(deadline)));
    assert!(
        world.decide(deadline - 1).job.on_success.events.is_empty()
            && Timeouts::default().counts_as_on_its_way(&world.claim, at(deadline - 1))
    );

    for late in [deadline, deadline * 1000] {
        let decision = world.decide(late);
        assert_eq!((events(&decision), reasons(&decision)), (vec!["InitializationTimeout"], vec![]));
        assert!(decision.job.on_success.events[0].message.ends_with("node node-1 is not Ready"));
        assert!(!Timeouts::default().counts_as_on_its_way(&world.claim, at(late)));
    }
    world.turn_ready();
    world.run(deadline * 1000);
    assert!(world.claim.is_ready());
}

#[test]
fn a_temporary_taint_is_known_by_key_and_effect() {
    let unreachable = taint("node.kubernetes.io/unreachable");
    assert!(is_temporary_taint(&unreachable) && is_temporary_taint(&taints::unregistered()));
    assert!(!is_temporary_taint(&Taint { effect: taints::NO_EXECUTE.into(), ..unreachable }));
    assert!(!is_temporary_taint(&taints::disrupted()));
}

#[test]
fn tagging_adds_only_what_the_instance_lacks() {
    let mut world = World::joined();
    world.instance("i-1").tags.insert("Name".into(), "from the class".into());
    world.run(30);
    let expected =
        json!({"Name": "from the class", "karpenter.sh/nodeclaim": "general-1", "eks:eks-cluster-name": "prod"});
    assert_eq!(world.instance("i-1").tags, read::<BTreeMap<_, _>>(expected));
    assert!(!needs_instances(&world.claim));
}

#[test]
fn tagging_waits_for_a_sight_of_the_instance() {
    for (instances, requeue_at) in [(None, 35), (Some(vec![]), 30 + 15 * MINUTE)] {
        let mut world = World { instances, ..World::joined() };
        assert_eq!(world.run(30).job.on_success.requeue_at, Some(at(requeue_at)));
        assert!(needs_instances(&world.claim));
    }
}

#[test]
fn another_providers_claim_is_left_alone() {
    let mut world = World::joined();
    world.claim.spec.node_class_ref.group = "eks.amazonaws.com".into();
    assert_eq!(world.decide(60 * MINUTE), Progress::default());
}

#[test]
fn a_node_is_held_at_registration_only_for_planned_pods() {
    for is_planned in [false, true] {
        let mut world = World::joined();
        world.claim.annotations_mut().extend(is_planned.then(|| ("joiner/planned-shapes".into(), "ab=1".into())));
        world.run(10);
        assert_eq!(joiner_core::records::hold::is_held(&world.nodes[0]), is_planned);
    }
}

#[test]
fn a_node_waits_unregistered_until_its_partition_is_known() {
    let mut world = World::joined();
    world.claim.labels_mut().insert(labels::PLACEMENT_GROUP_PARTITION.into(), String::new());
    assert!(needs_instances(&world.claim));
    assert_eq!(world.run(30).job.on_success.requeue_at, Some(at(35)));
    assert_eq!(world.claim.condition(REGISTERED).unwrap().reason, "RegistrationHookPending");
    assert!(!is_marked(&world.nodes[0], labels::REGISTERED));

    let mut placed = instance(world.claim.instance_id().unwrap(), InstanceState::Running);
    placed.placement.partition = Some(3);
    world.instances = Some(vec![placed]);
    world.run(35);
    assert!(world.claim.is_true(REGISTERED));
    assert_eq!(world.claim.label(labels::PLACEMENT_GROUP_PARTITION), Some("3"));
    assert_eq!(world.nodes[0].labels()[labels::PLACEMENT_GROUP_PARTITION], "3");
}
