//! What an observing Joiner would have written to the objects, kept in a ConfigMap of its own.

use std::collections::BTreeMap;

use crate::api::{EC2NodeClass, EC2NodeClassStatus};
use crate::keys;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Preview {
    /// By UID.
    classes: BTreeMap<String, Resolved>,
    /// By claim, the drift that Joiner finds and no condition shows.
    pub drifts: BTreeMap<String, String>,
}

/// What Joiner would write to a class.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Resolved {
    status: EC2NodeClassStatus,
    annotations: BTreeMap<String, String>,
}

impl Preview {
    pub fn set_classes(&mut self, resolved: &[EC2NodeClass]) {
        let entry = |class: &EC2NodeClass| {
            let mut annotations = class.metadata.annotations.clone().unwrap_or_default();
            annotations.retain(|key, _| key.starts_with(keys::PREFIX));
            Some((class.metadata.uid.clone()?, Resolved { status: class.status.clone(), annotations }))
        };
        self.classes = resolved.iter().filter_map(entry).collect();
    }

    /// Gives each class the status that it would have. Its conditions say which generation they are about.
    pub fn apply_to(&self, classes: &mut [EC2NodeClass]) {
        for class in classes {
            if let Some(resolved) = class.metadata.uid.as_ref().and_then(|uid| self.classes.get(uid)) {
                class.status.clone_from(&resolved.status);
                resolved.annotations.iter().for_each(|(key, value)| class.annotate(key, value));
            }
        }
    }
}
