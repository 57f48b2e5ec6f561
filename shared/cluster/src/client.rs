//! The connection to the API server, with its time limits and retries.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::config::Kubeconfig;
use kube::core::Request;
use kube::{Client, Config, Resource};
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::clock::Clock;
use crate::error::{Error, Result};
use crate::transport;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Covers a whole call, with the retries that `kube` makes when the server is throttling.
pub(crate) const CALL_TIMEOUT: Duration = Duration::from_secs(20);

pub(crate) type HttpRequest = http::Request<Vec<u8>>;

/// A connection to one cluster. Clones share a pool of sockets, which a freeze would kill, so a function makes a
/// new `Cluster` for each invocation.
#[derive(Clone)]
pub struct Cluster {
    pub(crate) client: Client,
    /// Tries each call once. A PodDisruptionBudget refuses with 429, which `client` would retry for minutes.
    pub(crate) without_retries: Arc<dyn Fn() -> Result<Client> + Send + Sync>,
    clock: Clock,
    /// Where Joiner keeps its ConfigMaps and its lease.
    pub(crate) namespace: String,
}

impl Cluster {
    /// Joiner's own.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// Connects with a bearer token, trusting every certificate in the base64 PEM bundle.
    pub fn connect(endpoint: &str, ca_base64: &str, token: &str, namespace: &str) -> Result<Self> {
        let kubeconfig: Kubeconfig = serde_json::from_value(json!({
            "current-context": "joiner",
            "contexts": [{"name": "joiner", "context": {"cluster": "joiner", "user": "joiner"}}],
            "clusters": [{"name": "joiner", "cluster": {"server": endpoint, "certificate-authority-data": ca_base64}}],
            "users": [{"name": "joiner", "user": {"token": token}}],
        }))?;
        Self::with_config(Config::try_from(kubeconfig).map_err(Error::setup)?, namespace)
    }

    pub(crate) fn with_config(mut config: Config, namespace: &str) -> Result<Self> {
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        let client = transport::client(&config).map_err(Error::setup)?;
        config.default_retry = false;
        let without_retries = Arc::new(move || transport::client(&config).map_err(Error::setup));
        Ok(Self { client, without_retries, clock: Clock::system(), namespace: namespace.to_owned() })
    }

    /// For a client whose service stands for the API server.
    pub fn with_client(client: Client, namespace: &str, clock: Clock) -> Self {
        let same = client.clone();
        Self { client, without_retries: Arc::new(move || Ok(same.clone())), clock, namespace: namespace.to_owned() }
    }

    pub fn joiner_namespace(&self) -> &str {
        &self.namespace
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    pub(crate) async fn call<T: DeserializeOwned>(&self, request: HttpRequest) -> Result<T> {
        Ok(serde_json::from_str(&self.call_for_text(request).await?)?)
    }

    /// A read whose connection broke is tried once more, on a new one. A write is not: it may have happened.
    pub(crate) async fn call_for_text(&self, request: HttpRequest) -> Result<String> {
        let repeat = (request.method() == http::Method::GET).then(|| request.clone());
        match (self.call_once(request).await, repeat) {
            (Err(Error::Unreachable { .. }), Some(repeat)) => self.call_once(repeat).await,
            (outcome, _) => outcome,
        }
    }

    async fn call_once(&self, request: HttpRequest) -> Result<String> {
        let call = describe(&request);
        match tokio::time::timeout(CALL_TIMEOUT, self.client.request_text(request)).await {
            Ok(outcome) => outcome.map_err(|error| Error::of_call(call, error)),
            Err(_) => Err(Error::Timeout { call, limit: CALL_TIMEOUT }),
        }
    }
}

pub(crate) fn describe(request: &HttpRequest) -> String {
    format!("{} {}", request.method(), request.uri().path())
}

/// The objects of a kind in one namespace, or in the whole cluster.
pub(crate) fn collection<K: Resource<DynamicType = ()>>(namespace: Option<&str>) -> Request {
    Request::new(K::url_path(&(), namespace))
}

/// A kind of Kubernetes object.
pub trait Object: kube::Resource<DynamicType = ()> + Clone + serde::Serialize + serde::de::DeserializeOwned {}

impl<K: kube::Resource<DynamicType = ()> + Clone + serde::Serialize + serde::de::DeserializeOwned> Object for K {}
