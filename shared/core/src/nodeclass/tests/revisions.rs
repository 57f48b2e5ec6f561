use super::*;
use crate::keys;

fn edited(mut before: EC2NodeClass, changes: Value) -> EC2NodeClass {
    before.spec = class(changes).spec;
    before.metadata.generation = before.metadata.generation.map(|generation| generation + 1);
    before
}

fn no_image() -> Findings {
    Findings { images: Some(Ok(FoundImages::default())), ..found() }
}

fn no_subnet() -> Findings {
    Findings { subnets: Some(Ok(Vec::new())), ..found() }
}

fn mistyped() -> Value {
    json!({"amiSelectorTerms": [{"alias": "bottlerocket@v1.999.0"}], "tags": {"team": "web"}})
}

#[test]
fn an_edit_that_does_not_resolve_leaves_the_whole_last_revision_in_effect() {
    for (changes, findings) in [
        (mistyped(), no_image()),
        (json!({"subnetSelectorTerms": [{"tags": {"discovery": "prdo"}}]}), no_subnet()),
        (json!({"role": "nod"}), Findings { instance_profile: Some(failure("NoSuchEntity")), ..found() }),
        (json!({"kubelet": {"maxPods": -1}}), found()),
    ] {
        let (class, events) = after(&edited(ready(), changes), findings.clone(), 1);
        assert!(!class.is_ready() && uses_last_resolved(&class));
        assert_eq!(events.last().unwrap().reason, "UsingLastResolved");
        let used = in_effect(after(&class, findings, 2).0);
        assert!(used.is_ready());
        assert_eq!((&used.spec, used.drift_hash()), (&ready().spec, ready().drift_hash()));
        assert_eq!((used.status.amis, used.status.subnets), (ready().status.amis, ready().status.subnets));
    }
}

#[test]
fn a_second_bad_edit_keeps_the_revision_and_a_good_one_replaces_it() {
    let (first, _) = after(&edited(ready(), mistyped()), no_image(), 1);
    let unjudged = edited(first, json!({"amiSelectorTerms": [{"alias": "al2023@v1"}]}));
    assert!(!in_effect(unjudged.clone()).is_ready());
    let (second, _) = after(&unjudged, no_image(), 2);
    assert_eq!(in_effect(second.clone()).spec, ready().spec);

    let (mended, _) = after(&edited(second, json!({"tags": {"a": "b"}})), found(), 3);
    assert_eq!(in_effect(mended.clone()), mended);
    assert_eq!(in_effect(after(&edited(mended.clone(), mistyped()), no_image(), 4).0).spec, mended.spec);
}

#[test]
fn what_was_taken_away_in_aws_is_not_used_even_after_an_edit() {
    let (class, _) = after(&ready(), no_subnet(), 1);
    assert!(!in_effect(class.clone()).is_ready());
    assert!(!in_effect(after(&edited(class, json!({"tags": {"a": "b"}})), no_subnet(), 2).0).is_ready());
}

#[test]
fn an_alias_with_no_image_for_a_new_kubernetes_version_keeps_its_images() {
    assert_eq!(in_effect(after(&ready(), no_image(), 1).0).status.amis, ready().status.amis);
}

#[test]
fn a_copied_or_damaged_revision_is_ignored() {
    let (broken, _) = after(&edited(ready(), mistyped()), no_image(), 1);
    let (mut copy, mut damaged) = (broken.clone(), broken);
    copy.metadata.uid = Some("other".into());
    damaged.annotate(keys::LAST_RESOLVED, "{");
    assert!(!in_effect(copy).is_ready() && !in_effect(damaged).is_ready());
}
