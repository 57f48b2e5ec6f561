//! `joiner explain`: where one pod goes or why it goes nowhere, or why one node is kept.

mod find;
mod node;
mod report;

use std::io::{self, Write};

use self::report::Report;
use crate::input::InputOptions;
use crate::output::{self, Format};

#[derive(clap::Args)]
// One file for each `-f`, or it would swallow the name.
#[command(mut_arg("files", |files| files.num_args(1)))]
pub(crate) struct Options {
    /// A pod as NAME, NAMESPACE/NAME or pod/NAME, or a node as NAME, node/NAME or nodeclaim/NAME
    ///
    /// The pods of a workload in a file are <name>-0, <name>-1 and so on.
    #[allow(rustdoc::invalid_html_tags, reason = "this is the help text")]
    name: String,
    /// How to print the explanation
    #[arg(short, long, value_name = "FORMAT", value_enum, ignore_case = true, default_value_t)]
    output: Format,
    #[command(flatten)]
    input: InputOptions,
}

pub(crate) fn run(options: &Options, out: &mut impl Write) -> anyhow::Result<()> {
    let mut input = options.input.load()?;
    let pod = find::pod(&input.snapshot, &options.name, options.input.cluster.namespace.as_deref(), &input.namespace);
    if pod.is_err()
        && let Some(node) = find::node(&input.snapshot, &options.name)?
    {
        return Ok(node::explain(&mut input, node, options.output, out)?);
    }
    input.print_notes();
    let id = pod?;
    let report = Report::new(&input, id);
    match options.output {
        Format::Json => output::json(out, &report)?,
        Format::Table => print(out, &report)?,
    }
    Ok(())
}

fn print(out: &mut impl Write, report: &Report) -> io::Result<()> {
    writeln!(out, "{} {}", report.pod, report.message)?;
    writeln!(out, "It requests {}.", report.requests)?;
    if report.node_pools.is_empty() {
        return Ok(());
    }
    writeln!(out)?;
    let rows = report.node_pools.iter().map(|pool| {
        let offer = pool.offer.as_ref().map(|offer| format!("can launch {offer}"));
        [pool.node_pool.clone(), offer.or_else(|| pool.reason.clone()).unwrap_or_default()]
    });
    output::table(out, ["NODEPOOL", "FOR THIS POD"], 2, rows)
}
