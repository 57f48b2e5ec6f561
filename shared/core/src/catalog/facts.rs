//! What Joiner keeps of EC2's description of an instance type.

use serde::{Deserialize, Serialize};

use crate::api::is_default;

/// One instance type, before any node class is applied. Zero or empty means that EC2 reports nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TypeFacts {
    pub name: String,
    /// In Kubernetes' spelling: `amd64` or `arm64`.
    pub architecture: String,
    pub vcpus: u32,
    pub memory_mib: u32,
    pub cpu_manufacturer: String,
    pub clock_mhz: u32,
    pub hypervisor: String,
    #[serde(skip_serializing_if = "is_default")]
    pub bare_metal: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub burstable: bool,
    pub on_demand: bool,
    pub spot: bool,
    pub enclaves: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub nested_virtualization: bool,
    /// Every type can join the other kinds of placement group.
    #[serde(skip_serializing_if = "is_default")]
    pub no_cluster_placement: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub local_storage_gb: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub local_nvme: bool,
    /// Only for types that are EBS-optimised by default.
    pub ebs_mbps: u32,
    /// The most EBS volumes that it takes, the root volume among them.
    pub ebs_attachments: u32,
    /// Whether further network interfaces use up those attachments too.
    #[serde(skip_serializing_if = "is_default")]
    pub shares_attachments: bool,
    pub network: NetworkFacts,
    #[serde(skip_serializing_if = "is_default")]
    pub gpus: Vec<GpuFacts>,
    #[serde(skip_serializing_if = "is_default")]
    pub neurons: Vec<AcceleratorFacts>,
    #[serde(skip_serializing_if = "is_default")]
    pub accelerators: Vec<AcceleratorFacts>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NetworkFacts {
    /// The most interfaces that each network card takes, by card index.
    pub card_interfaces: Vec<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub default_card: u32,
    pub ipv4_per_interface: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub efa_interfaces: u32,
    /// Summed over the cards.
    pub baseline_mbps: u32,
    /// EC2's own description, such as `Up to 10 Gigabit` or `Moderate`.
    pub performance: String,
    pub encrypts_in_transit: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GpuFacts {
    pub name: String,
    pub manufacturer: String,
    /// Whole GPUs, so 0 on a type that gets a slice of one.
    pub count: u32,
    /// GPUs that the operating system sees.
    pub logical_count: u32,
    pub memory_mib: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AcceleratorFacts {
    pub name: String,
    pub manufacturer: String,
    pub count: u32,
    /// Per device.
    pub cores: u32,
}

impl TypeFacts {
    pub(super) fn family(&self) -> &str {
        self.name.split_once('.').map_or(&self.name, |(family, _)| family)
    }

    pub(super) fn size(&self) -> &str {
        self.name.split_once('.').map_or("", |(_, size)| size)
    }

    /// The family's leading letters and the digits after them: `inf2` is (`inf`, `2`), `u-6tb1` is (`u`, `1`).
    pub(super) fn category_and_generation(&self) -> (&str, &str) {
        let (category, rest) = split_while(self.family(), char::is_ascii_alphabetic);
        let after_terabytes = rest.strip_prefix('-').and_then(|rest| rest.split_once("tb")).map(|(_, rest)| rest);
        (category, split_while(after_terabytes.unwrap_or(rest), char::is_ascii_digit).0)
    }

    /// Whether its one vCPU is a fraction of a core, with no credits to buy the rest. Pods there would not get the CPU
    /// that they request.
    pub(super) fn has_partial_cpu(&self) -> bool {
        matches!(self.name.as_str(), "m1.small" | "t1.micro")
    }

    /// Bare metal has no hypervisor, but runs on Nitro cards.
    pub(super) fn is_nitro(&self) -> bool {
        self.hypervisor == "nitro" || self.bare_metal
    }
}

impl NetworkFacts {
    pub(super) fn default_card_interfaces(&self) -> u32 {
        self.card_interfaces.get(self.default_card as usize).copied().unwrap_or(0)
    }

    /// The baseline, where AWS publishes a figure. Cards can share one link, so their sum may exceed that figure.
    pub(super) fn bandwidth_mbps(&self) -> Option<u32> {
        let speed = self.performance.strip_suffix(" Gigabit")?.trim_start_matches("Up to ");
        // A type with several links is described as `4x 100 Gigabit`.
        let (links, each) = speed.split_once('x').unwrap_or(("1", speed));
        let gigabits = links.trim().parse::<f64>().ok()? * each.trim().parse::<f64>().ok()?;
        Some(self.baseline_mbps.min((gigabits * 1000.0).round() as u32)).filter(|mbps| *mbps > 0)
    }
}

impl GpuFacts {
    pub(super) fn is_fractional(&self) -> bool {
        self.count == 0 && self.logical_count > 0
    }

    /// What the device plugin will advertise.
    pub(super) fn devices(&self) -> u32 {
        if self.is_fractional() { self.logical_count } else { self.count }
    }
}

fn split_while(text: &str, keep: fn(&char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !keep(&c)).unwrap_or(text.len()))
}
