//! What a replay prints.

use std::io::{self, Write};

use itertools::Itertools;
use jiff::Timestamp;
use joiner_controllers::effect::{Job, Level, Reports};
use joiner_core::api::Event;
use joiner_runtime::{DryRun, Function};
use serde::Serialize;
use serde_json::Value;

use super::no_aws::NO_ANSWER;
use crate::output::on_one_line;

#[derive(Serialize)]
pub(super) struct Report {
    time: Timestamp,
    controllers: Vec<Controller>,
}

#[derive(Serialize)]
struct Controller {
    name: &'static str,
    jobs: Vec<JobReport>,
    events: Vec<EventReport>,
    warnings: Vec<String>,
    errors: Vec<String>,
}

#[derive(Serialize)]
struct JobReport {
    summary: Option<String>,
    subject: Value,
    effects: Vec<EffectReport>,
}

#[derive(Serialize)]
struct EffectReport {
    action: &'static str,
    objects: Vec<String>,
    reason: String,
    /// Of an update.
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<Value>,
}

#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
struct EventReport {
    object: String,
    reason: String,
    message: String,
}

impl Report {
    pub(super) fn new(time: Timestamp) -> Self {
        Self { time, controllers: Vec::new() }
    }

    pub(super) fn add(&mut self, function: Function, DryRun { decision, mut errors }: DryRun) {
        errors.retain(|error| !error.contains(NO_ANSWER));
        let reports: Vec<&Reports> =
            decision.jobs.iter().map(|job| &job.on_success).chain([&decision.reports]).collect();
        let events = reports.iter().flat_map(|it| it.events.iter().chain(&it.reminders));
        let events = events.map(EventReport::of).sorted().dedup().collect();
        let warnings = reports.iter().flat_map(|it| &it.logs).filter(|log| log.level != Level::Info);
        let warnings = warnings.map(|log| format!("{}{}", log.message, fields(&log.fields))).collect();
        let jobs = decision.jobs.iter().filter(|job| !job.effects.is_empty()).map(JobReport::of).collect();
        self.controllers.push(Controller { name: function.name(), jobs, events, warnings, errors });
    }

    pub(super) fn print(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "What each controller would do next, at {:.0}:", self.time)?;
        for Controller { name, jobs, events, warnings, errors } in &self.controllers {
            let mut lines = Vec::new();
            for job in jobs {
                let title = format!("{}{}", job.summary.as_deref().unwrap_or_default(), fields(&job.subject));
                let indent = if title.is_empty() { "" } else { "  " };
                lines.extend((!title.is_empty()).then(|| title.trim_start().to_owned()));
                lines.extend(job.effects.iter().map(|effect| format!("{indent}{}", effect.text())));
            }
            lines.extend(jobs.is_empty().then(|| "nothing".into()));
            lines.extend(events.iter().map(|it| format!("event {} on {}: {}", it.reason, it.object, it.message)));
            lines.extend(warnings.iter().map(|warning| format!("warning: {warning}")));
            lines.extend(errors.iter().map(|error| format!("error: {error}")));
            writeln!(out, "\n{name}")?;

            lines.iter().try_for_each(|line| writeln!(out, "  {}", on_one_line(line)))?;
        }
        Ok(())
    }
}

impl JobReport {
    fn of(job: &Job) -> Self {
        let effects = job.effects.iter().map(|effect| EffectReport {
            action: effect.action,
            objects: effect.write.objects(),
            reason: effect.reason.to_string(),
            patch: effect.write.merge_patch(),
        });
        let summary = job.summary.as_deref().map(Into::into);
        Self { summary, subject: job.subject.clone(), effects: effects.collect() }
    }
}

impl EffectReport {
    fn text(&self) -> String {
        let objects = if self.objects.is_empty() { String::new() } else { format!(" ({})", self.objects.join(", ")) };
        format!("{}{objects}{}{}", self.action, if self.reason.is_empty() { "" } else { ": " }, self.reason)
    }
}

impl EventReport {
    fn of(Event { object, reason, message, .. }: &Event) -> Self {
        let kind = object.kind.as_ref().map(|kind| kind.to_lowercase());
        let object = [&kind, &object.namespace, &object.name].into_iter().flatten().join("/");
        Self { object, reason: reason.clone(), message: message.clone() }
    }
}

/// As ` key=value` for each.
fn fields(fields: &Value) -> String {
    let all = fields.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null() && *value != "");
    all.map(|(key, value)| format!(" {key}={value}")).collect()
}
