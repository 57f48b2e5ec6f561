use super::*;
use crate::pod::*;

fn annotated(value: &str) -> (&'static str, Value) {
    ("metadata.annotations", json!({"karpenter.sh/do-not-disrupt": value}))
}

fn started(seconds: i64) -> (&'static str, Value) {
    ("status.startTime", json!(seconds_ago(seconds)))
}

fn notice_reason(pod: &Pod) -> Option<String> {
    do_not_disrupt_notice(pod, NOW).map(|notice| notice.reason)
}

#[test]
fn a_protected_pod_blocks_disruption_and_holds_up_a_drain() {
    let older = ("metadata.annotations", json!({"karpenter.sh/do-not-evict": "true"}));
    for pod in [pod(&[annotated("true")]), pod(&[older])] {
        assert!(has_do_not_disrupt(&pod) && !is_disruptable(&pod) && !is_disruptable_now(&pod, NOW));
        assert!(is_evictable(&pod) && !is_evictable_now(&pod, NOW) && is_waiting_eviction(&pod, NOW));
        assert_eq!(notice_reason(&pod), None);
    }
}

#[test]
fn a_finished_pod_protects_nothing() {
    let pod = pod(&[annotated("true"), phase("Succeeded")]);
    assert!(is_disruptable(&pod) && is_disruptable_now(&pod, NOW));
}

#[test]
fn an_invalid_value_protects_nothing_and_is_reported() {
    for value in ["True", "false", "0s", "-5m", "1d", ""] {
        let pod = pod(&[annotated(value)]);
        assert!(!is_protected(&pod, NOW), "{value}");
        assert_eq!(notice_reason(&pod).unwrap(), "InvalidDoNotDisruptAnnotation");
    }
}

#[test]
fn a_duration_protects_from_the_start_until_it_has_elapsed() {
    for (minutes, protected, reason) in [(9, true, "DoNotDisruptUntil"), (10, false, "DoNotDisruptGracePeriodElapsed")]
    {
        let pod = pod(&[annotated("10m"), started(minutes * 60)]);
        assert_eq!((is_do_not_disrupt_active(&pod, NOW), is_evictable_now(&pod, NOW)), (protected, !protected));
        assert!(!has_do_not_disrupt(&pod));
        assert_eq!(do_not_disrupt_until(&pod), Some(seconds_ago((minutes - 10) * 60)));
        assert_eq!(notice_reason(&pod).unwrap(), reason);
    }
}

#[test]
fn a_duration_protects_a_pod_that_has_not_started() {
    let pod = pod(&[annotated("1.5h")]);
    assert!(is_protected(&pod, NOW));
    assert_eq!((do_not_disrupt_until(&pod), notice_reason(&pod)), (None, None));
}
