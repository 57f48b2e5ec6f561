//! A value over time. Joiner acts on what it read a moment ago, so the checker asks what may have held since then.

use crate::clock::{self, Time};

pub(super) struct Timeline<T>(Vec<(Time, T)>);

impl<T: Default> Default for Timeline<T> {
    fn default() -> Self {
        Self(vec![(Time::ZERO, T::default())])
    }
}

impl<T: PartialEq> Timeline<T> {
    pub fn set(&mut self, value: T) {
        if *self.latest() != value {
            self.0.push((clock::now(), value));
        }
    }

    pub fn latest(&self) -> &T {
        &self.0[self.0.len() - 1].1
    }

    /// Each value that held at some moment of the period.
    pub fn between(&self, start: Time, end: Time) -> impl Iterator<Item = &T> + Clone {
        let first = self.0.partition_point(|(time, _)| *time < start).saturating_sub(1);
        self.0[first..].iter().take_while(move |(time, _)| *time <= end).map(|(_, value)| value)
    }

    pub fn since(&self, start: Time) -> impl Iterator<Item = &T> + Clone {
        self.between(start, Time::MAX)
    }
}
