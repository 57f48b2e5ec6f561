//! Turns changes in the cluster into wake-ups for the other functions.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::OptionFuture;
use joiner_cluster::{Change, Object, UNBOUND_PODS};
use joiner_controllers::wake::{Chain, Interest, Pace, Watched};
use joiner_core::api::{CapacityBuffer, EC2NodeClass, NodeClaim, NodePool};
use joiner_core::function::Function;
use k8s_openapi::api::core::v1::{Node, Pod, PodTemplate};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout_at};

use crate::invocation::Invocation;
use crate::settings::WOKEN;

/// Longer than the schedule's minute, so that the next run is watching before this one stops. Each second costs
/// nine cents a month, and a gap only leaves a change to the next sweep.
const RUN_FOR: Duration = Duration::from_secs(66);
const RETRY_PAUSE: Duration = Duration::from_secs(2);

pub(crate) async fn handle(invocation: &Invocation) -> Result<()> {
    let stop = invocation.deadline.min(Instant::now() + RUN_FOR);
    let debouncers = WOKEN.map(|function| Debouncer { function, requested: Notify::new() });
    let has_buffers = Cell::new(false);
    let buffers = async {
        let listed = invocation.optional(invocation.cluster.buffers().await.context("listing CapacityBuffers"));
        has_buffers.set(listed.is_none_or(|listed| !listed.items.is_empty()));
        watch::<CapacityBuffer>(invocation, None, &debouncers, |_| {
            has_buffers.set(true);
            false
        })
        .await;
    };
    let for_buffers = async { tokio::join!(buffers, watch::<PodTemplate>(invocation, None, &debouncers, |_| false)) };
    // A pod that leaves the unbound ones may have taken a buffer's room.
    let takes_room = |change: &Change<Pod>| has_buffers.get() && matches!(change, Change::Removed(_));
    let watching = async {
        tokio::join!(
            watch::<Pod>(invocation, Some(UNBOUND_PODS), &debouncers, takes_room),
            watch::<Node>(invocation, None, &debouncers, |_| false),
            watch::<NodeClaim>(invocation, None, &debouncers, |_| false),
            watch::<NodePool>(invocation, None, &debouncers, |_| false),
            watch::<EC2NodeClass>(invocation, None, &debouncers, |_| false),
            OptionFuture::from(invocation.settings.config.capacity_buffer.then_some(for_buffers)),
            futures::future::join_all(debouncers.iter().map(|debouncer| debouncer.forward(invocation))),
        )
    };
    // Watching ends only by this timeout. A change whose wake-up is still unsent was also seen by the next run.
    let _elapsed = timeout_at(stop, watching).await;
    Ok(())
}

/// Follows one kind. A kind that cannot be watched, say for lack of its CRD, leaves the others running.
async fn watch<K: Object + Watched>(
    invocation: &Invocation,
    fields: Option<&str>,
    debouncers: &[Debouncer],
    needs_plan: impl Fn(&Change<K>) -> bool,
) {
    let wake = |functions: &[Function]| {
        debouncers.iter().filter(|it| functions.contains(&it.function)).for_each(|it| it.requested.notify_one());
    };
    let mut is_late = false;
    let position = loop {
        match invocation.cluster.present::<K>().await.with_context(|| format!("watching {}", K::plural(&()))) {
            Ok(position) => break position,
            Err(error) if !is_late => invocation.report(&error),
            Err(_) => {}
        }
        is_late = true;
        sleep(RETRY_PAUSE).await;
    };
    if is_late {
        wake(K::CONCERNS);
    }
    let interest = RefCell::new(Interest::default());
    let report = |change| {
        if needs_plan(&change) {
            wake(&[Function::Provisioner]);
        }
        match change {
            Change::<K>::Stored(object) => wake(interest.borrow_mut().stored(&object)),
            Change::Removed(object) => wake(interest.borrow_mut().removed(&object)),
            Change::Unknown => wake(K::CONCERNS),
        }
    };
    invocation.cluster.watch(fields, position, report).await;
}

/// Merges all the requests that arrive during a pause into one wake-up after it.
struct Debouncer {
    function: Function,
    requested: Notify,
}

impl Debouncer {
    async fn forward(&self, invocation: &Invocation) {
        let (mut pace, chain) = (Pace::default(), Chain::default().next().unwrap_or_default());
        loop {
            let listening_since = Instant::now();
            self.requested.notified().await;
            let pause = pace.pause_after(listening_since.elapsed());
            if let Err(error) = invocation.send(self.function, chain, Duration::ZERO).await {
                invocation.report(&error);
                self.requested.notify_one();
            }
            sleep(pause).await;
        }
    }
}
