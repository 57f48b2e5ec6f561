//! Reads from the API server. All are consistent, except `cached_pods_on`.

use joiner_core::listed::{Listed, Unreadable};
use k8s_openapi::api::core::v1::{Node, ObjectReference, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use kube::api::{GetParams, ListParams, ObjectList, VersionMatch};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::client::{Cluster, Object, collection};
use crate::error::Result;
use crate::watch::Position;

pub(crate) const PAGE_SIZE: u32 = 500;
const ITEMS_BETWEEN_PAUSES: usize = 10;
/// A field selector.
pub const UNBOUND_PODS: &str = "spec.nodeName=";

#[derive(Deserialize)]
struct Page<'a> {
    metadata: ListMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

impl Cluster {
    /// Reads a cluster-scoped object.
    pub async fn get<K: Object>(&self, name: &str) -> Result<Option<K>> {
        self.get_in(None, name).await
    }

    pub async fn get_in<K: Object>(&self, namespace: Option<&str>, name: &str) -> Result<Option<K>> {
        match self.call(collection::<K>(namespace).get(name, &GetParams::default())?).await {
            Err(error) if error.is_not_found() => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Lists a kind across all namespaces.
    pub async fn list<K: Object>(&self) -> Result<Listed<K>> {
        let mut items = Vec::new();
        let unreadable = self.visit(ListParams::default(), |item| items.push(item)).await?;
        Ok(Listed { items, unreadable })
    }

    /// Lists nodes without their bulk. Patches contain only what changed, so nothing that is dropped here is lost.
    pub async fn list_nodes(&self) -> Result<Listed<Node>> {
        let mut items = Vec::new();
        let keep = |mut node: Node| {
            node.metadata.managed_fields = None;
            if let Some(status) = &mut node.status {
                status.images = None;
            }
            items.push(node);
        };
        let unreadable = self.visit(ListParams::default(), keep).await?;
        Ok(Listed { items, unreadable })
    }

    /// The few objects of a namespace that have these labels.
    pub async fn list_in<K: Object>(&self, namespace: &str, labels: &str) -> Result<Vec<K>> {
        let request = collection::<K>(Some(namespace)).list(&ListParams::default().labels(labels))?;
        Ok(self.call::<ObjectList<K>>(request).await?.items)
    }

    /// From the API server's cache, which is indexed by node and may be a moment behind. A page size would bypass it.
    pub async fn cached_pods_on(&self, node: &str) -> Result<Vec<Pod>> {
        let select = ListParams::default().fields(&format!("spec.nodeName={node}")).match_any();
        let (mut pods, page) = (Vec::new(), self.call_for_text(collection::<Pod>(None).list(&select)?).await?);
        read_page(&page, &mut |pod| pods.push(pod), &mut Vec::new())?;
        Ok(pods)
    }

    /// As fresh as a consistent list made at `position`, but from the cache's index: it costs no scan of all pods.
    pub async fn pods_on(&self, node: &str, position: &Position) -> Result<Listed<Pod>> {
        let select = ListParams::default()
            .fields(&format!("spec.nodeName={node}"))
            .at(&position.0)
            .matching(VersionMatch::NotOlderThan);
        let page = self.call_for_text(collection::<Pod>(None).list(&select)?).await?;
        let (mut items, mut unreadable) = (Vec::new(), Vec::new());
        read_page(&page, &mut |pod| items.push(pod), &mut unreadable)?;
        Ok(Listed { items, unreadable })
    }

    /// Hands each selected object to `visitor`, keeping two pages at most. On an error the visitor has seen only part
    /// of the list, and what it gathered must be dropped.
    pub async fn visit<K: Object>(&self, select: ListParams, visitor: impl FnMut(K)) -> Result<Vec<Unreadable>> {
        Ok(self.visit_versioned(select, visitor).await?.0)
    }

    /// Also returns the resource version that all the pages share.
    pub(crate) async fn visit_versioned<K: Object>(
        &self,
        select: ListParams,
        mut visitor: impl FnMut(K),
    ) -> Result<(Vec<Unreadable>, Option<String>)> {
        let select = select.limit(PAGE_SIZE);
        let fetch = async |continue_token| {
            let params = ListParams { continue_token, ..select.clone() };
            self.call_for_text(collection::<K>(None).list(&params)?).await
        };
        let (mut text, mut unreadable) = (fetch(None).await?, Vec::new());
        loop {
            let Page { metadata, items } = serde_json::from_str(&text)?;
            let items = items.unwrap_or_default();
            let Some(token) = next_page(&metadata) else {
                read_items(&items, &mut visitor, &mut unreadable);
                return Ok((unreadable, metadata.resource_version));
            };
            // The server makes the next page while this one is parsed. The pauses let the one thread receive it.
            let read = async {
                for some in items.chunks(ITEMS_BETWEEN_PAUSES) {
                    tokio::task::yield_now().await;
                    read_items(some, &mut visitor, &mut unreadable);
                }
            };
            text = tokio::join!(fetch(Some(token)), read).0?;
        }
    }
}

/// An empty page need not be the last.
pub(crate) fn next_page(metadata: &ListMeta) -> Option<String> {
    metadata.continue_.clone().filter(|token| !token.is_empty())
}

fn read_page<K: Object>(text: &str, visitor: &mut impl FnMut(K), unreadable: &mut Vec<Unreadable>) -> Result<()> {
    let page: Page = serde_json::from_str(text)?;
    read_items(&page.items.unwrap_or_default(), visitor, unreadable);
    Ok(())
}

fn read_items<K: Object>(items: &[&RawValue], visitor: &mut impl FnMut(K), unreadable: &mut Vec<Unreadable>) {
    for item in items {
        match serde_json::from_str(item.get()) {
            Ok(object) => visitor(object),
            Err(cause) => {
                unreadable.push(unreadable_object::<K>(serde_json::from_str(item.get()).unwrap_or_default(), cause))
            }
        }
    }
}

pub(crate) fn unreadable_object<K: Object>(json: Value, cause: impl std::fmt::Display) -> Unreadable {
    let field = |name| json["metadata"][name].as_str().map(str::to_owned);
    let reference = ObjectReference {
        api_version: Some(K::api_version(&()).into_owned()),
        kind: Some(K::kind(&()).into_owned()),
        namespace: field("namespace"),
        name: field("name"),
        uid: field("uid"),
        ..Default::default()
    };
    tracing::warn!(kind = reference.kind, name = reference.name, %cause, "cannot read object");
    Unreadable { reference, cause: cause.to_string(), json }
}

#[cfg(test)]
mod tests;
