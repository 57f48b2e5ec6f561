//! What a dry run of a launch says about a class. The requests come from [`crate::launch::samples`].

use std::collections::BTreeSet;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::ReadFailure;
use crate::api::EC2NodeClass;
use crate::api::condition::{
    AMIS_READY, INSTANCE_PROFILE_READY, PLACEMENT_GROUP_READY, SECURITY_GROUPS_READY, SUBNETS_READY,
    VALIDATION_SUCCEEDED,
};
use crate::keys;
use crate::launch::{self, Failure};

/// The conditions of the lookups that a launch is made from.
pub(super) const DEPENDENCIES: [&str; 5] =
    [AMIS_READY, INSTANCE_PROFILE_READY, PLACEMENT_GROUP_READY, SECURITY_GROUPS_READY, SUBNETS_READY];

pub(super) const AWAITED: &str = "AwaitingDryRun";
pub(super) const REJECTED: &str = "DryRunFailed";
/// After the name of the call.
pub(super) const FORBIDDEN: &str = "AuthCheckFailed";

const LONGEST_PAUSE: SignedDuration = SignedDuration::from_mins(10);
const LONGEST_MESSAGE: usize = 800;
/// Prefixes of the codes that say nothing about the request.
const PASSING: [&str; 5] = ["RequestLimitExceeded", "RequestExpired", "Internal", "ServiceUnavailable", "Unavailable"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "verdict", rename_all = "camelCase")]
pub enum DryRun {
    Passed,
    /// A policy denies the call.
    Forbidden {
        call: String,
        message: String,
    },
    /// EC2 finds fault with the request.
    Rejected {
        message: String,
    },
    Inconclusive {
        message: String,
    },
}

impl DryRun {
    /// What it means that `call` failed.
    pub fn of(call: &str, failure: &ReadFailure) -> Self {
        // That part is thousands of characters that only STS can read, and it differs each time.
        let message = failure.message.split("Encoded authorization failure message").next().unwrap_or_default();
        let message = message[..message.floor_char_boundary(LONGEST_MESSAGE)].trim_end().to_owned();
        // EC2 takes some seconds to learn of a new profile or template.
        let is_early =
            [Failure::PROFILE_NOT_FOUND, Failure::TEMPLATE_NOT_FOUND].contains(&Failure::of(&message).reason);
        match failure.code.as_deref() {
            Some("UnauthorizedOperation") => Self::Forbidden { call: call.into(), message },
            // Only the sample's instance type or zone is at fault, and a real launch has others.
            Some(code) if launch::is_shortage(code) => Self::Passed,
            Some(code) if !is_early && !PASSING.iter().any(|start| code.starts_with(start)) => {
                Self::Rejected { message }
            }
            _ => Self::Inconclusive { message },
        }
    }

    /// Whether a sample with another instance type or subnet might do better.
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Forbidden { .. } | Self::Rejected { .. })
    }

    /// How long to wait after this many tries. A policy can be mended without any change to the class.
    pub(super) fn pause(&self, tries: u32) -> Option<SignedDuration> {
        let first = match self {
            Self::Passed => return None,
            Self::Inconclusive { .. } => SignedDuration::from_secs(2),
            Self::Forbidden { .. } | Self::Rejected { .. } => SignedDuration::from_mins(1),
        };
        Some(LONGEST_PAUSE.min(first * (1 << tries.saturating_sub(1).min(10))))
    }
}

/// Whether everything else about the class is in order.
pub(super) fn is_possible(class: &EC2NodeClass) -> bool {
    let is_left_to_it = class.condition(VALIDATION_SUCCEEDED).is_some_and(|verdict| {
        verdict.is_true() || [AWAITED, REJECTED].contains(&&*verdict.reason) || verdict.reason.ends_with(FORBIDDEN)
    });
    is_left_to_it && !class.is_deleting() && DEPENDENCIES.iter().all(|condition| super::is_true_now(class, condition))
}

/// Stands for all that the outcome depends on. Annotations count, so that a user can ask for another try.
pub(super) fn subject(class: &EC2NodeClass) -> String {
    let annotations = class.metadata.annotations.iter().flatten();
    let is_derived = |key: &str| key.starts_with("karpenter.k8s.aws/") || key == keys::LAST_RESOLVED;
    let annotations: Vec<_> = annotations.filter(|(key, _)| !is_derived(key)).collect();
    let status = &class.status;
    let subnets = status.subnets.iter().map(|subnet| &subnet.id);
    let groups = status.security_groups.iter().map(|group| &group.id);
    let images = status.amis.iter().map(|image| &image.id);
    let found: BTreeSet<_> = subnets.chain(groups).chain(images).chain(&status.instance_profile).collect();
    launch::digest(&json!([class.metadata.generation, annotations, found])).to_string()
}
