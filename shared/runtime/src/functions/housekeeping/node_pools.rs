//! Writing each NodePool's conditions.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use joiner_cluster::Unreadable;
use joiner_controllers::{backoff, node_pool};
use joiner_core::api::{EC2NodeClass, NodePool};
use joiner_core::catalog::{Catalog, Shortages};
use joiner_core::metrics;

use crate::Invocation;
use crate::functions::housekeeping::Outcome;

pub(crate) async fn update(
    invocation: &Invocation,
    catalog: &Catalog,
    classes: &[EC2NodeClass],
    outcome: &mut Outcome,
) -> Result<()> {
    let listed = invocation.cluster.list::<NodePool>().await.context("listing NodePools")?;
    let mut events: Vec<_> = listed.unreadable.iter().map(Unreadable::event).collect();
    let stored = invocation.cluster.load::<Shortages>().await.context("reading why launches fail");
    let failures = stored.inspect_err(|error| invocation.report(error)).ok().map(|it| it.unwrap_or_default().failures);
    // Resolved types take megabytes, so only one class's are held at a time.
    let mut by_class = BTreeMap::<_, Vec<_>>::new();
    for pool in listed.items.iter().filter(|pool| !pool.is_deleting()) {
        by_class.entry(&pool.spec.template.spec.node_class_ref.name).or_default().push(pool);
    }
    by_class.retain(|class_name, _| !outcome.outdated_classes.contains(class_name));
    for (class_name, pools) in by_class {
        let now = invocation.now();
        let class = classes.iter().find(|class| class.name() == class_name);
        // Shortages and observed memory change what a pool can launch today, not whether it is valid.
        let (shortages, observed, settings) = Default::default();
        let types =
            class.map(|class| catalog.resolve(class, &shortages, &observed, &settings, now)).unwrap_or_default();
        for pool in pools {
            let assessment = node_pool::assess_pool(pool, class, &types, now);
            let mut next = NodePool { status: assessment.status, ..pool.clone() };
            if let Some(failures) = &failures {
                events.extend(joiner_controllers::node_pool::show_failures(&mut next, failures, now));
                let kinds: BTreeSet<_> = failures.of(pool.name(), now).iter().map(|it| it.diagnosis.kind).collect();
                for kind in kinds.into_iter().filter(|_| invocation.is_sweep()) {
                    invocation.count(metrics::POOLS_FAILING, Some(kind.as_str()), 1);
                }
            }
            match invocation.cluster.update_status(pool, &next).await {
                Ok(stored) if stored.is_ready() != pool.is_ready() => {
                    tracing::info!(
                        node_pool = pool.name(),
                        ready = stored.is_ready(),
                        "a NodePool's readiness changed"
                    );
                    outcome.wakes_provisioner |= stored.is_ready();
                }
                Ok(_) => {}
                Err(error) => outcome.note_failure(invocation, error, "NodePool", pool.name()),
            }
            events.extend(assessment.events.into_iter().chain(backoff::events(pool, now)));
        }
    }
    invocation.cluster.notify_all(&events).await;
    Ok(())
}
