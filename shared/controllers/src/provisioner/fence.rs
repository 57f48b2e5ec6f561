//! Keeps a plan from being carried out after its planner has lost the lease.
//!
//! Kubernetes cannot make a creation conditional on a lease, and a frozen function or a slow request may deliver a
//! creation at any time. So each claim carries the time by which it had to exist, and a claim that the API server dates
//! later is never launched.

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::NodeClaim;
use joiner_core::keys;

/// Allows for clock skew, and for the time between dating an object and storing it.
const MARGIN: SignedDuration = SignedDuration::from_secs(5);

pub fn fence(claim: &mut NodeClaim, lease_end: Timestamp) {
    claim.annotate(keys::CREATE_BY, format!("{:.0}", lease_end.saturating_sub(MARGIN).unwrap_or(lease_end)));
}

/// Whether another planner may have planned without seeing the claim.
pub fn is_late(claim: &NodeClaim) -> bool {
    // A claim that a user made by copying another did not come from a planner.
    let limit =
        claim.annotation(keys::CREATE_BY).filter(|_| claim.is_owned_by_pool()).and_then(|text| text.parse().ok());
    limit.is_some_and(|limit: Timestamp| claim.created() > Some(limit))
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

    use super::*;
    use joiner_core::testing::NOW;
    use joiner_planner::testing::World;

    #[test]
    fn a_claim_is_late_once_its_lease_is_about_to_end() {
        let mut claim = World::new().pods("web", 1, "").only_claim();
        claim.metadata.creation_timestamp = Some(Time(NOW));
        assert!(!is_late(&claim));
        let is_late_for = |seconds| {
            let mut claim = claim.clone();
            fence(&mut claim, NOW + SignedDuration::from_secs(seconds));
            is_late(&claim)
        };
        assert_eq!([30, 5, 4, -3600].map(is_late_for), [false, false, true, true]);
    }
}
