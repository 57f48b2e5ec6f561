//! Prints what one failure would take down.

use std::collections::BTreeSet;
use std::io::{self, Write};

use itertools::Itertools;
use joiner_planner::Exposure;

use crate::output::{counted, on_one_line};

const MAX_NAMED: usize = 5;

pub(crate) fn print(out: &mut impl Write, exposure: &Exposure) -> io::Result<()> {
    for (kind, loss) in [("node", &exposure.worst_node), ("zone", &exposure.worst_zone)] {
        let Some(loss) = loss else { continue };
        let (name, all) = (on_one_line(&loss.name), counted(exposure.replicas, "replica"));
        let whole = counted(loss.workloads, "whole workload");
        writeln!(out, "The worst {kind} to lose is {name}: {} of {all}, and {whole}.", loss.replicas)?;
    }
    let in_one_zone: BTreeSet<_> = exposure.in_one_zone.difference(&exposure.on_one_node).cloned().collect();
    for (place, workloads) in [("on one node", &exposure.on_one_node), ("in one zone", &in_one_zone)] {
        if !workloads.is_empty() {
            let more = workloads.len().saturating_sub(MAX_NAMED);
            let more = if more > 0 { format!(" and {more} more") } else { String::new() };
            writeln!(
                out,
                "All replicas {place}: {}{more}.",
                on_one_line(&workloads.iter().take(MAX_NAMED).join(", "))
            )?;
        }
    }
    Ok(())
}
