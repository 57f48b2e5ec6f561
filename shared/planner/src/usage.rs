//! How much the cluster's nodes use of its limits and its commitments.

use std::collections::BTreeMap;

use jiff::Timestamp;
use joiner_core::commitments::Coverage;
use joiner_core::limits::Limit;
use joiner_core::snapshot::Snapshot;

use crate::cluster_state::ClusterState;
use crate::hosts::Host;
use crate::market::Market;
use crate::plan::PlannedNode;
use crate::settings::Settings;
use crate::{commitments, quotas};

#[derive(Default)]
pub struct Usage {
    /// For each limit that is set.
    pub limits: BTreeMap<Limit, i64>,
    pub coverage: Coverage,
}

impl Usage {
    /// Once the new nodes run as they were planned.
    pub fn of(snapshot: &Snapshot, market: &Market, new: &[PlannedNode], now: Timestamp) -> Self {
        let mut hosts = ClusterState::new(snapshot, market, &Settings::default(), now).hosts;
        hosts.extend(
            new.iter().filter_map(|node| Some(Host::from_requirements(&node.to_claim(snapshot), market)?.as_planned())),
        );
        Self {
            limits: snapshot.limits.amounts.keys().map(|it| (*it, quotas::used_of(*it, &hosts, market))).collect(),
            coverage: commitments::coverage(&snapshot.commitments, market, &hosts, []),
        }
    }
}
