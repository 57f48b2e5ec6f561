use std::mem;
use std::ops::{Deref, DerefMut};

use joiner_core::api::condition::READY;
use joiner_core::api::{EC2NodeClass, taints};
use joiner_core::catalog::InstanceType;
use joiner_core::labels;
use joiner_core::records::moves::is_moving;
use joiner_core::testing::{NOW, object, yaml};
use joiner_planner::testing::World;
use serde_json::json;

use super::*;
use crate::disruption::model::Model;

pub(super) const ANY_NUMBER: &str = "spec: {disruption: {budgets: [{nodes: '100%'}]}}";

/// One pool, `general`, of c6a.large to c6a.8xlarge unless it is given other types.
pub(super) struct Scene(Model);

impl Deref for Scene {
    type Target = Model;

    fn deref(&self) -> &Model {
        &self.0
    }
}

impl DerefMut for Scene {
    fn deref_mut(&mut self) -> &mut Model {
        &mut self.0
    }
}

/// Each move that begins, and each plain removal, as `Reason nodes > new types`.
pub(super) fn begun(assessment: &Assessment) -> Vec<String> {
    let describe = |step: &Step| {
        let (mut nodes, mut types) =
            (step.nodes.clone(), Vec::from_iter(step.replacements.iter().map(|it| &*it.instance_type)));
        nodes.sort();
        types.sort_unstable();
        format!("{} {} > {}", step.reason.as_str(), nodes.join(" "), types.join(" "))
            .trim_end_matches(['>', ' '])
            .into()
    };
    assessment.steps.iter().filter(|step| matches!(step.stage, Stage::Begin | Stage::Remove)).map(describe).collect()
}

impl Scene {
    pub fn new(pool: &str) -> Self {
        Self::of(World::without_pools().pool("general", "", pool), 1)
    }

    pub fn selling(types: Vec<InstanceType>, pool: &str) -> Self {
        let any = "{key: kubernetes.io/os, operator: Exists}";
        Self::of(World { types, ..World::without_pools() }.pool("general", any, pool), 1)
    }

    pub fn of(mut world: World, seed: u64) -> Self {
        let status = "status: {amis: [{id: ami-1, requirements: []}], subnets: [{id: subnet-1, zone: us-east-1a}], \
                      securityGroups: [{id: sg-1}]}";
        let mut class: EC2NodeClass = object(json!(EC2NodeClass::new("default", Default::default())), status);
        class.set_true(READY, NOW);
        world.snapshot.classes.push(class);
        Self(Model::new(world.snapshot, [("default".into(), world.types)].into(), NOW, seed))
    }

    /// A node that has had time to settle. Its claim has the same name.
    pub fn node(mut self, name: &str, instance_type: &str) -> Self {
        self.order(name, instance_type);
        self.after(150)
    }

    pub fn nodes(self, count: usize, instance_type: &str) -> Self {
        (0..count).fold(self, |scene, at| scene.node(&format!("n{at}"), instance_type))
    }

    pub fn order(&mut self, name: &str, instance_type: &str) {
        let mut claim = joiner_planner::claim_from_template(&self.snapshot.pools[0]);
        claim.metadata.name = Some(name.into());
        let only = json!({"key": labels::INSTANCE_TYPE, "operator": "In", "values": [instance_type]});
        claim.spec.requirements.push(object(only, ""));
        self.launch(claim);
    }

    pub fn with(mut self, add: impl FnOnce(World) -> World) -> Self {
        let snapshot = mem::take(&mut self.snapshot);
        self.snapshot = add(World { snapshot, types: Vec::new(), settings: Default::default() }).snapshot;
        self
    }

    pub fn without_spreading(self) -> Self {
        self.with(World::without_spreading)
    }

    /// Pods of the app `web`, of 500m unless `fields` says otherwise.
    pub fn pods(self, count: usize, node: &str, fields: &str) -> Self {
        self.with(|world| world.bound("web", count, node, fields))
    }

    /// A pod with a status, which [`World`] cannot give.
    pub fn pod(mut self, node: &str, fields: &str) -> Self {
        let metadata = json!({
            "name": format!("pod-{}", self.snapshot.pods.len()),
            "labels": {"app": "web"},
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "web"}],
        });
        let pod = json!({"metadata": metadata, "spec": {"nodeName": node, "containers": []}});
        self.snapshot.add_pod(&object(pod, fields)).unwrap();
        self
    }

    /// For the app `web`.
    pub fn pod_budget(mut self, allowed: i32, fields: &str) -> Self {
        let status =
            json!({"disruptionsAllowed": allowed, "currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1});
        let spec = yaml("selector: {matchLabels: {app: web}}");
        self.snapshot.budgets.add(object(json!({"metadata": {"name": "web"}, "spec": spec, "status": status}), fields));
        self
    }

    pub fn edit_pool(mut self, fields: &str) -> Self {
        let pool = &mut self.snapshot.pools[0];
        *pool = object(json!(pool), fields);
        self
    }

    pub fn edit_class(mut self, fields: &str) -> Self {
        let class = &mut self.snapshot.classes[0];
        *class = object(json!(class), fields);
        self
    }

    pub fn patch_node(mut self, name: &str, fields: &str) -> Self {
        self.edit_node(name, |node| *node = object(json!(node), fields));
        self
    }

    pub fn drifted(self) -> Self {
        self.edit_pool("spec: {template: {metadata: {labels: {edition: second}}}}")
    }

    /// The node's condition turns false now.
    pub fn failing(self, name: &str, condition: &str) -> Self {
        let conditions = json!([{"type": condition, "status": "False", "lastTransitionTime": self.now}]);
        self.patch_node(name, &format!("status: {{conditions: {conditions}}}"))
    }

    /// Disruption does not run meanwhile.
    pub fn after(mut self, seconds: i64) -> Self {
        let end = self.now + SignedDuration::from_secs(seconds);
        while self.now < end {
            self.tick_without_disruption();
        }
        self
    }

    /// After one pass, whose effects are applied.
    pub fn reconciled(mut self) -> Self {
        self.reconcile();
        self
    }

    /// With the passes that fall into that time.
    pub fn run(mut self, seconds: i64) -> Self {
        let end = self.now + SignedDuration::from_secs(seconds);
        while self.now < end {
            self.tick();
        }
        self
    }

    /// After the pass that taints the nodes of a move that is ready, and the one that commits it.
    pub fn committed(self) -> Self {
        self.reconciled().after(5).reconciled()
    }

    pub fn moving(&self) -> Vec<&str> {
        self.snapshot.claims.iter().filter(|claim| is_moving(claim)).map(|claim| claim.name()).collect()
    }

    #[track_caller]
    pub fn settled(mut self) -> Self {
        assert!(self.settle(HOUR), "the cluster does not come to rest");
        self
    }

    pub fn begins(&self) -> Vec<String> {
        begun(&self.assess())
    }

    #[track_caller]
    pub fn cause(&self, node: &str) -> Cause {
        let assessment = self.assess();
        assessment.blocked.get(node).unwrap_or_else(|| panic!("{node} does not stay: {:?}", begun(&assessment))).cause
    }

    pub fn types(&self) -> Vec<&str> {
        let mut types: Vec<_> = self.snapshot.claims.iter().filter_map(|it| it.label(labels::INSTANCE_TYPE)).collect();
        types.sort_unstable();
        types
    }

    pub fn tainted(&self) -> Vec<&str> {
        self.snapshot.nodes.iter().filter(|node| node.has_taint(taints::DISRUPTED)).map(|node| &*node.name).collect()
    }

    pub fn leaving(&self) -> Vec<&str> {
        self.snapshot
            .claims
            .iter()
            .filter(|claim| self.snapshot.is_leaving(Some(claim), None))
            .map(|claim| claim.name())
            .collect()
    }
}
