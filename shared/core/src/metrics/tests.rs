use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::*;
use crate::api::{NodeClaim, NodeClassRef, NodePool};
use crate::function::Function;

const MANUAL: &str = include_str!("../../../../docs/reference/metrics.md");

fn documents(tally: &Tally) -> Vec<Value> {
    let lines = tally.lines("prod", Timestamp::UNIX_EPOCH).into_iter().flatten();
    lines.map(|line| serde_json::from_str(&line).unwrap()).collect()
}

#[test]
fn the_manual_lists_every_metric_with_its_dimension_and_unit() {
    let cells = |row: &str| row.split('|').skip(1).take(3).map(|cell| cell.trim_matches([' ', '`']).into()).collect();
    let listed: BTreeSet<Vec<String>> = MANUAL.lines().filter(|row| row.starts_with("| `")).map(cells).collect();
    let row =
        |it: &Metric| vec![it.name.into(), it.dimension.unwrap_or_default().into(), format!("{:?}", it.unit.unwrap())];
    assert_eq!(listed, ALL.iter().map(row).collect());
    assert_eq!(listed.len(), ALL.len());
}

#[test]
fn the_manuals_query_sums_every_bucket() {
    let summed: Vec<_> = MANUAL.split("sum(le_").skip(1).filter_map(|rest| rest.split(')').next()).collect();
    let bounds: Vec<_> = LIFETIME_BUCKETS.iter().map(f64::to_string).chain(["inf".into()]).collect();
    assert_eq!(summed, bounds);
}

#[test]
fn the_templates_alarms_and_dashboard_name_only_metrics_that_exist() {
    let words = include_str!("../../../../template.yaml").split(|it: char| !it.is_ascii_lowercase() && it != '_');
    let named: BTreeSet<_> = words.filter(|it| it.starts_with("joiner_") || it.starts_with("karpenter_")).collect();
    assert!(named.is_subset(&ALL.iter().map(|metric| metric.name).collect()), "{named:?}");
    assert!([COLLECTION_HALTED, LONGEST_WAIT, SILENT_FUNCTIONS, ERRORS].iter().all(|it| named.contains(it.name)));
}

#[test]
fn counts_add_up_by_pool_and_zero_makes_no_series() {
    let mut tally = Tally::default();
    for (pool, amount) in [("a", 1), ("b", 0), ("a", 2)] {
        tally.count(NODES_DRAINED, Some(pool), amount);
    }
    let [document] = &documents(&tally)[..] else { panic!("expected one document") };
    assert_eq!((&document["nodepool"], &document[NODES_DRAINED.name]), (&json!("a"), &json!(3.0)));
    assert_eq!(document["_aws"]["CloudWatchMetrics"][0]["Dimensions"], json!([["cluster", "nodepool"]]));
}

#[test]
fn buckets_count_each_lifetime_once_across_documents() {
    let mut tally = Tally::default();
    for seconds in [900.0, 901.0, 3e6].repeat(70) {
        tally.measure(NODE_LIFETIME, Some("a"), seconds);
    }
    let documents = documents(&tally);
    let sum = |bucket: &str| documents.iter().map(|it| it[bucket].as_u64().unwrap()).sum::<u64>();
    assert_eq!(["le_900", "le_1800", "le_2592000", "le_inf"].map(sum), [70, 140, 140, 210]);
    let sizes: Vec<_> = documents.iter().map(|it| it[NODE_LIFETIME.name].as_array().unwrap().len()).collect();
    assert_eq!(sizes, [100, 100, 10]);
}

#[test]
fn a_bad_value_loses_no_other_and_clock_skew_makes_no_negative_sample() {
    let mut tally = Tally::default();
    tally.measure(POOL_PRICE, Some("a"), f64::INFINITY);
    tally.measure(NODE_TERMINATION_DURATION, Some("a"), -0.4);
    let [document] = &documents(&tally)[..] else { panic!("expected one document") };
    assert_eq!(document[NODE_TERMINATION_DURATION.name], 0.0);
}

#[test]
fn a_pools_totals_cover_its_launched_claims_with_or_without_a_recorded_price() {
    let spec = json!({"nodeClassRef": NodeClassRef::ec2("default")});
    let pool = json!({"metadata": {"name": "empty"}, "spec": {"template": {"spec": spec}}});
    let pools: [NodePool; 1] = [serde_json::from_value(pool).unwrap()];
    let claim = |(id, price): (&str, &str)| -> NodeClaim {
        let metadata =
            json!({"labels": {"karpenter.sh/nodepool": "a"}, "annotations": {"joiner/price-per-hour": price}});
        serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": {"providerID": id}})).unwrap()
    };
    let claims = [("aws:///a/i-1", "0.5"), ("aws:///a/i-2", "NaN"), ("", "9")].map(claim);
    let totals = pool_totals(&pools, &claims, |_| Some(0.25));
    assert_eq!(totals[&Some("a")], PoolTotals { nodes: 2, price_per_hour: 0.75 });
    assert_eq!(totals[&Some("empty")], PoolTotals::default());
}

#[test]
fn a_function_is_silent_if_it_is_deployed_and_has_not_swept_lately() {
    let now = Timestamp::UNIX_EPOCH + jiff::SignedDuration::from_mins(10);
    let last_sweep = |function| match function {
        Function::Watcher => None,
        Function::Lifecycle => Some(Timestamp::UNIX_EPOCH),
        _ => Some(now - jiff::SignedDuration::from_mins(2)),
    };
    assert_eq!(silent_functions(last_sweep, true, now), [Function::Watcher, Function::Lifecycle]);
    assert_eq!(silent_functions(last_sweep, false, now), [Function::Lifecycle]);
}

#[test]
fn a_pod_waits_from_when_the_scheduler_first_refused_it() {
    let since = |reason: &str| {
        let condition = json!({"type": "PodScheduled", "status": "False", "reason": reason, "lastTransitionTime": "2026-01-01T00:05:00Z"});
        let pod =
            json!({"metadata": {"creationTimestamp": "2026-01-01T00:00:00Z"}, "status": {"conditions": [condition]}});
        waiting_since(&serde_json::from_value(pod).unwrap())
    };
    assert_eq!(since("Unschedulable"), "2026-01-01T00:05:00Z".parse().ok());
    assert_eq!(since("SchedulingGated"), None);
}

#[test]
fn a_document_is_one_line_that_names_its_fields_and_has_no_blank_dimension() {
    let mut tally = Tally::default();
    assert_eq!(tally.lines("prod", Timestamp::UNIX_EPOCH), []);
    tally.measure(NODE_STARTUP_DURATION, Some(" "), 0.5);
    tally.measure(NODE_STARTUP_DURATION, Some(" "), 1.5);
    let lines = tally.lines("a \"b\"", Timestamp::constant(1_800_000_000, 123_000_000));
    let [Ok(line)] = &lines[..] else { panic!("{lines:?}") };
    assert!(!line.contains('\n'));
    let name = NODE_STARTUP_DURATION.name;
    let directive =
        json!({"Namespace": "Joiner", "Dimensions": [["cluster"]], "Metrics": [{"Name": name, "Unit": "Seconds"}]});
    let metadata = json!({"Timestamp": 1_800_000_000_123_i64, "CloudWatchMetrics": [directive]});
    let expected = json!({"_aws": metadata, "cluster": "a \"b\"", name: [0.5, 1.5]});
    assert_eq!(serde_json::from_str::<Value>(line).unwrap(), expected);
}

#[test]
fn what_cloudwatch_would_drop_is_an_error() {
    let error = |cluster: &str, pool: &str, value| {
        let mut tally = Tally::default();
        tally.measure(POOL_PRICE, Some(pool), value);
        tally.lines(cluster, Timestamp::UNIX_EPOCH).remove(0).unwrap_err()
    };
    for value in [f64::INFINITY, 1e109] {
        assert_eq!(error("prod", "a", value), EmfError::BadValue { name: POOL_PRICE.name, value });
    }
    for text in ["pr\u{f6}d", "a\nb", &"x".repeat(1025)] {
        assert_eq!(error(text, "a", 1.0), EmfError::BadText(text.into()));
        assert_eq!(error("prod", text, 1.0), EmfError::BadText(text.into()));
    }
}

#[test]
fn every_metric_has_a_name_that_cloudwatch_takes_and_that_no_other_field_has() {
    for Metric { name, dimension, .. } in ALL {
        assert!(name.len() <= 255 && name.bytes().all(|it| it.is_ascii_lowercase() || it == b'_'), "{name}");
        assert!(name.starts_with("joiner_") || name.starts_with("karpenter_"), "{name}");
        assert!(matches!(dimension, None | Some("nodepool" | "reason" | "message_type" | "function")), "{name}");
    }
}

#[test]
fn splitting_keeps_every_sample() {
    let (mut tally, samples) = (Tally::default(), Vec::from_iter((0..220).map(|n| f64::from(n) / 7.0)));
    samples.iter().for_each(|sample| tally.measure(SEARCH_DURATION, None, *sample));
    let written: Vec<_> = documents(&tally).iter().map(|it| it[SEARCH_DURATION.name].clone()).collect();
    assert_eq!(written, Vec::from_iter(samples.chunks(100).map(|chunk| json!(chunk))));
}
