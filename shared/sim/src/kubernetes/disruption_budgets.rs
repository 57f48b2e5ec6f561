//! The controller that counts how many pods each PodDisruptionBudget can spare.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::api::{ApiServer, Change, Kind, Object, selects};
use crate::world::World;

pub(super) fn react(world: &mut World, change: &Change) {
    let budgets: Vec<_> = match change.object.kind() {
        Kind::Pod => world.api.budgets_of(&change.object).map(|it| it.key().to_owned()).collect(),
        Kind::PodDisruptionBudget => vec![change.object.key().to_owned()],
        _ => return,
    };
    for key in budgets {
        world.enqueue(format!("budget {key}"), move |world| {
            if let Some(budget) = world.api.get(Kind::PodDisruptionBudget, &key).cloned() {
                let status = status(&world.api, &budget);
                world.api.edit(&budget, |json| json["status"] = status);
            }
        });
    }
}

fn status(api: &ApiServer, budget: &Object) -> Value {
    let spec = &budget["spec"];
    let is_selected = |pod: &&Object| pod.namespace() == budget.namespace() && selects(&spec["selector"], pod);
    let pods: Vec<_> = api.all(Kind::Pod).filter(is_selected).collect();
    let owners: BTreeSet<_> = pods.iter().filter_map(|pod| pod.controller()).collect();
    let scale: u64 = owners.iter().filter_map(|(kind, key)| api.get(*kind, key)?["spec"]["replicas"].as_u64()).sum();
    let count = |amount: &Value| {
        let percent = || amount.as_str()?.strip_suffix('%')?.parse::<u64>().ok();
        amount.as_u64().or_else(|| Some((percent()? * scale).div_ceil(100)))
    };
    let expected = if spec["minAvailable"].is_u64() { pods.len() as u64 } else { scale };
    let desired =
        count(&spec["minAvailable"]).or(count(&spec["maxUnavailable"]).map(|it| scale.saturating_sub(it))).unwrap_or(0);
    let healthy = pods.iter().filter(|pod| pod.is_serving()).count() as u64;
    json!({
        "observedGeneration": budget["metadata"]["generation"],
        "expectedPods": expected,
        "desiredHealthy": desired,
        "currentHealthy": healthy,
        "disruptionsAllowed": if expected == 0 { 0 } else { healthy.saturating_sub(desired) },
    })
}
