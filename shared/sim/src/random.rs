//! Every choice comes from the seed. Each kind of choice has its own stream, so that one more call by Joiner does not
//! change what the users do.

use std::ops::RangeInclusive;
use std::time::Duration;

pub(crate) struct Random(fastrand::Rng);

impl Random {
    pub fn new(seed: u64, stream: &str) -> Self {
        Self(fastrand::Rng::with_seed(fastrand::Rng::with_seed(seed).u64(..) ^ hash(stream)))
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        probability > 0.0 && self.0.f64() < probability
    }

    pub fn number(&mut self, range: RangeInclusive<u64>) -> u64 {
        self.0.u64(range)
    }

    pub fn millis(&mut self, range: RangeInclusive<u64>) -> Duration {
        Duration::from_millis(self.number(range))
    }

    pub fn seconds(&mut self, range: RangeInclusive<u64>) -> Duration {
        self.millis(range.start() * 1000..=range.end() * 1000)
    }

    pub fn one_of<T: Clone, const N: usize>(&mut self, items: [T; N]) -> T {
        items[self.number(0..=N as u64 - 1) as usize].clone()
    }

    pub fn pick<T>(&mut self, items: impl IntoIterator<Item = T>) -> Option<T> {
        let mut items = Vec::from_iter(items);
        // Drawn even for an empty list, so that the stream stays in step.
        let index = (self.0.u64(..) as usize).checked_rem(items.len())?;
        Some(items.swap_remove(index))
    }

    /// What the API server adds to a `generateName`.
    pub fn suffix(&mut self) -> String {
        (0..5).map(|_| char::from(self.one_of(*b"bcdfghjklmnpqrstvwxz2456789"))).collect()
    }
}

/// FNV-1a. The standard library's hash may change between releases, and a seed must not.
pub(crate) fn hash(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}
