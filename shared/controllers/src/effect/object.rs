//! The kinds of Kubernetes object that controllers write.

use joiner_core::api::{CapacityBuffer, EC2NodeClass, NodeClaim, NodeOverlay, NodePool};
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use kube_core::{ApiResource, ObjectMeta};
use serde::Serialize;

macro_rules! kinds {
    ($($kind:ident),+) => {
        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[serde(untagged)]
        pub enum Object {
            $($kind(Box<$kind>)),+
        }

        impl Object {
            pub fn metadata(&self) -> &ObjectMeta {
                match self { $(Self::$kind(object) => &object.metadata),+ }
            }

            pub fn resource(&self) -> ApiResource {
                match self { $(Self::$kind(_) => ApiResource::erase::<$kind>(&())),+ }
            }

            /// Reads another object of the same kind.
            pub fn parse_alike(&self, json: &str) -> serde_json::Result<Self> {
                match self { $(Self::$kind(_) => serde_json::from_str(json).map(Self::$kind)),+ }
            }
        }

        $(impl From<$kind> for Object {
            fn from(object: $kind) -> Self {
                Self::$kind(object.into())
            }
        })+
    };
}

kinds!(Node, Pod, NodeClaim, NodePool, EC2NodeClass, NodeOverlay, CapacityBuffer, ClusterRoleBinding);
