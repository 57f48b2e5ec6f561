//! AWS in a replay. It gives no answer, so the controllers decide as they do while EC2 cannot be reached.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use joiner_cloud::{Cloud, CloudError, Doubt, Found, Lookup, Result};
use joiner_controllers::gate::Permit;
use joiner_controllers::housekeeping::account::Census;
use joiner_controllers::interruption::InstanceStatus;
use joiner_controllers::provisioner::EndedInstance;
use joiner_core::api::{CapacityReservation, EC2NodeClassSpec, PlacementGroupSelector, SecurityGroup, Subnet};
use joiner_core::catalog::{TypeFacts, ZonalPrices, ZonalShift, Zone};
use joiner_core::commitments::Inventory;
use joiner_core::launch::{FleetAnswer, FleetRequest, Instance, Prepared, Template};
use joiner_core::nodeclass::{FoundImages, ProfileSource, Query, StoredProfile, StoredTemplate};
use joiner_core::records::placement_group::PlacementGroup;

pub(super) const NO_ANSWER: &str = "a dump has none of its answers";

pub(super) struct NoAws;

macro_rules! unanswered {
    ($($call:ident($($argument:ty),*) -> $answer:ty;)*) => {
        #[async_trait(?Send)]
        impl Cloud for NoAws {
            fn region(&self) -> &str { "" }

            fn cluster_name(&self) -> &str { "" }

            async fn terminate(&self, _: &[(String, Permit)]) -> BTreeMap<String, Result<Found>> { BTreeMap::new() }

            async fn look_up(&self, _: &[&str], _: Duration) -> Lookup { Lookup::default() }

            $(async fn $call(&self, $(_: $argument),*) -> Result<$answer> {
                Err(CloudError::new("AWS", NO_ANSWER))
            })*
        }
    };
}

unanswered! {
    troubled_instances() -> BTreeMap<String, InstanceStatus>;
    instances(&[String]) -> BTreeMap<String, Instance>;
    cluster_instances() -> Vec<Instance>;
    ended_instances() -> Vec<EndedInstance>;
    claim_instances(&str, &str) -> Vec<Instance>;
    instances_of_claims(&[String]) -> BTreeMap<String, Vec<Instance>>;
    warm_instances() -> Vec<Instance>;
    stop(&str, Permit) -> ();
    start(&str) -> ();
    commitments() -> Inventory;
    vcpu_quotas() -> BTreeMap<String, u32>;
    census() -> Census;
    reboot(&str, Permit) -> ();
    tag_instance(&str, &BTreeMap<String, String>) -> Found;
    unreserved_instances(&[String]) -> BTreeSet<String>;
    create_fleet(&FleetRequest, &str, &Doubt) -> FleetAnswer;
    ensure_template(&Template) -> ();
    dry_run(&Prepared) -> ();
    instance_types() -> Vec<TypeFacts>;
    instance_type_zones() -> BTreeMap<String, BTreeSet<String>>;
    zones() -> Vec<Zone>;
    on_demand_prices() -> BTreeMap<String, f64>;
    spot_prices(Timestamp) -> ZonalPrices;
    reservations(&[Query]) -> Vec<CapacityReservation>;
    reservation_counts(&[String]) -> BTreeMap<String, u32>;
    subnets(&[Query]) -> Vec<Subnet>;
    subnet_free_addresses(&[String]) -> BTreeMap<String, u32>;
    security_groups(&[Query]) -> Vec<SecurityGroup>;
    images(&EC2NodeClassSpec, &str) -> FoundImages;
    placement_group(&PlacementGroupSelector) -> Option<PlacementGroup>;
    zonal_shifts(&str) -> Vec<ZonalShift>;
    ensure_instance_profile(&ProfileSource) -> Option<String>;
    profile(&str) -> Option<StoredProfile>;
    templates() -> Vec<StoredTemplate>;
    delete_template(&StoredTemplate) -> ();
    profile_names() -> Vec<String>;
    instances_with_profile(&StoredProfile) -> Vec<String>;
    delete_profile(&StoredProfile) -> ();
    wake(&str, &str, Duration) -> ();
    redeliver_after(&str, &str, Duration) -> ();
    write_journal(&[joiner_core::journal::Line]) -> ();
    remote_write(&joiner_cloud::Prometheus, &[joiner_core::metrics::Series], Timestamp) -> ();
}
