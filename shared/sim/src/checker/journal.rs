//! Whether the journal tells the truth and, where no fault has struck, all of it.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Checker, Truth};
use crate::api::text;
use crate::aws::State;

impl Checker {
    /// For a cluster at rest.
    pub fn judge_journal(&self, lines: &[String], truth: Truth) -> Vec<String> {
        let entries =
            Vec::from_iter(lines.iter().map(|line| serde_json::from_str::<Value>(line).expect("an entry is JSON")));
        let of = |kind: &'static str| entries.iter().filter(move |it| it["kind"] == kind && it["actor"].is_null());
        let instances =
            |kind| BTreeSet::from_iter(of(kind).map(|it| text(&it["instance"])).filter(|id| !id.is_empty()));
        let pods = of("evicted").flat_map(|it| it["pods"].as_array().into_iter().flatten());
        let pods = pods.filter(|pod| !text(&pod["owner"]).starts_with("DaemonSet/")).map(|pod| text(&pod["name"]));

        let claimed = || truth.ec2.own_instances().filter(|it| !it.is_warm());
        let ended = claimed().filter(|it| it.state == State::Terminated);
        let facts = [
            ("launch", instances("launched"), BTreeSet::from_iter(claimed().map(|it| it.id.as_str()))),
            ("removal", instances("removed"), ended.map(|it| it.id.as_str()).collect()),
            ("eviction", pods.collect(), self.evicted.iter().map(|pod| pod.name()).collect()),
        ];
        let mut found = Vec::new();
        for (what, told, happened) in &facts {
            let made_up = told.difference(happened).filter(|name| !truth.api.removed_again.contains(**name));
            found.extend(made_up.map(|name| format!("the journal makes up the {what} of {name}")));
            if truth.faults.count == 0 {
                found.extend(happened.difference(told).map(|name| format!("the journal lacks the {what} of {name}")));
            }
        }
        found
    }
}
