//! Turns what a sweep reads from EC2 into findings.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::{CapacityReservation, NodeClaim};
use joiner_core::catalog::CapacityType;
use joiner_core::catalog::reservations::{is_block, is_closing};
use joiner_core::records::failed_check::FailedCheck;
use joiner_core::records::maintenance::ScheduledEvent;
use joiner_core::{duration, labels};

use super::{Finding, Kind};

/// EC2 starts to terminate a capacity block's instances this long before its end.
const BLOCK_RECLAIMED_EARLY: SignedDuration = SignedDuration::from_mins(30);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct InstanceStatus {
    pub instance_failed_since: Option<Timestamp>,
    pub system_failed_since: Option<Timestamp>,
    pub events: Vec<ScheduledEvent>,
}

/// EC2's answers to one sweep. A failed call leaves its part at the default, which leads to no action.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    /// By instance ID. An instance that is left out has no failed check and no event.
    pub statuses: Option<BTreeMap<String, InstanceStatus>>,
    pub reservations: Vec<CapacityReservation>,
    /// The IDs of instances that run outside any reservation.
    pub unreserved: BTreeSet<String>,
}

impl Survey {
    pub(crate) fn findings(&self, claim: &NodeClaim, now: Timestamp) -> Vec<Finding> {
        let Some(id) = claim.instance_id() else { return Vec::new() };
        let mut findings = Vec::new();
        if let Some(statuses) = &self.statuses {
            let status = statuses.get(id).cloned().unwrap_or_default();
            let checks = [
                (Kind::SystemStatus, status.system_failed_since),
                (Kind::InstanceStatus, status.instance_failed_since),
            ];
            let failed = checks.into_iter().filter_map(|(kind, since)| Some(FailedCheck { kind, since: since? }));
            findings.push(Finding::StatusCheck(failed.min_by_key(|check| check.since)));
            findings.push(Finding::Schedule(status.events));
        }
        let reservation = claim.label(labels::CAPACITY_RESERVATION_ID);
        match self.reservations.iter().find(|it| Some(it.id.as_str()) == reservation && is_block(it)) {
            Some(block) if is_closing(block, now) => {
                let deadline = block.end_time.as_ref().map(|end| duration::after(end.0, -BLOCK_RECLAIMED_EARLY));
                findings.push(Finding::Threat { kind: Kind::CapacityBlockEnding, deadline });
            }
            None if is_reserved(claim) && self.unreserved.contains(id) => findings.push(Finding::BecameOnDemand),
            _ => {}
        }
        findings
    }
}

pub fn is_reserved(claim: &NodeClaim) -> bool {
    claim.label(labels::CAPACITY_TYPE) == Some(CapacityType::Reserved.as_str())
}
