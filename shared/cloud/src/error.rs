use std::error::Error;
use std::fmt::Debug;

use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};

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
    pub(crate) fn new(operation: &'static str, message: impl Into<String>) -> Self {
        Self { operation, code: None, message: message.into() }
    }

    pub(crate) fn caused_by(operation: &'static str, cause: &(dyn Error + 'static)) -> Self {
        let causes: Vec<_> = anyhow::Chain::new(cause).map(ToString::to_string).collect();
        Self::new(operation, causes.join(": "))
    }

    pub fn is(&self, code: &str) -> bool {
        self.code.as_deref() == Some(code)
    }
}

/// For `map_err` on any SDK call.
pub(crate) fn failed<E, R>(operation: &'static str) -> impl Fn(SdkError<E, R>) -> CloudError
where
    E: ProvideErrorMetadata + Error + 'static,
    R: Debug + 'static,
{
    move |error| match error.code() {
        Some(code) => {
            CloudError { operation, code: Some(code.into()), message: error.message().unwrap_or_default().into() }
        }
        None => CloudError::caused_by(operation, &error),
    }
}
