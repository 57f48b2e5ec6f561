//! A running simulation, as a test drives it.

mod actions;
mod queries;
mod records;
mod staging;

use std::time::Duration;

use serde_json::json;
use tokio::runtime::{Builder, LocalOptions, LocalRuntime};

use crate::clock::{self, Time, hours, minutes, seconds};
use crate::manifests::node_class;
use crate::world::{self, World};
use crate::{Kind, story};

/// How long anything is waited for. It outlasts Joiner's longest wait after an undone move.
const PATIENCE: Duration = hours(3);
/// A cluster is at rest once Joiner has left its nodes alone for this long.
pub(crate) const QUIET: Duration = minutes(6);

/// A cluster with Joiner installed and active. Time passes only in the methods that say so, and those panic as soon
/// as the checker finds a breach. A test that fails prints the story.
pub struct Sim {
    runtime: LocalRuntime,
}

impl Default for Sim {
    fn default() -> Self {
        Self::new()
    }
}

impl Sim {
    /// The variable `SEED` gives a scenario other timings.
    pub fn new() -> Self {
        Self::with_seed(std::env::var("SEED").map_or(0, |seed| seed.parse().expect("SEED is a number")))
    }

    pub fn with_seed(seed: u64) -> Self {
        let runtime =
            Builder::new_current_thread().enable_time().start_paused(true).build_local(LocalOptions::default());
        let sim = Self { runtime: runtime.expect("a runtime needs no resource") };
        world::start(seed);
        story::start();
        sim.with(|_| clock::start());
        sim.with(|world| world.lambda.start_schedules());
        sim.apply(json!({"kind": "Namespace", "metadata": {"name": "default"}}));
        sim.install_crds();
        sim.apply(node_class());
        sim
    }

    pub fn now(&self) -> Time {
        self.with(|_| clock::now())
    }

    pub fn run_for(&self, length: Duration) {
        self.wait(length, minutes(1), || false);
        self.assert_no_breach();
    }

    #[track_caller]
    pub fn run_until(&self, what: &str, condition: impl FnMut() -> bool) {
        let came = self.wait(PATIENCE, seconds(1), condition);
        self.assert_no_breach();
        assert!(came, "waited {PATIENCE:?} for {what}");
    }

    /// Runs for that long, and fails unless the condition holds in every second of it.
    #[track_caller]
    pub fn run_while(&self, what: &str, length: Duration, mut condition: impl FnMut() -> bool) {
        let ended = self.wait(length, seconds(1), || !condition());
        self.assert_no_breach();
        assert!(!ended, "it did not last that {what}");
    }

    /// Runs until every pod is ready and nothing is half done or overdue.
    #[track_caller]
    pub fn settle(&self) {
        self.wait_for_rest(Duration::ZERO);
        self.assert_no_breach();
    }

    /// The same, and until Joiner has then changed no node, claim or instance for six minutes.
    #[track_caller]
    pub fn come_to_rest(&self) {
        self.wait_for_rest(QUIET);
        self.assert_no_breach();
    }

    pub(crate) fn wait_for_rest(&self, quiet: Duration) {
        // Kubernetes' controllers have yet to see the user's last change.
        self.wait(seconds(1), seconds(1), || false);
        let unfinished = || {
            self.with(|world| {
                let is_busy = clock::now() < world.checker.last_write + quiet;
                let mut found = world.check(|checker, truth| checker.unfinished(truth));
                found.extend(is_busy.then(|| "Joiner still writes to nodes or claims".to_owned()));
                found
            })
        };
        let step = if quiet.is_zero() { seconds(1) } else { seconds(30) };
        if !self.wait(PATIENCE, step, || unfinished().is_empty()) && !self.has_breach() {
            let found = unfinished().join("; ");
            self.with(|world| world.checker.breach(format_args!("the cluster does not come to rest: {found}")));
        }
    }

    /// Returns whether the condition came true. It gives up at the limit, or at a breach.
    pub(crate) fn wait(&self, limit: Duration, step: Duration, mut condition: impl FnMut() -> bool) -> bool {
        let end = self.now() + limit;
        while !self.has_breach() {
            if condition() {
                return true;
            }
            let Some(left) = end.checked_sub(self.now()).filter(|left| !left.is_zero()) else { break };
            self.runtime.block_on(async { tokio::time::sleep(step.min(left)).await });
        }
        false
    }

    pub(crate) fn has_breach(&self) -> bool {
        self.with(|world| !world.checker.breaches.is_empty())
    }

    /// Also those that can be judged only at the end.
    pub(crate) fn take_breaches(&self) -> Vec<String> {
        self.with(|world| {
            world.check(|checker, truth| checker.check_limits(truth));
            std::mem::take(&mut world.checker.breaches)
        })
    }

    #[track_caller]
    fn assert_no_breach(&self) {
        assert!(!self.has_breach(), "{}", self.take_breaches().join("\n"));
    }

    pub(crate) fn with<T>(&self, work: impl FnOnce(&mut World) -> T) -> T {
        let _context = self.runtime.enter();
        world::with(work)
    }

    pub fn install_crds(&self) {
        for kind in [Kind::NodeClaim, Kind::NodePool, Kind::EC2NodeClass, Kind::NodeOverlay] {
            self.apply(json!({
                "kind": "CustomResourceDefinition",
                "metadata": {"name": kind.definition(), "finalizers": ["customresourcecleanup.apiextensions.k8s.io"]},
                "spec": {"names": {"kind": kind.name()}},
            }));
        }
    }
}

impl Drop for Sim {
    fn drop(&mut self) {
        let breaches = if std::thread::panicking() { Vec::new() } else { self.take_breaches() };
        if std::thread::panicking() || !breaches.is_empty() {
            println!("{}", story::text());
        }
        world::stop();
        assert!(breaches.is_empty(), "{}", breaches.join("\n"));
    }
}
