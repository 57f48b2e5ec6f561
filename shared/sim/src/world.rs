//! Everything around Joiner: the cluster, the AWS account, the faults and the checker.
//!
//! A simulation has one thread, and its world is that thread's. Nothing waits while it uses the world, so each call
//! and each timer sees it whole.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt;
use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;

use crate::api::ApiServer;
use crate::aws::{Ec2, Lambda, Sqs};
use crate::checker::{Checker, Truth};
use crate::clock::Time;
use crate::faults::Faults;
use crate::kubernetes::{self, Behaviour};
use crate::random::Random;

pub(crate) const CLUSTER: &str = "sim";
pub(crate) const NAMESPACE: &str = "joiner";

pub(crate) struct World {
    pub api: ApiServer,
    pub ec2: Ec2,
    pub sqs: Sqs,
    pub lambda: Lambda,
    pub faults: Faults,
    pub checker: Checker,
    pub behaviour: Behaviour,
    pub stalls_workloads: bool,
    /// The log events of the journal.
    pub journal: Vec<String>,
    /// How long Kubernetes' controllers and the kubelets take.
    pub delays: Random,
    queued: BTreeSet<String>,
}

/// One invocation of one of Joiner's functions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Caller {
    pub function: &'static str,
    pub number: u64,
    pub started: Time,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Actor {
    Joiner(Caller),
    User,
    Kubernetes,
}

thread_local! {
    static WORLD: RefCell<Option<World>> = const { RefCell::new(None) };
}

pub(crate) fn start(seed: u64) {
    let world = World {
        api: ApiServer::new(seed),
        ec2: Ec2::new(seed),
        sqs: Sqs::default(),
        lambda: Lambda::new(seed),
        faults: Faults::new(seed),
        checker: Checker::default(),
        behaviour: Behaviour::default(),
        stalls_workloads: false,
        journal: Vec::new(),
        delays: Random::new(seed, "kubernetes"),
        queued: BTreeSet::new(),
    };
    assert!(WORLD.replace(Some(world)).is_none(), "a thread runs one simulation at a time");
}

pub(crate) fn stop() {
    WORLD.take();
    crate::records::stop();
}

/// Uses the world, and then shows what changed to the checker and to Kubernetes' controllers.
pub(crate) fn with<T>(work: impl FnOnce(&mut World) -> T) -> T {
    WORLD.with_borrow_mut(|world| {
        let world = world.as_mut().expect("a simulation is running");
        let result = work(world);
        world.publish_changes();
        result
    })
}

pub(crate) fn after(delay: Duration, work: impl FnOnce(&mut World) + 'static) {
    let timer = tokio::time::sleep(delay);
    tokio::task::spawn_local(async move {
        timer.await;
        // Tokio would swallow the panic.
        if panic::catch_unwind(AssertUnwindSafe(|| with(work))).is_err() {
            with(|world| world.checker.breach("the simulator panicked"));
        }
    });
}

impl World {
    /// As a controller's work queue does, this drops work whose key is waiting already.
    pub fn enqueue(&mut self, key: String, work: impl FnOnce(&mut World) + 'static) {
        if self.queued.insert(key.clone()) {
            after(self.delays.millis(10..=150), move |world| {
                world.queued.remove(&key);
                work(world);
            });
        }
    }

    pub fn acting_as<T>(&mut self, actor: Actor, work: impl FnOnce(&mut ApiServer) -> T) -> T {
        self.api.actor = actor;
        let result = work(&mut self.api);
        self.api.actor = Actor::Kubernetes;
        self.publish_changes();
        result
    }

    pub fn check<T>(&mut self, work: impl FnOnce(&mut Checker, Truth) -> T) -> T {
        let repairs_nodes = self.lambda.variables.get("NODE_REPAIR").is_some_and(|value| value == "on");
        work(&mut self.checker, Truth { api: &self.api, ec2: &self.ec2, faults: &self.faults, repairs_nodes })
    }

    fn publish_changes(&mut self) {
        while let Some(change) = self.api.unpublished.pop_front() {
            change.tell();
            self.check(|checker, truth| checker.observe(&change, truth));
            kubernetes::react(self, &change);
        }
    }
}

impl fmt::Display for Caller {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}#{}", self.function, self.number)
    }
}

impl fmt::Display for Actor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Joiner(caller) => caller.fmt(formatter),
            Self::User => formatter.write_str("user"),
            Self::Kubernetes => formatter.write_str("kubernetes"),
        }
    }
}
