use super::*;
use crate::catalog::{Offering, ReservationKind};
use crate::launch::fixtures::*;

fn request(offering: Offering) -> FleetRequest {
    Scene::new([kind("A", [offering.clone(), in_zone("b", offering)])]).prepared().order.request
}

fn refusal(codes: &[&str]) -> FleetAnswer {
    let pool = Pool { instance_type: Some("A".into()), zone: None, subnet: Some("subnet-a1".into()) };
    let error = |code: &&str| FleetError { code: code.to_string(), message: "no".into(), pool: pool.clone() };
    FleetAnswer { instance: None, errors: codes.iter().map(error).collect() }
}

fn spot_in(zone: &str) -> Shortage {
    Shortage::Offering { capacity_type: CapacityType::Spot, instance_type: "A".into(), zone: zone.into() }
}

#[test]
fn each_capacity_error_marks_just_what_it_concerns() {
    let (spot, reserved) = (request(spot(1.0)), request(reserved(ReservationKind::Default, 1.0, 4)));
    let sold_out = SOLD_OUT.map(|code| (code, &spot, spot_in("a")));
    let others = [
        (NOT_OFFERED, &spot, spot_in("a")),
        (SUBNET_FULL, &spot, Shortage::Subnet("subnet-a1".into())),
        ("InvalidSubnetID.NotFound", &spot, Shortage::Subnet("subnet-a1".into())),
        (NO_VOLUME_TYPE, &spot, Shortage::ClassZone { class: "default".into(), zone: "a".into() }),
        (FLEET_QUOTA, &spot, Shortage::CapacityType(CapacityType::Spot)),
        (SUBNET_FULL, &reserved, Shortage::Subnet("subnet-a1".into())),
        (NO_SPOT_ROLE, &spot, Shortage::CapacityType(CapacityType::Spot)),
        ("ReservationCapacityExceeded", &reserved, Shortage::Reservation("cr-4".into())),
    ];
    for (code, request, expected) in sold_out.into_iter().chain(others) {
        assert_eq!(refusal(&[code]).shortages(request), [expected], "{code}");
        assert!(matches!(refusal(&[code]).verdict(request), Verdict::SoldOut(_)), "{code}");
    }
}

#[test]
fn an_error_that_names_no_pool_marks_them_all() {
    let mut answer = refusal(&["UnfulfillableCapacity"]);
    answer.errors[0].pool = Pool::default();
    assert_eq!(answer.shortages(&request(spot(1.0))), [spot_in("a"), spot_in("b")]);
}

#[test]
fn errors_beside_an_instance_are_marked_and_it_still_counts() {
    let instance = FleetInstance { id: "i-1".into(), pool: Pool::default() };
    let answer = FleetAnswer { instance: Some(instance.clone()), ..refusal(&["InsufficientInstanceCapacity"]) };
    assert_eq!(answer.verdict(&request(spot(1.0))), Verdict::Launched(instance));
    assert_eq!(answer.shortages(&request(spot(1.0))), [spot_in("a")]);
}

#[test]
fn any_other_error_is_a_failure_and_silence_is_doubt() {
    let request = &request(spot(1.0));
    let verdict = refusal(&["InsufficientInstanceCapacity", "InvalidAMIID.NotFound"]).verdict(request);
    assert_eq!(verdict, Verdict::Refused(Failure::new("AMINotFound", "InvalidAMIID.NotFound: no")));
    assert!(matches!(refusal(&["InternalError"]).verdict(request), Verdict::Failed(_)));
    assert!(matches!(refusal(&[]).verdict(request), Verdict::Doubt(_)));
}

#[test]
fn a_shortage_that_changes_nothing_is_not_retried_at_once() {
    let mut answer = refusal(&["InsufficientInstanceCapacity"]);
    answer.errors[0].pool.instance_type = Some("unasked".into());
    assert!(matches!(answer.verdict(&request(spot(1.0))), Verdict::Failed(_)));
}

#[test]
fn a_failure_is_named_after_its_cause() {
    for (error, reason) in [
        (NO_SPOT_ROLE, "SpotSLRCreationFailed"),
        ("UnauthorizedOperation: no", "Unauthorized"),
        ("AccessDenied", "Unauthorized"),
        ("AuthFailure: Not authorized for images: [ami-1]", "AMIAuthorizationFailure"),
        ("AuthFailure: Not authorized for images with an explicit deny in a permissions boundary", "Unauthorized"),
        ("InvalidParameter: sg-1 and subnet-1 belong to different networks", "SecurityGroupSubnetVPCMismatch"),
        ("Value (x) for parameter iamInstanceProfile.name is invalid", "InstanceProfileNameInvalid"),
        ("InvalidLaunchTemplateId.NotFound", "LaunchTemplateNotFound"),
        ("InvalidLaunchTemplateName.NotFoundException", "LaunchTemplateNotFound"),
        ("User data is limited to 16384 bytes", "UserDataSizeLimitExceeded"),
        ("InvalidAMIID.Malformed", "InvalidAMIID"),
        ("RequestLimitExceeded", "RequestLimitExceeded"),
        ("InternalError", "InternalError"),
        ("the type is not eligible for Free Tier", "FreeTierIneligible"),
        ("MaxFleetCountExceeded", "FleetQuotaExceeded"),
        ("PendingVerification", "AccountPendingVerification"),
        ("MaxSpotInstanceCountExceeded", "SpotQuotaExceeded"),
        ("VcpuLimitExceeded", "VCPULimitExceeded"),
        (SUBNET_FULL, SUBNET_FULL),
        ("InvalidParameter: something else", "LaunchFailed"),
    ] {
        assert_eq!(Failure::of(error).reason, reason, "{error}");
    }
    assert_eq!(Failure::of(&format!("x{}", "é".repeat(200))).message.len(), 299);
}

#[test]
fn errors_in_a_placement_group_mark_only_the_group() {
    let in_group = |offering| FleetRequest { group: Some("pg-1".into()), ..request(offering) };
    let (group, zone) = ("pg-1".to_owned(), "a".to_owned());
    let closed = [Shortage::GroupZone { group: group.clone(), zone: zone.clone() }];
    let mut answer = refusal(&["InsufficientInstanceCapacity"]);
    let sold_out =
        Shortage::GroupOffering { group, capacity_type: CapacityType::Spot, instance_type: "A".into(), zone };
    assert_eq!(answer.shortages(&in_group(spot(1.0))), [sold_out]);
    answer.errors[0].message = format!("You've reached the {GROUP_FULL}.");
    assert_eq!(answer.shortages(&in_group(reserved(ReservationKind::Default, 1.0, 4))), closed);
    assert_eq!(refusal(&[GROUP_ELSEWHERE]).shortages(&in_group(spot(1.0))), closed);
}

#[test]
fn a_throttle_inside_an_answer_marks_nothing() {
    let (request, answer) = (&request(spot(1.0)), refusal(&[UNFULFILLABLE, Failure::THROTTLED, UNFULFILLABLE]));
    assert!(matches!(answer.verdict(request), Verdict::Throttled(_)));
    assert_eq!((answer.shortages(request), answer.diagnosis(request)), (Vec::new(), None));
}

#[test]
fn filler_beside_any_other_cause_marks_nothing() {
    let request = &request(spot(1.0));
    for code in ["InternalError", "UnauthorizedOperation", SUBNET_FULL] {
        assert!(!refusal(&[UNFULFILLABLE, code]).shortages(request).contains(&spot_in("a")), "{code}");
    }
}

#[test]
fn a_quota_is_marked_and_named_unless_another_type_launched() {
    for (offering, code, name) in [
        (spot(1.0), "MaxSpotInstanceCountExceeded", "All G and VT Spot Instance Requests"),
        (on_demand(1.0), "VcpuLimitExceeded", "Running On-Demand G and VT instances"),
    ] {
        let quota = Shortage::Quota { capacity_type: offering.capacity_type, instance_type: "g5.xlarge".into() };
        let request = &Scene::new([kind("g5.xlarge", [offering])]).prepared().order.request;
        let mut answer = FleetAnswer::refusal(code, "Over the limit.").unwrap();
        assert!(answer.shortages(request).contains(&quota));
        let Diagnosis { kind, message, .. } = answer.diagnosis(request).unwrap();
        assert_eq!(kind, FailureKind::QuotaExceeded);
        assert!(message.ends_with(&format!("{code}: Over the limit. Raise the service quota {name:?}")), "{message}");

        answer.instance = Some(FleetInstance { id: "i-1".into(), pool: Pool::default() });
        assert!(!answer.shortages(request).contains(&quota) && answer.diagnosis(request).is_none());
    }
}

#[test]
fn a_refusal_of_the_whole_request_marks_the_zone_that_it_names_or_else_the_first() {
    let marks = |code, message| FleetAnswer::refusal(code, message).unwrap().shortages(&request(spot(1.0)));
    let gone = "The subnet ID 'subnet-b' does not exist";
    assert_eq!(marks("InvalidSubnetID.NotFound", gone), [Shortage::Subnet("subnet-b".into())]);
    let closed = |zone: &str| [Shortage::ClassZone { class: "default".into(), zone: zone.into() }];
    assert_eq!(marks(NO_VOLUME_TYPE, "Not in zone b."), closed("b"));
    assert_eq!(marks(NO_VOLUME_TYPE, "Not there."), closed("a"));
}

#[test]
fn an_error_that_may_hide_an_instance_or_pass_is_no_refusal() {
    for (code, message) in [
        ("InternalError", ""),
        ("IdempotentParameterMismatch", ""),
        (Failure::THROTTLED, ""),
        ("InvalidLaunchTemplateName.NotFoundException", ""),
        ("InvalidParameterValue", "Value (x) for parameter iamInstanceProfile.name is invalid"),
    ] {
        assert_eq!(FleetAnswer::refusal(code, message), None, "{code}");
    }
}
