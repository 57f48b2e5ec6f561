//! Every annotation, label, taint and tag of Joiner's own. Those that it shares with Karpenter are in [`crate::api`].
//!
//! Each comment starts with the type of the value. A name in backticks is a JSON record in [`crate::records`].

/// Annotations under it are not copied from a claim to its node.
pub const PREFIX: &str = "joiner/";

// Set by users on a NodePool.

/// Anything but `false`: no pod is evicted by choice.
pub const PAUSED: &str = "joiner/paused";
/// Flag: expiry keeps to the budgets for drift.
pub const EXPIRY_RESPECTS_BUDGETS: &str = "joiner/expiry-respects-budgets";
/// Flag: a spot rebalance recommendation drains the node.
pub const DRAIN_ON_REBALANCE: &str = "joiner/drain-on-rebalance";
/// Duration: how long before scheduled maintenance the node is replaced.
pub const MAINTENANCE_LEAD_TIME: &str = "joiner/maintenance-lead-time";
/// The least that consolidation must save.
pub const MIN_SAVING: &str = "joiner/min-saving";
/// The same for each pod that it evicts.
pub const MIN_SAVING_PER_POD: &str = "joiner/min-saving-per-pod";
/// Duration: the work that an evicted pod loses, which a move must repay.
pub const EVICTION_COST: &str = "joiner/eviction-cost";
/// Dollars an hour: what each node costs besides its instance, its volumes and its address, such as licences.
pub const NODE_OVERHEAD_PRICE: &str = "joiner/node-overhead-price";
/// `preferred`, `strict` or `off`: what is paid to keep a workload's replicas on different nodes and in two zones.
pub const SPREAD_REPLICAS: &str = "joiner/spread-replicas";
/// Percentage: the most of the pool's spot CPUs that one instance type in one zone may have.
pub const MAX_SPOT_POOL_SHARE: &str = "joiner/max-spot-pool-share";
/// Whether a node may end before its replacement starts.
pub const TERMINATE_FIRST: &str = "joiner/terminate-first";
/// Flag: a drain starts the successor of a Deployment's only pod first. Copied to each claim that Joiner removes.
pub const SURGE_SINGLE_REPLICAS: &str = "joiner/surge-single-replicas";
/// Number: the fewest nodes that the pool keeps.
pub const MIN_NODES: &str = "joiner/min-nodes";
/// Number: how many stopped instances are kept ready.
pub const WARM_NODES: &str = "joiner/warm-nodes";
/// Names, separated by commas: the instance types of those.
pub const WARM_INSTANCE_TYPES: &str = "joiner/warm-instance-types";
/// Images, separated by commas: what they pull before they are stopped.
pub const WARM_IMAGES: &str = "joiner/warm-images";
/// Percentage: how much more one may cost than the nodes that would be launched in its place.
pub const WARM_PREMIUM: &str = "joiner/warm-premium";

// Set by users on a NodePool or a CapacityBuffer.

/// A list in YAML: the times at which another number of nodes or replicas is wanted.
pub const SCHEDULE: &str = "joiner/schedule";
/// A name such as `Europe/Berlin`: the time zone of that list, and of a pool's budgets.
pub const TIME_ZONE: &str = "joiner/time-zone";

// Set by users on other objects.

/// Two quantities, as in `20Gi-500Gi`, on an EC2NodeClass: the sizes that its data volume may have.
pub const VOLUME_SIZE: &str = "joiner/volume-size";
/// Flag, on the claim of a deleted pool: its node goes though its pods have no room.
pub const FORCE_DELETE: &str = "joiner/force-delete";
/// Flag, on a Node without a claim: it may go although garbage collection is halted.
pub const COLLECT: &str = "joiner/collect";

// On a NodeClaim.

/// `<shape key>=<count>`, separated by commas: the pods that it was planned for.
pub const PLANNED_SHAPES: &str = "joiner/planned-shapes";
/// `<instance type>,<zone>,<capacity type>`: the offering that its launch asks for first.
pub(crate) const PLANNED_OFFERING: &str = "joiner/planned-offering";
/// Flag: it was planned for pods that were added to lasting workloads, and so counts in its pool's growth.
pub const SCALE_UP: &str = "joiner/scale-up";
/// Time: until when its spare room is kept for the pods that its pool's growth will bring.
pub const GROWING_UNTIL: &str = "joiner/growing-until";
/// Time: when its planner's lease was about to end.
pub const CREATE_BY: &str = "joiner/create-by";
/// Instance ID: the warm instance that it starts in place of a launch.
pub const WARM_INSTANCE: &str = "joiner/warm-instance";
/// `Launch`: the attempt that is under way.
pub const LAUNCH: &str = "joiner/launch";
/// Dollars an hour: the instance's price at launch.
pub const PRICE_PER_HOUR: &str = "joiner/price-per-hour";
/// `namespace/name`, separated by commas: the DaemonSets that its node was initialised without.
pub const MISSING_DAEMON_SETS: &str = "joiner/missing-daemonsets";
/// `namespace/name`: one of those, whose pod has come and found its room taken.
pub const DAEMON_SET_WITHOUT_ROOM: &str = "joiner/daemonset-without-room";
/// Names, separated by commas: the extended resources that its node has through dynamic resource allocation.
pub const DRA_RESOURCES: &str = "joiner/dra-resources";
/// Hash of its node's pods as last seen, for `consolidateAfter`.
pub const PODS_DIGEST: &str = "joiner/pods-digest";
/// `Maintenance`: what AWS has scheduled for the instance.
pub(crate) const SCHEDULED_MAINTENANCE: &str = "joiner/scheduled-maintenance";
/// `<kind>,<since>`: the EC2 status check that the instance fails.
pub(crate) const FAILED_STATUS_CHECK: &str = "joiner/failed-status-check";
/// Instance ID: the instance that garbage collection made the claim for.
pub const UNCLAIMED_INSTANCE: &str = "joiner/unclaimed-instance";
/// `<shape key>=<count>`, separated by commas: the CapacityBuffers' pods that it was planned for.
pub const BUFFERS: &str = "joiner/buffers";
/// Times, separated by commas: its reboots of the last day.
pub(crate) const REBOOTS: &str = "joiner/reboots";
/// `Move`: the move that it is in.
pub const MOVE: &str = "joiner/move";
/// `FailedMove`: why its last move was undone, and until when none is tried.
pub const MOVE_FAILED: &str = "joiner/move-failed";
/// A reason or an interruption's kind: why its node is leaving.
pub const DEPARTURE_REASON: &str = "joiner/departure-reason";
/// Time: when a move began to drain its node. The claim is deleted afterwards, so the move can still be undone.
pub const DRAINING_SINCE: &str = "joiner/draining-since";
/// Flag: that drain has evicted the pods, so the deletions which follow are its own and no user's.
pub const PODS_EVICTED: &str = "joiner/pods-evicted";
/// `Replacements`: the starting nodes that its pods wait for.
pub const REPLACEMENTS: &str = "joiner/replacements";

// On a Node.

/// Time: the new node is kept for its planned pods until then at the latest.
pub(crate) const HELD_UNTIL: &str = "joiner/held-until";
/// Taint of such a node. While it is there, a cordon on the node is somebody else's.
pub const HELD_TAINT: &str = "joiner/held";
/// Taint that takes the other's place while the node's planned pods are bound. They tolerate its value, the claim's name.
pub const RESERVED_TAINT: &str = "joiner/reserved-for";
/// Time: when the node was opened to all pods.
pub(crate) const OPENED_AT: &str = "joiner/opened-at";
/// Time since when it has had no claim, or `held` while garbage collection is halted.
pub const UNCLAIMED: &str = "joiner/unclaimed";
/// Flag: its termination has been counted.
pub const FINALIZED: &str = "joiner/finalized";
/// Taint of the nodes of `joiner verify`.
pub const VERIFY_TAINT: &str = "joiner/verify";
/// Taint that stored nodes may have. Joiner only removes it.
pub const KEPT_FREE_TAINT: &str = "joiner/kept-free-until";

// On a NodePool.

/// `RegistrationOutcomes`: whether its last few nodes joined.
pub(crate) const REGISTRATION_OUTCOMES: &str = "joiner/registration-outcomes";
/// `PoolBackoff`: its nodes that never joined.
pub(crate) const NODES_NOT_JOINING: &str = "joiner/nodes-not-joining";
/// `PoolBackoff`: its nodes that joined, and that their pods could not use.
pub(crate) const PODS_NOT_LANDING: &str = "joiner/pods-not-landing";
/// `WarmInstances`: its warm instances.
pub const WARM_INSTANCES: &str = "joiner/warm-instances";

// On an EC2NodeClass, whose status has no field for them in Karpenter's CRD.

/// `PlacementGroup`: the one that its selector found.
pub(crate) const PLACEMENT_GROUP: &str = "joiner/placement-group";
/// `Revision`: its last spec that resolved.
pub const LAST_RESOLVED: &str = "joiner/last-resolved";

// Elsewhere.

/// Label, on a node: `true` if its GPU is a share of a physical one.
pub const GPU_FRACTIONAL_LABEL: &str = "joiner/instance-gpu-fractional";
/// `Surge`, on a pod: when a drain freed it from its ReplicaSet.
pub(crate) const SUCCEEDED: &str = "joiner/succeeded";
/// Number, on a pod: the deletion cost that Joiner gave it. Any other is a user's.
pub(crate) const DELETION_COST: &str = "joiner/deletion-cost";
/// Flag, on a CRD: the installer made it, and so may upgrade it.
pub const INSTALLED: &str = "joiner/installed";
/// EC2 tag: tells the instance's claim from an earlier one of the same name.
pub const CLAIM_UID_TAG: &str = "joiner/nodeclaim-uid";
/// EC2 tag of an instance that was launched to be warm: a hash of its launch template.
pub const WARM_TAG: &str = "joiner/warm";
/// EC2 tag of the same: a hash of the images that it is to pull.
pub const WARM_IMAGES_TAG: &str = "joiner/warm-images-hash";
/// EC2 tag of a warm instance that never joined. While EC2 lists it, no other takes its place.
pub const WARM_FAILED_TAG: &str = "joiner/warm-failed";
/// Label, on the pod that pulls a warm instance's images: the instance's ID.
pub const PULLS_FOR_LABEL: &str = "joiner/pulls-for";
