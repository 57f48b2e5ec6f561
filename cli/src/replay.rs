//! `joiner replay`: runs the real functions on a dump, and prints what each would do next. It calls no server.

mod api_server;
mod no_aws;
mod report;

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result};
use joiner_cluster::{Clock, Cluster};
use joiner_core::launch::ClusterDetails;
use joiner_runtime::{Connection, Function, Process, Settings};

use self::no_aws::NoAws;
use self::report::Report;
use crate::dump::Dump;
use crate::files::read_text;
use crate::output::{self, Format};

const MAX_DUMP_MIB: usize = 1024;

/// Housekeeping decides from AWS's answers, which a dump lacks, and the watcher only wakes the others.
const FUNCTIONS: [Function; 5] =
    [Function::Provisioner, Function::Lifecycle, Function::Interruption, Function::Disruption, Function::Termination];

#[derive(clap::Args)]
pub(crate) struct Options {
    /// What `joiner dump` wrote, or - for standard input
    file: PathBuf,
    /// How to print it
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t, ignore_case = true)]
    output: Format,
}

pub(crate) fn run(options: &Options, out: &mut impl Write) -> Result<()> {
    let reading = || format!("reading the dump {}", options.file.display());
    let dump = read(&options.file).with_context(reading)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let report = runtime.block_on(replay(dump)).with_context(reading)?;
    match options.output {
        Format::Table => report.print(out)?,
        Format::Json => output::json(out, &report)?,
    }
    Ok(())
}

fn read(path: &Path) -> Result<Dump> {
    Dump::parse(&match path == Path::new("-") {
        true => read_text(io::stdin().lock(), MAX_DUMP_MIB)?,
        false => read_text(File::open(path)?, MAX_DUMP_MIB)?,
    })
}

async fn replay(Dump { time, namespace, items }: Dump) -> Result<Report> {
    let clock = Clock::new(move || time);
    let cluster = Cluster::with_client(api_server::client(items)?, &namespace, clock.clone());
    let settings = Settings::for_dry_run(&cluster.published_config().await?.unwrap_or_default())?;
    let mut report = Report::new(time);
    for function in FUNCTIONS {
        let connection =
            Connection { cluster: cluster.clone(), cloud: Rc::new(NoAws), details: ClusterDetails::typical() };
        report.add(function, Process::new(function, settings.clone(), clock.clone()).dry_run(connection).await);
    }
    Ok(report)
}
