use joiner_core::api::{CapacityReservation, NodeClaim, NodePool, annotations, provider_id, taints};
use joiner_core::catalog::{CapacityType, Shortage};
use joiner_core::{keys, labels};
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::json;

use super::{ID, at};
use crate::interruption::*;

const HOUR: i64 = 3600;
const WEEK: i64 = 7 * 24 * HOUR;

fn claim() -> NodeClaim {
    let labels = json!({
        labels::INSTANCE_TYPE: "c6a.large",
        labels::ZONE: "us-east-1a",
        labels::CAPACITY_TYPE: "reserved",
        labels::CAPACITY_RESERVATION_ID: "cr-1",
    });
    let status = json!({"providerID": provider_id("us-east-1a", ID)});
    serde_json::from_value(json!({"metadata": {"name": "a", "labels": labels}, "status": status})).unwrap()
}

fn deleting(mut claim: NodeClaim) -> NodeClaim {
    claim.metadata.deletion_timestamp = Some(Time(at(0)));
    claim
}

fn pool(key: &str, value: &str) -> NodePool {
    serde_json::from_value(json!({"metadata": {"annotations": {key: value}}})).unwrap()
}

fn threat(kind: Kind, deadline: Option<i64>) -> Finding {
    Finding::Threat { kind, deadline: deadline.map(at) }
}

fn report(start: Option<i64>, reported: i64) -> Finding {
    Finding::Maintenance { event: "arn".into(), starts_at: start.map(at), reported_at: at(reported), is_reboot: false }
}

fn listed(description: &str, start: i64) -> Finding {
    let code = if description == "Reboot" { "system-reboot" } else { "instance-stop" }.into();
    Finding::Schedule(vec![ScheduledEvent { code, description: description.into(), not_before: Some(at(start)) }])
}

fn decided(claim: &NodeClaim, findings: &[Finding], now: i64) -> Assessment {
    assess(claim, findings, Some(&Policy::default()), at(now))
}

fn news(kind: Kind, deadline: Option<i64>) -> Option<Departure> {
    Some(Departure { kind, deadline: deadline.map(at), is_news: true })
}

#[test]
fn a_spot_warning_taints_sets_the_deadline_and_marks_the_pool() {
    let findings = [threat(Kind::InstanceTerminated, None), threat(Kind::SpotInterrupted, Some(110))];
    let assessment = decided(&claim(), &findings, 1);
    assert_eq!(assessment.departure, news(Kind::SpotInterrupted, Some(110)));
    assert_eq!(assessment.claim.annotation(annotations::TERMINATION_TIMESTAMP), Some("2026-03-04T10:01:50Z"));
    let (instance_type, zone) = ("c6a.large".into(), "us-east-1a".into());
    assert_eq!(assessment.shortages, [Shortage::Offering { capacity_type: CapacityType::Spot, instance_type, zone }]);
    let node = assessment.node(&assessment.node(&Node::default()));
    assert_eq!(node.spec.unwrap().taints.unwrap(), [taints::disrupted()]);
    assert!(node.metadata.labels.unwrap().contains_key(labels::EXCLUDE_FROM_LOAD_BALANCERS));
}

#[test]
fn a_departure_that_was_cut_short_is_finished_and_not_counted_again() {
    let warning = [threat(Kind::SpotInterrupted, Some(110))];
    let recorded = decided(&claim(), &warning, 1).claim;
    for findings in [&warning[..], &[]] {
        let again = decided(&recorded, findings, 2);
        assert!(again.deletes_claim().is_some() && !again.departure.unwrap().is_news);
        assert_eq!(again.claim, recorded);
    }
}

#[test]
fn a_leaving_node_changes_only_for_a_sooner_deadline() {
    let leaving = deleting(claim());
    assert!(decided(&leaving, &[threat(Kind::InstanceTerminated, None)], 1).is_idle(&leaving));
    let warned = decided(&leaving, &[threat(Kind::SpotInterrupted, Some(110))], 1);
    assert_eq!(warned.departure, news(Kind::SpotInterrupted, Some(110)));
    assert!(decided(&warned.claim, &[threat(Kind::SpotInterrupted, Some(115))], 6).is_idle(&warned.claim));
}

#[test]
fn a_rebalance_recommendation_drains_only_a_pool_that_chose_it() {
    for (value, drains, warnings) in [(" True", true, 0), ("false", false, 0), ("yes", false, 1)] {
        let (policy, events) = Policy::of(&pool(keys::DRAIN_ON_REBALANCE, value));
        let assessment = assess(&claim(), &[threat(Kind::RebalanceRecommendation, None)], Some(&policy), at(0));
        assert_eq!((assessment.deletes_claim().is_some(), !assessment.shortages.is_empty()), (drains, drains));
        assert_eq!(events.len(), warnings);
        assert_eq!(assessment.events(None)[0].reason, "SpotRebalanceRecommendation");
    }
}

#[test]
fn maintenance_is_announced_and_left_to_a_move_until_its_last_minutes() {
    for (finding, kind) in [(report(Some(WEEK), 0), Kind::ScheduledChange), (listed("Stop", WEEK), Kind::EventStatus)] {
        let first = decided(&claim(), &[finding], 0);
        assert!(first.events(None)[0].message.contains("from 2026-03-11T08:00:00Z"));
        assert_eq!(decided(&first.claim, &[], WEEK - 601).departure, None);
        assert_eq!(decided(&first.claim, &[], WEEK - 600).departure, news(kind, Some(WEEK)));
        assert_eq!(decided(&first.claim, &[], WEEK + 1).departure, None, "it has outlived the date");
        assert_eq!(assess(&first.claim, &[], None, at(WEEK - 1)).departure, None);
    }
}

#[test]
fn a_reboot_sets_no_deadline_even_where_aws_health_does_not_name_it() {
    for findings in [vec![listed("Reboot", WEEK)], vec![report(Some(WEEK), 0), listed("Reboot", WEEK)]] {
        let announced = decided(&claim(), &findings, 0).claim;
        assert_eq!(decided(&announced, &[], WEEK - 1).departure, None);
    }
}

#[test]
fn a_lead_time_that_makes_no_sense_leaves_the_default() {
    for value in ["2d", "-1h", "0", ""] {
        let (policy, warnings) = Policy::of(&pool(keys::MAINTENANCE_LEAD_TIME, value));
        assert_eq!((policy, warnings.len()), (Policy::default(), 1));
    }
}

#[test]
fn maintenance_that_is_over_or_put_off_drains_nothing() {
    let announced = || report(Some(WEEK), 0);
    for findings in [
        vec![announced(), report(None, 5), announced()],
        vec![report(None, 5), announced()],
        vec![announced(), report(Some(2 * WEEK), 5), announced()],
        vec![announced(), listed("[Canceled] Stop", WEEK), announced()],
        vec![listed("Stop", WEEK), listed("[Completed] Stop", WEEK)],
        vec![listed("Stop", WEEK), Finding::Schedule(Vec::new())],
    ] {
        let claim = findings.chunks(1).fold(claim(), |claim, finding| decided(&claim, finding, 10).claim);
        assert_eq!(decided(&claim, &[], WEEK - 1).departure, None, "{findings:?}");
    }
}

#[test]
fn silence_from_ec2_calls_off_no_health_event_and_a_failed_read_nothing_at_all() {
    let announced = decided(&claim(), &[report(Some(WEEK), 0)], 0).claim;
    assert!(decided(&announced, &[Finding::Schedule(Vec::new())], WEEK - 1).deletes_claim().is_some());
    assert_eq!(Survey::default().findings(&claim(), at(0)), []);
}

#[test]
fn a_failed_check_is_noted_for_disruption_and_forgotten_once_it_passes() {
    let survey = |status| Survey { statuses: Some([(ID.into(), status)].into()), ..Survey::default() };
    let failing = survey(InstanceStatus { system_failed_since: Some(at(0)), ..InstanceStatus::default() });
    let noted = decided(&claim(), &failing.findings(&claim(), at(HOUR)), HOUR);
    assert_eq!((noted.departure, noted.is_due_for_replacement), (None, true));
    assert_eq!(FailedCheck::of(&noted.claim).map(FailedCheck::repair_at), Some(at(120)));
    let then = |survey: &Survey| decided(&noted.claim, &survey.findings(&noted.claim, at(HOUR)), HOUR);
    assert!(then(&failing).is_idle(&noted.claim) && then(&Survey::default()).is_idle(&noted.claim));
    assert_eq!(FailedCheck::of(&then(&survey(InstanceStatus::default())).claim), None);
}

#[test]
fn a_move_for_ec2s_own_reason_is_left_to_its_drain_unless_a_warning_overtakes_it() {
    let mut draining = claim();
    draining.annotate(keys::DEPARTURE_REASON, Kind::SystemStatus.as_str());
    draining.annotate(keys::DRAINING_SINCE, at(0).to_string());
    assert!(decided(&draining, &[], 1).is_idle(&draining));
    let warned = decided(&draining, &[threat(Kind::SpotInterrupted, Some(110))], 1);
    assert_eq!((warned.departure, warned.needs_taint()), (news(Kind::SpotInterrupted, Some(110)), false));
}

#[test]
fn a_capacity_block_is_drained_in_the_ten_minutes_before_ec2_reclaims_it() {
    let departure = |kind: &str, now| {
        let (end_time, reservation_type) = (Some(Time(at(HOUR))), Some(kind.into()));
        let reservation = CapacityReservation { id: "cr-1".into(), end_time, reservation_type, ..Default::default() };
        let survey = Survey { reservations: vec![reservation], ..Survey::default() };
        decided(&claim(), &survey.findings(&claim(), at(now)), now).departure
    };
    assert_eq!(departure("capacity-block", 1199), None);
    assert_eq!(departure("capacity-block", 1200), news(Kind::CapacityBlockEnding, Some(1800)));
    assert_eq!(departure("default", HOUR), None);
}

#[test]
fn a_node_that_left_its_reservation_is_relabelled_once_and_kept() {
    let survey = Survey { unreserved: [ID.into()].into(), ..Survey::default() };
    let assessment = decided(&claim(), &survey.findings(&claim(), at(0)), 0);
    let node = assessment.node(&Node { metadata: claim().metadata, ..Node::default() });
    assert_eq!(assessment.claim.label(labels::CAPACITY_TYPE), Some("on-demand"));
    assert_eq!(assessment.claim.label(labels::CAPACITY_RESERVATION_ID), None);
    assert_eq!((node.metadata.labels, node.spec), (assessment.claim.metadata.labels.clone(), None));
    assert_eq!(survey.findings(&assessment.claim, at(60)), []);
}

#[test]
fn maintenance_gives_a_blocked_drain_its_deadline() {
    let mut leaving = decided(&deleting(claim()), &[report(Some(WEEK), 0)], 0).claim;
    leaving.set_condition(
        joiner_core::api::condition::DRAINED,
        joiner_core::api::ConditionStatus::Unknown,
        "Draining",
        "",
        at(0),
    );
    assert_eq!(decided(&leaving, &[], HOUR).departure, None);
    let due = decided(&leaving, &[], WEEK - HOUR);
    assert_eq!(due.departure, news(Kind::ScheduledChange, Some(WEEK)));
    assert!(decided(&due.claim, &[], WEEK - 60).is_idle(&due.claim));
    leaving.set_true(joiner_core::api::condition::DRAINED, at(HOUR));
    assert!(decided(&leaving, &[], WEEK - HOUR).is_idle(&leaving));
}

#[test]
fn a_warning_drains_a_managed_node_without_a_claim_and_counts_once() {
    let warning = [threat(Kind::SpotInterrupted, Some(110))];
    for (metadata, finalizers) in [(claim().metadata, 1), (deleting(claim()).metadata, 0)] {
        let mut node = Node { metadata, ..Node::default() };
        assert_eq!(assess_unclaimed(&node, &warning, at(1)), None);
        node.metadata.labels.as_mut().unwrap().insert(labels::NODE_CLASS.into(), "c".into());
        assert_eq!(assess_unclaimed(&node, &[threat(Kind::RebalanceRecommendation, None)], at(1)), None);

        let first = assess_unclaimed(&node, &warning, at(1)).unwrap();
        let written = first.node.metadata.annotations.as_ref().unwrap();
        assert_eq!(
            (joiner_core::deadline::written_in(written), &*written[keys::DEPARTURE_REASON]),
            (Some(at(110)), "spot_interrupted")
        );
        assert_eq!((Some(first.departure), first.shortages.len()), (news(Kind::SpotInterrupted, Some(110)), 1));
        assert_eq!(first.node.metadata.finalizers.iter().flatten().count(), finalizers);
        let again = assess_unclaimed(&first.node, &warning, at(2)).unwrap();
        assert_eq!((again.node, again.departure.is_news), (first.node, false));
    }
}

#[test]
fn a_warning_keeps_a_sooner_deadline_that_was_written_with_spaces() {
    let mut claim = claim();
    claim.annotate(annotations::TERMINATION_TIMESTAMP, format!(" {} ", at(30)));
    let assessment = decided(&claim, &[threat(Kind::SpotInterrupted, Some(110))], 1);
    assert_eq!(joiner_core::deadline::annotated(&assessment.claim), Some(at(30)));
}
