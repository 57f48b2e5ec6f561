//! Status conditions, and the names of those that Karpenter defines.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use macro_rules_attribute::apply;
use serde::{Deserialize, Serialize};

use super::object::{Required, UnknownFields, api_struct, null_as_default};
use super::schema;

pub const READY: &str = "Ready";
pub const VALIDATION_SUCCEEDED: &str = "ValidationSucceeded";

// NodePool
pub const NODE_CLASS_READY: &str = "NodeClassReady";
pub const NODE_REGISTRATION_HEALTHY: &str = "NodeRegistrationHealthy";
/// Not one of Karpenter's. It is true or absent.
pub const LAUNCHES_FAILING: &str = "LaunchesFailing";
/// On a pool whose requirements have a value that matches nothing. The pool stays ready.
pub const UNMATCHED_VALUES: &str = "UnmatchedValues";

// NodeClaim
pub const LAUNCHED: &str = "Launched";
pub const REGISTERED: &str = "Registered";
pub const INITIALIZED: &str = "Initialized";
pub const CONSOLIDATABLE: &str = "Consolidatable";
pub const DRIFTED: &str = "Drifted";
pub const DISRUPTION_REASON: &str = "DisruptionReason";
pub const REBOOTING: &str = "Rebooting";
pub const DRAINED: &str = "Drained";
pub const VOLUMES_DETACHED: &str = "VolumesDetached";
pub const INSTANCE_TERMINATING: &str = "InstanceTerminating";

// EC2NodeClass
pub(crate) const AMIS_READY: &str = "AMIsReady";
pub(crate) const SUBNETS_READY: &str = "SubnetsReady";
pub(crate) const SECURITY_GROUPS_READY: &str = "SecurityGroupsReady";
pub(crate) const INSTANCE_PROFILE_READY: &str = "InstanceProfileReady";
pub(crate) const PLACEMENT_GROUP_READY: &str = "PlacementGroupReady";
pub(crate) const CAPACITY_RESERVATIONS_READY: &str = "CapacityReservationsReady";

// CapacityBuffer
pub const READY_FOR_PROVISIONING: &str = "ReadyForProvisioning";
pub const PROVISIONING: &str = "Provisioning";

/// The reason of a condition that nothing has decided yet.
pub const AWAITING_RECONCILIATION: &str = "AwaitingReconciliation";
/// The reason of `Registered` while admission control refuses Joiner's write to the node.
pub const NODE_UPDATE_REFUSED: &str = "NodeUpdateRefused";

const MAX_REASON_BYTES: usize = 1024;
const MAX_MESSAGE_BYTES: usize = 32_768;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ConditionStatus {
    True,
    False,
    #[default]
    #[serde(other)]
    Unknown,
}

/// One observation about an object.
#[apply(api_struct!)]
#[schemars(extend("required" = ["lastTransitionTime", "message", "reason", "status", "type"]))]
pub struct Condition {
    /// What is observed.
    #[serde(rename = "type")]
    #[schemars(transform = schema::qualified_name)]
    pub type_: String,
    /// Whether it holds.
    #[schemars(with = "String", extend("enum" = ["True", "False", "Unknown"]))]
    pub status: Required<ConditionStatus>,
    /// The cause, as one word in camel case.
    #[schemars(!default, length(max = MAX_REASON_BYTES), pattern("^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$"))]
    pub reason: String,
    /// The cause, for people.
    #[schemars(!default, length(max = MAX_MESSAGE_BYTES))]
    pub message: String,
    /// When the status last changed.
    pub last_transition_time: Option<Time>,
    /// The generation of the object that was observed.
    #[schemars(range(min = 0))]
    pub observed_generation: Option<i64>,
    pub unknown: UnknownFields,
}

impl Condition {
    /// The reason and message often come from AWS, so they are cut to what the API server accepts.
    pub(super) fn new(
        type_: &str,
        status: ConditionStatus,
        reason: &str,
        message: &str,
        generation: Option<i64>,
        now: Timestamp,
    ) -> Self {
        let reason: String = reason
            .chars()
            .skip_while(|c| !c.is_ascii_alphabetic())
            .filter(|c| c.is_ascii_alphanumeric() || *c == '_')
            .take(MAX_REASON_BYTES)
            .collect();
        Self {
            type_: type_.to_owned(),
            status,
            reason: if reason.is_empty() { type_.to_owned() } else { reason },
            message: message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)].to_owned(),
            // Whole seconds, as stored, so that an object equals itself once read back.
            last_transition_time: Some(Time(Timestamp::from_second(now.as_second()).unwrap_or(now))),
            observed_generation: generation,
            ..Self::default()
        }
    }

    pub fn is_true(&self) -> bool {
        self.status == ConditionStatus::True
    }

    pub fn is_false(&self) -> bool {
        self.status == ConditionStatus::False
    }

    /// When the status last changed.
    pub fn since(&self) -> Option<Timestamp> {
        self.last_transition_time.as_ref().map(|time| time.0)
    }

    /// Whether the condition was decided on this generation of its object.
    pub fn is_current(&self, generation: Option<i64>) -> bool {
        self.observed_generation.zip(generation).is_none_or(|(observed, generation)| observed >= generation)
    }
}

/// Stores `condition`, starts any missing part of `Ready` as unknown, and derives `Ready` from its parts.
pub(super) fn set(conditions: &mut Vec<Condition>, condition: Condition, parts: &[&str]) -> bool {
    if condition.type_ == READY || parts.is_empty() {
        return store(conditions, condition);
    }
    let (generation, now) = (condition.observed_generation, condition.since().unwrap_or_default());
    let mut changed = store(conditions, condition);
    for part in parts {
        if !conditions.iter().any(|condition| condition.type_ == *part) {
            let unknown = Condition::new(part, ConditionStatus::Unknown, AWAITING_RECONCILIATION, "", generation, now);
            changed |= store(conditions, unknown);
        }
    }
    let parts: Vec<_> = conditions.iter().filter(|condition| parts.contains(&condition.type_.as_str())).collect();
    let ready = summarise(&parts, now);
    store(conditions, ready) || changed
}

fn summarise(parts: &[&Condition], now: Timestamp) -> Condition {
    // One false condition is enough to decide `Ready`. Otherwise `Ready` is only as current as the oldest of them.
    let failed = parts.iter().filter(|part| part.is_false()).filter_map(|part| part.observed_generation).max();
    let generation = failed.or(parts.iter().filter_map(|part| part.observed_generation).min());
    for (status, reason) in
        [(ConditionStatus::False, "UnhealthyDependents"), (ConditionStatus::Unknown, "ReconcilingDependents")]
    {
        let causes: Vec<_> = parts
            .iter()
            .filter(|part| part.status == status)
            .map(|part| match part.message.as_str() {
                "" => format!("{}={status:?}", part.type_),
                message => format!("{}={status:?} ({message})", part.type_),
            })
            .collect();
        if !causes.is_empty() {
            return Condition::new(READY, status, reason, &causes.join(", "), generation, now);
        }
    }
    Condition::new(READY, ConditionStatus::True, READY, "", generation, now)
}

fn store(conditions: &mut Vec<Condition>, mut new: Condition) -> bool {
    let Some(old) = conditions.iter_mut().find(|old| old.type_ == new.type_) else {
        conditions.push(new);
        return true;
    };
    if old.status == new.status && old.last_transition_time.is_some() {
        new.last_transition_time = old.last_transition_time.clone();
    }
    new.unknown = old.unknown.clone();
    let changed = *old != new;
    *old = new;
    changed
}
