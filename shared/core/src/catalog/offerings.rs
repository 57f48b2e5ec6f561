//! Where and how a node class can buy each instance type.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::sizing::EFA_ONLY;
use super::{CapacityType, Catalog, Offering, Reservation, ReservationKind, Shortage, Shortages, TypeFacts, quota};
use crate::api::{CapacityReservation, EC2NodeClass, EC2NodeClassSpec, Family};
use crate::catalog::reservations;
use crate::records::placement_group::PlacementGroup;

/// A reservation is paid for already. Its price only has to keep cheaper types ahead of more expensive ones.
const RESERVED_DISCOUNT: f64 = 10_000_000.0;

struct ClassZone {
    name: Arc<str>,
    id: Option<Arc<str>>,
    has_addresses: bool,
    /// Whether the zone is unavailable to the class or to its placement group.
    is_closed: bool,
    /// A shifted zone keeps its offerings, as unavailable ones, so that its nodes do not count as drifted.
    is_shifted: bool,
}

pub(super) struct Offerings<'a> {
    catalog: &'a Catalog,
    class: &'a EC2NodeClass,
    shortages: &'a Shortages,
    now: Timestamp,
    zones: Vec<ClassZone>,
    group: Option<PlacementGroup>,
    /// For each quota, the fewest vCPUs that it is known to have no room for.
    over_quota: BTreeMap<(CapacityType, &'static str), u32>,
}

impl<'a> Offerings<'a> {
    pub(super) fn new(catalog: &'a Catalog, class: &'a EC2NodeClass, shortages: &'a Shortages, now: Timestamp) -> Self {
        // A class that was read from a file has no status, and is assumed to have a subnet in every zone.
        let is_unresolved = class.status.subnets.is_empty() && class.status.conditions.is_empty();
        let group = PlacementGroup::of(class);
        let zones = catalog.zones.iter().filter_map(|zone| {
            let subnets: Vec<_> = class.status.subnets.iter().filter(|subnet| subnet.zone == zone.name).collect();
            let is_full = |id: &String| shortages.contains(&Shortage::Subnet(id.clone()), now);
            let class_zone = Shortage::ClassZone { class: class.name().into(), zone: zone.name.clone() };
            let id = subnets.iter().find_map(|subnet| subnet.zone_id.as_deref()).unwrap_or(&zone.id);
            (is_unresolved || !subnets.is_empty()).then(|| ClassZone {
                name: zone.name.as_str().into(),
                id: (!id.is_empty()).then(|| id.into()),
                has_addresses: is_unresolved || !subnets.iter().all(|subnet| is_full(&subnet.id)),
                is_shifted: catalog.shifts.contains_key(&zone.id),
                is_closed: shortages.contains(&class_zone, now)
                    || group.as_ref().is_some_and(|group| {
                        shortages
                            .contains(&Shortage::GroupZone { group: group.id.clone(), zone: zone.name.clone() }, now)
                    }),
            })
        });
        let mut over_quota = BTreeMap::new();
        for capacity_type in [CapacityType::OnDemand, CapacityType::Spot] {
            for name in shortages.over_quota(capacity_type, now) {
                let Some(facts) = catalog.types.iter().find(|facts| facts.name == name) else { continue };
                let fewest = over_quota.entry((capacity_type, quota::group(name))).or_insert(facts.vcpus);
                *fewest = facts.vcpus.min(*fewest);
            }
        }
        Self { catalog, class, shortages, now, zones: zones.collect(), group, over_quota }
    }

    /// One for each price in each zone that offers the type and has a subnet, and one for each reservation there.
    pub(super) fn of(&self, facts: &TypeFacts) -> Vec<Offering> {
        let Some(offered) = self.catalog.offered.get(&facts.name) else { return Vec::new() };
        let suits = suits(facts, &self.class.spec)
            && !(facts.no_cluster_placement && self.group.as_ref().is_some_and(PlacementGroup::is_cluster));
        let mut offerings = Vec::new();
        for zone in self.zones.iter().filter(|zone| offered.contains(&*zone.name)) {
            let price = |capacity_type| self.catalog.price(facts, &zone.name, capacity_type);
            let offering = |capacity_type, price, reservation, has_capacity: bool| Offering {
                capacity_type,
                zone: zone.name.clone(),
                zone_id: zone.id.clone(),
                reservation,
                price,
                lost_share: match capacity_type {
                    CapacityType::Spot => self.shortages.lost_share(&facts.name, &zone.name, self.now),
                    _ => 0.0,
                },
                available: suits && zone.has_addresses && !zone.is_closed && !zone.is_shifted && has_capacity,
            };
            for capacity_type in [CapacityType::OnDemand, CapacityType::Spot] {
                if let Some(price) = price(capacity_type) {
                    offerings.push(offering(
                        capacity_type,
                        price,
                        None,
                        !self.is_unavailable(facts, zone, capacity_type),
                    ));
                }
            }
            for selected in &self.class.status.capacity_reservations {
                if selected.instance_type == facts.name && selected.availability_zone == *zone.name {
                    let reservation = self.reservation(selected);
                    let has_capacity = reservation.remaining > 0 && !reservations::is_closing(selected, self.now);
                    let price = price(CapacityType::OnDemand).unwrap_or_default() / RESERVED_DISCOUNT;
                    offerings.push(offering(CapacityType::Reserved, price, Some(reservation), has_capacity));
                }
            }
        }
        offerings
    }

    fn is_unavailable(&self, facts: &TypeFacts, zone: &ClassZone, capacity_type: CapacityType) -> bool {
        if self.shortages.is_empty() {
            return false;
        }
        if self.over_quota.get(&(capacity_type, quota::group(&facts.name))).is_some_and(|it| facts.vcpus >= *it) {
            return true;
        }
        let offering =
            Shortage::Offering { capacity_type, instance_type: facts.name.clone(), zone: zone.name.to_string() };
        let in_group = self.group.as_ref().map(|group| Shortage::GroupOffering {
            group: group.id.clone(),
            capacity_type,
            instance_type: facts.name.clone(),
            zone: zone.name.to_string(),
        });
        [offering, Shortage::CapacityType(capacity_type)]
            .iter()
            .chain(&in_group)
            .any(|shortage| self.shortages.contains(shortage, self.now))
    }

    fn reservation(&self, selected: &CapacityReservation) -> Reservation {
        let kind = match (reservations::is_block(selected), selected.interruptible) {
            (true, _) => ReservationKind::CapacityBlock,
            (false, true) => ReservationKind::Interruptible,
            (false, false) => ReservationKind::Default,
        };
        let is_full = self.shortages.contains(&Shortage::Reservation(selected.id.clone()), self.now);
        let remaining = self.catalog.reservation_counts.get(&selected.id).copied().filter(|_| !is_full).unwrap_or(0);
        Reservation { id: selected.id.clone(), kind, remaining }
    }
}

/// Whether the type can run what the class asks for.
fn suits(facts: &TypeFacts, spec: &EC2NodeClassSpec) -> bool {
    let boots = match Family::of(spec) {
        // The first Graviton lacks instructions that AL2023 needs.
        Family::Al2023 => facts.family() != "a1",
        Family::Windows { .. } => facts.architecture == "amd64",
        _ => true,
    };
    let nests = spec.cpu_options.as_ref().and_then(|cpu| cpu.nested_virtualization.as_deref()) == Some("enabled");
    let needs_nitro = spec.connection_tracking.is_some() || spec.ip_prefix_count.is_some_and(|count| count > 0);
    boots
        && !facts.has_partial_cpu()
        && (!nests || facts.nested_virtualization)
        && (!spec.has_enclaves() || facts.enclaves)
        && (!needs_nitro || facts.is_nitro())
        && has_room_for_interfaces(facts, spec)
}

fn has_room_for_interfaces(facts: &TypeFacts, spec: &EC2NodeClassSpec) -> bool {
    let efa_only = spec.network_interfaces.iter().filter(|interface| interface.interface_type == EFA_ONLY).count();
    efa_only <= facts.network.efa_interfaces as usize
        && spec.network_interfaces.iter().all(|interface| {
            let card = usize::try_from(interface.network_card_index).ok();
            let slots = card.and_then(|card| facts.network.card_interfaces.get(card));
            slots.is_some_and(|slots| i64::from(interface.device_index) < i64::from(*slots))
        })
}
