//! Whether to plan now, or to wait for more pods, which are cheaper to place together.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::NodeClaim;
use joiner_core::config::BatchWindow;
use joiner_core::{duration, pod};
use k8s_openapi::api::core::v1::Pod;

use super::owners::{OwnerId, Owners};
use super::placeholders::MAX_PLACEHOLDERS;

/// A stamp this far in the future comes from a skewed clock.
const SKEW: SignedDuration = SignedDuration::from_millis(1500);
/// A pod that has gone untried for longer may have no scheduler at all.
const SCHEDULER_LAG: SignedDuration = SignedDuration::from_secs(60);
/// This many owners with new pods at once mean that a large manifest is being applied, and more objects may follow
/// unannounced.
const MANY_OWNERS: usize = 8;

/// The unbound pods, as far as they tell whether more are coming.
#[derive(Clone, Debug, Default)]
pub(crate) struct Arrivals {
    /// Pods without an owner are under `None`.
    families: BTreeMap<Option<OwnerId>, Family>,
    /// The claims that were there when the pods were counted.
    claims: BTreeSet<String>,
    newest_claim: Option<Timestamp>,
    window: BatchWindow,
}

#[derive(Clone, Debug, Default)]
struct Family {
    /// When each pending pod was found to fit nowhere.
    pending: Vec<Timestamp>,
    /// When each pod that the scheduler has yet to try was made.
    untried: Vec<Timestamp>,
    has_volumes: bool,
}

impl Arrivals {
    pub fn new(window: BatchWindow) -> Self {
        Self { window, ..Self::default() }
    }

    pub fn add_pod(&mut self, pod: &Pod) {
        let metadata = &pod.metadata;
        let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
        let verdict = conditions.find(|it| it.type_ == "PodScheduled");
        let is_untried = verdict.is_none() && !pod::is_scheduled(pod) && pod::is_reschedulable(pod);
        if !is_untried && !pod::is_provisionable(pod) {
            return;
        }
        let since = verdict.and_then(|it| it.last_transition_time.as_ref()).or(metadata.creation_timestamp.as_ref());
        let namespace = metadata.namespace.as_deref().unwrap_or("default");
        let owner = metadata.owner_references.iter().flatten().max_by_key(|owner| owner.controller == Some(true));
        let family = self.families.entry(owner.map(|it| OwnerId::new(namespace, &it.kind, &it.name))).or_default();
        family.has_volumes |= pod::volume_claims(pod).next().is_some();
        let times = if is_untried { &mut family.untried } else { &mut family.pending };
        times.push(since.map(|time| time.0).unwrap_or_default());
    }

    pub fn add_claim(&mut self, claim: &NodeClaim) {
        if claim.is_managed() {
            self.claims.insert(claim.name().to_owned());
            self.newest_claim = self.newest_claim.max(claim.created());
        }
    }

    /// Whether some claim is new since the count, which shows that a plan was made and starts another wait.
    pub fn lacks_any_of(&self, claims: &[NodeClaim]) -> bool {
        claims.iter().any(|claim| claim.is_managed() && !self.claims.contains(claim.name()))
    }

    pub fn pending_pods(&self) -> usize {
        self.families.values().map(|family| family.pending.len()).sum()
    }

    /// The owners that [`Self::wait_until`] asks about. It also wants the Deployments of their namespaces.
    pub fn owners_to_read(&self, now: Timestamp) -> Vec<OwnerId> {
        OwnerId::newest(self.arriving(now).filter_map(|(id, family)| Some((family.pending.iter().max(), id?))))
    }

    /// When to plan at the latest, unless an earlier pass finds that all pods have arrived. `None` means now.
    pub fn wait_until(&self, owners: &Owners, now: Timestamp) -> Option<Timestamp> {
        let ((first, last), window) = (self.burst(now)?, self.window);
        let last_plan = self.newest_claim.filter(|time| *time >= first && !is_skewed(*time, now));
        let start = last_plan.unwrap_or(first);
        let (end, bound) = if self.awaits_deployments(owners) {
            let in_burst = self.families.values().filter(|family| family.pending.iter().any(|time| *time >= first));
            let is_large = last_plan.is_some() || in_burst.count() >= MANY_OWNERS;
            (duration::after(last, window.stall()), if is_large { window.for_large_burst() } else { window.longest })
        } else if self.arriving(now).count() >= MANY_OWNERS {
            let waits_longer = last_plan.is_some() || self.awaits_scheduler(now);
            (duration::after(last, window.lull()), window.longest * if waits_longer { 2 } else { 1 })
        } else if self.awaits_scheduler(now) || self.awaits_siblings(owners, now) {
            (duration::after(last, window.stall()), window.longest)
        } else if window.always_waits() {
            (duration::after(last, window.quiet()), window.longest)
        } else {
            (self.end_of_uncounted(owners, now)?, window.longest)
        };
        Some(end.min(duration::after(start, bound))).filter(|end| *end > now)
    }

    /// The first and last moment of the latest burst of pending pods. A pod that has long been unschedulable must not
    /// use up the wait.
    fn burst(&self, now: Timestamp) -> Option<(Timestamp, Timestamp)> {
        let times = self.families.values().flat_map(|family| &family.pending).copied();
        let mut times: Vec<_> = times.filter(|time| !is_skewed(*time, now)).collect();
        times.sort_unstable();
        // The gap is longer than the one that ends a wait, or a late pass could find a new burst each time.
        let run = times.chunk_by(|a, b| b.duration_since(*a) < self.window.stall() * 2).next_back()?;
        Some((*run.first()?, *run.last()?))
    }

    fn arriving(&self, now: Timestamp) -> impl Iterator<Item = (Option<&OwnerId>, &Family)> {
        let families = self.families.iter().map(|(id, family)| (id.as_ref(), family));
        families.filter(move |(_, family)| family.pending.iter().any(|time| is_within(self.window.stall(), *time, now)))
    }

    /// A Deployment with a pending pod is covered by its ReplicaSet, whose name starts with the Deployment's.
    fn awaits_deployments(&self, owners: &Owners) -> bool {
        let begun = self.families.iter().filter(|(_, family)| !family.pending.is_empty());
        let sets = begun.filter_map(|(id, _)| id.as_ref()).filter(|id| id.kind == "ReplicaSet");
        let begun: BTreeSet<_> = sets.filter_map(|id| Some((&id.namespace, id.name.rsplit_once('-')?.0))).collect();
        owners.growing.iter().any(|id| !begun.contains(&(&id.namespace, id.name.as_str())))
    }

    /// An untried pod with a pending sibling is planned as it is.
    fn awaits_scheduler(&self, now: Timestamp) -> bool {
        let strangers = self.families.iter().filter(|(id, family)| id.is_none() || family.pending.is_empty());
        strangers.flat_map(|(_, family)| &family.untried).any(|time| is_within(SCHEDULER_LAG, *time, now))
    }

    /// Pods that will get placeholders need no waiting for.
    fn awaits_siblings(&self, owners: &Owners, now: Timestamp) -> bool {
        self.arriving(now).any(|(id, family)| {
            let Some((id, replicas)) = id.and_then(|id| owners.replicas.get_key_value(id)) else { return false };
            let made = replicas.reported.max(family.pending.len() + family.untried.len());
            let allows_placeholders = !family.has_volumes && owners.without_quota.contains(&id.namespace);
            replicas.wanted.saturating_sub(made) > if allows_placeholders { MAX_PLACEHOLDERS } else { 0 }
        })
    }

    /// Without a replica count, the only sign of more pods is that two have just arrived.
    fn end_of_uncounted(&self, owners: &Owners, now: Timestamp) -> Option<Timestamp> {
        let uncounted = self.arriving(now).filter(|(id, _)| id.is_none_or(|id| !owners.replicas.contains_key(id)));
        let times = uncounted.flat_map(|(_, family)| family.pending.iter().chain(&family.untried)).copied();
        let mut times: Vec<_> = times.filter(|time| !is_skewed(*time, now)).collect();
        times.sort_unstable();
        let [previous, last] = *times.last_chunk()?;
        let quiet = self.window.quiet();
        (last.duration_since(previous) <= quiet).then(|| duration::after(last, quiet))
    }
}

/// Waiting would not make a timestamp from the future any older.
fn is_skewed(time: Timestamp, now: Timestamp) -> bool {
    time.duration_since(now) >= SKEW
}

pub(super) fn is_within(span: SignedDuration, time: Timestamp, now: Timestamp) -> bool {
    !is_skewed(time, now) && now.duration_since(time) < span
}

#[cfg(test)]
mod tests;
