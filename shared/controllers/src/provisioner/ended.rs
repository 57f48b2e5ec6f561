//! Instances that EC2 ends before they run, as when it may not use a volume's KMS key. `CreateFleet` reports success.

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::{NodePool, tags};
use joiner_core::catalog::{CapacityType, Diagnosis, FailureKind, Shortage, Shortages};
use joiner_core::function::Function;
use joiner_core::launch::{Instance, explain};

use crate::backoff;
use crate::effect::{Job, Store};

const SOLD_OUT: &str = "Server.InsufficientInstanceCapacity";
/// An instance's launch may be recorded as failed only once its registration has timed out.
const NOTED_WITHIN: SignedDuration = SignedDuration::from_mins(20);
const ASK_AGAIN_AFTER: SignedDuration = SignedDuration::from_mins(1);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EndedInstance {
    pub instance: Instance,
    /// The message of its `StateReason`, which starts with the code.
    pub reason: String,
}

impl EndedInstance {
    /// The values of `state-reason-code` that show a failed launch.
    pub const CODES: [&str; 6] = [
        "Client.InternalError",
        "Client.InvalidKMSKey*",
        "Client.InvalidSnapshot*",
        "Client.VolumeLimitExceeded",
        "Server.InternalError",
        SOLD_OUT,
    ];

    /// Whether the pool's nodes fail to join, and EC2 has not recently said why.
    pub fn is_sought_for(pool: &NodePool, shortages: &Shortages, now: Timestamp) -> bool {
        let known = shortages.failures.of(pool.name(), now);
        backoff::last_failure_to_join(pool, now).is_some()
            && !known.iter().any(|it| it.diagnosis.kind == FailureKind::InstanceEnded && it.age(now) < ASK_AGAIN_AFTER)
    }

    /// Records why EC2 ended the pool's latest instance, if it did. Returns whether the record changed.
    pub fn note(all: &[Self], pool: &NodePool, shortages: &mut Shortages, now: Timestamp) -> bool {
        let Some(failed_at) = backoff::last_failure_to_join(pool, now) else { return false };
        let own = all.iter().filter(|it| it.instance.tags.get(tags::NODE_POOL).is_some_and(|it| it == pool.name()));
        let mut own: Vec<_> = own.filter_map(|ended| Some((ended.instance.launched_at?, ended))).collect();
        own.retain(|(launched_at, _)| failed_at.duration_since(*launched_at) < NOTED_WITHIN);
        for (launched_at, ended) in own.iter().filter(|(_, ended)| ended.reason.starts_with(SOLD_OUT)) {
            let (instance_type, zone) = (ended.instance.instance_type.clone(), ended.instance.zone.clone());
            let capacity_type = ended.capacity_type();
            shortages.mark(Shortage::Offering { capacity_type, instance_type, zone }, *launched_at);
        }
        let Some((_, latest)) = own.into_iter().max_by_key(|(launched_at, _)| *launched_at) else { return false };
        let (kind, capacity_type) = (FailureKind::InstanceEnded, latest.capacity_type());
        let advised_as = if latest.reason.starts_with(SOLD_OUT) { FailureKind::InsufficientCapacity } else { kind };
        let error = format!("EC2 ended the instance at once: {}", latest.reason);
        let message = explain(advised_as, &error, capacity_type, &latest.instance.instance_type);
        shortages.failures.note(pool.name(), &Diagnosis { kind, capacity_type, message }, now).count == 1
    }

    pub fn job(all: &[Self], pools: &[&NodePool], known: &Shortages, now: Timestamp) -> Job {
        let mut noted = known.clone();
        let changed = pools.iter().filter(|pool| Self::note(all, pool, &mut noted, now)).count();
        let job = Job::store("store why instances have ended", (noted != *known).then_some(Store::Shortages(noted)));
        if changed > 0 { job.then(|it| it.wake(Function::Housekeeping)) } else { job }
    }

    fn capacity_type(&self) -> CapacityType {
        if self.instance.placement.is_spot { CapacityType::Spot } else { CapacityType::OnDemand }
    }
}
