//! Whether `helm uninstall` would delete the CRDs, and with them every pool and claim.
//!
//! Helm looks for its resource policy in the manifest that it stored with the release's last revision. An annotation
//! on the live object counts only when an upgrade drops that object from the chart.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read as _;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::read::GzDecoder;
use jiff::Timestamp;
use joiner_core::text::first_few;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::Value;

use super::facts::{Facts, Read, known};
use super::finding::{Finding, Status};

const POLICY: &str = "helm.sh/resource-policy";
const MAX_RELEASE_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Release {
    pub name: String,
    pub namespace: String,
}

impl Release {
    /// The names go into a request and a command, so any that Helm would refuse are not Helm's.
    pub(super) fn of(crd: &CustomResourceDefinition) -> Option<Self> {
        let is_name = |text: &&String| {
            text.starts_with(char::is_alphanumeric)
                && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
        };
        let name = |key| crd.metadata.annotations.as_ref()?.get(key).filter(is_name).cloned();
        Some(Self { name: name("meta.helm.sh/release-name")?, namespace: name("meta.helm.sh/release-namespace")? })
    }

    pub(super) fn selector(&self) -> String {
        format!("owner=helm,name={}", self.name)
    }

    fn remedy(&self) -> String {
        let Self { name, namespace } = self;
        format!(
            "Put the policy into the release, at the chart version that `helm list -n {namespace}` shows: `helm upgrade \
             {name} oci://public.ecr.aws/karpenter/karpenter-crd -n {namespace} --version <version> --reuse-values \
             --set-string 'additionalAnnotations.helm\\.sh/resource-policy=keep'`. `helm get manifest {name} -n \
             {namespace}` must then show it on each CRD; `kubectl annotate` is not enough. docs/guides/karpenter.md \
             has another way."
        )
    }
}

pub(super) fn check(facts: &Facts, _: Timestamp) -> Read<Vec<Finding>> {
    let mut owned = BTreeMap::<_, Vec<_>>::new();
    for crd in known(&facts.crds)? {
        if let Some(release) = Release::of(crd) {
            owned.entry(release).or_default().push(crd);
        }
    }
    let judge = |(release, revisions)| judge(release, owned.get(release)?, revisions);
    Ok(facts.releases.iter().filter_map(judge).collect())
}

fn judge(release: &Release, crds: &[&CustomResourceDefinition], revisions: &Read<Vec<Secret>>) -> Option<Finding> {
    let name_of = |crd: &&CustomResourceDefinition| crd.metadata.name.clone().unwrap_or_default();
    let is_marked = |crd: &CustomResourceDefinition| {
        crd.metadata.annotations.as_ref().and_then(|all| all.get(POLICY)).is_some_and(|policy| is_keep(policy))
    };
    let unmarked = first_few(crds.iter().filter(|crd| !is_marked(crd)).map(name_of));
    let title = format!("the Helm release {}/{}", release.namespace, release.name);
    let finding = |status, message: String| Some(Finding::new(status, message, release.remedy()));
    let at_risk = |crds| finding(Status::Problem, format!("Uninstalling {title} deletes {crds}, and so their objects"));

    let label = |secret: &Secret, key| secret.metadata.labels.as_ref()?.get(key).cloned();
    let last = revisions.iter().flatten().max_by_key(|it| label(it, "version").and_then(|n| n.parse::<u64>().ok()));
    match last.filter(|last| label(last, "status").as_deref() != Some("uninstalled")).map(deleted_by) {
        Some(Some(deleted)) => at_risk(first_few(crds.iter().map(name_of).filter(|name| deleted.contains(name)))?),
        None if revisions.is_ok() => finding(
            Status::Warning,
            format!("No Secret records {title}. If Helm stores it elsewhere, uninstalling it deletes {}", unmarked?),
        ),
        // A policy in the manifest would be on the objects too.
        _ => unmarked.map_or_else(
            || finding(Status::Unknown, format!("The CRDs have {POLICY}, but whether {title} has it cannot be read")),
            at_risk,
        ),
    }
}

fn is_keep(policy: &str) -> bool {
    policy.trim().eq_ignore_ascii_case("keep")
}

/// The CRDs that uninstalling this revision would delete. It is stored as gzipped JSON in base64.
fn deleted_by(revision: &Secret) -> Option<BTreeSet<String>> {
    let packed = BASE64_STANDARD.decode(&revision.data.as_ref()?.get("release")?.0).ok()?;
    let mut json = Vec::new();
    GzDecoder::new(packed.as_slice()).take(MAX_RELEASE_BYTES).read_to_end(&mut json).ok()?;
    let release: Value = serde_json::from_slice(&json).ok()?;
    let objects: Vec<Value> = serde_saphyr::from_multiple(release["manifest"].as_str()?).ok()?;
    let crds = objects.iter().filter(|it| it["kind"] == "CustomResourceDefinition").map(|it| &it["metadata"]);
    let deleted = crds.filter(|metadata| !metadata["annotations"][POLICY].as_str().is_some_and(is_keep));
    Some(deleted.filter_map(|metadata| Some(metadata["name"].as_str()?.to_owned())).collect())
}
