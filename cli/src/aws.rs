//! The few AWS calls that the commands make, with the user's own credentials. The SDK would add ten minutes to the build.

pub(crate) mod cloudformation;
mod credentials;
pub(crate) mod ec2;
pub(crate) mod eks;
mod events;
mod iam;
mod lambda;
mod logs;
mod prices;
pub(crate) mod s3;

use std::env;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use http::{Method, Request};
use reqsign_aws_v4::{Credential, PercentEncodingMode, RequestSigner, SharedConfig};
use reqsign_core::Signer;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sha2::{Digest, Sha256};
use url::form_urlencoded;

pub(crate) use self::credentials::Sources;

const TRIES: u32 = 4;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the installer may run, and than an upload takes on a slow line.
const CALL_TIMEOUT: Duration = Duration::from_mins(5);

#[derive(clap::Args)]
pub(crate) struct AwsOptions {
    /// The AWS region, in place of $AWS_REGION or the profile's
    #[arg(long, value_name = "NAME")]
    region: Option<String>,
    /// The AWS profile, in place of $AWS_PROFILE
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
}

/// AWS's refusal of a call.
#[derive(Debug, Default, Deserialize, thiserror::Error)]
#[error("{code}: {message}")]
#[serde(default, rename_all = "PascalCase")]
pub(crate) struct Refusal {
    #[serde(alias = "__type")]
    pub code: String,
    #[serde(alias = "message")]
    pub message: String,
}

/// `None` if AWS's code or message has this phrase.
pub(crate) fn unless<T>(phrase: &str, outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.downcast_ref::<Refusal>().is_some_and(|it| it.to_string().contains(phrase)) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// A list in an XML answer.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct List<T> {
    #[serde(default = "Vec::new", alias = "member")]
    pub item: Vec<T>,
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self { item: Vec::new() }
    }
}

pub(crate) struct Aws {
    pub region: String,
    signer: Signer<Credential>,
    http: reqwest::Client,
    /// The profile's.
    endpoint: Option<String>,
}

impl AwsOptions {
    pub(crate) async fn connect(&self) -> Result<Aws> {
        Aws::new(self.region.as_deref(), self.profile.as_deref(), Sources::All).await
    }

    /// For what is known to be in this region, whatever the profile's is.
    pub(crate) async fn connect_in(&self, region: &str) -> Result<Aws> {
        Aws::new(Some(region), self.profile.as_deref(), Sources::All).await
    }
}

impl Aws {
    /// Fails where there are no credentials.
    pub(crate) async fn new(region: Option<&str>, profile: Option<&str>, sources: Sources) -> Result<Self> {
        let http = reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT).timeout(CALL_TIMEOUT).build()?;
        let context = credentials::context(http.clone());
        let config = profile.into_iter().fold(SharedConfig::new(), SharedConfig::with_profile);
        let config = config.load(&context).await.context("reading the AWS profile")?;
        let region = region.or(config.region()).context("no AWS region is set; give --region")?.to_lowercase();
        ensure!(region.chars().all(|it| it.is_ascii_alphanumeric() || it == '-'), "{region:?} is not a region");
        let signer = Signer::new(context, credentials::provider(profile, sources), RequestSigner::new("sts", &region));
        signer.credential_for(None).await.context("found no AWS credentials; sign in, or give --profile")?;
        Ok(Self { region, signer, http, endpoint: config.endpoint_url().map(Into::into) })
    }

    /// `service` is its name in a signature.
    fn endpoint(&self, service: &str, region: &str) -> String {
        let id = match service {
            "events" => "EVENTBRIDGE".into(),
            "logs" => "CLOUDWATCH_LOGS".into(),
            _ => service.to_uppercase(),
        };
        let set = [format!("AWS_ENDPOINT_URL_{id}"), "AWS_ENDPOINT_URL".into()]
            .into_iter()
            .filter_map(|it| env::var(it).ok());
        match set.chain(self.endpoint.clone()).find(|url| !url.is_empty()) {
            Some(url) => url.trim_end_matches('/').into(),
            None => usual_endpoint(service, region),
        }
    }

    async fn send(&self, service: &str, region: &str, request: Request<Vec<u8>>) -> Result<(http::HeaderMap, String)> {
        let (mut head, body) = request.into_parts();
        head.uri = format!("{}{}", self.endpoint(service, region), head.uri).parse()?;
        head.headers.insert("x-amz-content-sha256", hex::encode(Sha256::digest(&body)).parse()?);
        let escaping = if service == "s3" { PercentEncodingMode::Single } else { PercentEncodingMode::Double };
        let signer = RequestSigner::new(service, region).with_percent_encoding_mode(escaping);
        let signer = self.signer.clone().with_request_signer(signer);
        let mut tries = 0;
        loop {
            tries += 1;
            let mut signed = head.clone();
            signer.sign_with_credential(&mut signed, &self.signer.credential_for(None).await?, None).await?;
            let exchange = async {
                let reply = self.http.execute(Request::from_parts(signed, body.clone()).try_into()?).await?;
                reqwest::Result::Ok((reply.status(), reply.headers().clone(), reply.text().await?))
            };
            let (error, may_pass) = match exchange.await {
                Ok((status, headers, text)) if status.is_success() => return Ok((headers, text)),
                Ok((status, headers, text)) => {
                    let refusal = Refusal::read(status, &headers, &text);
                    let is_throttled = ["Throttl", "RequestLimitExceeded"].iter().any(|it| refusal.code.contains(it));
                    (anyhow::Error::new(refusal), status.is_server_error() || status == 429 || is_throttled)
                }
                Err(error) => (error.into(), true),
            };
            if !may_pass || tries == TRIES {
                return Err(error);
            }
            tokio::time::sleep(Duration::from_millis(200 << tries)).await;
        }
    }

    /// For EC2, IAM, STS and CloudFormation.
    async fn query<T: DeserializeOwned>(&self, (service, version): Api, action: &str, fields: &[Field]) -> Result<T> {
        let mut form = form_urlencoded::Serializer::new(String::new());
        let body = form.extend_pairs([("Action", action), ("Version", version)]).extend_pairs(fields).finish();
        let request = Request::post("/").header("content-type", "application/x-www-form-urlencoded; charset=utf-8");
        let region = if service == "iam" { iam::home_region(&self.region) } else { &self.region };
        let call = async {
            let (_, text) = self.send(service, region, request.body(body.into())?).await?;
            anyhow::Ok(quick_xml::de::from_str(element(&text, &format!("{action}Result")).unwrap_or(&text))?)
        };
        call.await.with_context(|| format!("{service}:{action}"))
    }

    /// For a service that takes its action in a header.
    async fn json(&self, service: &str, region: &str, target: &str, body: Value) -> Result<Value> {
        let request = Request::post("/").header("content-type", "application/x-amz-json-1.1");
        let request = request.header("x-amz-target", target).body(body.to_string().into())?;
        let (_, text) = self.send(service, region, request).await.with_context(|| target.to_owned())?;
        Ok(serde_json::from_str(&text)?)
    }

    /// For a service that takes its action in the path. There is no body.
    async fn rest(&self, service: &str, method: Method, path: &str) -> Result<Value> {
        let request = Request::builder().method(&method).uri(path).body(Vec::new())?;
        let (_, text) =
            self.send(service, &self.region, request).await.with_context(|| format!("{service}: {method} {path}"))?;
        Ok(if text.is_empty() { Value::Null } else { serde_json::from_str(&text)? })
    }

    pub(crate) async fn account(&self) -> Result<String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Identity {
            account: String,
        }
        Ok(self.query::<Identity>(("sts", "2011-06-15"), "GetCallerIdentity", &[]).await?.account)
    }
}

/// A service and its version.
type Api = (&'static str, &'static str);
type Field = (String, String);

fn field(name: impl ToString, value: impl ToString) -> Field {
    (name.to_string(), value.to_string())
}

/// An answer of which nothing is wanted.
#[derive(Deserialize)]
struct Nothing {}

/// For a step of a path, or a value in a query.
fn escaped(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}

fn usual_endpoint(service: &str, region: &str) -> String {
    let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
    match (service, region) {
        ("iam", "us-east-1") => format!("https://iam.{domain}"),
        ("iam", "us-gov-west-1") => format!("https://iam.us-gov.{domain}"),
        ("pricing", _) => format!("https://api.pricing.{region}.{domain}"),
        _ => format!("https://{service}.{region}.{domain}"),
    }
}

/// The services wrap a result or an error in elements of different names.
fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    let end = format!("</{name}>");
    xml.get(xml.find(&format!("<{name}>"))?..xml.rfind(&end)? + end.len())
}

impl Refusal {
    fn read(status: http::StatusCode, headers: &http::HeaderMap, text: &str) -> Self {
        let in_xml = element(text, "Error").and_then(|it| quick_xml::de::from_str(it).ok());
        let mut refusal: Self = in_xml.or_else(|| serde_json::from_str(text).ok()).unwrap_or_default();
        if refusal.code.is_empty() {
            let in_header = headers.get("x-amzn-errortype").and_then(|it| it.to_str().ok()?.split(':').next());
            refusal.code = in_header.map_or_else(|| status.to_string(), Into::into);
        }
        refusal
    }
}

#[cfg(test)]
mod tests {
    use http::{HeaderMap, StatusCode};

    use super::*;

    #[test]
    fn each_protocols_error_gives_its_code_and_message() {
        let read = |headers: &HeaderMap, text| Refusal::read(StatusCode::FORBIDDEN, headers, text).to_string();
        let none = HeaderMap::new();
        let ec2 = "<Response><Errors><Error><Code>A</Code><Message>x &lt; y</Message></Error></Errors></Response>";
        assert_eq!(read(&none, ec2), "A: x < y");
        assert_eq!(read(&none, r#"{"__type": "B", "message": "no"}"#), "B: no");
        let typed = HeaderMap::from_iter([("x-amzn-errortype".parse().unwrap(), "C:http://x".parse().unwrap())]);
        assert_eq!(read(&typed, r#"{"Type": "User", "Message": "no"}"#), "C: no");
        assert_eq!(read(&none, "<html>a proxy</html>"), "403 Forbidden: ");
    }

    #[test]
    fn iam_has_one_endpoint_in_each_partition() {
        let iam = |region| usual_endpoint("iam", iam::home_region(region));
        assert_eq!(iam("eu-west-1"), "https://iam.amazonaws.com");
        assert_eq!(iam("us-gov-east-1"), "https://iam.us-gov.amazonaws.com");
        assert_eq!(iam("cn-northwest-1"), "https://iam.cn-north-1.amazonaws.com.cn");
    }
}
