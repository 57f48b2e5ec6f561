//! Where a pod's volumes let it run, and which attachment slots they take.

mod binding;

use std::collections::{BTreeMap, HashMap};

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::{CSINode, StorageClass};

use self::binding::{Available, Request};
use super::{NodeRules, PodRecord};
use crate::requirements::{Requirement, Requirements};

const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
const BETA_STORAGE_CLASS: &str = "volume.beta.kubernetes.io/storage-class";
const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";
/// They mount over the network and attach nothing, so `ReadWriteOnce` does not keep their volumes to one node.
const FILE_SYSTEM_DRIVERS: [&str; 7] = [
    "efs.csi.aws.com",
    "fsx.csi.aws.com",
    "fsx.openzfs.csi.aws.com",
    "filecache.csi.aws.com",
    "s3.csi.aws.com",
    "nfs.csi.k8s.io",
    "smb.csi.k8s.io",
];

#[derive(Clone, Debug, Default)]
pub struct Volumes {
    /// By namespace, then name.
    claims: HashMap<String, HashMap<String, Claim>>,
    volumes: HashMap<String, Volume>,
    /// Those of the volumes that no claim is bound to.
    available: BTreeMap<String, Available>,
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
    is_for_one_node: bool,
    /// Set while it is unbound.
    request: Option<Box<Request>>,
    fault: Option<&'static str>,
}

#[derive(Clone, Debug)]
struct Volume {
    driver: Option<String>,
    is_for_one_node: bool,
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
pub struct Attachment<'a> {
    pub driver: &'a str,
    pub namespace: &'a str,
    pub claim: &'a str,
}

/// For each volume that is tied to some nodes, the terms of which a node must meet one.
pub type VolumeNeeds = Vec<Vec<Requirements>>;

impl Volumes {
    pub const EBS_DRIVER: &str = "ebs.csi.aws.com";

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
        let modes = spec.and_then(|spec| spec.access_modes.as_deref()).unwrap_or_default();
        let record = Claim {
            request: volume.is_none().then(|| Box::new(Request::of(claim))),
            volume,
            class,
            is_for_one_pod: modes.iter().any(|mode| mode == "ReadWriteOncePod"),
            is_for_one_node: modes == ["ReadWriteOnce"],
            selected_node: annotation(SELECTED_NODE),
            fault,
        };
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
        let is_for_one_node = !spec.access_modes.iter().flatten().any(|mode| mode.ends_with("Many"));
        let name = volume.metadata.name.clone().unwrap_or_default();
        match Available::of(volume) {
            Some(available) => self.available.insert(name.clone(), available),
            None => self.available.remove(&name),
        };
        self.volumes.insert(name, Volume { driver, is_for_one_node, terms });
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

    /// The node selector terms of the volumes and the storage classes.
    pub fn all_terms(&self) -> impl Iterator<Item = &Requirements> {
        let of_volumes = self.volumes.values().flat_map(|volume| volume.terms.iter().flatten());
        of_volumes.chain(self.classes.values().flat_map(|class| &class.terms))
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
        let Self { claims, volumes, available, classes, attach_limits } = other.clone();
        for (namespace, claims) in claims {
            self.claims.entry(namespace).or_default().extend(claims);
        }
        self.volumes.extend(volumes);
        self.available.extend(available);
        self.classes.extend(classes);
        self.attach_limits.extend(attach_limits);
    }

    pub(crate) fn has_claim(&self, namespace: &str, name: &str) -> bool {
        self.claim(namespace, name).is_some()
    }

    fn claim(&self, namespace: &str, name: &str) -> Option<&Claim> {
        self.claims.get(namespace)?.get(name)
    }

    /// The pod's claims that no other pod may use at the same time.
    pub fn exclusive_claims<'a>(&'a self, pod: &'a PodRecord) -> impl Iterator<Item = (&'a str, &'a str)> {
        let is_exclusive = |name: &&String| self.claim(&pod.namespace, name).is_some_and(|claim| claim.is_for_one_pod);
        pod.volume_claims.iter().filter(is_exclusive).map(|name| (&*pod.namespace, name.as_str()))
    }

    /// The pod's claims whose volumes attach to one node at a time. kube-scheduler does not know that.
    pub fn single_node_claims<'a>(&'a self, pod: &'a PodRecord) -> impl Iterator<Item = (&'a str, &'a str)> {
        let is_for_one_node = |claim: &Claim| match &claim.volume {
            Some(name) => !claim.is_for_one_pod && self.volumes.get(name).is_some_and(|it| it.is_for_one_node),
            None => claim.is_for_one_node,
        };
        self.attachments(pod)
            .filter(|each| !FILE_SYSTEM_DRIVERS.contains(&each.driver))
            .map(|each| (each.namespace, each.claim))
            .filter(move |(namespace, name)| self.claim(namespace, name).is_some_and(is_for_one_node))
    }

    /// Whether the volume has yet to be made, in the zone of the first pod that uses it.
    pub fn awaits_zone(&self, volume: &Attachment) -> bool {
        volume.driver == Self::EBS_DRIVER
            && self.claim(volume.namespace, volume.claim).is_some_and(|claim| claim.volume.is_none())
    }

    pub fn attach_limit(&self, node: &str, driver: &str) -> Option<i64> {
        self.attach_limits.get(node)?.get(driver).copied()
    }

    /// Each driver that the node's CSINode gives a limit for.
    pub fn attach_limits(&self, node: &str) -> impl Iterator<Item = (&str, i64)> {
        self.attach_limits.get(node).into_iter().flatten().map(|(driver, limit)| (driver.as_str(), *limit))
    }

    /// Whether the pod is on a node and has an EBS volume, and the node's limit for those is not known.
    pub fn lacks_attach_limit(&self, pod: &PodRecord) -> bool {
        pod.node.as_ref().is_some_and(|node| self.attach_limit(node, Self::EBS_DRIVER).is_none())
            && self.attachments(pod).any(|each| each.driver == Self::EBS_DRIVER)
    }

    pub fn attachments<'a>(&'a self, pod: &'a PodRecord) -> impl Iterator<Item = Attachment<'a>> {
        pod.volume_claims.iter().filter_map(|name| {
            let claim = self.claim(&pod.namespace, name)?;
            let driver = match &claim.volume {
                Some(volume) => self.volumes.get(volume)?.driver.as_ref()?,
                None => &self.classes.get(claim.class.as_ref()?)?.driver,
            };
            Some(Attachment { driver, namespace: &pod.namespace, claim: name })
        })
    }

    /// Fails where kube-scheduler would place the pod on no node at all. For a bound pod, it describes the replacement.
    pub fn needs(&self, pod: &PodRecord) -> Result<VolumeNeeds, String> {
        let mut needs = VolumeNeeds::new();
        for name in &pod.volume_claims {
            let terms = self
                .terms_of_new_ephemeral_volume(pod, name)
                .map_or_else(|| self.terms(&pod.namespace, name), Ok)
                .map_err(|fault| format!("persistent volume claim {name:?} {fault}"))?;
            if !terms.iter().any(Requirements::is_empty) && !needs.contains(&terms) {
                needs.push(terms);
            }
        }
        Ok(needs)
    }

    /// An ephemeral volume goes with its pod, and the successor gets a new one. Where the class does not wait for the
    /// pod, nobody knows where that will be, and the old volume is the best guide.
    fn terms_of_new_ephemeral_volume(&self, pod: &PodRecord, name: &str) -> Option<Vec<Requirements>> {
        let volume = name.strip_prefix(&*pod.name)?.strip_prefix('-')?;
        if pod.node.is_none() || !pod.needs.ephemeral_volumes.iter().any(|each| each == volume) {
            return None;
        }
        let class = self.classes.get(self.claim(&pod.namespace, name)?.class.as_ref()?)?;
        (class.waits_for_pod && class.driver != NO_PROVISIONER).then(|| class.provisioning_terms())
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
        let class_name = claim.class.as_deref().filter(|name| !name.is_empty());
        let class_name = class_name.ok_or("has no class: unbound pvc must define a storage class")?;
        let class_fault = |fault: &str| format!("is unbound, and its storage class {class_name:?} {fault}");
        let class = self.classes.get(class_name).ok_or_else(|| class_fault("does not exist"))?;
        let is_about_to_be_made = claim.request.as_ref().is_some_and(|request| request.is_new);
        if !class.waits_for_pod && (!is_about_to_be_made || class.driver == NO_PROVISIONER) {
            return Err(class_fault("binds immediately, so the pod waits for its volume and not for a node"));
        }
        let mut terms = class.provisioning_terms();
        if class.driver == NO_PROVISIONER {
            terms = self.terms_of_matching_volumes(namespace, name, claim);
            // A static provisioner makes volumes of each new node's local disks.
            if terms.iter().all(|term| term.get(crate::labels::HOSTNAME).is_some()) {
                terms.push(Requirements::from_iter([(NodeRules::NEW_NODE, Requirement::exists())]));
            }
        } else if !class.terms.is_empty() {
            terms.extend(self.terms_of_matching_volumes(namespace, name, claim));
        }
        if let Some(node) = &claim.selected_node {
            terms.iter_mut().for_each(|term| term.add(NodeRules::NODE_NAME, Requirement::equal_to(node)));
        }
        Ok(terms)
    }
}

impl Class {
    /// Where its driver makes volumes.
    fn provisioning_terms(&self) -> Vec<Requirements> {
        if self.terms.is_empty() { vec![Requirements::new()] } else { self.terms.clone() }
    }
}
