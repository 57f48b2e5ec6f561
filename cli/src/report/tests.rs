use jiff::SignedDuration;
use serde_json::{Value, json};

use super::bill::Bill;
use super::*;
use crate::history::{self, Key};

fn at(minutes: i64) -> Timestamp {
    Timestamp::constant(1_800_000_000, 0) + SignedDuration::from_mins(minutes)
}

fn index(entries: &[(i64, &str, Value)]) -> Index {
    let entry = |(minutes, kind, mut fields): (i64, &str, Value)| {
        (fields["time"], fields["kind"]) = (json!(at(minutes)), kind.into());
        serde_json::from_value(fields).unwrap()
    };
    Index::of(entries.iter().cloned().map(entry).collect())
}

fn bill(pool: &str, price: f64) -> Value {
    json!({"bill": [{"nodePool": pool, "capacityType": "spot", "nodes": 1, "pricePerHour": price}]})
}

fn pods(namespace: &str, names: &[&str]) -> Value {
    names.iter().map(|name| json!({"namespace": namespace, "name": name, "created": at(0), "started": at(2)})).collect()
}

#[test]
fn the_bill_sums_its_samples_within_the_period_and_counts_a_silence_as_unknown() {
    let samples = [(-10, "bill", bill("a", 6.0)), (5, "bill", bill("a", 12.0)), (100, "bill", bill("a", 3.0))];
    let bill = Bill::of(&index(&samples), at(0), at(120)).unwrap();
    // Five minutes at 6, twenty at 12 and twenty at 3.
    assert!((bill.layers[0].spent - 5.5).abs() < 1e-9);
    assert_eq!(
        (bill.unknown, bill.layers[0].first_price, bill.layers[0].last_price),
        (SignedDuration::from_mins(75), 6.0, 3.0)
    );
    assert!(Bill::of(&index(&samples), at(130), at(140)).is_none());
}

#[test]
fn names_stay_text_in_every_part_of_the_page() {
    let name = "</title></style><script>alert(1)</script>\"'><img src=x>";
    let node = |mut fields: Value| {
        for key in ["node", "nodeClaim", "nodePool", "instanceType", "reason", "message"] {
            fields[key] = name.into();
        }
        fields["pods"] = pods(name, &[name]);
        fields
    };
    let index = index(&[
        (1, "bill", bill(name, 1.0)),
        (2, "evicted", node(json!({}))),
        (3, "chosen", node(json!({"actor": "observer"}))),
        (4, "launched", node(json!({"actor": "karpenter"}))),
        (5, "removed", node(json!({"actor": "karpenter"}))),
    ]);
    let report =
        Report { cluster: name.into(), since: at(0), now: at(10), index, present: None, notes: vec![name.into()] };
    let page = page::of(&report).into_string();
    assert!(!page.contains("<script") && !page.contains("<img") && page.matches("&lt;script&gt;").count() >= 10);
}

#[test]
fn an_observers_last_plan_for_some_pods_stands_beside_the_nodes_that_karpenter_gave_them() {
    let would =
        |names: &[&str], price| json!({"actor": "observer", "pricePerHour": price, "pods": pods("shop", names)});
    let index = index(&[
        (0, "planned", would(&["a"], 9.0)),
        (1, "planned", would(&["a", "b"], 1.0)),
        (1, "planned", would(&["c"], 2.0)),
        (1, "launched", json!({"actor": "karpenter", "instance": "i-1", "pricePerHour": 5.0})),
        (2, "started", json!({"instance": "i-1", "pods": pods("shop", &["a", "b", "c"])})),
        (3, "launched", json!({"actor": "karpenter", "instance": "i-2"})),
    ]);
    let changes = history::changes(&index, at(0));
    let groups = observer::launches(&index, &changes);
    let sizes = Vec::from_iter(groups.iter().map(|it| (it.pods, it.joiner.len(), it.karpenter.len())));
    assert_eq!(sizes, [(0, 0, 1), (3, 2, 1)]);
    assert_eq!(groups[1].joiner.iter().filter_map(|it| it.node.price_per_hour).sum::<f64>(), 3.0);
    // What did not happen is in no total.
    assert_eq!(history::totals(&changes, Key::Reason)[0].launches, 2);
}

#[test]
fn a_pod_counts_once_among_the_evictions_and_a_nodes_price_is_shared_by_namespace() {
    let of_node = |fields: Value| json!({"instance": "i-1", "reason": "Drifted", "pricePerHour": 3.0, "pods": fields});
    let index = index(&[
        (1, "evicted", of_node(pods("shop", &["a", "b"]))),
        (2, "evicted", of_node(pods("shop", &["a"]))),
        (2, "terminating", of_node(pods("bank", &["c"]))),
        (3, "removed", of_node(json!([]))),
    ]);
    assert_eq!(pods::evictions(&index, at(0))[0].pods, 3);
    let totals = history::totals(&history::changes(&index, at(0)), Key::Namespace);
    let totals = Vec::from_iter(totals.iter().map(|it| (&*it.name, it.pods_moved, it.price_change_per_hour)));
    assert_eq!(totals, [("bank", 1, -1.0), ("shop", 2, -2.0)]);
}
