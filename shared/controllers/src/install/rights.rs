//! Which bindings of `deploy/rbac-optional.yaml` have their subjects.

use joiner_core::api::{NodeClaim, NodePool};
use joiner_core::{keys, records};
use k8s_openapi::api::rbac::v1::{ClusterRoleBinding, Subject};

pub const SURGE_BINDING: &str = "joiner:surge";

#[derive(Clone, Copy, Debug)]
pub struct OptionalRights {
    pub steering: bool,
    pub node_overlay: bool,
    pub surge: bool,
}

impl OptionalRights {
    pub fn needs(self, binding: &str) -> bool {
        match binding {
            "joiner:steering" => self.steering,
            "joiner:overlay-reader" | "joiner:overlay-status" => self.node_overlay,
            SURGE_BINDING => self.surge,
            _ => false,
        }
    }
}

/// Whether a pool has opted in to surges, or a drain that began while one had is still going on.
pub fn needs_surge(pools: &[NodePool], claims: &[NodeClaim]) -> bool {
    let key = keys::SURGE_SINGLE_REPLICAS;
    pools.iter().any(|pool| records::is_set(pool, key)) || claims.iter().any(|claim| records::is_set(claim, key))
}

pub(crate) fn surge_binding(stored: &ClusterRoleBinding, is_needed: bool) -> ClusterRoleBinding {
    let termination = Subject {
        api_group: Some("rbac.authorization.k8s.io".into()),
        kind: "Group".into(),
        name: "joiner:termination".into(),
        namespace: None,
    };
    ClusterRoleBinding { subjects: is_needed.then(|| vec![termination]), ..stored.clone() }
}
