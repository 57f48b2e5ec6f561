//! The DaemonSets, whose pods take room on each node that suits them.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::Taint;

use crate::api::taints;
use crate::daemonset;
use crate::snapshot::{Labels, Needs, PodRecord, Snapshot};

pub(super) struct Daemon<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub labels: Labels,
    pub needs: Needs,
}

impl Daemon<'_> {
    pub fn tolerates(&self, taints: &[Taint]) -> bool {
        taints.iter().all(|taint| taint.effect == taints::PREFER_NO_SCHEDULE || self.needs.node.tolerates(taint))
    }

    pub fn owns(&self, pod: &PodRecord) -> bool {
        daemon_set_of(pod) == Some((self.namespace, self.name))
    }
}

fn daemon_set_of(pod: &PodRecord) -> Option<(&str, &str)> {
    pod.owner.as_ref().filter(|_| pod.is_daemon).map(|owner| (&*pod.namespace, owner.name.as_str()))
}

pub(super) fn of(snapshot: &Snapshot) -> Vec<Daemon<'_>> {
    let mut newest: HashMap<_, &PodRecord> = HashMap::new();
    for (daemon_set, pod) in snapshot.pods.iter().filter_map(|pod| Some((daemon_set_of(pod)?, pod))) {
        let known = newest.entry(daemon_set).or_insert(pod);
        if pod.created > known.created {
            *known = pod;
        }
    }
    let staying = snapshot.daemon_sets.iter().filter(|each| each.metadata.deletion_timestamp.is_none());
    staying
        .filter_map(|daemon_set| {
            let namespace = daemon_set.metadata.namespace.as_deref().unwrap_or("default");
            let name = daemon_set.metadata.name.as_deref().unwrap_or_default();
            let pod = daemonset::representative_pod(daemon_set, None);
            let mut needs = Needs::of(&pod).ok().filter(|needs| needs.unsupported.is_none())?;
            // A live pod shows what admission adds, such as a LimitRange's defaults or a sidecar.
            if let Some(live) = newest.get(&(namespace, name)) {
                needs.requests.raise_to(live.requests());
            }
            let is_pinned = daemon_set
                .spec
                .as_ref()?
                .template
                .spec
                .as_ref()?
                .node_name
                .as_ref()
                .is_some_and(|node| !node.is_empty());
            (!is_pinned).then(|| Daemon { namespace, name, labels: pod.metadata.labels.unwrap_or_default(), needs })
        })
        .collect()
}
