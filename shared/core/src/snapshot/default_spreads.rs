//! The spreads that kube-scheduler gives to a pod that has none. They count the pods that its owner selects, and that
//! all of its Services do.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use k8s_openapi::api::core::v1::{Service, TopologySpreadConstraint};

use super::{Labels, Needs, PodRecord, PodSource, Selector, Snapshot, SourceId, Spread};
use crate::requirements::Requirement;

const TEMPLATE_HASH: &str = "pod-template-hash";

#[derive(Clone, Debug, Default)]
pub struct PodSelectors {
    /// By namespace and name.
    services: BTreeMap<String, BTreeMap<String, Labels>>,
    owners: HashMap<SourceId, Selector>,
}

impl PodSelectors {
    pub fn add_service(&mut self, Service { metadata, spec, .. }: Service) {
        let in_namespace = self.services.entry(metadata.namespace.unwrap_or_default()).or_default();
        in_namespace.insert(metadata.name.unwrap_or_default(), spec.and_then(|it| it.selector).unwrap_or_default());
    }

    pub fn add_owner(&mut self, owner: &impl PodSource) {
        let selector = owner.selector().and_then(|it| Selector::read(Some(&it)).ok());
        self.owners.insert(owner.id(), selector.unwrap_or_default());
    }

    /// The pod's owner, unless its selector is known.
    pub fn missing_owner(&self, pod: &PodRecord) -> Option<SourceId> {
        pod.owner.as_ref().filter(|_| self.of_owner(pod).is_none()).map(|it| source(pod, &it.kind, &it.name))
    }

    fn of_owner(&self, pod: &PodRecord) -> Option<Selector> {
        let find = |kind: &str, name: &str| self.owners.get(&source(pod, kind, name)).cloned();
        // A Deployment's ReplicaSets each select one revision of its pods.
        let of_revision = || {
            let mut selector = find("Deployment", pod.workload().filter(|it| it.kind == "Deployment")?.name)?;
            selector.add(TEMPLATE_HASH, Requirement::equal_to(pod.labels.get(TEMPLATE_HASH)?));
            Some(selector)
        };
        of_revision().or_else(|| pod.owner.as_ref().and_then(|owner| find(&owner.kind, &owner.name)))
    }

    fn of(&self, pod: &PodRecord) -> Selector {
        let mut selector = self.of_owner(pod).unwrap_or_default();
        let services = self.services.get(&*pod.namespace).into_iter().flat_map(BTreeMap::values);
        let own = services.filter(|wanted| wanted.iter().all(|(key, value)| pod.labels.get(key) == Some(value)));
        own.flatten().for_each(|(key, value)| selector.add(key, Requirement::equal_to(value)));
        selector
    }
}

fn source(pod: &PodRecord, kind: &str, name: &str) -> SourceId {
    SourceId { namespace: pod.namespace.to_string(), kind: kind.into(), name: name.into() }
}

impl Snapshot {
    /// Gives the spreads to each pod that has none, unless nothing selects it.
    pub(super) fn add_default_spreads(&mut self, defaults: &[TopologySpreadConstraint]) {
        // The values keep the old needs alive, so that no others can take their address.
        let (mut selectors, mut known) = (HashMap::new(), HashMap::new());
        for pod in self.pods.iter_mut().filter(|pod| pod.needs.spreads.is_empty() && !pod.is_daemon) {
            let alike = (pod.namespace.clone(), pod.owner.clone(), Arc::as_ptr(&pod.labels));
            let selector = selectors.entry(alike).or_insert_with(|| self.selectors.of(pod));
            if selector.is_empty() {
                continue;
            }
            let spreads: Vec<_> = defaults.iter().map(|it| Spread::over(it, selector.clone(), &pod.labels)).collect();
            let (_, needs) = known.entry((Arc::as_ptr(&pod.needs), spreads)).or_insert_with_key(|(_, spreads)| {
                let add = |needs: &mut Needs| {
                    if needs.spreads.is_empty() {
                        needs.spreads.clone_from(spreads);
                    }
                };
                (pod.needs.clone(), pod.needs.changed(add))
            });
            pod.needs = needs.clone();
        }
    }
}
