//! When a node must go whatever it costs, and what to say about that.

use jiff::{SignedDuration, Timestamp};

use super::Reason;
use super::fleet::Member;
use super::pass::Pass;
use crate::api::DEFAULT_EXPIRE_AFTER;
use crate::api::annotations::UNCLAIMED_INSTANCE;
use crate::api::condition::DRIFTED;
use crate::duration;
use crate::interruption::{FailedCheck, Kind, Maintenance, Policy, Scheduled};

/// What one group of nodes is given to be replaced in, where more face maintenance than may go together.
const TIME_FOR_A_ROUND: SignedDuration = SignedDuration::from_mins(15);
/// A pod that is moved to a node this near its expiry would soon be evicted again.
const NEAR_EXPIRY: SignedDuration = SignedDuration::from_hours(1);
/// For a drain to begin and to ask for the evictions.
const TIME_TO_EVICT: SignedDuration = SignedDuration::from_secs(30);

/// When the reason will hold for the member, if it does or is known to.
pub(super) fn at(pass: &Pass, member: &Member, reason: Reason) -> Option<Timestamp> {
    match reason {
        Reason::Expired => lifetime(member).map(|(start, length)| duration::after(start, length)),
        Reason::Unhealthy => {
            let condition = member.node?.ailment.filter(|_| pass.settings.gates.node_repair).map(|it| it.repair_at);
            let failed =
                condition.into_iter().chain(FailedCheck::of(member.stored).map(FailedCheck::repair_at)).min()?;
            // A node that is down for a scheduled reboot comes back, with its local disks.
            Some(failed).max(Maintenance::of(member.stored).rebooting_until(pass.now))
        }
        Reason::Maintenance => {
            let start = maintenance(member, pass.now)?.start;
            let policy = member.pool.map(|pool| Policy::of(pool.object).0).unwrap_or_default();
            let dates = pass.maintenance.get(&member.stored.pool_name())?;
            let rounds = dates.partition_point(|date| *date <= start).saturating_sub(1) / pass.allowances.pace(member);
            let queue = TIME_FOR_A_ROUND.saturating_mul(rounds.try_into().unwrap_or(i32::MAX));
            Some(duration::after(start, -policy.lead_time.saturating_add(queue)))
        }
        Reason::PoolDeleted => member.leaving.filter(|it| it.reason == reason).map(|_| Timestamp::MIN),
        Reason::NoClaim => member.stored.annotation(UNCLAIMED_INSTANCE).map(|_| Timestamp::MIN),
        _ => None,
    }
}

/// A duration that cannot be read never ends. A restored claim is younger than its node.
fn lifetime(member: &Member) -> Option<(Timestamp, SignedDuration)> {
    let length = duration::parse_or_never(member.stored.spec.expire_after.as_deref().unwrap_or(DEFAULT_EXPIRE_AFTER));
    let start = member.stored.created()?;
    Some((member.node.and_then(|node| node.created).map_or(start, |joined| joined.min(start)), length.ok()??))
}

/// When `terminationGracePeriod` ends the life of a node that has expired.
pub(super) fn end_of_life(member: &Member) -> Option<Timestamp> {
    let (start, length) = lifetime(member)?;
    Some(duration::after(start, length.saturating_add(member.stored.grace_period()?)))
}

/// A stop or retirement outweighs a reboot, which a protected node rides out.
pub(super) fn maintenance(member: &Member, now: Timestamp) -> Option<Scheduled> {
    Maintenance::of(member.stored).upcoming(now).into_iter().min_by_key(|it| (it.is_reboot, it.start))
}

pub(super) fn is_retiring(member: &Member, now: Timestamp) -> bool {
    maintenance(member, now).is_some_and(|it| !it.is_reboot)
}

/// Whether it is to go before long, and so is no place to move a pod to.
pub(super) fn is_doomed(member: &Member, now: Timestamp) -> bool {
    let nears_expiry =
        |(start, length): (_, SignedDuration)| now >= duration::after(start, length - NEAR_EXPIRY.min(length / 10));
    member.leaving.is_some()
        || member.stored.annotation(UNCLAIMED_INSTANCE).is_some()
        || FailedCheck::of(member.stored).is_some()
        || is_retiring(member, now)
        || lifetime(member).is_some_and(nears_expiry)
}

/// When the pods of a drain that begins now must have stopped, where the reason sets such a time.
pub(super) fn deadline(member: &Member, reason: Reason, now: Timestamp) -> Option<Timestamp> {
    match reason {
        Reason::Maintenance => maintenance(member, now).filter(|it| !it.is_reboot && now < it.start).map(|it| it.start),
        // A node that has had to wait for its turn still gives its pods their time to stop.
        Reason::Expired => {
            let grace = member.pods.iter().map(|(_, pod)| pod.grace_seconds).max().unwrap_or_default();
            let soonest = duration::after(now, TIME_TO_EVICT + SignedDuration::from_secs(grace.into()));
            Some(end_of_life(member)?.max(soonest))
        }
        _ => None,
    }
}

/// EC2's own word for the reason, if it has one.
pub(super) fn interruption(member: &Member, reason: Reason, now: Timestamp) -> Option<Kind> {
    match reason {
        Reason::Maintenance => maintenance(member, now).map(|it| it.kind),
        Reason::Unhealthy => FailedCheck::of(member.stored).map(|it| it.kind),
        _ => None,
    }
}

/// Why the node should go, where that is not for its price.
pub(super) fn complaint(member: &Member, reason: Reason) -> Option<String> {
    Some(match reason {
        Reason::Drifted => format!("It has drifted ({})", member.claim.condition(DRIFTED)?.reason),
        Reason::Unhealthy => match FailedCheck::of(member.stored) {
            Some(check) => format!("It fails an EC2 status check ({})", check.kind.as_str()),
            None => member.node?.ailment.map(|it| format!("It is unhealthy ({}={})", it.condition, it.status))?,
        },
        Reason::Expired => "It has expired".into(),
        Reason::Maintenance => "AWS has scheduled maintenance for it".into(),
        Reason::PoolDeleted => "Its NodePool was deleted".into(),
        Reason::NoClaim => "It had lost its NodeClaim".into(),
        Reason::Replicas => "Its pool has more nodes than replicas".into(),
        _ => return None,
    })
}
