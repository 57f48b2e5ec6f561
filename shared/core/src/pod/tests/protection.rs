use super::*;
use crate::pod::*;

fn annotated(value: &str) -> (&'static str, Value) {
    ("metadata.annotations", json!({"karpenter.sh/do-not-disrupt": value}))
}

fn started(seconds: i64) -> (&'static str, Value) {
    ("status.startTime", json!(seconds_ago(seconds)))
}

#[test]
fn a_protected_pod_blocks_disruption_and_delays_a_drain() {
    let pod = pod(&[annotated("true")]);
    assert!(has_do_not_disrupt(&pod) && !is_disruptable(&pod) && !is_disruptable_now(&pod, NOW));
    assert!(is_evictable(&pod) && !is_evictable_now(&pod, NOW) && is_waiting_eviction(&pod, NOW));
    assert_eq!(invalid_do_not_disrupt(&pod), None);
}

#[test]
fn a_finished_pod_protects_nothing() {
    let pod = pod(&[annotated("true"), phase("Succeeded")]);
    assert!(is_disruptable(&pod) && is_disruptable_now(&pod, NOW));
}

#[test]
fn only_a_clear_false_or_a_duration_that_has_passed_protects_nothing() {
    for (values, protects, is_reported) in [
        (&["false", "False", " false ", "0s", "30s"][..], false, false),
        (&["True", "TRUE", "true ", "2m"], true, false),
        (&["1d", "-5m", "yes", "no", "1", ""], true, true),
    ] {
        for value in values {
            let pod = pod(&[annotated(value), started(60)]);
            let found = (is_protected(&pod, NOW), invalid_do_not_disrupt(&pod).is_some());
            assert_eq!(found, (protects, is_reported), "{value:?}");
        }
    }
}

#[test]
fn a_duration_protects_from_the_start_until_it_has_elapsed() {
    for (minutes, protected) in [(9, true), (10, false)] {
        let pod = pod(&[annotated("10m"), started(minutes * 60)]);
        assert_eq!((is_protected(&pod, NOW), is_evictable_now(&pod, NOW)), (protected, !protected));
        assert!(!has_do_not_disrupt(&pod));
        assert_eq!(do_not_disrupt_until(&pod), Some(seconds_ago((minutes - 10) * 60)));
    }
}

#[test]
fn a_duration_protects_a_pod_that_has_not_started() {
    let pod = pod(&[annotated("1.5h")]);
    assert!(is_protected(&pod, NOW));
    assert_eq!(do_not_disrupt_until(&pod), None);
}
