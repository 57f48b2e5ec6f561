//! Plain and signed POSTs, for the APIs of which Joiner makes too few calls to link their SDK crates.

use std::time::SystemTime;

use aws_credential_types::provider::ProvideCredentials;
use aws_sdk_ec2::error::BoxError;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use joiner_cloud::{CloudError, Result};

use crate::client::Aws;
use crate::error::caused_by;

const MAX_ERROR_BYTES: usize = 500;

pub(crate) struct Post<'a> {
    pub operation: &'static str,
    pub url: &'a str,
    pub headers: &'a [(&'static str, &'a str)],
    pub body: Vec<u8>,
    /// The service and the region to sign for.
    pub signed_for: Option<(&'static str, &'a str)>,
}

impl Aws {
    pub(crate) fn regional_endpoint(&self, service: &str) -> String {
        let domain = if self.region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        format!("https://{service}.{}.{domain}", self.region)
    }

    /// One try, which the caller limits in time. A refusal's code is its HTTP status.
    pub(crate) async fn post(&self, post: Post<'_>) -> Result<String> {
        let operation = post.operation;
        let (status, mut text) = self.exchange(post).await.map_err(|error| caused_by(operation, &*error))?;
        if status.is_success() {
            return Ok(text);
        }
        text.truncate(text.floor_char_boundary(MAX_ERROR_BYTES));
        Err(CloudError { operation, code: Some(status.as_str().into()), message: text.trim().into() })
    }

    async fn exchange(&self, post: Post<'_>) -> Result<(reqwest::StatusCode, String), BoxError> {
        let mut request = (**self.http).as_ref().map_err(ToString::to_string)?.post(post.url);
        if let Some((service, region)) = post.signed_for {
            let identity = self.credentials.provide_credentials().await?.into();
            let params = SigningParams::builder().identity(&identity).region(region).name(service);
            let params = params.time(SystemTime::now()).settings(SigningSettings::default()).build()?;
            let body = SignableBody::Bytes(&post.body);
            let signable = SignableRequest::new("POST", post.url, post.headers.iter().copied(), body)?;
            let (signature, _) = sign(signable, &params.into())?.into_parts();
            request = signature.headers().fold(request, |request, (name, value)| request.header(name, value));
        }
        let request = post.headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let reply = request.body(post.body).send().await?;
        Ok((reply.status(), reply.text().await?))
    }
}
