//! A node's capacity, and how much of it is left for pods.

mod expressions;
mod reservations;

use std::collections::BTreeMap;

pub(crate) use self::expressions::Expressions;
use self::reservations::Reservations;
pub use self::reservations::without_user_data;
pub(crate) use self::reservations::{image_gc_thresholds, reserves_cpus};
use super::{CatalogSettings, TypeFacts, trunking};
use crate::api::{EC2NodeClassSpec, Family};
use crate::quantity::Quantity;
use crate::resources::{self, CPU, EPHEMERAL_STORAGE, MEMORY, PODS, Resources};

const WINDOWS_PODS: u32 = 110;
/// Graviton's firmware keeps this much before the kernel starts.
const ARM_FIRMWARE_MIB: u32 = 64;
const GIB: i64 = 1 << 30;
pub(super) const EFA_ONLY: &str = "efa-only";

/// The parts of a node class that bear on size. Values that do not parse count as unset; validation reports them.
pub(super) struct Sizing<'a> {
    spec: &'a EC2NodeClassSpec,
    settings: &'a CatalogSettings,
    family: Family,
    kubelet: Reservations,
}

impl<'a> Sizing<'a> {
    pub(super) fn new(spec: &'a EC2NodeClassSpec, settings: &'a CatalogSettings) -> Self {
        let family = Family::of(spec);
        Self { spec, settings, family, kubelet: Reservations::of(spec, family) }
    }

    pub(super) fn capacity(&self, facts: &TypeFacts, observed_memory: Option<Quantity>) -> Resources {
        let mut capacity: Resources =
            self.devices(facts).filter(|(_, count)| *count > 0).map(|(name, count)| (name, units(count))).collect();
        capacity.set(CPU, units(facts.vcpus));
        capacity.set(MEMORY, observed_memory.unwrap_or_else(|| self.estimated_memory(facts)));
        capacity.set(PODS, units(self.pods(facts)));
        capacity.set(EPHEMERAL_STORAGE, self.storage(facts));
        capacity
    }

    /// The EBS driver leaves out the volumes and, where they share the limit, the network interfaces that it finds at
    /// start-up. By then the VPC CNI has usually attached a spare interface.
    pub(super) fn volume_slots(&self, facts: &TypeFacts) -> u32 {
        const USUAL_SHARED_LIMIT: u32 = 27;
        // The image's own volumes are attached whether or not the class lists them.
        let mappings = &self.spec.block_device_mappings;
        let is_listed = |device: &str| mappings.iter().any(|mapping| mapping.device_name.as_deref() == Some(device));
        let unlisted = self.family.default_disks().iter().filter(|(device, _)| !is_listed(device)).count();
        let own_volumes = (mappings.len() + unlisted).max(1) as u32;
        match facts.ebs_attachments {
            0 => USUAL_SHARED_LIMIT.saturating_sub(own_volumes + 1),
            most => most.saturating_sub(own_volumes + u32::from(facts.shares_attachments)),
        }
    }

    pub(super) fn allocatable(&self, facts: &TypeFacts, capacity: &Resources) -> Resources {
        // Amazon Linux reserves memory for as many pods as the interfaces could carry, whatever the kubelet's limit.
        let reserves_by_pod_limit = self.family == Family::Bottlerocket || self.family.is_windows();
        let pods = if reserves_by_pod_limit { self.pods(facts) } else { self.pods_in_image_table(facts) };
        let (memory, storage) = (capacity.get(MEMORY), capacity.get(EPHEMERAL_STORAGE));
        let memory_threshold = self.threshold("memory.available", memory).unwrap_or(Quantity::from_mebibytes(100));
        let storage_threshold = self.threshold("nodefs.available", storage).unwrap_or_else(|| share(storage, 10.0));
        let mut allocatable = capacity.clone();
        for (name, default_reserved, threshold) in [
            (CPU, reserved_cpu(facts.vcpus), Quantity::ZERO),
            (MEMORY, Quantity::from_mebibytes(255 + 11 * i64::from(pods)), memory_threshold),
            (EPHEMERAL_STORAGE, Quantity::from_bytes(GIB), storage_threshold),
        ] {
            let set_in = |reserved: &BTreeMap<String, String>| reserved.get(name)?.parse::<Quantity>().ok();
            let kube = set_in(&self.kubelet.kube_reserved).unwrap_or(default_reserved);
            let system = set_in(&self.kubelet.system_reserved).unwrap_or_default();
            allocatable.set(name, capacity.get(name) - kube - system - threshold);
        }
        if let Some(highest) = self.kubelet.cpus.last() {
            // The kubelet does not start if it is to reserve a CPU that the machine lacks.
            if *highest >= facts.vcpus {
                return Resources::new();
            }
            allocatable.set(CPU, units(facts.vcpus - self.kubelet.cpus.len() as u32));
        }
        if self.kubelet.hides_storage {
            allocatable.remove(EPHEMERAL_STORAGE);
        }
        allocatable
    }

    fn estimated_memory(&self, facts: &TypeFacts) -> Quantity {
        let firmware = if facts.architecture == "arm64" { ARM_FIRMWARE_MIB } else { 0 };
        let mib = f64::from(facts.memory_mib.saturating_sub(firmware));
        let by_share = (mib - (mib * self.settings.vm_memory_overhead).ceil()) as i64;
        Quantity::from_mebibytes(by_share.min(facts.memory_mib.saturating_sub(min_overhead_mib(facts)).into()))
    }

    fn pods(&self, facts: &TypeFacts) -> u32 {
        let pods = match self.kubelet.max_pods {
            Some(pods) => pods,
            None if self.family.is_windows() => WINDOWS_PODS,
            None => self.addressable_pods(facts, self.settings.reserved_interfaces),
        };
        match self.kubelet.pods_per_core {
            Some(per_core @ 1..) if self.family != Family::Bottlerocket => {
                pods.min(per_core.saturating_mul(facts.vcpus))
            }
            _ => pods,
        }
    }

    /// Each interface keeps one address for itself, and two pods use the host's network.
    fn addressable_pods(&self, facts: &TypeFacts, reserved_interfaces: u32) -> u32 {
        let without_addresses = self.efa_only_cards().filter(|card| *card == 0).count() as u32;
        let interfaces = facts.network.default_card_interfaces().saturating_sub(without_addresses);
        match interfaces.saturating_sub(reserved_interfaces) {
            0 => 0,
            interfaces => {
                interfaces.saturating_mul(facts.network.ipv4_per_interface.saturating_sub(1)).saturating_add(2)
            }
        }
    }

    /// The image's table counts the default network card alone, except on these families.
    fn pods_in_image_table(&self, facts: &TypeFacts) -> u32 {
        let (network, counts_all) = (&facts.network, matches!(facts.family(), "i7ie" | "i8ge"));
        let others = if counts_all {
            network.card_interfaces.iter().sum::<u32>() - network.default_card_interfaces()
        } else {
            0
        };
        self.addressable_pods(facts, 0)
            .saturating_add(others.saturating_mul(network.ipv4_per_interface.saturating_sub(1)))
    }

    fn efa_only_cards(&self) -> impl Iterator<Item = i32> {
        let interfaces = self.spec.network_interfaces.iter();
        interfaces
            .filter(|interface| interface.interface_type == EFA_ONLY)
            .map(|interface| interface.network_card_index)
    }

    pub(super) fn uses_local_disks(&self, facts: &TypeFacts) -> bool {
        // Windows's bootstrap cannot move the kubelet to local disks.
        let wants_local = self.spec.instance_store_policy.as_deref() == Some("RAID0") && !self.family.is_windows();
        wants_local && facts.local_storage_gb > 0
    }

    fn storage(&self, facts: &TypeFacts) -> Quantity {
        if self.uses_local_disks(facts) {
            return Quantity::from_units(i64::from(facts.local_storage_gb) * 1_000_000_000);
        }
        let size = |at: usize| self.spec.block_device_mappings[at].ebs.as_ref()?.volume_size.as_ref()?.parse().ok();
        let default_gib = self.family.default_disks().last().map_or(20, |(_, size)| i64::from(*size));
        self.spec.data_volume().and_then(size).unwrap_or(Quantity::from_bytes(default_gib * GIB))
    }

    fn devices(&self, facts: &TypeFacts) -> impl Iterator<Item = (&'static str, u32)> + use<> {
        let gpus =
            |maker: &str| facts.gpus.iter().filter(|gpu| gpu.manufacturer == maker).map(|gpu| gpu.devices()).sum();
        let efa = match self.spec.network_interfaces.is_empty() {
            // EC2 gives a public address only to an instance with one interface.
            true if self.spec.associate_public_ip_address == Some(true) => facts.network.efa_interfaces.min(1),
            true => facts.network.efa_interfaces,
            false => self.efa_only_cards().count() as u32,
        };
        let addresses = if self.family.is_windows() { facts.network.ipv4_per_interface.saturating_sub(1) } else { 0 };
        [
            (resources::NVIDIA_GPU, gpus("NVIDIA")),
            (resources::AMD_GPU, gpus("AMD")),
            (resources::GAUDI, gpus("Habana")),
            (resources::NEURON, facts.neurons.iter().map(|device| device.count).sum()),
            (resources::NEURON_CORE, facts.neurons.first().map_or(0, |device| device.count * device.cores)),
            (resources::EFA, efa),
            (resources::POD_ENI, trunking::branch_interfaces(facts)),
            (resources::PRIVATE_IPV4_ADDRESS, addresses),
        ]
        .into_iter()
    }

    fn threshold(&self, signal: &str, capacity: Quantity) -> Option<Quantity> {
        let written = self.kubelet.eviction_hard.get(signal)?;
        let Some(percent) = written.strip_suffix('%') else { return written.parse().ok() };
        // To the kubelet, 100% switches the threshold off.
        let percent = percent.parse().ok().filter(|percent| (0.0..=100.0).contains(percent))?;
        Some(if percent == 100.0 { Quantity::ZERO } else { share(capacity, percent) })
    }
}

/// Much of the kernel's memory is fixed, so a share is too little on the smallest types. As Karpenter's maintainers
/// measured on AL2, a t3.nano loses 89 of its 512 MiB and a t3.micro 103 of its 1,024.
fn min_overhead_mib(facts: &TypeFacts) -> u32 {
    (80 + facts.memory_mib / 32).min(128)
}

fn units(count: u32) -> Quantity {
    Quantity::from_units(count.into())
}

/// In single precision, as the kubelet has it. That can take a few hundred bytes more than the exact share.
fn share(bytes: Quantity, percent: f32) -> Quantity {
    Quantity::from_bytes((bytes.as_f64() * f64::from(percent / 100.0)) as i64)
}

/// 6% of the first core, 1% of the second, 0.5% of the next two and 0.25% of the rest.
fn reserved_cpu(vcpus: u32) -> Quantity {
    let cores = |from: u32, to: u32| i64::from(vcpus.clamp(from, to) - from);
    Quantity::from_millis(cores(0, 1) * 60 + cores(1, 2) * 10 + cores(2, 4) * 5 + cores(4, u32::MAX) * 5 / 2)
}
