//! What a check says.

use serde::Serialize;

use super::facts::Unread;

const MAX_NAMES: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Status {
    Ok,
    /// Joiner works, but not as well or as safely as it could.
    Warning,
    Problem,
    Unknown,
}

impl Status {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Warning => "warning",
            Self::Problem => "PROBLEM",
            Self::Unknown => "unknown",
        }
    }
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

impl From<Unread> for Finding {
    fn from(Unread { message, remedy }: Unread) -> Self {
        Self::new(Status::Unknown, message, remedy)
    }
}

/// The first few, and how many more there are. `None` if there are none.
pub(super) fn listed(names: impl IntoIterator<Item = impl Into<String>>) -> Option<String> {
    let names: Vec<String> = names.into_iter().map(Into::into).collect();
    match names.len() {
        0 => None,
        1..=MAX_NAMES => Some(names.join(", ")),
        all => Some(format!("{} and {} more", names[..MAX_NAMES].join(", "), all - MAX_NAMES)),
    }
}
