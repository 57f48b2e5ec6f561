//! Filters that steer a launch into a capacity reservation. Without a usable one they change nothing.

use super::{Filter, Filtered};
use crate::catalog::{InstanceType, Offering, Reservation, ReservationKind};
use crate::requirements::Requirements;

/// Keeps the kind of reservation that is cheapest, since one fleet cannot mix kinds.
pub(crate) struct CapacityReservationTypeFilter<'a> {
    pub requirements: &'a Requirements,
}

impl Filter for CapacityReservationTypeFilter<'_> {
    fn name(&self) -> &'static str {
        "capacity-reservation-type-filter"
    }

    fn apply(&self, types: Vec<InstanceType>) -> Filtered {
        let cheapest = types
            .iter()
            .flat_map(|candidate| usable_reservations(candidate, self.requirements))
            .map(|(offering, reservation)| (offering.price, reservation.kind))
            .min_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        let Some((_, kind)) = cheapest else { return Filtered::unchanged(types) };
        Filtered::by(types, |candidate| {
            let of_kind = usable_reservations(candidate, self.requirements).filter(|(_, it)| it.kind == kind);
            let offerings = of_kind.map(|(offering, _)| offering.clone()).collect();
            narrow(candidate, offerings)
        })
    }
}

/// Keeps the cheapest capacity block alone, since a fleet can target only one.
pub(crate) struct CapacityBlockFilter<'a> {
    pub requirements: &'a Requirements,
}

impl Filter for CapacityBlockFilter<'_> {
    fn name(&self) -> &'static str {
        "capacity-block-filter"
    }

    fn apply(&self, types: Vec<InstanceType>) -> Filtered {
        let is_block = |reservation: &Reservation| reservation.kind == ReservationKind::CapacityBlock;
        let first = types.iter().flat_map(|candidate| &candidate.offerings).find_map(|it| it.reservation.as_ref());
        if !first.is_some_and(is_block) {
            return Filtered::unchanged(types);
        }
        let blocks = types.iter().flat_map(|candidate| {
            let blocks = usable_reservations(candidate, self.requirements).filter(|(_, it)| is_block(it));
            blocks.map(|(offering, _)| (candidate.name.clone(), offering.clone()))
        });
        let Some((name, block)) = blocks.min_by(|a, b| a.1.price.total_cmp(&b.1.price)) else {
            return Filtered::unchanged(types);
        };
        Filtered::by(types, |candidate| candidate.name == name && narrow(candidate, vec![block.clone()]))
    }
}

/// Keeps the reservation with the most room for each type and zone, since a fleet may name that pair only once.
pub(crate) struct ReservedOfferingFilter<'a> {
    pub requirements: &'a Requirements,
}

impl Filter for ReservedOfferingFilter<'_> {
    fn name(&self) -> &'static str {
        "reserved-offering-filter"
    }

    fn apply(&self, types: Vec<InstanceType>) -> Filtered {
        if types.iter().all(|candidate| usable_reservations(candidate, self.requirements).next().is_none()) {
            return Filtered::unchanged(types);
        }
        Filtered::by(types, |candidate| {
            let mut reserved: Vec<_> = usable_reservations(candidate, self.requirements).collect();
            reserved.sort_by(|a, b| a.0.zone.cmp(&b.0.zone).then(b.1.remaining.cmp(&a.1.remaining)));
            reserved.dedup_by(|a, b| a.0.zone == b.0.zone);
            let offerings = reserved.into_iter().map(|(offering, _)| offering.clone()).collect();
            narrow(candidate, offerings)
        })
    }
}

/// Empty if the claim does not allow reserved capacity.
fn usable_reservations<'a>(
    candidate: &'a InstanceType,
    requirements: &Requirements,
) -> impl Iterator<Item = (&'a Offering, &'a Reservation)> {
    candidate.usable_offerings(requirements).filter_map(|offering| Some((offering, offering.reservation.as_ref()?)))
}

/// Leaves the type with just these offerings, unless there are none.
fn narrow(candidate: &mut InstanceType, offerings: Vec<Offering>) -> bool {
    let any = !offerings.is_empty();
    if any {
        candidate.offerings = offerings;
    }
    any
}
