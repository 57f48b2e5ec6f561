//! Publishes Kubernetes events. A repeat has the same name as the first event, so duplicates are dropped without any
//! state.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use joiner_core::api::{Event, EventType};
use k8s_openapi::api::core::v1::{Event as StoredEvent, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::ObjectMeta;
use sha2::{Digest, Sha256};

use crate::client::Cluster;
use crate::error::Result;

const COMPONENT: &str = "joiner";
const REPEAT_AFTER: SignedDuration = SignedDuration::from_mins(5);
const MAX_PER_CALL: usize = 100;
const AT_ONCE: usize = 8;

impl Cluster {
    /// Publishes an event. A failure is only logged: nothing depends on events.
    async fn notify(&self, event: &Event) {
        if let Err(error) = self.publish(stored(event, self.now())).await {
            tracing::warn!(%error, reason = event.reason, object = event.object.name, "cannot publish event");
        }
    }

    /// Publishes up to a hundred warnings and a hundred other events about pods, and as many about other objects.
    /// With more, each minute takes a different hundred, so that every lasting cause is published eventually.
    pub async fn publish_events(&self, events: &[Event]) {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for event in events {
            let is_about_pod = event.object.kind.as_deref() == Some("Pod");
            groups.entry((is_about_pod, event.type_ != EventType::Warning)).or_default().push(event);
        }
        let now = self.now();
        let due = Vec::from_iter(groups.values().flat_map(|group| batch_due(group, now)));
        stream::iter(due).for_each_concurrent(AT_ONCE, |event| self.notify(event)).await;
    }

    async fn publish(&self, stored: StoredEvent) -> Result<()> {
        match self.create(&stored).await {
            Err(error) if error.is_conflict() => {}
            created => return created.map(drop),
        }
        let name = stored.metadata.name.as_deref().unwrap_or_default();
        let earlier = self.get_in::<StoredEvent>(stored.metadata.namespace.as_deref(), name).await?;
        let Some((earlier, repeat)) = earlier.and_then(|earlier| Some((earlier.clone(), repeat(earlier, &stored)?)))
        else {
            return Ok(());
        };
        match self.update(&earlier, &repeat).await {
            Err(error) if !error.is_conflict() => Err(error),
            _ => Ok(()),
        }
    }
}

fn batch_due<T>(events: &[T], now: Timestamp) -> &[T] {
    let batches = events.len().div_ceil(MAX_PER_CALL).max(1);
    let minute = now.as_second().unsigned_abs() as usize / 60;
    events.chunks(MAX_PER_CALL).nth(minute % batches).unwrap_or_default()
}

fn stored(event: &Event, now: Timestamp) -> StoredEvent {
    let object = ObjectReference { resource_version: None, ..event.object.clone() };
    StoredEvent {
        metadata: ObjectMeta {
            name: Some(name(event)),
            // The API server keeps events about cluster-scoped objects here, and nowhere else.
            namespace: Some(object.namespace.clone().unwrap_or_else(|| "default".to_owned())),
            ..Default::default()
        },
        involved_object: object,
        type_: Some(event.type_.as_str().to_owned()),
        reason: Some(event.reason.clone()),
        message: Some(event.message.clone()),
        count: Some(1),
        first_timestamp: Some(Time(now)),
        last_timestamp: Some(Time(now)),
        source: Some(EventSource { component: Some(COMPONENT.to_owned()), host: None }),
        reporting_component: Some(COMPONENT.to_owned()),
        ..Default::default()
    }
}

fn name(event: &Event) -> String {
    let ObjectReference { kind, name, uid, .. } = &event.object;
    let digest = Sha256::digest(serde_json::json!([kind, name, uid, event.reason, event.message]).to_string());
    let prefix: String = name.as_deref().unwrap_or_default().chars().take(200).collect();
    format!("{}.{}", prefix.trim_end_matches(['.', '-']), hex::encode(&digest[..8]))
}

/// The earlier event counted once more, unless it is still fresh.
fn repeat(mut earlier: StoredEvent, new: &StoredEvent) -> Option<StoredEvent> {
    let now = new.last_timestamp.as_ref()?.0;
    if earlier.last_timestamp.is_some_and(|last| now.duration_since(last.0) < REPEAT_AFTER) {
        return None;
    }
    earlier.last_timestamp = Some(Time(now));
    earlier.count = Some(earlier.count.unwrap_or(1).saturating_add(1));
    Some(earlier)
}

#[cfg(test)]
mod tests;
