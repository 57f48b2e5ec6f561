//! From a NodeClaim to one instance: what to ask EC2 for, and what its answer means.

mod answer;
#[cfg(any(test, feature = "testing"))]
pub mod fixtures;
mod fleet;
mod instance;
mod launched;
mod preference;
mod prepare;
mod record;
mod samples;
mod select;
mod subnets;
mod template;
mod user_data;

use jiff::SignedDuration;
use serde::Serialize;
use sha2::{Digest, Sha256};

pub(crate) use answer::is_shortage;
pub use answer::{Failure, FleetAnswer, FleetError, FleetInstance, Pool, Verdict, explain};
pub use fleet::{FleetRequest, FleetZone, Market, Override};
pub use instance::{Instance, InstancePlacement, InstanceState};
pub use launched::Launched;
pub use preference::MIN_SPOT_POOLS;
pub use prepare::{Prepared, Refusal, Surroundings, assemble, prepare};
pub use record::{LaunchRecord, Order, RETRY_DELAY, in_doubt_until, leave_attended};
pub use samples::samples;
pub use select::Rejection;
pub use subnets::FreeAddresses;
pub use template::{Blueprint, Interface, Placement, Template, Volume, check_class};

/// EC2 may leave a new instance out of its answers. AWS advises allowing a few minutes for that.
pub const VISIBLE_WITHIN: SignedDuration = SignedDuration::from_mins(5);

/// What a function or a new node must know of the cluster to reach it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClusterDetails {
    pub name: String,
    pub arn: String,
    pub endpoint: String,
    /// A PEM bundle, in base64.
    pub certificate_authority: String,
    pub version: String,
    pub service_cidr: Option<String>,
    pub ipv6: bool,
}

impl ClusterDetails {
    /// With fields about as long as EKS's own.
    pub fn typical() -> Self {
        let (endpoint, certificate_authority) = ("x".repeat(70), "x".repeat(1500));
        Self { endpoint, certificate_authority, service_cidr: Some(String::new()), ..Self::default() }
    }
}

pub fn digest(value: &impl Serialize) -> u64 {
    let mut value = serde_json::json!(value);
    value.sort_all_objects();
    Sha256::digest(value.to_string()).iter().take(8).fold(0, |hash, byte| hash << 8 | u64::from(*byte))
}
