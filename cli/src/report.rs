//! `joiner report`: one HTML page on the bill, the saving that is left, evictions, waits and nodes.

mod bill;
mod blockers;
mod chart;
mod observer;
mod page;
mod pods;

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;
use joiner_core::manifest::Manifests;

use self::blockers::Gap;
use crate::cluster::block_on;
use crate::input::Input;
use crate::journal::{Index, JournalOptions, parse_since};
use crate::prices::PriceOptions;
use crate::settings::SettingOptions;
use crate::{output, status};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// How far back to go, such as 24h, 30d or 2027-01-02
    #[arg(long, value_name = "TIME", value_parser = parse_since, default_value = "7d")]
    since: Timestamp,
    /// Where to write the page, or - for standard output
    #[arg(long, short = 'o', alias = "output", value_name = "FILE", default_value = "joiner-report.html")]
    file: PathBuf,
    #[command(flatten)]
    prices: PriceOptions,
    #[command(flatten)]
    settings: SettingOptions,
    #[command(flatten)]
    journal: JournalOptions,
}

/// All that the page shows.
struct Report {
    cluster: String,
    since: Timestamp,
    now: Timestamp,
    index: Index,
    /// `None` where the cluster was not read.
    present: Option<(status::Report, Gap)>,
    notes: Vec<String>,
}

pub(crate) fn run(options: &Options, out: &mut impl Write) -> Result<()> {
    let past = block_on(async {
        let journal = options.journal.read_all(options.since).await?;
        Ok((journal.cluster_name, journal.entries, journal.notes))
    });
    // The cluster as it is now is worth a page by itself.
    let (cluster, entries, mut notes) = match past {
        Err(error) if options.journal.reads_the_cluster() => {
            ("the cluster".into(), Vec::new(), vec![format!("the page has nothing on the past: {error:#}")])
        }
        past => past?,
    };
    let present = options.journal.reads_the_cluster().then(|| present(options, &mut notes)).transpose()?;
    output::notes(&notes);
    let report =
        Report { cluster, since: options.since, now: Timestamp::now(), index: Index::of(entries), present, notes };
    let page = page::of(&report).into_string();
    if options.file == Path::new("-") {
        return Ok(out.write_all(page.as_bytes())?);
    }
    fs::write(&options.file, page).with_context(|| format!("writing {}", options.file.display()))?;
    Ok(writeln!(out, "Wrote {}.", options.file.display())?)
}

fn present(options: &Options, notes: &mut Vec<String>) -> Result<(status::Report, Gap)> {
    let live = options.journal.cluster.read(&options.settings, &[])?;
    let input = Input::new(
        Manifests::default(),
        Some(live),
        &options.prices,
        &options.settings,
        String::new(),
        Timestamp::now(),
    )?;
    notes.extend_from_slice(&input.notes);
    let status = status::Report::new(&input.snapshot, &input.catalog, &BTreeMap::new(), Vec::new(), input.now);
    let gap = Gap::of(&input, &status);
    Ok((status, gap))
}

#[cfg(test)]
mod tests;
