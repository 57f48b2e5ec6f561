//! The installation. Every step can be repeated.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use jiff::Timestamp;
use joiner_cloud::Aws;
use joiner_cluster::{Cluster, ListParams};
use joiner_controllers::install::{self, CrdStep, NodeEntry, OptionalRights};
use joiner_core::api::EC2NodeClass;
use joiner_core::config::Config;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout_at};

use crate::manifests;
use crate::request::Properties;

const PAUSE: Duration = Duration::from_secs(1);

/// From the environment and not the request, so that a repair needs no request.
pub(crate) struct Stack {
    pub(crate) cluster_name: String,
    pub(crate) steering: bool,
    pub(crate) config: Config,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Findings {
    pub(crate) karpenter_found: bool,
    pub(crate) warnings: Vec<String>,
}

/// A failure that another try would not mend.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Refusal(String);

/// Keeps trying, since a new role and its access entry take a while to work, and a new CRD to be served.
pub(crate) async fn until(deadline: Instant, stack: &Stack, properties: &Properties) -> Result<Findings> {
    let mut last = anyhow!("no answer; can the function's subnets reach EKS and the cluster's endpoint?");
    let tries = async {
        loop {
            match once(stack, properties).await {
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
    let token = cloud.cluster_token(Timestamp::now()).await?;
    let cluster = Cluster::connect(&details.endpoint, &details.certificate_authority, &token.value, "joiner")?;

    let mut karpenter_found = apply_crds(&cluster, stack).await?;
    grant_rights(&cluster, stack).await?;
    let controllers = ListParams::default().labels(install::KARPENTER_SELECTOR);
    cluster.visit(controllers, |_: Deployment| karpenter_found = true).await.context("looking for Karpenter")?;

    let warnings = admit_nodes(&cloud, &cluster, properties).await?;
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    tracing::info!(karpenter_found, "installed");
    Ok(Findings { karpenter_found, warnings })
}

/// The policies come first, so that no right is ever without its limits.
async fn grant_rights(cluster: &Cluster, stack: &Stack) -> Result<()> {
    for manifest in manifests::admission_policies()? {
        let applied = cluster.apply(&manifest).await;
        if applied.as_ref().is_err_and(joiner_cluster::Error::is_not_found) {
            let cause = "the cluster serves no ValidatingAdmissionPolicy; upgrade it to Kubernetes 1.30 or later";
            return Err(Refusal(cause.into()).into());
        }
        applied.context("applying the admission policies")?;
    }
    let (pools, claims) = futures::try_join!(cluster.list(), cluster.list()).context("listing pools and claims")?;
    let surge = install::needs_surge(&pools.items, &claims.items);
    let rights = OptionalRights { steering: stack.steering, config: &stack.config, surge };
    for manifest in
        manifests::optional_rbac(rights)?.into_iter().chain(manifests::rbac(&stack.config.leader_election_name)?)
    {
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
    for manifest in manifests::crds(&stack.config)? {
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
