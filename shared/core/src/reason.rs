//! The reasons for which a node can go, and the gate's rule for each.

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr, VariantArray};

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, EnumString, IntoStaticStr, VariantArray,
)]
#[strum(ascii_case_insensitive)]
pub enum Reason {
    Empty,
    #[default]
    Underutilized,
    Drifted,
    Expired,
    /// A node condition or an EC2 status check has failed.
    Unhealthy,
    NoClaim,
    /// A static pool has more or fewer nodes than its replicas.
    Replicas,
    Maintenance,
    /// EC2 is taking the instance away, or has.
    Interrupted,
    PoolDeleted,
    /// A user deleted the node or its claim.
    Deleted,
    /// The claim or instance has never run a workload pod.
    Unused,
}

/// One row of the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule {
    pub pace: Pace,
    /// Whether many unhealthy nodes or a zonal shift stop it.
    pub stops_in_trouble: bool,
    /// Whether Joiner could as well keep the node, so that a pause stops it.
    pub is_by_choice: bool,
    pub room: Room,
    pub protection: Protection,
}

/// How many of a pool's nodes may be leaving at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// The pool's active budgets for the reason.
    Budgets,
    /// The pool's smallest budget that is not zero.
    Pool,
    Unlimited,
}

/// How long a pod waits for room on another node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Room {
    Required,
    UntilDeadline,
    FiveMinutes,
    NotNeeded,
}

/// How long PodDisruptionBudgets and `do-not-disrupt` keep a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    Always,
    /// Until the claim's `terminationGracePeriod` ends, if it has one.
    UntilGracePeriod,
    WhileReady,
    /// Until the time that EC2 has set, if it has.
    UntilDeadline,
}

impl Reason {
    pub const ALL: &[Self] = Self::VARIANTS;

    /// The table. A test compares it with the one in `docs/reference/gate.md`.
    pub fn rule(self) -> Rule {
        use Protection::{Always, UntilGracePeriod, WhileReady};
        let (pace, stops_in_trouble, is_by_choice, room, protection) = match self {
            Self::Empty | Self::Underutilized => (Pace::Budgets, true, true, Room::Required, Always),
            Self::Drifted => (Pace::Budgets, true, true, Room::Required, UntilGracePeriod),
            Self::Expired => (Pace::Pool, true, true, Room::UntilDeadline, UntilGracePeriod),
            Self::Unhealthy => (Pace::Pool, true, true, Room::Required, WhileReady),
            Self::NoClaim | Self::PoolDeleted => (Pace::Pool, true, true, Room::Required, Always),
            Self::Replicas => (Pace::Pool, false, true, Room::NotNeeded, Always),
            Self::Maintenance => (Pace::Pool, false, false, Room::UntilDeadline, Protection::UntilDeadline),
            Self::Interrupted => (Pace::Unlimited, false, false, Room::UntilDeadline, Protection::UntilDeadline),
            Self::Deleted => (Pace::Unlimited, false, false, Room::FiveMinutes, UntilGracePeriod),
            Self::Unused => (Pace::Unlimited, false, false, Room::NotNeeded, Always),
        };
        Rule { pace, stops_in_trouble, is_by_choice, room, protection }
    }

    /// Whether the node goes only to save money.
    pub fn is_consolidation(self) -> bool {
        matches!(self, Self::Empty | Self::Underutilized)
    }

    pub fn as_str(self) -> &'static str {
        self.into()
    }
}
