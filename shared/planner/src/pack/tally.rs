//! Caps on how many pods of a kind share a node: host ports, and anti-affinity and spread by hostname.

/// So many pods that carry a token, and the most that may be on the node with them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mark {
    pub token: usize,
    pub count: u32,
    pub limit: u32,
}

/// The marks of a pod, or of all the pods on a node, in the order of their tokens.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tally(Vec<Mark>);

impl Tally {
    pub fn marks(&self) -> &[Mark] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn enter(&mut self, mark: Mark) {
        match self.0.binary_search_by_key(&mark.token, |each| each.token) {
            Ok(at) => {
                self.0[at].count += mark.count;
                self.0[at].limit = self.0[at].limit.min(mark.limit);
            }
            Err(at) => self.0.insert(at, mark),
        }
    }

    pub fn add(&mut self, other: &Self, times: u32) {
        other.0.iter().for_each(|mark| self.enter(Mark { count: mark.count * times, ..*mark }));
    }

    /// How many more pods with these marks the node can take.
    #[inline]
    pub fn room_for(&self, other: &Self) -> u32 {
        if other.is_empty() { u32::MAX } else { self.room_for_marked(other) }
    }

    fn room_for_marked(&self, other: &Self) -> u32 {
        let room = |mark: &Mark| {
            let present = self.0.binary_search_by_key(&mark.token, |each| each.token).map(|at| self.0[at]);
            let (count, limit) =
                present.map_or((0, mark.limit), |present| (present.count, present.limit.min(mark.limit)));
            limit.saturating_sub(count).checked_div(mark.count).unwrap_or(if count <= mark.limit {
                u32::MAX
            } else {
                0
            })
        };
        other.0.iter().map(room).min().unwrap_or(u32::MAX)
    }
}

impl FromIterator<Mark> for Tally {
    fn from_iter<I: IntoIterator<Item = Mark>>(marks: I) -> Self {
        let mut tally = Self::default();
        marks.into_iter().for_each(|mark| tally.enter(mark));
        tally
    }
}
