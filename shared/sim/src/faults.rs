//! What goes wrong between Joiner and the servers. Every call of Joiner's passes through [`deliver`].

use std::time::Duration;

use crate::aws::lambda;
use crate::clock::{self, Time, seconds};
use crate::random::Random;
use crate::story;
use crate::world::{self, Caller, World};

/// A fault can keep Joiner from knowing something until the next minute's sweep has run.
const UNTIL_NEXT_SWEEP: Duration = seconds(70);

/// What can happen to one call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The server answers with an error, and does nothing.
    Refuse,
    /// The call takes effect, and the connection breaks.
    LoseAnswer,
    KillBefore,
    KillAfter,
    /// The call takes effect this much later, even if its caller has given up.
    Delay(Duration),
    /// The same, and its function does not run meanwhile.
    Freeze(Duration),
    /// A second invocation of the function runs while the call is on its way.
    Overlap,
}

/// How likely each kind of fault is.
#[derive(Clone, Copy, Debug, Default)]
pub struct FaultRates {
    pub write: f64,
    pub read: f64,
    /// That a message is lost, late or repeated.
    pub message: f64,
    /// That a read lags, where the real server's may: the watch cache, and EC2's list of a new instance.
    pub stale: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Server {
    Kubernetes,
    Aws,
}

pub(crate) struct Call {
    pub caller: Caller,
    pub server: Server,
    /// Such as `CreateFleet` or `PATCH /api/v1/nodes/node-1`.
    pub name: String,
    pub is_write: bool,
}

pub(crate) enum Failure {
    Refused,
    NoAnswer,
}

pub(crate) struct Faults {
    pub rates: FaultRates,
    /// Each strikes the next call whose name has the text.
    pub planned: Vec<(String, Fault)>,
    pub count: u64,
    outages: Vec<(Server, Time)>,
    /// The start and end of the latest run of faults, with the time that Joiner needs to get over them.
    disturbed: Option<(Time, Time)>,
    calls: Random,
    messages: Random,
    stale: Random,
    latency: Random,
}

impl Faults {
    pub fn new(seed: u64) -> Self {
        Self {
            rates: FaultRates::default(),
            planned: Vec::new(),
            count: 0,
            outages: Vec::new(),
            disturbed: None,
            calls: Random::new(seed, "calls"),
            messages: Random::new(seed, "messages"),
            stale: Random::new(seed, "stale reads"),
            latency: Random::new(seed, "latency"),
        }
    }

    pub fn begin_outage(&mut self, server: Server, length: Duration) {
        self.note(format_args!("{server:?} is down for {length:?}"), length);
        self.outages.push((server, clock::now() + length));
    }

    /// Since when faults may have kept news from Joiner. That is now, if there have been none lately.
    pub fn disturbed_since(&self) -> Time {
        let now = clock::now();
        self.disturbed.filter(|(_, end)| *end >= now).map_or(now, |(start, _)| start)
    }

    pub fn disturbed_until(&self) -> Option<Time> {
        self.disturbed.map(|(_, end)| end)
    }

    pub fn note(&mut self, what: impl std::fmt::Display, length: Duration) {
        story::tell("FAULT", what);
        let end = clock::now() + length + UNTIL_NEXT_SWEEP;
        self.disturbed = Some((self.disturbed_since(), end.max(self.disturbed_until().unwrap_or_default())));
        self.count += 1;
    }

    pub fn cache_lag(&mut self) -> Duration {
        if self.stale.chance(self.rates.stale) { self.stale.millis(30..=2000) } else { Duration::ZERO }
    }

    /// How long EC2 denies that a new instance exists.
    pub fn listing_lag(&mut self) -> Duration {
        if !self.stale.chance(self.rates.stale) {
            return Duration::ZERO;
        }
        let lag = self.stale.seconds(1..=90);
        self.note(format_args!("EC2 does not list the next instance for {lag:?}"), lag);
        lag
    }

    /// How late each copy of a message is.
    pub fn copies(&mut self, queue: &str) -> Vec<Duration> {
        if !self.messages.chance(self.rates.message) {
            return vec![Duration::ZERO];
        }
        let delay = self.messages.seconds(0..=30);
        let copies = [("lost", vec![]), ("late", vec![delay]), ("repeated", vec![Duration::ZERO, delay])];
        let (what, copies) = self.messages.one_of(copies);
        self.note(format_args!("a message to {queue} is {what}"), Duration::ZERO);
        copies
    }

    fn choose(&mut self, call: &Call) -> Option<Fault> {
        self.outages.retain(|(_, end)| *end > clock::now());
        if self.outages.iter().any(|(server, _)| *server == call.server) {
            return Some(Fault::Refuse);
        }
        let fault = if let Some(index) = self.planned.iter().position(|(text, _)| call.name.contains(text)) {
            self.planned.remove(index).1
        } else if self.calls.chance(if call.is_write { self.rates.write } else { self.rates.read }) {
            use Fault::*;
            // Some outlast the client's timeout of 20 s, and some the lease of 30 s.
            let (delay, freeze) = (self.calls.seconds(1..=25), self.calls.seconds(1..=45));
            self.calls.one_of([Refuse, LoseAnswer, KillBefore, KillAfter, Delay(delay), Freeze(freeze), Overlap])
        } else {
            return None;
        };
        let length = if let Fault::Delay(length) | Fault::Freeze(length) = fault { length } else { Duration::ZERO };
        self.note(format_args!("{fault:?}: {} {}", call.caller, call.name), length);
        Some(fault)
    }

    /// One way.
    fn latency(&mut self, call: &Call) -> Duration {
        self.latency.millis(match call.server {
            Server::Kubernetes => 1..=8,
            Server::Aws if call.name == "CreateFleet" => 500..=1200,
            Server::Aws => 5..=80,
        })
    }
}

/// Takes a call to its server, where `effect` runs, and the answer back.
pub(crate) async fn deliver<T: Send + 'static>(
    call: Call,
    effect: impl FnOnce(&mut World) -> T + Send + 'static,
) -> Result<T, Failure> {
    let (fault, latency) = world::with(|world| (world.faults.choose(&call), world.faults.latency(&call)));
    let caller = call.caller;
    crate::records::call(&call.name);
    let delay = match fault {
        Some(Fault::Refuse) => {
            tokio::time::sleep(latency).await;
            return Err(Failure::Refused);
        }
        Some(Fault::KillBefore) => return kill(caller).await,
        Some(Fault::Delay(delay)) => delay,
        Some(Fault::Freeze(length)) => {
            world::with(|world| world.lambda.freeze(caller, length));
            length
        }
        Some(Fault::Overlap) => {
            world::with(|world| lambda::sweep(world, caller.function));
            seconds(3)
        }
        Some(Fault::LoseAnswer | Fault::KillAfter) | None => latency,
    };
    // On a timer of its own: a request that has been sent arrives whether or not its caller still waits.
    let (sender, receiver) = futures::channel::oneshot::channel();
    world::after(delay, move |world| _ = sender.send(effect(world)));
    let answer = receiver.await.map_err(|_| Failure::NoAnswer)?;
    if fault == Some(Fault::KillAfter) {
        return kill(caller).await;
    }
    tokio::time::sleep(latency).await;
    if fault == Some(Fault::LoseAnswer) { Err(Failure::NoAnswer) } else { Ok(answer) }
}

async fn kill<T>(caller: Caller) -> T {
    world::with(|world| world.lambda.kill(caller));
    std::future::pending().await
}
