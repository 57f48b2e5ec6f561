//! JSON log lines, for CloudWatch Logs.

use std::fmt;

use anyhow::{Context, Result};
use serde_json::{Map, Value};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

pub fn start_logging() -> Result<()> {
    let level = std::env::var("LOG_LEVEL").map_or(Ok(LevelFilter::INFO), |level| level.trim().parse());
    let level = level.context("LOG_LEVEL is not valid")?;
    // Libraries stay at warnings: at debug level they print whole requests. The runtime's span holds the request ID.
    let targets = Targets::new()
        .with_default(level.min(LevelFilter::WARN))
        .with_target("lambda_runtime", level.min(LevelFilter::INFO))
        .with_target("joiner", level);
    let json = tracing_subscriber::fmt::layer().json().flatten_event(true).with_span_list(false).with_target(false);
    Ok(tracing_subscriber::registry().with(json.map_event_format(SpreadFields)).with(targets).try_init()?)
}

/// Lifts the entries of the executor's `fields` to the top of the line, where a log query finds them.
struct SpreadFields<F>(F);

impl<S, N, F> FormatEvent<S, N> for SpreadFields<F>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
    F: FormatEvent<S, N>,
{
    fn format_event(&self, context: &FmtContext<'_, S, N>, mut writer: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        let mut text = String::new();
        self.0.format_event(context, Writer::new(&mut text), event)?;
        let mut line: Map<String, Value> = serde_json::from_str(&text).map_err(|_| fmt::Error)?;
        let fields = line.remove("fields").and_then(|it| serde_json::from_str::<Map<_, _>>(it.as_str()?).ok());
        line.extend(fields.into_iter().flatten().filter(|(_, value)| !value.is_null()));
        writeln!(writer, "{}", Value::Object(line))
    }
}
