use serde_json::json;

use super::*;

fn is_held_at(holder: &str, now: &str) -> bool {
    let spec =
        json!({"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": "2026-01-01T00:00:00.000000Z"});
    is_held(&serde_json::from_value(json!({"spec": spec})).unwrap(), now.parse().unwrap())
}

#[test]
fn a_lease_is_held_until_its_duration_has_passed() {
    assert!(is_held_at("a", "2026-01-01T00:00:14Z"));
    assert!(!is_held_at("a", "2026-01-01T00:00:15Z"));
}

#[test]
fn a_lease_freed_with_an_empty_holder_is_not_held() {
    assert!(!is_held_at("", "2026-01-01T00:00:01Z"));
}

#[test]
fn a_holder_whose_clock_runs_ahead_keeps_the_lease() {
    assert!(is_held_at("a", "2025-12-31T23:59:00Z"));
}
