//! Whether the cluster's CRDs, Joiner's or Karpenter's, have every field that Joiner writes.

use jiff::Timestamp;
use joiner_controllers::install::manifests;
use joiner_core::api::ClassKind;
use joiner_core::config::Config;
use joiner_core::text::first_few;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use super::facts::{Facts, Read, known};
use super::finding::{Finding, Status};

const CLAIMS: &str = "nodeclaims.karpenter.sh";
const OVERLAYS: &str = "nodeoverlays.karpenter.sh";
const BUFFERS: &str = "capacitybuffers.autoscaling.x-k8s.io";
/// This field comes with the type that a pool's requirements share, and Karpenter's CRD lacks it.
const NEVER_WRITTEN: &str = "status.amis.requirements.minValues";
const INSTALL: &str = "Run `joiner repair --cluster <cluster>`, or `joiner install` if there is no stack yet. If claims were lost \
                       with a CRD, read docs/reference/garbage-collection.md first.";
const UPGRADE: &str = "Upgrade Karpenter's CRDs, by the chart or manifests that installed them. Joiner's own are \
                       upgraded by `joiner repair --cluster <cluster>`. Never delete a CRD: that deletes its objects.";

/// Those of every kind, whether or not its gate is on.
pub(super) fn names() -> [String; 5] {
    ["nodepools.karpenter.sh", CLAIMS, &ClassKind::served().crd_name(), OVERLAYS, BUFFERS].map(Into::into)
}

/// Those that are always needed, in the order of [`names`].
pub(super) fn shipped() -> Vec<Value> {
    let mut all = manifests::crds(&Config::default());
    all.truncate(3);
    all
}

pub(super) fn check(facts: &Facts, _: Timestamp) -> Read<Vec<Finding>> {
    let live = known(&facts.crds)?;
    let find = |name: &str| live.iter().find(|crd| crd.metadata.name.as_deref() == Some(name));
    let missing = |name: &str| Finding::problem(format!("The CRD {name} is missing"), INSTALL);
    let judge = |(name, shipped): (String, Value)| {
        find(&name).map_or_else(|| Some(missing(&name)), |crd| fault(&name, crd, &shipped))
    };
    let gated = facts.config.iter().flat_map(|it| [(OVERLAYS, it.node_overlay), (BUFFERS, it.capacity_buffer)]);
    let gated = gated.filter(|(name, is_on)| *is_on && find(name).is_none()).map(|(name, _)| missing(name));
    Ok(names().into_iter().zip(shipped()).filter_map(judge).chain(gated).collect())
}

fn fault(name: &str, crd: &CustomResourceDefinition, shipped: &Value) -> Option<Finding> {
    if crd.metadata.deletion_timestamp.is_some() {
        return Some(Finding::problem(
            format!("The CRD {name} is being deleted, and all its objects with it"),
            "To stop the drains, run `joiner mode observe --cluster <cluster>` now. A deletion cannot be taken back: \
             see docs/reference/garbage-collection.md.",
        ));
    }
    let crd = json!(crd);
    let Some(version) = v1(&crd).filter(|version| version["subresources"]["status"].is_object()) else {
        return Some(Finding::problem(
            format!("The CRD {name} is too old: it does not serve v1 with a status"),
            UPGRADE,
        ));
    };
    if crd["spec"]["conversion"]["strategy"] == "Webhook" {
        return Some(Finding::problem(
            format!("The CRD {name} converts its objects through a webhook, which stops with Karpenter"),
            "Upgrade Karpenter and its CRDs to 1.1 or later before you stop it.",
        ));
    }
    let parts = |version: &Value, part: &str| version["schema"]["openAPIV3Schema"]["properties"][part].clone();
    // Users write the other specs, and are told of a field that their CRD lacks.
    let (written, status) =
        if name == CLAIMS { (&["spec", "status"][..], Status::Problem) } else { (&["status"][..], Status::Warning) };
    let mut dropped = Vec::new();
    for part in written {
        find_dropped(&parts(v1(shipped)?, part), &parts(version, part), part, &mut dropped);
    }
    dropped.retain(|field| field != NEVER_WRITTEN);
    let fields = first_few(dropped)?;
    Some(Finding::new(status, format!("The CRD {name} is too old to keep {fields}"), UPGRADE))
}

fn v1(crd: &Value) -> Option<&Value> {
    crd["spec"]["versions"].as_array()?.iter().find(|version| version["name"] == "v1" && version["served"] == true)
}

/// The fields of the wanted schema that the API server would prune under the live one.
fn find_dropped(wanted: &Value, live: &Value, path: &str, dropped: &mut Vec<String>) {
    if live.is_null() {
        return dropped.push(path.to_owned());
    }
    if live["x-kubernetes-preserve-unknown-fields"] == true || live["additionalProperties"].is_object() {
        return;
    }
    for (key, field) in wanted["properties"].as_object().into_iter().flatten() {
        find_dropped(field, &live["properties"][key], &format!("{path}.{key}"), dropped);
    }
    if wanted["items"].is_object() {
        find_dropped(&wanted["items"], &live["items"], path, dropped);
    }
}
