//! The placement group that a class's selector found.

use crate::records::Record;
use serde::{Deserialize, Serialize};

use crate::api::EC2NodeClass;
use crate::keys;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PlacementGroup {
    pub id: String,
    pub name: String,
    /// As EC2 names it: `cluster`, `partition` or `spread`.
    pub strategy: String,
    /// Zero unless the strategy is `partition`.
    pub partitions: u8,
}

impl Record for PlacementGroup {
    const KEY: &str = keys::PLACEMENT_GROUP;
}

impl PlacementGroup {
    /// The group that was last found, if the selector still names it.
    pub fn of(class: &EC2NodeClass) -> Option<Self> {
        let selector = class.spec.placement_group_selector.as_ref()?;
        let group = Self::read(class)?;
        (selector.id.as_ref() == Some(&group.id) || selector.name.as_ref() == Some(&group.name)).then_some(group)
    }

    pub fn record(group: Option<&Self>, class: &mut EC2NodeClass) {
        match group {
            Some(group) => group.write_to(class),
            None => class.remove_annotation(keys::PLACEMENT_GROUP),
        }
    }

    /// The values of its nodes' partition label.
    pub(crate) fn partition_labels(&self) -> impl Iterator<Item = String> + use<> {
        (1..=self.partitions).map(|number| number.to_string())
    }

    pub(crate) fn is_cluster(&self) -> bool {
        self.strategy == "cluster"
    }

    pub(crate) fn is_spread(&self) -> bool {
        self.strategy == "spread"
    }
}
