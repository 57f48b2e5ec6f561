//! The Lambda service. It runs Joiner's real functions: once a minute, and on the messages of their queues.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::task::AtomicWaker;
use joiner_cluster::{Clock, Cluster};
use joiner_runtime::{Connection, Function, Process, Response, Settings};
use serde_json::{Value, json};

use super::cloud::{Account, cluster_details};
use crate::clock::{self, Time, minutes, seconds};
use crate::random::Random;
use crate::world::{self, CLUSTER, Caller, NAMESPACE, World};
use crate::{api, story};

/// Lambda replaces execution environments now and then.
const CHANCE_OF_COLD_START: f64 = 0.01;

/// A function's numbers in `template.yaml`. A test compares them.
pub(super) struct Limits {
    pub name: &'static str,
    pub timeout: Duration,
    pub visibility_timeout: Duration,
    /// Of the invocations that its queue causes.
    pub concurrency: usize,
    pub max_deliveries: u32,
}

const fn limits(name: &'static str, timeout: u64, visibility: u64, concurrency: usize, max_deliveries: u32) -> Limits {
    Limits { name, timeout: seconds(timeout), visibility_timeout: seconds(visibility), concurrency, max_deliveries }
}

static FUNCTIONS: [Limits; 7] = [
    limits("watcher", 90, 0, 0, 0),
    limits("provisioner", 120, 720, 2, 5),
    limits("lifecycle", 60, 360, 2, 5),
    limits("interruption", 20, 20, 10, 200),
    limits("termination", 60, 360, 2, 5),
    limits("disruption", 120, 720, 2, 5),
    limits("housekeeping", 180, 1080, 2, 5),
];

pub(crate) struct Lambda {
    pub variables: BTreeMap<String, String>,
    /// These functions are not invoked.
    pub suspended: BTreeSet<String>,
    /// By function.
    pub usage: BTreeMap<&'static str, Usage>,
    warm: BTreeMap<&'static str, Vec<Process>>,
    running: BTreeMap<u64, Rc<Running>>,
    invocations: u64,
    random: Random,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub invocations: u64,
    /// On the real clock, and without the simulated servers' share.
    pub computing: Duration,
}

#[derive(Default)]
struct Running {
    function: &'static str,
    messages: Vec<u64>,
    is_killed: Cell<bool>,
    frozen_until: Cell<Time>,
    waker: AtomicWaker,
    computing: Cell<Duration>,
}

impl Lambda {
    pub fn new(seed: u64) -> Self {
        let fixed = [
            ("CLUSTER_NAME", CLUSTER),
            ("MODE", "active"),
            ("WATCHER", "on"),
            ("INTERRUPTION_DEAD_LETTERS_URL", "dead"),
        ];
        let queues = FUNCTIONS.iter().map(|it| (format!("{}_QUEUE_URL", it.name.to_uppercase()), it.name.to_owned()));
        Self {
            variables: queues.chain(fixed.map(|(name, value)| (name.into(), value.into()))).collect(),
            suspended: BTreeSet::new(),
            usage: BTreeMap::new(),
            warm: BTreeMap::new(),
            running: BTreeMap::new(),
            invocations: 0,
            random: Random::new(seed, "lambda"),
        }
    }

    /// Each function's minute begins at its own second.
    pub fn start_schedules(&mut self) {
        fn each_minute(world: &mut World, function: &'static Limits) {
            sweep(world, function.name);
            poll_queue(world, function);
            world::after(minutes(1), move |world| each_minute(world, function));
        }
        for function in &FUNCTIONS {
            world::after(self.random.seconds(0..=59), move |world| each_minute(world, function));
        }
    }

    /// As a deployment does, this ends the warm processes.
    pub fn set_variable(&mut self, name: &str, value: &str) {
        self.variables.insert(name.into(), value.into());
        self.warm.clear();
    }

    pub fn kill(&self, caller: Caller) {
        if let Some(running) = self.running.get(&caller.number) {
            running.is_killed.set(true);
            running.waker.wake();
        }
    }

    pub fn freeze(&self, caller: Caller, length: Duration) {
        if let Some(running) = self.running.get(&caller.number).cloned() {
            running.frozen_until.set(clock::now() + length);
            world::after(length, move |_| running.waker.wake());
        }
    }

    pub fn is_running(&self, function: &str) -> bool {
        self.running.values().any(|it| it.function == function)
    }

    pub fn poll_after(&mut self, queue: &str, delay: Duration) {
        if let Some(function) = FUNCTIONS.iter().find(|it| it.name == queue) {
            world::after(delay + self.random.millis(5..=60), move |world| poll_queue(world, function));
        }
    }

    fn take_process(&mut self, name: &'static str) -> (Process, Duration) {
        let warm = self.warm.entry(name).or_default().pop().filter(|_| !self.random.chance(CHANCE_OF_COLD_START));
        warm.map(|process| (process, Duration::ZERO)).unwrap_or_else(|| {
            let function = Function::ALL.into_iter().find(|it| it.name() == name).expect("Joiner has the function");
            let settings = Settings::read(|name| self.variables.get(name).cloned()).expect("the settings are valid");
            (Process::new(function, settings, wall_clock()), self.random.millis(100..=400))
        })
    }
}

pub(crate) fn sweep(world: &mut World, name: &str) {
    let function = FUNCTIONS.iter().find(|it| it.name == name).expect("the template has the function");
    let is_off = name == "watcher" && world.lambda.variables["WATCHER"] == "off";
    if !is_off && !world.lambda.suspended.contains(name) {
        invoke(world, function, json!({}), Vec::new());
    }
}

fn poll_queue(world: &mut World, function: &'static Limits) {
    let is_from_queue = |running: &&Rc<Running>| running.function == function.name && !running.messages.is_empty();
    while !world.lambda.suspended.contains(function.name)
        && world.lambda.running.values().filter(is_from_queue).count() < function.concurrency
        && let Some((messages, event)) = world.receive_batch(function)
    {
        invoke(world, function, event, messages);
    }
}

fn invoke(world: &mut World, function: &'static Limits, event: Value, messages: Vec<u64>) {
    let lambda = &mut world.lambda;
    lambda.invocations += 1;
    let caller = Caller { function: function.name, number: lambda.invocations, started: clock::now() };
    let running = Rc::new(Running { function: function.name, messages, ..Running::default() });
    lambda.running.insert(caller.number, running.clone());
    let (process, cold_start) = lambda.take_process(function.name);
    tokio::task::spawn_local(async move {
        tokio::time::sleep(cold_start).await;
        let (connection, id) = (async { Ok(connect(caller)) }, caller.to_string());
        let work = AssertUnwindSafe(process.invoke(connection, event, &id, function.timeout)).catch_unwind();
        let outcome = tokio::time::timeout(function.timeout, running.supervise(caller, work)).await;
        world::with(|world| {
            match outcome {
                Ok(Some(Ok(response))) => finish(world, &running, response, process),
                Ok(Some(Err(_))) => world.checker.breach(format_args!("{caller} panicked")),
                Ok(None) => {}
                Err(_) => story::tell(caller, "timed out"),
            }
            world.lambda.running.remove(&caller.number);
            let usage = world.lambda.usage.entry(function.name).or_default();
            (usage.invocations, usage.computing) = (usage.invocations + 1, usage.computing + running.computing.get());
            poll_queue(world, function);
            if !running.messages.is_empty() {
                world.lambda.poll_after(function.name, function.visibility_timeout);
            }
        });
    });
}

fn finish(world: &mut World, running: &Running, response: Response, process: Process) {
    let is_sweep = running.messages.is_empty();
    crate::records::invocation(running.function, is_sweep, &response);
    if is_sweep {
        world.check(|checker, truth| checker.swept(running.function, response.answer.as_ref().err(), truth));
    }
    world.lambda.warm.entry(running.function).or_default().push(process);
    if let Ok(Some(batch)) = response.answer {
        let has_failed = |id: &u64| batch.batch_item_failures.iter().any(|it| it.item_identifier == id.to_string());
        running.messages.iter().filter(|id| !has_failed(id)).for_each(|id| world.delete_message(*id));
    }
}

impl Running {
    /// Runs the work except while it is frozen. A kill drops it where it stands.
    async fn supervise<T>(&self, caller: Caller, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        let poll = poll_fn(|context| {
            self.waker.register(context.waker());
            if self.is_killed.get() {
                return Poll::Ready(None);
            }
            if clock::now() < self.frozen_until.get() {
                return Poll::Pending;
            }
            let start = Instant::now();
            let poll = story::on_behalf_of(caller, || work.as_mut().poll(context));
            self.computing.set(self.computing.get() + start.elapsed());
            poll.map(Some)
        });
        poll.await
    }
}

fn connect(caller: Caller) -> Connection {
    let client = kube::Client::new(tower::service_fn(move |request| api::serve(caller, request)), NAMESPACE);
    let cluster = Cluster::with_client(client, NAMESPACE, wall_clock());
    Connection { cluster, cloud: Rc::new(Account { caller }), details: cluster_details() }
}

fn wall_clock() -> Clock {
    Clock::new(|| clock::timestamp(clock::now()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limits_are_the_templates() {
        let template = include_str!("../../../../template.yaml");
        for function in &FUNCTIONS {
            let title = function.name[..1].to_uppercase() + &function.name[1..];
            let (_, rest) = template.split_once(&format!("\n  {title}Function:")).unwrap();
            let (resources, _) = rest.split_once(&format!("\n  {title}Logs:")).unwrap();
            let number = |name: &str| {
                let value = resources.lines().find_map(|line| line.trim().strip_prefix(name));
                value.map_or(0, |value| value.trim().parse::<u64>().unwrap())
            };
            let stated = ["Timeout:", "VisibilityTimeout:", "MaximumConcurrency:", "maxReceiveCount:"].map(number);
            let Limits { timeout, visibility_timeout, concurrency, max_deliveries, .. } = *function;
            let ours = [timeout.as_secs(), visibility_timeout.as_secs(), concurrency as u64, max_deliveries.into()];
            assert_eq!(ours, stated, "{title}");
        }
    }
}
