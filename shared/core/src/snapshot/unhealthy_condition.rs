//! The node conditions that call for a repair.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Node, NodeCondition};

use crate::duration;

/// A condition, its bad status, and for how many minutes that is put up with. EKS's node monitoring agent sets all
/// but `Ready`.
const TOLERATED: [(&str, &str, i64); 7] = [
    ("Ready", "False", 30),
    ("Ready", "Unknown", 30),
    ("AcceleratedHardwareReady", "False", 10),
    ("StorageReady", "False", 30),
    ("NetworkingReady", "False", 30),
    ("KernelReady", "False", 30),
    ("ContainerRuntimeReady", "False", 30),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnhealthyCondition {
    pub condition: &'static str,
    pub status: &'static str,
    pub repair_at: Timestamp,
}

impl UnhealthyCondition {
    /// The one whose time runs out first.
    pub fn of(node: &Node) -> Option<Self> {
        let conditions = node.status.as_ref()?.conditions.iter().flatten();
        conditions.filter_map(Self::shown_by).min_by_key(|unhealthy_condition| unhealthy_condition.repair_at)
    }

    fn shown_by(observed: &NodeCondition) -> Option<Self> {
        let (condition, status, minutes) = TOLERATED
            .into_iter()
            .find(|(condition, status, _)| observed.type_ == *condition && observed.status == *status)?;
        let since = observed.last_transition_time.as_ref().map_or(Timestamp::MAX, |time| time.0);
        Some(Self { condition, status, repair_at: duration::after(since, SignedDuration::from_mins(minutes)) })
    }
}
