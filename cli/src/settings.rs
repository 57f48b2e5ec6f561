//! The flags that stand for the stack's parameters.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use joiner_core::config::Config;

const GATES: [(&str, &str); 10] = [
    ("CapacityBuffer", "CAPACITY_BUFFER"),
    ("NodeClassCEL", "NODE_CLASS_CEL"),
    ("NodeOverlay", "NODE_OVERLAY"),
    ("NodeRepair", "NODE_REPAIR"),
    ("PodDeletionCostManagement", "POD_DELETION_COST_MANAGEMENT"),
    ("RebootForRepair", "REBOOT_FOR_REPAIR"),
    ("ReservedCapacity", "RESERVED_CAPACITY"),
    ("SpotToSpotConsolidation", "SPOT_TO_SPOT_CONSOLIDATION"),
    ("StaticCapacity", "STATIC_CAPACITY"),
    ("WarmNodes", "WARM_NODES"),
];

/// A variable of the functions, and its value.
type Setting = (&'static str, String);

#[derive(clap::Args)]
#[command(next_help_heading = "Settings (each defaults to the cluster's, or else to the stack's default)")]
pub(crate) struct SettingOptions {
    /// Whether pods' preferred affinities and ScheduleAnyway spreads shape the plan
    #[arg(long, value_name = "POLICY", value_enum, ignore_case = true)]
    preference_policy: Option<PreferencePolicy>,
    /// Whether a node may launch with fewer choices than its pool's minValues
    #[arg(long, value_name = "POLICY", value_enum, ignore_case = true)]
    min_values_policy: Option<MinValuesPolicy>,
    /// The share of an instance's memory that the kubelet never sees, such as 0.075
    #[arg(long, value_name = "FRACTION", value_parser = |text: &str| checked("VM_MEMORY_OVERHEAD_PERCENT", text))]
    vm_memory_overhead_percent: Option<Setting>,
    /// How many of a node's network interfaces carry no pods
    #[arg(long, value_name = "COUNT", value_parser = |text: &str| checked("RESERVED_ENIS", text))]
    reserved_enis: Option<Setting>,
    /// Whether pods with resource claims get no node: on or off
    #[arg(long, value_name = "SWITCH", value_parser = |text: &str| checked("IGNORE_DRA_REQUESTS", text))]
    ignore_dra_requests: Option<Setting>,
    /// kube-scheduler's default spread constraints, as the YAML or JSON of the parameter SchedulerConfig
    #[arg(long, value_name = "TEXT", value_parser = |text: &str| checked("SCHEDULER_CONFIG", text))]
    scheduler_config: Option<Setting>,
    /// Feature gates to turn on, or off as in ReservedCapacity=false
    ///
    /// They are CapacityBuffer, NodeClassCEL, NodeOverlay, NodeRepair, PodDeletionCostManagement, RebootForRepair,
    /// ReservedCapacity, SpotToSpotConsolidation, StaticCapacity and WarmNodes.
    #[arg(long, value_name = "GATE,...", value_delimiter = ',', value_parser = gate)]
    feature_gates: Vec<Setting>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum PreferencePolicy {
    Respect,
    Ignore,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum MinValuesPolicy {
    Strict,
    #[value(alias = "BestEffort")]
    BestEffort,
}

impl SettingOptions {
    /// Lays the flags over what a cluster has published.
    pub(crate) fn over(&self, mut variables: BTreeMap<String, String>) -> Result<Config> {
        let policies = [
            self.preference_policy.map(|policy| ("PREFERENCE_POLICY", format!("{policy:?}"))),
            self.min_values_policy.map(|policy| ("MIN_VALUES_POLICY", format!("{policy:?}"))),
        ];
        let others =
            [&self.vm_memory_overhead_percent, &self.reserved_enis, &self.ignore_dra_requests, &self.scheduler_config];
        let single = policies.iter().chain(others).flatten();
        variables.extend(single.chain(&self.feature_gates).map(|(name, value)| ((*name).to_owned(), value.clone())));
        Config::read(|name| variables.get(name).cloned()).context("reading the ConfigMap joiner-settings")
    }
}

fn checked(name: &'static str, text: &str) -> Result<Setting, String> {
    Config::read(|asked| (asked == name).then(|| text.to_owned())).map_err(|error| error.to_string())?;
    Ok((name, text.to_owned()))
}

/// Takes Karpenter's `Name=true` too, so that its `FEATURE_GATES` can be pasted.
fn gate(text: &str) -> Result<Setting, String> {
    let (name, state) = text.split_once('=').map_or((text.trim(), "on"), |(name, state)| (name.trim(), state.trim()));
    let state = match state.to_ascii_lowercase().as_str() {
        "on" | "true" => "on",
        "off" | "false" => "off",
        _ => return Err(format!("{name} must be true or false")),
    };
    match GATES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
        Some((_, variable)) => Ok((variable, state.into())),
        None => Err(format!("the gates that Joiner supports are {}", GATES.map(|(known, _)| known).join(", "))),
    }
}
