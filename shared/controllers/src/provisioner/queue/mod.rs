//! The order and pace of launches, and which invocation makes them.
//!
//! EC2 takes 50 launches at once and then five a second. A second limit, on instances, is 1,000 at once and then two a
//! second.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::NodeClaim;
use joiner_core::launch::leave_attended;

const BURST: usize = 50;
const GAP: Duration = Duration::from_millis(200);
const INSTANCE_GAP: Duration = Duration::from_millis(500);
/// Tokens that went unused for longer are dropped. EC2's bucket keeps them for twice as long.
const LONGEST_CATCH_UP: Duration = Duration::from_secs(5);
/// Leaves ten launches in EC2's bucket, and all that it gains meanwhile if replacements are using it.
const GIVE_WAY: Duration = Duration::from_secs(2);
const LONGEST_TRUST: Duration = Duration::from_secs(20);

/// The claims that one invocation launches, each part oldest first.
#[derive(Debug, Default)]
pub struct LaunchQueue {
    /// Pods on leaving nodes wait for these, so they go first.
    pub replacements: Vec<NodeClaim>,
    pub others: Vec<NodeClaim>,
    /// More claims than EC2 takes at once. A second invocation would only compete for the same rate limit, so a single
    /// invocation works on them.
    pub backlog: Vec<NodeClaim>,
    /// When to check on the claims that were left to other invocations.
    pub requeue_at: Option<Duration>,
}

impl LaunchQueue {
    /// `made` are this invocation's own claims, and `found` the other unlaunched ones.
    pub fn new(made: Vec<NodeClaim>, found: Vec<NodeClaim>, awaited: &BTreeSet<String>, now: Timestamp) -> Self {
        let split =
            |claims: Vec<NodeClaim>| claims.into_iter().partition::<Vec<_>, _>(|it| awaited.contains(it.name()));
        let ((mut replacements, mut others), (mut found_replacements, mut found)) = (split(made), split(found));
        // Replacements are checked separately, since a plan may assign a leaving pod to a claim that is far back in
        // another invocation's queue.
        let sooner = leave_attended(&mut found_replacements, now).map(SignedDuration::unsigned_abs);
        let all = found.len();
        let later = leave_attended(&mut found, now)
            .map(|wait| (GAP * (all - found.len()) as u32).min(LONGEST_TRUST).max(wait.unsigned_abs()));
        replacements.append(&mut found_replacements);
        let mut backlog = Vec::new();
        if others.len() > BURST {
            backlog.append(&mut others);
        }
        let part = if backlog.len() + found.len() > BURST { &mut backlog } else { &mut others };
        part.append(&mut found);
        for part in [&mut replacements, &mut others, &mut backlog] {
            part.sort_by_key(NodeClaim::created);
        }
        Self { replacements, others, backlog, requeue_at: sooner.or(later) }
    }
}

/// A token bucket that spaces one invocation's calls once EC2 has throttled one. Times count from any fixed moment.
#[derive(Debug)]
pub struct CallPacer {
    pause_when_throttled: Duration,
    gap: Duration,
    next: Option<Duration>,
}

impl CallPacer {
    pub fn for_replacements() -> Self {
        Self { pause_when_throttled: GAP, gap: GAP, next: None }
    }

    /// Ordinary launches give way to replacements, which another invocation may be launching.
    pub fn for_others() -> Self {
        Self { pause_when_throttled: GIVE_WAY, gap: GAP, next: None }
    }

    /// Takes a token, or says how long it is until the next.
    pub fn take(&mut self, now: Duration) -> Result<(), Duration> {
        let Some(next) = &mut self.next else { return Ok(()) };
        if *next > now {
            return Err(*next - now);
        }
        *next = now.saturating_sub(LONGEST_CATCH_UP).max(*next) + self.gap;
        Ok(())
    }

    pub fn throttled(&mut self, now: Duration) {
        self.next = self.next.max(Some(now + self.pause_when_throttled.max(self.gap)));
    }

    /// For a throttle inside an answer, which comes from the limit on instances.
    pub fn out_of_instances(&mut self, now: Duration) {
        self.gap = INSTANCE_GAP;
        self.throttled(now);
    }
}

#[cfg(test)]
mod tests;
