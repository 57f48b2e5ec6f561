//! The record on a claim that makes its launch happen once.
//!
//! An order is stored before it is sent. Until EC2 definitely answers that it launched nothing, whoever finds the
//! order sends it again, unchanged and under the same token, which EC2 acts on only once.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Failure, FleetRequest};
use crate::api::{NodeClaim, annotations};
use crate::keys;
use crate::records::Record;

/// How long an order is left to its sender, and how long a failed launch waits before its retry.
pub const RETRY_DELAY: SignedDuration = SignedDuration::from_secs(10);
/// How often the retry delay doubles after lasting refusals.
const MAX_DOUBLINGS: u32 = 2;
/// A claim made or sent this recently shows that an invocation is at work.
const SIGN_OF_LIFE: SignedDuration = SignedDuration::from_secs(4);
/// The invocation that made an older claim has ended.
const LONGEST_ATTENDED: SignedDuration = SignedDuration::from_secs(60);
/// The longest that a call with its retries takes, and time for its instance to show in listings.
const SETTLING_TIME: SignedDuration = SignedDuration::from_mins(3);

/// A request, and what the claim is to say once it succeeds, fixed before the class can change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub request: FleetRequest,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    #[serde(default)]
    pub annotations: BTreeMap<String, String>,
    #[serde(default)]
    pub efa: bool,
    /// Set if the data volume's size follows the pods.
    #[serde(default, rename = "volumeGib", skip_serializing_if = "Option::is_none")]
    pub volume_gib: Option<u32>,
}

impl Order {
    pub(crate) fn instance_profile(&self) -> Option<&str> {
        self.annotations.get(annotations::INSTANCE_PROFILE_NAME).map(String::as_str)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LaunchRecord {
    uid: String,
    attempt: u32,
    /// When the order was last sent or, without one, when the last attempt failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    order: Option<Order>,
    /// How many attempts in a row EC2 has refused for a lasting cause.
    #[serde(default)]
    refusals: u32,
}

impl Record for LaunchRecord {
    const KEY: &str = keys::LAUNCH;
}

impl LaunchRecord {
    /// The claim's record, or that of a first attempt. One that cannot be read may stand for an instance.
    pub fn of(claim: &NodeClaim) -> Result<Self, Failure> {
        let uid = claim.metadata.uid.clone().unwrap_or_default();
        let first = Self { uid, attempt: 1, at: None, order: None, refusals: 0 };
        let unreadable = |cause| Failure::new("LaunchRecordUnreadable", &format!("annotation {}: {cause}", Self::KEY));
        // A record with another UID was copied from another claim.
        Ok(Self::try_read(claim)
            .transpose()
            .map_err(unreadable)?
            .filter(|stored| stored.uid == first.uid)
            .unwrap_or(first))
    }

    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// The order that may have reached EC2, and has no known answer.
    pub fn order(&self) -> Option<&Order> {
        self.order.as_ref()
    }

    pub fn client_token(&self) -> String {
        format!("{}-{}", self.uid, self.attempt)
    }

    /// How long the claim is still to be left alone.
    pub fn rest(&self, now: Timestamp) -> Option<SignedDuration> {
        let doublings = if self.order.is_some() { 0 } else { self.refusals.saturating_sub(1).min(MAX_DOUBLINGS) };
        Some(RETRY_DELAY * (1 << doublings) - now.duration_since(self.at?)).filter(SignedDuration::is_positive)
    }

    /// The record to store before each sending. An order that is already stored is kept.
    pub fn sending(&self, order: &Order, now: Timestamp) -> Self {
        Self { at: Some(now), order: Some(self.order().unwrap_or(order).clone()), ..self.clone() }
    }

    /// The record after a definite answer with no instance. With `failed_at`, the next attempt waits.
    pub fn advanced(&self, failed_at: Option<Timestamp>) -> Self {
        Self { attempt: self.attempt.saturating_add(1), at: failed_at, order: None, refusals: 0, ..self.clone() }
    }

    /// The record after a lasting refusal. Each makes the next attempt wait longer.
    pub fn refused(&self, now: Timestamp) -> Self {
        Self { refusals: self.refusals.saturating_add(1), ..self.advanced(Some(now)) }
    }

    pub fn refusals(&self) -> u32 {
        self.refusals
    }

    /// Only for a claim whose provider ID is stored.
    pub fn remove_from(claim: &mut NodeClaim) {
        claim.remove_annotation(keys::LAUNCH);
        claim.remove_annotation(keys::CREATE_BY);
    }
}

/// Takes unlaunched claims that other invocations made, drops those that another invocation is still working through,
/// and says how soon to check again. Two invocations on one list would only undo each other's writes.
pub fn leave_attended(claims: &mut Vec<NodeClaim>, now: Timestamp) -> Option<SignedDuration> {
    let is_within = |time: Option<Timestamp>, span| time.is_some_and(|time| now.duration_since(time) < span);
    let made = |claim: &NodeClaim| claim.pool_name().and(claim.metadata.creation_timestamp.as_ref()).map(|time| time.0);
    let sent = |claim| LaunchRecord::of(claim).ok().and_then(|record| record.order.and(record.at));
    let all = claims.len();
    if claims.iter().any(|claim| is_within(made(claim).max(sent(claim)), SIGN_OF_LIFE)) {
        claims.retain(|claim| !is_within(made(claim), LONGEST_ATTENDED));
    }
    (claims.len() < all).then_some(SIGN_OF_LIFE)
}

/// Until when a claim without a provider ID may have an instance that EC2 does not list yet.
pub fn in_doubt_until(claim: &NodeClaim) -> Option<Timestamp> {
    let last_sent = match LaunchRecord::of(claim) {
        Ok(record) => record.order.and(record.at)?,
        // Nothing is sent for a claim once it is deleted.
        Err(_) => claim.metadata.deletion_timestamp.as_ref()?.0,
    };
    last_sent.checked_add(SETTLING_TIME).ok()
}

#[cfg(test)]
mod tests;
