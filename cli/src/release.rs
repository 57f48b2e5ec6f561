//! `joiner release`: undoes what a Joiner that has stopped acting left half done.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use joiner_cluster::{Cluster, Error, Heartbeat, ListParams, Versions};
use joiner_controllers::release::{self, Leftover, Undo};
use joiner_core::api::NodeClaim;
use joiner_core::function::Function;
use joiner_core::keys::CLAIM_UID_TAG;
use joiner_core::metrics::is_late;
use joiner_core::snapshot::{NodeRecord, Snapshot};
use k8s_openapi::api::core::v1::Node;
use serde::Serialize;

use crate::cluster::{self, ClusterOptions};
use crate::output::{self, Format, counted};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Only show what would be undone
    #[arg(long)]
    dry_run: bool,
    /// How to print the changes
    #[arg(short, long, value_name = "FORMAT", value_enum, ignore_case = true, default_value_t)]
    output: Format,
    #[command(flatten)]
    cluster: ClusterOptions,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    dry_run: bool,
    changes: Vec<Change>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Change {
    object: String,
    action: &'static str,
    error: Option<String>,
}

pub(crate) fn run(options: &Options, out: &mut impl Write) -> Result<()> {
    let report = options.cluster.connected(async |cluster| {
        let acting = acting(&cluster.heartbeats().await?, Timestamp::now());
        if acting.is_empty() { release(cluster, options.dry_run).await.map(Ok) } else { Ok(Err(acting)) }
    })?;
    let report = match report {
        Ok(report) => report,
        Err(acting) => bail!(
            "Joiner is active ({}), and finishes its own work. Run `joiner mode observe --cluster <cluster>`, and try \
             again in three minutes, when its last invocations have ended",
            acting.join(", ")
        ),
    };
    output::notes(&report.notes);
    match options.output {
        Format::Json => output::json(out, &report)?,
        Format::Table => print(out, &report)?,
    }
    out.flush()?;
    let failures = report.changes.iter().filter(|change| change.error.is_some()).count();
    ensure!(failures == 0, "{} failed; the command can safely be run again", counted(failures, "change"));
    Ok(())
}

/// The functions that write to the cluster and have lately swept in any mode but `observe`.
pub(crate) fn acting(heartbeats: &BTreeMap<String, Heartbeat>, now: Timestamp) -> Vec<&'static str> {
    let writers = Function::ALL.into_iter().filter(|function| *function != Function::Watcher).map(Function::name);
    writers
        .filter(|name| heartbeats.get(*name).is_some_and(|it| it.mode != "observe" && !is_late(it.time, now)))
        .collect()
}

/// Reads only what [`release::leftovers`] needs, which is much less than a plan does.
pub(crate) async fn read(cluster: &Cluster, notes: &mut Vec<String>) -> Result<Snapshot, Error> {
    let mut snapshot = Snapshot::default();
    cluster.add_unbound_pods(&mut snapshot).await?;
    let (pools, classes, claims) = tokio::try_join!(cluster.list(), cluster.list(), cluster.list())?;
    let add = |node: Node| match NodeRecord::try_from(&node) {
        Ok(record) => snapshot.nodes.push(record),
        Err(error) => notes.push(format!("cannot read Node {}: {error}", node.metadata.name.unwrap_or_default())),
    };
    let nodes = cluster.visit(ListParams::default(), add).await?;
    notes.extend(
        [pools.unreadable, classes.unreadable, claims.unreadable, nodes].iter().flatten().map(cluster::note_on),
    );
    (snapshot.pools, snapshot.classes, snapshot.claims) = (pools.items, classes.items, claims.items);
    Ok(snapshot)
}

/// For nodes that outlive the stack.
pub(crate) async fn after_uninstall(cluster: &Cluster) -> anyhow::Result<()> {
    let report = release(cluster, false).await?;
    output::notes(&report.notes);
    for Change { object, action, error } in report.changes {
        if let Some(error) = error {
            anyhow::bail!("cannot {action} ({object}): {error}; run `joiner release`");
        }
    }
    Ok(())
}

async fn release(cluster: &Cluster, dry_run: bool) -> Result<Report, Error> {
    let mut report = Report { dry_run, ..Report::default() };
    let snapshot = read(cluster, &mut report.notes).await?;
    // Read the lease after the objects, so that a taint which Karpenter has just placed is never taken for a stray one.
    let lease = cluster::karpenter_lease(cluster, &mut report.notes).await?;
    let is_karpenter_leading = cluster.is_karpenter_leading(&lease).await?;
    for Leftover { object, action, undo, .. } in release::leftovers(&snapshot, is_karpenter_leading) {
        if let Undo::DeleteClaim { uid, .. } = &undo {
            report.notes.push(format!(
                "{object} may have an instance, tagged {CLAIM_UID_TAG}={uid}. Karpenter or an active Joiner ends it; \
                 with neither, end it yourself"
            ));
        }
        let outcome = if dry_run { Ok(()) } else { take(cluster, undo).await };
        let error = outcome.err().filter(|error| !error.is_not_found());
        report.changes.push(Change { object, action, error: error.map(|it| format!("{:#}", anyhow::Error::new(it))) });
    }
    let leaving = snapshot.claims.iter().filter(|claim| claim.is_managed() && claim.is_deleting()).count();
    if leaving > 0 {
        let claims = counted(leaving, "NodeClaim");
        report.notes.push(format!("Karpenter or an active Joiner has to finish the deletion of {claims}"));
    }
    Ok(report)
}

async fn take(cluster: &Cluster, undo: Undo) -> Result<(), Error> {
    let writes = match undo {
        Undo::EditNode(name, edit) => {
            return cluster.edit(&name, |node| release::released_node(node, edit, cluster.now())).await;
        }
        Undo::EndMove { claim, clears_reason } => {
            cluster.get::<NodeClaim>(&claim).await?.iter().flat_map(|it| release::end_move(it, clears_reason)).collect()
        }
        Undo::DeleteClaim { write, .. } | Undo::Stamp(write) => vec![write],
    };
    let mut versions = Versions::default();
    for write in writes {
        cluster.write(&write, &mut versions).await?;
    }
    Ok(())
}

fn print(out: &mut impl Write, report: &Report) -> std::io::Result<()> {
    if report.changes.is_empty() {
        return writeln!(out, "Joiner has left nothing to undo.");
    }
    let row = |change: &Change| {
        let result = change.error.as_deref().unwrap_or(if report.dry_run { "dry run" } else { "done" });
        [change.object.clone(), change.action.into(), result.into()]
    };
    output::table(out, ["OBJECT", "ACTION", "RESULT"], 3, report.changes.iter().map(row))
}
