//! The `karpenter.sh/do-not-disrupt` annotation.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;

use crate::api::annotations::DO_NOT_DISRUPT;
use crate::duration;

enum Protection<'a> {
    Absent,
    /// The value is `true`, or a duration that has not begun to run.
    Indefinite,
    Until(Timestamp),
    /// A mistyped value protects, since its author most likely wanted protection.
    Invalid(&'a str),
}

impl<'a> Protection<'a> {
    /// A duration counts from `start`.
    fn read(value: Option<&'a str>, start: Option<Timestamp>) -> Self {
        let Some(value) = value else { return Self::Absent };
        match (value.trim().to_ascii_lowercase().parse(), duration::parse(value.trim())) {
            (Ok(true), _) => Self::Indefinite,
            (Ok(false), _) => Self::Absent,
            (_, Ok(length)) if !length.is_negative() => {
                start.map_or(Self::Indefinite, |start| Self::Until(duration::after(start, length)))
            }
            _ => Self::Invalid(value),
        }
    }

    fn is_active(&self, now: Timestamp) -> bool {
        match self {
            Self::Absent => false,
            Self::Until(end) => now < *end,
            Self::Indefinite | Self::Invalid(_) => true,
        }
    }
}

/// Whether a value of `do-not-disrupt` or `do-not-repair` protects a node or claim now.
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
    pod.metadata.owner_references.as_ref().is_none_or(Vec::is_empty)
        && (annotation(pod, DO_NOT_DISRUPT).is_none() || has_do_not_disrupt(pod))
}

/// Whether the annotation protects with no end.
pub(crate) fn has_do_not_disrupt(pod: &Pod) -> bool {
    Protection::read(annotation(pod, DO_NOT_DISRUPT), Some(Timestamp::MIN)).is_active(Timestamp::MAX)
}

/// Whether the annotation is anything but `false` or a duration that has run out since the pod started.
pub fn is_protected(pod: &Pod, now: Timestamp) -> bool {
    protection(pod).is_active(now)
}

/// When the protection runs out. `Timestamp::MAX` if it never does.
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

/// What to tell the pod's owner about an invalid annotation.
pub(crate) fn invalid_do_not_disrupt(pod: &Pod) -> Option<String> {
    invalid_protection(DO_NOT_DISRUPT, annotation(pod, DO_NOT_DISRUPT))
}

fn protection(pod: &Pod) -> Protection<'_> {
    let start = pod.status.as_ref().and_then(|status| Some(status.start_time.as_ref()?.0));
    Protection::read(annotation(pod, DO_NOT_DISRUPT), start)
}

fn annotation<'a>(pod: &'a Pod, key: &str) -> Option<&'a str> {
    pod.metadata.annotations.as_ref()?.get(key).map(String::as_str)
}
