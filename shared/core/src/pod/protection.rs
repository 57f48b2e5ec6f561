//! The `karpenter.sh/do-not-disrupt` annotation.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;

use crate::api::annotations::{DO_NOT_DISRUPT, DO_NOT_EVICT};
use crate::duration;

enum Protection<'a> {
    Absent,
    /// The value is `true`, or a duration that has not begun to run.
    Open,
    Until(Timestamp),
    /// Its author meant something by it, so it protects.
    Invalid(&'a str),
}

impl<'a> Protection<'a> {
    /// A duration counts from `start`.
    fn read(value: Option<&'a str>, start: Option<Timestamp>) -> Self {
        let Some(value) = value else { return Self::Absent };
        match (value.trim().to_ascii_lowercase().parse(), duration::parse(value.trim())) {
            (Ok(true), _) => Self::Open,
            (Ok(false), _) => Self::Absent,
            (_, Ok(length)) if !length.is_negative() => {
                start.map_or(Self::Open, |start| Self::Until(duration::after(start, length)))
            }
            _ => Self::Invalid(value),
        }
    }

    fn is_active(&self, now: Timestamp) -> bool {
        match self {
            Self::Absent => false,
            Self::Until(end) => now < *end,
            Self::Open | Self::Invalid(_) => true,
        }
    }
}

/// The same reading of `do-not-disrupt` or `do-not-repair` on a node or claim.
pub fn protects(value: Option<&str>, created: Option<Timestamp>, now: Timestamp) -> bool {
    Protection::read(value, created).is_active(now)
}

/// What to say of a value that is neither a boolean nor a duration.
pub fn invalid_protection(key: &str, value: Option<&str>) -> Option<String> {
    let Protection::Invalid(value) = Protection::read(value, None) else { return None };
    Some(format!(
        "{key} is {value:?}, which protects with no end: it takes \"true\", \"false\" or a duration such as 30m or 24h"
    ))
}

/// Whether no controller would make the pod again, and its author has not allowed its loss.
pub fn is_unowned(pod: &Pod) -> bool {
    pod.metadata.owner_references.as_ref().is_none_or(Vec::is_empty) && annotation(pod, DO_NOT_DISRUPT).is_none()
}

/// Whether the annotation, in its present or its older spelling, protects with no end.
pub fn has_do_not_disrupt(pod: &Pod) -> bool {
    let is_endless = |key| Protection::read(annotation(pod, key), Some(Timestamp::MIN)).is_active(Timestamp::MAX);
    [DO_NOT_DISRUPT, DO_NOT_EVICT].into_iter().any(is_endless)
}

/// Whether the annotation is anything but `false` or a duration that has run out since the pod started.
pub fn is_do_not_disrupt_active(pod: &Pod, now: Timestamp) -> bool {
    protection(pod).is_active(now)
}

/// Whether any form of the annotation protects the pod now.
pub fn is_protected(pod: &Pod, now: Timestamp) -> bool {
    has_do_not_disrupt(pod) || is_do_not_disrupt_active(pod, now)
}

/// When any form of protection runs out, which may be never.
pub fn protected_until(pod: &Pod) -> Option<Timestamp> {
    if is_protected(pod, Timestamp::MAX) { Some(Timestamp::MAX) } else { do_not_disrupt_until(pod) }
}

/// When a timed protection runs out.
pub fn do_not_disrupt_until(pod: &Pod) -> Option<Timestamp> {
    match protection(pod) {
        Protection::Until(end) => Some(end),
        _ => None,
    }
}

/// What to tell the pod's owner about an invalid annotation.
pub fn invalid_do_not_disrupt(pod: &Pod) -> Option<String> {
    invalid_protection(DO_NOT_DISRUPT, annotation(pod, DO_NOT_DISRUPT))
}

fn protection(pod: &Pod) -> Protection<'_> {
    let start = pod.status.as_ref().and_then(|status| Some(status.start_time.as_ref()?.0));
    Protection::read(annotation(pod, DO_NOT_DISRUPT), start)
}

fn annotation<'a>(pod: &'a Pod, key: &str) -> Option<&'a str> {
    pod.metadata.annotations.as_ref()?.get(key).map(String::as_str)
}
