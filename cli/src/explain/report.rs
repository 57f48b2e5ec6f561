//! What `joiner explain` says, in the shape of its JSON.

use joiner_core::devices;
use joiner_core::resources::Resources;
use joiner_core::snapshot::{PodId, PodRecord};
use joiner_planner::{Offer, Plan};
use serde::Serialize;

use crate::input::Input;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report {
    pub pod: String,
    state: &'static str,
    /// Follows the pod's name, to make a sentence.
    pub message: String,
    pub requests: Resources,
    node: Option<String>,
    node_claim: Option<String>,
    new_node: Option<PoolAnswer>,
    pub node_pools: Vec<PoolAnswer>,
    prices_are_estimates: bool,
    notes: Vec<String>,
}

/// Has an offer or a reason.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PoolAnswer {
    pub node_pool: String,
    #[serde(flatten)]
    pub offer: Option<Offer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

pub(super) fn describe(Offer { instance_type, zone, capacity_type, price }: &Offer) -> String {
    format!("{instance_type} ({capacity_type}, {zone}) at ${price:.4} an hour")
}

impl Report {
    pub(super) fn new(input: &Input, plan: &Plan, id: PodId) -> Self {
        let Input { snapshot, market, settings, now, .. } = input;
        let pod = snapshot.pod(id);
        let claim = pod.steered_to.last().and_then(|name| snapshot.claims.iter().find(|claim| claim.name() == name));
        let steered_to = claim.and_then(|claim| claim.status.node_name.as_deref());
        let mut report = Self {
            pod: pod.full_name(),
            requests: devices::without_made_up(pod.requests()),
            node: pod.node.as_deref().or(pod.nominated_node.as_deref()).map(str::to_owned),
            prices_are_estimates: input.catalog.prices_are_estimates(),
            notes: input.notes.clone(),
            ..Self::default()
        };
        let Some((state, message)) = report.take_from(plan, id) else {
            (report.state, report.message) = outside_the_plan(pod, steered_to);
            report.node = report.node.or(steered_to.map(Into::into));
            return report;
        };
        let leaving = pod.node.as_ref().map(|node| format!("must leave {node}, and ")).unwrap_or_default();
        (report.state, report.message) = (state, leaving + &message);
        // The plan's own reasons come first, since they count what its other pods have used up.
        if report.node_pools.is_empty() {
            report.node_pools =
                joiner_planner::explain(snapshot, market, settings, *now, id).pools.into_iter().map(answer).collect();
        }
        report
    }

    /// The pod's state and message, if the plan deals with it.
    fn take_from(&mut self, plan: &Plan, id: PodId) -> Option<(&'static str, String)> {
        if let Some(node) = plan.nodes.iter().find(|node| node.pods.contains(&id)) {
            let (pool, offer) = (&node.pool, node.offer());
            let message =
                format!("gets a new node of pool {pool}, for {} pod(s): {}.", node.pods.len(), describe(&offer));
            (self.node, self.new_node) = (None, Some(answer((pool.clone(), Ok(offer)))));
            return Some(("newNode", message));
        }
        if let Some(assignment) = plan.assignments.iter().find(|assignment| assignment.pods.contains(&id)) {
            (self.node, self.node_claim) = (assignment.node.clone(), assignment.claim.clone());
            let message = match &assignment.node {
                Some(node) => format!("fits on node {node}."),
                None => format!("waits for NodeClaim {}, whose node is on its way.", assignment.claim.as_deref()?),
            };
            return Some(("existing", message));
        }
        let group = plan.unschedulable.iter().find(|group| group.pods.contains(&id))?;
        self.node_pools =
            group.pools.iter().map(|(pool, reason)| answer((pool.clone(), Err(reason.clone())))).collect();
        let message =
            if group.pools.is_empty() { format!("gets no node: {}", group.reason) } else { "gets no node.".into() };
        Some(("unschedulable", message))
    }
}

fn answer((node_pool, answer): (String, Result<Offer, String>)) -> PoolAnswer {
    PoolAnswer { node_pool, reason: answer.as_ref().err().cloned(), offer: answer.ok() }
}

fn outside_the_plan(pod: &PodRecord, steered_to: Option<&str>) -> (&'static str, String) {
    match (&pod.node, &pod.nominated_node) {
        _ if pod.is_terminal => ("finished", "has finished, and needs no node.".into()),
        _ if pod.is_terminating => ("terminating", "is being deleted, and needs no node.".into()),
        (Some(node), _) => ("bound", format!("is bound to node {node}.")),
        _ if pod.is_gated => ("gated", "has scheduling gates. It gets no node until they are removed.".into()),
        (_, None) if let Some(node) = steered_to => {
            ("steered", format!("is on its way to node {node}, which is reserved for it."))
        }
        (_, Some(node)) => {
            ("preempting", format!("is nominated to node {node}, where it waits for preempted pods to end."))
        }
        _ if pod.is_daemon => {
            ("daemon", "belongs to a DaemonSet. It runs on its own node, and gets no new one.".into())
        }
        _ if pod.is_left_to_others => (
            "leftToOthers",
            "is left to the other autoscaler. Joiner takes a pod only if it selects a label that Joiner's pools alone give."
                .into(),
        ),
        _ => ("undecided", "has not been found unschedulable by a scheduler. Joiner acts only once it has.".into()),
    }
}
