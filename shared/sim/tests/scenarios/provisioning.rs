use joiner_sim::manifests::*;
use joiner_sim::{Behaviour, Fault, FaultRates, Kind, Shortage, Sim, State, minutes};

use crate::{only_instance, start};

#[test]
fn a_cluster_with_no_nodes_gets_one_that_holds_its_pod_and_daemons() {
    let sim = Sim::new();
    start(&sim, pool("default"), [deployment("web").cpu("1500m"), daemon_set("logs").cpu("600m")]);
    assert_eq!(sim.running_types(), ["c6a.xlarge"]);
    let node = only_instance(&sim).node_name();
    assert_eq!(["web", "logs"].map(|app| sim.pods(app)[0].node_name() == Some(&node)), [true; 2]);
}

#[test]
fn the_sweeps_alone_provision() {
    let sim = Sim::new();
    sim.set("WATCHER", "off");
    start(&sim, pool("default"), [deployment("web")]);
    assert_eq!((sim.serving(), sim.launched().len()), (1, 1));
}

#[test]
fn lost_late_and_repeated_messages_launch_once() {
    let sim = Sim::new();
    sim.set_fault_rates(FaultRates { message: 1.0, ..FaultRates::default() });
    start(&sim, pool("default").types(&["c6a.large"]), [deployment("web").replicas(3).cpu("1500m")]);
    assert_eq!((sim.serving(), sim.launched().len()), (3, 3));
}

#[test]
fn a_pool_grows_to_its_limit_and_no_further_until_that_is_raised() {
    let sim = Sim::new();
    let small = pool("default").types(&["c6a.large"]);
    sim.apply(small.clone().cpu_limit(4));
    sim.apply(deployment("web").replicas(3).cpu("1500m"));
    sim.run_for(minutes(10));
    assert_eq!((sim.serving(), sim.launched().len()), (2, 2));
    assert!(sim.has_event("limit"));
    assert_eq!(sim.get(Kind::NodePool, "default").unwrap()["status"]["resources"]["cpu"], "4");

    sim.apply(small.cpu_limit(6));
    sim.come_to_rest();
    assert_eq!((sim.serving(), sim.launched().len()), (3, 3));
}

#[test]
fn spot_falls_back_to_on_demand() {
    let sim = Sim::new();
    sim.sell_out(Shortage { only_spot: true, ..Shortage::default() });
    start(&sim, pool("default").capacity_types(&["spot", "on-demand"]), [deployment("web")]);
    assert!(!only_instance(&sim).is_spot);
    assert_eq!(sim.list(Kind::Node)[0].label(CAPACITY_TYPE), Some("on-demand"));
}

#[test]
fn a_spot_only_pool_never_falls_back() {
    let sim = Sim::new();
    sim.sell_out(Shortage { only_spot: true, ..Shortage::default() });
    sim.apply(pool("default").capacity_types(&["spot"]));
    sim.apply(deployment("web"));
    sim.run_while("nothing is launched", minutes(20), || sim.launched().is_empty());
    assert!(sim.has_event("InsufficientCapacity"));
}

#[test]
fn a_provisioner_that_dies_before_saving_its_instance_leaves_just_that_one() {
    let sim = Sim::new();
    sim.fault_at("CreateFleet", Fault::KillAfter);
    start(&sim, pool("default"), [deployment("web")]);
    assert_eq!(sim.list(Kind::NodeClaim)[0].instance_id(), Some(&*only_instance(&sim).id));
}

#[test]
fn lost_replies_launch_once() {
    let sim = Sim::new();
    // EC2 does not list the instance at first, so only the client token keeps it to one.
    sim.set_fault_rates(FaultRates { stale: 1.0, ..FaultRates::default() });
    (0..3).for_each(|_| sim.fault_at("CreateFleet", Fault::LoseAnswer));
    start(&sim, pool("default"), [deployment("web")]);
    assert_eq!((sim.serving(), sim.launched().len()), (1, 1));
}

#[test]
fn a_claim_whose_node_never_registers_is_deleted_and_its_instance_ended() {
    let sim = Sim::new();
    sim.set_behaviour(Behaviour { never_register: true, ..Behaviour::default() });
    sim.apply(pool("default"));
    sim.apply(deployment("web"));
    sim.run_until("the timeout", || sim.has_event("RegistrationTimeout"));
    assert!(sim.now() > minutes(15));
    sim.run_until("the instance's end", || !sim.launched()[0].is_running());

    sim.set_behaviour(Behaviour::default());
    sim.come_to_rest();
    assert_eq!((sim.launched()[0].state, sim.serving()), (State::Terminated, 1));
}

#[test]
fn a_new_node_that_loses_its_claim_is_not_kept_closed_for_ever() {
    let sim = Sim::new();
    sim.apply(pool("default"));
    sim.apply(deployment("web"));
    sim.run_until("the hold", || sim.list(Kind::Node).iter().any(|node| node.has_taint("joiner/held")));
    let old = sim.running();
    sim.lose_claim(sim.list(Kind::NodeClaim)[0].name());
    crate::replaces(&sim, &old);
    assert_eq!(sim.serving(), 1);
}

#[test]
fn a_deployment_that_grows_pod_by_pod_gets_larger_nodes() {
    let sim = Sim::new();
    start(&sim, pool("default"), [deployment("web").cpu("500m"), daemon_set("agent").cpu("200m")]);
    for replicas in 2..=45 {
        sim.run_for(joiner_sim::seconds(4));
        sim.scale("web", replicas);
    }
    sim.settle();
    // Three pods fill a c6a.large, so without the forecast there would be fifteen.
    assert!(sim.launched().len() <= 9, "{:?}", sim.running_types());
    assert_eq!((sim.serving(), sim.evicted().len()), (45, 0));
}
