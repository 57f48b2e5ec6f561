//! Chooses among machines: which are worth a look, and which is cheapest.

use std::rc::Rc;

use fixedbitset::FixedBitSet;

use super::allowance::Allowance;
use super::dimensions::{self, fits};
use super::pack::{Item, Offer};
use super::reach::Reach;
use super::supply::{Machine, Site, Supply};
use super::variety::is_varied;

/// The machines at a site that hold the pods and that the limits allow, cheapest first.
pub(super) fn holding<'s>(
    supply: &'s Supply,
    allowance: &'s Allowance,
    reach: &'s Reach,
    site: usize,
    size: &'s [i64],
) -> impl Iterator<Item = Machine> + 's {
    let types = reach.types_at(site);
    let by_price = types.map_or(&[][..], |_| &supply.sites[site].by_price);
    let machines = by_price.iter().filter(move |each| types.is_some_and(|types| types.contains(**each)));
    let machines = machines.map(move |each| Machine { site, instance_type: *each });
    machines.filter(move |machine| fits(size, supply.room(*machine)) && allowance.covers(supply, *machine))
}

/// As at launch, an exotic type is chosen only where it is reserved or no ordinary one will do.
pub(super) fn cheapest(supply: &Supply, allowance: &Allowance, reach: &Reach, size: &[i64]) -> Option<Machine> {
    let is_avoided = |machine: &Machine| supply.is_exotic(*machine) && !supply.sites[machine.site].is_reserved();
    let best_at = |site| {
        let mut machines = holding(supply, allowance, reach, site, size).peekable();
        let first = *machines.peek()?;
        Some(machines.find(|machine| !is_avoided(machine)).unwrap_or(first))
    };
    let sites = reach.sites().map(|(site, _)| site).filter(|site| is_varied(supply, allowance, reach, *site, size));
    sites
        .filter_map(best_at)
        .min_by(|a, b| is_avoided(a).cmp(&is_avoided(b)).then(supply.cost(*a).total_cmp(&supply.cost(*b))))
}

/// The machines that no other beats: none is as cheap and as roomy, takes the same pods and is charged no more.
pub(super) fn worth_buying(
    supply: &Supply,
    allowance: &Allowance,
    classes: &[&Reach],
    items: &[Item],
) -> (Vec<Machine>, Vec<Offer>) {
    let mut demand = vec![0; items.first().map_or(0, |item| item.size.len())];
    items.iter().for_each(|item| dimensions::add(&mut demand, &item.size, item.count.into()));
    let mut candidates = Vec::new();
    for (at, site) in supply.sites.iter().enumerate() {
        let parts = parts_by_class(site, classes.iter().map(|reach| reach.types_at(at)));
        for instance_type in site.by_price.iter().copied() {
            let machine = Machine { site: at, instance_type };
            let part = parts.iter().find(|(types, _)| types.contains(instance_type));
            candidates.extend(
                part.filter(|_| allowance.covers(supply, machine)).map(|(_, classes)| (machine, classes.clone())),
            );
        }
    }
    candidates.sort_by(|(a, _), (b, _)| supply.cost(*a).total_cmp(&supply.cost(*b)));

    let (mut machines, mut offers) = (Vec::new(), Vec::<Offer>::new());
    let mut offer = Offer::default();
    for (machine, classes) in candidates {
        // Room beyond what all the pods need between them is worth nothing.
        offer.room.clear();
        offer.room.extend(supply.room(machine).iter().zip(&demand).map(|(room, demand)| *room.min(demand)));
        offer.charges.clear();
        offer.charges.extend(allowance.charges(supply, machine));
        offer.is_prepaid = supply.sites[machine.site].is_reserved();
        offer.is_exotic = supply.is_exotic(machine) && !offer.is_prepaid;
        (offer.cost, offer.classes) = (supply.cost(machine), classes);
        if !offers.iter().rev().any(|kept| kept.is_as_good_as(&offer)) {
            machines.push(machine);
            offers.push(offer.clone());
        }
    }
    (machines, offers)
}

/// Divides a site's types by the classes that can use them, leaving out those that none can.
fn parts_by_class<'t>(
    site: &Site,
    classes: impl ExactSizeIterator<Item = Option<&'t FixedBitSet>>,
) -> Vec<(FixedBitSet, Rc<FixedBitSet>)> {
    let mut parts = vec![(site.types.clone(), FixedBitSet::with_capacity(classes.len()))];
    for (class, usable) in classes.enumerate().filter_map(|(class, usable)| Some((class, usable?))) {
        for at in 0..parts.len() {
            let (types, users) = &mut parts[at];
            if types.is_subset(usable) {
                users.insert(class);
            } else if !types.is_disjoint(usable) {
                let mut split = (&*types & usable, users.clone());
                split.1.insert(class);
                types.difference_with(usable);
                parts.push(split);
            }
        }
    }
    parts.into_iter().filter(|(_, users)| !users.is_clear()).map(|(types, users)| (types, Rc::new(users))).collect()
}
