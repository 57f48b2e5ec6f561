use joiner_core::api::ConditionStatus;

use super::*;
use crate::lifecycle::liveness::LaunchProgress;

/// When a claim made at 0 is given up, if another was made and launched at these times.
fn deadline(failure: Option<&str>, made: i64, launched: i64) -> Option<Timestamp> {
    let (mut claim, mut other) = (World::unlaunched().claim, World::unlaunched().claim);
    if let Some(reason) = failure {
        claim.set_condition(LAUNCHED, ConditionStatus::Unknown, reason, "", at(0));
    }
    other.metadata.creation_timestamp = Some(Time(at(made)));
    other.set_true(LAUNCHED, at(launched));
    let timeouts = LaunchProgress::of(&[other, claim.clone()]).timeouts_for(&claim, &Timeouts::default());
    let facts = Facts { nodes: &[], instances: None, cluster_name: "prod", steers: true };
    decide(&claim, &facts, None, &timeouts, at(1)).job.on_success.requeue_at
}

#[test]
fn a_queued_claim_has_five_minutes_from_the_last_launch_ahead_of_it() {
    assert_eq!(deadline(None, 0, 4 * MINUTE), Some(at(9 * MINUTE)));
    assert_eq!(deadline(Some("RequestLimitExceeded"), -30, 4 * MINUTE), Some(at(9 * MINUTE)));
}

#[test]
fn a_claim_that_fails_or_is_passed_over_gains_no_time() {
    assert_eq!(deadline(Some("Unauthorized"), 0, 4 * MINUTE), Some(at(5 * MINUTE)));
    assert_eq!(deadline(None, 1, 4 * MINUTE), Some(at(5 * MINUTE)));
    assert_eq!(deadline(None, -90, -60), Some(at(5 * MINUTE)));
}
