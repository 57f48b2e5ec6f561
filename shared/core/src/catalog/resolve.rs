//! From the stored catalog to the instance types that one node class can launch.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

use super::extras::Pricing;
use super::offerings::Offerings;
use super::sizing::{Expressions, Sizing};
use super::{Catalog, DataVolume, InstanceType, ObservedMemory, Offering, Shortages, type_labels};
use crate::api::{Ami, EC2NodeClass, Family};
use crate::labels;
use crate::quantity::Quantity;
use crate::records::placement_group::PlacementGroup;
use crate::requirements::{Requirement, Requirements};
use crate::resources::EPHEMERAL_STORAGE;

/// What the catalog cannot learn from AWS about the nodes of a cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct CatalogSettings {
    /// The share of nominal memory that the kubelet is expected never to see, until a node shows otherwise.
    pub vm_memory_overhead: f64,
    /// Network interfaces that carry no pods, as under the VPC CNI's custom networking.
    pub reserved_interfaces: u32,
}

impl Default for CatalogSettings {
    fn default() -> Self {
        Self { vm_memory_overhead: 0.075, reserved_interfaces: 0 }
    }
}

impl Catalog {
    /// Each type as the class would launch it, sorted by name. Types that none of the class's images suits drop out,
    /// and so do those on which one of its CEL expressions fails.
    pub fn resolve(
        &self,
        class: &EC2NodeClass,
        shortages: &Shortages,
        observed: &ObservedMemory,
        settings: &CatalogSettings,
        now: Timestamp,
    ) -> Vec<InstanceType> {
        let family = Family::of(&class.spec);
        let Ok(expressions) = Expressions::of(&class.spec) else { return Vec::new() };
        let common = Sizing::new(&class.spec, settings);
        let offerings = Offerings::new(self, class, shortages, now);
        let images: Vec<_> = images(class).collect();
        let (placement, pricing) = (placement_labels(class), Pricing::of(class));
        let resolved = self.types.iter().filter_map(|facts| {
            let kubelet = expressions.values(facts, settings).ok()?;
            let spec = class.spec.with_values(&kubelet);
            let own = (!kubelet.is_empty()).then(|| Sizing::new(&spec, settings));
            let sizing = own.as_ref().unwrap_or(&common);
            let offerings = offerings.of(facts);
            let mut requirements = type_labels::requirements(facts, family, &self.region);
            requirements.add_all(&placement);
            add_offering_labels(&mut requirements, &offerings);
            let mut instance_type = InstanceType {
                name: facts.name.as_str().into(),
                requirements: Arc::new(requirements),
                capacity: Arc::default(),
                allocatable: Arc::default(),
                volume_slots: sizing.volume_slots(facts),
                extras: pricing.extras(facts, sizing),
                kubelet: Arc::new(kubelet),
                offerings,
            };
            let image = images.iter().find(|(_, wanted)| instance_type.is_compatible(wanted));
            if image.is_none() && !class.status.amis.is_empty() {
                return None;
            }
            let mut capacity =
                sizing.capacity(facts, image.and_then(|(ami, _)| observed.capacity(&facts.name, &ami.id, now)));
            let mut allocatable = sizing.allocatable(facts, &capacity);
            // Pods are planned against the largest volume, and the launch buys what they need of it.
            if let Some(volume) = instance_type.extras.volume {
                DataVolume::set_capacity(volume.range.max_gib, &mut capacity);
                allocatable.set(EPHEMERAL_STORAGE, Quantity::from_bytes(volume.room()));
            }
            instance_type.allocatable = Arc::new(allocatable);
            instance_type.capacity = Arc::new(capacity);
            Some(instance_type)
        });
        resolved.collect()
    }

    /// Why the class's CEL expressions leave it no type to launch, if they do.
    pub(crate) fn check_expressions(&self, class: &EC2NodeClass, settings: &CatalogSettings) -> Result<(), String> {
        let expressions = Expressions::of(&class.spec)?;
        let mut results = self.types.iter().map(|facts| expressions.values(facts, settings).map(drop));
        let first = results.next().unwrap_or(Ok(()));
        first.or_else(|fault| results.find(Result::is_ok).unwrap_or(Err(fault)))
    }

    /// Updates the offerings of types that were resolved for the class earlier, at far less cost than resolving again.
    pub fn restock(
        &self,
        resolved: &[InstanceType],
        class: &EC2NodeClass,
        shortages: &Shortages,
        now: Timestamp,
    ) -> Vec<InstanceType> {
        let offerings = Offerings::new(self, class, shortages, now);
        let updated = resolved.iter().filter_map(|known| {
            let at = self.types.binary_search_by(|facts| facts.name.as_str().cmp(&known.name)).ok()?;
            Some(InstanceType { offerings: offerings.of(&self.types[at]), ..known.clone() })
        });
        updated.collect()
    }
}

/// The image that the type launches with: the first in the class's status that suits it.
pub fn ami_for<'a>(class: &'a EC2NodeClass, instance_type: &InstanceType) -> Option<&'a Ami> {
    images(class).find(|(_, wanted)| instance_type.is_compatible(wanted)).map(|(ami, _)| ami)
}

fn images(class: &EC2NodeClass) -> impl Iterator<Item = (&Ami, Requirements)> {
    class.status.amis.iter().filter_map(|ami| Some((ami, Requirements::from_specs(&ami.requirements).ok()?)))
}

fn placement_labels(class: &EC2NodeClass) -> Requirements {
    // A class that was read from a file has no resolved placement group, only a selector.
    let by_id = || {
        let id = class.spec.placement_group_selector.as_ref()?.id.clone()?;
        Some(PlacementGroup { id, ..PlacementGroup::default() })
    };
    let mut all = Requirements::new();
    let Some(group) = PlacementGroup::of(class).or_else(by_id) else { return all };
    all.set(labels::PLACEMENT_GROUP_ID, Requirement::equal_to(&group.id));
    if group.partitions > 0 {
        all.set(labels::PLACEMENT_GROUP_PARTITION, Requirement::one_of(group.partition_labels()));
    }
    if group.is_spread() {
        all.set(labels::INSTANCE_TENANCY, Requirement::equal_to("default"));
    }
    all
}

fn add_offering_labels(requirements: &mut Requirements, offerings: &[Offering]) {
    for key in Offering::KEYS {
        let values: BTreeSet<&str> = offerings.iter().filter_map(|offering| offering.label(key)).collect();
        // A list would say that every node has the label, so a label that some offerings lack is not listed.
        if !values.is_empty() && offerings.iter().all(|offering| offering.label(key).is_some()) {
            requirements.set(key, Requirement::one_of(values));
        }
    }
}
