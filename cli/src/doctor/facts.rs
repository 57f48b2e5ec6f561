//! Reads what the checks need. A read that is refused leaves only its own checks without an answer.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use joiner_cluster::{Cluster, Error, Heartbeat, ListParams, Object};
use joiner_controllers::install;
use joiner_core::api::{EC2NodeClass, NodePool};
use joiner_core::catalog::Catalog;
use joiner_core::config::Config;
use joiner_core::listed::Listed;
use joiner_core::records::preview::Preview;
use joiner_core::snapshot::Snapshot;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use super::crds;
use super::helm::Release;
use crate::cluster::config_of;
use crate::release;

pub(super) type Read<T> = Result<T, Unread>;

#[derive(Clone, Debug)]
pub(super) struct Unread {
    pub message: String,
    pub remedy: &'static str,
}

pub(super) struct Facts {
    /// The CRDs that exist.
    pub crds: Read<Vec<CustomResourceDefinition>>,
    /// Of each release that owns a CRD, the Secrets in which Helm stores its revisions.
    pub releases: BTreeMap<Release, Read<Vec<Secret>>>,
    /// Every role and binding.
    pub rbac: Read<Vec<Value>>,
    pub heartbeats: Read<BTreeMap<String, Heartbeat>>,
    pub config: Read<Config>,
    pub is_karpenter_leading: Read<bool>,
    pub karpenters: Read<Vec<Deployment>>,
    /// A sentence on each that would act on the same pods.
    pub cluster_autoscalers: Read<Vec<String>>,
    pub classes: Read<Listed<EC2NodeClass>>,
    pub pools: Read<Listed<NodePool>>,
    pub catalog: Read<Option<Catalog>>,
    pub preview: Read<Option<Preview>>,
    /// With no bound pods.
    pub snapshot: Read<Snapshot>,
    pub notes: Vec<String>,
}

/// For use with `?` in a check.
pub(super) fn known<T>(read: &Read<T>) -> Read<&T> {
    read.as_ref().map_err(Clone::clone)
}

impl Facts {
    pub(super) async fn read(cluster: &Cluster) -> Result<Self, Error> {
        let mut notes = Vec::new();
        let crds = tried("the CRDs", read_crds(cluster).await)?;
        let mut releases = BTreeMap::new();
        for release in crds.iter().flatten().filter_map(Release::of) {
            if let Entry::Vacant(entry) = releases.entry(release) {
                let revisions = cluster.list_in(&entry.key().namespace, &entry.key().selector()).await;
                entry.insert(tried("Helm's record of the release", revisions)?);
            }
        }
        let variables = tried("the stack's settings", cluster.published_config().await)?;
        let config = variables.map(|variables| config_of(&variables.unwrap_or_default(), &mut notes));
        let settings = config.clone().unwrap_or_default();
        let (lease, mut karpenters, mut cluster_autoscalers) = (&settings.leader_election_name, Vec::new(), Vec::new());
        let look = |deployment: Deployment| {
            cluster_autoscalers.extend(install::cluster_autoscaler_warning(&deployment, &settings));
            karpenters.extend(Some(deployment).filter(install::is_karpenter));
        };
        let listed = cluster.visit(ListParams::default(), look).await;
        let deployments = tried("the Deployments", listed)?;
        Ok(Self {
            crds,
            releases,
            rbac: tried("the roles and bindings", read_rbac(cluster).await)?,
            heartbeats: tried("the functions' heartbeats", cluster.heartbeats().await)?,
            config,
            is_karpenter_leading: tried("Karpenter's lease", cluster.is_karpenter_leading(lease).await)?,
            karpenters: deployments.clone().map(|_| karpenters),
            cluster_autoscalers: deployments.map(|_| cluster_autoscalers),
            classes: tried("the node classes", cluster.list().await)?,
            pools: tried("the NodePools", cluster.list().await)?,
            catalog: tried("the catalog", cluster.load().await)?,
            preview: tried("what Joiner found while observing", cluster.load().await)?,
            snapshot: tried("the nodes, claims and pending pods", release::read(cluster, &mut notes).await)?,
            notes,
        })
    }
}

/// Fails only where no other read would do any better.
fn tried<T>(what: &str, read: Result<T, Error>) -> Result<Read<T>, Error> {
    let unread = |message, remedy| Ok(Err(Unread { message, remedy }));
    match read {
        Ok(value) => Ok(Ok(value)),
        Err(Error::Refused { code: 403, .. }) => unread(
            format!("You may not read {what}"),
            "Ask for the ClusterRole joiner:viewer. The helm check also needs to list Secrets in the release's namespace.",
        ),
        Err(Error::Refused { code: 404, .. }) => {
            unread(format!("Cannot read {what}, for want of a CRD"), "See the crds check.")
        }
        Err(error @ (Error::Refused { code: 402.., .. } | Error::Timeout { .. } | Error::Json(_))) => {
            unread(format!("Cannot read {what}: {error}"), "Try again, and see the crds check.")
        }
        Err(error) => Err(error),
    }
}

async fn read_crds(cluster: &Cluster) -> Result<Vec<CustomResourceDefinition>, Error> {
    let mut found = Vec::new();
    for name in crds::names() {
        found.extend(cluster.get(&name).await?);
    }
    Ok(found)
}

async fn read_rbac(cluster: &Cluster) -> Result<Vec<Value>, Error> {
    async fn all<K: Object>(cluster: &Cluster) -> Result<Vec<Value>, Error> {
        Ok(cluster.list::<K>().await?.items.iter().map(|object| json!(object)).collect())
    }
    let (roles, bindings) = (all::<Role>(cluster), all::<RoleBinding>(cluster));
    let kinds = tokio::try_join!(all::<ClusterRole>(cluster), all::<ClusterRoleBinding>(cluster), roles, bindings)?;
    Ok(<[_; 4]>::from(kinds).concat())
}
