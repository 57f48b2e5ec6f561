mod dry_runs;
mod leftovers;
mod revisions;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::*;
use crate::api::condition::*;
use crate::api::{CapacityReservation, EC2NodeClass, Event, SecurityGroup, Subnet};
use crate::records::placement_group::PlacementGroup;

fn at(minutes: i64) -> Timestamp {
    Timestamp::constant(1_800_000_000, 0) + SignedDuration::from_mins(minutes)
}

fn class(changes: Value) -> EC2NodeClass {
    let mut spec = json!({
        "role": "node",
        "amiSelectorTerms": [{"alias": "al2023@latest"}],
        "subnetSelectorTerms": [{"tags": {"discovery": "prod"}}],
        "securityGroupSelectorTerms": [{"id": "sg-1"}],
    });
    spec.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    serde_json::from_value(json!({"metadata": {"name": "default", "generation": 1}, "spec": spec})).unwrap()
}

fn image(id: &str, architecture: &str, created: i64) -> Image {
    Image { id: id.into(), architecture: architecture.into(), created: Some(at(created)), ..Image::default() }
}

fn found() -> Findings {
    let subnet = |id: &str| Subnet { id: id.into(), zone: "us-east-1a".into(), ..Subnet::default() };
    Findings {
        subnets: Some(Ok(vec![subnet("subnet-2"), subnet("subnet-1"), subnet("subnet-2")])),
        security_groups: Some(Ok(vec![SecurityGroup { id: "sg-1".into(), ..SecurityGroup::default() }])),
        images: Some(Ok(FoundImages { images: vec![image("ami-1", "amd64", -9)], ..FoundImages::default() })),
        reservations: Some(Ok(Vec::new())),
        instance_profile: Some(Ok(Some("profile".into()))),
        placement_group: Some(Ok(None)),
    }
}

fn failure<T>(code: &str) -> Read<T> {
    Err(ReadFailure { code: Some(code.into()), message: format!("AWS said {code}") })
}

fn failures(code: &str) -> Findings {
    Findings {
        subnets: Some(failure(code)),
        security_groups: Some(failure(code)),
        images: Some(failure(code)),
        reservations: Some(failure(code)),
        instance_profile: Some(failure(code)),
        placement_group: Some(failure(code)),
    }
}

fn after(class: &EC2NodeClass, findings: Findings, minute: i64) -> (EC2NodeClass, Vec<Event>) {
    let Assessment { class, events } = assess(class, validate(class).map(|()| findings), None, at(minute));
    (class, events)
}

fn ready() -> EC2NodeClass {
    after(&class(json!({})), found(), 0).0
}

fn spelled(queries: &[Query]) -> Vec<String> {
    let spell = |query: &Query| query.filters.iter().map(|it| format!("{}={}", it.name, it.value)).collect::<Vec<_>>();
    queries.iter().map(|query| spell(query).join(" & ")).collect()
}

#[test]
fn a_class_that_finds_everything_is_ready_and_stays_as_it_is() {
    let class = ready();
    assert!(class.is_ready());
    assert_eq!(class.status.subnets.iter().map(|subnet| &subnet.id).collect::<Vec<_>>(), ["subnet-1", "subnet-2"]);
    assert_eq!(after(&class, found(), 1), (class, Vec::new()));
}

#[test]
fn finding_nothing_gives_a_condition_and_an_event_that_name_the_field() {
    for (findings, condition, reason, names) in [
        (
            Findings { subnets: Some(Ok(Vec::new())), ..found() },
            SUBNETS_READY,
            "SubnetsNotFound",
            "subnetSelectorTerms",
        ),
        (
            Findings { security_groups: Some(Ok(Vec::new())), ..found() },
            SECURITY_GROUPS_READY,
            "SecurityGroupsNotFound",
            "securityGroup",
        ),
        (Findings { images: Some(Ok(FoundImages::default())), ..found() }, AMIS_READY, "AMINotFound", "al2023@latest"),
        (
            Findings { instance_profile: Some(Ok(None)), ..found() },
            INSTANCE_PROFILE_READY,
            "InstanceProfileNotFound",
            "profile",
        ),
    ] {
        let (class, events) = after(&ready(), findings.clone(), 1);
        assert_eq!(class.condition(condition).unwrap().reason, reason);
        assert!(class.condition(READY).unwrap().is_false());
        assert!(matches!(&events[..], [event, ..] if event.reason == reason && event.message.contains(names)));
        assert_eq!(after(&class, findings, 2).0, class);
        assert!(after(&class, found(), 3).0.is_ready());
    }
}

#[test]
fn a_failed_read_leaves_a_good_status_alone() {
    for code in ["RequestLimitExceeded", "UnauthorizedOperation"] {
        let (class, events) = after(&ready(), failures(code), 1);
        assert_eq!(class, ready());
        assert!(events[0].message.contains(code));
    }
}

#[test]
fn an_old_answer_does_not_vouch_for_a_changed_spec() {
    let mut changed = ready();
    changed.metadata.generation = Some(2);
    let (class, _) = after(&changed, Findings { subnets: Some(failure("InternalError")), ..found() }, 1);
    assert!(!class.is_ready() && !class.condition(READY).unwrap().is_false());
    assert_eq!(class.status.subnets, changed.status.subnets);
}

#[test]
fn a_refusal_fails_a_class_that_never_worked() {
    let (class, _) =
        after(&class(json!({})), Findings { instance_profile: Some(failure("NoSuchEntity")), ..found() }, 0);
    let ready = class.condition(READY).unwrap();
    assert!(ready.is_false() && ready.message.contains("NoSuchEntity"));
}

#[test]
fn a_spec_that_cannot_launch_says_why() {
    for (changes, names) in [
        (json!({"amiSelectorTerms": [{"alias": "ubuntu@latest"}]}), "ubuntu"),
        (json!({"amiSelectorTerms": [{"alias": "bottlerocket@latest"}], "userData": "#!/bin/sh\nls"}), "TOML"),
        (json!({"amiSelectorTerms": [{"id": "ami-1"}]}), "amiFamily"),
        (json!({"amiSelectorTerms": [{"alias": "al2023@../x"}]}), "al2023@../x"),
        (json!({"amiSelectorTerms": [{"alias": "al2023@latest"}, {"id": "ami-1"}]}), "only term"),
        (json!({"amiSelectorTerms": [{"owner": "amazon"}]}), "amiSelectorTerms"),
        (json!({"subnetSelectorTerms": []}), "subnetSelectorTerms"),
        (json!({"securityGroupSelectorTerms": [{"id": "sg-1"}, {"tags": {}}]}), "securityGroupSelectorTerms"),
        (json!({"instanceProfile": "both"}), "exactly one"),
        (json!({"tags": {"karpenter.sh/nodepool": "x"}}), "karpenter.sh/nodepool"),
        (json!({"tags": {"team": "x".repeat(257)}}), "team"),
        (json!({"kubelet": {"maxPods": -1}}), "maxPods"),
        (json!({"kubelet": {"kubeReserved": {"cpu": "5%"}}}), "kubeReserved"),
        (json!({"kubelet": {"evictionHard": {"memory.available": "101%"}}}), "evictionHard"),
        (json!({"kubelet": {"evictionSoft": {"memory.available": "5%"}}}), "evictionSoftGracePeriod"),
        (json!({"blockDeviceMappings": [{"deviceName": "/dev/xvda", "ebs": {"volumeSize": "big"}}]}), "big"),
        (json!({"blockDeviceMappings": [{"ebs": {"volumeSize": "1Gi"}}]}), "deviceName"),
        (json!({"blockDeviceMappings": [{"deviceName": "sdb"}, {"deviceName": "sdb"}]}), "[1]: the device"),
        (json!({"blockDeviceMappings": [{"deviceName": "sdb", "ebs": {"volumeType": "gp2", "iops": 1}}]}), "iops"),
        (json!({"blockDeviceMappings": [{"deviceName": "sdb", "ebs": {"kmsKeyID": "k", "encrypted": false}}]}), "kms"),
        (json!({"associatePublicIPAddress": true, "networkInterfaces": [{}, {"deviceIndex": 1}]}), "associatePublic"),
        (json!({"userData": "x".repeat(16_000)}), "user data"),
        (json!({"placementGroupSelector": {"name": "tight"}}), "placementGroupSelector"),
    ] {
        let (class, events) = after(&class(changes), found(), 0);
        let ready = class.condition(READY).unwrap();
        assert!(ready.is_false() && ready.message.contains(names), "{names}: {}", ready.message);
        assert!(matches!(&events[..], [event] if event.message.contains(names)), "{events:?}");
    }
}

#[test]
fn each_term_is_one_query_and_only_tag_values_and_names_are_patterns() {
    let spec = class(json!({
        "subnetSelectorTerms": [{"tags": {"a,b": "x, \"y\"", "any": "*"}}, {"id": "subnet-*"}, {}],
        "securityGroupSelectorTerms": [{"name": "node-*"}],
        "capacityReservationSelectorTerms": [{"id": "cr-1"}, {"tags": {"team": "ml"}, "ownerID": "1"}],
    }))
    .spec;
    assert_eq!(spelled(&subnet_queries(&spec)), ["tag:a,b=x, \"y\" & tag:any=*", r"subnet-id=subnet-\*"]);
    assert_eq!(spelled(&security_group_queries(&spec)), ["group-name=node-*"]);
    assert_eq!(spelled(&reservation_queries(&spec)), ["", "tag:team=ml & owner-id=1"]);
    assert_eq!(reservation_queries(&spec)[0].reservation_id.as_deref(), Some("cr-1"));
}

#[test]
fn an_image_name_never_matches_a_strangers_image() {
    let spec =
        class(json!({"amiSelectorTerms": [{"name": "eks-*"}, {"name": "eks-*", "owner": "1"}, {"id": "ami-1"}]})).spec;
    let queries = image_queries(&spec, ["ami-2", ""]);
    assert_eq!(spelled(&queries), ["name=eks-*", "name=eks-*", "image-id=ami-1", "image-id=ami-2"]);
    assert_eq!(queries.iter().map(|query| query.owners.join(",")).collect::<Vec<_>>(), ["self,amazon", "1", "", ""]);
}

#[test]
fn a_capacity_block_is_expiring_in_its_last_forty_minutes() {
    let block: CapacityReservation =
        serde_json::from_value(json!({"id": "cr-1", "reservationType": "capacity-block", "endTime": at(100)})).unwrap();
    let states = [59, 60].map(|minute| {
        let (class, _) = after(&ready(), Findings { reservations: Some(Ok(vec![block.clone()])), ..found() }, minute);
        class.status.capacity_reservations[0].state.clone().unwrap()
    });
    assert_eq!(states, ["active", "expiring"]);
}

#[test]
fn each_role_and_region_gets_a_profile_of_its_own() {
    let managed = |role, region| match profile_source(&class(json!({"role": role})), "prod", region) {
        Some(ProfileSource::Managed(profile)) => profile,
        other => panic!("{other:?}"),
    };
    let profile = managed("teams/node", "us-east-1");
    assert_eq!(profile, managed("node", "us-east-1"));
    assert!(profile.name.starts_with("prod_") && profile.tags["eks:eks-cluster-name"] == "prod");
    assert_ne!(profile.name, managed("other", "us-east-1").name);
    assert_ne!(profile.name, managed("node", "eu-west-1").name);
}

#[test]
fn a_profile_gets_only_the_tags_that_iam_takes() {
    let tagged = class(json!({"tags": {"team": "café 1/2", "quoted": "\"a\"", "lines": "a\nb", "a,b": ""}}));
    let Some(ProfileSource::Managed(profile)) = profile_source(&tagged, "prod", "us-east-1") else { panic!() };
    assert_eq!(Vec::from_iter(tagged.spec.tags.keys().filter(|key| profile.tags.contains_key(*key))), ["team"]);
}

#[test]
fn a_denied_read_names_the_parameter_that_grants_it() {
    let message = "User: x is not authorized to perform: ssm:GetParameter on resource: parameter/mine".into();
    let images = Some(Err(ReadFailure { code: Some("AccessDeniedException".into()), message }));
    let (class, _) = after(&class(json!({})), Findings { images, ..found() }, 0);
    let verdict = class.condition(AMIS_READY).unwrap();
    assert!(verdict.is_false() && verdict.message.contains("mine (the stack's parameter ImageParameterArns"));
    assert_eq!(class.condition(VALIDATION_SUCCEEDED).unwrap().reason, "DependenciesNotReady");
}

#[test]
fn a_placement_group_is_recorded_while_the_selector_names_it() {
    let group = PlacementGroup { id: "pg-1".into(), name: "tight".into(), ..PlacementGroup::default() };
    let findings = Findings { placement_group: Some(Ok(Some(group.clone()))), ..found() };
    let (mut class, _) = after(&class(json!({"placementGroupSelector": {"name": "tight"}})), findings, 0);
    assert!(class.is_ready());
    assert_eq!(PlacementGroup::of(&after(&class, failures("InternalError"), 1).0), Some(group));
    assert_eq!(PlacementGroup::of(&after(&class, found(), 1).0), None);
    class.spec.placement_group_selector.as_mut().unwrap().name = Some("other".into());
    assert_eq!(PlacementGroup::of(&class), None);
}

#[test]
fn what_was_found_is_read_again_by_sweeps_at_its_interval() {
    let settings = ClassSettings { image_refresh: SignedDuration::from_mins(10), ..ClassSettings::default() };
    let sweep = |minute| Occasion { settings, kubernetes: "1.34".into(), is_sweep: true, now: at(minute) };
    let (mut class, mut ledger) = (ready(), Ledger::default());
    ledger.note_reads(&class, Reads::ALL, &Occasion { settings: ClassSettings::default(), ..sweep(0) });
    ledger.note_reads(&class, Reads::answered_in(&failures("InternalError")), &sweep(0));
    assert_eq!(ledger, Ledger::default());

    ledger.note_reads(&class, Reads::answered_in(&found()), &sweep(0));
    assert_eq!(ledger.reads_due(&class, &sweep(9)), Reads { images: false, ..Reads::ALL });
    assert_eq!(ledger.reads_due(&class, &sweep(10)), Reads::ALL);
    assert_eq!(ledger.reads_due(&class, &Occasion { kubernetes: "1.35".into(), ..sweep(1) }), Reads::ALL);
    let woken = Occasion { is_sweep: false, ..sweep(20) };
    assert_eq!(ledger.reads_due(&class, &woken), Reads { subnets: false, images: false, others: false });
    assert_eq!(after(&class, Findings::default(), 20).0, class);
    class.metadata.generation = Some(2);
    assert_eq!(ledger.reads_due(&class, &woken), Reads::ALL);
}
