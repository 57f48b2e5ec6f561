//! Keeps a plan within the account's vCPU quotas.

use std::collections::BTreeMap;

use joiner_core::api::ClassKind;
use joiner_core::catalog::quota_name;
use joiner_core::labels;
use joiner_core::snapshot::Snapshot;

use crate::cluster_state::ClusterState;
use crate::plan::Plan;
use crate::settings::Settings;

/// By quota, the vCPUs that are left. EC2 counts a leaving node until it is gone.
pub(crate) fn left<'a>(snapshot: &'a Snapshot, cluster: &ClusterState) -> BTreeMap<&'a str, i64> {
    let quotas = snapshot.account.quotas_in_force(cluster.now);
    let mut left: BTreeMap<_, _> =
        quotas.map(|(name, it)| (name, i64::from(it.limit) - i64::from(it.used_by_others))).collect();
    if left.is_empty() {
        return left;
    }
    let own =
        cluster.hosts.iter().chain(&cluster.draining).filter(|host| host.label(ClassKind::served().key).is_some());
    for host in own.filter(|host| host.counts_against_limits()) {
        let capacity_type = host.label(labels::CAPACITY_TYPE).and_then(|it| it.parse().ok());
        let name = capacity_type.zip(host.label(labels::INSTANCE_TYPE)).map(|(market, name)| quota_name(market, name));
        if let Some(left) = name.and_then(|name| left.get_mut(name.as_str())) {
            *left -= host.cpus();
        }
    }
    left
}

/// Every node would be charged to a quota, which slows the planner, so they count only for a plan that exceeds one.
pub(crate) fn within(
    snapshot: &Snapshot,
    cluster: &ClusterState,
    settings: &Settings,
    planner: impl Fn(&Settings) -> Plan,
) -> Plan {
    let plan = planner(settings);
    if plan.nodes.is_empty() {
        return plan;
    }
    let mut left = left(snapshot, cluster);
    let exceeds = plan.nodes.iter().filter(|node| node.options.reservation.is_none()).any(|node| {
        left.get_mut(quota_name(node.capacity_type, &node.instance_type).as_str()).is_some_and(|left| {
            *left -= node.vcpus;
            *left < 0
        })
    });
    if exceeds { planner(&Settings { keeps_to_vcpu_quotas: true, ..settings.clone() }) } else { plan }
}
