//! Keeps an observing Joiner from logging the same line every minute, since nothing that it finds gets done.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::{SignedDuration, Timestamp};

use super::Invocation;

const REPEAT_AFTER: SignedDuration = SignedDuration::from_hours(1);

#[derive(Default)]
pub(crate) struct Said {
    times: HashMap<u64, Timestamp>,
    pruned: Timestamp,
}

impl Invocation {
    /// True at most once an hour for a subject, in each process.
    pub fn is_news(&self, subject: impl Hash) -> bool {
        self.cache.logged.borrow_mut().is_news(subject, self.now())
    }
}

impl Said {
    fn is_news(&mut self, subject: impl Hash, now: Timestamp) -> bool {
        let is_recent = |time: &Timestamp| now.duration_since(*time) < REPEAT_AFTER;
        if !is_recent(&self.pruned) {
            self.times.retain(|_, time| is_recent(time));
            self.pruned = now;
        }
        let mut hasher = DefaultHasher::new();
        subject.hash(&mut hasher);
        let said = self.times.entry(hasher.finish()).or_default();
        let is_news = !is_recent(said);
        if is_news {
            *said = now;
        }
        is_news
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subject_comes_up_once_an_hour_and_is_then_forgotten() {
        let mut said = Said::default();
        let at = |minutes| Timestamp::constant(1_800_000_000, 0) + SignedDuration::from_mins(minutes);
        let asked = [("a", 0), ("a", 1), ("b", 1), ("a", 59), ("a", 60), ("a", 180)];
        assert_eq!(asked.map(|(it, minutes)| said.is_news(it, at(minutes))), [true, false, true, false, true, true]);
        assert_eq!(said.times.len(), 1);
    }
}
