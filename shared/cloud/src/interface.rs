//! The trait through which the functions call AWS, so that the simulator can take its place.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use joiner_controllers::gate::Permit;
use joiner_controllers::housekeeping::account::Census;
use joiner_controllers::interruption::InstanceStatus;
use joiner_controllers::provisioner::EndedInstance;
use joiner_core::api::{CapacityReservation, EC2NodeClassSpec, PlacementGroupSelector, SecurityGroup, Subnet};
use joiner_core::catalog::{TypeFacts, ZonalPrices, ZonalShift, Zone};
use joiner_core::commitments::Inventory;
use joiner_core::journal::Line;
use joiner_core::launch::{FleetAnswer, FleetRequest, Instance, Prepared, Template};
use joiner_core::metrics::Series;
use joiner_core::nodeclass::{FoundImages, ProfileSource, Query, StoredProfile, StoredTemplate};
use joiner_core::records::placement_group::PlacementGroup;

use crate::answers::{Doubt, Found, Lookup};
use crate::error::Result;
use crate::prometheus::Prometheus;

/// The AWS APIs that Joiner calls, for one cluster in one region.
#[async_trait(?Send)]
pub trait Cloud {
    fn region(&self) -> &str;

    fn cluster_name(&self) -> &str;

    /// The instances that EC2 lists among `ids`, recently terminated ones included. Like every listing here, it is
    /// complete or an error. [`Self::look_up`] also works while a zone is impaired.
    async fn instances(&self, ids: &[String]) -> Result<BTreeMap<String, Instance>>;

    /// Every instance that Joiner or Karpenter launched for this cluster, recently terminated ones included.
    async fn cluster_instances(&self) -> Result<Vec<Instance>>;

    /// The cluster's instances that EC2 has ended at their launch. It lists them for about an hour.
    async fn ended_instances(&self) -> Result<Vec<EndedInstance>>;

    /// The instances launched for a claim, oldest first, whether or not the claim got to record them.
    async fn claim_instances(&self, claim_name: &str, claim_uid: &str) -> Result<Vec<Instance>>;

    /// The instances that Joiner launched for these claims, by the claim's UID.
    async fn instances_of_claims(&self, uids: &[String]) -> Result<BTreeMap<String, Vec<Instance>>>;

    /// Starts to terminate each instance, and gives each its own result.
    async fn terminate(&self, permitted: &[(String, Permit)]) -> BTreeMap<String, Result<Found>>;

    /// The cluster's instances that were launched to be warm, whatever has become of them.
    async fn warm_instances(&self) -> Result<Vec<Instance>>;

    async fn stop(&self, id: &str, permit: Permit) -> Result<()>;

    /// It succeeds for an instance that is starting or running already.
    async fn start(&self, id: &str) -> Result<()>;

    /// EC2 asks the operating system to restart, and forces it to after a few minutes.
    async fn reboot(&self, id: &str, permit: Permit) -> Result<()>;

    async fn tag_instance(&self, id: &str, tags: &BTreeMap<String, String>) -> Result<Found>;

    /// What EC2 says of these instances within the time.
    async fn look_up(&self, provider_ids: &[&str], within: Duration) -> Lookup;

    /// The running instances with a failed check or a scheduled event, whichever cluster they belong to: the call
    /// takes no tag filter, and one unknown ID would fail it.
    async fn troubled_instances(&self) -> Result<BTreeMap<String, InstanceStatus>>;

    /// Those among `ids` that EC2 lists as running on demand, outside any reservation.
    async fn unreserved_instances(&self, ids: &[String]) -> Result<BTreeSet<String>>;

    /// Asks for one instance. An error does not show that none was launched. A throttled call is not retried.
    async fn create_fleet(&self, request: &FleetRequest, client_token: &str, doubt: &Doubt) -> Result<FleetAnswer>;

    /// Creates the template unless one of its name exists. The name is a hash of the content.
    async fn ensure_template(&self, template: &Template) -> Result<()>;

    /// Launches nothing, but the sample's template is really made: the other calls must name one.
    async fn dry_run(&self, sample: &Prepared) -> Result<()>;

    /// The region's types that can be Kubernetes nodes.
    async fn instance_types(&self) -> Result<Vec<TypeFacts>>;

    /// The zones that offer each type.
    async fn instance_type_zones(&self) -> Result<BTreeMap<String, BTreeSet<String>>>;

    async fn zones(&self) -> Result<Vec<Zone>>;

    /// List prices by instance type, for an hour, in the partition's currency.
    async fn on_demand_prices(&self) -> Result<BTreeMap<String, f64>>;

    /// The prices in force at `now`.
    async fn spot_prices(&self, now: Timestamp) -> Result<ZonalPrices>;

    /// The active Savings Plans and Reserved Instances that this account has bought, and that apply in this region.
    async fn commitments(&self) -> Result<Inventory>;

    /// In vCPUs, by name.
    async fn vcpu_quotas(&self) -> Result<BTreeMap<String, u32>>;

    /// Of all the account's instances in the region.
    async fn census(&self) -> Result<Census>;

    async fn reservations(&self, queries: &[Query]) -> Result<Vec<CapacityReservation>>;

    /// How many more instances each reservation takes. One that has ended is left out.
    async fn reservation_counts(&self, ids: &[String]) -> Result<BTreeMap<String, u32>>;

    async fn subnets(&self, queries: &[Query]) -> Result<Vec<Subnet>>;

    /// Free IPv4 addresses by subnet ID. A subnet that no longer exists is left out.
    async fn subnet_free_addresses(&self, ids: &[String]) -> Result<BTreeMap<String, u32>>;

    async fn security_groups(&self, queries: &[Query]) -> Result<Vec<SecurityGroup>>;

    /// Every image that the class selects on a cluster of this Kubernetes version.
    async fn images(&self, spec: &EC2NodeClassSpec, kubernetes_version: &str) -> Result<FoundImages>;

    /// `None` if there is no such group, or it is not available.
    async fn placement_group(&self, selector: &PlacementGroupSelector) -> Result<Option<PlacementGroup>>;

    /// The shifts that are applied. It fails for a cluster that is not registered with ARC.
    async fn zonal_shifts(&self, cluster_arn: &str) -> Result<Vec<ZonalShift>>;

    /// The name of a profile that is ready for use, or `None` if the user's own is missing or has no role.
    async fn ensure_instance_profile(&self, source: &ProfileSource) -> Result<Option<String>>;

    /// `None` if there is no such profile.
    async fn profile(&self, name: &str) -> Result<Option<StoredProfile>>;

    /// The launch templates that are tagged with this cluster.
    async fn templates(&self) -> Result<Vec<StoredTemplate>>;

    /// Deletes by ID, which spares a template that has been recreated under the same name.
    async fn delete_template(&self, template: &StoredTemplate) -> Result<()>;

    /// All the profiles of the account, since releases of Karpenter differ in the path that they use.
    async fn profile_names(&self) -> Result<Vec<String>>;

    /// The instances in the region that have the profile, whoever launched them. IAM would delete it all the same.
    async fn instances_with_profile(&self, profile: &StoredProfile) -> Result<Vec<String>>;

    /// The role itself is kept.
    async fn delete_profile(&self, profile: &StoredProfile) -> Result<()>;

    /// Asks the function behind a queue to reconcile after `delay`, or after SQS's longest delay if sooner.
    async fn wake(&self, queue_url: &str, body: &str, delay: Duration) -> Result<()>;

    /// Has a message that was received come again after `delay`, in place of the queue's visibility timeout.
    async fn redeliver_after(&self, queue_url: &str, receipt: &str, delay: Duration) -> Result<()>;

    /// One `PutLogEvents` to the cluster's journal.
    async fn write_journal(&self, lines: &[Line]) -> Result<()>;

    /// One request of Prometheus's remote write protocol.
    async fn remote_write(&self, to: &Prometheus, series: &[Series], time: Timestamp) -> Result<()>;
}
