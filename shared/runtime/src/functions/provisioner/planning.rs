//! Planning under the lease, and writing the plan down as NodeClaims.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::future::join_all;
use jiff::Timestamp;
use joiner_cluster::{Error, HeldLease, Unreadable};
use joiner_controllers::backoff::{self, FallbackPlan};
use joiner_controllers::drain::Replacements;
use joiner_controllers::provisioner::{WaitingPods, awaits_adoption, fence};
use joiner_core::api::{Event, NodeClaim};
use joiner_core::metrics;
use joiner_core::records::pool_backoff::Trouble;
use joiner_core::snapshot::{PodId, Snapshot};
use joiner_planner::{Plan, PlannedNode};
use serde_json::json;

use crate::functions::provisioner::demand::{Demand, add_stand_ins, is_unlaunched};
use crate::functions::provisioner::{SOON, ended};
use crate::{Function, Invocation, Supply};

/// The lease is checked again before each group of this many claims.
const CLAIMS_AT_ONCE: usize = 20;
const TIME_TO_CREATE: Duration = Duration::from_secs(5);
/// Events go out a hundred at a time, so later ones would wait too long to be of use.
const MAX_EVENTS: usize = 2000;
const MAX_LOGGED_REASONS: usize = 20;

#[derive(Default)]
pub(crate) struct Planned {
    pub(crate) created: Vec<NodeClaim>,
    /// Earlier claims that still lack an instance.
    pub(crate) unlaunched: Vec<NodeClaim>,
    pub(crate) events: Vec<Event>,
    /// What to note on leaving claims.
    pub(crate) replacements: Vec<(NodeClaim, Replacements)>,
    pub(crate) pods: WaitingPods,
    /// Some pods are left to the next plan.
    pub(crate) is_partial: bool,
}

struct Read {
    snapshot: Snapshot,
    unreadable: Vec<Unreadable>,
    /// From before the read, so that nothing seems overdue only because the read was slow.
    now: Timestamp,
}

struct Draft {
    now: Timestamp,
    snapshot: Snapshot,
    unreadable: Vec<Unreadable>,
    plan: Plan,
    is_partial: bool,
    /// How long the planner took.
    seconds: f64,
}

/// For a sweep with nothing to plan. The API server soon forgets its changes, and the next pod would wait for a list.
pub(crate) async fn keep_warm(invocation: &Invocation) -> Result<()> {
    let mut memory = invocation.cache.objects.lock().await;
    if !memory.is_small() {
        memory.update(&invocation.cluster).await.context("following the cluster")?;
    }
    Ok(())
}

/// Listing a large cluster would hold up other planners, and could outlast the lease.
async fn warm_up(invocation: &Invocation) -> Result<()> {
    let is_cold = invocation.cache.objects.lock().await.is_cold(invocation.now());
    if is_cold { keep_warm(invocation).await } else { Ok(()) }
}

/// Logs the claims that Joiner would launch and create.
pub(crate) async fn observe(invocation: &Invocation, supply: &mut Supply, demand: &Demand) -> Result<()> {
    for claim in demand.unlaunched.iter().filter(|claim| invocation.is_news(claim.name())) {
        let action = if awaits_adoption(claim) { "adopt" } else { "launch" };
        tracing::info!(nodeclaim = claim.name(), "would {action} nodeclaim");
    }
    if !demand.needs_plan() {
        return Ok(());
    }
    supply.preview(invocation).await?;
    let draft = draft(invocation, supply, read(invocation).await?).await?;
    let first = |pods: &[PodId]| pods.first().map(|id| (&draft.snapshot.pod(*id).uid, pods.len()));
    let nodes = draft.plan.nodes.iter().map(|node| (&node.pool, &node.instance_type, first(&node.pods)));
    let unplaced = draft.plan.unschedulable.iter().map(|group| (&group.reason, first(&group.pods)));
    if invocation.is_news((Vec::from_iter(nodes), Vec::from_iter(unplaced))) {
        draft.log();
        draft.plan.nodes.iter().for_each(|node| log(node, None, "would create nodeclaim"));
    }
    Ok(())
}

/// `None` if another planner is at work, or has just been.
pub(crate) async fn create_claims(
    invocation: &Invocation,
    supply: &mut Supply,
    demand: &Demand,
) -> Result<Option<Planned>> {
    warm_up(invocation).await?;
    let Some(mut lease) = invocation.take_lease().await? else {
        // The holder may have read the pods before the ones that this wake-up is about.
        invocation.wake_after(Function::Provisioner, SOON).await?;
        return Ok(None);
    };
    let drafted = async {
        let read = read(invocation).await?;
        if demand.is_overtaken_in(&read.snapshot) {
            invocation.wake(Function::Provisioner).await?;
            return Ok(None);
        }
        if let Err(error) = ended::note_reasons(invocation, &read.snapshot.pools, supply.shortages()).await {
            invocation.report(&error.context("asking why instances have ended"));
        }
        let first = draft(invocation, supply, read).await?;
        Result::<_>::Ok(Some(back_off(invocation, supply, first).await))
    };
    let draft = match drafted.await {
        Ok(Some(draft)) => draft,
        other => {
            lease.release().await;
            return other.map(|_| None);
        }
    };
    draft.log();
    let results = create_all(invocation, &mut lease, &draft).await;
    // A create that got no clear answer may yet land. The lease then runs out by itself, so nobody plans meanwhile.
    if !results.iter().any(|result| result.as_ref().is_err_and(|error| !error.is_rejection())) {
        lease.release().await;
    }
    if results.len() < draft.plan.nodes.len() {
        invocation.wake_after(Function::Provisioner, SOON).await?;
    }
    Ok(Some(conclude(invocation, draft, results)))
}

async fn read(invocation: &Invocation) -> Result<Read> {
    let (memory, now) = (&mut *invocation.cache.objects.lock().await, invocation.now());
    let (snapshot, unreadable) = invocation.cluster.snapshot_with(memory).await.context("reading the cluster")?;
    Ok(Read { snapshot, unreadable, now })
}

async fn draft(invocation: &Invocation, supply: &mut Supply, mut read: Read) -> Result<Draft> {
    add_stand_ins(&invocation.cluster, &mut read.snapshot).await;
    supply.read_lessons(&invocation.cluster).await?;
    Ok(plan_for(invocation, supply, read))
}

/// Notes on the pools which pods are getting nodes once again, and plans anew under that.
async fn back_off(invocation: &Invocation, supply: &Supply, mut draft: Draft) -> Draft {
    let timeouts = &invocation.settings.config.timeouts;
    let changed = backoff::review_landing(&draft.snapshot, &draft.plan, timeouts, draft.now);
    if changed.is_empty() {
        return draft;
    }
    for pool in changed {
        // With no precondition: only the lease's holder writes it, and lifecycle writes the pool all the time.
        let key = Trouble::PodsNotLanding.annotation();
        let patch = json!({"metadata": {"annotations": {key: pool.annotation(key)}}});
        if let Err(error) = invocation.cluster.patch(&pool, patch).await {
            invocation.report(&anyhow::Error::new(error).context(format!("noting {}'s unused nodes", pool.name())));
        }
        draft.snapshot.pools.iter_mut().filter(|it| it.name() == pool.name()).for_each(|it| it.clone_from(&pool));
    }
    plan_for(invocation, supply, Read { snapshot: draft.snapshot, unreadable: draft.unreadable, now: draft.now })
}

fn plan_for(invocation: &Invocation, supply: &Supply, Read { mut snapshot, unreadable, now }: Read) -> Draft {
    let market = supply.market(now);
    let settings = joiner_planner::Settings::of(&invocation.settings.config).in_turns();

    let start = Instant::now();
    let (failures, planner) =
        (&supply.shortages().failures, |it: &Snapshot| joiner_planner::plan(it, &market, &settings, now));
    let FallbackPlan { mut plan, is_partial } = backoff::plan_with_fallback(&mut snapshot, failures, now, planner);
    let seconds = start.elapsed().as_secs_f64();
    plan.forget_unplaced_stand_ins(&snapshot);
    backoff::explain_failures(&mut plan, failures, now);

    // Replacements first: their pods may have only a spot notice left.
    plan.nodes.sort_by_cached_key(|node| node.pods.iter().all(|id| snapshot.pod(*id).node.is_none()));

    let unschedulable: usize = plan.unschedulable.iter().map(|group| group.pods.len()).sum();
    invocation.measure(metrics::PLANNING_DURATION, None, seconds);
    invocation.measure(metrics::UNSCHEDULABLE_PODS, None, unschedulable as f64);
    Draft { now, snapshot, unreadable, plan, is_partial, seconds }
}

impl Draft {
    fn log(&self) {
        let Self { snapshot, plan, seconds, .. } = self;
        if !plan.nodes.is_empty() {
            let (nodeclaims, price_per_hour) = (plan.nodes.len(), plan.price());
            let pods: usize = plan.nodes.iter().map(|node| node.pods.len()).sum();
            tracing::info!(nodeclaims, pods, price_per_hour, seconds, "computed new nodeclaim(s) to fit pod(s)");
        }
        if plan.deferred > 0 {
            tracing::warn!(pods = plan.deferred, "more pods wait than one pass takes, so they are planned in turns");
        }
        for group in plan.unschedulable.iter().take(MAX_LOGGED_REASONS) {
            let pod = group.pods.first().map(|id| snapshot.pod(*id).full_name());
            tracing::warn!(pod, pods = group.pods.len(), reason = group.reason, "could not schedule pod");
        }
    }
}

/// One result for each of the plan's first nodes. The rest were not tried, for want of time or of the lease.
async fn create_all(invocation: &Invocation, lease: &mut HeldLease, draft: &Draft) -> Vec<Result<NodeClaim, Error>> {
    let mut results = Vec::new();
    for group in draft.plan.nodes.chunks(CLAIMS_AT_ONCE).take_while(|_| invocation.has_time_for(TIME_TO_CREATE)) {
        if let Err(error) = hold(lease).await {
            invocation.report(&error);
            break;
        }
        let mut claims: Vec<_> = group.iter().map(|node| node.to_claim(&draft.snapshot)).collect();
        claims.iter_mut().for_each(|claim| fence(claim, lease.end()));
        results.extend(join_all(claims.iter().map(|claim| invocation.cluster.create(claim))).await);
    }
    results
}

async fn hold(lease: &mut HeldLease) -> Result<()> {
    anyhow::ensure!(lease.renew().await.context("renewing the lease")?, "lost the lease, so the plan is dropped");
    Ok(())
}

fn conclude(invocation: &Invocation, draft: Draft, results: Vec<Result<NodeClaim, Error>>) -> Planned {
    let Draft { snapshot, unreadable, plan, is_partial, .. } = draft;
    let unlaunched = snapshot.claims.iter().filter(|claim| is_unlaunched(claim)).cloned().collect();
    let mut created = Vec::new();
    let mut events: Vec<_> = unreadable.iter().map(Unreadable::event).collect();
    let mut names = vec![None; plan.nodes.len()];
    for ((node, result), name) in plan.nodes.iter().zip(results).zip(&mut names) {
        match result {
            Ok(claim) => {
                log(node, Some(claim.name()), "created nodeclaim");
                invocation.count(metrics::NODECLAIMS_CREATED, Some(&node.pool), 1);
                *name = Some(claim.name().to_owned());
                created.push(claim);
            }
            Err(error) => {
                let pool = snapshot.pools.iter().find(|pool| pool.name() == node.pool);
                events.extend(pool.map(|pool| Event::warning(pool, "NodeClaimNotCreated", error.to_string())));
                invocation.report(&anyhow::Error::new(error).context(format!("creating a claim of {}", node.pool)));
            }
        }
    }
    events.extend(plan.events(&snapshot, &names).take(MAX_EVENTS));
    let changed = Replacements::changed_by(&plan, &snapshot, &names);
    let replacements = changed.into_iter().map(|(claim, record)| (claim.clone(), record)).collect();
    let pods = WaitingPods::of(&plan, &snapshot, &names);
    Planned { created, unlaunched, events, replacements, pods, is_partial }
}

fn log(node: &PlannedNode, nodeclaim: Option<&str>, message: &str) {
    tracing::info!(
        nodeclaim,
        nodepool = node.pool,
        instance_type = node.instance_type,
        zone = node.zone,
        capacity_type = node.capacity_type.as_str(),
        price_per_hour = node.price,
        pods = node.pods.len(),
        "{message}"
    );
}
