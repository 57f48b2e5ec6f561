//! What the template tells a function through its environment.

use anyhow::{Context, Result, bail};
use jiff::SignedDuration;
use joiner_core::disruption::Gates;
use joiner_core::lifecycle::Timeouts;
use joiner_core::wake::Function;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Write nothing but Joiner's own ConfigMaps and lease.
    Observe,
    Active,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub cluster_name: String,
    pub namespace: String,
    pub mode: Mode,
    /// Whether pods are nominated to the nodes that were planned for them.
    pub steers: bool,
    pub gates: Gates,
    pub timeouts: Timeouts,
    /// How long garbage collection leaves a new instance alone.
    pub leak_allowance: SignedDuration,
    provisioner_queue: String,
    lifecycle_queue: String,
    housekeeping_queue: String,
    termination_queue: String,
    disruption_queue: String,
}

impl Settings {
    pub(crate) fn read(variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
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
        let mut gates = Gates::default();
        gates.node_repair = switch("NODE_REPAIR", false)?;
        gates.spot_to_spot = switch("SPOT_TO_SPOT_CONSOLIDATION", false)?;
        gates.static_capacity = switch("STATIC_CAPACITY", false)?;
        let defaults = Timeouts::default();
        Ok(Self {
            cluster_name: required("CLUSTER_NAME")?,
            namespace: optional("JOINER_NAMESPACE").unwrap_or_else(|| "joiner".to_owned()),
            mode: match optional("MODE").map(|mode| mode.to_lowercase()).as_deref() {
                None | Some("observe") => Mode::Observe,
                Some("active") => Mode::Active,
                Some(other) => bail!("MODE must be observe or active, not {other:?}"),
            },
            steers: switch("STEERING", true)?,
            gates,
            timeouts: Timeouts {
                launch: seconds("LAUNCH_TIMEOUT_SECONDS", defaults.launch)?,
                registration: seconds("REGISTRATION_TIMEOUT_SECONDS", defaults.registration)?,
                initialization: seconds("INITIALIZATION_TIMEOUT_SECONDS", defaults.initialization)?,
            },
            leak_allowance: seconds("LEAK_ALLOWANCE_SECONDS", SignedDuration::from_mins(5))?,
            provisioner_queue: required("PROVISIONER_QUEUE_URL")?,
            lifecycle_queue: required("LIFECYCLE_QUEUE_URL")?,
            housekeeping_queue: required("HOUSEKEEPING_QUEUE_URL")?,
            termination_queue: required("TERMINATION_QUEUE_URL")?,
            disruption_queue: required("DISRUPTION_QUEUE_URL")?,
        })
    }

    pub(crate) fn queue_url(&self, function: Function) -> Option<&str> {
        match function {
            Function::Watcher | Function::Interruption => None,
            Function::Provisioner => Some(&self.provisioner_queue),
            Function::Lifecycle => Some(&self.lifecycle_queue),
            Function::Housekeeping => Some(&self.housekeeping_queue),
            Function::Termination => Some(&self.termination_queue),
            Function::Disruption => Some(&self.disruption_queue),
        }
    }
}

#[cfg(test)]
mod tests;
