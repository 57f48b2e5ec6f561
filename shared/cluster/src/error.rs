//! The error of a call to the API server, and what it says about whether a write happened.

use std::time::Duration;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call to the cluster failed. `call` is the request's method and path.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot set up the Kubernetes client")]
    Setup(#[source] Box<dyn std::error::Error + Send + Sync>),
    #[error("{0}")]
    Kubeconfig(String),
    #[error("cannot build a Kubernetes request")]
    Request(#[from] kube::core::request::Error),
    #[error("{call}: the API server answered {code}: {message}")]
    Refused { call: String, code: u16, message: String },
    #[error("{call}: cannot reach the API server")]
    Unreachable { call: String, source: Box<kube::Error> },
    #[error("{call}: no answer within {limit:?}")]
    Timeout { call: String, limit: Duration },
    #[error("cannot convert an object to or from JSON")]
    Json(#[from] serde_json::Error),
    #[error("cannot store ConfigMap {name}: {cause}")]
    Store { name: &'static str, cause: String },
    #[error("the effect does not write one Kubernetes object")]
    NotAnObjectWrite,
}

impl Error {
    /// The object changed since it was read, or its name is taken.
    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Refused { code: 409, .. })
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Refused { code: 404, .. })
    }

    /// Somebody else wrote first. The next pass starts from what is stored.
    pub fn is_outdated(&self) -> bool {
        self.is_conflict() || self.is_not_found()
    }

    /// The API server turned the request down. After any other failure a write may have happened, or may yet.
    pub fn is_rejection(&self) -> bool {
        matches!(self, Self::Refused { code: 400..500, .. } | Self::Request(_))
    }

    /// If a webhook or an admission policy stopped a patch of a node: the node, and the answer that names the cause.
    pub(crate) fn node_refused_by_admission(&self) -> Option<(&str, &str)> {
        let Self::Refused { call, message, .. } = self else { return None };
        let node = call.strip_prefix("PATCH /api/v1/nodes/")?;
        ["webhook \"", "ValidatingAdmissionPolicy '"].iter().any(|it| message.contains(it)).then_some((node, message))
    }

    pub(crate) fn setup(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Setup(cause.into())
    }

    pub(crate) fn of_call(call: String, error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused { call, code: status.code, message: status.message },
            other => Self::Unreachable { call, source: Box::new(other) },
        }
    }
}
