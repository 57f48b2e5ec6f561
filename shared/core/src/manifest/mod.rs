//! From manifests, as `kubectl` writes or takes them, to the snapshot that applying them would bring about.
//!
//! Text becomes documents (`documents`) and those become typed objects (`objects`). They are applied to what is in
//! the cluster (`apply`) with the API server's defaults (`admission`), and workloads get their pods (`workloads`).

mod admission;
mod apply;
mod classes;
mod documents;
mod node_groups;
mod objects;
mod pools;
mod replicas;
mod scalers;
mod stored_pods;
mod templates;
mod unknown;
mod webhooks;
mod workloads;

use std::collections::{BTreeSet, HashMap};
use std::fmt::Display;

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use serde_json::Value;

pub use self::admission::Admission;
pub use self::documents::{explained, options_for_stream};
use self::objects::{Entry, Identity, Object};
pub use self::templates::Templates;
pub use self::unknown::{unknown_class_fields, unknown_pool_fields};
use crate::api::{ClassKind, NodeOverlay};
use crate::commitments;
use crate::snapshot::{PodReader, Snapshot, SourceId};

const MAX_NESTING: usize = 100;
/// In all the files, without the Pods. With the limits below, these two keep the CLI within 2 GB.
const MAX_OBJECTS: usize = 160_000;
/// Keys and values, without those of the Pods that come from an API server.
const MAX_VALUES: usize = 20_000_000;
/// For the files' own Pods, for one workload, and for all workloads together.
const MAX_PODS: usize = 250_000;
const MAX_VOLUME_CLAIMS: usize = 1_000_000;

/// An error in the input. It names the file, and the object and field where there are any.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct ManifestError {
    place: String,
    problem: String,
}

impl ManifestError {
    fn new(place: impl Display, problem: impl Display) -> Self {
        Self { place: place.to_string(), problem: problem.to_string() }
    }
}

/// The objects of some files. One that is given twice counts once, and the later wins.
#[derive(Default)]
pub struct Manifests {
    namespace: String,
    entries: Vec<Entry>,
    places: HashMap<Identity, usize>,
    /// With those that are skipped.
    objects_seen: usize,
    pods: usize,
    values: usize,
    reader: PodReader,
    skipped_kinds: BTreeSet<String>,
    /// Whether any text names a label that differs among a workload's pods.
    names_ordinal_labels: bool,
    notes: Vec<String>,
}

/// What the manifests are applied to.
#[derive(Default)]
pub struct Base {
    pub snapshot: Snapshot,
    pub admission: Admission,
    /// Used in place of the snapshot's own, which lack the names by which a file could replace one.
    pub budgets: Vec<PodDisruptionBudget>,
    pub node_overlays: Vec<NodeOverlay>,
}

#[derive(Debug)]
pub struct Applied {
    pub snapshot: Snapshot,
    pub node_overlays: Vec<NodeOverlay>,
    /// Whether the snapshot's pools are a proposal, made from the cluster's managed node groups.
    pub is_proposal: bool,
    /// What was assumed or left out, for the user to read.
    pub notes: Vec<String>,
}

impl Manifests {
    /// `namespace` is for the objects that name none.
    pub fn new(namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..Self::default() }
    }

    /// Adds the objects in `text`, which is YAML or JSON. Messages call it `file`.
    pub fn read(&mut self, file: &str, text: &str) -> Result<(), ManifestError> {
        let (documents, warning) = documents::parse(text).map_err(|problem| ManifestError::new(file, problem))?;
        self.notes.extend(warning.map(|warning| format!("{file}: {warning}")));
        let before = self.objects_seen;
        self.names_ordinal_labels |= workloads::ORDINAL_LABELS.iter().any(|label| text.contains(label));
        for (index, document) in documents.into_iter().enumerate() {
            self.add(file, &format!("document {}", index + 1), document, None)?;
        }
        if self.objects_seen == before {
            self.notes.push(format!("{file} holds no objects"));
        }
        Ok(())
    }

    /// For a file that is too large to hold: adds one of its objects. `implied` is the kind and API version of a typed list.
    pub fn read_object(
        &mut self,
        file: &str,
        index: usize,
        object: Value,
        implied: Option<(&str, &str)>,
    ) -> Result<(), ManifestError> {
        self.names_ordinal_labels = true;
        self.add(file, &format!("object {}", index + 1), object, implied)
    }

    /// Takes a file of commitments as if it were in its ConfigMap, in place of any that was read.
    pub fn set_commitments(&mut self, file: &str, text: &str) -> Result<(), ManifestError> {
        let metadata = serde_json::json!({"name": commitments::CONFIG_MAP, "namespace": "joiner"});
        let object =
            serde_json::json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"file": text}});
        commitments::CommitmentsFile::parse(text).map_err(|problem| ManifestError::new(file, problem))?;
        self.add(file, "document 1", object, None)
    }

    /// The objects whose pod templates the files' CapacityBuffers name. A cluster may have them.
    pub fn buffer_sources(&self) -> Vec<SourceId> {
        let source = |entry: &Entry| match &entry.object {
            Object::CapacityBuffer(buffer) => SourceId::of(buffer).ok(),
            _ => None,
        };
        self.entries.iter().filter_map(source).collect()
    }

    /// Whether a pool in the files names a class of this kind.
    pub fn uses(&self, kind: ClassKind) -> bool {
        let names_it = |entry: &Entry| match &entry.object {
            Object::NodePool(pool) => pool.spec.template.spec.node_class_ref.kind == kind.kind,
            _ => false,
        };
        self.entries.iter().any(names_it)
    }

    /// Without a cluster, the manifests are applied to an empty one.
    pub fn apply_to(mut self, cluster: Option<Base>) -> Result<Applied, ManifestError> {
        let is_other_class =
            |it: &Entry| matches!(it.object, Object::EC2NodeClass(_)) && it.identity.kind != ClassKind::served().kind;
        self.entries.retain(|entry| !is_other_class(entry));
        self.places = self.entries.iter().map(|entry| entry.identity.clone()).zip(0..).collect();
        apply::apply(self, cluster)
    }
}

#[cfg(test)]
mod tests;
