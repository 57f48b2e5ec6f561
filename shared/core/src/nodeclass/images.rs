//! Which images a class launches, and on which instance types.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::api::{Ami, EC2NodeClassSpec};
use crate::labels::{ARCH, INSTANCE_ACCELERATOR_COUNT, INSTANCE_GPU_COUNT};
use crate::requirements::{Operator, RequirementSpec};

/// The one alias family that Joiner can look up.
pub(super) const AL2023_ALIAS: &str = "al2023";

/// The builds of the EKS-optimized image, which differ in their drivers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Variant {
    Standard,
    Nvidia,
    Neuron,
}

const AL2023_BUILDS: [(&str, &str, Variant); 5] = [
    ("x86_64", "standard", Variant::Standard),
    ("x86_64", "nvidia", Variant::Nvidia),
    ("x86_64", "neuron", Variant::Neuron),
    ("arm64", "standard", Variant::Standard),
    ("arm64", "nvidia", Variant::Nvidia),
];

/// An SSM parameter that holds an image's ID. It need not exist: not every release has every build.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ImageParameter {
    pub name: String,
    variant: Option<Variant>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Image {
    pub id: String,
    pub name: Option<String>,
    /// In Kubernetes' spelling: `amd64` or `arm64`.
    pub architecture: String,
    pub created: Option<Timestamp>,
    pub deprecated_from: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FoundImages {
    /// The parameters that exist, each with its value.
    pub parameters: Vec<(ImageParameter, String)>,
    pub images: Vec<Image>,
}

pub fn image_parameters(spec: &EC2NodeClassSpec, kubernetes: &str) -> Vec<ImageParameter> {
    let Some((AL2023_ALIAS, release)) = spec.alias() else {
        let named = spec.ami_selector_terms.iter().filter_map(|term| term.ssm_parameter.clone());
        return named.map(|name| ImageParameter { name, variant: None }).collect();
    };
    let parameter = |(arch, build, variant)| {
        let image = match release {
            "latest" => "recommended".to_owned(),
            release => format!("amazon-eks-node-al2023-{arch}-{build}-{kubernetes}-{release}"),
        };
        let name =
            format!("/aws/service/eks/optimized-ami/{kubernetes}/amazon-linux-2023/{arch}/{build}/{image}/image_id");
        ImageParameter { name, variant: Some(variant) }
    };
    AL2023_BUILDS.map(parameter).into()
}

/// The best image for each architecture and variant: the newest, and a deprecated one only where all are.
pub(super) fn choose(found: &FoundImages, now: Timestamp) -> Vec<Ami> {
    let is_deprecated = |image: &Image| image.deprecated_from.is_some_and(|from| from <= now);
    let mut images: Vec<_> = found.images.iter().collect();
    images.sort_by_key(|image| (is_deprecated(image), Reverse(image.created), &image.id));
    let mut served = BTreeSet::new();
    let mut chosen = Vec::new();
    for image in images {
        let naming = found.parameters.iter().filter(|(_, id)| *id == image.id);
        let variants: Vec<_> = naming.map(|(parameter, _)| parameter.variant).collect();
        for variant in if variants.is_empty() { vec![None] } else { variants } {
            if served.insert((&image.architecture, variant)) {
                chosen.push(Ami {
                    id: image.id.clone(),
                    name: image.name.clone(),
                    deprecated: is_deprecated(image),
                    requirements: requirements(&image.architecture, variant),
                    ..Ami::default()
                });
            }
        }
    }
    chosen
}

fn requirements(architecture: &str, variant: Option<Variant>) -> Vec<RequirementSpec> {
    let rule = |key, operator| RequirementSpec::new(key, operator, Vec::<String>::new());
    let mut rules = vec![RequirementSpec::new(ARCH, Operator::In, [architecture])];
    match variant {
        Some(Variant::Standard) => {
            rules.extend([INSTANCE_ACCELERATOR_COUNT, INSTANCE_GPU_COUNT].map(|key| rule(key, Operator::DoesNotExist)));
        }
        Some(Variant::Nvidia) => rules.push(rule(INSTANCE_GPU_COUNT, Operator::Exists)),
        Some(Variant::Neuron) => rules.push(rule(INSTANCE_ACCELERATOR_COUNT, Operator::Exists)),
        None => {}
    }
    rules
}
