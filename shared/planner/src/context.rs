//! The inputs that stay the same throughout a plan.

use joiner_core::snapshot::Snapshot;

use crate::cluster_state::ClusterState;
use crate::daemons::Daemon;
use crate::dimensions::Dimensions;
use crate::pod_sets::PodSets;
use crate::settings::Settings;
use crate::shapes::Shape;
use crate::supply::Supply;

#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub snapshot: &'a Snapshot,
    pub settings: &'a Settings,
    pub cluster: &'a ClusterState<'a>,
    pub daemons: &'a [Daemon<'a>],
    pub dimensions: &'a Dimensions<'a>,
    pub shapes: &'a [Shape<'a>],
    pub sets: &'a PodSets<'a>,
    pub supply: &'a Supply<'a>,
}
