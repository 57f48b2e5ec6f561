//! The error of a call to AWS.

use joiner_controllers::effect::{ErrorKind, WriteError};
use joiner_core::nodeclass::ReadFailure;

/// A failed AWS call, with the code and message that AWS gave.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{operation} failed: {}{message}", code.as_ref().map(|code| format!("{code}: ")).unwrap_or_default())]
pub struct CloudError {
    pub operation: &'static str,
    /// `None` when AWS gave no answer, in which case the call may still have taken effect.
    pub code: Option<String>,
    pub message: String,
}

impl CloudError {
    pub fn new(operation: &'static str, message: impl Into<String>) -> Self {
        Self { operation, code: None, message: message.into() }
    }

    pub fn is(&self, code: &str) -> bool {
        self.code.as_deref() == Some(code)
    }
}

impl From<CloudError> for ReadFailure {
    fn from(error: CloudError) -> Self {
        Self { message: error.to_string(), code: error.code }
    }
}

pub type Result<T, E = CloudError> = std::result::Result<T, E>;

impl From<CloudError> for WriteError {
    fn from(error: CloudError) -> Self {
        let message = error.to_string();
        Self::new(ErrorKind::Aws { operation: error.operation, code: error.code, detail: error.message }, message)
    }
}
