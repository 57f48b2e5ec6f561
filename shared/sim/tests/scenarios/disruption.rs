use joiner_sim::manifests::*;
use joiner_sim::{Behaviour, Kind, Sim, hours, minutes};
use serde_json::json;

use crate::{is_any_node_tainted, only_instance, replaces, start};

#[test]
fn an_expired_node_is_replaced_though_the_budgets_are_zero() {
    let sim = Sim::new();
    sim.apply(pool("default").expire_after("2h").budgets(&["0"]));
    sim.apply(deployment("web"));
    sim.settle();
    let old = sim.running();

    sim.run_while("the young node runs alone", minutes(110), || sim.running() == old);
    sim.run_until("the old node to go", || sim.running().is_disjoint(&old));
    assert!(sim.now() < hours(2) + minutes(5));
    sim.settle();
    assert_eq!((sim.serving(), sim.launched().len(), sim.evicted().len()), (1, 2, 1));
}

#[test]
fn a_protected_pod_keeps_an_expired_node_until_the_grace_period_ends() {
    let sim = Sim::new();
    let pool = pool("default").expire_after("1h").termination_grace_period("30m");
    let old = start(&sim, pool, [deployment("job").do_not_disrupt()]);
    sim.run_until("the pod's removal", || !sim.evicted().is_empty());
    assert!((minutes(89)..minutes(93)).contains(&sim.now()), "{:?}", sim.now());
    replaces(&sim, &old);
}

#[test]
fn a_cluster_shrinks_to_a_cheaper_node_and_then_to_none() {
    let sim = Sim::new();
    start(&sim, pool("default"), [deployment("web").replicas(3).cpu("1200m")]);
    assert_eq!(sim.running_types(), ["c6a.xlarge"]);
    sim.scale("web", 1);
    sim.set_behaviour(Behaviour { never_ready: true, ..Behaviour::default() });
    sim.apply(pool("default").consolidate_after("0s").budgets(&["100%"]));
    sim.run_until("a replacement", || sim.list(Kind::Node).len() == 2);
    sim.run_while("the old node is untouched", minutes(2), || !is_any_node_tainted(&sim) && sim.evicted().is_empty());

    sim.set_behaviour(Behaviour::default());
    sim.come_to_rest();
    assert_eq!(sim.running_types(), ["c6a.large"]);
    assert_eq!((sim.launched().len(), sim.evicted().len()), (2, 1));

    sim.scale("web", 0);
    sim.come_to_rest();
    assert_eq!((sim.running().len(), sim.list(Kind::Node).len(), sim.list(Kind::NodeClaim).len()), (0, 0, 0));
}

#[test]
fn a_large_node_is_split_and_its_pods_land_as_planned() {
    let sim = Sim::new();
    // A c6a.large holds one of each. Two small pods together would leave a big one without room.
    let workloads = [deployment("small").replicas(3).cpu("600m"), deployment("big").replicas(3).cpu("1300m")];
    let old = start(&sim, pool("default").types(&["c6a.2xlarge"]), workloads);
    sim.apply(pool("default").types(&["c6a.large", "c6a.2xlarge"]).consolidate_after("0s").budgets(&["100%"]));
    replaces(&sim, &old);
    assert_eq!(sim.running_types(), ["c6a.large"; 3]);
    assert_eq!((sim.launched().len(), sim.evicted().len()), (4, 6));
}

#[test]
fn a_protected_pod_that_lands_on_a_tainted_empty_node_keeps_it() {
    let sim = Sim::new();
    let old = start(&sim, pool("default"), [deployment("web")]);
    sim.scale("web", 0);
    sim.apply(pool("default").consolidate_after("0s").budgets(&["100%"]));
    sim.run_until("the taint", || is_any_node_tainted(&sim));
    sim.apply(bare_pod("late").do_not_disrupt().with(json!({"spec": {"nodeName": only_instance(&sim).node_name()}})));
    sim.come_to_rest();
    assert_eq!((sim.running(), sim.serving()), (old, 1));
    assert!(sim.has_event("DisruptionRolledBack"));
}

#[test]
fn a_class_whose_nodes_never_join_costs_no_old_node() {
    let sim = Sim::new();
    let small = pool("default").types(&["c6a.large"]);
    let old = start(&sim, small.clone(), [deployment("web").replicas(3).cpu("1500m")]);
    sim.set_behaviour(Behaviour { never_register: true, ..Behaviour::default() });
    sim.patch(Kind::EC2NodeClass, "default", json!({"spec": {"userData": "#!/bin/bash\nexit 1\n"}}));
    sim.apply(small.budgets(&["1"]));
    let is_untouched = || sim.running().is_superset(&old) && !is_any_node_tainted(&sim) && sim.serving() == 3;
    sim.run_while("the old nodes are untouched", hours(1), is_untouched);
    assert!(sim.has_event("DisruptionRolledBack") && !sim.launched()[3].is_running());
}

#[test]
fn drift_waits_for_a_pod_budget_and_starts_an_only_pods_successor_first() {
    let sim = Sim::new();
    let surging = pool("default").annotation("joiner/surge-single-replicas", "true");
    let old = start(&sim, surging.clone(), [deployment("web")]);
    sim.apply(pod_budget("web", "maxUnavailable", 0));
    sim.apply(surging.label("edition", "second").budgets(&["1"]));
    sim.run_while("the node is untouched", minutes(10), || sim.running() == old && !is_any_node_tainted(&sim));
    assert!(sim.has_event("Pdb prevents"));

    sim.delete(Kind::PodDisruptionBudget, "web");
    sim.run_while("a pod serves", minutes(10), || sim.serving() >= 1);
    assert!(sim.running().is_disjoint(&old) && sim.launched().len() == 2);
    assert_eq!(sim.list(Kind::Node)[0].label("edition"), Some("second"));
}

#[test]
fn a_node_that_stays_unhealthy_is_replaced() {
    let sim = Sim::new();
    sim.set("NODE_REPAIR", "on");
    let old = start(&sim, pool("default"), [deployment("web")]);
    sim.set_hung(&only_instance(&sim).id, true);
    sim.run_while("the node is put up with", minutes(30), || sim.running().is_superset(&old));
    replaces(&sim, &old);
    assert_eq!((sim.serving(), sim.launched().len()), (1, 2));
}

#[test]
fn a_static_pool_follows_its_replicas() {
    let sim = Sim::new();
    sim.set("STATIC_CAPACITY", "on");
    assert_eq!(start(&sim, pool("default").replicas(2), []).len(), 2);
    sim.apply(pool("default").replicas(1));
    sim.come_to_rest();
    assert_eq!((sim.running_types(), sim.launched().len()), (vec!["c6a.large".to_owned()], 2));
}

#[test]
fn consolidation_ends_though_the_scheduler_prefers_the_empty_replacement() {
    let sim = Sim::new();
    let mixed = pool("default").capacity_types(&["spot", "on-demand"]);
    // Only one of these fits a c6a.large, and both fit an m6a.large.
    let picky = deployment("picky").replicas(2).cpu("700m").memory("2Gi").node_selector(CAPACITY_TYPE, "on-demand");
    start(&sim, mixed.clone().types(&["c6a.large"]), [picky]);
    // The moves plan `free` for the spot node, but it lands on their replacement.
    let anchor = deployment("anchor").cpu("900m").node_selector(CAPACITY_TYPE, "spot").do_not_disrupt();
    for workload in [deployment("free").cpu("900m"), anchor] {
        sim.apply(workload);
        sim.settle();
    }
    sim.apply(mixed.types(&["c6a.large", "m6a.large"]).consolidate_after("0s").budgets(&["100%"]));
    sim.run_for(hours(1));
    assert!(sim.launched().len() < 10, "{} launches", sim.launched().len());
}
