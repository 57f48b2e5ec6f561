//! Removes empty nodes, and searches for sets of nodes whose pods would cost less elsewhere.
//!
//! The most wasteful node is tried together with as many of the next most wasteful as the budgets allow, then with half
//! as many, and so on down to itself alone. Every move lowers the cluster's price, so consolidation comes to an end.

use std::collections::{HashMap, VecDeque};

use fixedbitset::FixedBitSet;
use jiff::Timestamp;
use joiner_core::catalog::CapacityType;
use joiner_core::launch::MIN_SPOT_POOLS;
use joiner_core::{keys, labels};
use joiner_planner::{Market, Plan, PlannedNode, Scenario};

use super::destinations::PreferredDestinations;
use super::eligibility::{is_settling, is_within_budget, may_begin};
use super::fleet::Candidate;
use super::pass::{Pass, lack_of_room, loss_of_spread};
use super::worth::{self, Scale};
use super::{Blocked, Cause, Reason, begin, minimum, payback};

const REASON: Reason = Reason::Underutilized;
/// One failed launch undoes a whole move, so no more nodes than this share replacements if the effort allows.
const MAX_REPLACED_TOGETHER: usize = 16;
/// For each pool in one pass, so that a large minimum leaves effort for the other searches.
const MAX_SWAPS_TRIED: usize = 4;

pub(super) fn empty_nodes(pass: &mut Pass) {
    let (no_market, mut for_minimum) = (Market::default(), Vec::new());
    let mut empty = Vec::from_iter(pass.candidates.iter().filter(|candidate| candidate.is_empty()));
    // Where a minimum keeps some, it keeps the cheapest.
    let price = |it: &Candidate| it.price.filter(|_| it.pool.is_some_and(|pool| pool.minimum > Some(0))).unwrap_or(0.0);
    empty.sort_by(|a, b| price(b).total_cmp(&price(a)));
    for candidate in empty {
        if !is_due(pass, candidate) || (pass.is_in_use(candidate) && pass.trials_left() == 0) {
            continue;
        }
        // Pods that cost nothing to disturb still need room, or the provisioner would buy their node again.
        let plan = pass.simulate(&Scenario { market: &no_market, ..pass.scenario(&[candidate], Reason::Empty) });
        if let Some(blocked) = pass.loss_of_buffer(candidate, &plan) {
            pass.keep(candidate, blocked);
        } else if let Some(blocked) = minimum::obstacle(pass, &[candidate], &plan) {
            for_minimum.push((candidate, blocked));
        } else if obstacle(pass, candidate, &plan).is_none() {
            begin::planned(pass, Reason::Empty, &[candidate], plan);
        }
    }
    swap_for_cheaper(pass, for_minimum);
}

fn is_due<'a>(pass: &mut Pass<'a>, empty: &'a Candidate<'a>) -> bool {
    may_begin(pass, empty, Reason::Empty) && is_within_budget(pass, empty, Reason::Empty)
}

/// Takes the empty nodes that a minimum keeps, the dearest first. They may be left from a peak, and far too large.
fn swap_for_cheaper<'a>(pass: &mut Pass<'a>, kept: Vec<(&'a Candidate<'a>, Blocked)>) {
    if kept.is_empty() {
        return;
    }
    let (mut search, mut tries) = (Search::new(pass, &[], VecDeque::new()), HashMap::<_, usize>::new());
    for (candidate, blocked) in kept {
        let tries = tries.entry(candidate.stored.pool_name()).or_default();
        *tries += 1;
        let is_tried = *tries <= MAX_SWAPS_TRIED && search.pass.trials_left() > 0 && is_due(search.pass, candidate);
        let plan = is_tried.then(|| search.plan_for(&[candidate]));
        match plan.and_then(|plan| search.judge(&[candidate], plan).ok()) {
            Some(Proposal { plan, .. }) => begin::planned(search.pass, Reason::Empty, &[candidate], plan),
            None => search.pass.keep(candidate, blocked),
        }
    }
}

struct Search<'p, 'a> {
    pass: &'p mut Pass<'a>,
    scale: Scale<'a>,
    preferred: PreferredDestinations,
    /// The hosts that are still within `consolidateAfter` or kept for growth, and so take no pods from consolidation.
    settling: FixedBitSet,
    queue: VecDeque<&'a Candidate<'a>>,
}

struct Proposal<'a> {
    candidates: Vec<&'a Candidate<'a>>,
    plan: Plan,
    /// The saving for each pod that is disturbed.
    merit: f64,
}

pub(super) fn search<'a>(pass: &mut Pass<'a>, ranked: &[&'a Candidate<'a>]) {
    let mut queue: VecDeque<_> = ranked.iter().copied().filter(|candidate| pass.is_in_use(candidate)).collect();
    queue.retain(|candidate| may_begin(pass, candidate, REASON));
    let (now, rolling_out) = (pass.now, payback::rolling_out(pass.facts.snapshot, pass.now));
    queue.retain(|candidate| {
        let obstacle = awaits_growth(candidate, now).or_else(|| payback::obstacle(candidate, &rolling_out, now));
        obstacle.map(|blocked| pass.keep(candidate, blocked)).is_none()
    });
    Search::new(pass, ranked, queue).run();
}

/// Why consolidation would keep the node even if nothing else did. It is tried alone, and then with the nodes that waste
/// most.
pub(super) fn trial<'a>(pass: &mut Pass<'a>, ranked: &[&'a Candidate<'a>], node: &str) -> Option<Blocked> {
    let candidate = ranked.iter().copied().find(|it| it.node_name() == node)?;
    let is_alike =
        |it: &&Candidate<'a>| it.name() != candidate.name() && it.is_spot() == candidate.is_spot() && pass.is_free(it);
    let others = ranked.iter().copied().filter(is_alike).filter(|it| it.obstacles.any.is_none() && !it.is_static());
    let group = Vec::from_iter([candidate].into_iter().chain(others).take(MAX_REPLACED_TOGETHER));
    let mut search = Search::new(pass, ranked, VecDeque::new());
    // That wait passes by itself.
    search.settling.clear();
    let mut objection = |group: &[_]| {
        let plan = search.plan_for(group);
        search.judge(group, plan).err()
    };
    objection(&group[..1]).filter(|_| group.len() == 1 || objection(&group).is_some())
}

pub(super) fn awaits_growth(candidate: &Candidate, now: Timestamp) -> Option<Blocked> {
    let until: Timestamp =
        candidate.claim.annotation(keys::GROWING_UNTIL)?.parse().ok().filter(|until| now < *until)?;
    Some(
        Cause::Growth.because(format!("Its pool is growing, and its spare room is kept for new pods until {until:.0}")),
    )
}

impl<'p, 'a> Search<'p, 'a> {
    fn new(pass: &'p mut Pass<'a>, ranked: &[&'a Candidate<'a>], queue: VecDeque<&'a Candidate<'a>>) -> Self {
        let settling = pass.candidates.iter().filter(|it| is_settling(it) || awaits_growth(it, pass.now).is_some());
        let settling = settling.filter_map(|it| pass.host(it)).collect();
        let scale = Scale::of(pass.candidates, &pass.assessment.history, pass.now);
        Self { scale, preferred: PreferredDestinations::among(pass, ranked), pass, settling, queue }
    }

    fn run(mut self) {
        let (half, mut has_rotated) = (self.pass.trials_left() / 2, false);
        let mut size = usize::MAX;
        self.drop_the_hopeless();
        while !self.queue.is_empty() && self.pass.trials_left() > 0 && !self.pass.yields_to_provisioner {
            // Rotate the queue, or the same wasteful nodes that cannot move would use up the effort of every pass.
            if !has_rotated && self.pass.trials_left() <= half {
                let minute = self.pass.now.as_second().unsigned_abs() / 60;
                self.queue.rotate_left(fastrand::Rng::with_seed(minute).usize(..self.queue.len()));
                has_rotated = true;
            }
            let first = self.queue[0];
            match self.best_with_first(size) {
                Ok(Proposal { candidates, plan, .. }) => {
                    size = (2 * candidates.len()).max(MAX_REPLACED_TOGETHER);
                    begin::planned(self.pass, REASON, &candidates, plan);
                    self.queue.retain(|it| candidates.iter().all(|candidate| candidate.name() != it.name()));
                    self.drop_the_hopeless();
                }
                Err(blocked) => {
                    size = MAX_REPLACED_TOGETHER;
                    self.pass.keep(first, blocked);
                    self.queue.pop_front();
                }
            }
        }
        let blocked = match self.pass.yields_to_provisioner {
            true => Cause::PendingPods.because("Pods that wait for a node go first"),
            false => Cause::Untried.because("This reconcile had no time left for it"),
        };
        self.queue.iter().for_each(|candidate| self.pass.keep(candidate, blocked.clone()));
    }

    fn drop_the_hopeless(&mut self) {
        let pass = &mut *self.pass;
        self.queue.retain(|candidate| {
            let is_destination = pass.expects_pods(candidate, REASON);
            if is_destination && pass.is_free(candidate) {
                pass.keep(candidate, Cause::Nominated.because("It takes the pods of a node that is to be removed"));
            }
            !is_destination && pass.is_free(candidate) && is_within_budget(pass, candidate, REASON)
        });
    }

    /// The best move that includes the first node in the queue. The error says why that node is blocked.
    fn best_with_first(&mut self, max_nodes: usize) -> Result<Proposal<'a>, Blocked> {
        let first = self.queue[0];
        // Group only similar nodes, or an on-demand node would carry spot nodes past the rules on spot consolidation.
        let alike = self.queue.iter().copied().filter(|candidate| candidate.is_spot() == first.is_spot());
        let mut group = self.pass.allowances.first_allowed(alike, REASON, max_nodes);
        let allowed = self.pass.allowances.first_allowed(self.queue.iter().copied(), REASON, usize::MAX).len();
        let mut best: Option<Proposal> = None;
        loop {
            // How many nodes each trial plan must cover for this pass to use up the budgets.
            let pace = (2 * allowed).div_ceil(self.pass.trials_left().max(1));
            let plan = self.plan_for(&group);
            let stuck: Vec<_> =
                group[1..].iter().filter(|it| obstacle(self.pass, it, &plan).is_some()).map(|it| it.name()).collect();
            let smaller = match () {
                () if !stuck.is_empty() => group.iter().copied().filter(|it| !stuck.contains(&it.name())).collect(),
                () => without_twins(&group, &plan).unwrap_or_else(|| group[..group.len().div_ceil(2)].to_vec()),
            };
            let is_unwieldy = !plan.nodes.is_empty() && group.len() > MAX_REPLACED_TOGETHER.max(2 * pace);
            match self.judge(&group, plan) {
                Ok(_) if is_unwieldy => {}
                Ok(proposal) if proposal.plan.nodes.is_empty() || pace > MAX_REPLACED_TOGETHER / 2 => {
                    return Ok(proposal);
                }
                Ok(proposal) => best = Some(best.filter(|best| best.merit > proposal.merit).unwrap_or(proposal)),
                Err(blocked) if group.len() == 1 => return best.ok_or(blocked),
                Err(_) => {}
            }
            if group.len() == 1 || self.pass.trials_left() == 0 {
                return best.ok_or_else(|| Cause::Untried.because("This reconcile had no time left for it"));
            }
            group = smaller;
        }
    }

    fn plan_for(&mut self, group: &[&'a Candidate<'a>]) -> Plan {
        let mut scenario = Scenario {
            max_hourly_cost: Some(worth::price(group) - self.scale.bar_to_replace(group).saving),
            ..self.pass.scenario(group, REASON)
        };
        scenario.destinations.difference_with(&self.settling);
        let assignments = self.preferred.assignments(self.pass, &scenario);
        scenario.assignments = assignments.iter().map(|(host, pods)| (*host, pods)).collect();
        let mut plan = self.pass.simulate(&scenario);
        // The preferred destinations take no account of replicas.
        if !plan.less_spread.is_empty() && !assignments.is_empty() {
            scenario.assignments.clear();
            plan = self.pass.simulate(&scenario);
        }
        // One node at a time, so that the cost of a single replacement is all there is to bound.
        if group.len() == 1 && plan.nodes.is_empty() {
            minimum::make_up(self.pass, group, &scenario, &mut plan);
        }
        plan
    }

    fn judge(&self, group: &[&'a Candidate<'a>], plan: Plan) -> Result<Proposal<'a>, Blocked> {
        if let Some(blocked) = group.iter().find_map(|candidate| obstacle(self.pass, candidate, &plan)) {
            return Err(blocked);
        }
        if let Some(blocked) = minimum::obstacle(self.pass, group, &plan) {
            return Err(blocked);
        }
        let saving = worth::price(group) - plan.cost(self.pass.facts.snapshot);
        let objection = match plan.nodes.is_empty() {
            // Each node is a move of its own here. A node with an unknown price is sure to cost something.
            true => {
                let credits = plan.added_credits / group.len() as f64;
                group.iter().find_map(|candidate| {
                    let saving = candidate.price? - credits - worth::prepaid(candidate, group, &plan);
                    self.scale.bar_to_remove(candidate).objection(saving)
                })
            }
            false => self
                .scale
                .bar_to_replace(group)
                .objection(saving)
                .or_else(|| self.objection_to_launch(group, &plan.nodes)),
        };
        let merit = saving / worth::disturbance(group);
        objection.map_or(Ok(Proposal { candidates: group.to_vec(), plan, merit }), Err)
    }

    fn objection_to_launch(&self, group: &[&Candidate], nodes: &[PlannedNode]) -> Option<Blocked> {
        let mut spot = nodes.iter().filter(|node| node.capacity_type == CapacityType::Spot && group[0].is_spot());
        if !nodes.iter().all(PlannedNode::meets_min_values) {
            Some(Cause::NoSaving.because("Too few instance types are cheaper to meet its pool's minValues"))
        } else if !self.pass.settings.gates.spot_to_spot && spot.clone().next().is_some() {
            let blocked =
                Cause::Policy.because("A spot node would be cheaper, but SpotToSpotConsolidation is disabled");
            Some(blocked.mended_by("Set the stack's SpotToSpotConsolidation to on"))
        } else if !spot.all(PlannedNode::has_enough_spot_pools) {
            let message =
                format!("Spot is replaced by spot only where {MIN_SPOT_POOLS} spot pools in two zones are cheaper");
            Some(Cause::NoSaving.because(message))
        } else {
            None
        }
    }
}

fn obstacle(pass: &Pass, candidate: &Candidate, plan: &Plan) -> Option<Blocked> {
    lack_of_room(candidate, plan)
        .or_else(|| pass.loss_of_buffer(candidate, plan))
        .or_else(|| loss_of_spread(candidate, plan))
}

/// The group without the nodes that the plan would only buy again. The first node always remains in the group.
fn without_twins<'a>(group: &[&'a Candidate<'a>], plan: &Plan) -> Option<Vec<&'a Candidate<'a>>> {
    let mut rest = group.to_vec();
    for node in &plan.nodes {
        let bought = [node.pool.as_str(), &node.instance_type, node.capacity_type.as_str()].map(Some);
        let kind = [labels::NODE_POOL, labels::INSTANCE_TYPE, labels::CAPACITY_TYPE];
        let twin = rest.iter().rposition(|candidate| kind.map(|key| candidate.claim.label(key)) == bought);
        if let Some(at) = twin.filter(|at| *at > 0) {
            _ = rest.remove(at);
        }
    }
    (rest.len() < group.len()).then_some(rest)
}
