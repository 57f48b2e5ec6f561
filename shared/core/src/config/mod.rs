//! The stack's settings that bear on decisions.
//!
//! The functions read them from their environment, and the CLI from a ConfigMap with the same names and values.

mod scheduler;

use std::collections::BTreeMap;

use jiff::SignedDuration;

pub use self::scheduler::SchedulerConfig;
use crate::api::syntax::is_object_name;
use crate::api::{ClassKind, EC2NodeClass};
use crate::catalog::{CatalogSettings, PriceList};
use crate::timeouts::Timeouts;

const DEFAULT_IDLE: SignedDuration = SignedDuration::from_secs(1);
const LONGEST_BATCH_SECONDS: f64 = 600.0;

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub ignore_preferences: bool,
    pub relax_min_values: bool,
    pub batch: BatchWindow,
    pub catalog: CatalogSettings,
    pub timeouts: Timeouts,
    pub gates: Gates,
    pub reserved_capacity: bool,
    pub node_overlay: bool,
    pub capacity_buffer: bool,
    pub node_class_cel: bool,
    pub ignore_dra_requests: bool,
    pub scheduler: SchedulerConfig,
    pub zonal_shift: bool,
    pub warm_nodes: bool,
    /// Whether the account's vCPU quotas are read, and planned by.
    pub service_quotas: bool,
    /// Neither the Pricing API nor IAM can be reached.
    pub isolated_vpc: bool,
    /// The name of Karpenter's lease.
    pub leader_election_name: String,
    /// See [`Self::class_kind`].
    pub serves_own_kind: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            ignore_preferences: false,
            relax_min_values: false,
            batch: BatchWindow::default(),
            catalog: CatalogSettings::default(),
            timeouts: Timeouts::default(),
            gates: Gates::default(),
            reserved_capacity: true,
            node_overlay: false,
            capacity_buffer: false,
            node_class_cel: false,
            ignore_dra_requests: true,
            scheduler: SchedulerConfig::default(),
            zonal_shift: false,
            warm_nodes: false,
            service_quotas: true,
            isolated_vpc: false,
            leader_election_name: "karpenter-leader-election".into(),
            serves_own_kind: false,
        }
    }
}

/// Karpenter's feature gates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gates {
    pub node_repair: bool,
    pub reboot_for_repair: bool,
    pub pod_deletion_costs: bool,
    pub spot_to_spot: bool,
    pub static_capacity: bool,
}

impl Default for Gates {
    fn default() -> Self {
        Self {
            node_repair: false,
            reboot_for_repair: false,
            pod_deletion_costs: false,
            spot_to_spot: true,
            static_capacity: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Write nothing but Joiner's own ConfigMaps and lease.
    Observe,
    Active,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{name} must be {wanted}, not {text:?}")]
pub struct InvalidSetting {
    name: &'static str,
    wanted: String,
    text: String,
}

impl Config {
    /// A setting that is missing or blank keeps its default.
    pub fn read(variable: impl Fn(&str) -> Option<String>) -> Result<Self, InvalidSetting> {
        let mut config = Self::default();
        for (name, mut field) in config.fields() {
            let Some(text) = variable(name).map(|text| text.trim().to_owned()).filter(|text| !text.is_empty()) else {
                continue;
            };
            field.set(&text).ok_or_else(|| InvalidSetting { name, wanted: field.wanted(&text), text })?;
        }
        Ok(config)
    }

    /// Every setting, as [`Self::read`] takes it.
    pub fn variables(&self) -> BTreeMap<String, String> {
        self.clone().fields().into_iter().map(|(name, field)| (name.to_owned(), field.text())).collect()
    }

    /// Removes from a class what may not be bought through it. Drift judges by the stored class, so that turning the
    /// gate off replaces no reserved node.
    pub fn narrow(&self, class: &mut EC2NodeClass) {
        if !self.reserved_capacity {
            class.status.capacity_reservations.clear();
        }
    }

    pub fn class_kind(&self) -> ClassKind {
        if self.serves_own_kind { ClassKind::JOINER } else { ClassKind::KARPENTER }
    }

    /// Whether on-demand prices come from AWS in this region.
    pub fn reads_price_list(&self, region: &str) -> bool {
        !self.isolated_vpc && PriceList::of(region).is_some()
    }

    fn fields(&mut self) -> [(&'static str, Field<'_>); 26] {
        let switch = |value| Field::Choice(value, ["off", "on"]);
        let kinds = [ClassKind::KARPENTER.kind, ClassKind::JOINER.kind];
        [
            ("PREFERENCE_POLICY", Field::Choice(&mut self.ignore_preferences, ["Respect", "Ignore"])),
            ("MIN_VALUES_POLICY", Field::Choice(&mut self.relax_min_values, ["Strict", "BestEffort"])),
            ("BATCH_IDLE_SECONDS", Field::Pause(&mut self.batch.idle)),
            ("BATCH_MAX_SECONDS", Field::Pause(&mut self.batch.longest)),
            ("VM_MEMORY_OVERHEAD_PERCENT", Field::Fraction(&mut self.catalog.vm_memory_overhead)),
            ("RESERVED_ENIS", Field::Count(&mut self.catalog.reserved_interfaces)),
            ("RESERVED_CAPACITY", switch(&mut self.reserved_capacity)),
            ("LAUNCH_TIMEOUT_SECONDS", Field::Timeout(&mut self.timeouts.launch)),
            ("REGISTRATION_TIMEOUT_SECONDS", Field::Timeout(&mut self.timeouts.registration)),
            ("INITIALIZATION_TIMEOUT_SECONDS", Field::Timeout(&mut self.timeouts.initialization)),
            ("NODE_REPAIR", switch(&mut self.gates.node_repair)),
            ("SPOT_TO_SPOT_CONSOLIDATION", switch(&mut self.gates.spot_to_spot)),
            ("STATIC_CAPACITY", switch(&mut self.gates.static_capacity)),
            ("NODE_OVERLAY", switch(&mut self.node_overlay)),
            ("REBOOT_FOR_REPAIR", switch(&mut self.gates.reboot_for_repair)),
            ("POD_DELETION_COST_MANAGEMENT", switch(&mut self.gates.pod_deletion_costs)),
            ("CAPACITY_BUFFER", switch(&mut self.capacity_buffer)),
            ("NODE_CLASS_CEL", switch(&mut self.node_class_cel)),
            ("IGNORE_DRA_REQUESTS", switch(&mut self.ignore_dra_requests)),
            ("SCHEDULER_CONFIG", Field::Scheduler(&mut self.scheduler)),
            ("ENABLE_ZONAL_SHIFT", switch(&mut self.zonal_shift)),
            ("WARM_NODES", switch(&mut self.warm_nodes)),
            ("SERVICE_QUOTAS", switch(&mut self.service_quotas)),
            ("ISOLATED_VPC", switch(&mut self.isolated_vpc)),
            ("LEADER_ELECTION_NAME", Field::Name(&mut self.leader_election_name)),
            ("NODE_CLASS_KIND", Field::Choice(&mut self.serves_own_kind, kinds)),
        ]
    }
}

/// A setting's place, and how it is spelled.
enum Field<'a> {
    /// With the words for false and for true.
    Choice(&'a mut bool, [&'static str; 2]),
    Pause(&'a mut SignedDuration),
    Timeout(&'a mut SignedDuration),
    Fraction(&'a mut f64),
    Count(&'a mut u32),
    Name(&'a mut String),
    Scheduler(&'a mut SchedulerConfig),
}

impl Field<'_> {
    fn set(&mut self, text: &str) -> Option<()> {
        match self {
            Self::Choice(value, words) => **value = words.iter().position(|it| it.eq_ignore_ascii_case(text))? == 1,
            Self::Pause(value) => {
                let seconds = text.parse().ok().filter(|it| (0.0..=LONGEST_BATCH_SECONDS).contains(it))?;
                **value = SignedDuration::from_secs_f64(seconds);
            }
            Self::Timeout(value) => {
                **value = SignedDuration::from_secs(text.parse::<u32>().ok().filter(|it| *it > 0)?.into());
            }
            Self::Fraction(value) => **value = text.parse().ok().filter(|it| (0.0..1.0).contains(it))?,
            Self::Count(value) => **value = text.parse().ok()?,
            Self::Name(value) => **value = is_object_name(text).then(|| text.to_owned())?,
            Self::Scheduler(value) => **value = SchedulerConfig::parse(text).ok()?,
        }
        Some(())
    }

    fn wanted(&self, refused: &str) -> String {
        match self {
            Self::Choice(_, [no, yes]) => format!("{yes} or {no}"),
            Self::Pause(_) => format!("a number of seconds from 0 to {LONGEST_BATCH_SECONDS}"),
            Self::Timeout(_) => "a whole number of seconds above zero".into(),
            Self::Fraction(_) => "a fraction below 1, such as 0.075 for 7.5%".into(),
            Self::Count(_) => "a whole number".into(),
            Self::Name(_) => "the name of a Kubernetes object".into(),
            Self::Scheduler(_) => {
                format!("a valid configuration ({})", SchedulerConfig::parse(refused).err().unwrap_or_default())
            }
        }
    }

    fn text(&self) -> String {
        match self {
            Self::Choice(value, words) => words[usize::from(**value)].into(),
            Self::Pause(value) | Self::Timeout(value) => value.as_secs_f64().to_string(),
            Self::Fraction(value) => value.to_string(),
            Self::Count(value) => value.to_string(),
            Self::Name(value) => value.to_string(),
            Self::Scheduler(value) => value.text(),
        }
    }
}

/// Karpenter's two batch durations, from which every wait here follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchWindow {
    pub idle: SignedDuration,
    pub longest: SignedDuration,
}

impl Default for BatchWindow {
    fn default() -> Self {
        Self { idle: DEFAULT_IDLE, longest: SignedDuration::from_secs(10) }
    }
}

impl BatchWindow {
    /// The wait for pods whose owner has no replica count. Kubernetes stamps objects in whole seconds, so a pod may be
    /// younger than it seems.
    pub fn quiet(self) -> SignedDuration {
        self.idle + SignedDuration::from_millis(500)
    }

    /// The wait for the next objects of a large manifest.
    pub fn lull(self) -> SignedDuration {
        self.idle + SignedDuration::from_secs(2)
    }

    /// A gap this long ends a burst of pods, whatever their owners promise.
    pub fn stall(self) -> SignedDuration {
        self.idle + SignedDuration::from_secs(4)
    }

    /// The longest wait in a large burst, while whole Deployments are still to come. kube-controller-manager makes 20
    /// pods a second, and ten seconds of them are too few kinds to mix well.
    pub fn for_large_burst(self) -> SignedDuration {
        self.longest * 6
    }

    /// A user who sets a longer idle time expects pods that nothing announces, so even a lone pod waits.
    pub fn always_waits(self) -> bool {
        self.idle > DEFAULT_IDLE
    }
}

#[cfg(test)]
mod tests;
