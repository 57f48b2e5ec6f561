//! Ways for a test to bring about one order of events, such as keeping a function or a controller from running.

use std::time::Duration;

use jiff::Timestamp;

use super::Sim;
use crate::aws::lambda;
use crate::clock::{self, Time};
use crate::story;

impl Sim {
    /// Neither its schedule nor its queue invokes it. This waits for the invocations under way to end.
    pub fn suspend(&self, function: &str) {
        self.with(|world| {
            story::tell("user", format_args!("suspends {function}"));
            world.lambda.suspended.insert(function.into());
        });
        self.run_until("the function to be idle", || !self.with(|world| world.lambda.is_running(function)));
    }

    pub fn resume(&self, function: &str) {
        self.with(|world| {
            story::tell("user", format_args!("resumes {function}"));
            world.lambda.suspended.remove(function);
            world.lambda.poll_after(function, Duration::ZERO);
        });
    }

    /// Runs that many sweeps at once, also of a suspended function, and fails if one does. It needs [`Sim::recording`].
    #[track_caller]
    pub fn sweep_at_once(&self, function: &str, count: usize) {
        let (earlier, before) = (self.invocations().len(), self.sweeps(function));
        self.with(|world| {
            let suspended = world.lambda.suspended.take(function);
            (0..count).for_each(|_| lambda::sweep(world, function));
            world.lambda.suspended.extend(suspended);
        });
        self.run_until("the sweep", || self.sweeps(function) >= before + count);
        let mut since = self.invocations().into_iter().skip(earlier).filter(|it| it.function == function);
        assert_eq!(since.find_map(|it| it.error), None);
    }

    #[track_caller]
    pub fn sweep(&self, function: &str) {
        self.sweep_at_once(function, 1);
    }

    /// A queue is named after its function.
    pub fn send(&self, queue: &str, body: &str) {
        self.with(|world| {
            story::tell("user", format_args!("sends {queue} {body}"));
            world.send_message(queue, body, Duration::ZERO);
        });
    }

    /// With the messages that are hidden.
    pub fn queued(&self, queue: &str) -> usize {
        self.with(|world| world.sqs.count(queue))
    }

    /// While they are stalled, no Deployment, ReplicaSet or StatefulSet makes or deletes a pod.
    pub fn stall_workloads(&self, are_stalled: bool) {
        self.with(|world| {
            story::tell("kubernetes", format_args!("stalls the workloads' controllers: {are_stalled}"));
            world.stalls_workloads = are_stalled;
        });
    }

    /// Gives an instance that has yet to register other memory than its type has.
    pub fn set_memory(&self, instance: &str, mib: u32) {
        self.with(|world| world.instance(instance).hardware.memory_mib = mib);
    }

    /// EC2 denies for that long that the instance exists, as it may for a new one.
    pub fn hide_from_lists(&self, instance: &str, length: Duration) {
        self.with(|world| world.instance(instance).listed_from = clock::now() + length);
    }

    pub fn timestamp(&self, time: Time) -> Timestamp {
        clock::timestamp(time)
    }
}
