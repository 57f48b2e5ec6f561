//! `joiner status --watch`: one screen, drawn again every two seconds.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use jiff::Timestamp;
use joiner_cluster::{Cluster, ObjectCache};
use joiner_core::text::first_few;
use terminal_size::{Height, Width, terminal_size};

use super::report::{Machine, Report};
use super::{age, or_dash};
use crate::cluster::with_advice;
use crate::output::{self, Format, HOURS_A_MONTH, counted, on_one_line};

const EVERY: Duration = Duration::from_secs(2);
const BAR_WIDTH: usize = 10;
const MAX_MOVES: usize = 5;
/// Terminal codes: to the top left corner; clear the rest of the line; clear the rest of the screen.
const HOME: &str = "\x1b[H";
const END_LINE: &str = "\x1b[K";
const END_SCREEN: &str = "\x1b[J";

/// Runs until it is interrupted. A read that fails after the first is shown, and tried again.
pub(super) async fn run(cluster: &Cluster, format: Format, out: &mut impl Write) -> Result<()> {
    let mut cache = ObjectCache::default();
    let (mut report, mut read_at) = (super::read(cluster, &mut cache).await.map_err(with_advice)?, Timestamp::now());
    let mut failure = None;
    loop {
        let warning = failure.take().map(|error| format!("As of {}: {error:#}", output::local_time(read_at)));
        match (format, terminal_size().filter(|_| io::stdout().is_terminal())) {
            (Format::Json, _) if warning.is_some() => output::notes(warning.as_slice()),
            (Format::Json, _) => writeln!(out, "{}", serde_json::to_string(&report)?)?,
            (Format::Table, None) => writeln!(out, "{}\n", screen(&report, warning, usize::MAX, read_at)?.join("\n"))?,
            (Format::Table, Some((Width(width), Height(height)))) => {
                let lines = screen(&report, warning, height.into(), read_at)?;
                let mut lines =
                    lines.iter().map(|line| String::from_iter(line.chars().take(usize::from(width).saturating_sub(1))));
                write!(out, "{HOME}{}{END_SCREEN}", lines.join(&format!("{END_LINE}\n")))?;
            }
        }
        out.flush()?;
        tokio::time::sleep(EVERY).await;
        match super::read(cluster, &mut cache).await {
            Ok(next) => (report, read_at) = (next, Timestamp::now()),
            Err(error) => failure = Some(with_advice(error)),
        }
    }
}

/// At most `height` lines. Where not all nodes fit, those that are changing and the emptiest come first.
pub(super) fn screen(
    report: &Report,
    warning: Option<String>,
    height: usize,
    now: Timestamp,
) -> io::Result<Vec<String>> {
    let mut lines = summary(report, now);
    lines.extend(warning.into_iter().chain(report.notes.iter().map(|note| format!("note: {note}"))));
    lines.iter_mut().for_each(|line| *line = on_one_line(line));
    lines.push(String::new());

    let fill = |node: &Machine| node.cpu_share.unwrap_or_default().max(node.memory_share.unwrap_or_default());
    let nodes = report.nodes.iter().sorted_by(|a, b| {
        (a.shown_state() == "Ready").cmp(&(b.shown_state() == "Ready")).then(fill(a).total_cmp(&fill(b)))
    });
    let room = height.saturating_sub(lines.len() + 2);
    let header = ["NODE", "NODEPOOL", "TYPE", "CAPACITY", "STATE", "CPU", "MEMORY", "PODS", "AGE", "$/HOUR"];
    let mut table = Vec::new();
    output::table(&mut table, header, 7, nodes.take(room).map(|node| row(node, now)))?;
    lines.extend(String::from_utf8_lossy(&table).lines().map(Into::into));
    lines.extend((report.nodes.len() > room).then(|| format!("and {} more", report.nodes.len() - room)));
    lines.truncate(height);
    Ok(lines)
}

fn summary(report: &Report, now: Timestamp) -> Vec<String> {
    let (price, estimated) =
        (report.total_price_per_hour, if report.prices_are_estimates { " (estimated)" } else { "" });
    let pods = counted(report.nodes.iter().map(|node| node.pods).sum(), "pod");
    let oldest = report.pending_pods.iter().filter_map(|pod| pod.created).min();
    let pending = first_few(report.pending_pods.iter().map(|pod| &pod.pod));
    let mut lines = vec![
        format!(
            "{}  {} with {pods}: ${price:.4} an hour in all, ${:.2} a month{estimated}",
            output::local_time(now),
            counted(report.nodes.len(), "node"),
            price * HOURS_A_MONTH
        ),
        format!("Requested: CPU {}  memory {}", bar(report.cpu_share), bar(report.memory_share)),
        match pending {
            Some(names) => format!(
                "Pending: {}, the oldest for {}: {names}",
                counted(report.pending_pods.len(), "pod"),
                age(oldest, now)
            ),
            None => "Pending: no pod".into(),
        },
    ];
    lines.extend(report.moves.iter().take(MAX_MOVES).map(|it| {
        let nodes = first_few(&it.nodes).unwrap_or_default();
        format!(
            "Move: {} for {}, {}, saves ${:.4} an hour: {nodes}",
            it.stage,
            age(Some(it.since), now),
            it.reason.as_str(),
            it.saving_per_hour
        )
    }));
    lines
        .extend((report.moves.len() > MAX_MOVES).then(|| format!("and {} more moves", report.moves.len() - MAX_MOVES)));
    lines.extend(report.rolls.iter().map(super::roll_line));
    lines.extend(report.paused.then(|| "The cluster is paused.".into()));
    let late = first_few(report.functions.iter().filter(|sweep| sweep.late).map(|sweep| sweep.name));
    lines.extend(late.map(|names| format!("These functions have not swept lately: {names}")));
    lines
}

fn row(node: &Machine, now: Timestamp) -> [String; 10] {
    [
        or_dash(node.node.as_ref().or(node.node_claim.as_ref())),
        or_dash(node.node_pool.as_ref()),
        or_dash(node.instance_type.as_ref()),
        or_dash(node.capacity_type.as_ref()),
        node.shown_state().into(),
        bar(node.cpu_share),
        bar(node.memory_share),
        node.pods.to_string(),
        age(node.created, now),
        or_dash(node.price_per_hour.map(|price| format!("{price:.4}"))),
    ]
}

fn bar(share: Option<f64>) -> String {
    or_dash(share.map(|share| {
        let full = ((share * BAR_WIDTH as f64).round() as usize).min(BAR_WIDTH);
        format!("{}{} {:>3.0}%", "█".repeat(full), "░".repeat(BAR_WIDTH - full), share * 100.0)
    }))
}
