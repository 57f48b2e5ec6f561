//! Waiting for a turn at EC2's rate limit.

use std::sync::Mutex;

use joiner_controllers::provisioner::Turns;
use tokio::time::{Instant, sleep};

use super::locked;

pub(super) struct Turnstile {
    start: Instant,
    turns: Mutex<Turns>,
    /// Tokio's lock is fair, so callers keep their order.
    front: tokio::sync::Mutex<()>,
}

impl Turnstile {
    pub(super) fn new(turns: Turns) -> Self {
        Self { start: Instant::now(), turns: turns.into(), front: tokio::sync::Mutex::default() }
    }

    pub(super) async fn pass(&self) {
        let _front = self.front.lock().await;
        let take = || locked(&self.turns).take(self.start.elapsed());
        while let Err(wait) = take() {
            sleep(wait).await;
        }
    }

    pub(super) fn throttled(&self) {
        locked(&self.turns).throttled(self.start.elapsed());
    }

    pub(super) fn out_of_instances(&self) {
        locked(&self.turns).out_of_instances(self.start.elapsed());
    }
}
