//! Each kind of entry in plain words.

use itertools::Itertools;
use joiner_core::journal::{Actor, Entry, Kind, NodeRef, PodRef, Why};
use joiner_core::text::first_few;

use crate::journal::{Index, NodeId, Successors};
use crate::output::{self, counted};

pub(super) struct Scene<'s, 'a> {
    pub index: &'a Index,
    pub entry: &'a Entry,
    pub node: Option<NodeId>,
    /// Those of the entry's pods that the story is about.
    pub pods: &'s [&'a PodRef],
    pub successors: &'s Successors<'a>,
}

/// A sentence, and the details under it.
pub(super) fn of(scene: &Scene) -> (String, Vec<String>) {
    let Scene { index, entry, .. } = *scene;
    let node = scene.node.map_or("", |id| index.nodes[id].name());
    let because = index.explaining(entry, scene.node).message.trim_end_matches('.');
    let (pods, offering) = (named(scene.pods), offering(&entry.node));
    let instance = entry.node.instance.as_deref().unwrap_or_default();
    let until =
        entry.deadline.map(|time| format!(" The deadline is {}.", output::local_time(time))).unwrap_or_default();
    let did = |done: &str| match entry.actor {
        Actor::Joiner => format!("Joiner {done}"),
        Actor::Observer => format!("Joiner, which only observed, would have {done}"),
        Actor::Karpenter => format!("Karpenter {done}"),
    };
    // Events keep Karpenter's phrase, which its users search for.
    let plain = |text: &str| text.trim_end_matches('.').replace("has the required offering", "can be bought");
    let mut details = Vec::from_iter(entry.rejected.iter().map(|text| format!("{}.", plain(text))));
    let text = match entry.kind {
        Kind::Unschedulable => format!("Joiner can launch no node for {pods}: {}.", plain(because)),
        Kind::Planned => {
            let pool = entry.node.node_pool.as_deref().unwrap_or_default();
            details.insert(0, format!("The choice from NodePool {pool}: {offering}."));
            let replaced = first_few(&entry.removes).map(|names| format!(" in place of {names}")).unwrap_or_default();
            format!("{} a new node{}{replaced}, because {because}.", did("ordered"), for_pods(scene))
        }
        Kind::LaunchFailed => {
            details.insert(0, format!("{}.", capitalised(because)));
            match &*entry.reason {
                "InsufficientCapacity" => "EC2 had no capacity for what was ordered.",
                "QuotaExceeded" => "EC2 refused the order, because the account has reached a quota.",
                "InstanceEnded" => "EC2 launched an instance, and ended it before it ran.",
                _ => "EC2 did not launch what was ordered.",
            }
            .into()
        }
        Kind::Abandoned => format!("Joiner cancelled the order for the new node, because {because}."),
        Kind::Launched if entry.actor == Actor::Karpenter => {
            format!("Karpenter launched instance {instance}: {offering}.")
        }
        Kind::Launched if entry.reason == Why::WARM => {
            format!("EC2 started instance {instance}, which was kept stopped and ready: {offering}.")
        }
        Kind::Launched => format!("EC2 launched instance {instance}: {offering}."),
        Kind::Initialized => format!("Instance {instance} joined the cluster as node {node}."),
        Kind::Started => {
            let wait = scene.pods.iter().filter_map(|pod| Some(pod.started?.duration_since(pod.created?))).max();
            let at_most = if scene.pods.len() > 1 { "at most " } else { "" };
            let wait =
                wait.map(|wait| format!(", {at_most}{} after creation", output::length(wait))).unwrap_or_default();
            format!("{} started on node {node}{wait}.", capitalised(&pods))
        }
        Kind::Drifted => format!("Joiner marked node {node} for replacement, because {because}."),
        Kind::Interrupted => format!("Node {node} must go, because {because}.{until}"),
        Kind::Chosen => {
            details.extend(price_change(entry));
            let others = entry.removes.len().saturating_sub(1);
            let others = if others > 0 { format!(" and {}", counted(others, "other")) } else { String::new() };
            format!("{} to remove node {node}{others}, because {because}.", did("decided"))
        }
        Kind::RolledBack => format!("Joiner kept node {node} after all: {because}."),
        Kind::Blocked if entry.pods.is_empty() => format!("Node {node} could not be removed yet: {because}."),
        Kind::Blocked => format!("Joiner could not yet evict {pods} from node {node}: {because}."),
        Kind::Draining => {
            format!("Joiner closed node {node} to new pods and began to empty it, because {because}.{until}")
        }
        Kind::Surged => format!("Joiner had a replacement for {pods} started first, since it is the only replica."),
        Kind::Evicted | Kind::Terminating => {
            details.extend(scene.pods.iter().filter_map(|pod| replaced_by(pod, scene.successors)));
            match (entry.kind, entry.grace_seconds) {
                (Kind::Terminating, _) => format!("{} ended with node {node}, because {because}.", capitalised(&pods)),
                (_, None) => format!("Joiner evicted {pods} from node {node}, because {because}."),
                (_, Some(seconds)) => format!(
                    "Joiner deleted {pods} from node {node}, with {seconds}s to stop and whatever protected it, because \
                     {because}."
                ),
            }
        }
        Kind::Rebooted => format!("Joiner rebooted node {node}, because {because}."),
        Kind::Removed => {
            let facts = scene.node.map_or(&entry.node, |id| &index.nodes[id].facts);
            details.push(format!("It was {}.", self::offering(facts)));
            format!("{} node {node}, because {because}.", did("removed"))
        }
        Kind::Bill | Kind::Unknown => String::new(),
    };
    (text, details)
}

pub(super) fn creation<'a>(index: &Index, pod: &'a PodRef, successors: &Successors<'a>) -> String {
    let creator = pod.owner.as_ref().map(|owner| format!(" by {}", owner.replacen('/', " ", 1))).unwrap_or_default();
    let replaced = successors.predecessor(pod).map(|(earlier, at)| {
        let (entry, node) = &index.entries[at];
        let (because, node) = (&index.explaining(entry, *node).message, node.map_or("", |id| index.nodes[id].name()));
        format!(" in place of pod {}, which had to leave node {node} because {because}", earlier.name)
    });
    format!("Pod {} was created{creator}{}.", pod.name, replaced.unwrap_or_default())
}

fn replaced_by<'a>(pod: &'a PodRef, successors: &Successors<'a>) -> Option<String> {
    match (successors.of(pod), &pod.owner) {
        (Some(next), _) if next.name == pod.name => Some(format!("Pod {} was created again.", pod.name)),
        (Some(next), _) => Some(format!("Pod {} was replaced by pod {}.", pod.name, next.name)),
        (None, None) => Some(format!("Pod {} has no owner that would replace it.", pod.name)),
        (None, Some(_)) => None,
    }
}

fn named(pods: &[&PodRef]) -> String {
    let names = first_few(pods.iter().map(|pod| &pod.name)).unwrap_or_default();
    format!("pod{} {names}", if pods.len() == 1 { "" } else { "s" })
}

fn for_pods(scene: &Scene) -> String {
    match (scene.pods.len(), scene.entry.pods.len() - scene.pods.len()) {
        (0, 0) => String::new(),
        (0, others) => format!(" for {}", counted(others, "other pod")),
        (_, 0) => format!(" for {}", named(scene.pods)),
        (_, others) => format!(" for {} and {}", named(scene.pods), counted(others, "other")),
    }
}

/// Such as "spot c6a.large in us-east-1a, at $0.0300 an hour".
fn offering(node: &NodeRef) -> String {
    let kind = [&node.capacity_type, &node.instance_type].into_iter().flatten().join(" ");
    let zone = node.zone.as_ref().map(|zone| format!(" in {zone}")).unwrap_or_default();
    let price = node.price_per_hour.map(|price| format!(", at ${price:.4} an hour")).unwrap_or_default();
    format!("{}{zone}{price}", if kind.is_empty() { "an instance of any type" } else { &kind })
}

fn price_change(entry: &Entry) -> Option<String> {
    let (before, after) =
        entry.price_before.zip(entry.price_after).filter(|(before, after)| (before - after).abs() >= 5e-5)?;
    Some(format!("With disks and addresses, the price goes from ${before:.4} to ${:.4} an hour.", after.max(0.0)))
}

fn capitalised(text: &str) -> String {
    text.chars().take(1).flat_map(char::to_uppercase).chain(text.chars().skip(1)).collect()
}
