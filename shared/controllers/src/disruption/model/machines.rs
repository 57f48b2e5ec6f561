//! Instances and their nodes. A node has its claim's name.

use jiff::SignedDuration;
use joiner_core::api::condition::{DRAINED, INITIALIZED, INSTANCE_TERMINATING, LAUNCHED, REGISTERED};
use joiner_core::api::{HASH_VERSION, NodeClaim, annotations, provider_id};
use joiner_core::catalog::{InstanceType, Offering, ami_for};
use joiner_core::labels;
use joiner_core::records::moves::Deferred;
use joiner_core::records::planned_offering::PlannedOffering;
use joiner_core::requirements::Requirements;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::json;

use super::Model;

const BOOT_TIME: SignedDuration = SignedDuration::from_secs(45);
const DRAIN_TIME: SignedDuration = SignedDuration::from_secs(30);
const SHUTDOWN_TIME: SignedDuration = SignedDuration::from_secs(30);

impl Model {
    /// Launches the planned offering, or else the cheapest that the claim allows. With none, the claim is given up at once.
    pub fn launch(&mut self, mut claim: NodeClaim) {
        let name = self.unique(claim.metadata.generate_name.as_deref().unwrap_or_default());
        claim.metadata.name.get_or_insert(name);
        claim.metadata.creation_timestamp = Some(Time(self.now));
        let instance = self.unique("i-");

        let wanted = Requirements::from_specs(&claim.spec.requirements).expect("the pool was valid");
        let types = self.market.types_for(&claim).iter();
        let types =
            types.filter(|it| it.is_compatible(&wanted) && claim.spec.resources.requests.fits_in(&it.allocatable));
        let offerings = types.flat_map(|each| each.usable_offerings(&wanted).map(move |offering| (each, offering)));
        let planned = PlannedOffering::of(&claim);
        let is_planned =
            |(each, offering): &(&InstanceType, &Offering)| planned.as_ref().is_some_and(|it| it.is(each, offering));
        let best = offerings.min_by(|a, b| is_planned(b).cmp(&is_planned(a)).then(a.1.price.total_cmp(&b.1.price)));
        let Some((instance_type, offering)) = best else {
            return;
        };
        let mut labels = instance_type.requirements.labels();
        labels.extend(Offering::KEYS.iter().filter_map(|key| Some((key.to_string(), offering.label(key)?.into()))));
        labels.extend(claim.metadata.labels.take().unwrap_or_default());
        claim.metadata.labels = Some(labels);
        if let Some(class) = self.snapshot.classes.iter().find(|class| class.name() == claim.spec.node_class_ref.name) {
            claim.annotate(annotations::NODE_CLASS_HASH, class.drift_hash());
            claim.annotate(annotations::NODE_CLASS_HASH_VERSION, HASH_VERSION);
            claim.status.image_id = ami_for(class, instance_type).map(|ami| ami.id.clone());
        }
        claim.status.provider_id = Some(provider_id(&offering.zone, &instance));
        claim.status.capacity = (*instance_type.capacity).clone();
        claim.status.allocatable = (*instance_type.allocatable).clone();
        claim.set_true(LAUNCHED, self.now);
        self.snapshot.claims.push(claim);
    }

    pub(super) fn boot(&mut self) {
        let now = self.now;
        let is_due = |claim: &&mut NodeClaim| {
            !claim.is_true(REGISTERED) && !claim.is_deleting() && claim.created() <= Some(now - BOOT_TIME)
        };
        let mut joined = Vec::new();
        for claim in self.snapshot.claims.iter_mut().filter(is_due).filter(|_| !self.is_image_broken) {
            let name = claim.name().to_owned();
            claim.status.node_name = Some(name.clone());
            [REGISTERED, INITIALIZED].iter().for_each(|condition| _ = claim.set_true(condition, now));
            let mut labels = claim.metadata.labels.clone().unwrap_or_default();
            labels.insert(labels::HOSTNAME.into(), name.clone());
            let ready = json!([{"type": "Ready", "status": "True", "lastTransitionTime": now}]);
            let node = json!({
                "metadata": {"name": name, "labels": labels},
                "spec": {"providerID": claim.provider_id(), "taints": claim.spec.taints},
                "status": {"capacity": claim.status.capacity, "allocatable": claim.status.allocatable, "conditions": ready},
            });
            self.nodes.insert(name.clone(), serde_json::from_value(node).expect("it has a node's fields"));
            joined.push(name);
        }
        for name in joined {
            self.edit_node(&name, |_| {});
            // Lifecycle wakes disruption for a replacement.
            if self.snapshot.claims.iter().any(joiner_core::records::moves::is_moving) {
                self.next_reconcile = now;
            }
        }
    }

    pub(super) fn drain(&mut self) {
        let now = self.now;
        let held: Vec<_> = self.snapshot.nodes.iter().filter(|node| node.is_held()).map(|it| it.name.clone()).collect();
        held.iter().for_each(|name| self.edit_node(name, |node| *node = joiner_core::records::hold::lifted(node, now)));

        let leaving = self.snapshot.claims.iter().filter(|claim| self.snapshot.is_leaving(Some(claim), None));
        for (name, deferred) in
            leaving.map(|it| (it.name().to_owned(), Deferred::of(it).unwrap_or_default())).collect::<Vec<_>>()
        {
            if self.evict_from(&name, &deferred) {
                continue;
            }
            let claim = self.claim(&name);
            let deleted = claim.metadata.deletion_timestamp.get_or_insert(Time(now)).0;
            let since = deleted.max(claim.draining_since().unwrap_or(deleted));
            if now >= since + DRAIN_TIME {
                [DRAINED, INSTANCE_TERMINATING].iter().for_each(|it| _ = self.claim(&name).set_true(it, now));
            }
            if now >= since + DRAIN_TIME + SHUTDOWN_TIME {
                self.snapshot.claims.retain(|claim| claim.name() != name);
                self.snapshot.nodes.retain(|node| node.name != name);
                self.snapshot.pods.retain(|pod| pod.node.as_deref() != Some(&name));
                self.nodes.remove(&name);
                self.next_reconcile = now;
            }
        }
    }
}
