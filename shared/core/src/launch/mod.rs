//! From a NodeClaim to one instance: what to ask EC2 for, and what its answer means.

mod adoption;
mod answer;
mod ended;
mod fence;
pub mod filter;
#[cfg(test)]
mod fixtures;
mod fleet;
mod instance;
mod launched;
mod line;
mod notices;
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

pub(crate) use adoption::may_be_for;
pub use adoption::{Adoption, adopt, awaits_adoption};
pub(crate) use answer::is_shortage;
pub use answer::{Failure, FleetAnswer, FleetError, FleetInstance, Pool, Verdict};
pub use ended::EndedInstance;
pub use fence::{fence, is_late};
pub use fleet::{FleetRequest, Market, Override};
pub use instance::{Instance, InstancePlacement, InstanceState};
pub use launched::{Launched, PRICE_ANNOTATION};
pub use line::{Line, Turns};
pub use notices::WaitingPods;
pub use prepare::{Prepared, Refusal, Surroundings, prepare};
pub use record::{Order, RECORD_ANNOTATION, RETRY_DELAY, Record, in_doubt_until};
pub use samples::samples;
pub use select::Rejection;
pub use subnets::FreeAddresses;
pub use template::{Interface, Placement, Template, Volume, check_class};

/// The instance tag that tells a claim from an earlier one of the same name.
pub const CLAIM_UID_TAG: &str = "joiner/nodeclaim-uid";

/// EC2 may leave a new instance out of its answers. AWS advises allowing a few minutes for that.
pub(crate) const VISIBLE_WITHIN: SignedDuration = SignedDuration::from_mins(5);

/// What a function or a new node must know of the cluster to reach it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClusterDetails {
    pub name: String,
    pub endpoint: String,
    /// A PEM bundle, in base64.
    pub certificate_authority: String,
    pub version: String,
    pub service_cidr: Option<String>,
    pub ipv6: bool,
}

impl ClusterDetails {
    /// With fields about as long as EKS's own.
    pub(crate) fn typical() -> Self {
        let (endpoint, certificate_authority) = ("x".repeat(70), "x".repeat(1500));
        Self { endpoint, certificate_authority, service_cidr: Some(String::new()), ..Self::default() }
    }
}

pub(crate) fn digest(value: &impl Serialize) -> u64 {
    let mut value = serde_json::json!(value);
    value.sort_all_objects();
    Sha256::digest(value.to_string()).iter().take(8).fold(0, |hash, byte| hash << 8 | u64::from(*byte))
}
