//! Karpenter's leader lease. A tenant can make one of that name in its own namespace, so the name alone proves nothing.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::ClassKind;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use kube::ResourceExt;
use kube::api::ListParams;

use super::{is_held, renewed_at};
use crate::client::Cluster;
use crate::error::Result;

/// Where Karpenter's guides install it.
const USUAL_NAMESPACES: [&str; 2] = ["kube-system", "karpenter"];
/// Karpenter renews its lease every few seconds, whatever duration the lease states.
const STALE_AFTER: SignedDuration = SignedDuration::from_mins(5);

impl Cluster {
    /// Whether a Karpenter controller is the leader, and so acts on the pools that Joiner serves. A lease that cannot be
    /// read counts as held.
    pub async fn is_karpenter_leading(&self, lease_name: &str) -> Result<bool> {
        if ClassKind::served().shares_the_cluster() {
            return Ok(false);
        }
        let select = ListParams::default().fields(&format!("metadata.name={lease_name}"));
        let now = self.now();
        let mut held_in = HashSet::new();
        let note = |lease: Lease| held_in.extend(lease.namespace().filter(|_| is_being_renewed(&lease, now)));
        let unreadable = self.visit(select, note).await?;
        held_in.extend(unreadable.into_iter().filter_map(|lease| lease.reference.namespace));

        let mut is_leading = USUAL_NAMESPACES.iter().any(|namespace| held_in.contains(*namespace));
        if !is_leading && !held_in.is_empty() {
            let check = |binding| is_leading |= karpenter_namespaces(&binding).any(|it| held_in.contains(it));
            self.visit(ListParams::default(), check).await?;
        }
        Ok(is_leading)
    }
}

fn is_being_renewed(lease: &Lease, now: Timestamp) -> bool {
    is_held(lease, now) && renewed_at(lease).is_none_or(|time| now.duration_since(time).abs() < STALE_AFTER)
}

/// Where the service accounts are that have Karpenter's cluster role, which only an administrator can give.
fn karpenter_namespaces(binding: &ClusterRoleBinding) -> impl Iterator<Item = &str> {
    let is_karpenters = binding.labels().get("app.kubernetes.io/name").is_some_and(|name| name == "karpenter")
        || binding.role_ref.name.trim_end_matches("-core").ends_with("karpenter");
    binding.subjects.iter().flatten().filter(move |_| is_karpenters).filter_map(|it| it.namespace.as_deref())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::tests::scripted;

    fn list(items: Value) -> (u16, Vec<Value>) {
        (200, vec![json!({"metadata": {}, "items": items})])
    }

    async fn is_leading(namespace: &str, minutes_ago: i64, role: &str) -> bool {
        let renewed = format!("{:.6}", Timestamp::now() - SignedDuration::from_mins(minutes_ago));
        let spec = json!({"holderIdentity": "a", "leaseDurationSeconds": i32::MAX, "renewTime": renewed});
        let binding = json!({
            "roleRef": {"apiGroup": "", "kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "ServiceAccount", "name": "controller", "namespace": "infra"}],
        });
        let lease = json!({"metadata": {"namespace": namespace}, "spec": spec});
        let (cluster, _) = scripted(vec![list(json!([lease])), list(json!([binding]))]);
        cluster.is_karpenter_leading("karpenter-leader-election").await.unwrap()
    }

    #[tokio::test]
    async fn a_lease_counts_only_where_karpenter_is_installed() {
        assert!(is_leading("kube-system", 0, "view").await);
        assert!(is_leading("infra", 0, "prod-karpenter-core").await);
        assert!(!is_leading("infra", 0, "view").await);
        assert!(!is_leading("tenant", 0, "karpenter").await);
    }

    #[tokio::test]
    async fn a_lease_that_nobody_renews_ends_whatever_it_states() {
        assert!(is_leading("kube-system", 4, "view").await);
        assert!(!is_leading("kube-system", 6, "view").await);
        assert!(!is_leading("kube-system", -60, "view").await);
    }
}
