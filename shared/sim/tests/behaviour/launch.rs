//! Launches that meet a shortage or a crash.

use joiner_sim::manifests::*;
use joiner_sim::{Fault, Kind, Shortage, Sim, minutes};

use crate::support::*;

fn run(sim: &Sim, app: &str, cpu: &str) {
    sim.apply(deployment(app).cpu(cpu));
    sim.run_until("the pod to run", || serving(sim, app) == 1);
}

#[test]
fn a_sold_out_type_is_passed_over_and_remembered() {
    let sim = Sim::recording();
    sim.sell_out(Shortage { types: "c6a.large", ..Shortage::default() });
    sim.apply(pool("default"));
    run(&sim, "web", "1500m");
    // Fills the node, so that the next pod, which a c6a.large would hold, needs another.
    run(&sim, "filler", "2");
    let so_far = sim.fleets().len();
    assert!(sim.fleets()[0].instance_types.contains("c6a.large"));

    run(&sim, "second", "1500m");
    assert_eq!(types(&launched_in_all(&sim, 2)), ["c6a.xlarge"; 2]);
    let [later] = &sim.fleets()[so_far..] else { panic!("{:?}", sim.fleets()) };
    assert!(!later.instance_types.contains("c6a.large"));
}

#[test]
fn spot_is_asked_for_before_on_demand() {
    let sim = Sim::recording();
    sim.sell_out(Shortage { only_spot: true, ..Shortage::default() });
    start(&sim, pool("default").capacity_types(&["spot", "on-demand"]), [deployment("web")]);
    assert!(!launched_in_all(&sim, 1)[0].is_spot);
    assert_eq!(only(&sim, Kind::Node).label(CAPACITY_TYPE), Some("on-demand"));
    let fleets = sim.fleets();
    assert_eq!([fleets.first(), fleets.last()].map(|fleet| fleet.unwrap().is_spot), [true, false]);
}

#[test]
fn a_spot_only_pool_asks_for_nothing_but_spot() {
    let sim = Sim::recording();
    sim.sell_out(Shortage { only_spot: true, ..Shortage::default() });
    apply(&sim, pool("default").capacity_types(&["spot"]), [deployment("web")]);
    sim.run_until("an attempt", || !sim.fleets().is_empty());
    launched_in_all(&sim, 0);
    assert!(sim.fleets().iter().all(|fleet| fleet.is_spot));
}

#[test]
fn the_claim_of_a_provisioner_that_died_gets_its_instance_by_the_client_token() {
    let sim = Sim::recording();
    ready_pool(&sim, pool("default"));
    sim.fault_at("CreateFleet", Fault::KillAfter);
    sim.apply(deployment("web"));
    sim.run_until("a launch", || !sim.launched().is_empty());
    // Or looking for it by its tag could stand in for the token.
    sim.hide_from_lists(&sim.launched()[0].id, minutes(10));
    let claim = only(&sim, Kind::NodeClaim);
    assert_eq!(claim.instance_id(), None);

    sim.run_until("the pod to run", || sim.serving() == 1);
    let (instances, adopted) = (launched_in_all(&sim, 1), only(&sim, Kind::NodeClaim));
    assert_eq!(adopted["metadata"]["uid"], claim["metadata"]["uid"]);
    assert_eq!((adopted.instance_id(), sim.fleets().len()), (Some(&*instances[0].id), 2));
}
