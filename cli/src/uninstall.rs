//! `joiner uninstall`: removes the stack and what the installer made, with or without the nodes. It can be run again.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use joiner_cluster::{Cluster, Object};
use joiner_controllers::install::{self, OptionalRights, manifests};
use joiner_core::api::{CapacityBuffer, ClassKind, EC2NodeClass, NodeClaim, NodeOverlay, NodePool};
use joiner_core::config::Config;
use joiner_core::keys;
use joiner_core::metrics::is_late;
use joiner_core::text::first_few;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use crate::aws::cloudformation::Stack;
use crate::cluster::{self, ClusterOptions};
use crate::consent::Consent;
use crate::output::{counted, say};
use crate::release;
use crate::stack::{POLL, StackOptions, Target};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Delete Joiner's pools and classes first. Each node is drained once its pods have room elsewhere
    #[arg(long, group = "nodes")]
    delete_nodes: bool,
    /// With --delete-nodes: drain nodes whose pods have nowhere to go
    #[arg(long, requires = "delete_nodes")]
    force: bool,
    /// Leave the nodes running, with their pools, classes, claims, CRDs and role
    #[arg(long, group = "nodes")]
    keep_nodes: bool,
    /// Delete only the stack and its bucket, as for a cluster that is gone
    #[arg(long, group = "nodes")]
    stack_only: bool,
    /// How long to wait for the nodes to go
    #[arg(long, value_name = "SECONDS", default_value_t = 3600)]
    timeout: u64,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    stack: StackOptions,
    #[command(flatten)]
    cluster: ClusterOptions,
}

/// The objects that are Joiner's to serve.
struct Served {
    pools: Vec<NodePool>,
    claims: Vec<NodeClaim>,
    classes: Vec<EC2NodeClass>,
}

pub(crate) async fn run(options: &Options) -> Result<()> {
    if options.stack_only {
        let target = options.stack.target().await?;
        let stack = target.find().await?;
        say(format!("This deletes the stack {}, and touches nothing in the cluster.", target.stack));
        options.consent.ask()?;
        return delete_stack(&target, stack.as_ref()).await;
    }
    let kube = options.cluster.connect().await?;
    let (target, _) = options.stack.target_of(&kube).await?;
    let stack = target.find().await?;
    let mut config = cluster::config_of(&kube.published_config().await?.unwrap_or_default(), &mut Vec::new());
    // The stack's word counts. Housekeeping may not have published it, and the other kind's pools are not Joiner's.
    if let Some(stack) = &stack {
        config.serves_own_kind = stack.parameter("NodeClassKind") == ClassKind::JOINER.kind;
        config.leader_election_name = stack.parameter("LeaderElectionName");
    }
    config.class_kind().serve();
    let served = Served::read(&kube).await?;
    if stack.is_none() {
        let is_running = kube.heartbeats().await?.values().any(|it| !is_late(it.time, Timestamp::now()));
        ensure!(
            !is_running,
            "there is no stack {}, yet Joiner has just run here; give --stack, or wait four minutes",
            target.stack
        );
    }
    if options.delete_nodes && !served.is_empty() {
        let acts = stack.as_ref().is_some_and(|it| it.parameter("Mode") == "active");
        let acts = acts && !kube.is_karpenter_leading(&config.leader_election_name).await?;
        ensure!(acts, "Joiner is not active, so the nodes are not its own to delete; give --keep-nodes");
        ensure!(!kube.is_paused().await?, "no node would go while the cluster is paused; run `joiner resume`");
    }
    if let Some(pool) =
        served.pools.iter().find(|it| options.keep_nodes && it.annotation(keys::WARM_INSTANCES).is_some())
    {
        bail!(
            "nothing would remove the warm instances of {}; remove its {}, and wait for them to go. If Joiner is not \
             active, terminate those that its {} lists, and remove that too",
            pool.name(),
            keys::WARM_NODES,
            keys::WARM_INSTANCES
        );
    }
    let chosen = options.delete_nodes || options.keep_nodes || served.is_empty();
    ensure!(chosen, "{} has {}; give --delete-nodes or --keep-nodes", target.cluster, served.describe());
    let fate = if options.keep_nodes { "keeps" } else { "deletes" };
    say(format!("This removes Joiner from {}, and {fate} {}.", target.cluster, served.describe()));
    options.consent.ask()?;

    if !options.keep_nodes {
        if served.is_empty() {
            ensure!(Served::read(&kube).await?.is_empty(), "a pool, class or node has come meanwhile; run this again");
        } else {
            delete_nodes(&kube, options).await?;
        }
        delete_node_role(&target, stack.as_ref()).await?;
    }
    delete_stack(&target, stack.as_ref()).await?;
    if options.keep_nodes && !served.is_empty() {
        release::after_uninstall(&kube).await?;
    }
    if stack.is_some_and(|it| it.parameter("ClusterManifests") == "external") {
        say("The CRDs and RBAC are yours, and were left.");
    } else {
        delete_manifests(&kube, &config).await?;
    }
    say(format!("Joiner is gone from {}.", target.cluster));
    Ok(())
}

impl Served {
    /// An object that cannot be read may be Joiner's, and still have a node.
    async fn read(kube: &Cluster) -> Result<Self> {
        async fn all<K: Object>(kube: &Cluster) -> Result<Vec<K>> {
            let listed = kube.list_if_defined::<K>().await?;
            listed.unreadable.first().map_or(Ok(listed.items), |it| bail!(cluster::note_on(it)))
        }
        let (mut pools, mut claims, classes) =
            tokio::try_join!(all::<NodePool>(kube), all::<NodeClaim>(kube), all(kube))?;
        pools.retain(|pool| pool.spec.template.spec.node_class_ref.is_ec2());
        claims.retain(NodeClaim::is_managed);
        Ok(Self { pools, claims, classes })
    }

    fn is_empty(&self) -> bool {
        self.pools.is_empty() && self.claims.is_empty() && self.classes.is_empty()
    }

    fn describe(&self) -> String {
        let (pools, claims) = (counted(self.pools.len(), "NodePool"), counted(self.claims.len(), "node"));
        let names = first_few(self.pools.iter().map(NodePool::name)).map(|names| format!(" ({names})"));
        format!("{pools}{} with {claims}", names.unwrap_or_default())
    }
}

async fn delete_nodes(kube: &Cluster, options: &Options) -> Result<()> {
    let (started, mut shown) = (Instant::now(), 0);
    loop {
        let served = Served::read(kube).await?;
        if served.is_empty() {
            return Ok(());
        }
        for claim in served.claims.iter().filter(|it| options.force && it.annotation(keys::FORCE_DELETE).is_none()) {
            force_delete(kube, claim).await?;
        }
        // A pool's claims go with it, at the pool's pace.
        let mut due: Vec<_> = served.pools.iter().map(|it| json!(it)).collect();
        due.extend(served.claims.iter().filter(|it| !it.is_owned_by_pool()).map(|it| json!(it)));
        due.extend(served.classes.iter().filter(|_| served.claims.is_empty()).map(|it| json!(it)));
        for object in &due {
            kube.delete_manifest(object).await?;
        }
        if std::mem::replace(&mut shown, served.claims.len()) != shown && shown > 0 {
            say(format!("Waiting for {} to go.", counted(shown, "node")));
        }
        if started.elapsed() > Duration::from_secs(options.timeout) {
            let left = served.claims.iter().map(NodeClaim::name).chain(served.classes.iter().map(EC2NodeClass::name));
            bail!(
                "{} are still there, so Joiner stays. `joiner status` says why; --force drains nodes whose pods have no room",
                first_few(left).unwrap_or_default()
            );
        }
        tokio::time::sleep(POLL).await;
    }
}

/// Lets the claim's node go although its pods have no room.
async fn force_delete(cluster: &Cluster, claim: &NodeClaim) -> Result<()> {
    let forced = |claim: &NodeClaim| {
        let mut claim = claim.clone();
        claim.annotate(keys::FORCE_DELETE, "true");
        claim
    };
    Ok(cluster.edit(claim.name(), forced).await?)
}

/// The role that the stack made outlives it, for the sake of nodes that are kept.
async fn delete_node_role(target: &Target, stack: Option<&Stack>) -> Result<()> {
    let Some(stack) = stack else { return Ok(()) };
    let arn = stack.output("NodeRoleArn");
    let name = arn.rsplit('/').next().unwrap_or_default();
    if name.is_empty() || !stack.parameter("NodeRoleArns").is_empty() {
        say("Your own node roles keep their access entries.");
    } else if target.aws.is_role_in_a_profile(name).await? {
        say(format!("The role {name} is still in an instance profile, so it and its access entry stay."));
    } else {
        target.aws.delete_access_entry(&target.cluster, &arn).await?;
        target.aws.delete_role(name).await?;
    }
    Ok(())
}

async fn delete_stack(target: &Target, stack: Option<&Stack>) -> Result<()> {
    if let Some(stack) = stack {
        say(format!("Deleting the stack {}.", target.stack));
        target.delete(stack).await?;
    }
    target.bucket(None).await?.remove().await.map(drop)
}

async fn delete_manifests(kube: &Cluster, config: &Config) -> Result<()> {
    async fn is_unused<K: Object>(kube: &Cluster) -> Result<Option<String>> {
        let listed = kube.list_if_defined::<K>().await?;
        let is_unused = listed.items.is_empty() && listed.unreadable.is_empty();
        Ok(is_unused.then(|| format!("{}.{}", K::plural(&()), K::group(&()))))
    }
    let mut due: Vec<Value> = manifests::rights(OptionalRights { steering: true, config, surge: true });
    due.extend(manifests::admission_policies());
    // Deleting a CRD deletes its objects, so one goes only if it has none and the installer made it.
    let unused = [
        is_unused::<NodePool>(kube).await?,
        is_unused::<NodeClaim>(kube).await?,
        is_unused::<EC2NodeClass>(kube).await?,
        is_unused::<NodeOverlay>(kube).await?,
        is_unused::<CapacityBuffer>(kube).await?,
    ];
    // Pools that are kept, or another autoscaler's, need the others too. Only Joiner's own kind of class can go alone.
    let is_own_class = |name: &&String| **name == ClassKind::JOINER.crd_name();
    for name in unused.iter().flatten().filter(|name| unused[..3].iter().all(Option::is_some) || is_own_class(name)) {
        let crd: Option<CustomResourceDefinition> = kube.get(name).await?;
        due.extend(crd.filter(install::is_installers).map(|it| json!(it)));
    }
    for object in &due {
        kube.delete_manifest(object).await?;
    }
    // A new installation could not write into a namespace that is still going.
    let (started, namespace) = (Instant::now(), kube.joiner_namespace());
    while kube.get::<Namespace>(namespace).await?.is_some() {
        ensure!(started.elapsed() < Duration::from_mins(2), "the namespace {namespace} is still being deleted");
        tokio::time::sleep(POLL).await;
    }
    Ok(())
}
