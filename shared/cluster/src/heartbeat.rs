//! When each function last swept, kept for the CLI and an alarm. No decision reads it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use joiner_core::function::Function;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::client::{Cluster, collection};
use crate::error::Result;

const CONFIG_MAP: &str = "joiner-heartbeats";
/// A later format takes another ending.
const KEY_ENDING: &str = ".v1.json";
const MAX_ERROR_BYTES: usize = 500;

/// The end of a sweep. Its words are plain text, so that an older reader can show a newer one's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Heartbeat {
    pub time: Timestamp,
    /// `active` or `observe`.
    pub mode: String,
    /// `ok`, `degraded` if it carried on from an error, or `failed`.
    pub outcome: String,
    pub error: Option<String>,
}

impl Heartbeat {
    pub fn new(time: Timestamp, mode: &str, outcome: &str, error: Option<&str>) -> Self {
        let error = error.map(|text| text[..text.floor_char_boundary(MAX_ERROR_BYTES)].to_owned());
        Self { time, mode: mode.to_owned(), outcome: outcome.to_owned(), error }
    }
}

impl Cluster {
    /// One request. Each function applies its own key under its own name, so none disturbs another's.
    pub async fn leave_heartbeat(&self, function: Function, heartbeat: &Heartbeat) -> Result<()> {
        let key = format!("{}{KEY_ENDING}", function.name());
        let patch = Patch::Apply(json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": CONFIG_MAP},
            "data": {key: serde_json::to_string(heartbeat)?},
        }));
        let params = PatchParams::apply(&format!("joiner-{}", function.name())).force();
        let request = collection::<ConfigMap>(Some(&self.namespace)).patch(CONFIG_MAP, &params, &patch)?;
        self.call_for_text(request).await.map(drop)
    }

    /// By function name. A damaged one is left out; the next sweep replaces it.
    pub async fn heartbeats(&self) -> Result<BTreeMap<String, Heartbeat>> {
        let stored = self.get_in::<ConfigMap>(Some(&self.namespace), CONFIG_MAP).await?;
        let read = |(key, text): (String, String)| {
            Some((key.strip_suffix(KEY_ENDING)?.to_owned(), serde_json::from_str(&text).ok()?))
        };
        Ok(stored.and_then(|it| it.data).into_iter().flatten().filter_map(read).collect())
    }
}
