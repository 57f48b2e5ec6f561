//! Finds and removes what a run has made.

use std::time::{Duration, Instant};

use anyhow::Result;
use joiner_cluster::{Cluster, ListParams};
use joiner_controllers::interruption::TEST_POOL;
use joiner_core::api::{EC2NodeClass, NodeClaim, NodePool, tags};
use joiner_core::labels;
use k8s_openapi::api::core::v1::Namespace;
use serde_json::{Value, json};

use super::diagnosis::Failure;
use super::objects;
use crate::aws::ec2::Instance;
use crate::stack::{POLL, Target};

const LONGEST: Duration = Duration::from_mins(10);

pub(super) async fn claims(kube: &Cluster) -> Result<Vec<NodeClaim>> {
    let (mut claims, of_pool) =
        (Vec::new(), ListParams::default().labels(&format!("{}={TEST_POOL}", labels::NODE_POOL)));
    kube.visit(of_pool, |claim| claims.push(claim)).await?;
    Ok(claims)
}

pub(super) async fn objects_left(kube: &Cluster) -> Result<Vec<String>> {
    let found = [
        kube.get::<Namespace>(TEST_POOL).await?.map(|_| "namespace"),
        kube.get::<NodePool>(TEST_POOL).await?.map(|_| "NodePool"),
        kube.get::<EC2NodeClass>(TEST_POOL).await?.map(|_| "node class"),
    ];
    let mut left: Vec<_> = found.iter().flatten().map(|kind| format!("the {kind} {TEST_POOL}")).collect();
    left.extend(claims(kube).await?.iter().map(|claim| format!("the NodeClaim {}", claim.name())));
    Ok(left)
}

/// Outlasts errors, since whatever stays costs money.
pub(super) async fn run(kube: &Cluster, target: &Target) -> Result<()> {
    let started = Instant::now();
    loop {
        let cause = match pass(kube, target).await {
            Ok(left) if left.is_empty() => return Ok(()),
            Ok(left) => format!("Still there: {}", left.join(", ")),
            Err(error) => format!("{error:#}"),
        };
        if started.elapsed() > LONGEST {
            return Err(Failure::new(cause, "See `joiner doctor`, and then run `joiner verify --clean-up`.").into());
        }
        tokio::time::sleep(POLL).await;
    }
}

async fn pass(kube: &Cluster, target: &Target) -> Result<Vec<String>> {
    kube.delete_manifest(&objects::job("")).await?;
    let claims = claims(kube).await?;
    for claim in claims.iter().filter(|claim| !claim.is_deleting()) {
        kube.delete_manifest(&json!(claim)).await?;
    }
    // The pool goes last: the nodes of a deleted pool would wait out a pause of the cluster.
    let last = claims.is_empty().then(|| [objects::pool(), objects::class(Value::Null)]);
    for object in last.into_iter().flatten().chain([objects::namespace()]) {
        kube.delete_manifest(&object).await?;
    }
    let mut left = objects_left(kube).await?;
    if left.is_empty() {
        let of_pool = target.aws.instances((&format!("tag:{}", tags::NODE_POOL), &[TEST_POOL.into()])).await?;
        let is_here = |it: &&Instance| it.tag(tags::EKS_CLUSTER_NAME) == Some(&target.cluster);
        left.extend(of_pool.iter().filter(is_here).map(|it| format!("the instance {}", it.instance_id)));
    }
    Ok(left)
}
