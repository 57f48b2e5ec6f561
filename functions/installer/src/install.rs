//! The installation. Every step can be repeated.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use jiff::Timestamp;
use joiner_cluster::{Cluster, ListParams};
use joiner_controllers::install::{self, CrdStep, NodeEntry, OptionalRights, manifests};
use joiner_core::api::{EC2NodeClass, NodeClaim};
use joiner_core::config::Config;
use joiner_core::keys;
use joiner_sdk::Aws;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout_at};

use crate::request::Properties;

const PAUSE: Duration = Duration::from_secs(1);
const TIME_TO_GIVE_UP_ADMIN: Duration = Duration::from_secs(4);

/// From the environment and not the request, so that a repair needs no request.
pub(crate) struct Stack {
    pub(crate) cluster_name: String,
    pub(crate) steering: bool,
    pub(crate) config: Config,
    /// The installer's own role, if it is to apply the manifests. Otherwise they are the user's, and it only reads.
    pub(crate) applies_as: Option<String>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Findings {
    pub(crate) karpenter_found: bool,
    pub(crate) cluster_autoscaler_found: bool,
    pub(crate) warnings: Vec<String>,
}

/// A failure that another try would not mend.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Refusal(String);

/// Only the cluster's administrator can make CRDs and cluster roles. The installer is one for as long as this takes.
pub(crate) async fn until(deadline: Instant, stack: &Stack, properties: &Properties) -> Result<Findings> {
    let mut outcome = keep_trying(deadline - TIME_TO_GIVE_UP_ADMIN, async || once(stack, properties).await).await;
    if let Some(role) = &stack.applies_as {
        let give_up = async || Ok(Aws::from_env(&stack.cluster_name).await?.end_cluster_admin(role).await?);
        if let Err(error) = keep_trying(deadline, give_up).await {
            let warning = format!("The installer is still a cluster administrator ({error:#}); run `joiner repair`.");
            tracing::warn!("{warning}");
            outcome.iter_mut().for_each(|findings| findings.warnings.insert(0, warning.clone()));
        }
    }
    outcome
}

/// A new role and its access entry take a while to work, and a new CRD to be served.
async fn keep_trying<T>(deadline: Instant, attempt: impl AsyncFn() -> Result<T>) -> Result<T> {
    let mut last = anyhow!("no answer; can the function's subnets reach EKS and the cluster's endpoint?");
    let tries = async {
        loop {
            match attempt().await {
                Err(error) if !error.is::<Refusal>() => {
                    tracing::info!(cause = format!("{error:#}"), "not installed yet");
                    last = error;
                }
                outcome => return outcome,
            }
            sleep(PAUSE).await;
        }
    };
    let outcome = timeout_at(deadline, tries).await;
    outcome.unwrap_or_else(|_| Err(last.context("ran out of time")))
}

async fn once(stack: &Stack, properties: &Properties) -> Result<Findings> {
    let cloud = Aws::from_env(&stack.cluster_name).await?;
    let details = cloud.describe_cluster().await.context("finding the cluster")?;
    if let Some(role) = &stack.applies_as {
        cloud.begin_cluster_admin(role).await.context("becoming the cluster's administrator")?;
    }
    let token = cloud.cluster_token(Timestamp::now()).await?;
    let cluster = Cluster::connect(&details.endpoint, &details.certificate_authority, &token.value, "joiner")?;

    let mut findings = match stack.applies_as {
        Some(_) => {
            let mut findings = look_for_others(&cluster, stack).await?;
            findings.karpenter_found |= apply_crds(&cluster, stack).await?;
            grant_rights(&cluster, stack).await?;
            findings
        }
        None => {
            let advice = "ClusterManifests is external, so apply the output of `joiner manifests` first";
            let advised = |error: anyhow::Error| if error.is::<Refusal>() { error } else { error.context(advice) };
            let mut findings = look_for_others(&cluster, stack).await.map_err(advised)?;
            findings.karpenter_found |= check_crds(&cluster, stack).await.map_err(advised)?;
            findings
        }
    };
    findings.warnings.extend(admit_nodes(&cloud, &cluster, properties).await?);
    findings.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    tracing::info!(karpenter_found = findings.karpenter_found, "installed");
    Ok(findings)
}

/// Refuses a kind of node class that would leave nodes with nothing to serve them.
async fn look_for_others(cluster: &Cluster, stack: &Stack) -> Result<Findings> {
    let (mut findings, mut karpenter_runs) = (Findings::default(), false);
    let look = |deployment: Deployment| {
        if install::is_karpenter(&deployment) {
            findings.karpenter_found = true;
            karpenter_runs |= deployment.spec.as_ref().is_some_and(|spec| spec.replicas != Some(0));
        }
        if let Some(warning) = install::cluster_autoscaler_warning(&deployment, &stack.config) {
            findings.cluster_autoscaler_found = true;
            findings.warnings.push(warning);
        }
    };
    cluster.visit(ListParams::default(), look).await.context("looking for other autoscalers")?;
    let claims = cluster.list_if_defined::<NodeClaim>().await.context("listing claims")?;
    install::stranded(&claims.items, karpenter_runs).map_or(Ok(findings), |cause| Err(Refusal(cause).into()))
}

/// The policies come first, so that no right is ever without its limits.
async fn grant_rights(cluster: &Cluster, stack: &Stack) -> Result<()> {
    for manifest in manifests::admission_policies() {
        let applied = cluster.apply(&manifest).await;
        if applied.as_ref().is_err_and(joiner_cluster::Error::is_not_found) {
            let cause = "the cluster serves no ValidatingAdmissionPolicy; upgrade it to Kubernetes 1.30 or later";
            return Err(Refusal(cause.into()).into());
        }
        applied.context("applying the admission policies")?;
    }
    let (pools, claims) = futures::try_join!(cluster.list(), cluster.list()).context("listing pools and claims")?;
    let surge = install::needs_surge(&pools.items, &claims.items);
    for manifest in manifests::rights(OptionalRights { steering: stack.steering, config: &stack.config, surge }) {
        cluster.apply(&manifest).await.context("applying RBAC")?;
    }
    Ok(())
}

/// Returns the warnings.
async fn admit_nodes(cloud: &Aws, cluster: &Cluster, properties: &Properties) -> Result<Vec<String>> {
    let linux = properties.linux_node_roles.iter().map(|role| (role.as_str(), NodeEntry::Linux));
    let windows = properties.windows_node_roles.iter().map(|role| (role.as_str(), NodeEntry::Windows));
    let roles: Vec<_> = windows.chain(linux).filter(|(role, _)| !role.is_empty()).collect();
    if roles.is_empty() {
        return Ok(Vec::new());
    }
    let classes = cluster.list::<EC2NodeClass>().await.context("listing node classes")?.items;
    let mut warnings = install::unlisted_role_warnings(&classes, &Vec::from_iter(roles.iter().map(|(role, _)| *role)));
    let map_roles = map_roles(cluster).await.context("reading aws-auth")?;
    for (role, entry) in roles {
        let objection = install::objection(entry, role, &classes);
        if let Some(objection) = objection.or_else(|| install::aws_auth_objection(entry, role, &map_roles)) {
            warnings.push(objection);
            continue;
        }
        let existing = cloud.ensure_node_entry(role, entry).await;
        warnings.extend(entry.warning(role, &existing.with_context(|| format!("letting {role} into the cluster"))?));
    }
    Ok(warnings)
}

/// Empty where the cluster has no `aws-auth`.
async fn map_roles(cluster: &Cluster) -> Result<String> {
    let select = ListParams::default().fields("metadata.namespace=kube-system,metadata.name=aws-auth");
    let mut text = None;
    cluster.visit(select, |map: ConfigMap| text = map.data.and_then(|mut data| data.remove("mapRoles"))).await?;
    Ok(text.unwrap_or_default())
}

/// Returns whether any was somebody else's. Nothing is written if one is refused.
async fn apply_crds(cluster: &Cluster, stack: &Stack) -> Result<bool> {
    let (mut own, mut found_others) = (Vec::new(), false);
    for mut manifest in manifests::crds(&stack.config) {
        manifest["metadata"]["annotations"][keys::INSTALLED] = "true".into();
        let wanted = CustomResourceDefinition::deserialize(&manifest)?;
        let name = wanted.metadata.name.clone().unwrap_or_default();
        match install::crd_step(&wanted, cluster.get(&name).await.context("reading the CRDs")?.as_ref()) {
            CrdStep::Apply => own.push((name, manifest)),
            CrdStep::Leave => {
                tracing::info!(crd = name, "leaving a CRD that Joiner did not install");
                found_others = true;
            }
            CrdStep::Refuse(cause) => return Err(Refusal(cause).into()),
        }
    }
    for (_, manifest) in &own {
        cluster.apply(manifest).await.context("applying the CRDs")?;
    }
    for (name, _) in &own {
        let status = cluster.get::<CustomResourceDefinition>(name).await?.and_then(|crd| crd.status);
        let conditions = status.and_then(|status| status.conditions).unwrap_or_default();
        ensure!(conditions.iter().any(|it| it.type_ == "Established" && it.status == "True"), "{name} is not served");
    }
    Ok(found_others)
}

/// For CRDs that the user applies. Returns whether any is Karpenter's.
async fn check_crds(cluster: &Cluster, stack: &Stack) -> Result<bool> {
    let mut found_karpenters = false;
    for manifest in manifests::crds(&stack.config) {
        let wanted = CustomResourceDefinition::deserialize(&manifest)?;
        let name = wanted.metadata.name.clone().unwrap_or_default();
        let Some(existing) = cluster.get(&name).await.context("reading the CRDs")? else {
            ensure!(wanted.spec.names.kind == "NodeOverlay" && !stack.config.node_overlay, "the CRD {name} is missing");
            continue;
        };
        if let CrdStep::Refuse(cause) = install::crd_step(&wanted, Some(&existing)) {
            return Err(Refusal(cause).into());
        }
        found_karpenters |= install::is_karpenters(&existing);
    }
    Ok(found_karpenters)
}
