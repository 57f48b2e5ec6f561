//! The `karpenter.sh/do-not-disrupt` annotation.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;

use crate::api::Notice;
use crate::api::annotations::{DO_NOT_DISRUPT, DO_NOT_EVICT};
use crate::duration;

enum Protection<'a> {
    Absent,
    /// The value is `true`, or a duration that has not begun to run.
    Open,
    Until(Timestamp),
    Invalid(&'a str),
}

/// Whether the annotation, in its present or its older spelling, is exactly `true`.
pub fn has_do_not_disrupt(pod: &Pod) -> bool {
    [DO_NOT_DISRUPT, DO_NOT_EVICT].iter().any(|key| annotation(pod, key) == Some("true"))
}

/// Whether the annotation is `true`, or a duration that has not yet run out since the pod started.
pub fn is_do_not_disrupt_active(pod: &Pod, now: Timestamp) -> bool {
    match protection(pod) {
        Protection::Open => true,
        Protection::Until(end) => now < end,
        Protection::Absent | Protection::Invalid(_) => false,
    }
}

/// Whether any form of the annotation protects the pod now.
pub fn is_protected(pod: &Pod, now: Timestamp) -> bool {
    has_do_not_disrupt(pod) || is_do_not_disrupt_active(pod, now)
}

/// When any form of protection runs out, which may be never.
pub(crate) fn protected_until(pod: &Pod) -> Option<Timestamp> {
    if is_protected(pod, Timestamp::MAX) { Some(Timestamp::MAX) } else { do_not_disrupt_until(pod) }
}

/// When a timed protection runs out.
pub fn do_not_disrupt_until(pod: &Pod) -> Option<Timestamp> {
    match protection(pod) {
        Protection::Until(end) => Some(end),
        _ => None,
    }
}

/// What to tell the pod's owner about a timed or an invalid annotation.
pub fn do_not_disrupt_notice(pod: &Pod, now: Timestamp) -> Option<Notice> {
    Some(match protection(pod) {
        Protection::Absent | Protection::Open => return None,
        Protection::Until(end) if now < end => {
            Notice::normal(pod, "DoNotDisruptUntil", format!("The pod is protected from disruption until {end}"))
        }
        Protection::Until(end) => {
            Notice::normal(pod, "DoNotDisruptGracePeriodElapsed", format!("The pod's protection ended at {end}"))
        }
        Protection::Invalid(value) => Notice::warning(
            pod,
            "InvalidDoNotDisruptAnnotation",
            format!("{DO_NOT_DISRUPT} is ignored: it takes \"true\" or a positive duration such as 30m, not {value:?}"),
        ),
    })
}

fn protection(pod: &Pod) -> Protection<'_> {
    match annotation(pod, DO_NOT_DISRUPT) {
        None => Protection::Absent,
        Some("true") => Protection::Open,
        Some(value) => match duration::parse(value) {
            Ok(length) if length.is_positive() => {
                let start = pod.status.as_ref().and_then(|status| status.start_time.as_ref());
                start.map_or(Protection::Open, |start| Protection::Until(duration::after(start.0, length)))
            }
            _ => Protection::Invalid(value),
        },
    }
}

fn annotation<'a>(pod: &'a Pod, key: &str) -> Option<&'a str> {
    pod.metadata.annotations.as_ref()?.get(key).map(String::as_str)
}
