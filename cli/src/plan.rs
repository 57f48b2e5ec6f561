//! `joiner plan`: the nodes that Joiner would launch for the pods that wait, and those that it would remove.

mod json;
mod savings;
mod table;

use std::io::Write;
use std::time::Instant;

use self::savings::Savings;
use crate::input::InputOptions;
use crate::output::{self, Format};

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    input: InputOptions,
    /// How to print the plan
    #[arg(short, long, value_name = "FORMAT", value_enum, ignore_case = true, default_value_t)]
    output: Format,
}

pub(crate) fn run(options: &Options, out: &mut impl Write) -> anyhow::Result<()> {
    let mut input = options.input.load()?;
    let started = Instant::now();
    let plan = joiner_planner::plan(&input.snapshot, &input.market, &input.settings, input.now);
    let took = started.elapsed();
    let savings = Savings::of(&mut input);
    input.print_notes();
    match options.output {
        Format::Json => output::json(out, &json::Report::new(&input, &plan, savings, took))?,
        Format::Table => {
            table::print(out, &input, &plan)?;
            savings.print(out, input.catalog.prices_are_estimates())?;
        }
    }
    Ok(())
}
