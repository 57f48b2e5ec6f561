//! Everything that keeps a node, for the CLI. A pass itself stops at the first cause.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use joiner_core::labels;
use joiner_core::snapshot::{Needs, PodRecord, Snapshot, WorkloadId};
use serde::Serialize;

use super::fleet::{self, Candidate};
use super::pass::Pass;
use super::{Assessment, Blocked, Cause, Facts, Reason, Settings, consolidate, eligibility, payback, with_pass};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Obstacle {
    pub cause: Cause,
    pub message: String,
    /// `None` for a cause that passes by itself.
    pub remedy: Option<&'static str>,
    /// The workload, or the pod without one, that brings it about.
    pub workload: Option<String>,
}

/// The rules by which pods choose their neighbours.
#[derive(Clone, Copy, PartialEq)]
enum Rules {
    Preferred,
    Required,
}

impl Obstacle {
    fn new(blocked: Blocked, pod: Option<&PodRecord>) -> Self {
        let workload = pod.map(|pod| pod.workload().map_or_else(|| pod.full_name(), |id| id.to_string()));
        Self { cause: blocked.cause, remedy: blocked.remedy, message: blocked.message, workload }
    }
}

/// For each node that the assessment keeps, by name. It makes no trial plans, so it is quick for any number of nodes.
pub fn of_all(
    facts: Facts,
    settings: &Settings,
    now: Timestamp,
    assessment: &Assessment,
) -> BTreeMap<String, Vec<Obstacle>> {
    with_pass(facts, settings, now, |pass, _| {
        let rolling_out = payback::rolling_out(facts.snapshot, now);
        let kept = pass.candidates.iter().filter_map(|it| Some((it, assessment.blocked.get(it.node_name())?)));
        kept.map(|(candidate, first)| {
            (candidate.node_name().into(), without_trials(pass, candidate, first, &rolling_out))
        })
        .collect()
    })
}

/// The assessment's own cause comes first. Trial plans show whether the node would go if the rest were mended, and if
/// not, whether the pods' own rules are why.
pub fn of_node(facts: Facts, settings: &Settings, now: Timestamp, node: &str, first: &Blocked) -> Vec<Obstacle> {
    let known = with_pass(facts, settings, now, |pass, _| {
        let candidate = pass.candidates.iter().find(|it| it.node_name() == node)?;
        let is_for_saving = reason(candidate, first) == Reason::Underutilized && !candidate.is_leaving();
        Some((
            without_trials(pass, candidate, first, &payback::rolling_out(facts.snapshot, now)),
            is_for_saving && candidate.record.is_none(),
        ))
    });
    let Some((mut all, true)) = known else { return known.map_or(vec![Obstacle::new(first.clone(), None)], |it| it.0) };
    let trial = |snapshot| {
        with_pass(Facts { snapshot, ..facts }, settings, now, |pass, ranked| consolidate::trial(pass, ranked, node))
    };
    let Some(objection) = trial(facts.snapshot) else { return all };
    let own = Vec::from_iter(
        facts.snapshot.pods.iter().filter(|pod| pod.node.as_deref() == Some(node) && pod.is_reschedulable),
    );
    // Without those rules the nodes could be merged, however small each is.
    let relaxed = [Rules::Preferred, Rules::Required]
        .map(|rules| own.iter().any(|pod| rules.bind(&pod.needs)).then(|| (rules, rules.lifted(facts.snapshot))));
    match relaxed.iter().flatten().find(|(_, snapshot)| trial(snapshot).is_none()) {
        Some((rules, _)) => {
            all.retain(|known| !matches!(known.cause, Cause::NoSaving | Cause::NoRoom));
            all.extend(rules.obstacles(own.into_iter()));
        }
        None if all.iter().any(|known| known.cause == objection.cause) => {}
        None => all.push(Obstacle::new(objection, None)),
    }
    all
}

/// The cluster as it would be if no pod had a preference, and by node the workloads that have one.
pub fn without_preferences(snapshot: &Snapshot) -> (Snapshot, BTreeMap<String, Vec<Obstacle>>) {
    let mut by_node = BTreeMap::<&str, Vec<&PodRecord>>::new();
    for pod in snapshot.pods.iter().filter(|pod| pod.is_reschedulable && Rules::Preferred.bind(&pod.needs)) {
        pod.node.iter().for_each(|node| by_node.entry(node).or_default().push(pod));
    }
    let obstacles = by_node.into_iter().map(|(node, pods)| (node.into(), Rules::Preferred.obstacles(pods.into_iter())));
    (Rules::Preferred.lifted(snapshot), obstacles.collect())
}

fn reason(candidate: &Candidate, first: &Blocked) -> Reason {
    first.reason.unwrap_or(if candidate.is_empty() { Reason::Empty } else { Reason::Underutilized })
}

fn without_trials<'a>(
    pass: &mut Pass<'a>,
    candidate: &'a Candidate<'a>,
    first: &Blocked,
    rolling_out: &HashSet<WorkloadId>,
) -> Vec<Obstacle> {
    if matches!(first.cause, Cause::Leaving | Cause::Moving | Cause::Starting | Cause::Rebooting) {
        return vec![Obstacle::new(first.clone(), None)];
    }
    let (reason, snapshot) = (reason(candidate, first), pass.facts.snapshot);
    let mut all =
        Vec::from_iter(eligibility::all_of_node(pass, candidate, reason).into_iter().map(|it| Obstacle::new(it, None)));
    let mut workloads = BTreeSet::new();
    for (pod, obstacles) in fleet::obstacles_by_pod(candidate, snapshot, pass.now) {
        let obstacle = eligibility::of_pods(pass, candidate, reason, &obstacles).map(|it| Obstacle::new(it, Some(pod)));
        all.extend(obstacle.filter(|it| workloads.insert((it.cause, it.workload.clone()))));
    }
    if reason == Reason::Underutilized {
        let waits =
            [consolidate::awaits_growth(candidate, pass.now), payback::obstacle(candidate, rolling_out, pass.now)];
        all.extend(waits.into_iter().flatten().map(|it| Obstacle::new(it, None)));
    }
    match all.iter().position(|known| first.message.ends_with(&known.message)) {
        Some(at) => all[..=at].rotate_right(1),
        None => all.insert(0, Obstacle::new(first.clone(), None)),
    }
    all
}

impl Rules {
    fn bind(self, needs: &Needs) -> bool {
        self.lifted_from(needs) != *needs
    }

    fn lifted_from(self, needs: &Needs) -> Needs {
        let mut needs = needs.clone();
        needs.spreads.retain(|spread| spread.required && self == Self::Preferred);
        (needs.preferred_affinity, needs.preferred_anti_affinity, needs.node.preferred) = Default::default();
        if self == Self::Required {
            (needs.anti_affinity, needs.host_ports) = Default::default();
        }
        needs.successor = needs.successor.map(|next| Arc::new(self.lifted_from(&next)));
        needs
    }

    fn lifted(self, snapshot: &Snapshot) -> Snapshot {
        let (mut lifted, mut known) = (snapshot.clone(), BTreeMap::new());
        // `snapshot` keeps the old needs alive, so that no other can take their address.
        for pod in &mut lifted.pods {
            pod.needs =
                known.entry(Arc::as_ptr(&pod.needs)).or_insert_with(|| Arc::new(self.lifted_from(&pod.needs))).clone();
        }
        lifted
    }

    /// One for each workload that has such rules.
    fn obstacles<'a>(self, pods: impl Iterator<Item = &'a PodRecord>) -> Vec<Obstacle> {
        let obstacle = |pod: &PodRecord| {
            let (needs, is_required) = (&pod.needs, self == Self::Required);
            let over = |key: &str| if key == labels::HOSTNAME { "nodes".to_owned() } else { key.to_owned() };
            let spreads = needs.spreads.iter().filter(|it| it.required == is_required);
            let apart = if is_required { &needs.anti_affinity } else { &needs.preferred_anti_affinity };
            let mut rules = Vec::from_iter(spreads.map(|it| format!("topology spread over {}", over(&it.key))));
            rules.extend(apart.iter().map(|it| format!("pod anti-affinity over {}", over(&it.key))));
            let others = match is_required {
                true => [(!needs.host_ports.is_empty(), "host port"), (false, "")],
                false => [
                    (!needs.preferred_affinity.is_empty(), "pod affinity"),
                    (!needs.node.preferred.is_empty(), "node affinity"),
                ],
            };
            rules.extend(others.into_iter().filter(|(has, _)| *has).map(|(_, rule)| rule.to_owned()));
            let (cause, kind) =
                if is_required { (Cause::PodRules, "required") } else { (Cause::Preference, "preferred") };
            let name = pod.workload().map_or_else(|| pod.full_name(), |id| id.to_string());
            let message = format!("The {kind} {} of {name} keeps its pods from cheaper room", rules.join(" and "));
            (!rules.is_empty()).then(|| Obstacle::new(cause.because(message), Some(pod)))
        };
        let by_workload: BTreeMap<_, _> = pods.filter_map(obstacle).map(|it| (it.workload.clone(), it)).collect();
        by_workload.into_values().collect()
    }
}
