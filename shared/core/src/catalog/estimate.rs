//! A rough price for when no real one can be had. It is only good enough to put types in a sensible order.

use super::TypeFacts;

const PER_VCPU: f64 = 0.034;
const PER_GIB: f64 = 0.0036;
const PER_LOCAL_TB: f64 = 0.12;
/// Disks of the dense storage families spin, and cost far less than flash.
const PER_SPINNING_TB: f64 = 0.03;
const PER_GPU_GIB: f64 = 0.025;
/// The training GPUs of the `p` families.
const PER_TRAINING_GPU_GIB: f64 = 0.06;
const PER_ACCELERATOR: f64 = 0.6;

/// The share of the on-demand price that spot is taken to cost.
pub(super) const SPOT_SHARE: f64 = 0.4;

/// Dollars an hour on demand.
pub(super) fn on_demand_price(facts: &TypeFacts) -> f64 {
    let (category, generation) = facts.category_and_generation();
    let compute = f64::from(facts.vcpus) * PER_VCPU * if facts.burstable { 0.3 } else { 1.0 }
        + f64::from(facts.memory_mib) / 1024.0 * PER_GIB * if facts.burstable { 2.0 } else { 1.0 };
    let per_tb = if matches!(category, "d" | "h") { PER_SPINNING_TB } else { PER_LOCAL_TB };
    let per_gpu_gib = if category == "p" { PER_TRAINING_GPU_GIB } else { PER_GPU_GIB };
    let gpu_gib: f64 = facts.gpus.iter().map(|gpu| f64::from(gpu.devices()) * f64::from(gpu.memory_mib) / 1024.0).sum();
    let accelerators = if facts.neurons.is_empty() { &facts.accelerators } else { &facts.neurons };
    let price = compute * family_factor(facts, category, generation)
        + f64::from(facts.local_storage_gb) / 1000.0 * per_tb
        + gpu_gib * per_gpu_gib
        + accelerators.iter().map(|device| f64::from(device.count) * PER_ACCELERATOR).sum::<f64>();
    (price * 10_000.0).round() / 10_000.0
}

fn family_factor(facts: &TypeFacts, category: &str, generation: &str) -> f64 {
    let number: u8 = generation.parse().unwrap_or(6);
    let processor = match facts.cpu_manufacturer.as_str() {
        "AWS" => 0.8,
        // From the seventh generation on, an AMD vCPU is a whole core.
        "AMD" if number >= 7 => 1.15,
        "AMD" => 0.9,
        _ => 1.0,
    };
    let age = if facts.is_nitro() { 1.0 + 0.05 * f64::from(number.saturating_sub(6)) } else { 1.3 };
    let traits = facts.family().get(category.len() + generation.len()..).unwrap_or_default();
    let extras = if traits.contains(['n', 'b', 'z']) { 1.3 } else { 1.0 };
    processor * age * extras
}
