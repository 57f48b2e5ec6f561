//! `joiner status`: what Joiner runs and does in a cluster just now.

mod print;
mod report;

use std::io::Write;

use jiff::Timestamp;
use joiner_core::nodeclass;

use self::report::Report;
use crate::cluster::{self, ClusterOptions, if_allowed};
use crate::output::{self, Format};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// How to print the status
    #[arg(short, long, value_name = "FORMAT", value_enum, ignore_case = true, default_value_t)]
    output: Format,
    #[command(flatten)]
    cluster: ClusterOptions,
}

pub(crate) fn run(options: &Options, out: &mut impl Write) -> anyhow::Result<()> {
    let report = options.cluster.connected(async |cluster| {
        let (mut snapshot, unreadable) = cluster.snapshot().await?;
        let mut notes: Vec<_> = unreadable.iter().map(cluster::note_on).collect();
        for class in snapshot.classes.iter().filter(|class| nodeclass::uses_last_resolved(class)) {
            notes.push(format!("EC2NodeClass {} does not resolve, so its last spec that did is in use", class.name()));
        }
        snapshot.controls = if_allowed(cluster.controls().await, "the pause", &mut notes)?;
        let catalog = cluster::catalog(cluster, &snapshot, &mut notes).await?;
        let heartbeats = if_allowed(cluster.heartbeats().await, "the functions' heartbeats", &mut notes)?;
        let lease = cluster::karpenter_lease(cluster, &mut notes).await?;
        if if_allowed(cluster.is_karpenter_leading(&lease).await, "Karpenter's lease", &mut notes)? {
            notes.push("Karpenter holds its lease, so Joiner only observes, whatever its mode".into());
        }
        Ok(Report::new(&snapshot, &catalog, &heartbeats, notes, Timestamp::now()))
    })?;
    report.notes.iter().for_each(|note| eprintln!("note: {note}"));
    match options.output {
        Format::Json => output::json(out, &report)?,
        Format::Table => print::tables(out, &report, Timestamp::now())?,
    }
    Ok(())
}

#[cfg(test)]
mod tests;
