use k8s_openapi::Resource;
use k8s_openapi::api::core::v1::Taint;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{Condition, EC2NodeClass, condition};
use crate::requirements::RequirementSpec;
use crate::resources::Resources;

/// A node's lifetime where `expireAfter` is unset.
pub const DEFAULT_EXPIRE_AFTER: &str = "720h";

kind! {
    /// The request for one node, and the record of its instance.
    NodeClaim {
        group: "karpenter.sh",
        plural: "nodeclaims",
        spec: NodeClaimSpec,
        status: NodeClaimStatus,
        ready: &[condition::LAUNCHED, condition::REGISTERED, condition::INITIALIZED],
    }
}

impl NodeClaim {
    /// False of a claim that was written by hand.
    pub fn is_owned_by_pool(&self) -> bool {
        self.metadata.owner_references.iter().flatten().any(|owner| owner.kind == "NodePool")
    }

    /// Whether the claim is Joiner's to act on, and not another provider's such as EKS Auto Mode's.
    pub fn is_managed(&self) -> bool {
        self.spec.node_class_ref.is_ec2()
    }

    /// The pool that made the claim, if one did.
    pub fn pool_name(&self) -> Option<&str> {
        self.label(crate::labels::NODE_POOL)
    }

    pub fn provider_id(&self) -> Option<&str> {
        self.status.provider_id.as_deref().filter(|id| !id.is_empty())
    }

    pub fn instance_id(&self) -> Option<&str> {
        instance_id(self.provider_id()?)
    }
}

/// The instance in a provider ID of the form `aws:///<zone>/<instance ID>`. It never holds one of EC2's filter
/// wildcards.
pub fn instance_id(provider_id: &str) -> Option<&str> {
    let (_zone, id) = provider_id.strip_prefix("aws:///")?.split_once('/')?;
    let suffix = id.strip_prefix("i-")?;
    (!suffix.is_empty() && suffix.bytes().all(|byte| byte.is_ascii_alphanumeric())).then_some(id)
}

/// The provider ID by which a claim and its node are paired.
pub fn provider_id(zone: &str, instance_id: &str) -> String {
    format!("aws:///{zone}/{instance_id}")
}

/// A claim's spec is its pool's template and a few fields more.
macro_rules! claim_spec {
    ($(#[$meta:meta])* $name:ident { $($more:tt)* }) => {
        part! {
            $(#[$meta])*
            $name {
                required {
                    /// The node class that says how to launch the instance.
                    node_class_ref: NodeClassRef,
                    /// What the node's labels must satisfy.
                    requirements: Vec<RequirementSpec>,
                }
                optional {
                    /// Taints that stay on the node.
                    #[cfg_attr(test, schemars(with = "Vec<super::crd::Taint>"))]
                    taints: Vec<Taint>,
                    /// Taints that something else removes as the node starts. Pods need not tolerate them.
                    #[cfg_attr(test, schemars(with = "Vec<super::crd::Taint>"))]
                    startup_taints: Vec<Taint>,
                    /// How long the node lives, or `Never`. Unset means `720h`.
                    expire_after: Option<String>,
                    /// The longest that a drain may take before pods are deleted by force. Unset means no limit.
                    termination_grace_period: Option<String>,
                    $($more)*
                }
            }
        }
    };
}

claim_spec! {
    NodeClaimTemplateSpec {}
}

claim_spec! {
    /// The node that is asked for. It cannot be changed.
    NodeClaimSpec {
        /// What the node must have room for.
        resources: ClaimResources,
    }
}

impl From<NodeClaimTemplateSpec> for NodeClaimSpec {
    fn from(template: NodeClaimTemplateSpec) -> Self {
        Self {
            node_class_ref: template.node_class_ref,
            requirements: template.requirements,
            taints: template.taints,
            startup_taints: template.startup_taints,
            expire_after: template.expire_after,
            termination_grace_period: template.termination_grace_period,
            resources: ClaimResources::default(),
            unknown: template.unknown,
        }
    }
}

part! {
    ClaimResources {
        optional {
            /// The least that the node must hold, by resource.
            requests: Resources,
        }
    }
}

part! {
    NodeClassRef {
        required {
            /// The class's API group, `karpenter.k8s.aws`.
            group: String,
            /// The class's kind, `EC2NodeClass`.
            kind: String,
            /// The class's name.
            name: String,
        }
    }
}

impl NodeClassRef {
    /// A reference to the EC2NodeClass of this name.
    pub fn ec2(name: &str) -> Self {
        Self {
            group: EC2NodeClass::GROUP.into(),
            kind: EC2NodeClass::KIND.into(),
            name: name.into(),
            ..Self::default()
        }
    }

    pub fn is_ec2(&self) -> bool {
        self.group == EC2NodeClass::GROUP && self.kind == EC2NodeClass::KIND
    }
}

part! {
    /// What was last observed of the instance and its node.
    NodeClaimStatus {
        optional {
            /// The instance, as `aws:///<zone>/<instance ID>`.
            #[serde(rename = "providerID")]
            provider_id: Option<String>,
            /// The AMI that the instance was launched from.
            #[serde(rename = "imageID")]
            image_id: Option<String>,
            /// The node's capacity, as estimated at launch.
            capacity: Resources,
            /// The part of it that pods may use, as estimated at launch.
            allocatable: Resources,
            /// The node, once it has registered.
            node_name: Option<String>,
            /// When a pod last came or went. `consolidateAfter` counts from here.
            last_pod_event_time: Option<Time>,
            /// `Ready` sums up `Launched`, `Registered` and `Initialized`.
            conditions: Vec<Condition>,
        }
    }
}
