//! Log lines, and those that observe mode writes in place of effects.

use joiner_controllers::effect::{Job, Level};
use serde_json::{Value, json};

use super::Executor;

impl Executor<'_> {
    /// The logger spreads `fields` over the line, since `tracing` takes only names that are known at compile time.
    pub(super) fn log(&self, level: Level, message: &str, fields: &Value) {
        let fields = (!fields.is_null()).then(|| tracing::field::display(fields));
        match level {
            Level::Info => tracing::info!(fields, "{message}"),
            Level::Warn => tracing::warn!(fields, "{message}"),
            Level::Error => {
                tracing::error!(fields, "{message}");
                self.invocation.metrics.count_error(self.invocation.function, message);
            }
        }
    }

    /// For what an observer would otherwise say every minute, since nothing that it finds gets done.
    pub fn log_hourly(&self, level: Level, message: &str, fields: &Value) {
        // Prices and details change from one pass to the next, and make no new subject.
        let all = fields.as_object().into_iter().flatten();
        let names: Vec<_> = all.filter(|(key, _)| *key != "detail").filter_map(|(_, value)| value.as_str()).collect();
        if self.invocation.cache.logged.borrow_mut().is_due((message, names), self.invocation.now()) {
            self.log(level, message, fields);
        }
    }

    pub(super) fn log_what_would_happen(&self, job: &Job) {
        match &job.summary {
            _ if job.is_routine => {}
            Some(summary) => self.log_hourly(Level::Info, &format!("would {summary}"), &job.subject),
            None => {
                for effect in job.effects.iter().filter(|effect| !effect.write.is_internal()) {
                    let fields = joined(&job.subject, &json!({"reason": effect.reason}));
                    self.log_hourly(Level::Info, &format!("would {}", effect.action), &fields);
                }
            }
        }
    }
}

pub(super) fn joined(subject: &Value, fields: &Value) -> Value {
    let all = [subject, fields].into_iter().filter_map(Value::as_object).flatten();
    all.map(|(key, value)| (key.clone(), value.clone())).collect()
}
