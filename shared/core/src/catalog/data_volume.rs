//! A data volume whose size follows the pods' `ephemeral-storage`, within the range that a node class gives.

use crate::api::{BlockDeviceMapping, EC2NodeClass, EC2NodeClassSpec, Ebs, Family};
use crate::keys::VOLUME_SIZE;
use crate::quantity::Quantity;
use crate::resources::{EPHEMERAL_STORAGE, Resources};

const GIB: i64 = 1 << 30;
/// The operating system and the images share the volume, and no pod requests room for them.
const SYSTEM_BYTES: i64 = 10 * GIB;
/// Each size needs a launch template of its own.
const STEP_GIB: u32 = 10;
/// The most that every type of EBS volume allows.
const MAX_GIB: u32 = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VolumeRange {
    pub min_gib: u32,
    pub max_gib: u32,
}

/// The range on one instance type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DataVolume {
    pub range: VolumeRange,
    /// Dollars an hour.
    pub(super) price_per_gib: f64,
    /// In bytes, at the two ends of the range. It is linear between them.
    pub(super) allocatable: [i64; 2],
}

impl VolumeRange {
    /// The error says why the annotation is ignored.
    pub fn of(class: &EC2NodeClass) -> Result<Option<Self>, String> {
        let Some(text) = class.annotation(VOLUME_SIZE) else { return Ok(None) };
        let gib = |size: &str| Some(whole_gib(size.trim().parse().ok()?)).filter(|it| (2..=MAX_GIB).contains(it));
        let range = || {
            let (min, max) = text.split_once(['-', '–'])?;
            Some(Self { min_gib: gib(min)?, max_gib: gib(max)? }).filter(|it| it.min_gib <= it.max_gib)
        };
        let wanted = "a range such as 20Gi-500Gi, from 2Gi to 16Ti";
        let range = range().ok_or_else(|| format!("{VOLUME_SIZE} is ignored: it must be {wanted}, not {text:?}"))?;
        match class.spec.data_volume().is_some() || !Family::of(&class.spec).default_disks().is_empty() {
            true => Ok(Some(range)),
            false => Err(format!("{VOLUME_SIZE} is ignored: a custom image needs its volume in blockDeviceMappings")),
        }
    }
}

fn whole_gib(size: Quantity) -> u32 {
    (size.as_f64() / GIB as f64).ceil() as u32
}

impl DataVolume {
    /// The most bytes that pods may be planned to request.
    pub(super) fn room(&self) -> i64 {
        (self.allocatable[1] - SYSTEM_BYTES).max(0)
    }

    /// How many of those bytes need more than the smallest size.
    pub fn room_beyond_smallest(&self) -> i64 {
        self.allocatable[1] - self.allocatable[0]
    }

    fn bytes_per_gib(&self) -> f64 {
        (self.allocatable[1] - self.allocatable[0]) as f64 / f64::from((self.range.max_gib - self.range.min_gib).max(1))
    }

    /// The size for pods that request so many bytes.
    pub fn gib_for(&self, requested: i64) -> u32 {
        let VolumeRange { min_gib, max_gib } = self.range;
        let lacking = requested.saturating_add(SYSTEM_BYTES) - self.allocatable[0];
        if requested == 0 || lacking <= 0 {
            return min_gib;
        }
        let needed = min_gib.saturating_add((lacking as f64 / self.bytes_per_gib()).ceil() as u32);
        needed.min(max_gib).next_multiple_of(STEP_GIB).min(max_gib)
    }

    /// Dollars an hour for what a size has beyond the smallest.
    pub fn surcharge(&self, gib: u32) -> f64 {
        (f64::from(gib) - f64::from(self.range.min_gib)) * self.price_per_gib
    }

    /// The same for a node with this capacity.
    pub fn surcharge_of(&self, capacity: &Resources) -> f64 {
        Some(whole_gib(capacity.get(EPHEMERAL_STORAGE))).filter(|gib| *gib > 0).map_or(0.0, |gib| self.surcharge(gib))
    }

    pub fn set_capacity(gib: u32, capacity: &mut Resources) {
        capacity.set(EPHEMERAL_STORAGE, Quantity::from_bytes(i64::from(gib) * GIB));
    }

    pub fn set_allocatable(&self, gib: u32, allocatable: &mut Resources) {
        let added = f64::from(gib.saturating_sub(self.range.min_gib)) * self.bytes_per_gib();
        allocatable.set(EPHEMERAL_STORAGE, Quantity::from_bytes(self.allocatable[0] + added as i64));
    }
}

impl EC2NodeClassSpec {
    /// The index of the mapping that holds the pods' ephemeral storage, if the class lists it.
    pub(super) fn data_volume(&self) -> Option<usize> {
        let mappings = &self.block_device_mappings;
        // Joiner cannot know which device a custom image gives to pods.
        let usual = || match Family::of(self).default_disks().last() {
            Some((device, _)) => mappings.iter().position(|mapping| mapping.device_name.as_deref() == Some(device)),
            None => mappings.len().checked_sub(1),
        };
        mappings.iter().position(|mapping| mapping.root_volume).or_else(usual)
    }

    /// What a class that lists no volumes launches with.
    pub(crate) fn default_mappings(&self) -> Vec<BlockDeviceMapping> {
        let mapping = |(device, gib): &(&str, i32)| {
            let (volume_type, volume_size) = (Some("gp3".into()), Some(format!("{gib}Gi")));
            let ebs = Ebs { volume_type, volume_size, encrypted: Some(true), ..Ebs::default() };
            BlockDeviceMapping { device_name: Some(device.to_string()), ebs: Some(ebs), ..Default::default() }
        };
        Family::of(self).default_disks().iter().map(mapping).collect()
    }

    pub(crate) fn with_data_volume(&self, gib: u32) -> Self {
        let (mut spec, mut defaults) = (self.clone(), self.default_mappings());
        match self.data_volume() {
            None if self.block_device_mappings.is_empty() => spec.block_device_mappings = defaults,
            None => spec.block_device_mappings.extend(defaults.pop()),
            Some(_) => {}
        }
        if let Some(at) = spec.data_volume() {
            spec.block_device_mappings[at].ebs.get_or_insert_default().volume_size = Some(format!("{gib}Gi"));
        }
        spec
    }
}
