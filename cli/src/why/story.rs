//! Which entries belong to a story, and in which order.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;
use joiner_core::journal::{Actor, Entry, Kind, PodRef};
use serde::Serialize;

use super::subject::Subject;
use super::words::{self, Scene};
use crate::journal::{Index, NodeId, PodKey, Successors, key_of};

/// What becomes of an order for a node.
const LAUNCH: [Kind; 5] = [Kind::Planned, Kind::LaunchFailed, Kind::Abandoned, Kind::Launched, Kind::Initialized];
/// What befalls a node, and does not name its pods.
const FATE: [Kind; 3] = [Kind::Drifted, Kind::Interrupted, Kind::Blocked];

/// A pod that the cluster has now.
pub(super) struct LivePod {
    pub pod: PodRef,
    pub node: Option<String>,
    pub phase: String,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Step {
    pub time: Timestamp,
    /// `None` for a pod's creation, which is no entry.
    pub kind: Option<Kind>,
    pub reason: String,
    pub text: String,
    pub details: Vec<String>,
    /// A step that is repeated word for word stands once.
    pub count: usize,
    pub last_time: Timestamp,
}

/// The entries of a story, by their places in the index, each with the pods that it is told for.
type Selection<'a> = BTreeMap<usize, Vec<&'a PodRef>>;

/// Also says what has become of a pod. `live` is `None` if the cluster was not read.
pub(super) fn tell(index: &Index, subject: &Subject, live: Option<&[LivePod]>) -> (Vec<Step>, Option<String>) {
    let successors = Successors::among(index, live.into_iter().flatten().map(|it| &it.pod));
    let selection = select(index, subject, live.unwrap_or_default(), &successors);
    let mut steps = Vec::new();
    for (at, pods) in &selection {
        let (entry, node) = &index.entries[*at];
        let scene = Scene { index, entry, node: *node, pods, successors: &successors };
        let (text, details) = words::of(&scene);
        // An entry has the start of the node's first pod.
        let start = pods.iter().filter_map(|pod| pod.started).min().filter(|_| entry.kind == Kind::Started);
        let time = start.unwrap_or(entry.time);
        let reason = index.explaining(entry, *node).reason.clone();
        steps.push(Step { time, kind: Some(entry.kind), reason, text, details, count: 1, last_time: time });
    }
    let own = own_pods(index, subject, live.unwrap_or_default());
    let mut now = None;
    if let Subject::Pod { .. } = subject {
        let created = own.values().filter_map(|pod| Some((pod.created?, words::creation(index, pod, &successors))));
        let step = |(time, text)| Step {
            time,
            kind: None,
            reason: String::new(),
            text,
            details: Vec::new(),
            count: 1,
            last_time: time,
        };
        steps.splice(0..0, created.map(step));
        now = own.values().last().zip(live).map(|(pod, live)| outcome(index, pod, live));
    }
    // Kubernetes' times have whole seconds, so a pod may seem to come before what made way for it.
    steps.sort_by_key(|step| (step.time.as_second(), step.kind.is_some(), step.kind == Some(Kind::Started)));
    (without_repeats(steps), now)
}

/// The terms that find the rest of the story, and the earliest time that matters.
pub(super) fn related(index: &Index, subject: &Subject, live: &[LivePod]) -> (BTreeSet<String>, Option<Timestamp>) {
    let successors = Successors::among(index, live.iter().map(|it| &it.pod));
    let (selection, own) = (select(index, subject, live, &successors), own_pods(index, subject, live));
    let nodes = selection.keys().filter_map(|at| index.entries[*at].1);
    let names = nodes.flat_map(|node| index.nodes[node].facts.names());
    let evicted = selection
        .keys()
        .map(|at| &index.entries[*at].0)
        .filter(|it| matches!(it.kind, Kind::Evicted | Kind::Terminating));
    let pods = own.values().copied().chain(evicted.flat_map(|entry| &entry.pods).filter(|_| own.is_empty()));
    let terms = names.chain(pods.filter_map(|pod| pod.owner.as_deref())).map(Into::into).collect();
    let times = selection.keys().map(|at| index.entries[*at].0.time).chain(own.values().filter_map(|pod| pod.created));
    (terms, times.min())
}

/// Oldest first, for those of one name.
fn own_pods<'a>(index: &'a Index, subject: &Subject, live: &'a [LivePod]) -> BTreeMap<PodKey<'a>, &'a PodRef> {
    let all = index.entries.iter().flat_map(|(entry, _)| &entry.pods).chain(live.iter().map(|it| &it.pod));
    all.filter(|pod| subject.has(pod)).map(|pod| (key_of(pod), pod)).collect()
}

fn select<'a>(index: &'a Index, subject: &Subject, live: &[LivePod], successors: &Successors<'a>) -> Selection<'a> {
    match subject {
        Subject::Node(name) => of_node(index, name),
        _ => of_pods(index, subject, live, successors),
    }
}

fn of_node<'a>(index: &'a Index, name: &str) -> Selection<'a> {
    let whole = |(at, entry): (usize, &'a Entry)| (at, entry.pods.iter().collect());
    let own = (0..index.nodes.len()).filter(|id| index.nodes[*id].facts.names().any(|known| known == name));
    let mut selection = Selection::new();
    for id in own {
        selection.extend(index.about(id).map(whole));
        let times = || index.about(id).map(|(_, entry)| entry.time);
        let end = index.first(id, Kind::Removed).map_or(Timestamp::MAX, |removed| removed.time);
        let life = times().min().unwrap_or_default()..=end;
        let replaces_it =
            |entry: &Entry| entry.kind == Kind::Planned && entry.removes.iter().any(|it| it == index.nodes[id].name());
        for (at, (entry, node)) in
            index.entries.iter().enumerate().filter(|(_, (it, _))| replaces_it(it) && life.contains(&it.time))
        {
            selection.extend([whole((at, entry))]);
            add(&mut selection, index, *node, &LAUNCH, |_| true);
        }
    }
    selection
}

fn of_pods<'a>(index: &'a Index, subject: &Subject, live: &[LivePod], successors: &Successors<'a>) -> Selection<'a> {
    let own = |entry: &'a Entry| Vec::from_iter(entry.pods.iter().filter(|pod| subject.has(pod)));
    let mut selection: Selection =
        index.entries.iter().map(|(entry, _)| own(entry)).enumerate().filter(|(_, pods)| !pods.is_empty()).collect();
    // By node, from when until when the pods are known to have been on it.
    let mut stays = HashMap::<NodeId, (Timestamp, Timestamp)>::new();
    let running: BTreeSet<_> = live.iter().filter(|it| it.node.is_some()).map(|it| key_of(&it.pod)).collect();
    for (at, pods) in selection.clone() {
        let (entry, Some(node)) = &index.entries[at] else { continue };
        let created = pods.iter().filter_map(|pod| pod.created).min().unwrap_or(entry.time);
        if entry.kind == Kind::Planned {
            add(&mut selection, index, Some(*node), &LAUNCH, |_| true);
            continue;
        }
        if entry.kind == Kind::Started {
            // They waited for a node that was ordered for other pods.
            add(&mut selection, index, Some(*node), &LAUNCH[1..], |it| it.time >= created);
        }
        let end = if pods.iter().any(|pod| running.contains(&key_of(pod))) { Timestamp::MAX } else { entry.time };
        let stay = stays.entry(*node).or_insert((created, end));
        *stay = (stay.0.min(created), stay.1.max(end));
    }
    for (node, (start, end)) in stays {
        add(&mut selection, index, Some(node), &FATE, |it| it.pods.is_empty() && (start..=end).contains(&it.time));
    }
    // Where a single pod's successor has gone is part of its story.
    let next: BTreeSet<_> = selection
        .values()
        .flatten()
        .filter_map(|pod| successors.of(pod))
        .filter(|it| !subject.has(it))
        .map(key_of)
        .collect();
    for (at, (entry, _)) in
        index.entries.iter().enumerate().filter(|(_, (it, _))| matches!(it.kind, Kind::Started | Kind::Unschedulable))
    {
        let pods = Vec::from_iter(entry.pods.iter().filter(|pod| next.contains(&key_of(pod))));
        if !pods.is_empty() {
            selection.entry(at).or_default().extend(pods);
        }
    }
    selection
}

fn add(
    selection: &mut Selection,
    index: &Index,
    node: Option<NodeId>,
    kinds: &[Kind],
    is_wanted: impl Fn(&Entry) -> bool,
) {
    let all = node.into_iter().flat_map(|node| index.about(node));
    all.filter(|(_, entry)| kinds.contains(&entry.kind) && is_wanted(entry))
        .for_each(|(at, _)| _ = selection.entry(at).or_default());
}

fn outcome(index: &Index, pod: &PodRef, live: &[LivePod]) -> String {
    let has_ended_it = |entry: &Entry| {
        let is_named = entry.pods.iter().any(|it| key_of(it) == key_of(pod));
        is_named && entry.actor == Actor::Joiner && matches!(entry.kind, Kind::Evicted | Kind::Terminating)
    };
    match live.iter().find(|it| key_of(&it.pod) == key_of(pod)) {
        Some(LivePod { node: Some(node), phase, .. }) => format!("Now it is {phase}, on node {node}."),
        Some(_) => {
            format!("Now it has no node. `joiner explain {}/{}` says what it waits for.", pod.namespace, pod.name)
        }
        None if index.entries.iter().any(|(entry, _)| has_ended_it(entry)) => "It no longer exists.".into(),
        None => {
            "It no longer exists, and the journal has no eviction of it: most likely it finished, or something else deleted it."
                .into()
        }
    }
}

fn without_repeats(steps: Vec<Step>) -> Vec<Step> {
    let (mut kept, mut places) = (Vec::<Step>::new(), HashMap::<_, usize>::new());
    for step in steps {
        // After these, the same words tell of something new.
        if matches!(step.kind, None | Some(Kind::Launched | Kind::Started | Kind::Evicted)) {
            places.clear();
        }
        let words = (step.text.clone(), step.details.clone());
        match places.get(&words) {
            Some(at) => (kept[*at].count, kept[*at].last_time) = (kept[*at].count + 1, step.time),
            None => {
                places.insert(words, kept.len());
                kept.push(step);
            }
        }
    }
    kept
}
