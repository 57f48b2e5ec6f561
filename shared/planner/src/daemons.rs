//! Finds the DaemonSets and static pods, whose requests reduce the room on every node that they run on.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use joiner_core::api::taints;
use joiner_core::requirements::Requirement;
use joiner_core::snapshot::{Labels, Needs, NodeRules, PodRecord, Snapshot};
use joiner_core::{daemonset, labels};
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::Taint;

pub(crate) struct Daemon<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub labels: Labels,
    pub needs: Needs,
    /// Known only from its pods. Such a daemon is not expected on a running node that lacks it.
    pub is_inferred: bool,
}

impl Daemon<'_> {
    pub fn tolerates(&self, taints: &[Taint]) -> bool {
        taints.iter().all(|taint| taint.effect == taints::PREFER_NO_SCHEDULE || self.needs.node.tolerates(taint))
    }

    pub fn owns(&self, pod: &PodRecord) -> bool {
        daemon_set_of(pod) == Some((self.namespace, self.name))
    }
}

/// A static pod counts as a DaemonSet's. The kubelet names it after its manifest and its node.
fn daemon_set_of(pod: &PodRecord) -> Option<(&str, &str)> {
    let owner = pod.owner.as_ref()?;
    let name = match owner.kind.as_str() {
        "Node" => pod.name.strip_suffix(&owner.name)?.strip_suffix('-')?,
        _ => pod.is_daemon.then_some(&owner.name)?,
    };
    Some((&pod.namespace, name))
}

pub(crate) fn of<'a>(snapshot: &'a Snapshot) -> Vec<Daemon<'a>> {
    let mut newest: BTreeMap<_, &PodRecord> = BTreeMap::new();
    for (daemon_set, pod) in snapshot.pods.iter().filter_map(|pod| Some((daemon_set_of(pod)?, pod))) {
        let known = newest.entry(daemon_set).or_insert(pod);
        if pod.created > known.created {
            *known = pod;
        }
    }
    let live_sets = snapshot.daemon_sets.iter().filter(|each| each.metadata.deletion_timestamp.is_none());
    let read = |daemon_set: &'a DaemonSet| {
        let namespace = daemon_set.metadata.namespace.as_deref().unwrap_or("default");
        let name = daemon_set.metadata.name.as_deref().unwrap_or_default();
        let pod = daemonset::representative_pod(daemon_set, None);
        let mut needs = Needs::of(&pod).ok().filter(can_run)?;
        // A live pod shows what admission adds, such as a LimitRange's defaults or a sidecar.
        if let Some(live) = newest.get(&(namespace, name)) {
            needs.requests.raise_to(live.requests());
        }
        let template = daemon_set.spec.as_ref()?.template.spec.as_ref()?;
        let is_pinned = template.node_name.as_ref().is_some_and(|node| !node.is_empty());
        let labels = pod.metadata.labels.unwrap_or_default();
        (!is_pinned).then_some(Daemon { namespace, name, labels, needs, is_inferred: false })
    };
    let mut daemons: Vec<_> = live_sets.filter_map(read).collect();
    for metadata in snapshot.daemon_sets.iter().map(|each| &each.metadata) {
        let name = metadata.name.as_deref().unwrap_or_default();
        newest.remove(&(metadata.namespace.as_deref().unwrap_or("default"), name));
    }
    newest.retain(|_, pod| pod.node.is_some() && !pod.is_terminating && !pod.is_terminal && can_run(&pod.needs));
    if !newest.is_empty() {
        daemons.extend(inferred(snapshot, newest));
    }
    daemons
}

/// A daemon's ResourceClaims are left aside, so room is kept for it on every node that matches.
fn can_run(needs: &Needs) -> bool {
    needs.unsupported.is_none()
}

/// Infers daemons from static pods, and from the pods of DaemonSets that the snapshot lacks, such as OpenKruise's.
/// Those pods are pinned to a node by name, so the pools in which they run are the best guide to where more will run.
fn inferred<'a>(snapshot: &'a Snapshot, newest: BTreeMap<(&'a str, &'a str), &'a PodRecord>) -> Vec<Daemon<'a>> {
    let nodes = snapshot.nodes.iter().filter(|node| node.is_ready);
    let pools: HashMap<&str, &str> =
        nodes.filter_map(|node| Some((&*node.name, &**node.labels.get(labels::NODE_POOL)?))).collect();
    let all_pools: BTreeSet<_> = pools.values().copied().collect();
    let mut seen_in: HashMap<_, BTreeSet<&str>> = HashMap::new();
    for (daemon_set, pod) in snapshot.pods.iter().filter_map(|pod| Some((daemon_set_of(pod)?, pod))) {
        seen_in.entry(daemon_set).or_default().extend(pod.node.as_deref().and_then(|node| pools.get(node)));
    }
    let infer = |((namespace, name), pod): ((&'a str, &'a str), &PodRecord)| {
        let own_pools = &seen_in[&(namespace, name)];
        let pools = match pod.is_daemon {
            true => Requirement::none_of(all_pools.difference(own_pools).copied()),
            false => Requirement::one_of(own_pools.iter().copied()),
        };
        let mut needs = (*pod.needs).clone();
        for term in &mut needs.node.terms {
            term.remove(NodeRules::NODE_NAME);
            term.add(labels::NODE_POOL, pools.clone());
        }
        Daemon { namespace, name, labels: (*pod.labels).clone(), needs, is_inferred: true }
    };
    newest.into_iter().map(infer).collect()
}
