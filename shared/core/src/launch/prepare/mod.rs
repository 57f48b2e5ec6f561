//! Works out one attempt at a launch: the templates to make, and the order to store and send.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::fleet::{FleetRequest, FleetTemplate, FleetZone};
use super::preference::Preference;
use super::select::{Rejection, select};
use super::template::Blueprint;
use super::{ClusterDetails, Failure, FreeAddresses, Market, Order, Template};
use crate::api::{EC2NodeClass, HASH_VERSION, NodeClaim, annotations, condition, tags};
use crate::catalog::{InstanceType, Shortages, ami_for};
use crate::config::Config;
use crate::overlay::{OverlayChanges, Overlays};
use crate::records::placement_group::PlacementGroup;
use crate::requirements::Requirements;
use crate::resources::PODS;
use crate::{keys, labels};

/// The most that one `CreateFleet` call takes.
const MAX_TEMPLATES: usize = 50;

/// What a launch depends on besides its claim.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub cluster: &'a ClusterDetails,
    pub class: Option<&'a EC2NodeClass>,
    pub config: &'a Config,
    pub overlays: &'a Overlays,
    /// Resolved for the class, with the shortages and the pool's overlays applied.
    pub instance_types: &'a [InstanceType],
    pub shortages: &'a Shortages,
    pub free_addresses: &'a FreeAddresses,
    pub now: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Prepared {
    pub order: Order,
    pub templates: Vec<Template>,
    /// By subnet, the fewest addresses that the node would take there.
    pub addresses: BTreeMap<String, i64>,
}

/// Why there is nothing to send.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// Delete the claim and plan again.
    NoCapacity(String),
    /// Delete the claim.
    ClassNotReady(String),
    Retry(Failure),
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self::Retry(failure)
    }
}

/// Adds to `rejections` what each filter turned away, whatever the result.
pub fn prepare(claim: &NodeClaim, around: Surroundings, rejections: &mut Vec<Rejection>) -> Result<Prepared, Refusal> {
    let class = ready_class(claim, around.class)?;
    if class.status.subnets.is_empty() {
        return Err(Failure::new("SubnetResolutionFailed", "the node class has no subnets").into());
    }
    if class.spec.placement_group_selector.is_some() && PlacementGroup::of(class).is_none() {
        return Err(Failure::new("PlacementGroupResolutionFailed", "the placement group is not looked up yet").into());
    }
    if around.instance_types.is_empty() {
        return Err(Failure::new("InstanceTypeResolutionFailed", "the catalog has no instance types yet").into());
    }
    let requirements = &requirements(claim)?;
    let zones = around.free_addresses.choose(class, around.shortages, around.now);
    // A claim names a few dozen of the catalog's types, and no filter needs the rest.
    let named = around.instance_types.iter().filter(|it| requirements.allows(labels::INSTANCE_TYPE, &it.name));
    let mut types: Vec<_> = named.cloned().collect();
    for offering in types.iter_mut().flat_map(|candidate| &mut candidate.offerings) {
        offering.available &= zones.iter().any(|zone| *zone.name == *offering.zone);
    }
    let types =
        select(types, class, requirements, &claim.spec.resources.requests, around.config.relax_min_values, rejections);
    let mut types = types.map_err(Refusal::NoCapacity)?;
    let preference = Preference::apply(claim, &mut types, requirements.has_min_values());
    let market = types.iter().find_map(|candidate| candidate.offerings.first()).map(Market::of);
    let market = market.ok_or_else(|| Refusal::NoCapacity("no offering is left".into()))?;
    let fills_open_reservations = !around.config.reserved_capacity;
    let blueprint = Blueprint { cluster: around.cluster, class, claim, requirements, market };
    let mut prepared = assemble(&blueprint, &types, zones, fills_open_reservations)?;
    (prepared.order.request.prioritized, prepared.order.request.preference) = (preference.is_some(), preference);
    let effect = claim.pool_name().map(|pool| around.overlays.changes_to(pool, &types));
    note_overlays(&mut prepared.order, effect.unwrap_or_default());
    Ok(prepared)
}

fn note_overlays(order: &mut Order, OverlayChanges { price, capacity }: OverlayChanges) {
    order.request.prioritized |= price;
    let marks = [(annotations::PRICE_OVERLAY_APPLIED, price), (annotations::CAPACITY_OVERLAY_APPLIED, capacity)];
    order
        .annotations
        .extend(marks.into_iter().filter(|(_, applies)| *applies).map(|(key, _)| (key.into(), "true".into())));
}

fn ready_class<'a>(claim: &NodeClaim, class: Option<&'a EC2NodeClass>) -> Result<&'a EC2NodeClass, Refusal> {
    let about = |fault: &str| format!("EC2NodeClass {} {fault}", claim.spec.node_class_ref.name);
    let class = class.filter(|class| !class.is_deleting());
    let class = class.ok_or_else(|| Refusal::NoCapacity(about("is missing or being deleted")))?;
    if let Some(key) = class.spec.tags.keys().find(|key| tags::is_restricted(key)) {
        return Err(Refusal::ClassNotReady(about(&format!("sets the restricted tag {key}"))));
    }
    match class.condition(condition::READY) {
        Some(ready) if ready.is_false() => {
            Err(Refusal::ClassNotReady(about(&format!("is not ready: {}", ready.message))))
        }
        Some(ready) if !ready.is_current(class.metadata.generation) => {
            Err(Refusal::ClassNotReady(about("has changed since it was last checked")))
        }
        Some(ready) if ready.is_true() => Ok(class),
        _ => Err(Failure::new("NodeClassReadinessUnknown", &about("has not been checked yet")).into()),
    }
}

fn requirements(claim: &NodeClaim) -> Result<Requirements, Failure> {
    let mut specs = claim.spec.requirements.clone();
    if is_relaxed(claim) {
        specs.iter_mut().for_each(|spec| spec.min_values = None);
    }
    let requirements = Requirements::from_specs(&specs);
    let mut requirements = requirements.map_err(|error| Failure::new("InvalidRequirements", &error.to_string()))?;
    requirements.add_all(&Requirements::from_labels(claim.metadata.labels.iter().flatten()));
    Ok(requirements)
}

fn is_relaxed(claim: &NodeClaim) -> bool {
    claim.annotation(annotations::MIN_VALUES_RELAXED) == Some("true")
}

pub fn assemble(
    blueprint: &Blueprint,
    types: &[InstanceType],
    zones: Vec<FleetZone>,
    fills_open_reservations: bool,
) -> Result<Prepared, Failure> {
    let Blueprint { class, claim, market, .. } = *blueprint;
    let mut variants = BTreeMap::<_, BTreeMap<String, Vec<Option<f64>>>>::new();
    let mut addresses = BTreeMap::<String, i64>::new();
    let volume_gib = types.iter().filter_map(|it| it.volume_gib_for(&claim.spec.resources.requests)).max();
    for candidate in types {
        let Some(image) = ami_for(class, candidate) else { continue };
        let pods = candidate.capacity.get(PODS).units();
        for offering in &candidate.offerings {
            let Some(index) = zones.iter().position(|zone| *zone.name == *offering.zone) else { continue };
            let variant =
                blueprint.variant(candidate, &image.id, offering.reservation.as_ref().map(|it| &*it.id), volume_gib);
            if variants.len() == MAX_TEMPLATES && !variants.contains_key(&variant) {
                continue;
            }
            let prices = variants.entry(variant).or_default().entry(candidate.name.to_string());
            prices.or_insert_with(|| vec![None; zones.len()])[index] = Some(offering.price);
            addresses.entry(zones[index].subnet.clone()).and_modify(|it| *it = pods.min(*it)).or_insert(pods);
        }
    }

    let (mut templates, mut references) = (Vec::new(), Vec::new());
    for (variant, prices) in variants {
        let template = Template { fills_open_reservations, ..blueprint.template(&variant)? };
        let (image, reservation) = (template.image.clone(), template.reservation.clone());
        references.push(FleetTemplate { name: template.name(), image, reservation, prices });
        templates.push(template);
    }

    let mut tags = blueprint.tags();
    tags.insert(tags::NODE_CLAIM.into(), claim.name().into());
    tags.insert(keys::CLAIM_UID_TAG.into(), claim.metadata.uid.clone().unwrap_or_default());
    let context = class.spec.context.clone().filter(|_| !is_relaxed(claim));

    let mut labels = blueprint.claim_labels();
    labels.retain(|key, _| claim.label(key).is_none());
    labels.insert(labels::INSTANCE_TENANCY.into(), blueprint.tenancy().into());
    let group = PlacementGroup::of(class);
    if let Some(group) = &group {
        labels.insert(labels::PLACEMENT_GROUP_ID.into(), group.id.clone());
        if group.partitions > 0 {
            // Registration fills in an empty one.
            labels.insert(labels::PLACEMENT_GROUP_PARTITION.into(), blueprint.partition(group).unwrap_or_default());
        }
    }
    let mut annotations = BTreeMap::from([
        (annotations::NODE_CLASS_HASH.into(), class.drift_hash()),
        (annotations::NODE_CLASS_HASH_VERSION.into(), HASH_VERSION.into()),
    ]);
    annotations.extend(class.status.instance_profile.clone().map(|it| (annotations::INSTANCE_PROFILE_NAME.into(), it)));

    let request = FleetRequest {
        market,
        zones,
        templates: references,
        tags,
        context,
        prioritized: false,
        preference: None,
        group: group.map(|it| it.id),
    };
    Ok(Prepared {
        order: Order { request, labels, annotations, efa: blueprint.attaches_efa(), volume_gib },
        templates,
        addresses,
    })
}

#[cfg(test)]
mod tests;
