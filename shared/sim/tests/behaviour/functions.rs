//! The rules that every function keeps: leases, wake-ups and batching.

use joiner_sim::manifests::*;
use joiner_sim::{Kind, Sim, minutes, seconds};
use serde_json::json;

use crate::support::*;

const STANDING_BACK: &str = "joiner_standing_back";

#[test]
fn joiner_stands_back_while_karpenter_leads() {
    let sim = Sim::recording();
    ready_pool(&sim, pool("default"));
    take_lease(&sim, "kube-system", KARPENTERS_LEASE);
    sim.apply(deployment("web"));
    sim.run_until("a plan", || !sim.logged("provisioner", "would create nodeclaim").is_empty());
    launched_in_all(&sim, 0);
    assert!(sim.list(Kind::NodeClaim).is_empty() && !sim.metric("lifecycle", STANDING_BACK).is_empty());

    sim.patch(Kind::Lease, &format!("kube-system/{KARPENTERS_LEASE}"), json!({"spec": {"holderIdentity": ""}}));
    sim.run_for(minutes(3));
    assert_eq!(sim.serving(), 1);
}

#[test]
fn a_tenants_lease_of_karpenters_name_stops_nothing() {
    let sim = Sim::recording();
    take_lease(&sim, "default", KARPENTERS_LEASE);
    apply(&sim, pool("default"), [deployment("web")]);
    sim.run_for(minutes(5));
    launched_in_all(&sim, 1);
    assert_eq!((sim.serving(), sim.metric("lifecycle", STANDING_BACK)), (1, vec![]));
}

#[test]
fn a_wake_up_that_finds_the_lease_held_is_served_once_it_expires() {
    let sim = Sim::recording();
    set_parameter(&sim, "Watcher", "off");
    ready_pool(&sim, pool("default"));
    let sweeps = sim.sweeps("provisioner") + 1;
    sim.run_until("a sweep", || sim.sweeps("provisioner") == sweeps);
    take_lease(&sim, "joiner", "joiner-planner");
    sim.apply(deployment("web"));
    sim.run_until("a pending pod", || unschedulable(&sim, "web") == 1);
    sim.send("provisioner", "{}");
    sim.run_until("a try", || !sim.logged("provisioner", "another planner holds the lease").is_empty());
    assert!(sim.list(Kind::NodeClaim).is_empty());

    sim.patch(Kind::Lease, "joiner/joiner-planner", json!({"spec": {"leaseDurationSeconds": 1}}));
    sim.run_for(seconds(30));
    assert_eq!((sim.launched().len(), sim.sweeps("provisioner")), (1, sweeps));
}

#[test]
fn a_settled_cluster_wakes_nobody() {
    let sim = Sim::recording();
    start(&sim, pool("default"), [deployment("web")]);
    launched_in_all(&sim, 1);
    let (sent, node) = (sim.calls("SendMessage"), only(&sim, Kind::Node));
    assert!(sent > 0);

    let mut ready = node.condition("Ready").clone();
    ready["lastHeartbeatTime"] = sim.timestamp(seconds(sim.now().as_secs())).to_string().into();
    sim.patch(Kind::Node, node.name(), json!({"status": {"conditions": [ready]}}));
    sim.run_while("nobody is woken", minutes(10), || sim.calls("SendMessage") == sent);
}

#[test]
fn any_message_is_a_wake_up() {
    let sim = Sim::recording();
    for function in ["provisioner", "lifecycle", "housekeeping"] {
        sim.suspend(function);
        ["not json", r#"{"hops": -1}"#].into_iter().for_each(|body| sim.send(function, body));
        let earlier = sim.invocations().len();
        sim.resume(function);
        let batch = || sim.invocations().into_iter().skip(earlier).find(|it| it.function == function && !it.is_sweep);
        sim.run_until("the batch", || batch().is_some());
        assert_eq!(batch().map(|it| (it.error, it.failed_messages)), Some((None, 0)));
    }
}

#[test]
fn an_unreadable_pool_is_reported_and_stops_no_other() {
    let sim = Sim::recording();
    // As a newer CRD might allow.
    sim.apply(pool("newer").with(json!({"spec": {"weight": "heavy"}})));
    start(&sim, pool("default"), [deployment("web")]);
    assert_eq!(wait_for_warning(&sim, Kind::NodePool, "newer", "")["reason"], "Unreadable");
    assert_eq!((launched_in_all(&sim, 1).len(), sim.serving()), (1, 1));
}
