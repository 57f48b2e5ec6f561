//! What a check says.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "lowercase")]
pub(super) enum Status {
    Ok,
    /// Joiner works, but not as well or as safely as it could.
    Warning,
    #[strum(serialize = "PROBLEM")]
    Problem,
    Unknown,
}

#[derive(Debug, Serialize)]
pub(super) struct Finding {
    pub status: Status,
    pub message: String,
    pub remedy: Option<String>,
}

impl Finding {
    pub(super) fn new(status: Status, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { status, message: message.into(), remedy: Some(remedy.into()) }
    }

    pub(super) fn ok(message: impl Into<String>) -> Self {
        Self { status: Status::Ok, message: message.into(), remedy: None }
    }

    pub(super) fn warning(message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(Status::Warning, message, remedy)
    }

    pub(super) fn problem(message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(Status::Problem, message, remedy)
    }
}
