//! Small instance types, a ready class and a claim for the tests of this module.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{ClusterDetails, FreeAddresses, Prepared, Refusal, Rejection, Surroundings, prepare};
use crate::api::{EC2NodeClass, NodeClaim};
use crate::catalog::{CapacityType, InstanceType, Offering, Reservation, ReservationKind, Shortages};
use crate::config::Config;
use crate::labels;
use crate::overlay::Overlays;
use crate::quantity::Quantity;
use crate::requirements::{Requirement, Requirements};
use crate::resources::{CPU, PODS, Resources};

pub const UID: &str = "0b1c2d3e-0000-4000-8000-000000000001";

pub fn now() -> Timestamp {
    "2026-03-04T10:00:00Z".parse().unwrap()
}

pub fn on_demand(price: f64) -> Offering {
    let capacity_type = CapacityType::OnDemand;
    Offering {
        capacity_type,
        zone: "a".into(),
        zone_id: None,
        reservation: None,
        price,
        lost_share: 0.0,
        available: true,
    }
}

pub fn spot(price: f64) -> Offering {
    Offering { capacity_type: CapacityType::Spot, ..on_demand(price) }
}

pub fn reserved(kind: ReservationKind, price: f64, remaining: u32) -> Offering {
    let reservation = Some(Reservation { id: format!("cr-{remaining}"), kind, remaining });
    Offering { capacity_type: CapacityType::Reserved, reservation, ..on_demand(price) }
}

pub fn in_zone(zone: &str, offering: Offering) -> Offering {
    Offering { zone: zone.into(), ..offering }
}

pub fn unavailable(offering: Offering) -> Offering {
    Offering { available: false, ..offering }
}

/// An amd64 type with one CPU and 29 pods.
pub fn kind(name: &str, offerings: impl Into<Vec<Offering>>) -> InstanceType {
    let size = Arc::new(Resources::from_iter([(CPU, Quantity::from_units(1)), (PODS, Quantity::from_units(29))]));
    let labels = [(labels::INSTANCE_TYPE, name), (labels::ARCH, "amd64")];
    InstanceType {
        volume_slots: 0,
        extras: Default::default(),
        kubelet: Default::default(),
        name: name.into(),
        requirements: Arc::new(labels.into_iter().map(|(key, value)| (key, Requirement::equal_to(value))).collect()),
        capacity: size.clone(),
        allocatable: size,
        offerings: offerings.into(),
    }
}

pub fn with_label(mut instance_type: InstanceType, key: &str, value: &str) -> InstanceType {
    Arc::make_mut(&mut instance_type.requirements).set(key, Requirement::equal_to(value));
    instance_type
}

pub fn with_resource(mut instance_type: InstanceType, name: &str, amount: &str) -> InstanceType {
    Arc::make_mut(&mut instance_type.capacity).set(name, amount.parse().unwrap());
    instance_type.allocatable = instance_type.capacity.clone();
    instance_type
}

pub fn requiring(key: &str, values: &[&str]) -> Requirements {
    Requirements::from_iter([(key, Requirement::one_of(values.iter().copied()))])
}

pub fn from_json<T: serde::de::DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

pub fn cluster() -> ClusterDetails {
    ClusterDetails {
        arn: String::new(),
        name: "prod".into(),
        endpoint: "https://prod.example".into(),
        certificate_authority: "Q0E=".into(),
        version: "1.34".into(),
        service_cidr: Some("10.100.0.0/16".into()),
        ipv6: false,
    }
}

pub struct Scene {
    pub claim: NodeClaim,
    pub class: EC2NodeClass,
    pub types: Vec<InstanceType>,
    pub shortages: Shortages,
    pub free_addresses: FreeAddresses,
    pub config: Config,
    pub overlays: Overlays,
}

impl Scene {
    pub fn new(types: impl Into<Vec<InstanceType>>) -> Self {
        let class = from_json(json!({
            "metadata": {"name": "default", "generation": 1},
            "spec": {"amiSelectorTerms": [{"alias": "al2023@latest"}]},
            "status": {
                "subnets": [
                    {"id": "subnet-a1", "zone": "a", "zoneID": "az1"},
                    {"id": "subnet-a2", "zone": "a", "zoneID": "az1"},
                    {"id": "subnet-b", "zone": "b", "zoneID": "az2"},
                ],
                "securityGroups": [{"id": "sg-1"}, {"id": "sg-2"}],
                "amis": [{"id": "ami-x86", "requirements": [{"key": labels::ARCH, "operator": "In", "values": ["amd64"]}]}],
                "instanceProfile": "nodes",
                "conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}],
            },
        }));
        let claim = from_json(json!({
            "metadata": {"name": "general-x", "uid": UID, "labels": {labels::NODE_POOL: "general"}},
            "spec": {"nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}},
        }));
        let (shortages, free_addresses, config, overlays) = Default::default();
        Self { claim, class, types: types.into(), shortages, free_addresses, config, overlays }
    }

    pub fn surroundings<'a>(&'a self, cluster: &'a ClusterDetails) -> Surroundings<'a> {
        Surroundings {
            cluster,
            class: Some(&self.class),
            config: &self.config,
            overlays: &self.overlays,
            instance_types: &self.types,
            shortages: &self.shortages,
            free_addresses: &self.free_addresses,
            now: now(),
        }
    }

    pub fn attempt(&self) -> (Result<Prepared, Refusal>, Vec<Rejection>) {
        let mut rejections = Vec::new();
        (prepare(&self.claim, self.surroundings(&cluster()), &mut rejections), rejections)
    }

    pub fn prepared(&self) -> Prepared {
        self.attempt().0.unwrap()
    }

    /// Each override as `<capacity type> <instance type> <subnet>`.
    pub fn asked(&self) -> Vec<String> {
        let request = self.prepared().order.request;
        let market = request.market.capacity_type();
        request.overrides().iter().map(|it| format!("{market} {} {}", it.instance_type, it.subnet)).collect()
    }
}
