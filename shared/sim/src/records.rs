//! What Joiner's functions logged, measured and called, as CloudWatch and CloudTrail would keep it.
//!
//! Nothing is kept unless a scenario asks, so that seeds stay fast.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::Debug;

use joiner_core::launch::{FleetRequest, Market};
use joiner_runtime::Response;
use serde_json::{Map, Value};
use tracing::field::Field;
use tracing::{Event, Level};

use crate::world::Caller;

#[derive(Default)]
pub(crate) struct Records {
    pub logs: Vec<LogLine>,
    pub invocations: Vec<Invocation>,
    pub calls: Vec<String>,
    pub fleets: Vec<Fleet>,
}

#[derive(Clone, Debug)]
pub struct LogLine {
    pub function: &'static str,
    pub is_error: bool,
    /// With `message` among them.
    pub fields: Value,
}

/// One that ran to its end.
#[derive(Clone, Debug)]
pub struct Invocation {
    pub function: &'static str,
    pub is_sweep: bool,
    pub error: Option<String>,
    /// How many of its batch must come again.
    pub failed_messages: usize,
    /// CloudWatch EMF documents.
    pub metrics: Vec<Value>,
}

/// A `CreateFleet` request that reached EC2.
#[derive(Clone, Debug)]
pub struct Fleet {
    pub is_spot: bool,
    pub instance_types: BTreeSet<String>,
}

thread_local! {
    static RECORDS: RefCell<Option<Records>> = const { RefCell::new(None) };
}

pub(crate) fn start() {
    RECORDS.set(Some(Records::default()));
}

pub(crate) fn stop() {
    RECORDS.take();
}

pub(crate) fn read<T>(work: impl FnOnce(&Records) -> T) -> T {
    RECORDS.with_borrow(|records| work(records.as_ref().expect("the simulation began with `Sim::recording`")))
}

fn write(work: impl FnOnce(&mut Records)) {
    RECORDS.with_borrow_mut(|records| records.as_mut().map(work));
}

pub(crate) fn log(caller: Caller, event: &Event<'_>) {
    write(|records| {
        let mut fields = Map::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let text = format!("{value:?}");
            match field.name() {
                "fields" => fields.append(&mut serde_json::from_str(&text).unwrap_or_default()),
                name => _ = fields.insert(name.into(), text.into()),
            }
        });
        let is_error = *event.metadata().level() == Level::ERROR;
        records.logs.push(LogLine { function: caller.function, is_error, fields: fields.into() });
    });
}

pub(crate) fn invocation(function: &'static str, is_sweep: bool, response: &Response) {
    write(|records| {
        records.invocations.push(Invocation {
            function,
            is_sweep,
            error: response.answer.as_ref().err().map(|error| format!("{error:#}")),
            failed_messages: response.answer.iter().flatten().map(|batch| batch.batch_item_failures.len()).sum(),
            metrics: response.metrics.iter().map(|line| serde_json::from_str(line).expect("EMF is JSON")).collect(),
        });
    });
}

pub(crate) fn call(name: &str) {
    write(|records| records.calls.push(name.into()));
}

pub(crate) fn fleet(request: &FleetRequest) {
    write(|records| {
        let instance_types = request.overrides().iter().map(|it| it.instance_type.to_owned()).collect();
        records.fleets.push(Fleet { is_spot: request.market == Market::Spot, instance_types });
    });
}
