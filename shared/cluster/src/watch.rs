//! Watches that start at the present version and keep nothing.

use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use kube::api::{ListParams, WatchEvent, WatchParams};
use serde::Deserialize;
use serde_json::Value;

use crate::client::{CALL_TIMEOUT, Cluster, Object, collection, describe};
use crate::error::{Error, Result};

/// The server ends each request after this long, so a longer silence means a dead connection.
const REQUEST_SECONDS: u32 = 30;
const SILENCE_LIMIT: Duration = Duration::from_secs(REQUEST_SECONDS as u64 + 5);
const RETRY_PAUSE: Duration = Duration::from_secs(1);

pub enum Change<K> {
    Stored(K),
    /// Deleted, or no longer selected.
    Removed(K),
    /// Something may have changed that cannot be shown: the watch lost its place, or an object was unreadable.
    Unknown,
}

/// A place in the history of one kind.
#[derive(Clone)]
pub struct Position(pub(crate) String);

impl Cluster {
    pub async fn present<K: Object>(&self) -> Result<Position> {
        #[derive(Deserialize)]
        struct Head {
            metadata: ListMeta,
        }
        let head: Head = self.call(collection::<K>(None).list_metadata(&ListParams::default().limit(1))?).await?;
        Ok(Position(head.metadata.resource_version.unwrap_or_default()))
    }

    /// Reports changes after `position` until the future is dropped, resuming after any failure.
    pub async fn watch<K: Object>(&self, fields: Option<&str>, mut position: Position, report: impl Fn(Change<K>)) {
        let params = WatchParams { field_selector: fields.map(str::to_owned), ..Default::default() };
        let params = params.timeout(REQUEST_SECONDS);
        loop {
            let earliest_repeat = tokio::time::Instant::now() + RETRY_PAUSE;
            if let Err(error) = self.follow(&params, &mut position, &report).await {
                tracing::warn!(%error, "watch broke");
                if matches!(error, Error::Refused { code: 410, .. })
                    && let Ok(present) = self.present::<K>().await
                {
                    position = present;
                    report(Change::Unknown);
                }
            }
            tokio::time::sleep_until(earliest_repeat).await;
        }
    }

    async fn follow<K: Object>(
        &self,
        params: &WatchParams,
        position: &mut Position,
        report: &impl Fn(Change<K>),
    ) -> Result<()> {
        let request = collection::<K>(None).watch(params, &position.0)?;
        let call = describe(&request);
        let failed = |error| Error::of_call(call.clone(), error);
        let timed_out = |limit| Error::Timeout { call: call.clone(), limit };
        let opened = tokio::time::timeout(CALL_TIMEOUT, self.client.request_events::<Value>(request)).await;
        let mut events = std::pin::pin!(opened.map_err(|_| timed_out(CALL_TIMEOUT))?.map_err(failed)?);
        while let Some(event) =
            tokio::time::timeout(SILENCE_LIMIT, events.next()).await.map_err(|_| timed_out(SILENCE_LIMIT))?
        {
            let (object, change): (_, fn(K) -> Change<K>) = match event.map_err(failed)? {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => (object, Change::Stored),
                WatchEvent::Deleted(object) => (object, Change::Removed),
                WatchEvent::Bookmark(bookmark) => {
                    position.0 = bookmark.metadata.resource_version;
                    continue;
                }
                WatchEvent::Error(status) => return Err(failed(kube::Error::Api(status))),
            };
            if let Some(version) = object["metadata"]["resourceVersion"].as_str() {
                version.clone_into(&mut position.0);
            }
            report(serde_json::from_value(object).map_or(Change::Unknown, change));
        }
        Ok(())
    }
}
