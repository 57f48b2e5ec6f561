use joiner_core::api::NodeClassRef;
use joiner_core::api::condition::REGISTERED;
use joiner_core::catalog::ReservationKind;
use joiner_core::launch::fixtures::{Scene, cluster, from_json, kind, now, on_demand, reserved, spot};
use joiner_core::{keys, labels};
use serde_json::json;

use super::*;
use crate::lifecycle;

fn ago(seconds: i64) -> Timestamp {
    now() - SignedDuration::from_secs(seconds)
}

/// Karpenter's, from an hour ago.
fn claim(name: &str, types: &[&str]) -> NodeClaim {
    let mut claim: NodeClaim = from_json(json!({
        "metadata": {
            "name": name,
            "uid": name,
            "creationTimestamp": ago(3600),
            "finalizers": ["karpenter.sh/termination"],
            "labels": {labels::NODE_POOL: "general"},
            "annotations": {NODE_POOL_HASH_VERSION: "v3"},
        },
        "spec": {
            "nodeClassRef": NodeClassRef::ec2("default"),
            "requirements": [{"key": labels::INSTANCE_TYPE, "operator": "In", "values": types}],
        },
    }));
    claim.set_condition(LAUNCHED, ConditionStatus::Unknown, AWAITING_RECONCILIATION, "", ago(3600));
    claim
}

fn instance(id: &str, instance_type: &str) -> Instance {
    Instance {
        id: id.into(),
        instance_type: instance_type.into(),
        zone: "a".into(),
        image_id: "ami-1".into(),
        state: InstanceState::Running,
        launched_at: Some(ago(3598)),
        tags: [(tags::NODE_POOL.into(), "general".into()), (tags::NODE_CLASS.into(), "default".into())].into(),
        placement: Default::default(),
    }
}

fn adopted(claims: &[NodeClaim], instances: &[Instance]) -> Vec<NodeClaim> {
    let offerings = || [on_demand(2.0), spot(1.0), reserved(ReservationKind::Default, 0.1, 0)];
    let class = Scene::new([]).class;
    let classes = [(&class, vec![kind("small", offerings()), kind("large", offerings())])];
    let all = adopt(&Vec::from_iter(claims), instances, &["i-recorded"].into(), &classes, &cluster(), now());
    let mut all: Vec<_> = all.into_iter().map(|it| it.after).collect();
    all.sort_by(|a, b| a.name().cmp(b.name()));
    all
}

#[test]
fn each_instance_goes_to_one_claim_that_asks_for_it() {
    let claims = [claim("a", &["small", "large"]), claim("b", &["small"]), claim("c", &["small"])];
    let all = adopted(&claims, &[instance("i-1", "small"), instance("i-2", "large")]);
    assert_eq!(all.iter().map(NodeClaim::instance_id).collect::<Vec<_>>(), [Some("i-2"), Some("i-1"), None]);
    assert!(claims.iter().all(awaits_adoption) && !all.iter().any(awaits_adoption));
    assert_eq!(
        (all[0].label(labels::INSTANCE_TYPE), all[0].status.image_id.as_deref()),
        (Some("large"), Some("ami-1"))
    );
}

#[test]
fn an_instance_that_cannot_be_the_claims_is_passed_over() {
    let changes: [fn(&mut Instance); 7] = [
        |it| it.id = "i-recorded".into(),
        |it| it.launched_at = Some(ago(3700)),
        |it| it.state = InstanceState::ShuttingDown,
        |it| it.zone = "b".into(),
        |it| it.tags.extend([(tags::NODE_CLAIM.into(), "lost".into())]),
        |it| it.tags.extend([(tags::NODE_POOL.into(), "other".into())]),
        |it| it.tags.extend([(tags::NODE_CLASS.into(), "other".into())]),
    ];
    for change in changes {
        let mut other = instance("i-1", "small");
        change(&mut other);
        assert_eq!(adopted(&[claim("a", &["small"])], &[other.clone()])[0].instance_id(), None, "{other:?}");
    }
}

#[test]
fn the_claim_says_how_its_instance_was_bought() {
    let bought = |is_spot, reservation: Option<&str>, label: Option<&str>| {
        let (mut claim, mut instance) = (claim("a", &["small"]), instance("i-1", "small"));
        (instance.placement.is_spot, instance.placement.reservation) = (is_spot, reservation.map(Into::into));
        claim.metadata.labels.get_or_insert_default().extend(label.map(|it| (labels::CAPACITY_TYPE.into(), it.into())));
        let after = adopted(&[claim], &[instance]).remove(0);
        after.instance_id().and(after.label(labels::CAPACITY_TYPE)).unwrap_or_default().to_owned()
    };
    assert_eq!([bought(true, None, None), bought(false, None, None)], ["spot", "on-demand"]);
    assert_eq!([bought(false, Some("cr-0"), None), bought(false, Some("cr-open"), None)], ["reserved", "on-demand"]);
    assert_eq!(bought(true, None, Some("on-demand")), "");
}

#[test]
fn its_timeouts_count_from_the_adoption() {
    let is_given_up = |claim: &NodeClaim, seconds: i64| {
        let facts = lifecycle::Facts { nodes: &[], instances: None, cluster_name: "prod", steers: true };
        let decision = lifecycle::decide(claim, &facts, None, &Default::default(), ago(-seconds));
        decision.job.effects.iter().any(|step| matches!(step.write, crate::effect::Write::Delete { .. }))
    };
    let claims = [claim("a", &["small"]), claim("b", &["small"])];
    let all = adopted(&claims, &[instance("i-1", "small")]);
    assert_eq!(all[0].condition(REGISTERED).unwrap().since(), Some(now()));
    assert_eq!([&claims[0], &all[0], &all[1]].map(|claim| is_given_up(claim, 0)), [false; 3]);
    assert_eq!([is_given_up(&all[0], 900), is_given_up(&all[1], 300)], [true; 2]);
}

#[test]
fn a_young_claim_with_no_instance_waits_for_ec2_to_list_one() {
    let mut young = claim("a", &["small"]);
    young.metadata.creation_timestamp = from_json(json!(ago(10)));
    let claims = [young];
    assert_eq!(adopted(&claims, &[]), []);
    let listed = Instance { launched_at: Some(ago(8)), ..instance("i-1", "small") };
    assert_eq!(adopted(&claims, &[listed])[0].instance_id(), Some("i-1"));
}

#[test]
fn a_claim_waits_until_its_classs_placement_group_is_known() {
    let mut class = Scene::new([]).class;
    class.spec.placement_group_selector = from_json(json!({"name": "group"}));
    let (claim, classes) = (claim("a", &["small"]), [(&class, vec![kind("small", [on_demand(2.0)])])]);
    assert_eq!(adopt(&[&claim], &[instance("i-1", "small")], &[].into(), &classes, &cluster(), now()), []);
}

/// As a backup brings it back: with its annotations, a new UID and no status.
fn restored(name: &str, annotation: &str) -> NodeClaim {
    let mut claim = claim(name, &["small"]);
    claim.annotate(NODE_POOL_HASH_VERSION, joiner_core::api::HASH_VERSION);
    claim.annotate(annotation, "i-2");
    (claim.status, claim.metadata.creation_timestamp) = (Default::default(), None);
    claim
}

#[test]
fn a_restored_claim_finds_its_instance_and_is_never_launched() {
    let mut instances = [instance("i-1", "small"), instance("i-2", "small")];
    instances[1].tags.insert(tags::NODE_CLAIM.into(), "a".into());
    for annotation in [keys::PRICE_PER_HOUR, TAGGED, keys::UNCLAIMED_INSTANCE] {
        let claim = restored("a", annotation);
        assert!(awaits_adoption(&claim));
        let after = adopted(std::slice::from_ref(&claim), &instances).remove(0);
        assert!(after.instance_id() == Some("i-2") && after.is_true(LAUNCHED) && !after.status.capacity.is_empty());

        let without = |instances, recorded: &[_]| {
            adopt(&[&claim], instances, &recorded.iter().copied().collect(), &[], &cluster(), now())[0].obsolete
        };
        assert!(without(&instances, &[]).is_none(), "it needs no class");
        assert!(without(&instances[..1], &[]).is_some() && without(&instances, &["i-2"]).is_some());
    }
}
