//! What Joiner does when EC2 announces the end of a node.

use joiner_sim::manifests::*;
use joiner_sim::{Kind, Sim, minutes, seconds};
use serde_json::json;

use crate::support::*;

/// Why the only node is leaving, having checked that its taint and its claim agree on whether it is.
#[track_caller]
fn departure_reason(sim: &Sim, claim: &str) -> Option<String> {
    let claim = sim.get(Kind::NodeClaim, claim).unwrap();
    let node = sim.get(Kind::Node, claim["status"]["nodeName"].as_str().unwrap()).unwrap();
    let is_leaving = claim.is_deleting() || claim.annotation("joiner/draining-since").is_some();
    let reason = claim.annotation("joiner/departure-reason");
    assert_eq!([node.has_taint(DISRUPTED), reason.is_some()], [is_leaving; 2]);
    reason.map(str::to_owned)
}

#[test]
fn a_warning_waits_for_a_lease_that_karpenter_has_left_behind() {
    let sim = Sim::recording();
    start(&sim, small_pool().capacity_types(&["spot"]), [deployment("web")]);
    let (claim, instance) = (only(&sim, Kind::NodeClaim), sim.launched().remove(0));
    sim.suspend("termination");
    take_lease(&sim, "kube-system", KARPENTERS_LEASE);

    let outdated = json!({
        "version": "0",
        "source": "aws.ec2",
        "detail-type": "EC2 Spot Instance Interruption Warning",
        "time": sim.timestamp(sim.now() - seconds(130)).to_string(),
        "detail": {"instance-id": instance.id},
    });
    sim.send("interruption", &outdated.to_string());
    sim.run_for(seconds(5));
    assert_eq!(sim.queued("interruption"), 0);

    sim.interrupt(&instance.id);
    sim.run_while("the node is untouched", minutes(1), || departure_reason(&sim, claim.name()).is_none());
    assert!(!sim.logged("interruption", "keeping a message").is_empty());
    sim.delete(Kind::Lease, &format!("kube-system/{KARPENTERS_LEASE}"));
    sim.run_until("an empty queue", || sim.queued("interruption") == 0);
    assert_eq!(departure_reason(&sim, claim.name()).as_deref(), Some("spot_interrupted"));
}
