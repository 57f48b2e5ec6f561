//! Moves whose pods do not come back, whose reason goes, or that an administrator stops.

use joiner_sim::manifests::*;
use joiner_sim::{Behaviour, Kind, Sim, minutes};

use crate::{is_any_node_tainted, only_instance, replaces, start};

const PODS_NEVER_START: Behaviour =
    Behaviour { pods_never_start: true, never_ready: false, never_register: false, journal_is_down: false };

fn one_at_a_time() -> Pool {
    pool("default").types(&["c6a.large"]).budgets(&["1"])
}

#[test]
fn drift_stops_while_new_pods_are_refused() {
    let sim = Sim::new();
    let old = start(&sim, one_at_a_time(), [deployment("checkout").replicas(6).cpu("900m")]);
    assert_eq!(old.len(), 3);
    sim.refuse_new_pods(true);
    sim.apply(one_at_a_time().label("edition", "second"));
    sim.run_until("the first move", || !sim.evicted().is_empty());
    sim.run_while("the other nodes' pods serve", minutes(45), || sim.serving() >= 4);
    assert!(sim.has_event("checkout"));
    sim.refuse_new_pods(false);
    replaces(&sim, &old);
}

#[test]
fn consolidation_keeps_one_of_two_replicas_until_the_others_successor_is_ready() {
    let sim = Sim::new();
    let old = start(&sim, pool("default").types(&["c6a.xlarge"]), [deployment("web").replicas(2)]);
    sim.set_behaviour(PODS_NEVER_START);
    sim.apply(pool("default").types(&["c6a.large", "c6a.xlarge"]).consolidate_after("0s").budgets(&["100%"]));
    sim.run_until("the first eviction", || !sim.evicted().is_empty());
    sim.run_while("one replica serves", minutes(15), || sim.serving() == 1);
    sim.set_behaviour(Behaviour::default());
    replaces(&sim, &old);
    assert_eq!(sim.evicted().len(), 2);
}

#[test]
fn a_move_whose_budget_or_reason_goes_before_its_drain_evicts_nothing() {
    for withdrawn in [one_at_a_time().label("edition", "second").budgets(&["0"]), one_at_a_time()] {
        let sim = Sim::new();
        let old = start(&sim, one_at_a_time(), [deployment("web").replicas(4).cpu("400m")]);
        sim.set_behaviour(Behaviour { never_ready: true, ..Behaviour::default() });
        sim.apply(one_at_a_time().label("edition", "second"));
        sim.run_until("the replacement", || sim.list(Kind::Node).len() == 2);
        sim.apply(withdrawn);
        sim.set_behaviour(Behaviour::default());
        sim.come_to_rest();
        assert_eq!((sim.evicted().len(), sim.running()), (0, old));
    }
}

#[test]
fn a_drain_stops_when_the_image_is_reverted_and_its_node_takes_pods_again() {
    let with_image = |alias| serde_json::json!({"spec": {"amiSelectorTerms": [{"alias": alias}]}});
    let sim = Sim::new();
    sim.patch(Kind::EC2NodeClass, "default", with_image("al2023@v20260601"));
    sim.apply(pod_budget("web", "maxUnavailable", 1));
    let old = start(&sim, one_at_a_time(), [deployment("web").replicas(4).cpu("400m")]);
    sim.set_behaviour(PODS_NEVER_START);
    sim.patch(Kind::EC2NodeClass, "default", with_image("al2023@v20260801"));
    sim.run_until("the first eviction", || !sim.evicted().is_empty());

    sim.patch(Kind::EC2NodeClass, "default", with_image("al2023@v20260601"));
    sim.run_until("the taint to go", || !is_any_node_tainted(&sim));
    sim.set_behaviour(Behaviour::default());
    sim.come_to_rest();
    assert!(sim.running().is_superset(&old));
}

#[test]
fn a_pause_stops_a_drain_by_choice_but_no_launch_or_spot_drain() {
    let pause_pool: fn(&Sim, bool) =
        |sim, is_paused| sim.annotate(Kind::NodePool, "default", "joiner/paused", is_paused.then_some("true"));
    for set_paused in [pause_pool, Sim::set_paused] {
        let sim = Sim::new();
        let mixed = one_at_a_time().capacity_types(&["spot", "on-demand"]);
        sim.apply(pod_budget("web", "maxUnavailable", 1));
        let old = start(
            &sim,
            mixed.clone(),
            [deployment("web").replicas(4).cpu("900m").node_selector(CAPACITY_TYPE, "on-demand")],
        );
        sim.set_behaviour(PODS_NEVER_START);
        sim.apply(mixed.label("edition", "second"));
        sim.run_until("the first eviction", || !sim.evicted().is_empty());

        set_paused(&sim, true);
        sim.set_behaviour(Behaviour::default());
        sim.apply(deployment("batch").cpu("1500m").node_selector(CAPACITY_TYPE, "spot"));
        sim.run_until("a node for the new pod", || sim.serving() == 5);
        sim.interrupt(&sim.launched().iter().find(|it| it.is_spot).unwrap().id);
        sim.run_while("the drifted nodes run", minutes(15), || sim.running().is_superset(&old));
        assert_eq!(sim.evicted().len(), 2);
        set_paused(&sim, false);
        replaces(&sim, &old);
    }
}

#[test]
fn a_ready_node_that_fails_a_status_check_is_replaced_before_its_drain() {
    let sim = Sim::new();
    sim.apply(pod_budget("web", "minAvailable", 1));
    let old = start(&sim, one_at_a_time(), [deployment("web").replicas(2)]);
    sim.fail_status_check(&only_instance(&sim).id);
    replaces(&sim, &old);
    assert_eq!((sim.evicted().len(), sim.launched().len()), (2, 2));
}

#[test]
fn a_node_that_loses_its_claim_in_a_move_counts_against_the_budget_until_it_takes_pods_again() {
    let sim = Sim::new();
    let old = start(&sim, one_at_a_time(), [deployment("web").replicas(3).cpu("1500m")]);
    sim.apply(one_at_a_time().label("edition", "second"));
    sim.run_until("the taint", || is_any_node_tainted(&sim));
    let claims = sim.list(Kind::NodeClaim);
    let moving = claims.iter().find(|claim| claim.annotation("joiner/move").is_some()).unwrap();
    let node = moving["status"]["nodeName"].as_str().unwrap();
    sim.lose_claim(moving.name());
    sim.run_for(minutes(2));
    assert!(!sim.get(Kind::Node, node).unwrap().has_taint("karpenter.sh/disrupted"));
    replaces(&sim, &old);
    assert_eq!(sim.max_leaving(), 1);
}

#[test]
fn pods_that_no_longer_fit_a_static_nodes_replacement_get_a_node_from_another_pool() {
    let sim = Sim::new();
    sim.set("STATIC_CAPACITY", "on");
    let fixed = pool("static").types(&["c6a.large"]).replicas(1).budgets(&["1"]);
    sim.apply(fixed.clone());
    sim.settle();
    let old = start(&sim, pool("default"), [deployment("web").replicas(2).cpu("950m")]);
    assert_eq!(old.len(), 1);
    sim.apply(daemon_set("logs").node_selector("edition", "second"));
    sim.apply(fixed.label("edition", "second"));
    replaces(&sim, &old);
    assert_eq!((sim.serving(), sim.launched().len()), (2, 3));
}
