//! What housekeeping has last read of the AWS account: its commitments and its vCPU quotas.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::commitments::Inventory;

/// A plan does not go by older figures, since the quota may have been raised or others' instances ended.
const QUOTAS_TRUSTED_FOR: SignedDuration = SignedDuration::from_mins(15);
const WARN_FROM: f64 = 0.8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Account {
    /// `None` until they have been read.
    pub commitments: Option<Inventory>,
    pub commitments_due: Option<Timestamp>,
    /// By the name that Service Quotas gives each.
    pub quotas: BTreeMap<String, VcpuQuota>,
    pub quotas_read: Option<Timestamp>,
    pub quotas_due: Option<Timestamp>,
}

/// In vCPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VcpuQuota {
    pub limit: u32,
    pub used: u32,
    /// The part of `used` that is not for this cluster's NodeClaims.
    pub used_by_others: u32,
}

impl Account {
    /// Those that are recent, and that EC2 is seen to keep to.
    pub fn quotas_in_force(&self, now: Timestamp) -> impl Iterator<Item = (&str, VcpuQuota)> {
        let is_recent = self.quotas_read.is_some_and(|at| now.duration_since(at) < QUOTAS_TRUSTED_FOR);
        self.quotas.iter().filter(move |(_, it)| is_recent && it.used <= it.limit).map(|(name, it)| (&**name, *it))
    }
}

impl VcpuQuota {
    /// For a quota of which four fifths are used.
    pub fn warning(self, name: &str) -> Option<String> {
        let Self { limit, used, .. } = self;
        (used > 0 && f64::from(used) >= WARN_FROM * f64::from(limit)).then(|| {
            format!("The account uses {used} of the {limit} vCPUs of its quota \"{name}\". Raise it in Service Quotas")
        })
    }
}
