//! The devices that NVIDIA's driver and DRANET are expected to publish on a type of which no node runs yet.

use std::collections::BTreeMap;

use k8s_openapi::api::resource::v1::{Device, DeviceAttribute, DeviceCapacity};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use super::inventory::Inventory;
use crate::catalog::InstanceType;
use crate::labels;
use crate::resources::{EFA, NVIDIA_GPU};

const NVIDIA_DRIVER: &str = "gpu.nvidia.com";
pub(crate) const EFA_DRIVER: &str = "dra.net";
const RDMA: &str = "dra.net/rdma";

/// The GPU's name in its label, and the driver's product name, architecture, compute capability and MiB. The figures
/// are those that Karpenter's AWS provider has recorded.
type Model = (&'static str, &'static str, &'static str, &'static str, u32);

const MODELS: [Model; 14] = [
    ("t4", "Tesla T4", "Turing", "7.5.0", 15_360),
    ("t4g", "NVIDIA T4G", "Turing", "7.5.0", 15_360),
    ("a10g", "NVIDIA A10G", "Ampere", "8.6.0", 23_028),
    ("l4", "NVIDIA L4", "Ada Lovelace", "8.9.0", 23_034),
    ("l40s", "NVIDIA L40S", "Ada Lovelace", "8.9.0", 46_068),
    ("rtx-pro-4500", "NVIDIA RTX PRO 4500 Blackwell Server Edition", "Blackwell", "12.0.0", 32_160),
    ("rtx-pro-server-6000", "NVIDIA RTX PRO 6000 Blackwell Server Edition", "Blackwell", "12.0.0", 97_280),
    ("v100", "Tesla V100-SXM2-32GB", "Volta", "7.0.0", 32_768),
    ("a100", "NVIDIA A100-SXM4-40GB", "Ampere", "8.0.0", 40_960),
    ("a100", "NVIDIA A100-SXM4-80GB", "Ampere", "8.0.0", 81_920),
    ("h100", "NVIDIA H100 80GB HBM3", "Hopper", "9.0.0", 81_152),
    ("h200", "NVIDIA H200", "Hopper", "9.0.0", 143_360),
    ("b200", "NVIDIA B200", "Blackwell", "10.0.0", 182_784),
    ("b300", "NVIDIA B300 SXM6 AC", "Blackwell", "10.3.0", 274_432),
];

fn text(value: &str) -> DeviceAttribute {
    DeviceAttribute { string: Some(value.into()), ..DeviceAttribute::default() }
}

fn device(attributes: Vec<(&str, DeviceAttribute)>) -> Device {
    let attributes = attributes.into_iter().map(|(name, value)| (name.into(), value));
    Device { attributes: Some(attributes.collect()), ..Device::default() }
}

/// Of an unknown model only the type is known, which is enough for a claim without selectors.
fn gpu(model: Option<&Model>) -> Device {
    let Some((_, product, architecture, capability, mebibytes)) = model else {
        return device(vec![("type", text("gpu"))]);
    };
    let memory = DeviceCapacity { value: Quantity(format!("{mebibytes}Mi")), request_policy: None };
    let attributes = vec![
        ("type", text("gpu")),
        ("productName", text(product)),
        ("architecture", text(architecture)),
        ("brand", text(if *architecture == "Volta" { "Tesla" } else { "Nvidia" })),
        ("cudaComputeCapability", DeviceAttribute { version: Some((*capability).into()), ..Default::default() }),
    ];
    Device { capacity: Some(BTreeMap::from([("memory".into(), memory)])), ..device(attributes) }
}

fn efa() -> Device {
    device(vec![
        ("pciDevice", text("Elastic Fabric Adapter (EFA)")),
        ("pciVendor", text("Amazon.com, Inc.")),
        (RDMA, DeviceAttribute { bool: Some(true), ..DeviceAttribute::default() }),
    ])
}

pub(super) fn one_of_each() -> Inventory {
    let mut inventory = Inventory::default();
    MODELS.iter().for_each(|model| _ = inventory.add(NVIDIA_DRIVER, "", gpu(Some(model)), &[]));
    inventory.add(EFA_DRIVER, "", efa(), &[]);
    inventory
}

/// Adds the type's GPUs and EFA interfaces, unless the inventory shows some already.
pub(super) fn complete(inventory: &mut Inventory, of: &InstanceType) {
    let label = |key| of.requirements.single_value(key);
    let [gpus, interfaces] = [NVIDIA_GPU, EFA].map(|name| of.capacity.get(name).units());
    let has_gpus = inventory.devices.iter().any(|it| it.driver == NVIDIA_DRIVER);
    if gpus > 0 && !has_gpus && label(labels::INSTANCE_GPU_FRACTIONAL) != Some("true") {
        let stated: u32 = label(labels::INSTANCE_GPU_MEMORY).and_then(|it| it.parse().ok()).unwrap_or_default();
        // EC2 gives the nominal size, and one name can come in two.
        let is_it =
            |model: &&Model| Some(model.0) == label(labels::INSTANCE_GPU_NAME) && model.4.abs_diff(stated) < stated / 4;
        (0..gpus).for_each(|_| _ = inventory.add(NVIDIA_DRIVER, "", gpu(MODELS.iter().find(is_it)), &[]));
    }
    if !inventory.devices.iter().any(|it| it.attribute(RDMA).is_some_and(|rdma| rdma.bool == Some(true))) {
        (0..interfaces).for_each(|_| _ = inventory.add(EFA_DRIVER, "", efa(), &[]));
    }
}
