//! Reading the EventBridge events on the interruption queue.

use std::time::Duration;

use jiff::fmt::rfc2822::DateTimeParser;
use jiff::{SignedDuration, Timestamp};
use joiner_core::duration;
use serde_json::Value;

use super::{Finding, Kind};

pub const SPOT_WARNING: &str = "EC2 Spot Instance Interruption Warning";
/// EventBridge lets only AWS send as `aws.ec2`. Anyone who may put events can send as this, so it counts only for [`TEST_POOL`].
pub const TEST_SOURCE: &str = "joiner.verify";
pub const TEST_POOL: &str = "joiner-verify";

const WARNING_TIME: SignedDuration = SignedDuration::from_secs(120);
/// EC2's two-minute warning, less a margin for pods to be gone before the machine is.
const TIME_TO_DRAIN: SignedDuration = SignedDuration::from_secs(110);

#[derive(Clone, Debug, PartialEq)]
pub struct Notification {
    pub time: Timestamp,
    /// Each with its instance's ID.
    pub findings: Vec<(String, Finding)>,
    /// Sent by `joiner verify` and not by AWS.
    pub is_test: bool,
}

impl Notification {
    /// Whether the instance of a two-minute warning sent at this time would still be there.
    pub fn is_recent(&self, now: Timestamp) -> bool {
        now.duration_since(self.time) < WARNING_TIME
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Malformed {
    #[error("the body is not JSON: {0}")]
    NotJson(#[from] serde_json::Error),
    #[error("the body is not a JSON object")]
    NotAnObject,
    #[error("{0} is missing")]
    Missing(&'static str),
    #[error("{0} is not {1}")]
    Invalid(&'static str, &'static str),
}

/// `None` for a message that asks for nothing.
pub fn parse(body: &str) -> Result<Option<Notification>, Malformed> {
    let body = body.trim_start_matches('\u{feff}').trim();
    if body.is_empty() {
        return Ok(None);
    }
    let event: Value = serde_json::from_str(body)?;
    if !event.is_object() {
        return Err(Malformed::NotAnObject);
    }
    let (Some("0"), Some(source), Some(detail_type)) =
        (optional(&event, "version")?, optional(&event, "source")?, optional(&event, "detail-type")?)
    else {
        return Ok(None);
    };
    let kind = match (source, detail_type) {
        ("aws.ec2" | TEST_SOURCE, SPOT_WARNING) => Kind::SpotInterrupted,
        ("aws.ec2", "EC2 Capacity Reservation Instance Interruption Warning") => Kind::CapacityReservationInterrupted,
        ("aws.ec2", "EC2 Instance Rebalance Recommendation") => Kind::RebalanceRecommendation,
        ("aws.ec2", "EC2 Instance State-change Notification") => {
            match required(&event, "detail.state")?.to_ascii_lowercase().as_str() {
                "stopping" | "stopped" => Kind::InstanceStopped,
                "shutting-down" | "terminated" => Kind::InstanceTerminated,
                _ => return Ok(None),
            }
        }
        ("aws.health", "AWS Health Event") => return health_event(&event),
        _ => return Ok(None),
    };
    let time = time(&event)?;
    let is_warning = matches!(kind, Kind::SpotInterrupted | Kind::CapacityReservationInterrupted);
    let threat = Finding::Threat { kind, deadline: is_warning.then(|| duration::after(time, TIME_TO_DRAIN)) };
    let findings = vec![(required(&event, "detail.instance-id")?.into(), threat)];
    Ok(Some(Notification { time, findings, is_test: source == TEST_SOURCE }))
}

/// When to redeliver a message that was kept: almost at once at first, since the warning's time is running out.
pub(crate) fn redelivery_delay(deliveries: u32) -> Duration {
    Duration::from_secs(deliveries.div_ceil(2).clamp(1, 10).into())
}

fn health_event(event: &Value) -> Result<Option<Notification>, Malformed> {
    if required(event, "detail.service")? != "EC2" || required(event, "detail.eventTypeCategory")? != "scheduledChange"
    {
        return Ok(None);
    }
    let time = time(event)?;
    let start = optional(event, "detail.startTime")?.map(|text| {
        let start = DateTimeParser::new().relaxed_weekday(true).parse_timestamp(text);
        start.map_err(|_| Malformed::Invalid("detail.startTime", "an RFC 2822 date"))
    });
    let start = start.transpose()?.unwrap_or(time);
    let is_closed = optional(event, "detail.statusCode")?.is_some_and(|code| code.eq_ignore_ascii_case("closed"));
    let arn = optional(event, "detail.eventArn")?.unwrap_or("health");
    let code = optional(event, "detail.eventTypeCode")?.unwrap_or_default();
    let is_reboot = ["REBOOT", "POWER_MAINTENANCE", "NETWORK_MAINTENANCE"].iter().any(|word| code.contains(word));
    let entities = match &event["detail"]["affectedEntities"] {
        Value::Null => return Ok(None),
        Value::Array(entities) => entities,
        _ => return Err(Malformed::Invalid("detail.affectedEntities", "a list")),
    };
    let findings = entities.iter().map(|entity| {
        let is_resolved = optional(entity, "status")?.is_some_and(|status| status.eq_ignore_ascii_case("resolved"));
        let starts_at = (!is_closed && !is_resolved).then_some(start);
        let finding = Finding::Maintenance { event: arn.into(), starts_at, reported_at: time, is_reboot };
        Ok((required(entity, "entityValue")?.into(), finding))
    });
    Ok(Some(Notification { time, findings: findings.collect::<Result<_, Malformed>>()?, is_test: false }))
}

fn time(event: &Value) -> Result<Timestamp, Malformed> {
    required(event, "time")?.parse().map_err(|_| Malformed::Invalid("time", "an RFC 3339 time"))
}

fn optional<'a>(object: &'a Value, path: &'static str) -> Result<Option<&'a str>, Malformed> {
    match path.split('.').fold(object, |value, key| &value[key]) {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text.as_str()).filter(|text| !text.is_empty())),
        _ => Err(Malformed::Invalid(path, "a string")),
    }
}

fn required<'a>(object: &'a Value, path: &'static str) -> Result<&'a str, Malformed> {
    optional(object, path)?.ok_or(Malformed::Missing(path))
}
