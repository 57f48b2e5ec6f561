//! The conditions of NodePools and NodeOverlays.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use joiner_core::api::{EC2NodeClass, Event, NodeOverlay, NodePool};
use joiner_core::catalog::{Catalog, Failures, VolumeRange};
use joiner_core::config::Config;
use joiner_core::function::Function;
use joiner_core::listed::{Listed, Unreadable};
use joiner_core::overlay::Overlays;
use joiner_core::{keys, metrics};
use serde_json::json;

use super::readiness::{assess_pool, show_failures};
use crate::effect::{Decision, Effect, Job, Write};
use crate::{backoff, warm};

pub struct View<'a> {
    pub catalog: &'a Catalog,
    /// The classes as they are in effect, which may be their last revision that resolved.
    pub classes: &'a [EC2NodeClass],
    /// Another invocation may have judged these classes since they were read, and their pools with them.
    pub outdated_classes: &'a [String],
    pub pools: &'a Listed<NodePool>,
    /// `None` if they could not be read.
    pub failures: Option<&'a Failures>,
    pub is_sweep: bool,
    pub keeps_warm_nodes: bool,
}

pub fn reconcile(view: &View, now: Timestamp) -> Decision {
    let Decision { mut jobs, mut reports } = Decision::default();
    reports.events.extend(view.pools.unreadable.iter().map(Unreadable::event));
    for class in view.classes {
        reports.reminders.extend(VolumeRange::of(class).err().map(|it| Event::warning(class, "InvalidAnnotation", it)));
    }
    let wants_warm_nodes = |pool: &&NodePool| !view.keeps_warm_nodes && pool.annotation(keys::WARM_NODES).is_some();
    for pool in view.pools.items.iter().filter(wants_warm_nodes) {
        let message = "The pool gets no warm nodes while the stack's WarmNodes parameter is off";
        reports.reminders.push(Event::warning(pool, "WarmNodesDisabled", message));
    }
    if !view.keeps_warm_nodes {
        jobs.extend(view.pools.items.iter().filter_map(|pool| warm::record(pool, &Default::default())));
    }
    // Resolved instance types take megabytes, so only one class's are kept at a time.
    let mut by_class = BTreeMap::<_, Vec<_>>::new();
    for pool in view.pools.items.iter().filter(|pool| !pool.is_deleting()) {
        by_class.entry(&pool.spec.template.spec.node_class_ref.name).or_default().push(pool);
    }
    by_class.retain(|class_name, _| !view.outdated_classes.contains(class_name));
    for (class_name, pools) in by_class {
        let class = view.classes.iter().find(|class| class.name() == class_name);
        // Shortages and observed memory change what a pool can launch today, not whether it is valid.
        let (shortages, observed, settings) = Default::default();
        let types =
            class.map(|class| view.catalog.resolve(class, &shortages, &observed, &settings, now)).unwrap_or_default();
        for pool in pools {
            let mut next = pool.clone();
            let warnings = assess_pool(&mut next, class, &types, now);
            if let Some(failures) = view.failures {
                reports.events.extend(show_failures(&mut next, failures, now));
                let kinds: BTreeSet<_> = failures.of(pool.name(), now).iter().map(|it| it.diagnosis.kind).collect();
                for kind in kinds.iter().filter(|_| view.is_sweep) {
                    reports.count(metrics::POOLS_FAILING, Some(kind.as_str()), 1);
                }
            }
            reports.events.extend(warnings.into_iter().chain(backoff::events(pool, now)));
            jobs.extend((next.status != pool.status).then(|| set_status(pool, &next)));
        }
    }
    Decision { jobs, reports }
}

fn set_status(pool: &NodePool, next: &NodePool) -> Job {
    let write = Effect::new("set the pool's status", "its conditions have changed", Write::update_status(pool, next));
    let mut job = Job::new(json!({"node_pool": pool.name()}), [write]).routine();
    if next.is_ready() != pool.is_ready() {
        job.on_success.info("a NodePool's readiness changed", json!({"ready": next.is_ready()}));
        if next.is_ready() {
            job.on_success.wake(Function::Provisioner);
        }
    }
    job
}

pub fn reconcile_overlays(view: &View, overlays: &Listed<NodeOverlay>, config: &Config, now: Timestamp) -> Decision {
    let mut decision = Decision::default();
    decision.reports.events.extend(overlays.unreadable.iter().map(Unreadable::event));
    let judged = Overlays::judge(&overlays.items, &view.pools.items, |name| {
        let mut class = view.classes.iter().find(|it| it.name() == name && it.is_ready() && !it.is_deleting())?.clone();
        config.narrow(&mut class);
        Some(view.catalog.resolve(&class, &Default::default(), &Default::default(), &config.catalog, now))
    });
    for overlay in &overlays.items {
        let (next, event) = judged.assess(overlay, now);
        if next.status != overlay.status {
            let write = Write::update_status(overlay, &next);
            let effect = Effect::new("set the overlay's status", "its conditions have changed", write);
            decision.jobs.push(Job::new(json!({"node_overlay": overlay.name()}), [effect]).routine());
        }
        decision.reports.events.extend(event);
    }
    decision
}
