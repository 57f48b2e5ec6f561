//! The clients, with their time limits and retries.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_sdk_ec2::types::Filter;
use joiner_core::catalog::PriceList;
use tokio::sync::OnceCell;

use joiner_cloud::{CloudError, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// A client that is made on first use. Making one parses every root certificate, and most invocations need few.
type Lazy<T> = Arc<LazyLock<T, Box<dyn FnOnce() -> T + Send>>>;

/// Lambda never changes a process's environment. This keeps no connection: each client opens its own.
static CONFIG: OnceCell<SdkConfig> = OnceCell::const_new();

/// The AWS clients for one cluster. Clones share their connections.
#[derive(Clone, Debug)]
pub struct Aws {
    pub(crate) ec2: Lazy<aws_sdk_ec2::Client>,
    pub(crate) eks: Lazy<aws_sdk_eks::Client>,
    pub(crate) iam: Lazy<aws_sdk_iam::Client>,
    pub(crate) pricing: Lazy<aws_sdk_pricing::Client>,
    pub(crate) sqs: Lazy<aws_sdk_sqs::Client>,
    pub(crate) ssm: Lazy<aws_sdk_ssm::Client>,
    pub(crate) zonal_shift: Lazy<aws_sdk_arczonalshift::Client>,
    pub(crate) http: Lazy<reqwest::Result<reqwest::Client>>,
    pub(crate) endpoint_url: Option<&'static str>,
    pub(crate) credentials: SharedCredentialsProvider,
    pub(crate) region: String,
    pub(crate) cluster_name: String,
}

impl Aws {
    /// Takes the region and credentials from the environment, as Lambda sets it.
    pub async fn from_env(cluster_name: &str) -> Result<Self> {
        let config = CONFIG.get_or_init(load_config).await;
        let missing = |what| CloudError::new("Loading AWS settings", what);
        let region = config.region().ok_or_else(|| missing("AWS_REGION is not set"))?.to_string();
        let credentials = config.credentials_provider().ok_or_else(|| missing("there are no credentials"))?;

        let pricing_region = PriceList::of(&region).map(|list| Region::new(list.served_from));
        let pricing = aws_sdk_pricing::config::Builder::from(config).region(pricing_region);
        // These two answer quickly or not at all, and a socket that died in a freeze should cost little.
        let quick = timeouts(Duration::from_secs(4));
        let eks = aws_sdk_eks::config::Builder::from(config).timeout_config(quick.clone());
        let sqs = aws_sdk_sqs::config::Builder::from(config).timeout_config(quick);
        Ok(Self {
            ec2: lazy(|| aws_sdk_ec2::Client::new(config)),
            eks: lazy(|| aws_sdk_eks::Client::from_conf(eks.build())),
            iam: lazy(|| aws_sdk_iam::Client::new(config)),
            pricing: lazy(|| aws_sdk_pricing::Client::from_conf(pricing.build())),
            sqs: lazy(|| aws_sdk_sqs::Client::from_conf(sqs.build())),
            ssm: lazy(|| aws_sdk_ssm::Client::new(config)),
            zonal_shift: lazy(|| aws_sdk_arczonalshift::Client::new(config)),
            // A redirect would turn a POST into a GET that seems to succeed.
            http: lazy(|| {
                reqwest::Client::builder()
                    .connect_timeout(CONNECT_TIMEOUT)
                    .redirect(reqwest::redirect::Policy::none())
                    .build()
            }),
            endpoint_url: config.endpoint_url(),
            credentials,
            region,
            cluster_name: cluster_name.to_owned(),
        })
    }
}

async fn load_config() -> SdkConfig {
    aws_config::defaults(BehaviorVersion::latest())
        .retry_config(RetryConfig::standard().with_max_attempts(4))
        .timeout_config(timeouts(Duration::from_secs(20)))
        .load()
        .await
}

fn lazy<T>(make: impl FnOnce() -> T + Send + 'static) -> Lazy<T> {
    Arc::new(LazyLock::new(Box::new(make)))
}

fn timeouts(attempt: Duration) -> TimeoutConfig {
    TimeoutConfig::builder()
        .connect_timeout(CONNECT_TIMEOUT)
        .operation_attempt_timeout(attempt)
        .operation_timeout(attempt * 2 + Duration::from_secs(5))
        .build()
}

/// An EC2 filter. EC2 reads `*` and `?` in the values as wildcards.
pub(crate) fn filter(name: impl Into<String>, values: impl IntoIterator<Item = impl Into<String>>) -> Filter {
    Filter::builder().name(name).set_values(Some(values.into_iter().map(Into::into).collect())).build()
}
