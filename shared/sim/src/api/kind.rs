//! The kinds that the API server serves. A request for any other gets 404.

/// `apiVersion`, and the plural name in a URL.
macro_rules! kinds {
    ($($kind:ident $api_version:literal $plural:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Kind { $($kind,)* }

        impl Kind {
            pub(super) const ALL: &[Self] = &[$(Self::$kind,)*];

            pub(crate) fn name(self) -> &'static str {
                match self { $(Self::$kind => stringify!($kind),)* }
            }

            pub(crate) fn api_version(self) -> &'static str {
                match self { $(Self::$kind => $api_version,)* }
            }

            pub(crate) fn plural(self) -> &'static str {
                match self { $(Self::$kind => $plural,)* }
            }
        }
    };
}

kinds! {
    Pod "v1" "pods",
    Node "v1" "nodes",
    NodeClaim "karpenter.sh/v1" "nodeclaims",
    NodePool "karpenter.sh/v1" "nodepools",
    EC2NodeClass "karpenter.k8s.aws/v1" "ec2nodeclasses",
    NodeOverlay "karpenter.sh/v1alpha1" "nodeoverlays",
    ConfigMap "v1" "configmaps",
    Event "v1" "events",
    Namespace "v1" "namespaces",
    PersistentVolume "v1" "persistentvolumes",
    PersistentVolumeClaim "v1" "persistentvolumeclaims",
    ResourceQuota "v1" "resourcequotas",
    DaemonSet "apps/v1" "daemonsets",
    Deployment "apps/v1" "deployments",
    ReplicaSet "apps/v1" "replicasets",
    StatefulSet "apps/v1" "statefulsets",
    Job "batch/v1" "jobs",
    Lease "coordination.k8s.io/v1" "leases",
    PodDisruptionBudget "policy/v1" "poddisruptionbudgets",
    ClusterRoleBinding "rbac.authorization.k8s.io/v1" "clusterrolebindings",
    CustomResourceDefinition "apiextensions.k8s.io/v1" "customresourcedefinitions",
    CSINode "storage.k8s.io/v1" "csinodes",
    StorageClass "storage.k8s.io/v1" "storageclasses",
    VolumeAttachment "storage.k8s.io/v1" "volumeattachments",
}

impl Kind {
    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| kind.name() == name)
    }

    pub(crate) fn is_custom(self) -> bool {
        matches!(self, Self::NodeClaim | Self::NodePool | Self::EC2NodeClass | Self::NodeOverlay)
    }

    pub(crate) fn is_namespaced(self) -> bool {
        use Kind::*;
        let is_storage = matches!(self, PersistentVolume | CSINode | StorageClass | VolumeAttachment);
        !(self.is_custom()
            || is_storage
            || matches!(self, Node | Namespace | ClusterRoleBinding | CustomResourceDefinition))
    }

    /// The name of a custom kind's CRD.
    pub(crate) fn definition(self) -> String {
        format!("{}.{}", self.plural(), self.api_version().split('/').next().unwrap_or_default())
    }
}
