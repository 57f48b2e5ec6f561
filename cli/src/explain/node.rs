//! Why a node is kept, or by which move it goes. Fields may be added to the JSON, and none may change.

use std::io::{self, Write};

use joiner_controllers::disruption::obstacles::Obstacle;
use joiner_controllers::disruption::{self, Assessment, Cause};
use joiner_core::reason::Reason;
use serde::Serialize;

use crate::input::Input;
use crate::moves::{self, Move};
use crate::output::{self, Format, counted, on_one_line};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'a> {
    node: &'a str,
    state: &'static str,
    cause: Option<Cause>,
    /// The gate's row.
    reason: Option<Reason>,
    message: String,
    /// Everything that keeps it.
    causes: Vec<Obstacle>,
    #[serde(rename = "move")]
    move_: Option<Move>,
    prices_are_estimates: bool,
    notes: &'a [String],
}

pub(super) fn explain(input: &mut Input, node: String, format: Format, out: &mut impl Write) -> io::Result<()> {
    moves::assume_claims(input);
    output::notes(&input.notes);
    let report = Report::new(input, &node, &moves::decide(input));
    if let Format::Json = format {
        return output::json(out, &report);
    }
    writeln!(out, "{node} {}. {}.", report.state, on_one_line(&report.message))?;
    for (at, obstacle) in report.causes.iter().enumerate() {
        if at > 0 {
            writeln!(out, "Also: {}.", on_one_line(&obstacle.message))?;
        }
        obstacle.remedy.map_or(Ok(()), |remedy| writeln!(out, "  To change that: {remedy}."))?;
    }
    if let Some(reason) = report.reason.filter(|reason| report.move_.is_none() && !reason.is_consolidation()) {
        writeln!(out, "The gate's row for it is {}.", reason.as_str())?;
    }
    if report.prices_are_estimates && (report.move_.is_some() || report.cause == Some(Cause::NoSaving)) {
        writeln!(out, "Prices are estimates: give real ones with --prices.")?;
    }
    Ok(())
}

impl<'a> Report<'a> {
    fn new(input: &'a Input, node: &'a str, decision: &Assessment) -> Self {
        let job = decision.steps.iter().find(|job| job.nodes.iter().any(|name| name == node));
        let unclaimed = input.snapshot.nodes.iter().find(|it| it.name == node).and_then(disruption::unclaimed);
        let move_ = job.and_then(Move::of);
        let blocked = decision.blocked.get(node).or(unclaimed.as_ref().filter(|_| job.is_none()));
        let causes = blocked.map(|first| moves::obstacles_of(input, node, first)).unwrap_or_default();
        // Where the pods' own rules are why no node is cheaper, those take the place of that cause.
        let finer = causes.first().filter(|it| blocked.is_some_and(|first| first.cause != it.cause));
        let message = match (&move_, blocked, job) {
            (Some(each), _, _) => describe(each),
            (None, Some(blocked), _) => finer.map_or(&blocked.message, |it| &it.message).clone(),
            (None, None, Some(job)) => {
                job.events.first().map_or("It has a stray taint to lose", |it| &it.message).into()
            }
            (None, None, None) => "It has no NodeClaim of Joiner's, so Joiner never removes it".into(),
        };
        Self {
            node,
            state: if move_.is_some() { "goes" } else { "stays" },
            cause: blocked.map(|blocked| blocked.cause),
            reason: blocked.and_then(|blocked| blocked.reason).or(move_.as_ref().map(|each| each.reason)),
            message,
            causes,
            move_,
            prices_are_estimates: input.catalog.prices_are_estimates(),
            notes: &input.notes,
        }
    }
}

fn describe(each: &Move) -> String {
    let mut text = format!("The next move ({}) removes {}", each.reason.as_str(), each.nodes.join(", "));
    text += &format!(" and evicts {}", counted(each.pods, "pod"));
    if !each.replacements.is_empty() {
        text += &format!(", after launching {}", each.new_nodes());
    }
    if each.saving_per_hour > 0.0 {
        text += &format!(". That saves ${:.4} an hour", each.saving_per_hour);
    }
    text
}
