//! What the template tells a function through its environment.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::SignedDuration;
use joiner_cloud::Prometheus;
use joiner_core::config::{Config, Mode};
use joiner_core::function::Function;
use joiner_core::launch::ClusterDetails;
use joiner_core::nodeclass::ClassSettings;

/// The functions that have a queue for wake-ups, such as `PROVISIONER_QUEUE_URL`.
pub(crate) const WOKEN: [Function; 5] =
    [Function::Provisioner, Function::Lifecycle, Function::Housekeeping, Function::Termination, Function::Disruption];

#[derive(Clone, Debug)]
pub struct Settings {
    pub cluster_name: String,
    pub namespace: String,
    pub mode: Mode,
    /// The settings that the CLI follows too.
    pub config: Config,
    /// Whether pods are steered to the nodes that were planned for them.
    pub steers: bool,
    /// Only housekeeping is told, so that the switch redeploys no other function.
    pub has_watcher: bool,
    pub has_journal: bool,
    /// Whether samples are added up in the cluster, for Prometheus.
    pub keeps_totals: bool,
    /// Only disruption is told.
    pub prometheus: Option<Prometheus>,
    pub classes: ClassSettings,
    /// How long garbage collection leaves a new instance alone.
    pub leak_allowance: SignedDuration,
    node_endpoint: Option<String>,
    node_ca_bundle: Option<String>,
    /// By the name of the function that each wakes.
    pub(crate) queues: BTreeMap<&'static str, String>,
    /// Only the interruption function is told.
    pub(crate) interruption_queue: Option<String>,
    pub(crate) dead_letter_queue: Option<String>,
}

impl Settings {
    pub fn read(variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let optional =
            |name: &str| variable(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        let required = |name: &str| optional(name).with_context(|| format!("{name} is not set"));
        let seconds = |name: &str, default: SignedDuration| -> Result<SignedDuration> {
            let Some(text) = optional(name) else { return Ok(default) };
            match text.parse::<u32>() {
                Ok(seconds) if seconds > 0 => Ok(SignedDuration::from_secs(seconds.into())),
                _ => bail!("{name} must be a whole number of seconds above zero, not {text:?}"),
            }
        };
        let switch = |name: &str, default: bool| match optional(name).map(|text| text.to_lowercase()).as_deref() {
            None => Ok(default),
            Some("on") => Ok(true),
            Some("off") => Ok(false),
            Some(other) => bail!("{name} must be on or off, not {other:?}"),
        };
        let checked = |name: &str, is_valid: fn(&str) -> bool, wanted: &str| {
            let text = optional(name);
            ensure!(text.as_deref().is_none_or(is_valid), "{name} must be {wanted}");
            Ok(text)
        };
        let interval = |name: &str| {
            let interval = seconds(name, ClassSettings::SHORTEST_REFRESH)?;
            ensure!(interval >= ClassSettings::SHORTEST_REFRESH, "{name} must be at least 60");
            Ok(interval)
        };
        let queue = |it: Function| Ok((it.name(), required(&format!("{}_QUEUE_URL", it.name().to_uppercase()))?));
        let config = Config::read(&variable)?;
        Ok(Self {
            cluster_name: required("CLUSTER_NAME")?,
            namespace: optional("JOINER_NAMESPACE").unwrap_or_else(|| "joiner".to_owned()),
            mode: match optional("MODE").map(|mode| mode.to_lowercase()).as_deref() {
                None | Some("observe") => Mode::Observe,
                Some("active") => Mode::Active,
                Some(other) => bail!("MODE must be observe or active, not {other:?}"),
            },
            steers: switch("STEERING", true)?,
            has_watcher: switch("WATCHER", false)?,
            has_journal: switch("JOURNAL", true)?,
            keeps_totals: switch("PROMETHEUS", false)?,
            prometheus: Prometheus::of(
                optional("PROMETHEUS_ENDPOINT").as_deref(),
                optional("PROMETHEUS_WORKSPACE").as_deref(),
            )
            .map_err(|cause| anyhow!("PROMETHEUS_WORKSPACE is not valid: {cause}"))?,
            classes: ClassSettings {
                dry_runs: !switch("DISABLE_DRY_RUN", false)?,
                image_refresh: interval("AMI_REFRESH_INTERVAL_SECONDS")?,
                subnet_refresh: interval("SUBNET_REFRESH_INTERVAL_SECONDS")?,
            },
            leak_allowance: seconds("LEAK_ALLOWANCE_SECONDS", SignedDuration::from_mins(5))?,
            node_endpoint: checked("CLUSTER_ENDPOINT", is_endpoint, "a URL such as https://api.example.com")?,
            node_ca_bundle: checked("CLUSTER_CA_BUNDLE", is_base64, "a PEM bundle in base64, on one line")?,
            config,
            queues: WOKEN.map(queue).into_iter().collect::<Result<_>>()?,
            interruption_queue: optional("INTERRUPTION_QUEUE_URL"),
            dead_letter_queue: optional("INTERRUPTION_DEAD_LETTERS_URL"),
        })
    }

    /// Those of an active Joiner that has published these variables. A dry run needs no name of the stack's.
    pub fn for_dry_run(published: &BTreeMap<String, String>) -> Result<Self> {
        Self::read(|name| match name {
            "MODE" => Some("active".into()),
            _ if name == "CLUSTER_NAME" || name.ends_with("_QUEUE_URL") => Some("-".into()),
            _ => published.get(name).cloned(),
        })
    }

    /// The cluster as new nodes are to reach it, which may be through a proxy that the functions do not use.
    pub(crate) fn for_nodes(&self, mut details: ClusterDetails) -> ClusterDetails {
        details.endpoint = self.node_endpoint.clone().unwrap_or(details.endpoint);
        details.certificate_authority = self.node_ca_bundle.clone().unwrap_or(details.certificate_authority);
        details
    }
}

fn is_endpoint(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._:/[]".contains(c);
    text.strip_prefix("https://").is_some_and(|rest| !rest.is_empty() && rest.chars().all(is_plain))
}

fn is_base64(text: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_alphanumeric() || "+/".contains(c);
    text.len().is_multiple_of(4) && text.trim_end_matches('=').chars().all(is_digit)
}

#[cfg(test)]
mod tests;
