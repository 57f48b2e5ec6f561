//! What the functions write to the journal.

use joiner_sim::manifests::*;
use joiner_sim::{Behaviour, Fault, Kind, Sim, minutes, seconds};
use serde_json::{Value, json};

use crate::support::*;

fn entries(sim: &Sim, kind: &str) -> Vec<Value> {
    sim.journal().into_iter().filter(|entry| entry["kind"] == kind).collect()
}

/// In order of time.
fn kinds_about(sim: &Sim, instance: &str) -> Vec<String> {
    let claim = entries(sim, "launched").into_iter().find(|it| it["instance"] == instance).unwrap()["nodeClaim"].take();
    let mut own =
        Vec::from_iter(sim.journal().into_iter().filter(|it| it["instance"] == instance || it["nodeClaim"] == claim));
    own.sort_by_key(|entry| entry["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap());
    own.iter().map(|entry| entry["kind"].as_str().unwrap().into()).collect()
}

#[test]
fn a_spot_nodes_life_is_recorded_once_with_its_pods_and_its_price() {
    let sim = Sim::new();
    let old = start(&sim, pool("default").capacity_types(&["spot"]), [deployment("web")]).pop_first().unwrap();
    let pod = sim.pods("web")[0].name().to_owned();
    sim.interrupt(&old);
    sim.come_to_rest();

    let life = ["planned", "launched", "initialized", "started", "interrupted", "draining", "evicted", "removed"];
    assert_eq!(kinds_about(&sim, &old), life);
    let [evicted] = &entries(&sim, "evicted")[..] else { panic!("one pod is evicted") };
    assert_eq!([&evicted["reason"], &evicted["pods"][0]["name"]], ["SpotInterrupted", pod.as_str()]);
    assert_eq!(evicted["pods"][0]["owner"], "Deployment/web");
    let (launched, removed) = (&entries(&sim, "launched")[0], &entries(&sim, "removed")[0]);
    assert!(launched["priceAfter"].as_f64() > Some(0.0) && removed["priceBefore"] == launched["priceAfter"]);
    assert_eq!(entries(&sim, "planned")[1]["removes"], json!([evicted["node"]]));
    assert_eq!(entries(&sim, "started").len(), 2);
    assert!(says(&events(&sim, "Evicted")[0], "SpotInterrupted (EC2 is taking the spot instance back)"));
}

#[test]
fn a_drift_says_from_which_image_to_which() {
    let sim = Sim::new();
    start(&sim, pool("default").budgets(&["1"]), [deployment("web")]);
    let image = only(&sim, Kind::NodeClaim)["status"]["imageID"].as_str().unwrap().to_owned();
    sim.release_image();
    sim.run_until("a new node", || sim.launched().len() == 2);
    sim.come_to_rest();
    let new = only(&sim, Kind::NodeClaim)["status"]["imageID"].as_str().unwrap().to_owned();
    for kind in ["chosen", "evicted", "removed"] {
        assert!(says(
            &entries(&sim, kind)[0],
            &format!("runs the image {image}, and its node class now selects {new}")
        ));
    }
}

#[test]
fn a_drain_names_the_budget_that_blocks_it_and_the_deletion_that_caused_it() {
    let sim = Sim::new();
    start(&sim, pool("default"), [deployment("web")]);
    sim.apply(pod_budget("web", "maxUnavailable", "0%"));
    let claim = only(&sim, Kind::NodeClaim).name().to_owned();
    sim.delete(Kind::Node, only(&sim, Kind::Node).name());
    sim.run_for(minutes(10));
    let drained = sim.get(Kind::NodeClaim, &claim).unwrap().condition("Drained").clone();
    assert!(
        says(&drained, "blocked by PodDisruptionBudget default/web") && !says(&drained, "being evicted"),
        "{drained}"
    );
    // Each process says so once.
    assert!((1..10).contains(&entries(&sim, "blocked").len()));

    sim.delete(Kind::PodDisruptionBudget, "web");
    sim.come_to_rest();
    assert!(says(&events(&sim, "Evicted")[0], "Deleted (somebody deleted the Node or its NodeClaim)"));
}

#[test]
fn a_store_that_is_down_or_hangs_holds_nothing_up() {
    let replaced_after = |trouble: fn(&Sim)| {
        let sim = Sim::new();
        let old = start(&sim, pool("default").capacity_types(&["spot"]), [deployment("web")]).pop_first().unwrap();
        let (began, pod) = (sim.now(), sim.pods("web")[0].name().to_owned());
        trouble(&sim);
        sim.interrupt(&old);
        sim.run_until("a successor", || sim.pods("web").iter().any(|it| it.is_serving() && it.name() != pod));
        sim.now() - began
    };
    let usual = replaced_after(|_| {});
    let down = replaced_after(|sim| sim.set_behaviour(Behaviour { journal_is_down: true, ..Behaviour::default() }));
    let hanging = replaced_after(|sim| (0..50).for_each(|_| sim.fault_at("PutLogEvents", Fault::Delay(seconds(25)))));
    // In simulated time.
    assert!(down.max(hanging) < usual + seconds(3), "{usual:?} {down:?} {hanging:?}");
}

#[test]
fn entries_that_could_not_be_written_are_written_later() {
    let sim = Sim::recording();
    sim.set_behaviour(Behaviour { journal_is_down: true, ..Behaviour::default() });
    apply(&sim, pool("default"), [deployment("web")]);
    sim.run_until("the pod to run", || sim.serving() == 1);
    sim.sweep("provisioner");
    assert!(sim.journal().is_empty() && sim.metric("provisioner", "joiner_errors_total").iter().sum::<f64>() > 0.0);
    nodes_work(&sim);
    sim.run_for(minutes(2));
    assert_eq!(entries(&sim, "launched").len(), 1);
}

#[test]
fn an_observer_records_once_what_it_would_launch() {
    let sim = Sim::new();
    set_parameter(&sim, "Mode", "observe");
    apply(&sim, pool("default"), [deployment("web").replicas(3)]);
    sim.run_for(minutes(10));
    let planned = entries(&sim, "planned");
    assert!((1..5).contains(&planned.len()) && sim.launched().is_empty(), "{planned:?}");
    assert!(planned.iter().all(|it| it["actor"] == "observer" && it["nodeClaim"].is_null()));
}

#[test]
fn with_the_journal_off_nothing_is_written() {
    let sim = Sim::recording();
    sim.set("JOURNAL", "off");
    start(&sim, pool("default"), [deployment("web")]);
    assert_eq!((sim.serving(), sim.calls("PutLogEvents"), sim.calls("joiner-journal")), (1, 0, 0));
}
