//! `joiner why`: the story of a pod, a workload or a node, also of one that is long gone.

mod story;
mod subject;
mod words;

use std::collections::BTreeSet;
use std::io::{self, Write};

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use joiner_cluster::{Cluster, ListParams};
use joiner_core::journal::{Entry, Kind, NodeRef};
use joiner_core::pod;
use k8s_openapi::api::core::v1::Pod;
use serde::Serialize;

use self::story::{LivePod, Step};
use self::subject::Subject;
use crate::cluster::{block_on, with_advice};
use crate::journal::{Index, Journal, JournalOptions, key_of, parse_since};
use crate::output::{self, Format, on_one_line};

/// A pod's story may begin with that of the pod it replaced.
const LOOK_BACK: SignedDuration = SignedDuration::from_mins(31);

#[derive(clap::Args)]
pub(crate) struct Options {
    /// pod/NAME, deployment/NAME, statefulset/NAME, job/NAME, node/NAME, nodeclaim/NAME or an instance ID
    #[arg(value_name = "OBJECT", value_parser = Subject::parse)]
    subject: Subject,
    /// Leave out what is older, such as 24h or 2027-01-02T03:00
    #[arg(long, value_name = "TIME", value_parser = parse_since)]
    since: Option<Timestamp>,
    /// How to print the story
    #[arg(short, long, value_name = "FORMAT", value_enum, ignore_case = true, default_value_t)]
    output: Format,
    #[command(flatten)]
    journal: JournalOptions,
}

#[derive(Serialize)]
struct Report {
    subject: String,
    steps: Vec<Step>,
    /// What has become of it, where the cluster was read.
    now: Option<String>,
    notes: Vec<String>,
}

pub(crate) fn run(options: &Options, out: &mut impl Write) -> Result<()> {
    let report = block_on(tell(options))?;
    output::notes(&report.notes);
    match options.output {
        Format::Json => output::json(out, &report)?,
        Format::Table => print(out, &report)?,
    }
    Ok(())
}

async fn tell(options: &Options) -> Result<Report> {
    let (mut journal, since) = (options.journal.open().await?, options.since.unwrap_or_default());
    let mut subject = options.subject.clone();
    journal.read(since, &[subject.term()]).await?;
    let default = journal.cluster.as_ref().map_or("default", Cluster::default_namespace);
    subject.resolve(options.journal.cluster.namespace.as_deref(), default, &journal.entries)?;
    let live = match journal.cluster.as_ref().zip(subject.namespace()) {
        Some((cluster, namespace)) => Some(live_pods(cluster, namespace).await?),
        None => None,
    };
    read_related(&mut journal, &subject, live.as_deref().unwrap_or_default(), since).await?;
    journal.check(Timestamp::now()).await?;

    let Journal { mut entries, notes, .. } = journal;
    add_recent_starts(&mut entries, live.as_deref().unwrap_or_default(), since);
    let index = Index::of(entries);
    let (steps, now) = story::tell(&index, &subject, live.as_deref());
    if steps.is_empty() && now.is_none() {
        output::notes(&notes);
        bail!("the journal has nothing on {subject}: it may be older than the journal, or have another name");
    }
    Ok(Report { subject: subject.to_string(), steps, now, notes })
}

async fn live_pods(cluster: &Cluster, namespace: &str) -> Result<Vec<LivePod>> {
    let (mut pods, select) = (Vec::new(), ListParams::default().fields(&format!("metadata.namespace={namespace}")));
    let keep = |pod: Pod| {
        let node = pod.spec.as_ref().and_then(|spec| spec.node_name.clone());
        let phase = pod.status.as_ref().and_then(|status| status.phase.clone()).unwrap_or_default();
        let phase = if pod::is_terminating(&pod) { "Terminating".into() } else { phase };
        pods.push(LivePod { pod: (&pod).into(), node, phase });
    };
    let unreadable = cluster.visit(select, keep).await.map_err(with_advice)?;
    ensure!(unreadable.is_empty(), "a pod in {namespace} cannot be read; --cluster NAME reads the journal alone");
    Ok(pods)
}

/// First the subject's workloads and nodes, then the nodes that those entries name, and last their other names.
async fn read_related(journal: &mut Journal, subject: &Subject, live: &[LivePod], since: Timestamp) -> Result<()> {
    let mut known = BTreeSet::from([subject.term().to_owned()]);
    for _ in 0..3 {
        let mut entries = journal.entries.clone();
        add_recent_starts(&mut entries, live, since);
        let (terms, earliest) = story::related(&Index::of(entries), subject, live);
        let new = Vec::from_iter(terms.difference(&known).map(String::as_str));
        if new.is_empty() {
            break;
        }
        journal.read(earliest.map_or(since, |time| since.max(time - LOOK_BACK)), &new).await?;
        known.extend(terms);
    }
    Ok(())
}

/// A sweep records a start up to a minute later. Until then, or if the pod is evicted first, the pod itself tells it.
fn add_recent_starts(entries: &mut Vec<Entry>, live: &[LivePod], since: Timestamp) {
    let pods_in = |kinds: &'static [Kind]| {
        let entries = entries.iter().filter(move |entry| kinds.contains(&entry.kind));
        entries.flat_map(|entry| entry.pods.iter().map(|pod| (pod, entry.node.clone())))
    };
    let mut known: BTreeSet<_> = pods_in(&[Kind::Started]).map(|(pod, _)| key_of(pod)).collect();
    let running = live.iter().map(|it| (&it.pod, NodeRef { node: it.node.clone(), ..NodeRef::default() }));
    let ended = pods_in(&[Kind::Evicted, Kind::Terminating]);
    let new = ended.chain(running).filter(|(pod, _)| !pod.is_daemon()).filter_map(|(pod, node)| {
        let time = pod.started.filter(|time| *time >= since && known.insert(key_of(pod)))?;
        Some(Entry { time, pods: vec![pod.clone()], ..Entry::new(Kind::Started, node) })
    });
    entries.extend(new.collect_vec());
}

fn print(out: &mut impl Write, report: &Report) -> io::Result<()> {
    writeln!(out, "What happened to {}. Times are {}.\n", on_one_line(&report.subject), output::time_zone())?;
    for step in &report.steps {
        let time = output::local_time(step.time);
        writeln!(out, "{time}  {}", on_one_line(&step.text))?;
        let repeats = (step.count > 1)
            .then(|| format!("{} times, the last at {}.", step.count, output::local_time(step.last_time)));
        for detail in step.details.iter().chain(&repeats) {
            writeln!(out, "{:width$}    {}", "", on_one_line(detail), width = time.len())?;
        }
    }
    match &report.now {
        Some(now) => writeln!(out, "\n{}", on_one_line(now)),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests;
