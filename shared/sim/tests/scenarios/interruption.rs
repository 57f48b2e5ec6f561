use joiner_sim::manifests::*;
use joiner_sim::{Sim, hours, minutes, seconds};

use crate::{only_instance, replaces, start};

#[test]
fn a_spot_warning_brings_a_replacement_from_another_pool_before_the_node_ends() {
    let sim = Sim::new();
    let old = start(&sim, pool("default").types(&["c6a.large"]).capacity_types(&["spot"]), [deployment("web")]);
    let (warned, warned_at) = (only_instance(&sim), sim.now());
    sim.interrupt(&warned.id);
    sim.run_until("a replacement", || sim.launched().len() == 2);
    assert!(sim.evicted().is_empty() && sim.launched()[1].zone != warned.zone);
    assert!(sim.has_event("taking this spot instance"));

    sim.run_until("the pod's successor", || sim.evicted().len() == 1 && sim.serving() == 1);
    assert!(sim.now() < warned_at + seconds(120));
    replaces(&sim, &old);
    assert_eq!(sim.launched().len(), 2);
}

#[test]
fn another_clusters_warning_changes_nothing() {
    let sim = Sim::new();
    let old = start(&sim, pool("default").capacity_types(&["spot"]), [deployment("web")]);
    sim.interrupt(&sim.add_neighbour(&only_instance(&sim).id));
    sim.run_while("the node runs alone", minutes(10), || sim.running() == old && sim.serving() == 1);
}

#[test]
fn distant_maintenance_is_announced_and_the_node_held_until_the_lead_time() {
    let sim = Sim::new();
    let old = start(&sim, pool("default"), [deployment("web")]);
    sim.schedule_retirement(&only_instance(&sim).id, hours(3));
    sim.run_while("the node runs alone", minutes(59), || sim.running() == old);
    assert!(sim.has_event("MaintenanceScheduled"));
    sim.run_for(minutes(10));
    assert!(sim.running().is_disjoint(&old));
    assert_eq!((sim.serving(), sim.evicted().len()), (1, 1));
}
