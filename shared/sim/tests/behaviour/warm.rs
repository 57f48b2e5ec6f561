//! Warm nodes, from their launch to their start or their removal.

use joiner_sim::manifests::*;
use joiner_sim::{Fault, Instance, Kind, Shortage, Sim, State, minutes};
use serde_json::json;

use crate::support::*;

fn stopped(sim: &Sim) -> Vec<Instance> {
    sim.launched().into_iter().filter(|it| it.state == State::Stopped).collect()
}

fn warm_pool() -> Pool {
    small_pool().annotation("joiner/warm-nodes", "2").annotation("joiner/warm-images", "web:1")
}

fn with_two_ready() -> Sim {
    let sim = Sim::new();
    set_parameter(&sim, "WarmNodes", "on");
    start(&sim, warm_pool(), []);
    assert_eq!((stopped(&sim).len(), sim.launched().len()), (2, 2));
    sim
}

fn run_a_pod(sim: &Sim) -> Instance {
    sim.apply(deployment("web").cpu("1500m"));
    sim.run_until("the pod to run", || serving(sim, "web") == 1);
    sim.launched().into_iter().find(|it| sim.pods("web")[0].node_name() == Some(&it.node_name())).unwrap()
}

#[test]
fn they_are_spread_over_zones_outlast_garbage_collection_and_are_refilled() {
    let sim = with_two_ready();
    sim.run_for(minutes(30));
    let [first, second] = stopped(&sim).try_into().unwrap();
    assert_ne!(first.zone, second.zone);
    assert!([first.id, second.id].contains(&run_a_pod(&sim).id));
    sim.come_to_rest();
    assert_eq!((stopped(&sim).len(), sim.launched().len()), (2, 3));
    assert!(sim.journal().iter().any(|entry| entry["kind"] == "launched" && entry["reason"] == "Warm"));
}

#[test]
fn a_start_without_capacity_gives_way_to_a_launch_at_once() {
    let sim = with_two_ready();
    for zone in joiner_sim::ZONES.into_iter().filter(|zone| stopped(&sim).iter().any(|it| it.zone == *zone)) {
        sim.sell_out(Shortage { zone: Some(zone), ..Shortage::default() });
    }
    let began = sim.now();
    sim.apply(deployment("web").cpu("1500m"));
    sim.run_until("a launch", || sim.launched().len() == 3);
    assert!(sim.now() - began < joiner_sim::seconds(6));
    sim.come_to_rest();
    assert_eq!((stopped(&sim).len(), sim.launched().len()), (2, 3));
}

#[test]
fn a_start_that_is_cut_short_anywhere_ends_with_one_node() {
    for call in ["StartInstances", "CreateTags", "PATCH /apis/karpenter.sh/v1/nodeclaims"] {
        for fault in [Fault::KillBefore, Fault::KillAfter, Fault::LoseAnswer, Fault::Refuse] {
            let sim = with_two_ready();
            sim.fault_at(call, fault);
            assert!(run_a_pod(&sim).id.as_str() <= "i-0002", "{call} {fault:?}");
            sim.settle();
            assert_eq!((sim.running().len(), sim.launched().len()), (1, 3), "{call} {fault:?}");
        }
    }
}

#[test]
fn they_are_replaced_when_they_drift() {
    let changes: [fn(&Sim); 3] = [
        Sim::release_image,
        |sim| sim.apply(warm_pool().label("edition", "second")),
        |sim| sim.annotate(Kind::NodePool, "default", "joiner/warm-images", Some("web:2")),
    ];
    for change in changes {
        let sim = with_two_ready();
        change(&sim);
        sim.run_until("two new ones", || stopped(&sim).iter().filter(|it| it.id.as_str() > "i-0002").count() == 2);
        sim.come_to_rest();
        assert_eq!(sim.launched().len(), 4);
    }
}

#[test]
fn they_go_with_their_pool_and_with_the_parameter() {
    let ends: [fn(&Sim); 2] =
        [|sim| sim.delete(Kind::NodePool, "default"), |sim| set_parameter(sim, "WarmNodes", "off")];
    for end in ends {
        let sim = with_two_ready();
        end(&sim);
        sim.run_for(minutes(4));
        assert!(sim.launched().iter().all(|it| it.state == State::Terminated));
        assert!(sim.list(Kind::NodePool).iter().all(|pool| pool.annotation("joiner/warm-instances").is_none()));
    }
}

#[test]
fn one_that_never_joins_is_reported_and_tried_again_only_hourly() {
    let sim = Sim::new();
    set_parameter(&sim, "WarmNodes", "on");
    nodes_never_register(&sim);
    sim.apply(warm_pool());
    sim.run_for(minutes(55));
    assert!(sim.running().is_empty() && sim.launched().len() == 2 && sim.has_event("did not become Ready"));
    nodes_work(&sim);
    sim.come_to_rest();
    assert_eq!(stopped(&sim).len(), 2);
}

#[test]
fn a_start_that_keeps_failing_unclearly_gives_way_to_a_launch() {
    let sim = with_two_ready();
    (0..100).for_each(|_| sim.fault_at("StartInstances", Fault::Refuse));
    let began = sim.now();
    assert!(run_a_pod(&sim).id.as_str() > "i-0002" && sim.now() - began < minutes(4));
}

#[test]
fn one_that_cannot_be_stopped_is_given_up() {
    let sim = Sim::new();
    set_parameter(&sim, "WarmNodes", "on");
    (0..200).for_each(|_| sim.fault_at("StopInstances", Fault::Refuse));
    sim.apply(warm_pool());
    sim.run_for(minutes(50));
    assert!(sim.running().is_empty() && sim.launched().len() == 2 && sim.has_event("not stopped in time"));
}

#[test]
fn one_is_not_stopped_under_a_pod_that_tolerates_everything() {
    let sim = Sim::new();
    set_parameter(&sim, "WarmNodes", "on");
    sim.apply(warm_pool());
    sim.run_until("a node", || !sim.list(Kind::Node).is_empty());
    let spec = json!({"nodeName": first(&sim, Kind::Node).name(), "tolerations": [{"operator": "Exists"}]});
    sim.apply(bare_pod("intruder").with(json!({"spec": spec})));
    sim.run_for(minutes(45));
    assert!((sim.running().len(), stopped(&sim).len()) == (1, 1) && sim.has_event("left running for the pod"));
    sim.delete(Kind::Pod, "default/intruder");
    sim.run_until("both to be stopped", || stopped(&sim).len() == 2);
}
