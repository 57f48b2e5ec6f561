//! `joiner manifests`: what the installer would apply, for a cluster whose objects come from Git.

use std::io::Write;

use anyhow::Result;
use joiner_controllers::install::{OptionalRights, SURGE_BINDING, manifests};
use joiner_core::config::Config;
use serde_json::json;

use crate::output;
use crate::parameters::ParameterOptions;

const TEMPLATE: &str = include_str!("../../template.yaml");

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    parameters: ParameterOptions,
    /// Leave out the CRDs that Karpenter has too
    #[arg(long)]
    without_karpenter_crds: bool,
}

pub(crate) fn run(options: &Options, out: &mut impl Write) -> Result<()> {
    let given = options.parameters.read(TEMPLATE)?;
    // Each of the functions' variables is its parameter's name in capitals, with underscores.
    let value = |variable: &str| given.iter().find(|(name, _)| name.eq_ignore_ascii_case(&variable.replace('_', "")));
    let config = Config::read(|variable| value(variable).map(|(_, value)| value.clone()))?;
    let steering = given.get("Steering").is_none_or(|it| it == "on");

    let mut crds = manifests::crds(&config);
    crds.retain(|crd| !options.without_karpenter_crds || !crd["spec"]["group"].to_string().contains("karpenter"));
    for crd in &mut crds {
        // Pruning a CRD would delete every object of its kind.
        crd["metadata"]["annotations"] = json!({
            "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
            "kustomize.toolkit.fluxcd.io/prune": "disabled",
        });
    }
    let mut rights = manifests::rights(OptionalRights { steering, config: &config, surge: false });
    // An empty list would show as a diff, since the API server drops it, and a sync would undo lifecycle's own binding.
    for binding in rights.iter_mut().filter(|it| it["subjects"] == json!([]) || it["metadata"]["name"] == SURGE_BINDING)
    {
        binding.as_object_mut().map(|fields| fields.remove("subjects"));
    }
    Ok(write!(out, "{}", output::yaml(&[crds, manifests::admission_policies(), rights].concat())?)?)
}
