//! From an alias such as `bottlerocket@v1.50.0` to the public SSM parameters that name its images.

use crate::api::{EC2NodeClassSpec, Family};

const LATEST: &str = "latest";
/// The last Kubernetes for which EKS built Amazon Linux 2.
const LAST_WITH_AL2: (u32, u32) = (1, 32);

/// The instance types that an image has drivers for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Variant {
    Standard,
    Nvidia,
    Neuron,
    Windows { build: &'static str },
}

/// An SSM parameter with an image's ID. It need not exist: not every release has every build.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ImageParameter {
    pub name: String,
    /// Empty where nothing is known of the image.
    pub(super) variants: Vec<Variant>,
}

pub fn image_parameters(spec: &EC2NodeClassSpec, kubernetes: &str) -> Vec<ImageParameter> {
    let Some((alias, release)) = spec.alias() else {
        // As under Karpenter, an ID overrides the rest of its term.
        let terms = spec.ami_selector_terms.iter().filter(|term| term.id.is_none());
        let named = terms.filter_map(|term| term.ssm_parameter.clone());
        return named.map(|name| ImageParameter { name, variants: Vec::new() }).collect();
    };
    match Family::aliased(alias) {
        Some(Family::Al2023) => al2023(kubernetes, release),
        Some(Family::Al2) if has_al2(kubernetes) => al2(kubernetes, release),
        Some(Family::Bottlerocket) => bottlerocket(kubernetes, release),
        Some(Family::Windows { year, build }) => {
            let path = format!("ami-windows-latest/Windows_Server-{year}-English-Core-EKS_Optimized-{kubernetes}");
            vec![public(&path, &[Variant::Windows { build }])]
        }
        Some(Family::Al2 | Family::Custom) | None => Vec::new(),
    }
}

/// Why an alias found no image.
pub(super) fn why_none(alias: &str, release: &str, kubernetes: &str) -> String {
    let fact = format!("{alias}@{release} has no image for Kubernetes {kubernetes}");
    if Family::aliased(alias) == Some(Family::Al2) && !has_al2(kubernetes) {
        let (major, minor) = LAST_WITH_AL2;
        return format!(
            "{fact}: EKS publishes no Amazon Linux 2 images after Kubernetes {major}.{minor}. Use al2023 or bottlerocket"
        );
    }
    format!("{fact} in this region")
}

/// Whether the class's alias and `amiFamily` are known and agree.
pub(in crate::nodeclass) fn check_family(spec: &EC2NodeClassSpec) -> Result<(), String> {
    let stated = spec.ami_family.as_deref().map(|name| {
        Family::named(name).ok_or_else(|| {
            format!("spec.amiFamily: {name:?} is not AL2, AL2023, Bottlerocket, Windows2019, -2022, -2025 or Custom")
        })
    });
    let stated = stated.transpose()?;
    let Some((alias, release)) = spec.alias() else {
        return stated.map(drop).ok_or_else(|| "spec.amiFamily is required where there is no alias".into());
    };
    match Family::aliased(alias) {
        None => {
            Err(format!("the alias family {alias:?} is not al2, al2023, bottlerocket, windows2019, -2022 or -2025"))
        }
        Some(family) if family.is_windows() && release != LATEST => Err(format!(
            "the alias {alias}@{release} cannot be pinned: use {alias}@latest, or select the image by name"
        )),
        Some(family) if stated.is_some_and(|stated| stated != family && stated != Family::Custom) => {
            Err(format!("spec.amiFamily must be the family of the alias {alias}@{release}, or Custom"))
        }
        Some(_) => Ok(()),
    }
}

fn has_al2(kubernetes: &str) -> bool {
    let version = kubernetes.split_once('.').and_then(|(major, minor)| major.parse().ok().zip(minor.parse().ok()));
    version.is_none_or(|version| version <= LAST_WITH_AL2)
}

fn al2023(kubernetes: &str, release: &str) -> Vec<ImageParameter> {
    let builds = [
        ("x86_64", "standard", Variant::Standard),
        ("x86_64", "nvidia", Variant::Nvidia),
        ("x86_64", "neuron", Variant::Neuron),
        ("arm64", "standard", Variant::Standard),
        ("arm64", "nvidia", Variant::Nvidia),
    ];
    let parameters = builds.map(|(arch, build, variant)| {
        let image = amazon_linux_image(&format!("amazon-eks-node-al2023-{arch}-{build}"), kubernetes, release);
        public(&format!("eks/optimized-ami/{kubernetes}/amazon-linux-2023/{arch}/{build}/{image}"), &[variant])
    });
    parameters.into()
}

fn al2(kubernetes: &str, release: &str) -> Vec<ImageParameter> {
    let builds: [(_, &[_]); 3] =
        [("", &[Variant::Standard]), ("-arm64", &[Variant::Standard]), ("-gpu", &[Variant::Nvidia, Variant::Neuron])];
    let parameters = builds.map(|(build, variants)| {
        let image = amazon_linux_image(&format!("amazon-eks{build}-node"), kubernetes, release);
        public(&format!("eks/optimized-ami/{kubernetes}/amazon-linux-2{build}/{image}"), variants)
    });
    parameters.into()
}

fn amazon_linux_image(stem: &str, kubernetes: &str, release: &str) -> String {
    if release == LATEST { "recommended".into() } else { format!("{stem}-{kubernetes}-{release}") }
}

fn bottlerocket(kubernetes: &str, release: &str) -> Vec<ImageParameter> {
    let builds: [(_, _, &[_]); 4] = [
        ("", "x86_64", &[Variant::Standard, Variant::Neuron]),
        ("", "arm64", &[Variant::Standard]),
        ("-nvidia", "x86_64", &[Variant::Nvidia]),
        ("-nvidia", "arm64", &[Variant::Nvidia]),
    ];
    let release = release.trim_start_matches('v');
    let parameters = builds.map(|(build, arch, variants)| {
        public(&format!("bottlerocket/aws-k8s-{kubernetes}{build}/{arch}/{release}"), variants)
    });
    parameters.into()
}

fn public(path: &str, variants: &[Variant]) -> ImageParameter {
    ImageParameter { name: format!("/aws/service/{path}/image_id"), variants: variants.into() }
}
