//! Nodes that are removed or replaced by choice.

use joiner_sim::manifests::*;
use joiner_sim::{Kind, Object, Shortage, Sim, minutes, seconds};
use serde_json::{Value, json};

use crate::support::*;

fn consolidating(pool: Pool) -> Pool {
    pool.consolidate_after("0s").budgets(&["100%"])
}

fn bound_pod(name: &str, node: &Object) -> Workload {
    bare_pod(name).with(json!({"spec": {"nodeName": node.name()}}))
}

fn wait_for_rollback(sim: &Sim) {
    sim.run_until("the rollback", || !sim.logged("disruption", "undo the move").is_empty());
}

fn committed_reasons(sim: &Sim) -> Vec<Value> {
    sim.logged("disruption", "commit the move").iter().map(|line| line["reason"].clone()).collect()
}

#[track_caller]
fn assert_no_error(sim: &Sim) {
    let errors = Vec::from_iter(sim.logs("disruption").into_iter().filter(|line| line.is_error));
    assert!(errors.is_empty(), "{errors:?}");
}

#[test]
fn a_rollback_for_a_protected_pod_leaves_no_mark() {
    let sim = Sim::recording();
    start(&sim, pool("default"), [deployment("web")]);
    let node = only(&sim, Kind::Node);
    sim.scale("web", 0);
    sim.apply(consolidating(pool("default")));
    sim.run_until("the taint", || is_any_node_tainted(&sim));
    sim.apply(bound_pod("late", &node).do_not_disrupt());
    wait_for_rollback(&sim);

    let claim = only(&sim, Kind::NodeClaim);
    assert!(!claim.is_deleting() && claim.condition("DisruptionReason").is_null());
    assert_eq!((only(&sim, Kind::Node).name(), is_any_node_tainted(&sim)), (node.name(), false));
    assert_no_error(&sim);
}

#[test]
fn a_pod_that_comes_and_goes_between_two_sweeps_keeps_its_node_from_looking_quiet() {
    let sim = Sim::recording();
    start(&sim, pool("default").consolidate_after("1h"), [deployment("web")]);
    let last_change = || only(&sim, Kind::NodeClaim)["status"]["lastPodEventTime"].as_str().unwrap().to_owned();
    let before = last_change();
    sim.run_while("the node is quiet", minutes(3), || last_change() == before);

    sim.suspend("disruption");
    sim.apply(bound_pod("job", &only(&sim, Kind::Node)).grace_seconds(1));
    sim.delete(Kind::Pod, "job");
    sim.run_until("the job to go", || sim.get(Kind::Pod, "job").is_none());
    sim.sweep("disruption");
    assert!(last_change() > before);
    assert_no_error(&sim);
}

#[test]
fn a_cheaper_type_that_is_sold_out_leaves_the_node_and_is_not_tried_again() {
    let sim = Sim::recording();
    let spot = pool("default").types(&["c6a.2xlarge"]).capacity_types(&["spot"]);
    let apart = deployment("web").replicas(2).one_per_node();
    let old = start(&sim, spot.clone(), [apart.clone().cpu("3")]);
    sim.scale("web", 0);
    sim.run_until("the large pods to go", || sim.pods("web").is_empty());
    sim.apply(apart);
    sim.come_to_rest();

    sim.sell_out(Shortage::default());
    sim.apply(consolidating(spot.types(&["c6a.large", "m6a.large", "r6a.large", "c6a.xlarge", "c6a.2xlarge"])));
    wait_for_rollback(&sim);
    wait_for_warning(&sim, Kind::NodePool, "default", "was not launched");
    sim.sweep("disruption");
    assert_eq!(sim.logged("disruption", "begin the move").len(), old.len(), "one move for each node");
    assert_eq!((sim.running(), sim.launched().len(), sim.list(Kind::Node).len()), (old, 2, 2));
    assert!(!is_any_node_tainted(&sim) && sim.evicted().is_empty());
    assert_no_error(&sim);
}

#[test]
fn a_replacement_that_never_joins_is_reported_and_ended_and_the_old_nodes_stay_drifted() {
    let sim = Sim::recording();
    set_parameter(&sim, "RegistrationTimeoutSeconds", "300");
    start_nodes(&sim, 3);
    let old = names(&sim.list(Kind::Node));
    nodes_never_register(&sim);
    sim.patch(Kind::EC2NodeClass, "default", json!({"spec": {"userData": "#!/bin/bash\nexit 1\n"}}));
    sim.apply(small_pool().budgets(&["1"]));
    wait_for_rollback(&sim);
    wait_for_warning(&sim, Kind::NodePool, "default", "did not join");
    sim.run_until("the failed replacement to end", || !sim.launched()[3].is_running());

    assert_eq!((names(&sim.list(Kind::Node)), sim.evicted().len(), sim.serving()), (old, 0, 3));
    assert!(!is_any_node_tainted(&sim));
    let claims = sim.list(Kind::NodeClaim);
    let reasons = Vec::from_iter(claims.iter().filter_map(|claim| claim.condition("Drifted")["reason"].as_str()));
    assert_eq!(reasons, ["NodeClassDrift"; 3]);
    assert_no_error(&sim);
}

#[test]
fn a_node_expires_though_its_pool_no_longer_says_so() {
    let sim = Sim::recording();
    let old = start(&sim, pool("default").expire_after("20m"), [deployment("web")]);
    sim.apply(pool("default"));
    sim.run_until("the old node to go", || sim.running().is_disjoint(&old));
    sim.come_to_rest();
    assert_eq!((committed_reasons(&sim), sim.serving()), (vec!["Expired".into()], 1));
    assert_no_error(&sim);
}

#[test]
fn a_ready_node_whose_kernel_stays_unhealthy_is_replaced() {
    let sim = Sim::recording();
    set_parameter(&sim, "NodeRepair", "on");
    let old = start(&sim, pool("default").budgets(&["1"]), [deployment("web")]);
    let (node, since) = (only(&sim, Kind::Node), sim.timestamp(seconds(sim.now().as_secs())));
    let broken = json!({"type": "KernelReady", "status": "False", "lastTransitionTime": since.to_string()});
    sim.patch(Kind::Node, node.name(), json!({"status": {"conditions": [node.condition("Ready"), broken]}}));
    sim.run_while("the node is put up with", minutes(29), || sim.running() == old);
    sim.run_for(minutes(10));
    assert_eq!((sim.get(Kind::Node, node.name()).is_none(), sim.serving(), sim.launched().len()), (true, 1, 2));
    assert_eq!(committed_reasons(&sim), ["Unhealthy"]);
    assert_no_error(&sim);
}

#[test]
fn overlapping_sweeps_keep_a_static_pool_to_its_replicas() {
    let sim = Sim::recording();
    set_parameter(&sim, "StaticCapacity", "on");
    sim.apply(pool("default").replicas(2));
    sim.run_until("two nodes", || sim.list(Kind::Node).len() == 2);
    sim.sweep_at_once("disruption", 2);
    sim.apply(pool("default").replicas(1));
    sim.run_until("one claim", || sim.list(Kind::NodeClaim).len() == 1);
    assert_eq!((sim.running_types(), sim.launched().len()), (vec!["c6a.large".to_owned()], 2));
    assert_no_error(&sim);
}

#[test]
fn an_observer_only_says_what_it_would_do() {
    let sim = Sim::recording();
    let old = start(&sim, pool("default").expire_after("20m"), [deployment("web")]);
    for _ in 0..30 {
        take_lease(&sim, "kube-system", KARPENTERS_LEASE);
        sim.run_while("the claim is kept", minutes(1), || !only(&sim, Kind::NodeClaim).is_deleting());
    }
    assert!(!sim.logged("disruption", "would begin the move").is_empty());
    assert_eq!(sim.running(), old);
    assert_no_error(&sim);
}

#[test]
fn a_move_for_a_new_image_evicts_nothing_once_the_image_is_reverted_or_the_budget_closed() {
    fn use_image(sim: &Sim, alias: &str) {
        sim.patch(Kind::EC2NodeClass, "default", json!({"spec": {"amiSelectorTerms": [{"alias": alias}]}}));
    }
    let withdrawals: [fn(&Sim); 2] = [|sim| use_image(sim, "al2023@v20260601"), |sim| sim.apply(small_pool())];
    for withdraw in withdrawals {
        let sim = Sim::recording();
        use_image(&sim, "al2023@v20260601");
        let old = start(&sim, small_pool().budgets(&["1"]), [deployment("web").replicas(4).cpu("400m")]);
        nodes_never_turn_ready(&sim);
        use_image(&sim, "al2023@v20260801");
        sim.run_until("the replacement", || sim.list(Kind::Node).len() == 2);
        withdraw(&sim);
        nodes_work(&sim);
        sim.come_to_rest();
        assert!(sim.evicted().is_empty() && sim.running().is_superset(&old));
        assert!(sim.list(Kind::Node).iter().all(|node| node.taints().is_empty() && !node.is_cordoned()));
    }
}
