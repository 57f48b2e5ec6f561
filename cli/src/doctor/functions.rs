//! Whether each function sweeps, and how its last sweep ended.

use jiff::Timestamp;
use joiner_cluster::Heartbeat;
use joiner_core::function::Function;
use joiner_core::metrics::is_late;

use super::facts::{Facts, Read, known};
use super::finding::{Finding, Status};

pub(super) fn check(facts: &Facts, now: Timestamp) -> Read<Vec<Finding>> {
    let heartbeats = known(&facts.heartbeats)?;
    if heartbeats.is_empty() {
        return Ok(vec![Finding::problem(
            "No function has swept",
            "Deploy with `joiner install --cluster <cluster>`, and allow a minute. If the stack is there, the functions cannot \
             reach or sign in to the cluster: their logs, /aws/lambda/joiner-<cluster>/*, say which.",
        )]);
    }
    Ok(Function::ALL.into_iter().filter_map(|function| fault(function, heartbeats.get(function.name()), now)).collect())
}

fn fault(function: Function, heartbeat: Option<&Heartbeat>, now: Timestamp) -> Option<Finding> {
    let name = function.name();
    let log = format!("Read its log, /aws/lambda/joiner-<cluster>/{name}");
    let silent = |message: String| {
        let remedy =
            format!("{log}. If that has stopped too, see that its schedule is enabled and it is not throttled.");
        Finding::problem(message, remedy)
    };
    match heartbeat {
        // The stack may have none.
        None if function == Function::Watcher => None,
        None => Some(silent(format!("{name} has never swept"))),
        Some(last) if is_late(last.time, now) => {
            let message = format!("{name} has not swept since {:.0}", last.time);
            Some(match function {
                Function::Watcher => {
                    Finding::warning(message, format!("This is as it should be with Watcher=off. Otherwise: {log}."))
                }
                _ => silent(message),
            })
        }
        Some(last) if last.outcome == "ok" => None,
        Some(last) => {
            let (status, ending) = match last.outcome.as_str() {
                "degraded" => (Status::Warning, "carried on from an error"),
                _ => (Status::Problem, "failed"),
            };
            let message = format!("The last sweep of {name} {ending}: {}", last.error.as_deref().unwrap_or_default());
            Some(Finding::new(status, message, format!("{log}. docs/guides/troubleshooting.md has the common errors.")))
        }
    }
}
