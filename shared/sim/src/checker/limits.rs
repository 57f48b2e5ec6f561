//! No new claim takes a pool past its CPU limit, or the cluster past one of its limits.

use serde_json::Value;

use super::{Checker, DISRUPTED, NODE_POOL, Truth};
use crate::api::{Kind, Object, quantity};
use crate::aws::Instance;
use crate::world::Caller;

/// Judged at the end, since a claim's size is known only once it has launched.
pub(super) struct Creation {
    claim: String,
    /// The claims that counted against the limit just then.
    staying: Vec<String>,
    scope: &'static str,
    resource: &'static str,
    limit: f64,
}

/// The highest of the limits that the invocation may have read.
fn highest<'a>(limits: impl Iterator<Item = &'a Value>, resource: &str) -> Option<f64> {
    limits.map(|it| it.get(resource).map_or(f64::INFINITY, quantity)).reduce(f64::max).filter(|limit| limit.is_finite())
}

fn usage(instance: &Instance, resource: &str) -> f64 {
    match resource {
        "cpu" => instance.hardware.vcpus.into(),
        "nodes" => 1.0,
        _ if instance.is_spot => instance.hardware.spot_price(&instance.zone),
        _ => instance.hardware.on_demand_price,
    }
}

impl Checker {
    pub(super) fn claim_created(&mut self, claim: &Object, caller: Caller, truth: Truth) {
        // One that stands in for a lost claim launches nothing.
        if self.claims.get(claim.name()).is_some_and(|earlier| earlier.lost.is_some()) {
            return;
        }
        let name = claim.label(NODE_POOL);
        let specs =
            name.and_then(|name| self.pools.get(name)).into_iter().flat_map(|pool| pool.specs_since(caller.started));
        let of_pool = ("its pool", "cpu", highest(specs.map(|spec| &spec["limits"]), "cpu"));
        let of_cluster = ["cpu", "nodes", "pricePerHour"]
            .map(|resource| ("the cluster", resource, highest(self.cluster_limits.since(caller.started), resource)));
        let is_leaving = |claim: &Object| {
            let node = claim.instance_id().and_then(|id| self.machines.get(id)?.node.as_ref());
            // A replacement starts beside its node, and only this condition shows which node that is.
            claim.is_deleting()
                || claim.condition("DisruptionReason")["status"] == "True"
                || node.is_some_and(|it| it.is_deleting() || it.has_taint(DISRUPTED))
        };
        for (scope, resource, limit) in [of_pool].into_iter().chain(of_cluster) {
            let Some(limit) = limit else { continue };
            let counts = |it: &&Object| (scope != of_pool.0 || it.label(NODE_POOL) == name) && !is_leaving(it);
            let staying = truth.api.all(Kind::NodeClaim).filter(counts).map(|it| it.name().into()).collect();
            self.creations.push(Creation { claim: claim.name().into(), staying, scope, resource, limit });
        }
    }

    pub fn check_limits(&mut self, truth: Truth) {
        let instance = |claim: &String| truth.ec2.own_instances().find(|it| it.claim_name() == claim);
        for Creation { claim, staying, scope, resource, limit } in std::mem::take(&mut self.creations) {
            let used: f64 = staying.iter().filter_map(instance).map(|it| usage(it, resource)).sum();
            if instance(&claim).is_some() && used > limit + 1e-5 {
                self.breach(format_args!(
                    "the claim {claim} took {scope} to {used} {resource}, past its limit of {limit}"
                ));
            }
        }
    }
}
