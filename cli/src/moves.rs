//! What the disruption function would do to the nodes that there are, in the shape of the JSON.

use std::collections::BTreeMap;

use itertools::Itertools;
use joiner_controllers::disruption::obstacles::{self, Obstacle};
use joiner_controllers::disruption::{self, Assessment, Blocked, Comparison, Facts, Settings, Stage, Step};
use joiner_core::launch::InstancePlacement;
use joiner_core::reason::Reason;
use joiner_planner::Offer;
use serde::Serialize;

use crate::input::Input;
use crate::output::rounded;

/// The command does not look at instances, so drift that only EC2 can show is taken from the claims' conditions.
static NO_PLACEMENTS: BTreeMap<String, InstancePlacement> = BTreeMap::new();

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Move {
    pub reason: Reason,
    pub nodes: Vec<String>,
    pub pods: usize,
    pub replacements: Vec<Replacement>,
    pub saving_per_hour: f64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Replacement {
    node_pool: String,
    #[serde(flatten)]
    offer: Offer,
}

/// Gives claims to the nodes of a dump that has none, with a note.
pub(crate) fn assume_claims(input: &mut Input) {
    let count = disruption::assume_claims(&mut input.snapshot);
    if count > 0 && !input.is_proposal {
        input
            .notes
            .push(format!("no NodeClaim was found, so {count} node(s) are judged by their NodePool label alone"));
    }
}

pub(crate) fn decide(input: &Input) -> Assessment {
    disruption::assess(facts(input), &settings(input), input.now)
}

pub(crate) fn compare(input: &Input) -> Comparison {
    disruption::compare_with_fresh_plan(facts(input), &settings(input), input.now)
}

pub(crate) fn obstacles_of(input: &Input, node: &str, first: &Blocked) -> Vec<Obstacle> {
    obstacles::of_node(facts(input), &settings(input), input.now, node, first)
}

pub(crate) fn facts(input: &Input) -> Facts<'_> {
    Facts { snapshot: &input.snapshot, market: &input.market, placements: &NO_PLACEMENTS }
}

pub(crate) fn settings(input: &Input) -> Settings {
    let mut settings = Settings::of(&input.config);
    settings.shifted_zones = input.catalog.shifted_zones();
    settings
}

impl Move {
    /// `None` for a job that removes no node.
    pub(crate) fn of(job: &Step) -> Option<Self> {
        let replacements =
            job.replacements.iter().map(|node| Replacement { node_pool: node.pool.clone(), offer: node.offer() });
        matches!(job.stage, Stage::Begin | Stage::Taint | Stage::Commit | Stage::Remove).then(|| Self {
            reason: job.reason,
            nodes: job.nodes.clone(),
            pods: job.pods,
            replacements: replacements.collect(),
            saving_per_hour: rounded(job.saving),
        })
    }

    pub(crate) fn new_nodes(&self) -> String {
        self.replacements.iter().map(|it| format!("{} ({})", it.offer.instance_type, it.offer.capacity_type)).join(", ")
    }
}
