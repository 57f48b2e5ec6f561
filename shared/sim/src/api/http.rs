//! The API server as `kube`'s client sees it: requests in, responses out, and no socket between.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::request::Parts;
use http::{Method, Request, Response};
use http_body::Frame;
use http_body_util::StreamBody;
use serde_json::{Value, json};
use tower::BoxError;

use super::list::ListOptions;
use super::selector::Selector;
use super::{ApiServer, Kind, Object, Part, Refusal, key, patch};
use crate::clock::seconds;
use crate::faults::{self, Call, Failure, Server};
use crate::world::{Actor, Caller};

type Body = StreamBody<BoxStream<'static, Result<Frame<Bytes>, Infallible>>>;
type Lines = BoxStream<'static, String>;

/// Answers one of Joiner's requests, through the faults.
pub(crate) async fn serve(caller: Caller, request: Request<kube::client::Body>) -> Result<Response<Body>, BoxError> {
    let (head, body) = request.into_parts();
    let body = body.collect_bytes().await?;
    let (name, is_write) = (format!("{} {}", head.method, head.uri.path()), head.method != Method::GET);
    let answer = faults::deliver(Call { caller, server: Server::Kubernetes, name, is_write }, move |world| {
        let lag = world.faults.cache_lag();
        world.acting_as(Actor::Joiner(caller), |api| api.answer(&head, &body, lag))
    });
    let answer = match answer.await {
        Ok(answer) => answer,
        Err(Failure::Refused) => Err(Refusal::new(500, "etcdserver: leader changed")),
        Err(Failure::NoAnswer) => return Err("connection reset by peer".into()),
    };
    let (code, lines) = match answer {
        Ok(lines) => (200, lines),
        Err(refusal) => (refusal.code, once(refusal.to_status())),
    };
    let body = StreamBody::new(lines.map(|line| Ok(Frame::data(line.into()))).boxed());
    Ok(Response::builder().status(code).body(body)?)
}

fn once(text: String) -> Lines {
    stream::iter([text]).boxed()
}

impl Refusal {
    pub(super) fn to_status(&self) -> String {
        let Self { code, message } = self;
        json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": message}).to_string()
    }
}

/// What a URL's path names.
struct Target<'a> {
    kind: Kind,
    namespace: Option<&'a str>,
    name: Option<&'a str>,
    subresource: Option<&'a str>,
}

impl<'a> Target<'a> {
    fn parse(path: &'a str) -> Option<Self> {
        let steps: Vec<_> = path.split('/').collect();
        let (api_version, rest) = match steps.as_slice() {
            ["", "api", version, rest @ ..] => ((*version).to_owned(), rest),
            ["", "apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
            _ => return None,
        };
        let (namespace, rest) = match rest {
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (Some(*namespace), rest),
            _ => (None, rest),
        };
        let is_named = |kind: &&Kind| kind.api_version() == api_version && rest.first() == Some(&kind.plural());
        let kind = *Kind::ALL.iter().find(is_named)?;
        Some(Self { kind, namespace, name: rest.get(1).copied(), subresource: rest.get(2).copied() })
    }
}

impl ApiServer {
    pub(super) fn answer(&mut self, head: &Parts, body: &[u8], cache_lag: Duration) -> Result<Lines, Refusal> {
        let is_served =
            |kind: Kind| !kind.is_custom() || self.get(Kind::CustomResourceDefinition, &kind.definition()).is_some();
        let target = Target::parse(head.uri.path()).filter(|target| is_served(target.kind));
        let target = target.ok_or_else(|| Refusal::new(404, "the server could not find the requested resource"))?;
        let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let metadata_only = header(ACCEPT).contains("as=PartialObjectMetadata");
        let object = match (&head.method, target.name) {
            (&Method::GET, None) => return self.read_many(&target, head.uri.query(), metadata_only, cache_lag),
            (&Method::GET, Some(name)) => {
                self.existing(target.kind, &key(target.namespace.unwrap_or_default(), name))?
            }
            (method, _) => {
                let body = serde_json::from_slice(body).map_err(|error| Refusal::new(400, error.to_string()))?;
                self.write(method, &target, header(CONTENT_TYPE), body)?
            }
        };
        Ok(once(object.serialized(metadata_only).to_owned()))
    }

    fn read_many(
        &mut self,
        target: &Target,
        query: Option<&str>,
        metadata_only: bool,
        cache_lag: Duration,
    ) -> Result<Lines, Refusal> {
        let query: BTreeMap<_, _> = url::form_urlencoded::parse(query.unwrap_or_default().as_bytes()).collect();
        let text = |name: &str| query.get(name).map(|value| &**value);
        let number = |name: &str| text(name).and_then(|value| value.parse::<u64>().ok());
        let [labels, fields] = ["labelSelector", "fieldSelector"].map(|name| text(name).unwrap_or_default());
        let selector = Selector::parse(target.kind, target.namespace, labels, fields)?;
        let version = number("resourceVersion");
        if text("watch") == Some("true") {
            let from = version.ok_or_else(|| Refusal::new(400, "the simulator watches only from a version"))?;
            let timeout = seconds(number("timeoutSeconds").unwrap_or(1800));
            let lines = self.watch(target.kind, selector, from, timeout, text("allowWatchBookmarks") == Some("true"));
            return Ok(match cache_lag.is_zero() {
                true => lines.boxed(),
                false => tokio::time::sleep(cache_lag).map(|()| lines).flatten_stream().boxed(),
            });
        }
        // The cache ignores a page size.
        let limit = number("limit").filter(|_| version != Some(0)).map(|limit| limit as usize);
        let continue_token = text("continue");
        let options =
            ListOptions { selector, metadata_only, limit, continue_token, not_older_than: version, cache_lag };
        self.list(target.kind, &options).map(once)
    }

    fn write(
        &mut self,
        method: &Method,
        target: &Target,
        content_type: &str,
        mut body: Value,
    ) -> Result<Object, Refusal> {
        let Target { kind, namespace, name, subresource } = *target;
        let key = key(namespace.unwrap_or_default(), name.unwrap_or_default());
        let is_apply = content_type == "application/apply-patch+yaml";
        match (method, subresource) {
            (&Method::POST, Some("eviction")) => self.evict(&key, &body["deleteOptions"]),
            (&Method::DELETE, None) => self.delete(kind, &key, &body),
            (_, None) if method == Method::POST || (is_apply && self.get(kind, &key).is_none()) => {
                namespace.into_iter().for_each(|namespace| body["metadata"]["namespace"] = namespace.into());
                self.create(kind, body)
            }
            (&Method::PATCH, None | Some("status")) => {
                let part = if subresource.is_some() { Part::Status } else { Part::AllButStatus };
                self.update(kind, &key, part, |json| match content_type {
                    "application/json-patch+json" => patch::apply_operations(json, &body),
                    // Joiner applies only to add keys to a ConfigMap, which a merge does alike.
                    _ if is_apply || content_type == "application/merge-patch+json" => {
                        patch::merge(json, &body);
                        Ok(())
                    }
                    other => Err(Refusal::new(415, format!("the simulator does not know {other}"))),
                })
            }
            _ => Err(Refusal::new(405, "the server does not allow this method on the requested resource")),
        }
    }
}
