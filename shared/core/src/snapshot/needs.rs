//! What a pod asks of its node, without the rest of its spec.

mod successor;

use std::cmp::Reverse;
use std::hash::{Hash, Hasher};
use std::net::IpAddr;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{
    NodeSelectorTerm, Pod, PodAffinityTerm, PodSpec, Taint, Toleration, TopologySpreadConstraint,
    WeightedPodAffinityTerm,
};

use super::{Labels, Selector};
use crate::api::taints::PREFER_NO_SCHEDULE;
use crate::records::hold;
use crate::requirements::{Requirement, RequirementError, RequirementSpec, Requirements};
use crate::resources::{ResourceError, Resources};
use crate::{keys, labels, pod};

const VPA_ANNOTATION: &str = "vpaObservedContainers";

/// Pods with equal needs share one value. Preferences are listed heaviest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Needs {
    pub requests: Resources,
    pub node: NodeRules,
    pub host_ports: Vec<HostPort>,
    pub spreads: Vec<Spread>,
    pub affinity: Vec<PodTerm>,
    pub anti_affinity: Vec<PodTerm>,
    pub preferred_affinity: Vec<PodTerm>,
    pub preferred_anti_affinity: Vec<PodTerm>,
    /// The names of its generic ephemeral volumes.
    pub(crate) ephemeral_volumes: Vec<String>,
    /// Why no node can be planned for the pod. Once bound, it still takes up its requests.
    pub unsupported: Option<String>,
    /// Whether it has ResourceClaims that the other fields do not stand for yet.
    pub has_unresolved_claims: bool,
    /// The names of those claims' templates, or else their own.
    claim_sources: Vec<String>,
    /// Whether its spec has changed since it was made, as by a resize in place.
    pub(crate) was_updated: bool,
    /// Whether the Vertical Pod Autoscaler sets its requests, and will set its successor's.
    pub(crate) is_sized_by_vpa: bool,
    /// What the pod that replaces it will need, where its owner's template shows that to be more.
    pub successor: Option<Arc<Needs>>,
}

/// Which nodes suit a pod, by their labels and taints alone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeRules {
    /// Any one will do. Each includes the node selector.
    pub terms: Vec<Requirements>,
    pub preferred: Vec<Requirements>,
    tolerations: Tolerations,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Tolerations(Vec<Toleration>);

impl Eq for Tolerations {}

impl Hash for Tolerations {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.iter().for_each(|each| (&each.key, &each.value, &each.effect).hash(state));
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostPort {
    pub port: i32,
    pub(crate) protocol: String,
    /// `None` stands for every address.
    pub(crate) address: Option<IpAddr>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spread {
    pub key: String,
    pub selector: Selector,
    pub max_skew: u32,
    pub min_domains: u32,
    pub required: bool,
    pub honours_node_affinity: bool,
    pub honours_taints: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodTerm {
    pub key: String,
    pub selector: Selector,
    pub namespaces: Vec<String>,
    pub namespace_selector: Option<Selector>,
}

impl Needs {
    pub fn of(pod: &Pod) -> Result<Self, ResourceError> {
        let mut needs = Self { requests: pod::requests(pod)?.without_zeros(), ..Self::default() };
        let Some(spec) = &pod.spec else { return Ok(needs) };
        needs.host_ports = host_ports(spec);
        let ephemeral = spec.volumes.iter().flatten().filter(|volume| volume.ephemeral.is_some());
        needs.ephemeral_volumes = ephemeral.map(|volume| volume.name.clone()).collect();
        // Each toleration that steering adds raises the generation.
        let unchanged = 1 + pod::steered_to(pod).count() as i64;
        needs.was_updated = pod.metadata.generation > Some(unchanged) && !pod::is_terminating(pod);
        needs.is_sized_by_vpa = pod.metadata.annotations.as_ref().is_some_and(|all| all.contains_key(VPA_ANNOTATION));
        let no_labels = Labels::new();
        let owner = (
            pod.metadata.namespace.as_deref().unwrap_or("default"),
            pod.metadata.labels.as_ref().unwrap_or(&no_labels),
        );
        let errors = [needs.read_pod_rules(spec, owner).err(), needs.node.read(spec).err()];
        needs.unsupported = errors.into_iter().flatten().next().map(|error| error.to_string()).or_else(|| {
            let negative = needs.requests.iter().any(|(_, amount)| amount.is_negative());
            negative.then(|| "a resource request is negative".into())
        });
        needs.has_unresolved_claims = pod::has_dra_requirements(pod);
        let claims = spec.resource_claims.iter().flatten();
        needs.claim_sources = claims
            .filter_map(|it| it.resource_claim_template_name.clone().or(it.resource_claim_name.clone()))
            .collect();
        Ok(needs)
    }

    /// A copy in which these needs and their successor's are changed alike.
    pub(super) fn changed(&self, change: impl Fn(&mut Self) + Copy) -> Arc<Self> {
        let mut needs = Self { successor: self.successor.as_ref().map(|next| next.changed(change)), ..self.clone() };
        change(&mut needs);
        needs.into()
    }

    fn read_pod_rules(&mut self, spec: &PodSpec, owner: (&str, &Labels)) -> Result<(), RequirementError> {
        let required = |terms: &Option<Vec<PodAffinityTerm>>| {
            terms.iter().flatten().map(|term| PodTerm::read(term, owner)).collect::<Result<Vec<_>, _>>()
        };
        let preferred = |terms: &Option<Vec<WeightedPodAffinityTerm>>| {
            let mut terms: Vec<_> = terms.iter().flatten().collect();
            terms.sort_by_key(|term| Reverse(term.weight));
            terms.iter().filter_map(|term| PodTerm::read(&term.pod_affinity_term, owner).ok()).collect()
        };
        let affinity = spec.affinity.as_ref();
        if let Some(apart) = affinity.and_then(|affinity| affinity.pod_anti_affinity.as_ref()) {
            self.anti_affinity = required(&apart.required_during_scheduling_ignored_during_execution)?;
            self.preferred_anti_affinity = preferred(&apart.preferred_during_scheduling_ignored_during_execution);
        }
        if let Some(near) = affinity.and_then(|affinity| affinity.pod_affinity.as_ref()) {
            self.affinity = required(&near.required_during_scheduling_ignored_during_execution)?;
            self.preferred_affinity = preferred(&near.preferred_during_scheduling_ignored_during_execution);
        }
        let spreads = spec.topology_spread_constraints.iter().flatten();
        self.spreads = spreads.map(|spread| Spread::read(spread, owner.1)).collect::<Result<_, _>>()?;
        Ok(())
    }

    pub(super) fn drop_preferences(&mut self) {
        (self.preferred_affinity, self.preferred_anti_affinity, self.node.preferred) = Default::default();
        self.spreads.retain(|spread| spread.required);
        let (operator, effect) = (Some("Exists".into()), Some(PREFER_NO_SCHEDULE.into()));
        self.node.tolerations.0.push(Toleration { operator, effect, ..Toleration::default() });
    }

    pub fn has_preferences(&self) -> bool {
        let terms = self.preferred_affinity.len() + self.preferred_anti_affinity.len() + self.node.preferred.len();
        terms > 0 || self.spreads.iter().any(|spread| !spread.required)
    }

    /// Whether the pod's place depends on where other pods are.
    pub fn has_pod_rules(&self) -> bool {
        !self.spreads.is_empty() || self.pod_terms().next().is_some()
    }

    /// Whether removing a pod from another node can make this pod's placement invalid.
    pub fn depends_on_other_pods(&self) -> bool {
        !self.affinity.is_empty() || self.spreads.iter().any(|spread| spread.required)
    }

    /// Whether it must be spread over zones, or other domains wider than a node.
    pub fn is_spread_over_domains(&self) -> bool {
        self.spreads.iter().any(|spread| spread.required && spread.key != labels::HOSTNAME)
    }

    pub fn pod_terms(&self) -> impl Iterator<Item = &PodTerm> {
        [&self.affinity, &self.anti_affinity, &self.preferred_affinity, &self.preferred_anti_affinity]
            .into_iter()
            .flatten()
    }
}

impl NodeRules {
    /// The key under which `matchFields` on a node's name is kept. No label can have it.
    pub const NODE_NAME: &str = "metadata.name of the node";
    /// The key that marks a node so new that its local volumes may not exist yet. No label can have it.
    pub const NEW_NODE: &str = "the node is new";

    fn read(&mut self, spec: &PodSpec) -> Result<(), RequirementError> {
        // Without steering's tolerations, or siblings on different nodes would no longer share their needs.
        let own = spec.tolerations.iter().flatten().filter(|each| hold::tolerated_claim(each).is_none());
        self.tolerations = Tolerations(own.cloned().collect());
        let selector = Requirements::from_labels(spec.node_selector.iter().flatten());
        let affinity = spec.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref());
        self.terms = match affinity.and_then(|all| all.required_during_scheduling_ignored_during_execution.as_ref()) {
            Some(required) => Self::read_terms(&required.node_selector_terms)?,
            None => vec![Requirements::new()],
        };
        self.terms.iter_mut().for_each(|term| term.add_all(&selector));
        let preferred = affinity.and_then(|all| all.preferred_during_scheduling_ignored_during_execution.as_ref());
        let mut preferred: Vec<_> = preferred.into_iter().flatten().collect();
        preferred.sort_by_key(|term| Reverse(term.weight));
        self.preferred = preferred.iter().filter_map(|term| read_term(&term.preference).ok()).collect();
        self.preferred.retain(|term| !term.is_empty());
        Ok(())
    }

    /// As in Kubernetes, an empty or malformed term matches no node and spoils no other term.
    pub(crate) fn read_terms(terms: &[NodeSelectorTerm]) -> Result<Vec<Requirements>, RequirementError> {
        let read = || terms.iter().map(read_term);
        let valid: Vec<_> = read().flatten().filter(|term| !term.is_empty()).collect();
        match read().find_map(Result::err) {
            Some(error) if valid.is_empty() => Err(error),
            _ => Ok(valid),
        }
    }

    pub(super) fn own_tolerations(&self) -> &[Toleration] {
        &self.tolerations.0
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        pod::tolerates(&self.tolerations.0, taint)
    }

    /// For a workload's pod. One that tolerates every taint has not asked for the pool of `joiner verify`.
    pub fn accepts(&self, taint: &Taint) -> bool {
        let is_named = || self.tolerations.0.iter().any(|it| it.key.as_ref() == Some(&taint.key));
        self.tolerates(taint) && (taint.key != keys::VERIFY_TAINT || is_named())
    }
}

fn read_term(term: &NodeSelectorTerm) -> Result<Requirements, RequirementError> {
    let on_labels = term.match_expressions.iter().flatten().map(RequirementSpec::from);
    let on_name = term.match_fields.iter().flatten().map(RequirementSpec::from);
    let on_name = on_name.map(|spec| RequirementSpec { key: NodeRules::NODE_NAME.into(), ..spec });
    Requirements::from_specs(&on_labels.chain(on_name).collect::<Vec<_>>())
}

/// Sidecars use their ports as long as the main containers do.
fn host_ports(spec: &PodSpec) -> Vec<HostPort> {
    let sidecars =
        spec.init_containers.iter().flatten().filter(|each| each.restart_policy.as_deref() == Some("Always"));
    let ports = spec.containers.iter().chain(sidecars).flat_map(|container| container.ports.iter().flatten());
    let on_host_network = spec.host_network == Some(true);
    ports
        .filter_map(|port| {
            let stated = port.host_port.filter(|number| *number > 0);
            let address = port.host_ip.as_deref().and_then(|text| text.parse::<IpAddr>().ok());
            Some(HostPort {
                port: stated.or(on_host_network.then_some(port.container_port))?,
                protocol: port.protocol.clone().unwrap_or_else(|| "TCP".into()),
                address: address.filter(|address| !address.is_unspecified()),
            })
        })
        .collect()
}

impl HostPort {
    pub fn conflicts_with(&self, other: &Self) -> bool {
        (self.port, &self.protocol) == (other.port, &other.protocol)
            && self.address.zip(other.address).is_none_or(|(ours, theirs)| ours == theirs)
    }
}

/// Narrows the selector by the pod's own value of each key that it has.
fn narrow(selector: &mut Selector, keys: &Option<Vec<String>>, own: &Labels, by: fn([&str; 1]) -> Requirement) {
    for (key, value) in keys.iter().flatten().filter_map(|key| own.get_key_value(key)) {
        selector.add(key, by([value]));
    }
}

impl Spread {
    fn read(spread: &TopologySpreadConstraint, own: &Labels) -> Result<Self, RequirementError> {
        Ok(Self::over(spread, Selector::read(spread.label_selector.as_ref())?, own))
    }

    pub(super) fn over(spread: &TopologySpreadConstraint, mut selector: Selector, own: &Labels) -> Self {
        narrow(&mut selector, &spread.match_label_keys, own, |value| Requirement::one_of(value));
        Self {
            key: labels::canonical(&spread.topology_key).into(),
            selector,
            max_skew: spread.max_skew.max(1).unsigned_abs(),
            min_domains: spread.min_domains.unwrap_or(1).max(1).unsigned_abs(),
            required: spread.when_unsatisfiable != "ScheduleAnyway",
            honours_node_affinity: spread.node_affinity_policy.as_deref() != Some("Ignore"),
            honours_taints: spread.node_taints_policy.as_deref() == Some("Honor"),
        }
    }
}

impl PodTerm {
    fn read(term: &PodAffinityTerm, (namespace, own): (&str, &Labels)) -> Result<Self, RequirementError> {
        let mut selector = Selector::read(term.label_selector.as_ref())?;
        narrow(&mut selector, &term.match_label_keys, own, |value| Requirement::one_of(value));
        narrow(&mut selector, &term.mismatch_label_keys, own, |value| Requirement::none_of(value));
        let namespace_selector = term.namespace_selector.as_ref().map(|each| Selector::read(Some(each))).transpose()?;
        let mut namespaces = term.namespaces.clone().unwrap_or_default();
        if namespaces.is_empty() && namespace_selector.is_none() {
            namespaces.push(namespace.into());
        }
        Ok(Self { key: labels::canonical(&term.topology_key).into(), selector, namespaces, namespace_selector })
    }
}
