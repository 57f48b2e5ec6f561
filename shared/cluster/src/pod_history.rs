//! The pods that have left their nodes, from the API server's recent history. A list shows no trace of them.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::StreamExt;
use joiner_core::pod;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{WatchEvent, WatchParams};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use crate::client::{Cluster, collection, describe};
use crate::error::{Error, Result};

/// A pod that finishes drops out of this selection, which a watch reports as a deletion.
const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";
/// The server replays changes without a pause. Whatever comes later is read next time.
const QUIET: Duration = Duration::from_millis(200);
const LONGEST: Duration = Duration::from_secs(10);

impl Cluster {
    /// The nodes that a workload pod has left since `version`, and the version to go on from. The nodes are `None`
    /// where the history does not reach back so far.
    pub async fn pods_left_since(&self, version: Option<&str>) -> Result<(Option<BTreeSet<String>>, String)> {
        let present = self.present::<Pod>().await?.0;
        let number = |version: &str| version.parse::<u64>().unwrap_or(u64::MAX);
        let mut nodes = BTreeSet::new();
        let Some(mut version) = version.map(str::to_owned) else { return Ok((Some(nodes), present)) };
        if number(&version) > number(&present) {
            return Ok((None, present));
        }
        let params =
            WatchParams::default().fields(UNFINISHED).disable_bookmarks().timeout(2 * LONGEST.as_secs() as u32);
        let request = collection::<Pod>(None).watch(&params, &version)?;
        let (call, end) = (describe(&request), Instant::now() + LONGEST);
        let failed = |error| Error::of_call(call.clone(), error);
        let opened = timeout_at(end, self.client.request_events::<Value>(request)).await;
        let opened = opened.map_err(|_| Error::Timeout { call: call.clone(), limit: LONGEST })?;
        let mut events = std::pin::pin!(opened.map_err(failed)?);
        while number(&version) < number(&present)
            && Instant::now() < end
            && let Ok(Some(event)) = timeout_at(Instant::now() + QUIET, events.next()).await
        {
            let object = match event.map_err(failed)? {
                WatchEvent::Deleted(object) => {
                    let pod = Pod::deserialize(&object).ok().filter(|pod| !pod::belongs_to_its_node(pod));
                    nodes.extend(pod.and_then(|pod| pod.spec?.node_name));
                    object
                }
                WatchEvent::Added(object) | WatchEvent::Modified(object) => object,
                WatchEvent::Bookmark(_) => continue,
                WatchEvent::Error(status) if status.code == 410 => return Ok((None, present)),
                WatchEvent::Error(status) => return Err(failed(kube::Error::Api(status))),
            };
            if let Some(new) = object["metadata"]["resourceVersion"].as_str() {
                new.clone_into(&mut version);
            }
        }
        Ok((Some(nodes), version))
    }
}
