//! The zones that Application Recovery Controller has shifted the cluster away from.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::Catalog;

const HOUR: i64 = 3600;
/// An autoshift has no end. It is assumed to last for this long after it was last seen.
const AUTOSHIFT_HOURS: i64 = 24;

/// A shift that is applied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ZonalShift {
    pub zone_id: String,
    pub until: Option<Timestamp>,
}

impl Catalog {
    /// Stores ARC's answer. Without one, the known shifts apply until they end. Returns whether anything changed.
    pub fn refresh_shifts(&mut self, answer: Option<&[ZonalShift]>, now: Timestamp) -> bool {
        let before = self.shifts.clone();
        if let Some(shifts) = answer {
            // In whole hours, so that the catalog is not stored again every minute.
            let open_end = Timestamp::from_second((now.as_second() / HOUR + AUTOSHIFT_HOURS) * HOUR);
            self.shifts.clear();
            for shift in shifts {
                let until = shift.until.or(open_end.as_ref().ok().copied()).unwrap_or(Timestamp::MAX);
                self.shifts.entry(shift.zone_id.clone()).and_modify(|it| *it = until.max(*it)).or_insert(until);
            }
        }
        self.shifts.retain(|_, until| *until > now);
        self.shifts != before
    }

    /// The names of the zones with a shift.
    pub fn shifted_zones(&self) -> BTreeSet<String> {
        self.zones.iter().filter(|zone| self.shifts.contains_key(&zone.id)).map(|zone| zone.name.clone()).collect()
    }
}
