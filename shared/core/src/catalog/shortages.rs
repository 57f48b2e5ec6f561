//! What EC2 has lately been unable to supply.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::stored::FormatVersion;
use super::{CapacityType, Diagnosis, Failures};
use crate::api::NodeClaim;
use crate::duration;

/// EC2 often reclaims many nodes of a spot pool at once, so warnings this close together count as one interruption.
const ONE_INTERRUPTION: SignedDuration = SignedDuration::from_mins(10);
const INTERRUPTIONS_COUNT_FOR: SignedDuration = SignedDuration::from_hours(3);
/// The replacement's start, the pods' restart and their unsaved work.
const LOST_IN_AN_INTERRUPTION: SignedDuration = SignedDuration::from_mins(15);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shortage {
    Offering {
        capacity_type: CapacityType,
        instance_type: String,
        zone: String,
    },
    /// An offering within one placement group. Outside the group it may still be available.
    GroupOffering {
        group: String,
        capacity_type: CapacityType,
        instance_type: String,
        zone: String,
    },
    /// A zone in which a placement group takes no more instances.
    GroupZone {
        group: String,
        zone: String,
    },
    /// A zone that cannot supply what one node class asks for, such as its volume type.
    ClassZone {
        class: String,
        zone: String,
    },
    /// A type that exceeds a vCPU quota, as does any other under that quota which is no smaller.
    Quota {
        capacity_type: CapacityType,
        instance_type: String,
    },
    /// Every offering of this kind.
    CapacityType(CapacityType),
    /// A subnet that is gone or has no free addresses, by ID.
    Subnet(String),
    /// A full capacity reservation, by ID.
    Reservation(String),
}

impl fmt::Display for Shortage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Offering { capacity_type, instance_type, zone } => {
                write!(f, "{capacity_type} {instance_type} in {zone}")
            }
            Self::GroupOffering { group, capacity_type, instance_type, zone } => {
                write!(f, "{capacity_type} {instance_type} in {zone} and the placement group {group}")
            }
            Self::GroupZone { group, zone } => write!(f, "the placement group {group} in {zone}"),
            Self::ClassZone { class, zone } => write!(f, "{zone} for the node class {class}"),
            Self::Quota { capacity_type, instance_type } => {
                write!(f, "{capacity_type} {instance_type} and larger types under its quota")
            }
            Self::CapacityType(capacity_type) => write!(f, "all {capacity_type} instances"),
            Self::Subnet(id) | Self::Reservation(id) => f.write_str(id),
        }
    }
}

impl Shortage {
    fn key(&self) -> String {
        match self {
            Self::Offering { capacity_type, instance_type, zone } => format!("{capacity_type}:{instance_type}:{zone}"),
            Self::GroupOffering { group, capacity_type, instance_type, zone } => {
                format!("{capacity_type}:{instance_type}:{zone}:{group}")
            }
            Self::GroupZone { group, zone } => format!("placement-group:{group}:{zone}"),
            Self::ClassZone { class, zone } => format!("class:{class}:{zone}"),
            Self::Quota { capacity_type, instance_type } => format!("quota:{capacity_type}:{instance_type}"),
            Self::CapacityType(capacity_type) => capacity_type.to_string(),
            Self::Subnet(id) => format!("subnet:{id}"),
            Self::Reservation(id) => format!("reservation:{id}"),
        }
    }

    fn ttl(&self) -> SignedDuration {
        // A reservation's mark need only last until EC2's own count has caught up.
        SignedDuration::from_mins(if matches!(self, Self::Reservation(_)) { 1 } else { 3 })
    }
}

/// Shortages, each with the time at which it expires.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Shortages {
    version: FormatVersion,
    until: BTreeMap<String, Timestamp>,
    pub failures: Failures,
    /// When each spot pool has lately interrupted nodes, by `<instance type>:<zone>`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    interruptions: BTreeMap<String, BTreeSet<Timestamp>>,
}

impl Shortages {
    /// Marking again restarts the period.
    pub fn mark(&mut self, shortage: Shortage, now: Timestamp) {
        self.extend_to(shortage.key(), duration::after(now, shortage.ttl()));
    }

    /// Also remembers the interruption, if the shortage is of a spot pool.
    pub fn mark_interrupted(&mut self, shortage: Shortage, now: Timestamp) {
        if let Shortage::Offering { capacity_type: CapacityType::Spot, instance_type, zone } = &shortage {
            self.note_interruption(format!("{instance_type}:{zone}"), now);
        }
        self.mark(shortage, now);
    }

    fn note_interruption(&mut self, pool: String, time: Timestamp) {
        let times = self.interruptions.entry(pool).or_default();
        if times.iter().all(|other| time.duration_since(*other).abs() >= ONE_INTERRUPTION) {
            times.insert(time);
        }
    }

    /// The share of its work that a node of the spot pool would lose, if interruptions went on at their recent rate.
    pub fn lost_share(&self, instance_type: &str, zone: &str, now: Timestamp) -> f64 {
        if self.interruptions.is_empty() {
            return 0.0;
        }
        let times = self.interruptions.get(&format!("{instance_type}:{zone}")).into_iter().flatten();
        let count = times.filter(|time| now.duration_since(**time) < INTERRUPTIONS_COUNT_FOR).count();
        count as f64 * LOST_IN_AN_INTERRUPTION.div_duration_f64(INTERRUPTIONS_COUNT_FOR)
    }

    /// Records what one failed launch has shown. Returns whether this kind of failure is new for the claim's pool.
    pub fn note_failure(
        &mut self,
        claim: &NodeClaim,
        diagnosis: Option<&Diagnosis>,
        shortages: Vec<Shortage>,
        now: Timestamp,
    ) -> bool {
        let failure = diagnosis.map(|diagnosis| self.failures.note_claim(claim, diagnosis, now));
        let (is_new, pause) = (failure.is_some_and(|it| it.count == 1), failure.map(|it| it.quota_pause()));
        for shortage in shortages {
            match (&shortage, pause) {
                (Shortage::Quota { .. }, Some(pause)) => self.extend_to(shortage.key(), duration::after(now, pause)),
                _ => self.mark(shortage, now),
            }
        }
        is_new
    }

    /// The types with a [`Shortage::Quota`].
    pub(super) fn over_quota(&self, capacity_type: CapacityType, now: Timestamp) -> impl Iterator<Item = &str> {
        let start = Shortage::Quota { capacity_type, instance_type: String::new() }.key();
        let marks = self.until.range(start.clone()..);
        let marks = marks.map_while(move |(key, until)| Some((key.strip_prefix(&start)?, *until)));
        marks.filter(move |(_, until)| *until > now).map(|(instance_type, _)| instance_type)
    }

    pub fn contains(&self, shortage: &Shortage, now: Timestamp) -> bool {
        self.until.get(&shortage.key()).is_some_and(|until| *until > now)
    }

    pub fn merge(&mut self, other: &Self) {
        other.until.iter().for_each(|(key, until)| self.extend_to(key.clone(), *until));
        self.failures.merge(&other.failures);
        for (pool, times) in &other.interruptions {
            times.iter().for_each(|time| self.note_interruption(pool.clone(), *time));
        }
    }

    pub fn prune(&mut self, now: Timestamp) {
        self.failures.prune(now);
        self.until.retain(|_, until| *until > now);
        self.interruptions.retain(|_, times| {
            times.retain(|time| now.duration_since(*time) < INTERRUPTIONS_COUNT_FOR);
            !times.is_empty()
        });
    }

    /// Whether nothing is marked.
    pub fn is_empty(&self) -> bool {
        self.until.is_empty()
    }

    fn extend_to(&mut self, key: String, until: Timestamp) {
        self.until.entry(key).and_modify(|known| *known = until.max(*known)).or_insert(until);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::NOW;

    #[test]
    fn each_wave_of_interruptions_counts_once_for_three_hours() {
        let at = |minutes| NOW + SignedDuration::from_mins(minutes);
        let mut stored = Shortages::default();
        for minutes in [0, 0, 5, 60] {
            let (mut found, instance_type, zone) = (Shortages::default(), "c6a.large".into(), "a".into());
            found.mark_interrupted(
                Shortage::Offering { capacity_type: CapacityType::Spot, instance_type, zone },
                at(minutes),
            );
            stored.merge(&found);
        }
        assert_eq!([61, 181, 241].map(|it| stored.lost_share("c6a.large", "a", at(it)) * 12.0), [2.0, 1.0, 0.0]);
        assert_eq!(stored.lost_share("c6a.large", "b", at(61)), 0.0);
        stored.prune(at(241));
        assert_eq!(stored, Shortages::default());
    }
}
