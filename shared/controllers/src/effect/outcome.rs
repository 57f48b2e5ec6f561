//! The results of effects, which are input to a controller's next step.

use joiner_core::api::{EC2NodeClass, NodeClaim};
use joiner_core::catalog::Shortages;
use joiner_core::launch::FleetAnswer;
use joiner_core::nodeclass::ReadFailure;

use super::object::Object;

/// A job's result: the output of its last effect, or why it stopped.
pub type Outcome = Result<Output, WriteError>;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Output {
    #[default]
    Done,
    /// The object as it is stored now.
    Stored(Object),
    /// With `may_hide_instance`, an earlier try of the call failed without a clear answer.
    Fleet { answer: Result<FleetAnswer, Box<WriteError>>, may_hide_instance: bool },
    /// All the shortages that are stored now, including those of other invocations.
    Shortages(Shortages),
    /// EC2 does not know the instance. For some minutes after a launch, that can be wrong.
    InstanceNotFound,
    /// `None` if the user's own profile is missing or has no role.
    Profile(Option<String>),
}

impl Output {
    pub fn into_claim(self) -> Option<NodeClaim> {
        if let Self::Stored(Object::NodeClaim(claim)) = self { Some(*claim) } else { None }
    }

    pub fn into_class(self) -> Option<EC2NodeClass> {
        if let Self::Stored(Object::EC2NodeClass(class)) = self { Some(*class) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct WriteError {
    pub kind: ErrorKind,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ErrorKind {
    /// Somebody else changed or deleted the object first.
    Outdated,
    /// A webhook or an admission policy refused a write to the node.
    NodeRefused { node: String, answer: String },
    /// The API server turned the request down for another cause.
    Rejected,
    /// The write may have happened, or may yet.
    Unanswered,
    /// An AWS call failed. `code` is `None` if AWS gave no answer.
    Aws { operation: &'static str, code: Option<String>, detail: String },
    /// Skipped for lack of time or of the lease, or because Joiner is only observing.
    NotTried,
}

impl WriteError {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub fn is_outdated(&self) -> bool {
        self.kind == ErrorKind::Outdated
    }

    pub(crate) fn to_read_failure(&self) -> ReadFailure {
        let code = if let ErrorKind::Aws { code, .. } = &self.kind { code.clone() } else { None };
        ReadFailure { code, message: self.message.clone() }
    }
}
