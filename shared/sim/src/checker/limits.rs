//! No new claim takes a pool past its CPU limit.

use super::{Checker, DISRUPTED, NODE_POOL, Truth};
use crate::api::{Kind, Object, quantity};
use crate::world::Caller;

/// Judged at the end, since a claim's size is known only once it has launched.
pub(super) struct Creation {
    claim: String,
    /// The pool's claims that counted against the limit just then.
    staying: Vec<String>,
    limit: f64,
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
        let limits = specs.map(|spec| spec["limits"].get("cpu").map_or(f64::INFINITY, quantity));
        let Some(limit) = limits.reduce(f64::max).filter(|limit| limit.is_finite()) else { return };
        let is_leaving = |claim: &Object| {
            let node = claim.instance_id().and_then(|id| self.machines.get(id)?.node.as_ref());
            // A replacement starts beside its node, and only this condition shows which node that is.
            claim.is_deleting()
                || claim.condition("DisruptionReason")["status"] == "True"
                || node.is_some_and(|it| it.is_deleting() || it.has_taint(DISRUPTED))
        };
        let staying = truth.api.all(Kind::NodeClaim).filter(|it| it.label(NODE_POOL) == name && !is_leaving(it));
        self.creations.push(Creation {
            claim: claim.name().into(),
            staying: staying.map(|it| it.name().into()).collect(),
            limit,
        });
    }

    pub fn check_limits(&mut self, truth: Truth) {
        let cpus =
            |claim: &String| truth.ec2.own_instances().find(|it| it.claim_name() == claim).map(|it| it.hardware.vcpus);
        for Creation { claim, staying, limit } in std::mem::take(&mut self.creations) {
            let used: u32 = staying.iter().filter_map(cpus).sum();
            if cpus(&claim).is_some() && f64::from(used) > limit {
                self.breach(format_args!("the claim {claim} took its pool to {used} CPUs, past its limit of {limit}"));
            }
        }
    }
}
