use super::{Condition, condition};
use crate::requirements::RequirementSpec;
use crate::resources::{CPU, EPHEMERAL_STORAGE, MEMORY, PODS, Resources};

pub const MAX_OVERLAY_WEIGHT: i32 = 10_000;

pub const FIXED_RESOURCES: [&str; 4] = [CPU, MEMORY, EPHEMERAL_STORAGE, PODS];

kind! {
    /// A correction to the price or the resources of the instance types that it selects.
    NodeOverlay {
        group: "karpenter.sh",
        version: "v1alpha1",
        plural: "nodeoverlays",
        spec: NodeOverlaySpec,
        status: NodeOverlayStatus,
        ready: &[condition::VALIDATION_SUCCEEDED],
    }
}

part! {
    /// What is selected, and how it changes.
    NodeOverlaySpec {
        required {
            /// Rules on well-known labels and on the labels of a NodePool's template. An empty list selects everything.
            requirements: Vec<RequirementSpec>,
        }
        optional {
            /// The hourly price, in place of AWS's.
            price: Option<String>,
            /// A signed amount or percentage to add to AWS's price, such as `-0.05` or `-28%`.
            price_adjustment: Option<String>,
            /// Extended resources that the nodes will have.
            capacity: Resources,
            /// Of overlays that set the same price or resource, the heaviest wins. Unset counts as 0.
            weight: Option<i32>,
        }
    }
}

part! {
    /// What was last observed of the overlay.
    NodeOverlayStatus {
        optional {
            /// `Ready` follows `ValidationSucceeded`, which is false for an overlay that is invalid or in conflict.
            conditions: Vec<Condition>,
        }
    }
}
