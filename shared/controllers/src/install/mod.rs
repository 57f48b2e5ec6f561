//! What the installer does about what a cluster already has.

pub mod manifests;

use std::collections::BTreeMap;

use joiner_core::api::{ClassKind, EC2NodeClass, Family, NodeClaim, NodePool};
use joiner_core::config::Config;
use joiner_core::text::first_few;
use joiner_core::{keys, records};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::rbac::v1::{ClusterRoleBinding, Subject};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube_core::ResourceExt;
use serde::Deserialize;

/// Karpenter's CRDs have this annotation, also when they are applied over Joiner's.
const GENERATOR_ANNOTATION: &str = "controller-gen.kubebuilder.io/version";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CrdStep {
    Apply,
    /// The CRD is somebody else's.
    Leave,
    /// The CRD is somebody else's, and Joiner cannot work with it.
    Refuse(String),
}

pub fn crd_step(wanted: &CustomResourceDefinition, existing: Option<&CustomResourceDefinition>) -> CrdStep {
    let Some(existing) = existing else { return CrdStep::Apply };
    let name = existing.metadata.name.as_deref().unwrap_or_default();
    if existing.metadata.deletion_timestamp.is_some() {
        return CrdStep::Refuse(format!("the CRD {name} is being deleted; deploy again once it is gone"));
    }
    if is_installers(existing) {
        return CrdStep::Apply;
    }
    let is_served = |version: &str| existing.spec.versions.iter().any(|it| it.served && it.name == version);
    match wanted.spec.versions.iter().find(|version| !is_served(&version.name)) {
        None => CrdStep::Leave,
        Some(version) => CrdStep::Refuse(format!(
            "the cluster's CRD {name} does not serve {}; upgrade Karpenter and its CRDs first",
            version.name
        )),
    }
}

pub fn is_karpenters(crd: &CustomResourceDefinition) -> bool {
    crd.annotations().contains_key(GENERATOR_ANNOTATION)
}

/// Whether the installer made it, and nothing has been applied over it.
pub fn is_installers(crd: &CustomResourceDefinition) -> bool {
    crd.annotations().contains_key(keys::INSTALLED) && !is_karpenters(crd)
}

/// By the label that Karpenter's chart gives.
pub fn is_karpenter(deployment: &Deployment) -> bool {
    deployment.labels().get("app.kubernetes.io/name").is_some_and(|name| name == "karpenter")
}

/// For a Cluster Autoscaler that would add nodes for the same pods as Joiner. Its charts and manifests share only the image.
pub fn cluster_autoscaler_warning(deployment: &Deployment, config: &Config) -> Option<String> {
    let spec = deployment.spec.as_ref().filter(|spec| spec.replicas != Some(0))?;
    let mut images = spec.template.spec.iter().flat_map(|pod| &pod.containers).filter_map(|it| it.image.as_deref());
    let is_it = |image: &str| image.rsplit('/').next().is_some_and(|name| name.starts_with("cluster-autoscaler"));
    (images.any(is_it) && !config.class_kind().shares_the_cluster()).then(|| {
        let (namespace, name) = (deployment.namespace().unwrap_or_default(), deployment.name_any());
        format!("Cluster Autoscaler runs as {namespace}/{name}, and would add nodes for the same pods as Joiner.")
    })
}

/// Why `NodeClassKind` cannot have its value: nothing would drain or replace the nodes of the other kind.
pub fn stranded(claims: &[NodeClaim], karpenter_runs: bool) -> Option<String> {
    let other = if ClassKind::served() == ClassKind::JOINER { ClassKind::KARPENTER } else { ClassKind::JOINER };
    let left = claims.iter().filter(|claim| claim.spec.node_class_ref.kind == other.kind);
    let names = first_few(left.map(NodeClaim::name)).filter(|_| other == ClassKind::JOINER || !karpenter_runs)?;
    let remedy = if other == ClassKind::JOINER { "delete their pools" } else { "start Karpenter's Deployment" };
    Some(format!("NodeClassKind must be {} while the NodeClaims {names} use one; {remedy} first", other.kind))
}

/// The type of an access entry for nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeEntry {
    Linux,
    Windows,
}

impl NodeEntry {
    pub fn name(self) -> &'static str {
        match self {
            Self::Linux => "EC2_LINUX",
            Self::Windows => "EC2_WINDOWS",
        }
    }

    /// An access entry's type cannot be changed and others may rely on it, so an entry of another type is only
    /// reported.
    pub fn warning(self, role_arn: &str, existing_type: &str) -> Option<String> {
        let wanted = self.name();
        (existing_type != wanted).then(|| {
            format!("{role_arn} has an access entry of type {existing_type}, and its nodes need one of type {wanted}.")
        })
    }
}

/// Why the role must get no entry of this type. An entry would override `aws-auth`, and so cut off running Windows
/// nodes.
pub fn objection(entry: NodeEntry, role_arn: &str, classes: &[EC2NodeClass]) -> Option<String> {
    let has_role = |class: &&EC2NodeClass| class.spec.role.as_deref().is_some_and(|role| is_same_role(role, role_arn));
    let class = classes.iter().filter(has_role).find(|class| entry == NodeEntry::Linux && is_windows(class))?.name();
    Some(format!("{role_arn} got no entry, since the Windows class {class} uses it: list it in WindowsNodeRoleArns."))
}

/// Names the roles that node classes use and that the functions may not, or may perhaps not, pass to EC2.
pub fn unlisted_role_warnings(classes: &[EC2NodeClass], role_arns: &[&str]) -> Vec<String> {
    let mut warnings = BTreeMap::new();
    for class in classes {
        let (name, list) = (class.name(), if is_windows(class) { "WindowsNodeRoleArns" } else { "NodeRoleArns" });
        let (subject, remedy) = match (class.spec.role.as_deref(), class.spec.instance_profile.as_deref()) {
            (Some(role), _) if role_arns.iter().any(|arn| is_same_role(arn, role)) => continue,
            (Some(role), _) => (format!("role {role}"), "add its ARN to"),
            (None, Some(profile)) => (format!("instance profile {profile}"), "see that its role is in"),
            (None, None) => continue,
        };
        let warning = format!("EC2NodeClass {name} uses the {subject}: {remedy} {list}.");
        warnings.entry(subject).or_insert(warning);
    }
    warnings.into_values().collect()
}

/// Each role is a name or an ARN. IAM's names ignore case and paths.
fn is_same_role(one: &str, other: &str) -> bool {
    let [one, other] = [one, other].map(|role| role.rsplit('/').next().unwrap_or_default());
    one.eq_ignore_ascii_case(other)
}

fn is_windows(class: &EC2NodeClass) -> bool {
    Family::of(&class.spec).is_windows()
}

const NODE_GROUPS: [&str; 2] = ["system:bootstrappers", "system:nodes"];
const WINDOWS_GROUP: &str = "eks:kube-proxy-windows";

#[derive(Deserialize)]
struct Mapping {
    #[serde(alias = "roleARN", alias = "roleArn")]
    rolearn: String,
    groups: Option<Vec<String>>,
}

/// Why the role must get no entry, given the `mapRoles` of the ConfigMap `aws-auth`. An access entry overrides the
/// role's mapping there, at once and for running nodes too.
pub fn aws_auth_objection(entry: NodeEntry, role_arn: &str, map_roles: &str) -> Option<String> {
    let name = role_arn.rsplit('/').next().unwrap_or_default().to_lowercase();
    if !map_roles.to_lowercase().contains(&name) {
        return None;
    }
    let cause = match serde_saphyr::from_str::<Vec<Mapping>>(map_roles) {
        Err(_) => "aws-auth names it and cannot be read".to_owned(),
        Ok(mappings) => {
            let own = mappings.into_iter().filter(|mapping| is_same_role(&mapping.rolearn, role_arn));
            let is_kept = |it: &str| NODE_GROUPS.contains(&it) || (entry == NodeEntry::Windows && it == WINDOWS_GROUP);
            let lost: Vec<_> = own.flat_map(|it| it.groups.unwrap_or_default()).filter(|it| !is_kept(it)).collect();
            (!lost.is_empty()).then(|| format!("one would take away its groups in aws-auth ({})", lost.join(", ")))?
        }
    };
    Some(format!("The installer made no access entry for {role_arn}, since {cause}."))
}

pub const SURGE_BINDING: &str = "joiner:surge";

/// Which bindings of `deploy/rbac-optional.yaml` have their subjects.
#[derive(Clone, Copy, Debug)]
pub struct OptionalRights<'a> {
    pub steering: bool,
    pub config: &'a Config,
    pub surge: bool,
}

impl OptionalRights<'_> {
    pub fn needs(self, binding: &str) -> bool {
        match binding {
            "joiner:steering" => self.steering,
            "joiner:overlay-reader" | "joiner:overlay-status" => self.config.node_overlay,
            "joiner:buffer-reader" | "joiner:buffer-status" | "joiner:buffer-watcher" => self.config.capacity_buffer,
            "joiner:device-reader" => !self.config.ignore_dra_requests,
            "joiner:selector-reader" => !self.config.scheduler.default_spreads().is_empty(),
            "joiner:reboot" => self.config.gates.reboot_for_repair,
            "joiner:warm-nodes" | "joiner:image-puller" => self.config.warm_nodes,
            "joiner:deletion-costs" => self.config.gates.pod_deletion_costs,
            SURGE_BINDING => self.surge,
            _ => false,
        }
    }
}

/// Whether a pool has opted in to surges, or a drain that began while one had is still going on.
pub fn needs_surge(pools: &[NodePool], claims: &[NodeClaim]) -> bool {
    let key = keys::SURGE_SINGLE_REPLICAS;
    pools.iter().any(|pool| records::is_set(pool, key)) || claims.iter().any(|claim| records::is_set(claim, key))
}

pub(crate) fn surge_binding(stored: &ClusterRoleBinding, is_needed: bool) -> ClusterRoleBinding {
    let termination = Subject {
        api_group: Some("rbac.authorization.k8s.io".into()),
        kind: "Group".into(),
        name: "joiner:termination".into(),
        namespace: None,
    };
    ClusterRoleBinding { subjects: is_needed.then(|| vec![termination]), ..stored.clone() }
}

#[cfg(test)]
mod tests;
