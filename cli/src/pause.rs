//! `joiner pause` and `joiner resume`: stop and restart every eviction by choice, while launches go on.

use std::io::Write;

use anyhow::{Result, bail};
use joiner_cluster::{Cluster, Error, Versions};
use joiner_controllers::effect;
use joiner_core::api::NodePool;
use joiner_core::keys::PAUSED;
use joiner_core::snapshot::Controls;

use crate::cluster::ClusterOptions;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// A NodePool. Without one, the whole cluster
    pool: Option<String>,
    #[command(flatten)]
    cluster: ClusterOptions,
}

pub(crate) fn run(options: &Options, pauses: bool, out: &mut impl Write) -> Result<()> {
    let name = options.pool.as_deref().map(|name| name.strip_prefix("nodepool/").unwrap_or(name));
    let Some(still_paused) = options.cluster.connected(async |cluster| set(cluster, name, pauses).await)? else {
        bail!("the cluster has no NodePool {:?}", name.unwrap_or_default());
    };
    let scope = name.map_or("the cluster".into(), |name| format!("NodePool {name}"));
    if pauses {
        writeln!(out, "Paused {scope}: no pod is evicted by choice. Launches and interruptions go on.")?;
    } else {
        writeln!(out, "Resumed {scope}.")?;
        still_paused.iter().try_for_each(|other| writeln!(out, "Still paused: {other}."))?;
    }
    Ok(())
}

/// Returns the other pauses that bear on the same nodes, or `None` if there is no such pool.
async fn set(cluster: &Cluster, name: Option<&str>, pauses: bool) -> Result<Option<Vec<String>>, Error> {
    let Some(name) = name else {
        if pauses {
            return cluster.pause().await.map(|()| Some(Vec::new()));
        }
        cluster.resume().await?;
        let pools = cluster.pools_or_their_metadata().await?;
        let paused = pools.iter().filter(|pool| Controls::default().pauses(Some(pool)));
        return Ok(Some(paused.map(|pool| format!("NodePool {}", pool.name())).collect()));
    };
    let pools: Vec<NodePool> = cluster.pools_or_their_metadata().await?;
    let Some(pool) = pools.iter().find(|pool| pool.name() == name) else { return Ok(None) };
    let mut changed = pool.clone();
    if pauses {
        changed.annotate(PAUSED, "true")
    } else {
        changed.remove_annotation(PAUSED)
    }
    cluster.write(&effect::Write::annotate(pool, &changed), &mut Versions::default()).await?;
    Ok(Some(Vec::from_iter((!pauses && cluster.is_paused().await?).then(|| "the cluster".into()))))
}
