//! Carries out the effects that write one Kubernetes object.

use std::collections::BTreeMap;

use joiner_controllers::effect::{ErrorKind, Object, Output, Precondition, Write, WriteError};
use joiner_core::patch::Part;
use serde_json::{Value, json};

use crate::client::Cluster;
use crate::error::{Error, Result};
use crate::write::Target;

/// By UID, the objects as a job's own writes have left them.
#[derive(Default)]
pub struct Versions(BTreeMap<Option<String>, Object>);

impl Versions {
    fn latest<'a>(&'a self, read: &'a Object) -> &'a Object {
        self.0.get(&read.metadata().uid).unwrap_or(read)
    }
}

impl Cluster {
    /// Carries out a write to one object. Any other write is an error.
    pub async fn write(&self, write: &Write, versions: &mut Versions) -> Result<Output> {
        match write {
            Write::Update { before, part, precondition, .. } => {
                self.patch_latest(before, write.merge_patch(), *part, *precondition, versions).await
            }
            Write::UpdateUntracked { before, .. } => {
                let mut patch = write.merge_patch();
                // An empty list would leave `managedFields` as they are.
                if let Some(patch) = &mut patch {
                    patch["metadata"]["managedFields"] = json!([{}]);
                }
                self.patch_latest(before, patch, Part::Main, Precondition::Unchanged, versions).await
            }
            Write::EditNode(name, edit) => {
                self.edit(name, |node| edit.applied_to(node, self.now())).await.map(|()| Output::Done)
            }
            Write::CreateClaim(claim) => Ok(Output::Stored(self.create(&**claim).await?.into())),
            Write::CreatePod(pod) => Ok(Output::Stored(self.create(&**pod).await?.into())),
            Write::Delete { object, precondition, permit } => {
                self.delete(&Target::of(versions.latest(object), *precondition), *permit).await.map(|()| Output::Done)
            }
            _ => Err(Error::NotAnObjectWrite),
        }
    }

    async fn patch_latest(
        &self,
        before: &Object,
        patch: Option<Value>,
        part: Part,
        precondition: Precondition,
        versions: &mut Versions,
    ) -> Result<Output> {
        let Some(patch) = patch else { return Ok(Output::Stored(versions.latest(before).clone())) };
        let json = self.patch(&Target::of(versions.latest(before), precondition), part, patch).await?;
        let stored = before.parse_alike(&json)?;
        // Only a conditional write shows that nobody else has written since the read.
        if precondition == Precondition::Unchanged {
            versions.0.insert(before.metadata().uid.clone(), stored.clone());
        }
        Ok(Output::Stored(stored))
    }
}

impl From<Error> for WriteError {
    fn from(error: Error) -> Self {
        let kind = match error.node_refused_by_admission() {
            _ if error.is_outdated() => ErrorKind::Outdated,
            Some((node, answer)) => ErrorKind::NodeRefused { node: node.into(), answer: answer.into() },
            None if error.is_rejection() => ErrorKind::Rejected,
            None => ErrorKind::Unanswered,
        };
        WriteError::new(kind, format!("{:#}", anyhow::Error::new(error)))
    }
}
