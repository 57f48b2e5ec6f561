//! The steps of a run. Each makes something happen, or waits for it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use joiner_cluster::Cluster;
use joiner_controllers::interruption::{SPOT_WARNING, TEST_POOL, TEST_SOURCE};
use joiner_core::api::condition::{INITIALIZED, LAUNCHES_FAILING, READY};
use joiner_core::api::{Condition, EC2NodeClass, NodeClaim, NodePool};
use joiner_core::catalog::FailureKind;
use k8s_openapi::api::core::v1::Pod;
use serde_json::json;

use super::diagnosis::{self, Failure};
use super::{clean_up, objects};
use crate::aws::cloudformation::Stack;
use crate::aws::ec2::Instance;
use crate::aws::eks::EksCluster;
use crate::cluster;
use crate::stack::Target;
use crate::starter::Starter;

const POLL: Duration = Duration::from_secs(1);

pub(super) struct Run<'a> {
    pub kube: &'a Cluster,
    pub target: &'a Target,
    pub eks: &'a EksCluster,
    pub stack: &'a Stack,
    pub timeout: Duration,
    pub is_interrupted: &'a AtomicBool,
}

impl Run<'_> {
    pub(super) async fn check_installation(&self) -> Result<()> {
        let name = &self.target.cluster;
        if self.stack.parameter("Mode") != "active" {
            bail!(Failure::new("Joiner only observes", format!("Run: joiner mode active --cluster {name}")));
        }
        if let Some(failure) = diagnosis::function_without_entry(self.target, self.stack).await? {
            bail!(failure);
        }
        // A new stack's first sweep may be a minute away.
        let published = self.wait(async || Ok(self.kube.published_config().await?)).await?.ok_or_else(|| {
            let remedy =
                format!("Read the log /aws/lambda/{}/housekeeping, and see `joiner doctor`.", self.target.stack);
            Failure::new("The functions have not reached the cluster", remedy)
        })?;
        let config = cluster::config_of(&published, &mut Vec::new());
        config.class_kind().serve();
        if self.kube.is_karpenter_leading(&config.leader_election_name).await? {
            let remedy = "Install with NodeClassKind=JoinerNodeClass to run beside it, or stop Karpenter.";
            bail!(Failure::new("Joiner stands back, since Karpenter holds its lease", remedy));
        }
        if let Some(left) = clean_up::objects_left(self.kube).await?.first() {
            let remedy = "Wait for the other run to end. If it was killed, run `joiner verify --clean-up`.";
            bail!(Failure::new(format!("Another run has made {left}"), remedy));
        }
        Ok(())
    }

    pub(super) async fn create_pool(&self, model: Option<&str>) -> Result<()> {
        let classes = self.kube.list::<EC2NodeClass>().await?.items;
        let named = classes.iter().find(|class| class.name() == model.unwrap_or("default"));
        let spec = match (named.or(classes.first().filter(|_| model.is_none())), model) {
            (Some(class), _) => json!(class.spec),
            (None, Some(name)) => bail!(Failure::new(format!("There is no node class {name}"), "Check --node-class.")),
            (None, None) => {
                Starter::discover(&self.target.aws, self.eks, &self.stack.output("NodeRoleArn")).await?.spec
            }
        };
        for object in [objects::class(spec), objects::pool()] {
            self.kube.apply(&object).await?;
        }
        if self.wait(async || Ok(self.pool().await?.is_ready().then_some(()))).await?.is_some() {
            return Ok(());
        }
        let (class, pool) = (self.class().await?, self.pool().await?);
        let mut conditions = class.status.conditions.iter().chain(&pool.status.conditions);
        bail!(match conditions.find(|it| it.is_false() && it.type_ != READY) {
            Some(it) => Failure::new(
                format!("{}: {}", it.type_, it.message),
                "Mend that in your node class; see docs/reference/node-class-status.md."
            ),
            None => Failure::new("Housekeeping has not judged them", "`joiner doctor` shows its last error."),
        })
    }

    pub(super) async fn launch(&self, image: &str) -> Result<NodeClaim> {
        for object in [objects::namespace(), objects::job(image)] {
            self.kube.apply(&object).await?;
        }
        self.launched_besides("").await
    }

    async fn launched_besides(&self, old: &str) -> Result<NodeClaim> {
        let launched = async || {
            self.ensure_launches_work().await?;
            let claims = clean_up::claims(self.kube).await?;
            Ok(claims.into_iter().find(|it| it.name() != old && it.instance_id().is_some() && !it.is_deleting()))
        };
        match self.wait(launched).await? {
            Some(claim) => Ok(claim),
            None if let Some(failing) = self.launch_failure().await? => bail!(Failure::of_launch(&failing)),
            None if self.pods().await?.is_empty() => bail!(Failure::new(
                "The Job made no pod",
                "Look for an admission policy that refuses it, such as for its image.",
            )),
            None => bail!(Failure::new(
                "No instance was launched for the pod",
                "`joiner doctor` shows the provisioner's last error. The cluster's DaemonSets must fit in four CPUs.",
            )),
        }
    }

    pub(super) async fn join(&self, claim: &NodeClaim) -> Result<()> {
        let joined = async || {
            self.ensure_launches_work().await?;
            Ok(self.now(claim).await?.filter(|it| it.is_true(INITIALIZED)))
        };
        if self.wait(joined).await?.is_some() {
            return Ok(());
        }
        bail!(match self.instance(claim).await? {
            Some(instance) => diagnosis::not_joined(self.target, self.eks, &self.class().await?, &instance).await?,
            None => Failure::new("The instance ended before it joined", "EC2 may have taken it back. Try again."),
        })
    }

    pub(super) async fn pod_runs(&self, claim: &NodeClaim) -> Result<()> {
        let is_running = |pod: &Pod| pod.status.as_ref().is_some_and(|it| it.phase.as_deref() == Some("Running"));
        if self.wait(async || Ok(self.pod_on(claim).await?.filter(is_running))).await?.is_none() {
            bail!(diagnosis::not_running(self.pod_on(claim).await?.as_ref()));
        }
        Ok(())
    }

    pub(super) async fn pod_resolves(&self, claim: &NodeClaim) -> Result<()> {
        if self.wait(async || Ok(self.pod_on(claim).await?.filter(diagnosis::is_ready))).await?.is_none() {
            bail!(diagnosis::no_dns(self.kube).await?);
        }
        Ok(())
    }

    pub(super) async fn warn(&self, claim: &NodeClaim) -> Result<()> {
        let detail = json!({"instance-id": claim.instance_id(), "instance-action": "terminate"});
        self.target.aws.put_event(TEST_SOURCE, SPOT_WARNING, detail).await?;
        let is_leaving =
            async || Ok(self.now(claim).await?.is_none_or(|it| it.leaving_since().is_some()).then_some(()));
        let remedy = format!(
            "See that the stack's InstanceWarningRule is enabled, and that a KmsKeyArn lets events.amazonaws.com use the key. \
             Then read the log /aws/lambda/{}/interruption.",
            self.target.stack
        );
        Ok(self.wait(is_leaving).await?.ok_or(Failure::new("Joiner did not act on the warning", remedy))?)
    }

    pub(super) async fn replace(&self, old: &NodeClaim) -> Result<NodeClaim> {
        let claim = self.launched_besides(old.name()).await?;
        self.join(&claim).await.map(|()| claim)
    }

    pub(super) async fn drain(&self, old: &NodeClaim, new: &NodeClaim) -> Result<()> {
        let is_gone =
            async || Ok((self.now(old).await?.is_none() && self.instance(old).await?.is_none()).then_some(()));
        if self.wait(is_gone).await?.is_none() {
            bail!(Failure::new(
                format!("{} is still there", old.name()),
                "`joiner doctor` shows termination's last error."
            ));
        }
        self.pod_runs(new).await
    }

    /// `None` once the step's time is up. It stops only between looks, so that no write is left in doubt.
    async fn wait<T>(&self, look: impl AsyncFn() -> Result<Option<T>>) -> Result<Option<T>> {
        let started = Instant::now();
        loop {
            if self.is_interrupted.load(Ordering::Relaxed) {
                bail!(Failure::new(
                    "Interrupted",
                    "Wait for the clean-up. After a second Ctrl-C, run `joiner verify --clean-up`."
                ));
            }
            let is_late = started.elapsed() > self.timeout;
            match look().await {
                Ok(None) if !is_late => {}
                Err(error) if !is_late && !error.is::<Failure>() => {}
                outcome => return outcome,
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// A shortage may pass, since Joiner then asks for other types.
    async fn ensure_launches_work(&self) -> Result<()> {
        match self.launch_failure().await?.filter(|it| it.reason != FailureKind::InsufficientCapacity.as_str()) {
            Some(failing) => bail!(Failure::of_launch(&failing)),
            None => Ok(()),
        }
    }

    async fn launch_failure(&self) -> Result<Option<Condition>> {
        Ok(self.pool().await?.condition(LAUNCHES_FAILING).cloned())
    }

    async fn pool(&self) -> Result<NodePool> {
        self.kube.get(TEST_POOL).await?.context("somebody has deleted the pool")
    }

    async fn class(&self) -> Result<EC2NodeClass> {
        self.kube.get(TEST_POOL).await?.context("somebody has deleted the node class")
    }

    async fn now(&self, claim: &NodeClaim) -> Result<Option<NodeClaim>> {
        Ok(self.kube.get(claim.name()).await?)
    }

    async fn instance(&self, claim: &NodeClaim) -> Result<Option<Instance>> {
        let id = [claim.instance_id().unwrap_or_default().to_owned()];
        Ok(self.target.aws.instances(("instance-id", &id)).await?.pop())
    }

    async fn pods(&self) -> Result<Vec<Pod>> {
        Ok(self.kube.list_in(TEST_POOL, &format!("app={TEST_POOL}")).await?)
    }

    async fn pod_on(&self, claim: &NodeClaim) -> Result<Option<Pod>> {
        let Some(node) = self.now(claim).await?.and_then(|it| it.status.node_name) else { return Ok(None) };
        Ok(self
            .pods()
            .await?
            .into_iter()
            .find(|pod| pod.spec.as_ref().and_then(|it| it.node_name.as_ref()) == Some(&node)))
    }
}
