use std::collections::BTreeMap;
use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::write::GzEncoder;
use jiff::SignedDuration;
use joiner_cluster::Heartbeat;
use joiner_core::catalog::Catalog;
use joiner_core::config::Config;
use joiner_core::function::Function;
use joiner_core::listed::Listed;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::facts::Unread;
use super::helm::Release;
use super::*;

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

fn from<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn refused<T>() -> Read<T> {
    Err(Unread { message: "You may not read it".into(), remedy: "Ask." })
}

fn catalog(hours_ago: i64) -> Catalog {
    let time = NOW - SignedDuration::from_hours(hours_ago);
    let read = json!({"instanceTypes": time, "onDemandPrices": time, "spotPrices": time});
    from(json!({"region": "us-east-1", "types": [{"name": "c6a.large"}], "onDemand": {"c6a.large": 0.1}, "read": read}))
}

fn sweeping(mode: &str, minutes_ago: i64) -> Read<BTreeMap<String, Heartbeat>> {
    let heartbeat = Heartbeat::new(NOW - SignedDuration::from_mins(minutes_ago), mode, "ok", None);
    Ok(Function::ALL.map(|function| (function.name().to_owned(), heartbeat.clone())).into())
}

fn healthy() -> Facts {
    let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    let ready = |spec: Value| json!({"metadata": {"name": "a"}, "spec": spec, "status": status});
    let pool = json!({"template": {"spec": {"nodeClassRef": {"group": "karpenter.k8s.aws"}}}});
    Facts {
        crds: Ok(crds::shipped().into_iter().map(from).collect()),
        releases: BTreeMap::new(),
        rbac: Ok(rbac::shipped(&Config::default())),
        heartbeats: sweeping("active", 1),
        config: Ok(Config::default()),
        is_karpenter_leading: Ok(false),
        karpenters: Ok(Vec::new()),
        cluster_autoscalers: Ok(Vec::new()),
        classes: Ok(Listed { items: vec![from(ready(json!({})))], unreadable: Vec::new() }),
        pools: Ok(Listed { items: vec![from(ready(pool))], unreadable: Vec::new() }),
        catalog: Ok(Some(catalog(12))),
        preview: Ok(Some(Default::default())),
        snapshot: Ok(Default::default()),
        notes: Vec::new(),
    }
}

/// What is not well, as `check status`.
fn after(change: impl FnOnce(&mut Facts)) -> Vec<String> {
    let mut facts = healthy();
    change(&mut facts);
    let unwell = examine(&facts, NOW).into_iter().filter(|row| row.finding.status != Status::Ok);
    let unwell = unwell.inspect(|row| assert!(row.finding.remedy.is_some()));
    unwell.map(|row| format!("{} {:?}", row.check, row.finding.status)).collect()
}

fn with_crd(at: usize, pointer: &str, value: Value) -> Vec<String> {
    after(|facts| {
        let crd = &mut facts.crds.as_mut().unwrap()[at];
        let (mut edited, (parent, key)) = (json!(crd), pointer.rsplit_once('/').unwrap());
        let parent = edited.pointer_mut(parent).unwrap().as_object_mut().unwrap();
        if value.is_null() {
            parent.remove(key)
        } else {
            parent.insert(key.into(), value)
        };
        *crd = from(edited);
    })
}

#[test]
fn a_refused_read_leaves_only_its_own_check_unknown() {
    assert_eq!(after(|_| {}), [""; 0]);
    assert_eq!(after(|facts| (facts.rbac, facts.catalog) = (refused(), Ok(None))), ["rbac Unknown", "prices Problem"]);
}

#[test]
fn a_crd_must_serve_v1_by_itself_and_keep_what_joiner_writes() {
    let status = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties";
    assert_eq!(with_crd(0, "/spec/versions/0/name", "v1beta1".into()), ["crds Problem"]);
    assert_eq!(with_crd(0, "/spec/conversion", json!({"strategy": "Webhook"})), ["crds Problem"]);
    assert_eq!(with_crd(0, &format!("{status}/nodes"), Value::Null), ["crds Warning"]);
    assert_eq!(with_crd(1, &format!("{status}/conditions/items/properties/reason"), Value::Null), ["crds Problem"]);
    assert_eq!(after(|facts| facts.crds = Ok(Vec::new())), ["crds Problem"; 3]);
}

#[test]
fn only_the_policy_in_helms_last_stored_manifest_protects_a_crd() {
    let revision = |version: u32, policy: &str| {
        let manifest = format!(
            "---\n# Source: a.yaml\nkind: CustomResourceDefinition\nmetadata:\n  name: nodepools.karpenter.sh\n  \
             annotations: {{helm.sh/resource-policy: '{policy}'}}\n"
        );
        let mut packed = GzEncoder::new(Vec::new(), Default::default());
        packed.write_all(json!({"manifest": manifest}).to_string().as_bytes()).unwrap();
        let stored = BASE64_STANDARD.encode(BASE64_STANDARD.encode(packed.finish().unwrap()));
        from(json!({"metadata": {"labels": {"version": version.to_string()}}, "data": {"release": stored}}))
    };
    let owned = |live_policy: &str, revisions| {
        after(|facts| {
            let crd = &mut facts.crds.as_mut().unwrap()[0];
            crd.metadata.annotations = from(json!({
                "meta.helm.sh/release-name": "karpenter-crd",
                "meta.helm.sh/release-namespace": "kube-system",
                "helm.sh/resource-policy": live_policy,
            }));
            facts.releases.insert(Release::of(crd).unwrap(), revisions);
        })
    };
    assert_eq!(owned("keep", Ok(vec![revision(10, ""), revision(9, "keep")])), ["helm Problem"]);
    assert_eq!(owned("keep", Ok(vec![revision(10, "keep"), revision(9, "")])), [""; 0]);
    assert_eq!([owned("", refused()), owned("keep", refused())], [["helm Problem"], ["helm Unknown"]]);
    assert_eq!([owned("", Ok(Vec::new())), owned("keep", Ok(Vec::new()))], [vec!["helm Warning"], vec![]]);
}

#[test]
fn a_narrower_role_is_a_problem_and_a_wider_one_a_warning() {
    let with_verbs = |verbs| after(|facts| facts.rbac.as_mut().unwrap()[0]["rules"][0]["verbs"] = verbs);
    assert_eq!(with_verbs(json!([])), ["rbac Problem"]);
    assert_eq!(with_verbs(json!(["*"])), ["rbac Warning"]);
    let renamed = |facts: &mut Facts| facts.config.as_mut().unwrap().leader_election_name = "other".into();
    assert!(after(renamed).contains(&"rbac Problem".into()));
}

#[test]
fn exactly_one_controller_must_act() {
    let with = |mode, is_leading, replicas: i32| {
        after(|facts| {
            (facts.heartbeats, facts.is_karpenter_leading) = (sweeping(mode, 1), Ok(is_leading));
            facts.karpenters = Ok(vec![from(json!({"spec": {"replicas": replicas, "selector": {}, "template": {}}}))]);
        })
    };
    assert_eq!(with("active", false, 0), [""; 0]);
    assert_eq!(with("observe", true, 2), ["karpenter Warning"]);
    for (mode, is_leading, replicas) in [("active", true, 2), ("active", false, 2), ("observe", false, 0)] {
        assert_eq!(with(mode, is_leading, replicas), ["karpenter Problem"]);
    }
}

#[test]
fn silent_functions_and_old_prices_are_problems() {
    let silent = after(|facts| facts.heartbeats = sweeping("active", 5));
    assert_eq!(silent.iter().filter(|it| *it == "functions Problem").count(), Function::ALL.len() - 1);
    assert_eq!(after(|facts| drop(facts.heartbeats.as_mut().unwrap().remove("watcher"))), [""; 0]);
    assert_eq!(after(|facts| facts.catalog = Ok(Some(catalog(25)))), ["prices Problem"; 3]);
}

#[test]
fn estimates_are_a_problem_unless_they_were_chosen() {
    let estimated = |isolated_vpc| {
        after(|facts| {
            let mut stored = json!(catalog(1));
            stored["onDemand"] = json!({});
            facts.catalog = Ok(Some(from(stored)));
            facts.config.as_mut().unwrap().isolated_vpc = isolated_vpc;
        })
    };
    assert_eq!([estimated(false), estimated(true)], [["prices Problem"], ["prices Warning"]]);
}

#[test]
fn a_field_from_a_later_karpenter_is_a_warning() {
    let found = after(|facts| {
        facts.classes.as_mut().unwrap().items[0].spec = from(json!({"laterOptions": {"enabled": true}}));
        facts.pools.as_mut().unwrap().items[0].spec.disruption = from(json!({"novelty": 1}));
    });
    assert_eq!(found, ["nodeClasses Warning", "nodePools Warning"]);
}

#[test]
fn a_shortage_is_a_warning_and_a_quota_a_problem() {
    for (reason, expected) in [("InsufficientCapacity", "nodePools Warning"), ("QuotaExceeded", "nodePools Problem")] {
        let failing = from(json!({"type": "LaunchesFailing", "status": "True", "reason": reason}));
        assert_eq!(after(|facts| facts.pools.as_mut().unwrap().items[0].status.conditions.push(failing)), [expected]);
    }
}
