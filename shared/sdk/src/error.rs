//! Turns the SDK's errors into [`CloudError`].

use std::error::Error;
use std::fmt::Debug;

use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};

use joiner_cloud::CloudError;

pub(crate) fn caused_by(operation: &'static str, cause: &(dyn Error + 'static)) -> CloudError {
    let causes: Vec<_> = anyhow::Chain::new(cause).map(ToString::to_string).collect();
    CloudError::new(operation, causes.join(": "))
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
        None => caused_by(operation, &error),
    }
}
