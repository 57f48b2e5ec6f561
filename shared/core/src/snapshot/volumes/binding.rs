//! Matches unbound claims with existing volumes, by the rules of Kubernetes' PersistentVolume controller.

use std::collections::{BTreeSet, HashMap, HashSet};

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};

use super::{BETA_STORAGE_CLASS, Claim, Volumes};
use crate::quantity::Quantity;
use crate::requirements::Requirements;
use crate::resources::Resources;
use crate::snapshot::{Labels, Selector};

const STORAGE: &str = "storage";

/// What an unbound claim asks of a volume.
#[derive(Clone, Debug)]
pub(super) struct Request {
    size: Quantity,
    modes: Vec<String>,
    is_block: bool,
    /// An invalid selector is kept as one that matches nothing.
    selector: Option<Selector>,
    /// It comes from a manifest, so no provisioner has seen it yet.
    pub is_new: bool,
}

/// A volume that no claim is bound to.
#[derive(Clone, Debug)]
pub(super) struct Available {
    class: String,
    size: Quantity,
    modes: Vec<String>,
    is_block: bool,
    labels: Labels,
    /// The namespace and name of the claim that its `claimRef` keeps it for.
    reserved_for: Option<(String, String)>,
}

impl Request {
    pub(super) fn of(claim: &PersistentVolumeClaim) -> Self {
        let spec = claim.spec.clone().unwrap_or_default();
        let requests = Resources::from_api(spec.resources.and_then(|it| it.requests).as_ref());
        Self {
            size: requests.unwrap_or_default().get(STORAGE),
            modes: spec.access_modes.unwrap_or_default(),
            is_block: spec.volume_mode.as_deref() == Some("Block"),
            selector: spec.selector.and_then(|it| Selector::read(Some(&it)).or_else(|_| Selector::read(None)).ok()),
            is_new: false,
        }
    }
}

impl Available {
    pub(super) fn of(volume: &PersistentVolume) -> Option<Self> {
        let (metadata, spec) = (&volume.metadata, volume.spec.as_ref()?);
        let phase = volume.status.as_ref().and_then(|status| status.phase.as_deref());
        if metadata.deletion_timestamp.is_some() || matches!(phase, Some("Bound" | "Released" | "Failed")) {
            return None;
        }
        let annotated = metadata.annotations.as_ref().and_then(|all| all.get(BETA_STORAGE_CLASS));
        let reference = spec.claim_ref.clone();
        Some(Self {
            class: annotated.or(spec.storage_class_name.as_ref()).cloned().unwrap_or_default(),
            size: Resources::from_api(spec.capacity.as_ref()).ok()?.get(STORAGE),
            modes: spec.access_modes.clone().unwrap_or_default(),
            is_block: spec.volume_mode.as_deref() == Some("Block"),
            labels: metadata.labels.clone().unwrap_or_default(),
            reserved_for: reference.map(|it| (it.namespace.unwrap_or_default(), it.name.unwrap_or_default())),
        })
    }

    /// A volume that is reserved for the claim need not have its class or its labels.
    fn suits(&self, namespace: &str, name: &str, claim: &Claim) -> bool {
        let Some(request) = &claim.request else { return false };
        let is_offered = match &self.reserved_for {
            Some((its_namespace, its_name)) => its_namespace == namespace && its_name == name,
            None => {
                self.class == claim.class.as_deref().unwrap_or_default()
                    && request.selector.as_ref().is_none_or(|selector| selector.matches(&self.labels))
            }
        };
        is_offered
            && request.size <= self.size
            && request.is_block == self.is_block
            && request.modes.iter().all(|mode| self.modes.contains(mode))
    }
}

impl Volumes {
    /// Where the volumes are from which kube-scheduler may choose one for the claim.
    pub(super) fn terms_of_matching_volumes(&self, namespace: &str, name: &str, claim: &Claim) -> Vec<Requirements> {
        let matching = self.available.iter().filter(|(_, volume)| volume.suits(namespace, name, claim));
        let terms = matching.filter_map(|(name, _)| self.volumes.get(name)?.terms.as_ref().ok()).flatten();
        let mut seen = HashSet::new();
        terms.filter(|term| seen.insert(*term)).cloned().collect()
    }

    /// Adds a claim that is about to be created, whose volume will be made even if its class binds immediately.
    pub(crate) fn add_new_claim(&mut self, claim: &PersistentVolumeClaim) {
        self.add_claim(claim);
        let namespace = claim.metadata.namespace.as_deref().unwrap_or("default");
        let name = claim.metadata.name.as_deref().unwrap_or_default();
        let added = self.claims.get_mut(namespace).and_then(|claims| claims.get_mut(name));
        if let Some(request) = added.and_then(|claim| claim.request.as_mut()) {
            request.is_new = true;
        }
    }

    /// Binds the claims that the controller would bind at once, each to the smallest volume that suits it.
    pub(crate) fn bind_claims(&mut self) {
        if self.available.is_empty() {
            return;
        }
        let named = self.claims.values().flat_map(HashMap::values).filter_map(|claim| claim.volume.as_ref());
        named.for_each(|volume| drop(self.available.remove(volume)));
        let (mut reserved, mut free) = (HashMap::new(), BTreeSet::new());
        for (name, volume) in &self.available {
            match &volume.reserved_for {
                Some(claim) => _ = reserved.insert(claim.clone(), name.clone()),
                None => _ = free.insert((volume.class.clone(), volume.size, name.clone())),
            }
        }
        let mut claims: Vec<_> = (self.claims.iter_mut())
            .flat_map(|(namespace, claims)| claims.iter_mut().map(move |(name, claim)| (namespace, name, claim)))
            .filter(|(_, _, claim)| claim.request.is_some() && claim.fault.is_none())
            .collect();
        claims.sort_by_key(|(namespace, name, _)| (*namespace, *name));
        for (namespace, name, claim) in claims {
            let suits = |volume: &String| self.available[volume].suits(namespace, name, claim);
            let class = claim.class.clone().unwrap_or_default();
            let waits_for_pod = self.classes.get(&class).is_some_and(|class| class.waits_for_pod);
            let smallest = || {
                let least = (class.clone(), claim.request.as_ref()?.size, String::new());
                let mut of_class = free.range(least..).take_while(|(its_class, ..)| *its_class == class);
                let found = of_class.find(|(.., volume)| suits(volume))?.clone();
                free.take(&found).map(|(.., volume)| volume)
            };
            let own = reserved.remove(&(namespace.clone(), name.clone())).filter(suits);
            if let Some(volume) = if waits_for_pod { own } else { own.or_else(smallest) } {
                self.available.remove(&volume);
                (claim.volume, claim.request) = (Some(volume), None);
            }
        }
    }

    /// The classes that will make a new claim's volume before its pod has a node, in a zone of their own choice.
    pub(crate) fn classes_that_choose_zones(&self) -> BTreeSet<&str> {
        let claims = self.claims.values().flat_map(HashMap::values);
        let new = claims.filter(|claim| claim.request.as_ref().is_some_and(|request| request.is_new));
        let chooses = |name: &&str| {
            self.classes.get(*name).is_some_and(|class| !class.waits_for_pod && class.driver == Self::EBS_DRIVER)
        };
        new.filter_map(|claim| claim.class.as_deref()).filter(chooses).collect()
    }
}
