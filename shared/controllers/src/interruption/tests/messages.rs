use joiner_core::records::interruption::Kind;
use serde_json::{Value, json};

use super::{ID, at};
use crate::interruption::{Finding, parse};

const SPOT: &str = "EC2 Spot Instance Interruption Warning";
const STATE: &str = "EC2 Instance State-change Notification";

fn event(source: &str, detail_type: &str, detail: Value) -> String {
    json!({"version": "0", "time": at(0), "source": source, "detail-type": detail_type, "detail": detail}).to_string()
}

fn ec2(detail_type: &str, state: &str) -> String {
    event("aws.ec2", detail_type, json!({"instance-id": ID, "state": state}))
}

fn health(key: &str, value: Value) -> String {
    let mut detail =
        json!({"service": "EC2", "eventTypeCategory": "scheduledChange", "affectedEntities": [{"entityValue": ID}]});
    detail[key] = value;
    event("aws.health", "AWS Health Event", detail)
}

fn findings(body: &str) -> Vec<(String, Finding)> {
    parse(body).unwrap().unwrap().findings
}

#[test]
fn only_two_minute_warnings_have_a_deadline() {
    let reservation = "EC2 Capacity Reservation Instance Interruption Warning";
    for (body, kind, deadline) in [
        (ec2(SPOT, ""), Kind::SpotInterrupted, Some(at(110))),
        (format!("\u{feff}{}\r\n", ec2(SPOT, "")), Kind::SpotInterrupted, Some(at(110))),
        (ec2(reservation, ""), Kind::CapacityReservationInterrupted, Some(at(110))),
        (ec2("EC2 Instance Rebalance Recommendation", ""), Kind::RebalanceRecommendation, None),
        (ec2(STATE, "Stopping"), Kind::InstanceStopped, None),
        (ec2(STATE, "shutting-down"), Kind::InstanceTerminated, None),
    ] {
        assert_eq!(findings(&body), [(ID.into(), Finding::Threat { kind, deadline })]);
    }
}

#[test]
fn a_health_event_starts_at_its_date_or_else_at_once_unless_it_is_over() {
    for (body, starts_at) in [
        (health("startTime", json!("Thu, 5 Mar 2026 10:00:00 GMT")), Some(at(86_400))),
        (health("startTime", json!("Mon, 05 Mar 2026 11:00:00 +0100")), Some(at(86_400))),
        (health("startTime", Value::Null), Some(at(0))),
        (health("statusCode", json!("closed")), None),
        (health("affectedEntities", json!([{"entityValue": ID, "status": "RESOLVED"}])), None),
    ] {
        let wanted = Finding::Maintenance { event: "health".into(), starts_at, reported_at: at(0), is_reboot: false };
        assert_eq!(findings(&body), [(ID.into(), wanted)]);
    }
}

#[test]
fn other_messages_ask_for_nothing() {
    let others = [health("service", json!("RDS")), health("eventTypeCategory", json!("issue")), ec2(STATE, "running")];
    for body in others.into_iter().chain([" ".into(), "{}".into(), ec2("EBS Volume Notification", "")]) {
        assert_eq!(parse(&body).unwrap(), None, "{body}");
    }
}

#[test]
fn a_malformed_message_names_its_cause() {
    for (body, cause) in [
        ("{oops".into(), "not JSON"),
        ("[".repeat(100_000), "recursion limit"),
        ("[]".into(), "not a JSON object"),
        (event("aws.ec2", SPOT, json!(7)), "detail.instance-id is missing"),
        (event("aws.ec2", SPOT, json!({"instance-id": 7})), "detail.instance-id is not a string"),
        (ec2(SPOT, "").replace("2026-03-04", "today"), "time is not an RFC 3339 time"),
        (health("startTime", json!("soon")), "detail.startTime is not an RFC 2822 date"),
        (health("affectedEntities", json!(ID)), "detail.affectedEntities is not a list"),
    ] {
        let error = parse(&body).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_health_event_tells_a_reboot_from_a_retirement() {
    let is_reboot = |code| {
        matches!(findings(&health("eventTypeCode", json!(code)))[0].1, Finding::Maintenance { is_reboot: true, .. })
    };
    assert!(
        is_reboot("AWS_EC2_SYSTEM_REBOOT_MAINTENANCE_SCHEDULED") && !is_reboot("AWS_EC2_INSTANCE_RETIREMENT_SCHEDULED")
    );
}
