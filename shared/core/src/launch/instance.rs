//! An EC2 instance, cut down to what decisions need.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

/// An instance as EC2 describes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    pub id: String,
    pub instance_type: String,
    pub zone: String,
    pub image_id: String,
    pub state: InstanceState,
    pub launched_at: Option<Timestamp>,
    pub tags: BTreeMap<String, String>,
    pub placement: InstancePlacement,
}

/// Where an instance runs, and what it was given from its node class's selectors.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InstancePlacement {
    pub subnet: Option<String>,
    pub security_groups: BTreeSet<String>,
    pub reservation: Option<String>,
    pub partition: Option<i32>,
    pub is_spot: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstanceState {
    Pending,
    Running,
    Stopping,
    Stopped,
    ShuttingDown,
    Terminated,
    Unknown,
}

impl Instance {
    pub fn provider_id(&self) -> String {
        crate::api::provider_id(&self.zone, &self.id)
    }

    /// Whether it has been terminated or is on its way there.
    pub fn is_ending(&self) -> bool {
        matches!(self.state, InstanceState::ShuttingDown | InstanceState::Terminated)
    }
}
