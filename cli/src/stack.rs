//! One cluster's CloudFormation stack, for the commands that change it.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use itertools::Itertools;
use joiner_cluster::Cluster;
use k8s_openapi::api::core::v1::ConfigMap;
use sha2::{Digest, Sha256};

use crate::aws::cloudformation::{Stack, Update};
use crate::aws::eks::EksCluster;
use crate::aws::s3::Bucket;
use crate::aws::{Aws, AwsOptions};
use crate::output::{on_one_line, say};

pub(crate) const POLL: Duration = Duration::from_secs(2);
/// For this long after an operation has begun, CloudFormation may still describe the stack as it was.
const STALE_FOR: Duration = Duration::from_mins(1);
const FAILURES_SHOWN: usize = 3;

#[derive(clap::Args)]
#[command(next_help_heading = "Stack")]
pub(crate) struct StackOptions {
    /// The EKS cluster's name
    #[arg(long = "cluster", value_name = "NAME")]
    cluster_name: Option<String>,
    /// The stack's name, in place of joiner-CLUSTER
    #[arg(long, value_name = "NAME")]
    stack: Option<String>,
    #[command(flatten)]
    aws: AwsOptions,
}

pub(crate) struct Target {
    pub aws: Aws,
    pub cluster: String,
    pub stack: String,
}

impl StackOptions {
    /// For a command that needs no access to the cluster itself.
    pub(crate) async fn target(&self) -> Result<Target> {
        let cluster = self.cluster_name.clone().context("give the EKS cluster's name with --cluster")?;
        Ok(self.named(self.aws.connect().await?, cluster))
    }

    /// The stack of the cluster that the kubeconfig reaches. A command must not act on one cluster and another's stack.
    pub(crate) async fn target_of(&self, kube: &Cluster) -> Result<(Target, EksCluster)> {
        let (aws, authority) = (self.aws.connect().await?, authority_of(kube).await?);
        let names = match &self.cluster_name {
            Some(name) => vec![name.clone()],
            None => aws.cluster_names().await?,
        };
        for name in names {
            let eks = aws.cluster(&name).await?;
            if has_authority(&eks, &authority) {
                return Ok((self.named(aws, name), eks));
            }
        }
        let wanted = self.cluster_name.as_deref().unwrap_or("an EKS cluster of this account");
        bail!(
            "the kubeconfig's cluster is not {wanted} in {}; see --context, or run `aws eks update-kubeconfig`",
            aws.region
        )
    }

    fn named(&self, aws: Aws, cluster: String) -> Target {
        // A cluster's name may have underscores, and a stack's may not.
        let stack = self.stack.clone().unwrap_or_else(|| format!("joiner-{}", cluster.replace('_', "-")));
        Target { aws, cluster, stack }
    }
}

/// Unlike its address, a cluster's certificate authority is the same through any tunnel or proxy.
pub(crate) async fn authority_of(kube: &Cluster) -> Result<String> {
    let published: Option<ConfigMap> = kube.get_in(Some("default"), "kube-root-ca.crt").await?;
    published.and_then(|it| it.data?.remove("ca.crt")).context("the cluster publishes no kube-root-ca.crt")
}

pub(crate) fn has_authority(eks: &EksCluster, published: &str) -> bool {
    let bundle = BASE64_STANDARD.decode(&eks.certificate_authority.data).unwrap_or_default();
    let bundle = String::from_utf8_lossy(&bundle);
    // Each side may list further certificates while the authority rotates.
    bundle.split("-----").map(str::trim).any(|certificate| certificate.len() > 100 && published.contains(certificate))
}

impl Target {
    /// Waits for an operation that is under way, such as that of a run which was interrupted.
    pub(crate) async fn find(&self) -> Result<Option<Stack>> {
        let Some(mut stack) = self.aws.stack(&self.stack).await? else { return Ok(None) };
        // Karpenter's stack has a ClusterName too.
        let is_ours = stack.parameter("ClusterName") == self.cluster && !stack.parameter("Watcher").is_empty();
        let (name, is_empty) = (&self.stack, stack.stack_status == "REVIEW_IN_PROGRESS");
        ensure!(
            is_ours || is_empty,
            "the stack {name} is not Joiner's for {}; give another with --stack",
            self.cluster
        );
        if stack.is_busy() {
            say(format!("Waiting for {}, which is {}.", self.stack, stack.stack_status));
            stack = self.settled(&stack).await?;
        }
        Ok(Some(stack).filter(|it| it.stack_status != "DELETE_COMPLETE"))
    }

    pub(crate) async fn get(&self) -> Result<Stack> {
        let found = self.find().await?.filter(|it| it.stack_status != "REVIEW_IN_PROGRESS");
        found.with_context(|| format!("there is no stack {} in {}; see `joiner install`", self.stack, self.aws.region))
    }

    /// The stack once the operation that began after `before` has ended.
    async fn settled(&self, before: &Stack) -> Result<Stack> {
        let started = Instant::now();
        loop {
            let stack = self.aws.stack(&before.stack_id).await?.context("the stack is gone")?;
            let may_be_stale = stack.is_unchanged_since(before) && started.elapsed() < STALE_FOR;
            if !stack.is_busy() && !may_be_stale {
                return Ok(stack);
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// Waits for the operation that was just started, and gives its first failures if it ends in another state.
    pub(crate) async fn reach(&self, before: &Stack, status: &str) -> Result<Stack> {
        let stack = self.settled(before).await?;
        if stack.stack_status == status {
            return Ok(stack);
        }
        let events = self.aws.last_events(&stack.stack_id).await?;
        let failures = events.iter().rev().filter(|it| it.resource_status.ends_with("_FAILED"));
        let causes = failures.filter(|it| !it.resource_status_reason.contains("cancelled")).take(FAILURES_SHOWN);
        let causes =
            causes.map(|it| format!("\n  {}: {}", it.logical_resource_id, on_one_line(&it.resource_status_reason)));
        bail!("{} ended as {}{}", self.stack, stack.stack_status, causes.format(""))
    }

    pub(crate) fn ensure_updatable(&self, stack: &Stack) -> Result<()> {
        let (name, status) = (&self.stack, stack.stack_status.as_str());
        match status {
            "CREATE_COMPLETE" | "UPDATE_COMPLETE" | "UPDATE_ROLLBACK_COMPLETE" => Ok(()),
            "UPDATE_ROLLBACK_FAILED" => bail!(
                "{name} is {status}; first run: aws cloudformation continue-update-rollback --stack-name {name} \
                 --resources-to-skip Installation"
            ),
            _ => bail!("{name} is {status} and takes no update; `joiner uninstall --stack-only` removes it"),
        }
    }

    /// Keeps the code and every other parameter. The installer is not called, so the cluster need not answer.
    pub(crate) async fn set_mode(&self, stack: Stack, mode: &str) -> Result<Stack> {
        self.ensure_updatable(&stack)?;
        if stack.parameter("Mode") == mode {
            return Ok(stack);
        }
        let kept = stack.parameters().into_keys().map(|name| (name, None));
        let parameters = kept.chain([("Mode".into(), Some(mode.into()))]).collect();
        let update = Update { stack: &self.stack, template_url: None, parameters, tags: stack.tags() };
        self.aws.update_stack(&update).await?;
        self.reach(&stack, "UPDATE_COMPLETE").await
    }

    /// An installer that cannot answer does not keep the stack: it has nothing to undo.
    pub(crate) async fn delete(&self, stack: &Stack) -> Result<()> {
        let (id, mut stack) = (&stack.stack_id, stack.clone());
        if stack.stack_status != "DELETE_FAILED" {
            self.aws.delete_stack(id, &[]).await?;
            stack = self.settled(&stack).await?;
        }
        if stack.stack_status == "DELETE_COMPLETE" {
            return Ok(());
        }
        let resources = self.aws.stack_resources(id).await?;
        let is_stuck = resources
            .iter()
            .any(|it| it.logical_resource_id == "Installation" && it.resource_status == "DELETE_FAILED");
        self.aws.delete_stack(id, if is_stuck { &["Installation"] } else { &[] }).await?;
        self.reach(&stack, "DELETE_COMPLETE").await.map(drop)
    }

    /// The name of the function, once Lambda will run it.
    pub(crate) async fn installer(&self, stack: &Stack) -> Result<String> {
        let resources = self.aws.stack_resources(&stack.stack_id).await?;
        let installer = resources.into_iter().find(|it| it.logical_resource_id == "InstallerFunction");
        let name = installer.context("the stack has no installer")?.physical_resource_id;
        self.aws.wake(&name).await?;
        Ok(name)
    }

    /// `own` is a bucket of the user's.
    pub(crate) async fn bucket(&self, own: Option<&str>) -> Result<Bucket<'_>> {
        let account = self.aws.account().await?;
        // A stack's name may have capitals, and be longer than a bucket's.
        let digest = hex::encode(&Sha256::digest(&self.stack)[..6]);
        let name = own.map_or_else(|| format!("joiner-{account}-{}-{digest}", self.aws.region), Into::into);
        Ok(self.aws.bucket(name, account))
    }

    /// The key of an object that exists while a first installation is unfinished. It holds the mode that was asked for.
    pub(crate) fn unfinished_key(&self) -> String {
        format!("{}/unfinished", self.stack)
    }

    pub(crate) fn describe_mode(&self, stack: &Stack) -> String {
        let cluster = &self.cluster;
        match stack.parameter("Mode").as_str() {
            "active" => format!("Joiner is active in {cluster}."),
            _ => format!("Joiner only observes {cluster}. To make it act: joiner mode active --cluster {cluster}"),
        }
    }
}
