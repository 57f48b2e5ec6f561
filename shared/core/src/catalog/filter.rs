//! The filters that narrow a claim's instance types before a launch. Those for reservations change nothing where none
//! is usable, and those for spot keep a launch from paying more than the cheapest on-demand offering costs.

use super::{CapacityType, InstanceType, Offering, Reservation, ReservationKind};
use crate::labels;
use crate::requirements::Requirements;
use crate::resources::Resources;

/// What a filter makes of some types. A kept type may lose offerings.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Filtered {
    pub kept: Vec<InstanceType>,
    pub rejected: Vec<InstanceType>,
}

impl Filtered {
    pub(crate) fn unchanged(kept: Vec<InstanceType>) -> Self {
        Self { kept, rejected: Vec::new() }
    }

    /// Keeps the types for which `keep` is true. It may narrow their offerings as it goes.
    pub(crate) fn by(mut types: Vec<InstanceType>, mut keep: impl FnMut(&mut InstanceType) -> bool) -> Self {
        let rejected = types.extract_if(.., |instance_type| !keep(instance_type)).collect();
        Self { kept: types, rejected }
    }
}

/// Keeps the types that meet the claim, fit its requests and have an available offering.
pub(crate) fn compatible_available(types: Vec<InstanceType>, wanted: &Requirements, requests: &Resources) -> Filtered {
    Filtered::by(types, |it| {
        it.is_compatible(wanted) && requests.fits_in(&it.allocatable) && it.usable_offerings(wanted).next().is_some()
    })
}

/// Keeps the kind of reservation that is cheapest, since one fleet cannot mix kinds.
pub(crate) fn capacity_reservation_type(types: Vec<InstanceType>, wanted: &Requirements) -> Filtered {
    let cheapest = types
        .iter()
        .flat_map(|candidate| usable_reservations(candidate, wanted))
        .map(|(offering, reservation)| (offering.price, reservation.kind))
        .min_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    let Some((_, kind)) = cheapest else { return Filtered::unchanged(types) };
    Filtered::by(types, |candidate| {
        let of_kind = usable_reservations(candidate, wanted).filter(|(_, it)| it.kind == kind);
        let offerings = of_kind.map(|(offering, _)| offering.clone()).collect();
        narrow(candidate, offerings)
    })
}

/// Keeps the cheapest capacity block alone, since a fleet can target only one.
pub(crate) fn capacity_block(types: Vec<InstanceType>, wanted: &Requirements) -> Filtered {
    let is_block = |reservation: &Reservation| reservation.kind == ReservationKind::CapacityBlock;
    let first = types.iter().flat_map(|candidate| &candidate.offerings).find_map(|it| it.reservation.as_ref());
    if !first.is_some_and(is_block) {
        return Filtered::unchanged(types);
    }
    let blocks = types.iter().flat_map(|candidate| {
        let blocks = usable_reservations(candidate, wanted).filter(|(_, it)| is_block(it));
        blocks.map(|(offering, _)| (candidate.name.clone(), offering.clone()))
    });
    let Some((name, block)) = blocks.min_by(|a, b| a.1.price.total_cmp(&b.1.price)) else {
        return Filtered::unchanged(types);
    };
    Filtered::by(types, |candidate| candidate.name == name && narrow(candidate, vec![block.clone()]))
}

/// Keeps the reservation with the most room for each type and zone, since a fleet may name that pair only once.
pub(crate) fn reserved_offering(types: Vec<InstanceType>, wanted: &Requirements) -> Filtered {
    if types.iter().all(|candidate| usable_reservations(candidate, wanted).next().is_none()) {
        return Filtered::unchanged(types);
    }
    Filtered::by(types, |candidate| {
        let mut reserved: Vec<_> = usable_reservations(candidate, wanted).collect();
        reserved.sort_by(|a, b| a.0.zone.cmp(&b.0.zone).then(b.1.remaining.cmp(&a.1.remaining)));
        reserved.dedup_by(|a, b| a.0.zone == b.0.zone);
        let offerings = reserved.into_iter().map(|(offering, _)| offering.clone()).collect();
        narrow(candidate, offerings)
    })
}

/// Rejects bare metal and accelerated types, unless nothing else suits the claim.
pub(crate) fn exotic_instance(types: Vec<InstanceType>, wanted: &Requirements) -> Filtered {
    if wanted.has_min_values() || types.iter().all(InstanceType::is_exotic) {
        return Filtered::unchanged(types);
    }
    Filtered::by(types, |candidate| !candidate.is_exotic())
}

/// Rejects the types whose every usable spot offering is overpriced, unless they are reserved.
pub(crate) fn spot_instance(types: Vec<InstanceType>, wanted: &Requirements) -> Filtered {
    let Some(ceiling) = spot_ceiling(&types, wanted) else { return Filtered::unchanged(types) };
    Filtered::by(types, |candidate| {
        cheapest(candidate, CapacityType::Reserved, wanted).is_some()
            || cheapest(candidate, CapacityType::Spot, wanted).is_none_or(|price| price <= ceiling)
    })
}

/// Removes each spot offering above the [`spot_ceiling`], and rejects the types that are left with no offering.
pub(crate) fn spot_offering(types: Vec<InstanceType>, ceiling: Option<f64>) -> Filtered {
    let Some(ceiling) = ceiling else { return Filtered::unchanged(types) };
    Filtered::by(types, |candidate| {
        candidate.offerings.retain(|it| it.capacity_type != CapacityType::Spot || it.price <= ceiling);
        !candidate.offerings.is_empty()
    })
}

/// The lowest on-demand price, where the claim has a choice between spot and on-demand.
pub(crate) fn spot_ceiling(types: &[InstanceType], wanted: &Requirements) -> Option<f64> {
    let lowest = |capacity_type: CapacityType| {
        let prices = types.iter().filter_map(|candidate| cheapest(candidate, capacity_type, wanted));
        wanted.allows(labels::CAPACITY_TYPE, capacity_type.as_str()).then(|| prices.reduce(f64::min))?
    };
    if wanted.has_min_values() {
        return None;
    }
    lowest(CapacityType::Spot).and(lowest(CapacityType::OnDemand))
}

fn cheapest(candidate: &InstanceType, capacity_type: CapacityType, wanted: &Requirements) -> Option<f64> {
    let offerings = candidate.usable_offerings(wanted).filter(|it| it.capacity_type == capacity_type);
    offerings.map(|offering| offering.price).reduce(f64::min)
}

/// Empty if the claim does not allow reserved capacity.
fn usable_reservations<'a>(
    candidate: &'a InstanceType,
    wanted: &Requirements,
) -> impl Iterator<Item = (&'a Offering, &'a Reservation)> {
    candidate.usable_offerings(wanted).filter_map(|offering| Some((offering, offering.reservation.as_ref()?)))
}

/// Leaves the type with just these offerings, unless there are none.
fn narrow(candidate: &mut InstanceType, offerings: Vec<Offering>) -> bool {
    let any = !offerings.is_empty();
    if any {
        candidate.offerings = offerings;
    }
    any
}

#[cfg(test)]
mod tests;
