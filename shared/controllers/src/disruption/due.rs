//! When a node is due for removal whatever its price: for expiry, ill health, maintenance, a deleted pool or a lost
//! claim.

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::DEFAULT_EXPIRE_AFTER;
use joiner_core::api::condition::DRIFTED;
use joiner_core::journal::Why;
use joiner_core::records::failed_check::FailedCheck;
use joiner_core::records::interruption::Kind;
use joiner_core::records::maintenance::{Maintenance, Scheduled};
use joiner_core::records::reboots;
use joiner_core::{duration, keys};

use super::Reason;
use super::fleet::Candidate;
use super::pass::Pass;
use crate::interruption::Policy;

/// The time allowed for replacing one batch of nodes, when more face maintenance than may leave together.
const TIME_FOR_A_ROUND: SignedDuration = SignedDuration::from_mins(15);
/// A node this near its expiry takes no moved pods, since they would soon be evicted again.
const NEAR_EXPIRY: SignedDuration = SignedDuration::from_hours(1);
/// The time that a drain needs to begin and to ask for the evictions.
const TIME_TO_EVICT: SignedDuration = SignedDuration::from_secs(30);

/// When the candidate is due for removal for this reason, which may be in the future. `None` if no such time is known.
pub(super) fn at(pass: &Pass, candidate: &Candidate, reason: Reason) -> Option<Timestamp> {
    match reason {
        Reason::Expired => lifetime(candidate).map(|(start, length)| duration::after(start, length)),
        Reason::Unhealthy => {
            let condition =
                candidate.node?.unhealthy_condition.filter(|_| pass.settings.gates.node_repair).map(|it| it.repair_at);
            let failed =
                condition.into_iter().chain(FailedCheck::of(candidate.stored).map(FailedCheck::repair_at)).min()?;
            // A node that is down for a scheduled reboot comes back, with its local disks.
            Some(failed)
                .max(Maintenance::of(candidate.stored).rebooting_until(pass.now))
                .max(reboots::settles_at(candidate.stored))
        }
        Reason::Maintenance => {
            let start = maintenance(candidate, pass.now)?.start;
            let policy = candidate.pool.map(|pool| Policy::of(pool.object).0).unwrap_or_default();
            let dates = pass.maintenance.get(&candidate.stored.pool_name())?;
            let rounds =
                dates.partition_point(|date| *date <= start).saturating_sub(1) / pass.allowances.pace(candidate);
            let queue = TIME_FOR_A_ROUND.saturating_mul(rounds.try_into().unwrap_or(i32::MAX));
            Some(duration::after(start, -policy.lead_time.saturating_add(queue)))
        }
        Reason::PoolDeleted => candidate.leaving.filter(|it| it.reason == reason).map(|_| Timestamp::MIN),
        Reason::NoClaim => candidate.stored.annotation(keys::UNCLAIMED_INSTANCE).map(|_| Timestamp::MIN),
        _ => None,
    }
}

/// When the node's life began, and its `expireAfter`. An unreadable duration means never. The earlier of node and claim
/// counts, since a restored claim is younger than its node.
fn lifetime(candidate: &Candidate) -> Option<(Timestamp, SignedDuration)> {
    let length =
        duration::parse_or_never(candidate.stored.spec.expire_after.as_deref().unwrap_or(DEFAULT_EXPIRE_AFTER));
    let start = candidate.stored.created()?;
    Some((candidate.node.and_then(|node| node.created).map_or(start, |joined| joined.min(start)), length.ok()??))
}

/// When `terminationGracePeriod` ends the life of a node that has expired.
pub(super) fn end_of_life(candidate: &Candidate) -> Option<Timestamp> {
    let (start, length) = lifetime(candidate)?;
    Some(duration::after(start, length.saturating_add(candidate.stored.grace_period()?)))
}

/// The maintenance to plan for. A stop or retirement outweighs a reboot, which a protected node can survive.
pub(super) fn maintenance(candidate: &Candidate, now: Timestamp) -> Option<Scheduled> {
    Maintenance::of(candidate.stored).upcoming(now).into_iter().min_by_key(|it| (it.is_reboot, it.start))
}

pub(super) fn is_retiring(candidate: &Candidate, now: Timestamp) -> bool {
    maintenance(candidate, now).is_some_and(|it| !it.is_reboot)
}

/// Whether the node must go before long, which makes it a bad destination for moved pods.
pub(super) fn is_due_soon(candidate: &Candidate, now: Timestamp) -> bool {
    let nears_expiry =
        |(start, length): (_, SignedDuration)| now >= duration::after(start, length - NEAR_EXPIRY.min(length / 10));
    candidate.leaving.is_some()
        || candidate.stored.annotation(keys::UNCLAIMED_INSTANCE).is_some()
        || FailedCheck::of(candidate.stored).is_some()
        || is_retiring(candidate, now)
        || lifetime(candidate).is_some_and(nears_expiry)
}

/// When the pods of a drain that begins now must have stopped, where the reason sets such a time.
pub(super) fn deadline(candidate: &Candidate, reason: Reason, now: Timestamp) -> Option<Timestamp> {
    match reason {
        Reason::Maintenance => {
            maintenance(candidate, now).filter(|it| !it.is_reboot && now < it.start).map(|it| it.start)
        }
        // A node whose drain starts late still gives its pods their time to stop.
        Reason::Expired => {
            let grace = candidate.pods.iter().map(|(_, pod)| pod.grace_seconds).max().unwrap_or_default();
            let soonest = duration::after(now, TIME_TO_EVICT + SignedDuration::from_secs(grace.into()));
            Some(end_of_life(candidate)?.max(soonest))
        }
        _ => None,
    }
}

/// The kind of interruption behind the reason, if EC2 is the cause.
pub(super) fn interruption(candidate: &Candidate, reason: Reason, now: Timestamp) -> Option<Kind> {
    match reason {
        Reason::Maintenance => maintenance(candidate, now).map(|it| it.kind),
        Reason::Unhealthy => FailedCheck::of(candidate.stored).map(|it| it.kind),
        _ => None,
    }
}

/// Why the node goes, for the journal.
pub(super) fn why(candidate: &Candidate, reason: Reason, now: Timestamp) -> Why {
    let mut why = Why::leaving(reason, interruption(candidate, reason, now).map(Kind::as_str), Some(&candidate.claim));
    if let Some(it) = candidate.node.and_then(|node| node.unhealthy_condition).filter(|_| reason == Reason::Unhealthy) {
        why.message += &format!(" ({}={})", it.condition, it.status);
    }
    why
}

/// Why the node must go, in a user's words. `None` if it would go only for its price.
pub(super) fn why_due(candidate: &Candidate, reason: Reason) -> Option<String> {
    Some(match reason {
        Reason::Drifted => format!("It has drifted ({})", candidate.claim.condition(DRIFTED)?.reason),
        Reason::Unhealthy => match FailedCheck::of(candidate.stored) {
            Some(check) => format!("It fails an EC2 status check ({})", check.kind.as_str()),
            None => candidate
                .node?
                .unhealthy_condition
                .map(|it| format!("It is unhealthy ({}={})", it.condition, it.status))?,
        },
        Reason::Expired => "It has expired".into(),
        Reason::Maintenance => "AWS has scheduled maintenance for it".into(),
        Reason::PoolDeleted => "Its NodePool was deleted".into(),
        Reason::NoClaim => "It had lost its NodeClaim".into(),
        Reason::Replicas => "Its pool has more nodes than replicas".into(),
        _ => return None,
    })
}
