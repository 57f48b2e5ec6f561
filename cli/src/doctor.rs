//! `joiner doctor`: what is wrong with Joiner in a cluster, and how to mend it. `facts` reads; the checks are pure.

mod crds;
mod facts;
mod finding;
mod functions;
mod handover;
mod helm;
mod prices;
mod rbac;
mod readiness;

use std::io::{self, Write};

use indexmap::IndexSet;
use jiff::Timestamp;
use serde::Serialize;

use self::facts::{Facts, Read};
use self::finding::{Finding, Status};
use crate::cluster::ClusterOptions;
use crate::output::{self, Format, counted, on_one_line};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// How to print the findings
    #[arg(short, long, value_name = "FORMAT", value_enum, ignore_case = true, default_value_t)]
    output: Format,
    #[command(flatten)]
    cluster: ClusterOptions,
}

type Check = fn(&Facts, Timestamp) -> Read<Vec<Finding>>;

/// Each check with its name, and what to say when it finds nothing.
const CHECKS: [(&str, Check, &str); 11] = [
    ("crds", crds::check, "The CRDs serve v1, with every field that Joiner writes"),
    ("helm", helm::check, "No Helm release would delete the CRDs"),
    ("rbac", rbac::check, "The roles and bindings are as shipped"),
    ("functions", functions::check, "Every function has swept lately, without an error"),
    ("karpenter", handover::check_controllers, "Joiner is active, and Karpenter is not"),
    ("clusterAutoscaler", handover::check_cluster_autoscaler, "No Cluster Autoscaler adds nodes for the same pods"),
    ("nodeClasses", readiness::check_classes, "Every node class is ready"),
    ("nodePools", readiness::check_pools, "Every NodePool is ready"),
    ("prices", prices::check, "The catalog and its prices are fresh"),
    ("heldNodes", handover::check_holds, "Nothing is left held"),
    ("drift", handover::check_drift, "No node would drift for the move to Joiner"),
];

#[derive(Serialize)]
struct Report {
    healthy: bool,
    findings: Vec<Row>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Row {
    check: &'static str,
    #[serde(flatten)]
    finding: Finding,
}

/// Returns whether no check found a problem.
pub(crate) fn run(options: &Options, out: &mut impl Write) -> anyhow::Result<bool> {
    let facts = options.cluster.connected(Facts::read)?;
    let findings = examine(&facts, Timestamp::now());
    let healthy = findings.iter().all(|row| row.finding.status != Status::Problem);
    let report = Report { healthy, findings, notes: facts.notes };
    output::notes(&report.notes);
    match options.output {
        Format::Json => output::json(out, &report)?,
        Format::Table => print(out, &report.findings)?,
    }
    Ok(healthy)
}

fn examine(facts: &Facts, now: Timestamp) -> Vec<Row> {
    let rows = CHECKS.into_iter().flat_map(|(name, check, all_well)| {
        let findings = match check(facts, now) {
            Ok(findings) if findings.is_empty() => vec![Finding::ok(all_well)],
            Ok(findings) => findings,
            Err(unread) => vec![Finding::new(Status::Unknown, unread.message, unread.remedy)],
        };
        findings.into_iter().map(move |finding| Row { check: name, finding })
    });
    rows.collect()
}

fn print(out: &mut impl Write, rows: &[Row]) -> io::Result<()> {
    let mut remedies = IndexSet::new();
    let cells = rows.iter().map(|Row { check, finding }| {
        let mut message = on_one_line(&finding.message);
        if let Some(remedy) = &finding.remedy {
            message = format!("{message} [{}]", remedies.insert_full(remedy).0 + 1);
        }
        [finding.status.to_string(), (*check).into(), message]
    });
    output::table(out, ["STATUS", "CHECK", "FINDING"], 3, cells)?;
    for (at, remedy) in remedies.iter().enumerate() {
        write!(out, "\n[{}] {}\n", at + 1, on_one_line(remedy))?;
    }
    let count = |status| rows.iter().filter(|row| row.finding.status == status).count();
    let (problems, warnings) = (counted(count(Status::Problem), "problem"), counted(count(Status::Warning), "warning"));
    writeln!(out, "\n{problems}, {warnings}, {} unknown.", count(Status::Unknown))
}

#[cfg(test)]
mod tests;
