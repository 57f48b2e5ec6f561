//! Hands each call of the trait to the method of the same name.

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

use crate::client::Aws;
use joiner_cloud::Cloud;
use joiner_cloud::Result;
use joiner_cloud::{Doubt, Found, Lookup, Prometheus};

#[async_trait(?Send)]
impl Cloud for Aws {
    fn region(&self) -> &str {
        &self.region
    }

    fn cluster_name(&self) -> &str {
        &self.cluster_name
    }

    async fn instances(&self, ids: &[String]) -> Result<BTreeMap<String, Instance>> {
        self.instances(ids).await
    }

    async fn cluster_instances(&self) -> Result<Vec<Instance>> {
        self.cluster_instances().await
    }

    async fn ended_instances(&self) -> Result<Vec<EndedInstance>> {
        self.ended_instances().await
    }

    async fn claim_instances(&self, claim_name: &str, claim_uid: &str) -> Result<Vec<Instance>> {
        self.claim_instances(claim_name, claim_uid).await
    }

    async fn instances_of_claims(&self, uids: &[String]) -> Result<BTreeMap<String, Vec<Instance>>> {
        self.instances_of_claims(uids).await
    }

    async fn terminate(&self, permitted: &[(String, Permit)]) -> BTreeMap<String, Result<Found>> {
        self.terminate(permitted).await
    }

    async fn warm_instances(&self) -> Result<Vec<Instance>> {
        self.warm_instances().await
    }

    async fn stop(&self, id: &str, _: Permit) -> Result<()> {
        self.stop(id).await
    }

    async fn start(&self, id: &str) -> Result<()> {
        self.start(id).await
    }

    async fn commitments(&self) -> Result<Inventory> {
        self.commitments().await
    }

    async fn vcpu_quotas(&self) -> Result<BTreeMap<String, u32>> {
        self.vcpu_quotas().await
    }

    async fn census(&self) -> Result<Census> {
        self.census().await
    }

    async fn reboot(&self, id: &str, _: Permit) -> Result<()> {
        self.reboot(id).await
    }

    async fn tag_instance(&self, id: &str, tags: &BTreeMap<String, String>) -> Result<Found> {
        self.tag_instance(id, tags).await
    }

    async fn look_up(&self, provider_ids: &[&str], within: Duration) -> Lookup {
        self.look_up(provider_ids, within).await
    }

    async fn troubled_instances(&self) -> Result<BTreeMap<String, InstanceStatus>> {
        self.troubled_instances().await
    }

    async fn unreserved_instances(&self, ids: &[String]) -> Result<BTreeSet<String>> {
        self.unreserved_instances(ids).await
    }

    async fn create_fleet(&self, request: &FleetRequest, client_token: &str, doubt: &Doubt) -> Result<FleetAnswer> {
        self.create_fleet(request, client_token, doubt).await
    }

    async fn ensure_template(&self, template: &Template) -> Result<()> {
        self.ensure_template(template).await
    }

    async fn dry_run(&self, sample: &Prepared) -> Result<()> {
        self.dry_run(sample).await
    }

    async fn instance_types(&self) -> Result<Vec<TypeFacts>> {
        self.instance_types().await
    }

    async fn instance_type_zones(&self) -> Result<BTreeMap<String, BTreeSet<String>>> {
        self.instance_type_zones().await
    }

    async fn zones(&self) -> Result<Vec<Zone>> {
        self.zones().await
    }

    async fn on_demand_prices(&self) -> Result<BTreeMap<String, f64>> {
        self.on_demand_prices().await
    }

    async fn spot_prices(&self, now: Timestamp) -> Result<ZonalPrices> {
        self.spot_prices(now).await
    }

    async fn reservations(&self, queries: &[Query]) -> Result<Vec<CapacityReservation>> {
        self.reservations(queries).await
    }

    async fn reservation_counts(&self, ids: &[String]) -> Result<BTreeMap<String, u32>> {
        self.reservation_counts(ids).await
    }

    async fn subnets(&self, queries: &[Query]) -> Result<Vec<Subnet>> {
        self.subnets(queries).await
    }

    async fn subnet_free_addresses(&self, ids: &[String]) -> Result<BTreeMap<String, u32>> {
        self.subnet_free_addresses(ids).await
    }

    async fn security_groups(&self, queries: &[Query]) -> Result<Vec<SecurityGroup>> {
        self.security_groups(queries).await
    }

    async fn images(&self, spec: &EC2NodeClassSpec, kubernetes_version: &str) -> Result<FoundImages> {
        self.images(spec, kubernetes_version).await
    }

    async fn placement_group(&self, selector: &PlacementGroupSelector) -> Result<Option<PlacementGroup>> {
        self.placement_group(selector).await
    }

    async fn zonal_shifts(&self, cluster_arn: &str) -> Result<Vec<ZonalShift>> {
        self.zonal_shifts(cluster_arn).await
    }

    async fn ensure_instance_profile(&self, source: &ProfileSource) -> Result<Option<String>> {
        self.ensure_instance_profile(source).await
    }

    async fn profile(&self, name: &str) -> Result<Option<StoredProfile>> {
        self.profile(name).await
    }

    async fn templates(&self) -> Result<Vec<StoredTemplate>> {
        self.templates().await
    }

    async fn delete_template(&self, template: &StoredTemplate) -> Result<()> {
        self.delete_template(template).await
    }

    async fn profile_names(&self) -> Result<Vec<String>> {
        self.profile_names().await
    }

    async fn instances_with_profile(&self, profile: &StoredProfile) -> Result<Vec<String>> {
        self.instances_with_profile(profile).await
    }

    async fn delete_profile(&self, profile: &StoredProfile) -> Result<()> {
        self.delete_profile(profile).await
    }

    async fn wake(&self, queue_url: &str, body: &str, delay: Duration) -> Result<()> {
        self.wake(queue_url, body, delay).await
    }

    async fn redeliver_after(&self, queue_url: &str, receipt: &str, delay: Duration) -> Result<()> {
        self.redeliver_after(queue_url, receipt, delay).await
    }

    async fn write_journal(&self, lines: &[Line]) -> Result<()> {
        self.write_journal(lines).await
    }

    async fn remote_write(&self, to: &Prometheus, series: &[Series], time: Timestamp) -> Result<()> {
        self.remote_write(to, series, time).await
    }
}
