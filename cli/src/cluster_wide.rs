//! What `plan` and `status` say of the whole cluster: its limits, its commitments, the account's quotas and the warm
//! nodes.

use std::io::{self, Write};

use jiff::Timestamp;
use joiner_core::api::NodePool;
use joiner_core::commitments::Kind;
use joiner_core::config::Config;
use joiner_core::limits::{self, Limit};
use joiner_core::records::Record;
use joiner_core::snapshot::Snapshot;
use joiner_core::warm::{WarmInstance, WarmInstances, WarmSettings};
use joiner_core::{catalog, keys, schedule};
use joiner_planner::{Market, PlannedNode, Usage};
use serde::Serialize;

use crate::output::{self, HOURS_A_MONTH, counted, rounded};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ClusterWide {
    cluster_limits: Vec<LimitUse>,
    commitments: Vec<CommitmentUse>,
    /// The on-demand price of what the commitments cover.
    pub covered_per_hour: f64,
    vcpu_quotas: Vec<QuotaUse>,
    warm_nodes: Vec<Warm>,
}

#[derive(Serialize)]
struct LimitUse {
    name: &'static str,
    limit: f64,
    used: f64,
    #[serde(skip)]
    shown: String,
}

/// In dollars an hour for a Savings Plan, and in instances for Reserved Instances.
#[derive(Serialize)]
struct CommitmentUse {
    id: String,
    kind: Kind,
    share: f64,
    used: f64,
}

#[derive(Serialize)]
struct QuotaUse {
    name: String,
    limit: u32,
    used: u32,
    warning: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Warm {
    node_pool: String,
    wanted: usize,
    /// For the volumes of as many as are wanted.
    price_per_hour: f64,
    instances: Vec<WarmInstance>,
}

impl ClusterWide {
    /// Once the new nodes run.
    pub(crate) fn of(snapshot: &Snapshot, market: &Market, new: &[PlannedNode], now: Timestamp) -> Self {
        let is_needed = !snapshot.limits.amounts.is_empty() || !snapshot.commitments.all.is_empty();
        let Usage { limits, coverage } =
            if is_needed { Usage::of(snapshot, market, new, now) } else { Usage::default() };
        let limit_use = |((limit, all), used): ((&Limit, &i64), &i64)| LimitUse {
            name: limit.name(),
            limit: limit.number(*all),
            used: limit.number(*used),
            shown: format!("{} {}/{}", limit.name(), limit.show(*used), limit.show(*all)),
        };
        let commitments = snapshot.commitments.all.iter().zip(coverage.left).map(|(it, left)| CommitmentUse {
            id: it.id.clone(),
            kind: it.kind,
            share: rounded(it.amount),
            used: rounded(it.amount - left),
        });
        let quotas = snapshot.account.quotas_in_force(now).filter(|(_, it)| it.used > 0);
        let quotas = quotas.map(|(name, it)| QuotaUse {
            name: name.into(),
            limit: it.limit,
            used: it.used,
            warning: it.warning(name),
        });
        Self {
            cluster_limits: snapshot.limits.amounts.iter().zip(limits.values()).map(limit_use).collect(),
            commitments: commitments.collect(),
            covered_per_hour: rounded(coverage.covered),
            vcpu_quotas: quotas.collect(),
            warm_nodes: snapshot.pools.iter().filter_map(|pool| Warm::of(pool, snapshot)).collect(),
        }
    }

    /// Each part follows an empty line.
    pub(crate) fn print(&self, out: &mut impl Write) -> io::Result<()> {
        if !self.commitments.is_empty() {
            writeln!(out)?;
            output::table(
                out,
                ["COMMITMENT", "KIND", "CLUSTER'S SHARE", "USED", "USED %"],
                2,
                self.commitments.iter().map(CommitmentUse::row),
            )?;
            writeln!(
                out,
                "They cover ${:.4} an hour of on-demand prices, which is not charged.",
                self.covered_per_hour
            )?;
        }
        if !self.cluster_limits.is_empty() {
            let all = Vec::from_iter(self.cluster_limits.iter().map(|it| it.shown.as_str()));
            writeln!(out, "\nThe cluster's limits: {}.", all.join(", "))?;
        }
        for warning in self.vcpu_quotas.iter().filter_map(|it| it.warning.as_ref()) {
            writeln!(out, "\n{warning}.")?;
        }
        for Warm { node_pool, wanted, price_per_hour, instances } in &self.warm_nodes {
            let (ready, month) = (instances.iter().filter(|it| it.ready).count(), price_per_hour * HOURS_A_MONTH);
            let (wanted, preparing) = (counted(*wanted, "warm node"), instances.len() - ready);
            writeln!(
                out,
                "\n{node_pool} keeps {wanted}, for ${month:.2} a month in volumes: {ready} ready, {preparing} being prepared."
            )?;
        }
        Ok(())
    }
}

impl CommitmentUse {
    fn row(&self) -> [String; 5] {
        let kind = match self.kind {
            Kind::ZonalReservedInstances => "zonal Reserved Instances",
            Kind::RegionalReservedInstances => "regional Reserved Instances",
            Kind::Ec2InstanceSavingsPlan => "EC2 Instance Savings Plan",
            Kind::ComputeSavingsPlan => "Compute Savings Plan",
        };
        let show =
            |amount: f64| if self.kind.is_savings_plan() { format!("${amount:.4}") } else { format!("{amount:.2}") };
        let percent = format!("{:.0}%", 100.0 * self.used / self.share.max(f64::MIN_POSITIVE));
        [self.id.clone(), kind.into(), show(self.share), show(self.used), percent]
    }
}

impl Warm {
    fn of(pool: &NodePool, snapshot: &Snapshot) -> Option<Self> {
        let (wanted, mut listed) =
            (WarmSettings::of(pool).unwrap_or_default().nodes, WarmInstances::read(pool).unwrap_or_default());
        let is_started =
            |id: &str| snapshot.claims.iter().any(|claim| claim.annotation(keys::WARM_INSTANCE) == Some(id));
        listed.instances.retain(|it| !is_started(&it.id));
        let class = snapshot.classes.iter().find(|it| it.name() == pool.spec.template.spec.node_class_ref.name);
        (wanted > 0 || !listed.instances.is_empty()).then(|| Self {
            node_pool: pool.name().into(),
            wanted,
            price_per_hour: rounded(wanted as f64 * class.map_or(0.0, |class| class.volumes_price())),
            instances: listed.instances,
        })
    }
}

/// On what a user has written and Joiner cannot follow.
pub(crate) fn notes(snapshot: &Snapshot, config: &Config, now: Timestamp) -> Vec<String> {
    let mut notes = Vec::new();
    let unreadable =
        |fault| format!("nothing is launched while the ConfigMap {} cannot be read: {fault}", limits::CONFIG_MAP);
    notes.extend(snapshot.limits.fault.as_ref().map(unreadable));
    notes.extend(
        snapshot.commitments.doubt.as_ref().map(|doubt| format!("no pod is evicted for a saving while {doubt}")),
    );
    for class in &snapshot.classes {
        notes.extend(
            catalog::VolumeRange::of(class).err().map(|fault| format!("EC2NodeClass {:?}: {fault}", class.name())),
        );
    }
    for pool in &snapshot.pools {
        let warm = WarmSettings::of(pool).and_then(|it| match it.nodes > 0 && !config.warm_nodes {
            true => Err("it gets no warm nodes while the stack's WarmNodes parameter is off".into()),
            false => Ok(()),
        });
        let faults = [schedule::time_zone(pool).err().or(schedule::min_nodes(pool, now).err()), warm.err()];
        notes.extend(faults.into_iter().flatten().map(|fault| format!("NodePool {:?}: {fault}", pool.name())));
    }
    notes
}
