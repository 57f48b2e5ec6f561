//! Decisions are taken on the simulated cluster. Objects are written in YAML's flow style.

mod blockers;
mod budgets;
mod buffers;
mod consolidation;
mod deletion_costs;
mod devices;
mod drift;
mod moves;
mod obstacles;
mod payback;
mod properties;
mod reboots;
mod repair;
mod replicas;
mod safety;
mod scene;
mod static_pools;
mod workloads;

use jiff::SignedDuration;

use self::scene::{ANY_NUMBER, Scene, begun};
use super::*;

const HOUR: SignedDuration = SignedDuration::from_hours(1);
const PROTECTED: &str = "metadata: {annotations: {karpenter.sh/do-not-disrupt: 'true'}}";
const DAEMON: &str = "ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: agent, uid: agent}]";
const TERMINATING: &str = "deletionTimestamp: '2027-01-15T08:00:00Z'";
