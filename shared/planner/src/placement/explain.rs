//! Works out, pool by pool, why a shape's pods have no place in the plan.

use super::Placer;
use super::partitions::Partition;
use crate::hosts::ANYWHERE;
use crate::node_pool::Pool;
use crate::plan::{Explanation, Unschedulable, summary};
use crate::shapes::Shape;
use crate::topology::{Counted, Rule, domain_in};
use crate::{reasons, selection};

const CROWDED_OUT: &str = "a node for it would use up a limit or break a rule that other pods of this plan rely on";
const TOO_FEW_ALIKE: &str =
    "minValues requirement is not met by instance types that count alike in every topology rule";

impl Placer<'_> {
    pub(super) fn unschedulable(&mut self, at: usize) -> Unschedulable {
        let mut pods = self.waiting[at].clone();
        pods.sort_unstable();
        let Explanation { error, pools } = self.explain(at);
        let cause = |result: Result<_, _>| result.err().unwrap_or_else(|| CROWDED_OUT.into());
        let pools = pools.into_iter().map(|(pool, result)| (pool, cause(result))).collect();
        Unschedulable { pods, reason: error.unwrap_or_else(|| summary(&pools)), pools }
    }

    /// For each pool, the cheapest node for one more pod of a shape given the placements so far, or why there is none.
    pub fn explain(&mut self, at: usize) -> Explanation {
        let (context, constraints) = (self.context, &self.constraints[at]);
        let (supply, shape, rule_set) = (context.supply, &context.shapes[at], constraints.required());
        let error = shape.error.clone().or_else(|| self.refusals.get(&at).map(ToString::to_string));
        if error.is_some() {
            return Explanation { error, ..Explanation::default() };
        }
        let partitions = self.partitions.of(context, &mut self.topology, &rule_set.on_hosts, &constraints.views);
        let is_own = |pool: &Pool, target: usize| supply.targets[target].pool.id == pool.id;
        let fails_min_values = |pool: &Pool| {
            partitions.iter().map(|partition| &self.partitions.type_sets[partition.feasible]).any(|feasible| {
                let mut own = feasible.targets().map(|(target, _)| target).filter(|target| is_own(pool, *target));
                own.any(|target| feasible.fitting(supply, &self.quotas, target, &shape.size).next().is_some())
            })
        };
        let partitions: Vec<_> =
            partitions.iter().filter(|it| self.cheapest(it.feasible, &shape.size).is_some()).collect();
        let mut domains = self.nodes.domains_by_view(&self.topology);
        for (view, domain) in partitions.iter().flat_map(|partition| &partition.location) {
            let unknown = domain.filter(|domain| !domains[*view].contains(domain));
            domains[*view].extend(unknown);
        }
        let violated_rule = |partition: &Partition| {
            let fresh = |view, domain| if self.topology.is_per_node(view) { self.nodes.all.len() } else { domain };
            let domain = |view| domain_in(&partition.location, view).map(|domain| fresh(view, domain));
            self.nodes.domain_counts.violated_rule(&self.topology, &rule_set.rules, domain, |view| &domains[view])
        };
        let result = |pool: &Pool| {
            let within = |partition: &Partition| {
                let own = self.partitions.type_sets[partition.feasible].at_targets(|target| is_own(pool, target));
                selection::cheapest(supply, &self.quotas, &own, &shape.size)
            };
            let options =
                partitions.iter().filter_map(|partition| Some((violated_rule(partition), within(partition)?)));
            match options.min_by(|a, b| {
                a.0.is_some()
                    .cmp(&b.0.is_some())
                    .then(supply.cost(a.1, &shape.size).total_cmp(&supply.cost(b.1, &shape.size)))
            }) {
                Some((None, node_type)) => Ok(supply.offer(node_type)),
                Some((Some(rule), _)) => Err(self.describe(rule, shape)),
                None => Err(reasons::why_no_node(context, &self.quotas, pool, shape, &rule_set.on_hosts)
                    .unwrap_or_else(|| if fails_min_values(pool) { TOO_FEW_ALIKE } else { CROWDED_OUT }.into())),
            }
        };
        let usable = supply.pools.iter().map(|pool| (pool.object.name().to_owned(), result(pool)));
        let skipped = supply.skipped.iter().map(|skipped| (skipped.pool.clone(), Err(skipped.reason.clone())));
        Explanation { error: None, pools: usable.chain(skipped).collect() }
    }

    fn describe(&self, rule: &Rule, shape: &Shape) -> String {
        let colocated = shape.colocated.as_ref().map(|colocated| Counted::PodsIn(colocated.set));
        if rule.counters().iter().any(|counter| Some(self.topology.counters[*counter].0) == colocated) {
            return "it shares a ReadWriteOnce volume with another pod, whose node cannot take it too".into();
        }
        let kind = match rule {
            Rule::Spread { .. } => "topology spread",
            Rule::Affinity { .. } => "pod affinity",
            Rule::AntiAffinity { .. } => "pod anti-affinity",
        };
        let keys: Vec<_> =
            rule.counters().iter().map(|counter| self.topology.views[self.topology.view_of(*counter)].key).collect();
        if keys == [ANYWHERE] {
            return "one of its persistent volume claims is ReadWriteOncePod, and another pod of this plan uses it"
                .into();
        }
        format!("unsatisfiable topology constraint for {kind}, key={}", keys.join(","))
    }
}
