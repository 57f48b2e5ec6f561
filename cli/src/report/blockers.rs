//! The gap between today's price and a fresh plan's, shared out among what keeps the nodes.
//!
//! No plan says which node a saving comes from. So each node gets a share by the price of its unrequested part, and its
//! obstacles split that evenly.

use std::collections::{BTreeMap, BTreeSet};

use joiner_controllers::disruption::obstacles::{self, Obstacle};
use joiner_controllers::disruption::{self, Cause, Comparison, Facts};

use crate::input::Input;
use crate::{moves, status};

/// The least that is worth a row: a cent a month.
const NOTHING: f64 = 0.01 / crate::output::HOURS_A_MONTH;

pub(super) struct Gap {
    pub comparison: Comparison,
    /// What a fresh plan would save on top if no pod had a preference, in dollars an hour.
    pub of_preferences: f64,
    /// The dearest first.
    pub blockers: Vec<Blocker>,
}

#[derive(Default)]
pub(super) struct Blocker {
    /// A workload, or else a NodePool.
    pub subject: String,
    /// That of its first node.
    pub message: String,
    pub remedy: Option<&'static str>,
    pub nodes: BTreeSet<String>,
    pub price_per_hour: f64,
}

type Blockers = BTreeMap<(String, Cause, Option<&'static str>), Blocker>;

impl Gap {
    pub(super) fn of(input: &Input, status: &status::Report) -> Self {
        let (facts, settings) = (moves::facts(input), moves::settings(input));
        let (comparison, assessment) = (moves::compare(input), moves::decide(input));
        let mut kept = obstacles::of_all(facts, &settings, input.now, &assessment);
        let going = Obstacle {
            cause: Cause::Moving,
            message: "Joiner is about to move it".into(),
            remedy: None,
            workload: None,
        };
        kept.extend(
            assessment.steps.iter().flat_map(|step| &step.nodes).map(|node| (node.clone(), vec![going.clone()])),
        );
        // The fresh plan keeps these as they are.
        let is_static =
            |pool: &str| input.snapshot.pools.iter().any(|it| it.name() == pool && it.spec.replicas.is_some());
        let nodes = Vec::from_iter(
            status.nodes.iter().filter(|it| it.state != "Leaving" && !it.node_pool.as_deref().is_some_and(is_static)),
        );
        let mut blockers = Blockers::new();
        share_out(comparison.price - comparison.fresh_price, &nodes, &kept, &mut blockers);

        let (snapshot, preferring) = obstacles::without_preferences(&input.snapshot);
        let fresh =
            || disruption::compare_with_fresh_plan(Facts { snapshot: &snapshot, ..facts }, &settings, input.now);
        let of_preferences =
            if preferring.is_empty() { 0.0 } else { (comparison.fresh_price - fresh().fresh_price).max(0.0) };
        share_out(of_preferences, &nodes, &preferring, &mut blockers);

        let mut blockers = Vec::from_iter(blockers.into_values().filter(|it| it.price_per_hour >= NOTHING));
        blockers.sort_by(|a, b| b.price_per_hour.total_cmp(&a.price_per_hour));
        Self { comparison, of_preferences, blockers }
    }
}

fn share_out(
    saving: f64,
    nodes: &[&status::Machine],
    obstacles: &BTreeMap<String, Vec<Obstacle>>,
    blockers: &mut Blockers,
) {
    let weigh = |node: &'_ &status::Machine| {
        let fill = node.cpu_share?.max(node.memory_share?).min(1.0);
        // A full node can still be of a dearer type than it need be.
        Some((
            node.node.clone()?,
            node.node_pool.clone().unwrap_or_default(),
            node.price_per_hour? * (1.0 - fill).max(0.05),
        ))
    };
    let weighed = Vec::from_iter(
        nodes.iter().filter_map(weigh).filter(|(name, _, weight)| *weight > 0.0 && obstacles.contains_key(name)),
    );
    let total: f64 = weighed.iter().map(|(_, _, weight)| weight).sum();
    for (node, pool, weight) in weighed {
        // What passes by itself is to blame only where nothing lasts.
        let lasts = |it: &&Obstacle| it.remedy.is_some() || obstacles[&node].iter().all(|it| it.remedy.is_none());
        let own = Vec::from_iter(obstacles[&node].iter().filter(lasts));
        for Obstacle { cause, message, remedy, workload } in &own {
            let subject = workload.clone().unwrap_or_else(|| format!("NodePool {pool}"));
            let new = || Blocker {
                subject: subject.clone(),
                message: message.clone(),
                remedy: *remedy,
                ..Blocker::default()
            };
            let blocker = blockers.entry((subject.clone(), *cause, *remedy)).or_insert_with(new);
            blocker.price_per_hour += saving * weight / total / own.len() as f64;
            blocker.nodes.insert(node.clone());
        }
    }
}
