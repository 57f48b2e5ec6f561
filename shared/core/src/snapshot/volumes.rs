//! Where a pod's volumes let it run, and which attachment slots they take.

use std::collections::{BTreeMap, HashMap};

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::{CSINode, StorageClass};

use super::{NodeRules, PodRecord};
use crate::requirements::{Requirement, Requirements};

const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
const BETA_STORAGE_CLASS: &str = "volume.beta.kubernetes.io/storage-class";
const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";

#[derive(Clone, Debug, Default)]
pub struct Volumes {
    /// By namespace, then name.
    claims: HashMap<String, HashMap<String, Claim>>,
    volumes: HashMap<String, Volume>,
    classes: HashMap<String, Class>,
    /// By node, then driver.
    attach_limits: HashMap<String, BTreeMap<String, i64>>,
}

#[derive(Clone, Debug)]
struct Claim {
    volume: Option<String>,
    class: Option<String>,
    selected_node: Option<String>,
    is_for_one_pod: bool,
    fault: Option<&'static str>,
}

#[derive(Clone, Debug)]
struct Volume {
    driver: Option<String>,
    terms: Result<Vec<Requirements>, String>,
}

#[derive(Clone, Debug)]
struct Class {
    driver: String,
    waits_for_pod: bool,
    terms: Vec<Requirements>,
}

/// One volume in a driver's limited slots on a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Attachment<'a> {
    pub driver: &'a str,
    pub namespace: &'a str,
    pub claim: &'a str,
}

/// For each volume that is tied to some nodes, the terms of which a node must meet one.
pub(crate) type VolumeNeeds = Vec<Vec<Requirements>>;

impl Volumes {
    pub(crate) const EBS_DRIVER: &str = "ebs.csi.aws.com";

    pub fn add_claim(&mut self, claim: &PersistentVolumeClaim) {
        let (metadata, spec) = (&claim.metadata, claim.spec.as_ref());
        let annotation = |key| metadata.annotations.as_ref().and_then(|all| all.get(key)).cloned();
        let volume = spec.and_then(|spec| spec.volume_name.clone()).filter(|name| !name.is_empty());
        let fault = if metadata.deletion_timestamp.is_some() {
            Some("is being deleted")
        } else if claim.status.as_ref().and_then(|status| status.phase.as_deref()) == Some("Lost") {
            Some("has lost its volume")
        } else {
            (volume.is_some() && annotation(BIND_COMPLETED).is_none()).then_some("is not yet bound to its volume")
        };
        let class = annotation(BETA_STORAGE_CLASS).or_else(|| spec?.storage_class_name.clone());
        let mut modes = spec.into_iter().flat_map(|spec| spec.access_modes.iter().flatten());
        let is_for_one_pod = modes.any(|mode| mode == "ReadWriteOncePod");
        let record = Claim { volume, class, is_for_one_pod, selected_node: annotation(SELECTED_NODE), fault };
        let namespace = metadata.namespace.clone().unwrap_or_else(|| "default".into());
        self.claims.entry(namespace).or_default().insert(metadata.name.clone().unwrap_or_default(), record);
    }

    pub fn add_volume(&mut self, volume: &PersistentVolume) {
        let Some(spec) = &volume.spec else { return };
        let in_tree = spec.aws_elastic_block_store.as_ref().map(|_| Self::EBS_DRIVER.to_owned());
        let mut terms = match spec.node_affinity.as_ref().and_then(|affinity| affinity.required.as_ref()) {
            _ if volume.metadata.deletion_timestamp.is_some() => Err("is being deleted".into()),
            Some(required) => {
                NodeRules::read_terms(&required.node_selector_terms).map_err(|fault| format!("has a bad {fault}"))
            }
            None => Ok(vec![Requirements::new()]),
        };
        // Older volumes state their zone as a label, with several joined by two underscores.
        for (key, value) in volume.metadata.labels.iter().flatten() {
            if [crate::labels::ZONE, crate::labels::REGION].contains(&crate::labels::canonical(key)) {
                terms.iter_mut().flatten().for_each(|term| term.add(key, Requirement::one_of(value.split("__"))));
            }
        }
        let driver = spec.csi.as_ref().map(|csi| csi.driver.clone()).or(in_tree);
        self.volumes.insert(volume.metadata.name.clone().unwrap_or_default(), Volume { driver, terms });
    }

    pub fn add_class(&mut self, class: &StorageClass) {
        let terms = class.allowed_topologies.iter().flatten().map(|term| {
            let expressions = term.match_label_expressions.iter().flatten();
            expressions.map(|each| (&each.key, Requirement::one_of(&each.values))).collect()
        });
        let in_tree = class.provisioner == "kubernetes.io/aws-ebs";
        let record = Class {
            driver: if in_tree { Self::EBS_DRIVER.into() } else { class.provisioner.clone() },
            waits_for_pod: class.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer"),
            terms: terms.collect(),
        };
        self.classes.insert(class.metadata.name.clone().unwrap_or_default(), record);
    }

    pub fn add_csi_node(&mut self, node: &CSINode) {
        let limits = node
            .spec
            .drivers
            .iter()
            .filter_map(|driver| Some((driver.name.clone(), driver.allocatable.as_ref()?.count?.into())));
        self.attach_limits.insert(node.metadata.name.clone().unwrap_or_default(), limits.collect());
    }

    /// Adds all that `other` has.
    pub fn merge(&mut self, other: &Self) {
        let Self { claims, volumes, classes, attach_limits } = other.clone();
        for (namespace, claims) in claims {
            self.claims.entry(namespace).or_default().extend(claims);
        }
        self.volumes.extend(volumes);
        self.classes.extend(classes);
        self.attach_limits.extend(attach_limits);
    }

    pub fn has_claim(&self, namespace: &str, name: &str) -> bool {
        self.claim(namespace, name).is_some()
    }

    fn claim(&self, namespace: &str, name: &str) -> Option<&Claim> {
        self.claims.get(namespace)?.get(name)
    }

    /// The pod's claims that no other pod may use at the same time.
    pub(crate) fn exclusive_claims<'a>(&'a self, pod: &'a PodRecord) -> impl Iterator<Item = (&'a str, &'a str)> {
        let is_exclusive = |name: &&String| self.claim(&pod.namespace, name).is_some_and(|claim| claim.is_for_one_pod);
        pod.volume_claims.iter().filter(is_exclusive).map(|name| (&*pod.namespace, name.as_str()))
    }

    /// Whether the volume has yet to be made, in the zone of the first pod that uses it.
    pub(crate) fn awaits_zone(&self, volume: &Attachment) -> bool {
        volume.driver == Self::EBS_DRIVER
            && self.claim(volume.namespace, volume.claim).is_some_and(|claim| claim.volume.is_none())
    }

    pub(crate) fn attach_limit(&self, node: &str, driver: &str) -> Option<i64> {
        self.attach_limits.get(node)?.get(driver).copied()
    }

    pub(crate) fn attachments<'a>(&'a self, pod: &'a PodRecord) -> impl Iterator<Item = Attachment<'a>> {
        pod.volume_claims.iter().filter_map(|name| {
            let claim = self.claim(&pod.namespace, name)?;
            let driver = match &claim.volume {
                Some(volume) => self.volumes.get(volume)?.driver.as_ref()?,
                None => &self.classes.get(claim.class.as_ref()?)?.driver,
            };
            Some(Attachment { driver, namespace: &pod.namespace, claim: name })
        })
    }

    /// Fails where kube-scheduler would place the pod on no node at all.
    pub(crate) fn needs(&self, pod: &PodRecord) -> Result<VolumeNeeds, String> {
        let mut needs = VolumeNeeds::new();
        for name in &pod.volume_claims {
            let terms = self
                .terms(&pod.namespace, name)
                .map_err(|fault| format!("persistent volume claim {name:?} {fault}"))?;
            if !terms.iter().any(Requirements::is_empty) && !needs.contains(&terms) {
                needs.push(terms);
            }
        }
        Ok(needs)
    }

    fn terms(&self, namespace: &str, name: &str) -> Result<Vec<Requirements>, String> {
        let claim = self.claim(namespace, name).ok_or("does not exist")?;
        if let Some(fault) = claim.fault {
            return Err(fault.into());
        }
        if let Some(name) = &claim.volume {
            let terms = self.volumes.get(name).map_or(Err("does not exist".into()), |volume| volume.terms.clone());
            return terms.map_err(|fault| format!("is bound to volume {name:?}, which {fault}"));
        }
        let name = claim.class.as_deref().filter(|name| !name.is_empty());
        let name = name.ok_or("has no class: unbound pvc must define a storage class")?;
        let class_fault = |fault: &str| format!("is unbound, and its storage class {name:?} {fault}");
        let class = self.classes.get(name).ok_or_else(|| class_fault("does not exist"))?;
        if !class.waits_for_pod {
            return Err(class_fault("binds immediately, so the pod waits for its volume and not for a node"));
        }
        if class.driver == NO_PROVISIONER {
            return Err(class_fault("has no provisioner, so a new node would bring no volume"));
        }
        let mut terms = if class.terms.is_empty() { vec![Requirements::new()] } else { class.terms.clone() };
        if let Some(node) = &claim.selected_node {
            terms.iter_mut().for_each(|term| term.add(NodeRules::NODE_NAME, Requirement::equal_to(node)));
        }
        Ok(terms)
    }
}
