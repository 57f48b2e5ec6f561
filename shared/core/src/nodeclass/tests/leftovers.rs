use std::collections::BTreeMap;

use super::*;
use crate::api::{NodeClaim, NodeClassRef, annotations, tags};
use crate::{keys, labels};

fn owned_by(cluster: &str, region: &str) -> BTreeMap<String, String> {
    let all = [(tags::EKS_CLUSTER_NAME, cluster), (tags::NODE_CLASS, "default"), (labels::REGION, region)];
    all.map(|(key, value)| (key.into(), value.into())).into()
}

fn template(name: &str, cluster: &str) -> StoredTemplate {
    StoredTemplate { id: "lt-1".into(), name: name.into(), tags: owned_by(cluster, "") }
}

fn profile(name: &str, cluster: &str, region: &str) -> StoredProfile {
    StoredProfile { id: "AIPA1".into(), name: name.into(), roles: Vec::new(), tags: owned_by(cluster, region) }
}

fn claim(name: &str, annotations: Value) -> NodeClaim {
    let metadata = json!({"name": name, "uid": "u", "annotations": annotations});
    serde_json::from_value(json!({"metadata": metadata, "spec": {"nodeClassRef": NodeClassRef::ec2("default")}}))
        .unwrap()
}

#[test]
fn only_what_was_made_for_this_cluster_is_spare() {
    let needs = Needs::of([], &[], "prod", "here");
    assert_eq!(needs.spares_template(&template("karpenter.k8s.aws/1", "prod")), Some("default"));
    assert_eq!(needs.spares_profile(&profile("prod_1", "prod", "here")), Some("default"));
    let mut classless = template("karpenter.k8s.aws/1", "prod");
    classless.tags.remove(tags::NODE_CLASS);
    for other in [template("karpenter.k8s.aws/1", "prod-2"), template("by-hand", "prod"), classless] {
        assert_eq!(needs.spares_template(&other), None, "{other:?}");
    }
    for other in
        [profile("prod_1", "Prod", "here"), profile("prod_1", "prod", "there"), profile("prod_nodes", "prod", "here")]
    {
        assert_eq!(needs.spares_profile(&other), None, "{other:?}");
    }
}

#[test]
fn what_a_class_a_node_or_a_launch_names_is_needed() {
    let templates = json!([{"name": "karpenter.k8s.aws/1", "image": "ami-1", "prices": {}}]);
    let request = json!({"market": "spot", "zones": [], "templates": templates, "tags": {}});
    let order = json!({"request": request, "annotations": {annotations::INSTANCE_PROFILE_NAME: "prod_1"}});
    let record = json!({"version": 1, "uid": "u", "attempt": 1, "order": order}).to_string();
    let claims =
        [claim("a", json!({keys::LAUNCH: record})), claim("b", json!({annotations::INSTANCE_PROFILE_NAME: "prod_2"}))];
    let mut adopted = class(json!({}));
    adopted.status.instance_profile = Some("prod_3".into());
    let Some(ProfileSource::Managed(coming)) = profile_source(&adopted, "prod", "here") else { panic!() };
    let classes = [adopted, class(json!({"instanceProfile": "PROD_4"}))];

    let needs = Needs::of(&classes, &claims, "prod", "here");
    let names = ["prod_1", "prod_2", "prod_3", "prod_4", &coming.name, "prod_5"];
    let spare = names.into_iter().filter(|name| needs.spares_profile(&profile(name, "prod", "here")).is_some());
    assert_eq!(Vec::from_iter(spare), ["prod_5"]);
    assert_eq!(needs.spares_template(&template("karpenter.k8s.aws/1", "prod")), None);
    assert!(needs.spares_template(&template("karpenter.k8s.aws/2", "prod")).is_some());
}

#[test]
fn a_launch_record_that_cannot_be_read_keeps_all_of_its_classs() {
    let claims = [claim("a", json!({keys::LAUNCH: "{"}))];
    let needs = Needs::of([], &claims, "prod", "here");
    assert_eq!(needs.spares_template(&template("karpenter.k8s.aws/1", "prod")), None);
    assert_eq!(needs.spares_profile(&profile("prod_1", "prod", "here")), None);
}

#[test]
fn tidying_is_hourly_and_forgets_classes_that_are_gone() {
    let mut ledger = Ledger::default();
    ledger.note_dry_run(&ready(), DryRun::Passed, at(0));
    assert!(ledger.is_tidying_due(at(0)));
    ledger.note_tidying(["lt-1".into()].into(), &[ready()], at(0));
    assert_eq!([59, 60].map(|minute| ledger.is_tidying_due(at(minute))), [false, true]);
    assert!(ledger.was_spare("lt-1") && ledger.next_dry_run(&ready()).is_none());
    ledger.note_tidying([].into(), &[], at(60));
    assert!(!ledger.was_spare("lt-1") && ledger.next_dry_run(&ready()).is_some());
}

#[test]
fn a_class_waits_for_its_own_claims_and_keeps_other_finalizers() {
    let mut class = ready();
    class.metadata.finalizers = Some(vec!["example.com/other".into()]);
    let added = finalizer::added(&finalizer::added(&class));
    assert!(finalizer::is_present(&added) && finalizer::released(&added) == class);

    let mut claims: Vec<_> = (1..=8).map(|number| claim(&format!("c{number}"), json!({}))).collect();
    claims[0].spec.node_class_ref.name = "other".into();
    assert_eq!(finalizer::awaits_claims(&class, &claims[..1]), None);
    assert!(finalizer::awaits_claims(&class, &claims).unwrap().message.contains("c2, c3, c4, c5, c6 and 2 more"));
}
