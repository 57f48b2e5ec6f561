//! Finds a cluster's journal, and reads it.

mod index;
mod since;
mod successors;

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use anyhow::{Context, Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use joiner_cluster::Cluster;
use joiner_core::journal::{self, Entry, Kind, Progress};

use crate::aws::{Aws, AwsOptions, unless};
use crate::cluster::{ClusterOptions, with_advice};

pub(crate) use self::index::{Index, NodeId, PodKey, key_of};
pub(crate) use self::since::parse_since;
pub(crate) use self::successors::Successors;

/// `FilterLogEvents` takes a pattern of 1,024 characters, in which each term has four more than its own.
const MAX_PATTERN: usize = 1024;
/// The reason of a launch and the pods of a removal are in earlier entries.
const LOOK_BACK: SignedDuration = SignedDuration::from_hours(6);
/// An active Joiner records the bill four times an hour.
pub(crate) const SILENT_AFTER: SignedDuration = SignedDuration::from_mins(20);

#[derive(clap::Args)]
#[command(next_help_heading = "Journal")]
pub(crate) struct JournalOptions {
    /// Read the journal of this EKS cluster from AWS alone, as when the cluster is down
    #[arg(long = "cluster", value_name = "NAME", conflicts_with_all = ["context", "kubeconfig"])]
    cluster_name: Option<String>,
    #[command(flatten)]
    aws: AwsOptions,
    #[command(flatten)]
    pub cluster: ClusterOptions,
}

pub(crate) struct Journal {
    aws: Aws,
    group: String,
    pub cluster_name: String,
    /// `None` with `--cluster`.
    pub cluster: Option<Cluster>,
    pub entries: Vec<Entry>,
    pub notes: Vec<String>,
    /// A write that got no answer is repeated, and two searches can find one entry.
    seen: (RandomState, HashSet<u64>),
    unreadable: usize,
}

impl JournalOptions {
    pub(crate) fn reads_the_cluster(&self) -> bool {
        self.cluster_name.is_none()
    }

    /// Every entry since then, and the earlier ones that explain them.
    pub(crate) async fn read_all(&self, since: Timestamp) -> Result<Journal> {
        let mut journal = self.open().await?;
        journal.read(since - LOOK_BACK, &[]).await?;
        journal.check(Timestamp::now()).await?;
        Ok(journal)
    }

    pub(crate) async fn open(&self) -> Result<Journal> {
        let (aws, group, cluster_name, cluster) = match &self.cluster_name {
            Some(name) => (self.aws.connect().await?, journal::log_group(name), name.clone(), None),
            None => {
                let cluster = self.cluster.connect().await?;
                let progress = cluster.load::<Progress>().await.map_err(with_advice)?.unwrap_or_default();
                let ["arn", partition, "eks", region, account, name] =
                    Vec::from_iter(progress.cluster_arn.split(':'))[..]
                else {
                    bail!(
                        "Joiner keeps no journal of this cluster: it has yet to sweep, or the stack's Journal is off. \
                         --cluster NAME reads an earlier one"
                    );
                };
                let name = name.trim_start_matches("cluster/");
                // By its ARN, so that another account's credentials fail and do not find a cluster of the same name.
                let group = format!("arn:{partition}:logs:{region}:{account}:log-group:{}", journal::log_group(name));
                (self.aws.connect_in(region).await?, group, name.to_owned(), Some(cluster))
            }
        };
        let (entries, notes, seen, unreadable) = Default::default();
        Ok(Journal { aws, group, cluster_name, cluster, entries, notes, seen, unreadable })
    }
}

impl Journal {
    /// Adds the entries since then that have one of the terms, and maybe others. No terms ask for all.
    pub(crate) async fn read(&mut self, since: Timestamp, terms: &[&str]) -> Result<()> {
        let is_plain = |term: &&str| term.chars().all(|it| it.is_ascii_graphic() && !"\"\\".contains(it));
        let fits = terms.iter().map(|term| term.len() + 4).sum::<usize>() <= MAX_PATTERN && terms.iter().all(is_plain);
        let Self { aws, group, entries, seen: (hasher, seen), unreadable, .. } = self;
        let keep = |text: &str| match serde_json::from_str::<Entry>(text) {
            _ if !seen.insert(hasher.hash_one(text)) => {}
            Ok(entry) if entry.kind != Kind::Unknown => entries.push(entry),
            _ => *unreadable += 1,
        };
        let read = aws.filter_log_events(group, since, if fits { terms } else { &[] }, keep).await;
        let found =
            unless("ResourceNotFound", read).context("reading the journal, which takes logs:FilterLogEvents")?;
        ensure!(found.is_some(), "there is no log group {group} in {}; see --region and --profile", aws.region);
        Ok(())
    }

    /// Adds notes on what the entries that were read may lack.
    pub(crate) async fn check(&mut self, now: Timestamp) -> Result<()> {
        let since = now - SILENT_AFTER;
        let is_alive = |entries: &[Entry]| entries.iter().any(|entry| entry.time >= since);
        if !is_alive(&self.entries) {
            self.read(since, &["bill"]).await?;
        }
        if !is_alive(&self.entries) {
            let silence = format!("the journal has no entry from the last {SILENT_AFTER:#}");
            self.notes.push(format!("{silence}, so Joiner is not running or cannot write it; see `joiner status`"));
        }
        if self.unreadable > 0 {
            self.notes.push(format!("{} entries cannot be read; they may be a later release's", self.unreadable));
        }
        Ok(())
    }
}
