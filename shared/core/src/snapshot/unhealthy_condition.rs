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

/// NVIDIA's Xid errors for which the advice is to reset the GPU. The agent has the number in the condition's reason.
const CLEARED_BY_REBOOT: [u32; 14] = [46, 48, 54, 62, 63, 95, 109, 110, 136, 140, 143, 155, 156, 158];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnhealthyCondition {
    pub condition: &'static str,
    pub status: &'static str,
    pub repair_at: Timestamp,
    /// Whether a reboot may well clear it.
    pub is_rebootable: bool,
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
        let number = observed.reason.as_deref().and_then(|reason| reason.split_once("XID"));
        let xid = number.and_then(|(_, rest)| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok());
        let is_rebootable =
            condition == "AcceleratedHardwareReady" && xid.is_some_and(|it| CLEARED_BY_REBOOT.contains(&it));
        let repair_at = duration::after(since, SignedDuration::from_mins(minutes));
        Some(Self { condition, status, repair_at, is_rebootable })
    }
}
