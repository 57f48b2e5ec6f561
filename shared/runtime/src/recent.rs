//! Keeps an observing Joiner from logging the same line every minute.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::{SignedDuration, Timestamp};

const REPEAT_AFTER: SignedDuration = SignedDuration::from_hours(1);

#[derive(Default)]
pub(crate) struct RecentLines {
    times: HashMap<u64, Timestamp>,
    pruned: Timestamp,
}

impl RecentLines {
    pub fn is_due(&mut self, subject: impl Hash, now: Timestamp) -> bool {
        let is_recent = |time: &Timestamp| now.duration_since(*time) < REPEAT_AFTER;
        if !is_recent(&self.pruned) {
            self.times.retain(|_, time| is_recent(time));
            self.pruned = now;
        }
        let mut hasher = DefaultHasher::new();
        subject.hash(&mut hasher);
        let logged = self.times.entry(hasher.finish()).or_default();
        let is_due = !is_recent(logged);
        if is_due {
            *logged = now;
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subject_comes_up_once_an_hour_and_is_then_forgotten() {
        let mut logged = RecentLines::default();
        let at = |minutes| Timestamp::constant(1_800_000_000, 0) + SignedDuration::from_mins(minutes);
        let asked = [("a", 0), ("a", 1), ("b", 1), ("a", 59), ("a", 60), ("a", 180)];
        assert_eq!(asked.map(|(it, minutes)| logged.is_due(it, at(minutes))), [true, false, true, false, true, true]);
        assert_eq!(logged.times.len(), 1);
    }
}
