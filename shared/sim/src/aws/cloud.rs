//! The account as Joiner calls it.
//!
//! It has one subnet in each zone and one security group, which every selector finds, and no reservations or placement groups.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use joiner_cloud::{Cloud, CloudError, Doubt, Found, Lookup, Prometheus, Result};
use joiner_controllers::gate::Permit;
use joiner_controllers::housekeeping::account::Census;
use joiner_controllers::interruption::InstanceStatus;
use joiner_controllers::provisioner::EndedInstance;
use joiner_core::api::{CapacityReservation, EC2NodeClassSpec, PlacementGroupSelector, SecurityGroup, Subnet};
use joiner_core::catalog::{TypeFacts, ZonalPrices, ZonalShift, Zone};
use joiner_core::commitments::{Inventory, ReservedInstances};
use joiner_core::journal::Line;
use joiner_core::launch::{ClusterDetails, FleetAnswer, FleetRequest, Instance, Prepared, Template};
use joiner_core::metrics::Series;
use joiner_core::nodeclass::{FoundImages, ProfileSource, Query, StoredProfile, StoredTemplate, image_parameters};
use joiner_core::records::placement_group::PlacementGroup;

use super::catalog::{REGION, ZONES, instance_types, subnet_id, zone_id};
use super::warm::WARM_TAG;
use super::{describe, sqs};
use crate::faults::{self, Call, Failure, Server};
use crate::world::{CLUSTER, Caller, World};

const CLAIM_UID_TAG: &str = "joiner/nodeclaim-uid";

pub(super) struct Account {
    pub caller: Caller,
}

pub(super) fn cluster_details() -> ClusterDetails {
    ClusterDetails {
        arn: "arn:aws:eks:us-east-1:123456789012:cluster/sim".into(),
        name: CLUSTER.into(),
        endpoint: "https://cluster.invalid".into(),
        certificate_authority: "Y2VydGlmaWNhdGU=".into(),
        version: "1.34".into(),
        service_cidr: Some("10.100.0.0/16".into()),
        ipv6: false,
    }
}

fn refusal(operation: &'static str, code: &str) -> CloudError {
    CloudError { operation, code: Some(code.into()), message: "The request was refused.".into() }
}

impl Account {
    async fn call<T: Send + 'static>(
        &self,
        operation: &'static str,
        effect: impl FnOnce(&mut World) -> T + Send + 'static,
    ) -> Result<T> {
        let is_write = !["Describe", "Get", "List"].iter().any(|verb| operation.starts_with(verb));
        let call = Call { caller: self.caller, server: Server::Aws, name: operation.into(), is_write };
        faults::deliver(call, effect).await.map_err(|failure| match failure {
            Failure::Refused => refusal(operation, "RequestLimitExceeded"),
            Failure::NoAnswer => CloudError::new(operation, "the connection was closed"),
        })
    }

    async fn describe(&self, filter: impl Fn(&super::Instance) -> bool + Send + 'static) -> Result<Vec<Instance>> {
        let list = move |world: &mut World| {
            world.ec2.instances.values().filter(|it| it.is_listed() && filter(it)).map(describe::instance).collect()
        };
        self.call("DescribeInstances", list).await
    }
}

#[async_trait(?Send)]
impl Cloud for Account {
    fn region(&self) -> &str {
        REGION
    }

    fn cluster_name(&self) -> &str {
        CLUSTER
    }

    async fn instances(&self, ids: &[String]) -> Result<BTreeMap<String, Instance>> {
        let ids = BTreeSet::from_iter(ids.iter().cloned());
        let found = if ids.is_empty() { Vec::new() } else { self.describe(move |it| ids.contains(&it.id)).await? };
        Ok(found.into_iter().map(|instance| (instance.id.clone(), instance)).collect())
    }

    async fn cluster_instances(&self) -> Result<Vec<Instance>> {
        self.describe(super::Instance::is_in_cluster).await
    }

    async fn ended_instances(&self) -> Result<Vec<EndedInstance>> {
        self.call("DescribeInstances", |_| Vec::new()).await
    }

    async fn claim_instances(&self, _: &str, claim_uid: &str) -> Result<Vec<Instance>> {
        Ok(self.instances_of_claims(&[claim_uid.to_owned()]).await?.remove(claim_uid).unwrap_or_default())
    }

    async fn instances_of_claims(&self, uids: &[String]) -> Result<BTreeMap<String, Vec<Instance>>> {
        let (mut found, uids) = (BTreeMap::<_, Vec<_>>::new(), uids.to_vec());
        if !uids.is_empty() {
            let is_wanted = move |it: &super::Instance| {
                it.is_in_cluster() && it.tags.get(CLAIM_UID_TAG).is_some_and(|uid| uids.contains(uid))
            };
            for instance in self.describe(is_wanted).await? {
                found.entry(instance.tags[CLAIM_UID_TAG].clone()).or_default().push(instance);
            }
        }
        Ok(found)
    }

    async fn terminate(&self, permitted: &[(String, Permit)]) -> BTreeMap<String, Result<Found>> {
        let caller = self.caller;
        let calls = permitted.iter().map(async |(id, _)| {
            let target = id.clone();
            let terminate = move |world: &mut World| {
                world.if_listed(&target, |world| {
                    world.check(|checker, truth| checker.terminating(&target, caller, truth));
                    world.shut_down(&target);
                })
            };
            (id.clone(), self.call("TerminateInstances", terminate).await)
        });
        futures::future::join_all(calls).await.into_iter().collect()
    }

    async fn warm_instances(&self) -> Result<Vec<Instance>> {
        self.describe(|it| it.is_in_cluster() && it.tags.contains_key(WARM_TAG)).await
    }

    async fn stop(&self, id: &str, _: Permit) -> Result<()> {
        let id = id.to_owned();
        self.call("StopInstances", move |world| world.stop_instance(&id))
            .await?
            .map_err(|code| refusal("StopInstances", code))
    }

    async fn start(&self, id: &str) -> Result<()> {
        let (id, caller) = (id.to_owned(), self.caller);
        let start = move |world: &mut World| world.start_instance(caller, &id);
        self.call("StartInstances", start).await?.map_err(|code| refusal("StartInstances", code))
    }

    async fn commitments(&self) -> Result<Inventory> {
        let (id, instance_type) = ("of-account".into(), "c6a.large".into());
        let reserved_instances = vec![ReservedInstances { id, instance_type, count: 2, zone: None, end: None }];
        self.call("DescribeReservedInstances", |_| Inventory { reserved_instances, ..Inventory::default() }).await
    }

    async fn vcpu_quotas(&self) -> Result<BTreeMap<String, u32>> {
        let name = "Running On-Demand Standard (A, C, D, H, I, M, R, T, Z) instances";
        self.call("ListServiceQuotas", |world| [(name.into(), world.ec2.vcpu_quota.unwrap_or(100_000))].into()).await
    }

    async fn census(&self) -> Result<Census> {
        let mut census = Census::default();
        self.describe(super::Instance::is_running).await?.iter().for_each(|it| census.add(it, CLUSTER));
        Ok(census)
    }

    async fn reboot(&self, _: &str, _: Permit) -> Result<()> {
        Err(CloudError::new("RebootInstances", "the simulator has no fault that a reboot clears"))
    }

    async fn tag_instance(&self, id: &str, tags: &BTreeMap<String, String>) -> Result<Found> {
        let (id, tags) = (id.to_owned(), tags.clone());
        let tag = move |world: &mut World| {
            world.if_listed(&id, |world| {
                world.checker.touching(&world.ec2.instances[&id]);
                let was_warm = world.instance(&id).is_warm();
                world.instance(&id).tags.extend(tags);
                if was_warm && !world.instance(&id).is_warm() {
                    world.check(|checker, truth| checker.launched(&id, truth));
                }
            })
        };
        self.call("CreateTags", tag).await
    }

    async fn look_up(&self, provider_ids: &[&str], within: Duration) -> Lookup {
        let ids: Vec<_> = provider_ids.iter().filter_map(|it| it.rsplit('/').next()).map(str::to_owned).collect();
        let answer = tokio::time::timeout(within, self.instances(&ids)).await;
        match answer.unwrap_or_else(|_| Err(CloudError::new("DescribeInstances", "no answer in time"))) {
            Ok(found) => Lookup { found, error: None, is_complete: true },
            Err(error) => Lookup { error: Some(error), ..Lookup::default() },
        }
    }

    async fn troubled_instances(&self) -> Result<BTreeMap<String, InstanceStatus>> {
        let list = |world: &mut World| world.ec2.instances.values().filter_map(describe::trouble).collect();
        self.call("DescribeInstanceStatus", list).await
    }

    async fn unreserved_instances(&self, ids: &[String]) -> Result<BTreeSet<String>> {
        let found = self.instances(ids).await?.into_values();
        Ok(found.filter(|it| !it.is_ending() && !it.placement.is_spot).map(|it| it.id).collect())
    }

    async fn create_fleet(&self, request: &FleetRequest, client_token: &str, doubt: &Doubt) -> Result<FleetAnswer> {
        let (caller, request, token) = (self.caller, request.clone(), client_token.to_owned());
        let answer = self.call("CreateFleet", move |world| world.create_fleet(caller, request, token)).await;
        if answer.as_ref().is_err_and(|error| error.code.is_none()) {
            doubt.raise();
        }
        answer?.map_err(|code| refusal("CreateFleet", code))
    }

    async fn ensure_template(&self, template: &Template) -> Result<()> {
        let (name, template) = (template.name(), template.clone());
        self.call("CreateLaunchTemplate", |world| _ = world.ec2.templates.entry(name).or_insert(template)).await
    }

    async fn dry_run(&self, sample: &Prepared) -> Result<()> {
        let Some(template) = sample.templates.first() else { return Ok(()) };
        self.ensure_template(template).await
    }

    async fn instance_types(&self) -> Result<Vec<TypeFacts>> {
        self.call("DescribeInstanceTypes", |_| instance_types().map(describe::instance_type).collect()).await
    }

    async fn instance_type_zones(&self) -> Result<BTreeMap<String, BTreeSet<String>>> {
        let offerings = instance_types().map(|it| (it.name, ZONES.map(String::from).into())).collect();
        self.call("DescribeInstanceTypeOfferings", |_| offerings).await
    }

    async fn zones(&self) -> Result<Vec<Zone>> {
        self.call("DescribeAvailabilityZones", |_| ZONES.map(|it| Zone { name: it.into(), id: zone_id(it) }).into())
            .await
    }

    async fn on_demand_prices(&self) -> Result<BTreeMap<String, f64>> {
        self.call("GetProducts", |_| instance_types().map(|it| (it.name, it.on_demand_price)).collect()).await
    }

    async fn spot_prices(&self, _: Timestamp) -> Result<ZonalPrices> {
        let prices =
            instance_types().map(|it| (it.name.clone(), ZONES.map(|zone| (zone.into(), it.spot_price(zone))).into()));
        let prices = prices.collect();
        self.call("DescribeSpotPriceHistory", |_| prices).await
    }

    async fn reservations(&self, _: &[Query]) -> Result<Vec<CapacityReservation>> {
        Ok(Vec::new())
    }

    async fn reservation_counts(&self, _: &[String]) -> Result<BTreeMap<String, u32>> {
        Ok(BTreeMap::new())
    }

    async fn subnets(&self, _: &[Query]) -> Result<Vec<Subnet>> {
        let subnet =
            |zone| Subnet { id: subnet_id(zone), zone: zone.into(), zone_id: Some(zone_id(zone)), ..Subnet::default() };
        self.call("DescribeSubnets", move |_| ZONES.map(subnet).into()).await
    }

    async fn subnet_free_addresses(&self, _: &[String]) -> Result<BTreeMap<String, u32>> {
        self.call("DescribeSubnets", |_| ZONES.map(|zone| (subnet_id(zone), 60_000)).into()).await
    }

    async fn security_groups(&self, _: &[Query]) -> Result<Vec<SecurityGroup>> {
        self.call("DescribeSecurityGroups", |_| vec![SecurityGroup { id: "sg-1".into(), ..SecurityGroup::default() }])
            .await
    }

    async fn images(&self, spec: &EC2NodeClassSpec, kubernetes_version: &str) -> Result<FoundImages> {
        let release = self.call("GetParameter", |world| world.ec2.image_release).await?;
        let mut found = FoundImages { kubernetes: kubernetes_version.into(), ..FoundImages::default() };
        for parameter in image_parameters(spec, kubernetes_version) {
            if let Some(image) = describe::image(&parameter.name, release) {
                found.parameters.push((parameter, image.id.clone()));
                found.images.push(image);
            }
        }
        Ok(found)
    }

    async fn placement_group(&self, _: &PlacementGroupSelector) -> Result<Option<PlacementGroup>> {
        Ok(None)
    }

    async fn zonal_shifts(&self, _: &str) -> Result<Vec<ZonalShift>> {
        let zone = self.call("GetManagedResource", |world| world.ec2.shifted_zone).await?;
        Ok(Vec::from_iter(zone.map(|zone| ZonalShift { zone_id: zone_id(zone), until: None })))
    }

    async fn ensure_instance_profile(&self, source: &ProfileSource) -> Result<Option<String>> {
        let managed = match source {
            ProfileSource::Existing(name) => return Ok(self.profile(name).await?.map(|it| it.name)),
            ProfileSource::Managed(managed) => managed.clone(),
        };
        let name = managed.name.clone();
        if self.profile(&name).await?.is_none() {
            let profile =
                StoredProfile { id: name.clone(), name: name.clone(), roles: vec![managed.role], tags: managed.tags };
            self.call("CreateInstanceProfile", |world| world.ec2.profiles.insert(managed.name, profile)).await?;
        }
        Ok(Some(name))
    }

    async fn profile(&self, name: &str) -> Result<Option<StoredProfile>> {
        let name = name.to_owned();
        self.call("GetInstanceProfile", move |world| world.ec2.profiles.get(&name).cloned()).await
    }

    async fn templates(&self) -> Result<Vec<StoredTemplate>> {
        let stored = |(name, template): (&String, &Template)| StoredTemplate {
            id: name.clone(),
            name: name.clone(),
            tags: template.tags.clone(),
        };
        self.call("DescribeLaunchTemplates", move |world| world.ec2.templates.iter().map(stored).collect()).await
    }

    async fn delete_template(&self, template: &StoredTemplate) -> Result<()> {
        let name = template.name.clone();
        self.call("DeleteLaunchTemplate", move |world| _ = world.ec2.templates.remove(&name)).await
    }

    async fn profile_names(&self) -> Result<Vec<String>> {
        self.call("ListInstanceProfiles", |world| world.ec2.profiles.keys().cloned().collect()).await
    }

    async fn instances_with_profile(&self, profile: &StoredProfile) -> Result<Vec<String>> {
        let name = Some(profile.name.clone());
        Ok(self.describe(move |it| it.is_running() && it.profile == name).await?.into_iter().map(|it| it.id).collect())
    }

    async fn delete_profile(&self, profile: &StoredProfile) -> Result<()> {
        let name = profile.name.clone();
        self.call("DeleteInstanceProfile", move |world| _ = world.ec2.profiles.remove(&name)).await
    }

    async fn wake(&self, queue_url: &str, body: &str, delay: Duration) -> Result<()> {
        let (queue, body) = (queue_url.to_owned(), body.to_owned());
        self.call("SendMessage", move |world| world.send_message(&queue, &body, sqs::round_up(delay))).await
    }

    async fn redeliver_after(&self, _: &str, receipt: &str, delay: Duration) -> Result<()> {
        const OPERATION: &str = "ChangeMessageVisibility";
        let id = receipt.parse().map_err(|_| refusal(OPERATION, "ReceiptHandleIsInvalid"))?;
        self.call(OPERATION, move |world| world.hide_message(id, sqs::round_up(delay))).await
    }

    async fn write_journal(&self, lines: &[Line]) -> Result<()> {
        let lines = Vec::from_iter(lines.iter().map(|line| line.text.clone()));
        let write = |world: &mut World| (!world.behaviour.journal_is_down).then(|| world.journal.extend(lines));
        self.call("PutLogEvents", write).await?.ok_or_else(|| refusal("PutLogEvents", "ServiceUnavailableException"))
    }

    async fn remote_write(&self, _: &Prometheus, _: &[Series], _: Timestamp) -> Result<()> {
        Err(refusal("RemoteWrite", "404"))
    }
}

impl World {
    fn if_listed(&mut self, id: &str, work: impl FnOnce(&mut World)) -> Found {
        if !self.ec2.instances.get(id).is_some_and(super::Instance::is_listed) {
            return Found::No;
        }
        work(self);
        Found::Yes
    }
}
