//! Caps on how many pods of a kind may share a node. They express host ports, and anti-affinity and spread by hostname.

/// `count` pods of the kind that `key` names, and the `limit` on such pods on the same node. A pod that only avoids a
/// kind has a count of zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Cap {
    pub key: usize,
    pub count: u32,
    pub limit: u32,
}

/// The caps of one pod, or of all the pods on a node, sorted by key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Caps(Vec<Cap>);

impl Caps {
    pub fn as_slice(&self) -> &[Cap] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn insert(&mut self, cap: Cap) {
        match self.0.binary_search_by_key(&cap.key, |each| each.key) {
            Ok(at) => {
                self.0[at].count += cap.count;
                self.0[at].limit = self.0[at].limit.min(cap.limit);
            }
            Err(at) => self.0.insert(at, cap),
        }
    }

    pub fn add(&mut self, other: &Self, times: u32) {
        other.0.iter().for_each(|cap| self.insert(Cap { count: cap.count * times, ..*cap }));
    }

    /// How many more pods with the caps `other` this node can take.
    #[inline]
    pub fn room_for(&self, other: &Self) -> u32 {
        if other.is_empty() { u32::MAX } else { self.room_for_capped(other) }
    }

    fn room_for_capped(&self, other: &Self) -> u32 {
        let room = |cap: &Cap| {
            let present = self.0.binary_search_by_key(&cap.key, |each| each.key).map(|at| self.0[at]);
            let (count, limit) =
                present.map_or((0, cap.limit), |present| (present.count, present.limit.min(cap.limit)));
            limit.saturating_sub(count).checked_div(cap.count).unwrap_or(if count <= cap.limit { u32::MAX } else { 0 })
        };
        other.0.iter().map(room).min().unwrap_or(u32::MAX)
    }
}

impl FromIterator<Cap> for Caps {
    fn from_iter<I: IntoIterator<Item = Cap>>(caps: I) -> Self {
        let mut node_caps = Self::default();
        caps.into_iter().for_each(|cap| node_caps.insert(cap));
        node_caps
    }
}
