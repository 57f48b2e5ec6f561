//! Reads the account's commitments and vCPU quotas when they are due, and warns of what a user must mend.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use joiner_core::account::{Account, VcpuQuota};
use joiner_core::api::{Event, NodePool};
use joiner_core::catalog::{CapacityType, Catalog, quota_name};
use joiner_core::commitments::Inventory;
use joiner_core::config::Config;
use joiner_core::launch::Instance;
use joiner_core::snapshot::Snapshot;
use joiner_core::{duration, metrics};
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};

use crate::effect::{Job, Level, Reports, Store};
use crate::garbage;

const COMMITMENTS_EVERY: SignedDuration = SignedDuration::from_hours(6);
/// Well within the time for which a plan trusts them. A read that failed is tried again as often.
const QUOTAS_EVERY: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Due {
    pub commitments: bool,
    pub quotas: bool,
}

/// How many of the region's instances run, by their type, their capacity type and whether they are this cluster's.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Census(BTreeMap<(String, CapacityType, bool), u32>);

impl Census {
    pub fn add(&mut self, instance: &Instance, cluster_name: &str) {
        let capacity_type = if instance.placement.is_spot { CapacityType::Spot } else { CapacityType::OnDemand };
        let is_ours = garbage::is_ours(instance, cluster_name);
        *self.0.entry((instance.instance_type.clone(), capacity_type, is_ours)).or_default() += 1;
    }
}

/// In vCPUs, by the quotas' names.
type QuotaLimits = BTreeMap<String, u32>;

/// `None` for what was not due.
#[derive(Default)]
pub struct Answers {
    pub commitments: Option<Result<Inventory, String>>,
    /// With what counts against them.
    pub quotas: Option<Result<(QuotaLimits, Census), String>>,
}

/// `config_maps` are those that users write.
pub fn due(stored: &Account, config_maps: &[ConfigMap], config: &Config, catalog: &Catalog, now: Timestamp) -> Due {
    let mut snapshot = Snapshot::default();
    config_maps.iter().for_each(|it| _ = snapshot.add_config_map(it));
    let has_come = |time: Option<Timestamp>| time.is_none_or(|time| time <= now);
    Due {
        commitments: snapshot.commitments_file.from_account && has_come(stored.commitments_due),
        quotas: config.service_quotas && !config.isolated_vpc && !catalog.is_empty() && has_come(stored.quotas_due),
    }
}

/// A source that fails keeps its last answer. Also returns the account as it is then stored.
pub fn refresh(stored: &Account, answers: Answers, catalog: &Catalog, now: Timestamp) -> (Job, Account) {
    let (mut next, mut reports) = (stored.clone(), Reports::default());
    if let Some(answer) = answers.commitments {
        next.commitments_due =
            Some(duration::after(now, if answer.is_ok() { COMMITMENTS_EVERY } else { QUOTAS_EVERY }));
        match answer {
            Ok(inventory) => next.commitments = Some(inventory),
            Err(error) => reports.log(Level::Error, format!("reading the account's commitments: {error}"), Value::Null),
        }
    }
    if let Some(answer) = answers.quotas {
        next.quotas_due = Some(duration::after(now, QUOTAS_EVERY));
        match answer {
            Ok((limits, census)) => (next.quotas, next.quotas_read) = (quotas(limits, &census, catalog), Some(now)),
            // EC2 still enforces them, and its refusals are handled.
            Err(error) => reports.warn("planning without the account's vCPU quotas", json!({"error": error})),
        }
    }
    let store = (next != *stored).then(|| Store::Account(next.clone().into()));
    (Job { on_success: reports, ..Job::store("store what was read of the account", store) }, next)
}

fn quotas(limits: BTreeMap<String, u32>, census: &Census, catalog: &Catalog) -> BTreeMap<String, VcpuQuota> {
    let unused = limits.into_iter().map(|(name, limit)| (name, VcpuQuota { limit, ..VcpuQuota::default() }));
    let mut quotas: BTreeMap<_, _> = unused.collect();
    for ((instance_type, capacity_type, is_ours), count) in &census.0 {
        if let Some((quota, vcpus)) =
            quotas.get_mut(&quota_name(*capacity_type, instance_type)).zip(catalog.vcpus(instance_type))
        {
            quota.used += vcpus * count;
            quota.used_by_others += if *is_ours { 0 } else { vcpus * count };
        }
    }
    quotas
}

/// For each sweep.
pub fn warnings(account: &Account, config_maps: &[ConfigMap], pools: &[NodePool], now: Timestamp) -> Reports {
    let mut reports = Reports::default();
    for config_map in config_maps {
        let fault =
            Snapshot::default().add_config_map(config_map).map(|fault| format!("Joiner cannot read it: {fault}"));
        reports.reminders.extend(fault.map(|message| Event::warning(config_map, "InvalidConfigMap", message)));
    }
    let nearly_reached = Vec::from_iter(account.quotas_in_force(now).filter_map(|(name, quota)| quota.warning(name)));
    reports.count(metrics::QUOTAS_NEARLY_REACHED, None, nearly_reached.len());
    for pool in pools.iter().filter(|pool| pool.spec.template.spec.node_class_ref.is_ec2()) {
        reports.reminders.extend(nearly_reached.iter().map(|it| Event::warning(pool, "VcpuQuotaNearlyReached", it)));
    }
    reports
}
