//! Answers the functions' reads from a dump's objects, as the API server would have.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use anyhow::{Context, Result};
use http::{Method, Request, Response, StatusCode, Uri};
use kube::client::Body;
use kube::core::{ApiResource, GroupVersionKind, PartialObjectMeta};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

/// Later than any version that Joiner has stored.
const RESOURCE_VERSION: i64 = i64::MAX;

struct Stored {
    labels: BTreeMap<String, String>,
    /// Those that a field selector can name.
    fields: BTreeMap<String, String>,
    json: Box<RawValue>,
}

/// By the kind's plural name, and then by namespace and name.
struct Objects(BTreeMap<String, BTreeMap<(String, String), Stored>>);

pub(super) fn client(items: Vec<Box<RawValue>>) -> Result<kube::Client> {
    let mut objects = Objects(BTreeMap::new());
    for (at, item) in items.into_iter().enumerate() {
        objects.add(item).with_context(|| format!("item {} is no Kubernetes object", at + 1))?;
    }
    let objects = Arc::new(objects);
    let serve = move |request: Request<Body>| {
        let (objects, (head, body)) = (objects.clone(), request.into_parts());
        async move {
            let answer = match head.method {
                Method::GET => objects.read(&head.uri),
                // A dry run writes only leases, and nobody competes for them.
                _ if head.uri.path().contains("/leases") => Ok(body.collect_bytes().await.unwrap_or_default().into()),
                _ => Err(StatusCode::METHOD_NOT_ALLOWED),
            };
            let status = |code: StatusCode| json!({"status": "Failure", "code": code.as_u16()}).to_string().into();
            let mut response = Response::new(Body::empty());
            *response.status_mut() = answer.as_ref().err().copied().unwrap_or_default();
            *response.body_mut() = Body::from(answer.unwrap_or_else(status));
            Ok::<_, Infallible>(response)
        }
    };
    Ok(kube::Client::new(tower::service_fn(serve), "default"))
}

impl Objects {
    fn add(&mut self, json: Box<RawValue>) -> Result<()> {
        let object: Value = serde_json::from_str(json.get())?;
        let PartialObjectMeta::<()> { types, metadata, .. } = PartialObjectMeta::deserialize(&object)?;
        let kind = GroupVersionKind::try_from(types.context("it lacks apiVersion or kind")?)?;
        let field = |path: &str| path.split('.').fold(&object, |value, step| &value[step]).as_str().unwrap_or_default();
        let fields = ["metadata.name", "spec.nodeName", "status.phase"].map(|path| (path.into(), field(path).into()));
        let key = (metadata.namespace.unwrap_or_default(), metadata.name.context("it has no name")?);
        let stored = Stored { labels: metadata.labels.unwrap_or_default(), fields: fields.into(), json };
        self.0.entry(ApiResource::from_gvk(&kind).plural).or_default().insert(key, stored);
        Ok(())
    }

    fn read(&self, uri: &Uri) -> Result<Vec<u8>, StatusCode> {
        let steps: Vec<_> = uri.path().split('/').skip(if uri.path().starts_with("/api/") { 3 } else { 4 }).collect();
        let (namespace, plural, name) = match steps[..] {
            ["namespaces", namespace, plural, name] => (namespace, plural, Some(name)),
            ["namespaces", namespace, plural] => (namespace, plural, None),
            [plural, name] => ("", plural, Some(name)),
            [plural] => ("", plural, None),
            _ => return Err(StatusCode::NOT_FOUND),
        };
        let all = self.0.get(plural);
        if let Some(name) = name {
            let stored = all.and_then(|all| all.get(&(namespace.into(), name.into())));
            return stored.map(|it| it.json.get().into()).ok_or(StatusCode::NOT_FOUND);
        }
        let query: BTreeMap<_, _> = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).collect();
        if query.contains_key("watch") {
            return Ok(Vec::new());
        }
        let [labels, fields] = ["labelSelector", "fieldSelector"].map(|name| query.get(name).map_or("", |it| it));
        let listed = all.into_iter().flatten().filter(|((own, _), _)| namespace.is_empty() || own == namespace);
        let listed = listed.map(|(_, it)| it).filter(|it| selects(labels, &it.labels) && selects(fields, &it.fields));
        // A server may ignore the page size.
        let items = Vec::from_iter(listed.map(|it| it.json.get())).join(",");
        Ok(format!(r#"{{"metadata":{{"resourceVersion":"{RESOURCE_VERSION}"}},"items":[{items}]}}"#).into())
    }
}

/// For the terms that Joiner sends: `key`, `key=value` and `key!=value`.
fn selects(selector: &str, values: &BTreeMap<String, String>) -> bool {
    selector.split_terminator(',').all(|term| match term.split_once('=') {
        Some((key, wanted)) => {
            values.get(key.trim_end_matches('!')).is_some_and(|it| it == wanted) != key.ends_with('!')
        }
        None => values.contains_key(term),
    })
}
