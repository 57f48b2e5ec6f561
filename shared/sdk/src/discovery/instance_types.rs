//! Instance types and where they are offered. `scripts/make_catalog.py` draws the same facts for the built-in catalog.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ec2::types::{
    AttachmentLimitType, EbsOptimizedSupport, EphemeralNvmeSupport, GpuDeviceInfo, InferenceDeviceInfo,
    InstanceTypeInfo, LocationType, NetworkInfo, NeuronDeviceInfo, NitroEnclavesSupport, PlacementGroupStrategy,
    UsageClassType, VirtualizationType,
};
use joiner_core::catalog::{AcceleratorFacts, GpuFacts, NetworkFacts, TypeFacts, Zone};

use super::{PAGE, architecture, count};
use crate::client::Aws;
use crate::error::failed;
use joiner_cloud::Result;

const TYPES_PAGE: i32 = 100;

impl Aws {
    pub(crate) async fn instance_types(&self) -> Result<Vec<TypeFacts>> {
        let mut pages = self.ec2.describe_instance_types().into_paginator().page_size(TYPES_PAGE).send();
        let mut types = Vec::new();
        while let Some(page) = pages.try_next().await.map_err(failed("DescribeInstanceTypes"))? {
            types.extend(page.instance_types().iter().filter_map(facts));
        }
        Ok(types)
    }

    pub(crate) async fn instance_type_zones(&self) -> Result<BTreeMap<String, BTreeSet<String>>> {
        let request = self.ec2.describe_instance_type_offerings().location_type(LocationType::AvailabilityZone);
        let mut offerings = request.into_paginator().page_size(PAGE).items().send();
        let mut zones = BTreeMap::<String, BTreeSet<String>>::new();
        while let Some(offering) = offerings.try_next().await.map_err(failed("DescribeInstanceTypeOfferings"))? {
            if let (Some(name), Some(zone)) = (offering.instance_type, offering.location) {
                zones.entry(name.as_str().into()).or_default().insert(zone);
            }
        }
        Ok(zones)
    }

    pub(crate) async fn zones(&self) -> Result<Vec<Zone>> {
        let answer =
            self.ec2.describe_availability_zones().send().await.map_err(failed("DescribeAvailabilityZones"))?;
        let zones = answer.availability_zones.into_iter().flatten();
        Ok(zones
            .filter_map(|zone| Some(Zone { name: zone.zone_name?, id: zone.zone_id.unwrap_or_default() }))
            .collect())
    }
}

fn facts(info: &InstanceTypeInfo) -> Option<TypeFacts> {
    if !info.supported_virtualization_types().contains(&VirtualizationType::Hvm) {
        return None;
    }
    let processor = info.processor_info()?;
    let storage = info.instance_storage_info();
    let ebs = info.ebs_info().filter(|ebs| ebs.ebs_optimized_support() == Some(&EbsOptimizedSupport::Default));
    // The SDK expects `<member>` in this list where EC2's others have `<item>`, so it may come back empty. That costs
    // dl2q its accelerator labels; Inferentia is listed under Neuron too.
    let accelerators = info.inference_accelerator_info().into_iter().flat_map(|info| info.accelerators());
    Some(TypeFacts {
        name: info.instance_type()?.as_str().into(),
        architecture: processor.supported_architectures().iter().find_map(|name| architecture(name.as_str()))?.into(),
        vcpus: count(info.v_cpu_info()?.default_v_cpus()),
        memory_mib: count(info.memory_info()?.size_in_mib()),
        cpu_manufacturer: text(processor.manufacturer()),
        clock_mhz: thousandths(processor.sustained_clock_speed_in_ghz().unwrap_or_default()),
        hypervisor: text(info.hypervisor().map(|hypervisor| hypervisor.as_str())),
        bare_metal: info.bare_metal().unwrap_or_default(),
        burstable: info.burstable_performance_supported().unwrap_or_default(),
        on_demand: info.supported_usage_classes().contains(&UsageClassType::OnDemand),
        spot: info.supported_usage_classes().contains(&UsageClassType::Spot),
        enclaves: info.nitro_enclaves_support() == Some(&NitroEnclavesSupport::Supported),
        nested_virtualization: processor.supported_features().iter().any(|it| it.as_str() == "nested-virtualization"),
        no_cluster_placement: (info.placement_group_info())
            .is_some_and(|groups| !groups.supported_strategies().contains(&PlacementGroupStrategy::Cluster)),
        local_storage_gb: count(storage.and_then(|storage| storage.total_size_in_gb())),
        local_nvme: storage.is_some_and(|storage| storage.nvme_support() != Some(&EphemeralNvmeSupport::Unsupported)),
        ebs_attachments: count(info.ebs_info().and_then(|ebs| ebs.maximum_ebs_attachments())),
        shares_attachments: info.ebs_info().and_then(|ebs| ebs.attachment_limit_type())
            == Some(&AttachmentLimitType::Shared),
        ebs_mbps: count(ebs.and_then(|ebs| ebs.ebs_optimized_info()?.maximum_bandwidth_in_mbps())),
        network: network(info.network_info()?),
        gpus: info.gpu_info().into_iter().flat_map(|info| info.gpus()).map(gpu).collect(),
        neurons: info.neuron_info().into_iter().flat_map(|info| info.neuron_devices()).map(neuron).collect(),
        accelerators: accelerators.map(accelerator).collect(),
    })
}

fn network(info: &NetworkInfo) -> NetworkFacts {
    let mut cards: Vec<_> = info.network_cards().iter().collect();
    cards.sort_by_key(|card| card.network_card_index());
    NetworkFacts {
        card_interfaces: cards.iter().map(|card| count(card.maximum_network_interfaces())).collect(),
        default_card: count(info.default_network_card_index()),
        ipv4_per_interface: count(info.ipv4_addresses_per_interface()),
        efa_interfaces: count(info.efa_info().and_then(|efa| efa.maximum_efa_interfaces())),
        baseline_mbps: thousandths(cards.iter().filter_map(|card| card.baseline_bandwidth_in_gbps()).sum()),
        performance: text(info.network_performance()),
        encrypts_in_transit: info.encryption_in_transit_supported().unwrap_or_default(),
    }
}

fn gpu(device: &GpuDeviceInfo) -> GpuFacts {
    GpuFacts {
        name: text(device.name()),
        manufacturer: text(device.manufacturer()),
        count: count(device.count()),
        logical_count: count(device.logical_gpu_count()),
        memory_mib: count(device.memory_info().and_then(|memory| memory.size_in_mib())),
    }
}

fn neuron(device: &NeuronDeviceInfo) -> AcceleratorFacts {
    AcceleratorFacts {
        name: text(device.name()),
        manufacturer: String::new(),
        count: count(device.count()),
        cores: count(device.core_info().and_then(|cores| cores.count())),
    }
}

fn accelerator(device: &InferenceDeviceInfo) -> AcceleratorFacts {
    AcceleratorFacts {
        name: text(device.name()),
        manufacturer: text(device.manufacturer()),
        count: count(device.count()),
        cores: 0,
    }
}

fn text(reported: Option<&str>) -> String {
    reported.unwrap_or_default().into()
}

fn thousandths(number: f64) -> u32 {
    (number * 1000.0).round() as u32
}
