//! The part of a plan that is about existing nodes: the next moves, and what a fresh plan would save.

use std::io::{self, Write};

use joiner_controllers::disruption::{Cause, Drift};
use joiner_core::api::NodePool;
use serde::Serialize;

use crate::input::Input;
use crate::moves::{self, Move};
use crate::output::{self, HOURS_A_MONTH, counted, on_one_line, rounded};

const MAX_NODES_NAMED: usize = 3;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Savings {
    moves: Vec<Move>,
    /// Every node that is to be replaced, of which the budgets let only some go at once.
    drifted: Vec<Drift>,
    today: Fleet,
    fresh_plan: Fleet,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    proposed_node_pools: Vec<NodePool>,
    #[serde(skip)]
    yields_to_pending_pods: bool,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Fleet {
    nodes: usize,
    price_per_hour: f64,
    total_price_per_hour: f64,
}

impl Fleet {
    fn new(nodes: usize, total: f64, extras: f64) -> Self {
        Self { nodes, price_per_hour: rounded(total - extras), total_price_per_hour: rounded(total) }
    }
}

impl Savings {
    pub(super) fn of(input: &mut Input) -> Self {
        moves::assume_claims(input);
        if input.snapshot.claims.is_empty() {
            return Self::default();
        }
        let comparison = moves::compare(input);
        // Joiner never moves a node group's nodes itself.
        let decision = (!input.is_proposal).then(|| moves::decide(input));
        if comparison.unpriced_nodes > 0 {
            input.notes.push(format!("{} node(s) have no known price, and count as free", comparison.unpriced_nodes));
        }
        Self {
            moves: decision.iter().flat_map(|it| &it.steps).filter_map(Move::of).collect(),
            drifted: decision.iter().flat_map(|it| it.overview.drifted.clone()).collect(),
            today: Fleet::new(comparison.nodes, comparison.price, comparison.extras),
            fresh_plan: Fleet::new(comparison.fresh_nodes, comparison.fresh_price, comparison.fresh_extras),
            proposed_node_pools: if input.is_proposal { input.snapshot.pools.clone() } else { Vec::new() },
            yields_to_pending_pods: decision
                .iter()
                .flat_map(|it| it.blocked.values())
                .any(|blocked| blocked.cause == Cause::PendingPods),
        }
    }

    pub(super) fn print(&self, out: &mut impl Write, prices_are_estimates: bool) -> io::Result<()> {
        if self.today.nodes == 0 {
            return Ok(());
        }
        if !self.proposed_node_pools.is_empty() {
            let pools = output::yaml(&self.proposed_node_pools).map_err(io::Error::other)?;
            write!(out, "\nThese NodePools could take the place of the managed node groups:\n\n{pools}")?;
        } else if !self.moves.is_empty() {
            writeln!(out, "\nThe next moves, as many as the budgets allow at once:")?;
            output::table(
                out,
                ["REASON", "REMOVES", "LAUNCHES", "PODS", "SAVES $/HOUR"],
                3,
                self.moves.iter().map(row),
            )?;
        } else if self.yields_to_pending_pods {
            writeln!(out, "\nNo node would move until the waiting pods have theirs.")?;
        } else {
            writeln!(out, "\nNo node would move now. `joiner explain NODE` says why.")?;
        }
        for (message, nodes) in output::grouped(&self.drifted, |it| &it.message) {
            let pods = counted(nodes.iter().map(|it| it.pods).sum(), "pod");
            let nodes = counted(nodes.len(), "node");
            writeln!(out, "\nIn all, {nodes} with {pods} would be replaced for drift: {}.", on_one_line(message))?;
        }
        let [today, fresh] =
            [&self.today, &self.fresh_plan].map(|Fleet { nodes, price_per_hour, total_price_per_hour }| {
                format!(
                    "{} at ${price_per_hour:.4} an hour, or ${total_price_per_hour:.4} in all",
                    counted(*nodes, "node")
                )
            });
        let saving = self.today.total_price_per_hour - self.fresh_plan.total_price_per_hour;
        writeln!(out, "\nToday: {today}.")?;
        if saving > 0.0 {
            let (percent, month) = (100.0 * saving / self.today.total_price_per_hour, saving * HOURS_A_MONTH);
            writeln!(
                out,
                "A fresh plan for the same pods: {fresh}, which saves {percent:.0}% or ${month:.2} a month."
            )?;
        } else {
            writeln!(out, "A fresh plan for the same pods would cost no less.")?;
        }
        if prices_are_estimates {
            writeln!(
                out,
                "Savings are from estimated prices: give real ones with --prices, such as from `make prices`."
            )?;
        }
        Ok(())
    }
}

fn row(each: &Move) -> [String; 5] {
    let mut nodes = each.nodes[..each.nodes.len().min(MAX_NODES_NAMED)].join(", ");
    if each.nodes.len() > MAX_NODES_NAMED {
        nodes += &format!(" and {} more", each.nodes.len() - MAX_NODES_NAMED);
    }
    [
        each.reason.as_str().into(),
        nodes,
        each.new_nodes(),
        each.pods.to_string(),
        format!("{:.4}", each.saving_per_hour),
    ]
}
