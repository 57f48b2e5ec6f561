use joiner_sim::manifests::*;
use joiner_sim::{Behaviour, Kind, Sim, minutes};

use crate::{home_of, only_instance, replaces, start};

#[test]
fn a_deleted_nodes_pod_runs_until_its_one_replacement_is_ready() {
    let sim = Sim::new();
    let old = start(&sim, pool("default"), [deployment("web")]);
    let (node, _) = home_of(&sim, "web");
    sim.set_behaviour(Behaviour { never_ready: true, ..Behaviour::default() });
    sim.delete(Kind::Node, &node);
    sim.run_while("the pod runs on", minutes(4), || sim.evicted().is_empty());
    assert!(sim.has_event("waiting for a replacement node"));
    assert!(sim.get(Kind::Node, &node).unwrap().has_taint("karpenter.sh/disrupted"));

    sim.set_behaviour(Behaviour::default());
    replaces(&sim, &old);
    assert_eq!((sim.launched().len(), sim.evicted().len()), (2, 1));
}

#[test]
fn a_budget_blocks_its_own_node_only_and_then_allows_the_drain() {
    let sim = Sim::new();
    sim.apply(pod_budget("web", "maxUnavailable", 0));
    let old = start(&sim, pool("default").types(&["c6a.large"]), ["web", "api"].map(|it| deployment(it).cpu("1500m")));
    let (blocked, free) = (home_of(&sim, "web"), home_of(&sim, "api"));
    sim.delete(Kind::NodeClaim, &blocked.1);
    sim.delete(Kind::NodeClaim, &free.1);
    sim.run_for(minutes(20));
    assert!(sim.get(Kind::Node, &free.0).is_none() && sim.has_event("disruption budget"));
    assert_eq!((home_of(&sim, "web"), sim.launched().len()), (blocked, 3));

    sim.apply(pod_budget("web", "maxUnavailable", 1));
    replaces(&sim, &old);
    assert_eq!((sim.running().len(), sim.launched().len()), (2, 4));
}

#[test]
fn a_grace_period_overrides_a_budget_and_do_not_disrupt() {
    let sim = Sim::new();
    sim.apply(pod_budget("web", "maxUnavailable", 0));
    let old = start(
        &sim,
        pool("default").termination_grace_period("10m"),
        [deployment("web"), deployment("job").do_not_disrupt()],
    );
    sim.delete(Kind::NodeClaim, &home_of(&sim, "web").1);
    sim.run_while("both pods run on", minutes(9), || sim.evicted().is_empty());
    assert!(sim.has_event("protected by do-not-disrupt"));
    sim.run_for(minutes(1));
    assert_eq!(sim.evicted().len(), 2);
    replaces(&sim, &old);
    assert_eq!(sim.launched().len(), 2);
}

#[test]
fn the_node_of_a_dead_instance_goes_without_a_drain() {
    let sim = Sim::new();
    sim.apply(pod_budget("web", "maxUnavailable", 0));
    let old = start(&sim, pool("default"), [deployment("web")]);
    sim.terminate(&only_instance(&sim).id);
    replaces(&sim, &old);
    assert_eq!((sim.evicted().len(), sim.serving(), sim.list(Kind::Node).len()), (0, 1, 1));
}

#[test]
fn a_deleted_nodes_pod_waits_for_room_once_its_budget_allows_its_eviction() {
    let sim = Sim::new();
    sim.apply(pod_budget("web", "maxUnavailable", 0));
    let old = start(&sim, pool("default"), [deployment("web")]);
    sim.delete(Kind::Node, &only_instance(&sim).node_name());
    sim.run_for(minutes(1));
    sim.apply(pod_budget("web", "maxUnavailable", 1));
    replaces(&sim, &old);
}

#[test]
fn a_drain_that_begins_late_still_waits_for_room() {
    let sim = Sim::new();
    let old = start(&sim, pool("default"), [deployment("web")]);
    sim.suspend("termination");
    sim.delete(Kind::Node, &home_of(&sim, "web").0);
    sim.run_for(minutes(6));
    sim.resume("termination");
    sim.run_until("the eviction", || !sim.evicted().is_empty());
    assert_eq!(sim.list(Kind::Node).iter().filter(|node| node.is_ready()).count(), 2);
    replaces(&sim, &old);
}
