//! Karpenter's `SCHEDULER_CONFIG`: what kube-scheduler is configured with, which no API shows.

use k8s_openapi::api::core::v1::TopologySpreadConstraint;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SchedulerConfig {
    pod_topology_spread: PodTopologySpread,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodTopologySpread {
    default_constraints: Vec<TopologySpreadConstraint>,
}

impl SchedulerConfig {
    /// Takes YAML or JSON. It refuses what kube-scheduler would, and a misspelt field.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let value: serde_json::Value = serde_saphyr::from_str(text).map_err(|_| "it is neither YAML nor JSON")?;
        let mut unknown = None;
        let read = serde_ignored::deserialize(value, |path| _ = unknown.get_or_insert(path.to_string()));
        let config: Self = read.map_err(|error| error.to_string())?;
        if let Some(field) = unknown {
            return Err(format!("the field {field} is unknown"));
        }
        let faults = config.default_spreads().iter().enumerate().filter_map(|(at, it)| Some((at, fault(it)?)));
        let first = faults.map(|(at, fault)| format!("defaultConstraints[{at}] {fault}")).next();
        first.map_or(Ok(config), Err)
    }

    /// The spreads of each pod that has none of its own.
    pub fn default_spreads(&self) -> &[TopologySpreadConstraint] {
        &self.pod_topology_spread.default_constraints
    }

    pub(super) fn text(&self) -> String {
        if self.default_spreads().is_empty() { String::new() } else { serde_json::json!(self).to_string() }
    }
}

fn fault(spread: &TopologySpreadConstraint) -> Option<&'static str> {
    let faults = [
        (spread.max_skew < 1, "needs a maxSkew of at least 1"),
        (spread.topology_key.is_empty(), "needs a topologyKey"),
        (
            !matches!(&*spread.when_unsatisfiable, "DoNotSchedule" | "ScheduleAnyway"),
            "needs whenUnsatisfiable: DoNotSchedule or ScheduleAnyway",
        ),
        (spread.label_selector.is_some(), "cannot have a labelSelector, which each pod's owner and Services give"),
    ];
    faults.into_iter().find_map(|(applies, fault)| applies.then_some(fault))
}
