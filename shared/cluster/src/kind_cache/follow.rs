//! Brings a cache up to date: by a resumed watch, or on any doubt by a list.

use std::time::Duration;

use futures::StreamExt;
use futures::future::try_join_all;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use kube::api::{ListParams, WatchEvent, WatchParams};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::timeout;

use super::{Entry, KindCache, ListSummary, Made, Version, Versioned, parse};
use crate::client::{Cluster, Object, collection, describe};
use crate::error::{Error, Result};
use crate::read::{PAGE_SIZE, next_page};

/// The server replays changes without a pause, so the cache is compared with the list after this much silence.
const QUIET: Duration = Duration::from_millis(25);
/// A watch that takes longer is dead, or no quicker than a list.
const PATIENCE: Duration = Duration::from_secs(5);

/// What a cache must share with a fresh list.
pub(crate) enum Check<R> {
    /// The number of objects, which a list of one object tells.
    Count,
    /// Each object, at its present version.
    All,
    /// Each object that a field selector picks. The function must pick the same objects among the records.
    Selected(&'static str, fn(&Entry<R>) -> bool),
}

#[derive(Debug, thiserror::Error)]
enum Doubt {
    #[error(transparent)]
    Failed(#[from] Error),
    #[error("an answer lacks a usable version or count")]
    Unclear,
    #[error("the cluster is older than the records, as after a restore")]
    Rewound,
    #[error("the watch did not catch up")]
    Behind,
}

#[derive(Deserialize)]
struct Versions {
    metadata: ListMeta,
    items: Option<Vec<Versioned>>,
}

impl<R> KindCache<R> {
    /// After an error the records must not be used, but the next update mends them.
    pub(crate) async fn update<K: Object>(
        &mut self,
        cluster: &Cluster,
        checks: &[Check<R>],
        mut make: impl FnMut(&K) -> Made<R>,
    ) -> Result<()> {
        if let Some(version) = self.version.filter(|_| !self.is_small()) {
            match self.resume(cluster, version, checks, &mut make).await {
                Ok(()) => return Ok(()),
                Err(doubt) => tracing::info!(kind = &*K::kind(&()), %doubt, "listing afresh"),
            }
        }
        *self = Self::default();
        let (unreadable, version) =
            cluster.visit_versioned(ListParams::default(), |object| self.store(&object, &mut make)).await?;
        unreadable.into_iter().for_each(|object| self.store_unreadable(object));
        self.version = parse(version.as_deref());
        Ok(())
    }

    async fn resume<K: Object>(
        &mut self,
        cluster: &Cluster,
        from: Version,
        checks: &[Check<R>],
        make: &mut impl FnMut(&K) -> Made<R>,
    ) -> std::result::Result<(), Doubt> {
        let lists = try_join_all(checks.iter().map(|check| check.ask::<K>(cluster))).await?;
        if lists.iter().any(|list| list.version < from) {
            return Err(Doubt::Rewound);
        }
        timeout(PATIENCE, self.follow(cluster, from, &lists, make)).await.unwrap_or(Err(Doubt::Behind))
    }

    async fn follow<K: Object>(
        &mut self,
        cluster: &Cluster,
        from: Version,
        lists: &[ListSummary<R>],
        make: &mut impl FnMut(&K) -> Made<R>,
    ) -> std::result::Result<(), Doubt> {
        // The server's own limit frees a watch whose client was frozen before it could hang up.
        let params = WatchParams::default().disable_bookmarks().timeout(2 * PATIENCE.as_secs() as u32);
        let request = collection::<K>(None).watch(&params, &from.to_string()).map_err(Error::from)?;
        let call = describe(&request);
        let failed = |error| Error::of_call(call.clone(), error);
        // Kept as text, each object is parsed once, and a deleted one only for its name.
        let events = cluster.client.request_events::<Box<RawValue>>(request).await.map_err(failed)?;
        let mut events = std::pin::pin!(events);
        while !lists.iter().all(|list| self.has_passed(list)) {
            match timeout(QUIET, events.next()).await {
                Ok(Some(event)) => match event.map_err(failed)? {
                    WatchEvent::Added(object) | WatchEvent::Modified(object) => self.change(object.get(), make),
                    WatchEvent::Deleted(object) => self.remove(object.get()).map_err(Error::from)?,
                    WatchEvent::Bookmark(_) => {}
                    WatchEvent::Error(status) => return Err(failed(kube::Error::Api(status)).into()),
                },
                Ok(None) => return Err(Doubt::Behind),
                Err(_) if lists.iter().all(|list| self.agrees_with(list)) => break,
                Err(_) => {}
            }
        }
        Ok(())
    }
}

impl<R> Check<R> {
    async fn ask<K: Object>(&self, cluster: &Cluster) -> std::result::Result<ListSummary<R>, Doubt> {
        let list = ListParams::default();
        let (mut params, selects): (_, fn(&Entry<R>) -> bool) = match self {
            Self::Count => (list.limit(1), |_| true),
            Self::All => (list.limit(PAGE_SIZE), |_| true),
            Self::Selected(fields, selects) => (list.limit(PAGE_SIZE).fields(fields), *selects),
        };
        let (mut count, mut newest) = (0, 0);
        loop {
            let request = collection::<K>(None).list_metadata(&params).map_err(Error::from)?;
            let Versions { metadata, items } = cluster.call(request).await?;
            let version = parse(metadata.resource_version.as_deref()).ok_or(Doubt::Unclear)?;
            for item in items.unwrap_or_default() {
                count += 1;
                newest = newest.max(parse(item.metadata.resource_version.as_deref()).ok_or(Doubt::Unclear)?);
            }
            params.continue_token = next_page(&metadata);
            if params.continue_token.is_some() {
                let Self::Count = self else { continue };
                count += metadata.remaining_item_count.and_then(|n| usize::try_from(n).ok()).ok_or(Doubt::Unclear)?;
            }
            return Ok(ListSummary { selects, version, count, newest });
        }
    }
}
