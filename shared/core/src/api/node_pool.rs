use std::collections::BTreeMap;

use super::{Condition, NodeClaimTemplateSpec, condition};
use crate::resources::Resources;

kind! {
    /// The nodes that may be launched for pending pods, and when they may be removed.
    NodePool {
        group: "karpenter.sh",
        plural: "nodepools",
        spec: NodePoolSpec,
        status: NodePoolStatus,
        ready: &[condition::VALIDATION_SUCCEEDED, condition::NODE_CLASS_READY],
    }
}

part! {
    /// What the pool's nodes look like, and how many there may be.
    NodePoolSpec {
        required {
            /// What every NodeClaim of the pool starts from.
            template: NodeClaimTemplate,
        }
        optional {
            /// When nodes may be removed or replaced.
            disruption: Disruption,
            /// The most that the pool's nodes may hold together, by resource. `nodes` limits their number.
            limits: Resources,
            /// Pools with a higher weight are tried first. Unset counts as 0.
            weight: Option<i32>,
            /// A fixed number of nodes, which makes the pool static. It cannot be added or removed later.
            replicas: Option<i64>,
        }
    }
}

part! {
    NodeClaimTemplate {
        required {
            /// The spec of each NodeClaim, before it is narrowed to its pods.
            spec: NodeClaimTemplateSpec,
        }
        optional {
            /// Copied to each NodeClaim and its node.
            metadata: TemplateMetadata,
        }
    }
}

part! {
    TemplateMetadata {
        optional {
            /// Labels for each node. Pods may select on them.
            labels: BTreeMap<String, String>,
            /// Annotations for each node.
            annotations: BTreeMap<String, String>,
        }
    }
}

part! {
    Disruption {
        optional {
            /// Which nodes consolidation may remove. Unset means `WhenEmptyOrUnderutilized`.
            consolidation_policy: Option<String>,
            /// How long a node's pods must stay unchanged before it is consolidated, or `Never`. Unset means `0s`.
            consolidate_after: Option<String>,
            /// How many nodes may be disrupted at once; the strictest active budget holds. Unset means one of 10%.
            budgets: Option<Vec<Budget>>,
        }
    }
}

part! {
    /// A cap on the nodes being disrupted at once.
    Budget {
        optional {
            /// A number of nodes, or a percentage of the pool. Unset means `10%`.
            nodes: Option<String>,
            /// The kinds of disruption that the budget caps. Unset means all.
            reasons: Option<Vec<String>>,
            /// When the budget becomes active, in cron syntax and UTC. Unset means always.
            schedule: Option<String>,
            /// How long the budget stays active each time, in hours and minutes.
            duration: Option<String>,
        }
    }
}

part! {
    /// What was last observed of the pool.
    NodePoolStatus {
        optional {
            /// The summed capacity of the nodes that are not being removed.
            resources: Resources,
            /// The number of those nodes.
            nodes: Option<i64>,
            /// The generation of the node class that registration health refers to.
            node_class_observed_generation: Option<i64>,
            /// `Ready` sums up `ValidationSucceeded` and `NodeClassReady`. `NodeRegistrationHealthy` only advises.
            conditions: Vec<Condition>,
        }
    }
}
