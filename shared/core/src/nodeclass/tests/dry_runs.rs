use super::*;

fn judged(class: &EC2NodeClass, ledger: &Ledger) -> Assessment {
    assess(class, validate(class).map(|()| found()), Some(ledger), at(0))
}

fn reason(class: &EC2NodeClass) -> &str {
    &class.condition(VALIDATION_SUCCEEDED).unwrap().reason
}

fn outcome(code: &str, message: &str) -> DryRun {
    DryRun::of("RunInstances", &ReadFailure { code: Some(code.into()), message: format!("{code}: {message}") })
}

fn tried(class: &EC2NodeClass, outcome: DryRun) -> Ledger {
    let mut ledger = Ledger::default();
    ledger.note_dry_run(class, outcome, at(0));
    serde_json::from_value(json!(ledger)).unwrap()
}

fn untried() -> EC2NodeClass {
    judged(&class(json!({})), &Ledger::default()).class
}

#[test]
fn a_class_is_ready_after_one_dry_run_and_is_tried_again_only_when_it_changes() {
    let class = untried();
    assert_eq!((reason(&class), class.is_ready()), ("AwaitingDryRun", false));
    assert!(Ledger::default().next_dry_run(&class).is_some_and(|due| due <= at(0)));

    let ledger = tried(&class, DryRun::Passed);
    let mut class = judged(&class, &ledger).class;
    class.annotate(crate::api::annotations::NODE_CLASS_HASH, "1");
    assert!(class.is_ready() && ledger.next_dry_run(&class).is_none());
    let changes: [fn(&mut EC2NodeClass); 3] = [
        |it| it.status.amis[0].id = "ami-2".into(),
        |it| it.annotate("retry", "1"),
        |it| it.metadata.uid = Some("new".into()),
    ];
    for change in changes {
        let mut changed = class.clone();
        change(&mut changed);
        assert!(ledger.next_dry_run(&changed).is_some());
    }
    class.metadata.generation = Some(2);
    assert_eq!(reason(&judged(&class, &ledger).class), "AwaitingDryRun");
}

#[test]
fn only_a_policy_stops_a_class_that_has_worked() {
    let early = "Value (x) for parameter iamInstanceProfile.name is invalid";
    for (outcome, when_new, stops) in [
        (outcome("UnauthorizedOperation", "no"), "RunInstancesAuthCheckFailed", true),
        (outcome("InvalidBlockDeviceMapping", "too small"), "DryRunFailed", false),
        (outcome("InvalidParameterValue", early), "AwaitingDryRun", false),
        (outcome("InvalidLaunchTemplateName.NotFoundException", ""), "AwaitingDryRun", false),
        (outcome("RequestLimitExceeded", ""), "AwaitingDryRun", false),
        (outcome("Unsupported", "not in this zone"), VALIDATION_SUCCEEDED, false),
    ] {
        let ledger = tried(&untried(), outcome.clone());
        assert_eq!(reason(&judged(&untried(), &ledger).class), when_new, "{outcome:?}");
        let Assessment { class, events } = judged(&ready(), &ledger);
        assert_eq!((class.is_ready(), events.len()), (!stops, outcome.is_refusal().into()), "{outcome:?}");
    }
    assert!(judged(&ready(), &Ledger::default()).class.is_ready());
}

#[test]
fn a_refusal_is_tried_again_less_and_less_often() {
    let denied = outcome("UnauthorizedOperation", "No. Encoded authorization failure message: x1");
    let mut ledger = tried(&untried(), denied.clone());
    let class = judged(&untried(), &ledger).class;
    assert_eq!(class.condition(VALIDATION_SUCCEEDED).unwrap().message, "UnauthorizedOperation: No.");
    for minutes in [1, 2, 4, 8].into_iter().chain([10; 40]) {
        assert_eq!(ledger.next_dry_run(&class), Some(at(minutes)));
        ledger.note_dry_run(&class, denied.clone(), at(0));
    }
}

#[test]
fn a_class_that_cannot_launch_anyway_is_not_tried() {
    let mut deleted = ready();
    deleted.metadata.deletion_timestamp = Some(at(0).into());
    let mut invalid = ready();
    invalid.spec.role = None;
    let without_subnets = after(&ready(), Findings { subnets: Some(Ok(Vec::new())), ..found() }, 1).0;
    for class in [deleted, after(&invalid, found(), 1).0, without_subnets, class(json!({}))] {
        assert_eq!(Ledger::default().next_dry_run(&class), None);
    }
}
