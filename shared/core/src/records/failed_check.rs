//! The note on a claim that its instance fails an EC2 status check. Disruption replaces the node.

use jiff::{SignedDuration, Timestamp};

use crate::api::NodeClaim;
use crate::records::interruption::Kind;
use crate::{duration, keys};

/// A check that has failed for less may be a reboot.
const FAILED_FOR: SignedDuration = SignedDuration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FailedCheck {
    pub kind: Kind,
    pub since: Timestamp,
}

impl FailedCheck {
    /// A damaged note counts as none. The sweep writes it again.
    pub fn of(claim: &NodeClaim) -> Option<Self> {
        let (kind, since) = claim.annotation(keys::FAILED_STATUS_CHECK)?.split_once(',')?;
        Some(Self { kind: Kind::from_reason(kind)?, since: since.parse().ok()? })
    }

    pub fn write(check: Option<Self>, claim: &mut NodeClaim) {
        match check {
            Some(Self { kind, since }) => {
                claim.annotate(keys::FAILED_STATUS_CHECK, format!("{},{since}", kind.as_str()))
            }
            None => claim.remove_annotation(keys::FAILED_STATUS_CHECK),
        }
    }

    pub fn repair_at(self) -> Timestamp {
        duration::after(self.since, FAILED_FOR)
    }
}
