//! What stops removals in a whole cluster or pool.

use crate::api::NodePool;
use crate::keys;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Controls {
    pub is_paused: bool,
    /// The CRD of NodeClaims or of NodePools is being deleted, or is gone.
    pub is_crd_deleting: bool,
}

impl Controls {
    /// In an emergency a mistyped value must still stop the evictions, so only `false` does not.
    pub fn pauses(self, pool: Option<&NodePool>) -> bool {
        let value = pool.and_then(|pool| pool.annotation(keys::PAUSED));
        self.is_paused || value.is_some_and(|value| !value.trim().eq_ignore_ascii_case("false"))
    }
}
