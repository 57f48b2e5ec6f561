//! What Joiner stores on Kubernetes objects, under the [`keys`](crate::keys).
//!
//! Every JSON record follows one policy for versions. It is written with `"version": 1`, and one without a version
//! has that. Fields may be added within a version, so unknown ones are ignored. A record that is damaged or has a later
//! version is unreadable, and its type says what follows from that.

pub mod failed_check;

pub mod hold;
pub mod interruption;
pub mod maintenance;
pub mod moves;
pub mod placement_group;
pub mod planned_offering;
pub mod planned_shapes;
pub mod pool_backoff;
pub mod preview;
pub mod reboots;
pub mod registration;
pub mod replacements;
pub mod revision;
pub mod surge;

use kube_core::{Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

/// A JSON annotation.
pub trait Record: Serialize + DeserializeOwned {
    const KEY: &str;

    /// `None` if the object lacks the annotation. The error says why it is unreadable.
    fn try_read(object: &impl Resource) -> Option<Result<Self, String>> {
        object.annotations().get(Self::KEY).map(|text| decode(text))
    }

    /// Takes an unreadable record for none.
    fn read(object: &impl Resource) -> Option<Self> {
        Self::try_read(object)?.ok()
    }

    fn write_to(&self, object: &mut impl Resource) {
        object.annotations_mut().insert(Self::KEY.into(), encode(self));
    }
}

fn decode<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    #[derive(Deserialize)]
    struct Header {
        version: Option<u32>,
    }
    match serde_json::from_str::<Header>(text).map_err(|error| error.to_string())?.version {
        Some(version) if version > VERSION => Err(format!("version {version} is too new")),
        _ => serde_json::from_str(text).map_err(|error| error.to_string()),
    }
}

fn encode(record: &impl Serialize) -> String {
    let mut json = serde_json::json!(record);
    json["version"] = VERSION.into();
    json.to_string()
}

/// Whether an annotation that is a flag is set.
pub fn is_set(object: &impl Resource, key: &str) -> bool {
    object.annotations().get(key).is_some_and(|value| value.trim().eq_ignore_ascii_case("true"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::moves::FailedMove;
    use super::*;
    use crate::api::NodeClaim;

    #[test]
    fn a_record_opens_without_a_version_and_with_new_fields_but_not_in_a_later_version() {
        let failures = |text: String| {
            let mut claim = NodeClaim::default();
            claim.annotate(FailedMove::KEY, text);
            FailedMove::try_read(&claim).unwrap().map(|record| record.failures)
        };
        assert_eq!(failures(json!({"failures": 2}).to_string()), Ok(2));
        assert_eq!(failures(json!({"version": 1, "failures": 2, "new": []}).to_string()), Ok(2));
        assert_eq!(failures(json!({"version": 2, "failures": 2}).to_string()), Err("version 2 is too new".into()));
        assert!(failures("{".into()).is_err());
        assert!(encode(&FailedMove::default()).contains(r#""version":1"#));
    }
}
