//! The labels that an instance type has wherever and however it is bought.

use super::TypeFacts;
use crate::api::Family;
use crate::labels;
use crate::requirements::{Requirement, Requirements};

pub(super) fn requirements(facts: &TypeFacts, family: Family, region: &str) -> Requirements {
    let labels = identity(facts, region).into_iter().chain(system(facts, family)).chain(hardware(facts));
    labels
        .chain(gpu(facts).into_iter().flatten())
        .chain(accelerator(facts).into_iter().flatten())
        .filter_map(|(key, value)| Some((key, Requirement::equal_to(value?))))
        .chain([(labels::INSTANCE_TENANCY, Requirement::one_of(["default", "dedicated"]))])
        .collect()
}

/// A key, and its value if the type has one.
type Label = (&'static str, Option<String>);

fn identity(facts: &TypeFacts, region: &str) -> [Label; 7] {
    let (category, generation) = facts.category_and_generation();
    [
        (labels::INSTANCE_TYPE, text(&facts.name)),
        (labels::REGION, text(region)),
        (labels::INSTANCE_FAMILY, text(facts.family())),
        (labels::INSTANCE_SIZE, text(facts.size())),
        (labels::INSTANCE_CATEGORY, text(category)),
        (labels::INSTANCE_GENERATION, text(generation)),
        (labels::INSTANCE_CAPABILITY_FLEX, flag(facts.family().contains("-flex"))),
    ]
}

fn system(facts: &TypeFacts, family: Family) -> [Label; 3] {
    let (os, build) = match family {
        Family::Windows { build, .. } => (if facts.architecture == "amd64" { "windows" } else { "" }, build),
        _ => ("linux", ""),
    };
    [(labels::ARCH, text(&facts.architecture)), (labels::OS, text(os)), (labels::WINDOWS_BUILD, text(build))]
}

fn hardware(facts: &TypeFacts) -> [Label; 10] {
    [
        (labels::INSTANCE_CPU, number(facts.vcpus)),
        (labels::INSTANCE_MEMORY, number(facts.memory_mib)),
        (labels::INSTANCE_CPU_MANUFACTURER, name(&facts.cpu_manufacturer)),
        (labels::INSTANCE_CPU_CLOCK_SPEED, Some(facts.clock_mhz.to_string())),
        // Present, and empty, on bare metal.
        (labels::INSTANCE_HYPERVISOR, Some(facts.hypervisor.clone())),
        (labels::INSTANCE_ENCRYPTION_IN_TRANSIT, flag(facts.network.encrypts_in_transit)),
        (labels::NITRO_SANDBOX, flag(facts.enclaves)),
        (labels::INSTANCE_LOCAL_NVME, number(facts.local_storage_gb).filter(|_| facts.local_nvme)),
        (labels::INSTANCE_EBS_BANDWIDTH, number(facts.ebs_mbps)),
        (labels::INSTANCE_NETWORK_BANDWIDTH, facts.network.bandwidth_mbps().and_then(number)),
    ]
}

fn gpu(facts: &TypeFacts) -> Option<[Label; 5]> {
    let [gpu] = facts.gpus.as_slice() else { return None };
    Some([
        (labels::INSTANCE_GPU_NAME, name(&gpu.name)),
        (labels::INSTANCE_GPU_MANUFACTURER, name(&gpu.manufacturer)),
        // Whole GPUs, as under Karpenter, so that `Gt 0` goes on excluding a slice of one.
        (labels::INSTANCE_GPU_COUNT, Some(gpu.count.to_string())),
        (labels::INSTANCE_GPU_MEMORY, number(gpu.memory_mib)),
        (labels::INSTANCE_GPU_FRACTIONAL, flag(true).filter(|_| gpu.is_fractional())),
    ])
}

fn accelerator(facts: &TypeFacts) -> Option<[Label; 3]> {
    let (device, manufacturer) = match (facts.neurons.as_slice(), facts.accelerators.as_slice()) {
        ([device], _) => (device, "aws"),
        ([], [device]) => (device, device.manufacturer.as_str()),
        _ => return None,
    };
    Some([
        (labels::INSTANCE_ACCELERATOR_NAME, name(&device.name)),
        (labels::INSTANCE_ACCELERATOR_MANUFACTURER, name(manufacturer)),
        (labels::INSTANCE_ACCELERATOR_COUNT, number(device.count)),
    ])
}

fn text(value: &str) -> Option<String> {
    (!value.is_empty()).then(|| value.to_owned())
}

fn name(value: &str) -> Option<String> {
    text(value).map(|value| value.to_lowercase().replace(' ', "-"))
}

fn number(value: u32) -> Option<String> {
    (value > 0).then(|| value.to_string())
}

fn flag(value: bool) -> Option<String> {
    Some(value.to_string())
}
