//! Turns requests and capacities into vectors of integers, with an axis for each resource and volume driver that the
//! waiting pods use.

use std::collections::{BTreeMap, BTreeSet};

use joiner_core::quantity::Quantity;
use joiner_core::resources::{self, Resources};
use joiner_core::snapshot::{Attachment, PodId, PodRecord, Snapshot};

/// An amount on each axis.
pub(crate) type Vector = Vec<i64>;

/// Stands for "unlimited": more than any node has, yet far from overflow.
pub(crate) const UNLIMITED: i64 = 1 << 56;
/// Attachment slots for up to this many shared volumes are set aside on every node. With more shared volumes, each pod
/// counts its own, which overestimates.
const MAX_SET_ASIDE: usize = 4;

/// Converts a quantity to the units that kube-scheduler counts in: millicores for CPU, and whole units otherwise.
pub(crate) fn amount(resource: &str, quantity: Quantity) -> i64 {
    (if resource == resources::CPU { quantity.millis() } else { quantity.units() }).clamp(-UNLIMITED, UNLIMITED)
}

#[inline]
pub(crate) fn fits(size: &[i64], room: &[i64]) -> bool {
    (0..size.len().min(room.len())).all(|axis| size[axis] <= room[axis])
}

pub(crate) fn add(total: &mut [i64], size: &[i64], times: i64) {
    total.iter_mut().zip(size).for_each(|(total, size)| *total = total.saturating_add(size.saturating_mul(times)));
}

/// The axes of one plan. The resources come first. Each volume driver then has two axes: its free attachment slots, and
/// whether its shared volumes fit.
pub(crate) struct Dimensions<'a> {
    pub resources: Vec<&'a str>,
    /// The volumes that several pods use.
    shared: BTreeSet<Attachment<'a>>,
    /// For each driver, the shared volumes for which slots are set aside.
    shared_volumes: BTreeMap<&'a str, BTreeSet<Attachment<'a>>>,
}

impl<'a> Dimensions<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        waiting: &[PodId],
        bound: impl Iterator<Item = &'a PodRecord>,
        requests: impl Iterator<Item = &'a Resources>,
    ) -> Self {
        let names: BTreeSet<_> = requests.flat_map(|requests| requests.iter().map(|(name, _)| name)).collect();
        let mut users: BTreeMap<Attachment, usize> = BTreeMap::new();
        for pod in waiting {
            snapshot.volumes.attachments(snapshot.pod(*pod)).for_each(|each| *users.entry(each).or_default() += 1);
        }
        if !users.is_empty() {
            for attachment in bound.flat_map(|pod| snapshot.volumes.attachments(pod)) {
                users.entry(attachment).and_modify(|users| *users += 1);
            }
        }
        let mut shared_volumes: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for (attachment, users) in users {
            shared_volumes.entry(attachment.driver).or_default().extend((users > 1).then_some(attachment));
        }
        let shared = shared_volumes.values().flatten().copied().collect();
        shared_volumes.values_mut().filter(|shared| shared.len() > MAX_SET_ASIDE).for_each(BTreeSet::clear);
        Self { resources: names.into_iter().collect(), shared, shared_volumes }
    }

    pub fn is_shared(&self, volume: &Attachment<'a>) -> bool {
        self.shared.contains(volume)
    }

    pub fn len(&self) -> usize {
        self.resources.len() + 2 * self.shared_volumes.len()
    }

    pub fn counts_volumes(&self) -> bool {
        !self.shared_volumes.is_empty()
    }

    /// The driver whose slots an axis beyond the resources counts.
    pub fn driver(&self, axis: usize) -> Option<&'a str> {
        self.shared_volumes.keys().nth(axis.checked_sub(self.resources.len())? / 2).copied()
    }

    /// The amounts on the resource axes.
    pub fn measure(&self, resources: &Resources) -> Vector {
        self.resources.iter().map(|name| amount(name, resources.get(name))).collect()
    }

    /// What a pod with these volumes takes on the volume axes.
    pub fn slots_taken(&self, volumes: &BTreeSet<Attachment<'a>>) -> Vector {
        let on_driver = |(driver, shared): (&&str, &BTreeSet<Attachment<'a>>)| {
            let own = volumes.difference(shared).filter(|volume| volume.driver == *driver);
            [own.count() as i64, i64::from(!volumes.is_disjoint(shared))]
        };
        self.shared_volumes.iter().flat_map(on_driver).collect()
    }

    /// What a node has left on the volume axes.
    pub fn slots_left(&self, attached: &BTreeSet<Attachment<'a>>, limit: impl Fn(&str) -> Option<i64>) -> Vector {
        let on_driver = |(driver, shared): (&&str, &BTreeSet<Attachment<'a>>)| {
            let in_use = attached.iter().filter(|volume| volume.driver == *driver).count() as i64;
            let free = (limit(driver).unwrap_or(UNLIMITED) - in_use).max(0);
            let set_aside = shared.difference(attached).count() as i64;
            if set_aside <= free { [free - set_aside, UNLIMITED] } else { [free, 0] }
        };
        self.shared_volumes.iter().flat_map(on_driver).collect()
    }
}
