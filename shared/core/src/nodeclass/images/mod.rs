//! Which images a class launches, and on which instance types. The choice is Karpenter's, ties included: any other
//! would make the nodes that it launched drift.

mod aliases;

use std::cmp::Reverse;
use std::collections::BTreeSet;

use jiff::Timestamp;

use self::aliases::Variant;
use crate::api::{Ami, EC2NodeClassSpec};
use crate::labels::{ARCH, INSTANCE_ACCELERATOR_COUNT, INSTANCE_GPU_COUNT, OS, WINDOWS_BUILD};
use crate::requirements::{Operator, RequirementSpec};

pub(super) use self::aliases::check_family;
pub use self::aliases::{ImageParameter, image_parameters};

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
    /// The version that the search was for.
    pub kubernetes: String,
    /// The parameters that exist, each with its value.
    pub parameters: Vec<(ImageParameter, String)>,
    pub images: Vec<Image>,
}

/// The best image for each architecture and variant: the newest, and a deprecated one only where all are.
pub(super) fn choose(found: &FoundImages, now: Timestamp) -> Vec<Ami> {
    let is_deprecated = |image: &Image| image.deprecated_from.is_some_and(|from| from <= now);
    let age = |image: &Image| Reverse(image.created.map(Timestamp::as_second));
    let mut images: Vec<_> = found.images.iter().collect();
    images.sort_by_key(|image| (is_deprecated(image), age(image), Reverse(&image.name)));
    let mut served = BTreeSet::new();
    let mut chosen = Vec::new();
    for image in images {
        let unserved = variants(found, image).into_iter().filter(|it| served.insert((&image.architecture, *it)));
        chosen.extend(unserved.map(|variant| (image, variant)));
    }
    chosen.sort_by_key(|(image, _)| (age(image), &image.id));
    let amis = chosen.into_iter().map(|(image, variant)| Ami {
        id: image.id.clone(),
        name: image.name.clone(),
        deprecated: is_deprecated(image),
        requirements: requirements(&image.architecture, variant),
        ..Ami::default()
    });
    amis.collect()
}

/// Why [`choose`] found nothing.
pub(super) fn why_none(spec: &EC2NodeClassSpec, found: &FoundImages) -> String {
    if let Some((alias, release)) = spec.alias() {
        return aliases::why_none(alias, release, &found.kubernetes);
    }
    let mut cause = String::from("spec.amiSelectorTerms match no available amd64 or arm64 image");
    for wanted in image_parameters(spec, &found.kubernetes) {
        if found.parameters.iter().all(|(parameter, _)| *parameter != wanted) {
            cause += &format!("; the SSM parameter {:?} does not exist", wanted.name);
        }
    }
    cause
}

/// `None` stands for every type of the image's architecture.
fn variants(found: &FoundImages, image: &Image) -> Vec<Option<Variant>> {
    let naming = found.parameters.iter().filter(|(_, id)| *id == image.id);
    let known: Vec<_> = naming.flat_map(|(parameter, _)| parameter.variants.iter().copied().map(Some)).collect();
    if known.is_empty() { vec![None] } else { known }
}

fn requirements(architecture: &str, variant: Option<Variant>) -> Vec<RequirementSpec> {
    let rule = |key, operator| RequirementSpec::new(key, operator, Vec::<String>::new());
    let equal = |key, value| RequirementSpec::new(key, Operator::In, [value]);
    let arch = equal(ARCH, architecture);
    match variant {
        Some(Variant::Standard) => {
            let absent = |key| rule(key, Operator::DoesNotExist);
            vec![arch, absent(INSTANCE_GPU_COUNT), absent(INSTANCE_ACCELERATOR_COUNT)]
        }
        Some(Variant::Nvidia) => vec![arch, rule(INSTANCE_GPU_COUNT, Operator::Exists)],
        Some(Variant::Neuron) => vec![arch, rule(INSTANCE_ACCELERATOR_COUNT, Operator::Exists)],
        Some(Variant::Windows { build }) => vec![equal(OS, "windows"), arch, equal(WINDOWS_BUILD, build)],
        None => vec![arch],
    }
}

#[cfg(test)]
mod tests;
