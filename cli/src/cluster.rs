//! Connects to a running cluster, and reads it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use joiner_cluster::{Cluster, Error, Object};
use joiner_core::api::ClassKind;
use joiner_core::catalog::{Catalog, ObservedMemory, Shortages};
use joiner_core::config::Config;
use joiner_core::listed::Unreadable;
use joiner_core::manifest::{Admission, Base};
use joiner_core::nodeclass;
use joiner_core::snapshot::{Snapshot, SourceId};

use crate::settings::SettingOptions;
use crate::zones;

pub(crate) const NO_CATALOG: &str =
    "found no catalog of Joiner's in the cluster, so the built-in one and its estimates stand in";

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct ClusterOptions {
    /// Read the cluster of this kubeconfig context
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Read the cluster through this file, in place of $KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The namespace of a pod or manifest that names none. The cluster is always read whole
    #[arg(short, long, value_name = "NAME")]
    pub(crate) namespace: Option<String>,
    /// Where Joiner keeps its ConfigMaps
    #[arg(long, value_name = "NAME", default_value = "joiner")]
    joiner_namespace: String,
}

/// What a running cluster adds to a plan.
#[derive(Default)]
pub(crate) struct Live {
    pub base: Option<Base>,
    pub catalog: Option<Catalog>,
    pub shortages: Shortages,
    pub observed: ObservedMemory,

    /// Notes on NodeOverlays, which matter only with their feature gate on.
    pub overlay_notes: Vec<String>,
    /// The stack's settings.
    pub variables: BTreeMap<String, String>,
    pub notes: Vec<String>,
}

impl ClusterOptions {
    /// Whether a flag names a cluster.
    pub(crate) fn is_given(&self) -> bool {
        self.context.is_some() || self.kubeconfig.is_some()
    }

    /// The namespace for a pod or manifest that names none.
    pub(crate) fn default_namespace(&self, is_live: bool) -> Result<String> {
        match &self.namespace {
            None if is_live => self.connected(async |cluster| Ok(cluster.default_namespace().to_owned())),
            given => Ok(given.clone().unwrap_or_else(|| "default".into())),
        }
    }

    /// `sources` are those that the files' CapacityBuffers name.
    pub(crate) fn read(&self, settings: &SettingOptions, sources: &[SourceId]) -> Result<Live> {
        self.connected(async |cluster| {
            let (mut snapshot, unreadable) = cluster.open_snapshot().await?;
            let mut notes: Vec<_> = unreadable.iter().map(note_on).collect();
            snapshot.classes = snapshot.classes.into_iter().map(nodeclass::in_effect).collect();
            let controls = cluster.add_controls_and_history(&mut snapshot).await;
            if_allowed(controls, "the pause and the workloads' recent moves", &mut notes)?;
            if_allowed(cluster.add_limits(&mut snapshot).await, "the limits and the commitments", &mut notes)?;
            let catalog = catalog(cluster, &snapshot, &mut notes).await?;
            let stored = tokio::try_join!(cluster.load(), cluster.load());
            let (shortages, observed) = if_allowed(stored, "shortages and observed memory", &mut notes)?;
            let mut overlay_notes = Vec::new();
            let listed = cluster.overlays().await.map(|listed| (listed.items, listed.unreadable));
            let (node_overlays, unreadable) = if_allowed(listed, "NodeOverlays", &mut overlay_notes)?;
            overlay_notes.extend(unreadable.iter().map(note_on));
            let variables = variables(cluster, &mut notes).await?;
            let config = settings.over(variables.clone()).unwrap_or_default();
            let optional = cluster.add_optional_with(&mut snapshot, &config, Some(sources)).await;
            let unreadable = if_allowed(optional, "some CapacityBuffers, Services or devices", &mut notes)?;
            notes.extend(unreadable.iter().map(note_on));
            let admission = Admission {
                limit_ranges: consulted(cluster, &mut notes).await?,
                priority_classes: consulted(cluster, &mut notes).await?,
                runtime_classes: consulted(cluster, &mut notes).await?,
                storage_classes: consulted(cluster, &mut notes).await?,
            };
            Ok(Live {
                base: Some(Base { snapshot, admission, budgets: consulted(cluster, &mut notes).await?, node_overlays }),
                overlay_notes,
                catalog: Some(catalog),
                shortages: shortages.unwrap_or_default(),
                observed: observed.unwrap_or_default(),
                variables,
                notes,
            })
        })
    }

    /// Runs `read` on the cluster, and adds advice to its failure.
    pub(crate) fn connected<T>(&self, read: impl AsyncFnOnce(&Cluster) -> Result<T, Error>) -> Result<T> {
        block_on(async { read(&self.connect().await?).await.map_err(with_advice) })
    }

    /// From here on, the command serves the kind of node class that the cluster's Joiner does.
    pub(crate) async fn connect(&self) -> Result<Cluster> {
        let (file, context) = (self.kubeconfig.as_deref(), self.context.as_deref());
        let cluster = Cluster::from_kubeconfig(file, context, &self.joiner_namespace).await.map_err(with_advice)?;
        let variables = variables(&cluster, &mut Vec::new()).await.map_err(with_advice)?;
        if config_of(&variables, &mut Vec::new()).serves_own_kind {
            ClassKind::JOINER.serve();
        }
        Ok(cluster)
    }
}

pub(crate) fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

/// Joiner's cached catalog, or else the built-in one in the cluster's zones.
pub(crate) async fn catalog(cluster: &Cluster, snapshot: &Snapshot, notes: &mut Vec<String>) -> Result<Catalog, Error> {
    let cached = if_allowed(cluster.load::<Catalog>().await, "the cached catalog", notes)?;
    Ok(cached.filter(|catalog| !catalog.is_empty()).unwrap_or_else(|| {
        notes.push(NO_CATALOG.into());
        Catalog::built_in().in_zones(zones::in_use(snapshot))
    }))
}

/// The stack's settings, or none where Joiner has not run.
pub(crate) async fn variables(cluster: &Cluster, notes: &mut Vec<String>) -> Result<BTreeMap<String, String>, Error> {
    Ok(if_allowed(cluster.published_config().await, "the stack's settings", notes)?.unwrap_or_default())
}

/// The name of Karpenter's lease.
pub(crate) async fn karpenter_lease(cluster: &Cluster, notes: &mut Vec<String>) -> Result<String, Error> {
    Ok(config_of(&variables(cluster, notes).await?, notes).leader_election_name)
}

/// Settings that cannot be read become a note, and the defaults serve.
pub(crate) fn config_of(variables: &BTreeMap<String, String>, notes: &mut Vec<String>) -> Config {
    let config = Config::read(|name| variables.get(name).cloned());
    config.inspect_err(|error| notes.push(error.to_string())).unwrap_or_default()
}

/// Objects that the API server consults as it admits or evicts a pod.
async fn consulted<K: Object>(cluster: &Cluster, notes: &mut Vec<String>) -> Result<Vec<K>, Error> {
    let listed = cluster.list::<K>().await.map(|listed| (listed.items, listed.unreadable));
    let (items, unreadable) = if_allowed(listed, &K::plural(&()), notes)?;
    notes.extend(unreadable.iter().map(note_on));
    Ok(items)
}

/// For reads that only refine the answer: a missing right becomes a note.
pub(crate) fn if_allowed<T: Default>(read: Result<T, Error>, what: &str, notes: &mut Vec<String>) -> Result<T, Error> {
    if let Err(Error::Refused { code: 403, .. }) = read {
        notes.push(format!("going on without {what}, which you may not read"));
        return Ok(T::default());
    }
    read
}

pub(crate) fn note_on(object: &Unreadable) -> String {
    let [kind, name] = [&object.reference.kind, &object.reference.name].map(|it| it.as_deref().unwrap_or_default());
    format!("cannot read {kind} {name}: {}", object.cause)
}

pub(crate) fn with_advice(error: Error) -> anyhow::Error {
    let advice = match &error {
        Error::Kubeconfig(_) => "cannot choose a cluster (see --kubeconfig and --context)",
        Error::Refused { code: 401, .. } => "the cluster did not accept your credentials; sign in again",
        Error::Refused { code: 403, .. } => {
            "you lack a right to read the cluster; the ClusterRole joiner:viewer in deploy/rbac.yaml lists what is needed"
        }
        Error::Refused { code: 404, call, .. } if call.contains("/apis/karpenter.") => {
            "the cluster lacks the v1 NodePool, NodeClaim or EC2NodeClass CRD; they are in deploy/crds"
        }
        _ => "cannot read the cluster",
    };
    anyhow!(error).context(advice)
}
