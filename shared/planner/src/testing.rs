//! Builds small clusters for tests. Objects are written in YAML's flow style and merged over plain defaults.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use joiner_core::api::{EC2NodeClass, NodeClaim, condition};
use joiner_core::catalog::{Catalog, InstanceType};
use joiner_core::config::Config;
use joiner_core::manifest::{Base, Manifests};
use joiner_core::snapshot::Snapshot;
use joiner_core::testing::{NOW, merge, object, yaml};
use joiner_core::{keys, labels, pod};
use serde_json::{Value, json};

use crate::market::Market;
use crate::plan::Plan;
use crate::settings::Settings;

pub const ZONES: [&str; 3] = ["us-east-1a", "us-east-1b", "us-east-1c"];
const C6A: &str = "{key: karpenter.k8s.aws/instance-family, operator: In, values: [c6a]}";
const PRICES: [(&str, f64); 14] = [
    ("c6a.large", 0.0765),
    ("c6a.xlarge", 0.153),
    ("c6a.2xlarge", 0.306),
    ("c6a.4xlarge", 0.612),
    ("c6a.8xlarge", 1.224),
    ("m6a.large", 0.0864),
    ("m6a.xlarge", 0.1728),
    ("r6a.large", 0.1134),
    ("r6a.2xlarge", 0.4536),
    ("c6g.large", 0.068),
    ("g6f.xlarge", 0.2375),
    ("g5.xlarge", 1.006),
    ("inf2.xlarge", 0.7582),
    ("c5n.9xlarge", 1.944),
];

/// On-demand in three zones.
static TYPES: LazyLock<Vec<InstanceType>> = LazyLock::new(|| {
    let rows = PRICES.iter().flat_map(|(name, price)| ZONES.map(|zone| format!("{name},{zone},on-demand,{price}\n")));
    types_from(&rows.collect::<String>())
});

/// From the rows of a price file.
pub(crate) fn types_from(rows: &str) -> Vec<InstanceType> {
    let file = format!("instance_type,zone,capacity_type,usd_per_hour\n{rows}");
    let catalog = Catalog::built_in().with_price_file(&file).unwrap();
    let mut types =
        catalog.resolve(&EC2NodeClass::default(), &Default::default(), &Default::default(), &Default::default(), NOW);
    types.retain(|each| !each.offerings.is_empty());
    // Tests add offerings of other capacity types.
    types.iter_mut().for_each(|each| _ = Arc::make_mut(&mut each.requirements).remove(labels::CAPACITY_TYPE));
    types
}

/// `requests` is short for the container's requests, and `labels` for the pod's labels. The other fields go into the
/// spec.
fn pod_template(app: &str, fields: &str) -> Value {
    let mut spec = yaml(fields);
    let mut take = |key, mut base: Value| {
        merge(&mut base, spec.as_object_mut().unwrap().remove(key).unwrap_or(json!({})));
        base
    };
    let requests = take("requests", json!({"cpu": "500m", "memory": "128Mi"}));
    let container = take("container", json!({"name": "main", "resources": {"requests": requests}}));
    let labels = take("labels", json!({"app": app}));
    let metadata = take("metadata", json!({"namespace": "default", "labels": labels}));
    merge(&mut spec, json!({"containers": [container]}));
    json!({"metadata": metadata, "spec": spec})
}

pub struct World {
    pub snapshot: Snapshot,
    pub types: Vec<InstanceType>,
    pub settings: Settings,
}

impl Default for World {
    fn default() -> Self {
        Self::new()
    }
}

impl World {
    pub fn without_pools() -> Self {
        Self { snapshot: Snapshot::default(), types: TYPES.clone(), settings: Settings::default() }
    }

    /// With one pool, of c6a.large to c6a.8xlarge.
    pub fn new() -> Self {
        Self::without_pools().pool("general", "", "")
    }

    /// With one pool that allows every type.
    #[cfg(test)]
    pub(crate) fn open() -> Self {
        Self::without_pools().pool("general", "{key: kubernetes.io/os, operator: Exists}", "")
    }

    /// With one pool that allows every type, and these types at one price in each zone.
    #[cfg(test)]
    pub(crate) fn selling(capacity_type: &str, prices: &[(&str, f64)]) -> Self {
        let row = |(name, price): &(&str, f64)| ZONES.map(|zone| format!("{name},{zone},{capacity_type},{price}\n"));
        Self { types: types_from(&prices.iter().flat_map(row).collect::<String>()), ..Self::open() }
    }

    /// With one pool that allows just this type.
    pub fn only(instance_type: &str) -> Self {
        let requirement = format!("{{key: node.kubernetes.io/instance-type, operator: In, values: [{instance_type}]}}");
        Self::without_pools().pool("general", &requirement, "")
    }

    /// `requirements` starting with a comma are added to the c6a family's.
    pub fn pool(mut self, name: &str, requirements: &str, fields: &str) -> Self {
        let family = if requirements.is_empty() || requirements.starts_with(',') { C6A } else { "" };
        let mut spec = yaml(&format!("requirements: [{family}{requirements}]"));
        spec["nodeClassRef"] = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
        let base = json!({"metadata": {"name": name, "uid": name}, "spec": {"template": {"spec": spec}}});
        self.snapshot.pools.push(object(base, fields));
        self
    }

    /// Lets a workload's replicas share a node.
    pub fn without_spreading(mut self) -> Self {
        self.snapshot.pools.iter_mut().for_each(|pool| pool.annotate(keys::SPREAD_REPLICAS, "off"));
        self
    }

    fn add_pods(mut self, app: &str, count: usize, template: Value) -> Self {
        for _ in 0..count {
            let mut pod = template.clone();
            let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": app});
            let name = format!(
                "{app}-{}",
                self.snapshot.pods.iter().filter(|pod| pod.name.starts_with(&format!("{app}-"))).count()
            );
            let mut base = json!({"metadata": {"name": name, "ownerReferences": [owner]}});
            merge(&mut base, pod.take());
            let mut pod: k8s_openapi::api::core::v1::Pod = serde_json::from_value(base).unwrap();
            pod.spec.iter_mut().for_each(pod::default_requests_to_limits);
            self.snapshot.add_pod(&pod).unwrap();
        }
        self
    }

    /// Pending pods named `<app>-<n>`, of 500m and 128Mi unless `fields` says otherwise.
    pub fn pods(self, app: &str, count: usize, fields: &str) -> Self {
        let mut template = pod_template(app, fields);
        template["status"] = yaml("conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]");
        self.add_pods(app, count, template)
    }

    pub fn bound(self, app: &str, count: usize, node: &str, fields: &str) -> Self {
        let mut template = pod_template(app, fields);
        template["spec"]["nodeName"] = node.into();
        self.add_pods(app, count, template)
    }

    pub fn daemon_set(mut self, name: &str, fields: &str) -> Self {
        let spec = json!({"selector": {}, "template": pod_template(name, fields)});
        self.snapshot
            .add_daemon_set(object(json!({"metadata": {"name": name, "namespace": "default"}, "spec": spec}), ""));
        self
    }

    /// A Ready on-demand node in the zone with that letter.
    pub fn node(mut self, name: &str, zone: char, cpu: &str, fields: &str) -> Self {
        let labels = json!({labels::HOSTNAME: name, labels::ZONE: format!("us-east-1{zone}"), labels::CAPACITY_TYPE: "on-demand"});
        let resources = json!({"cpu": cpu, "memory": "64Gi", "pods": "110"});
        let status = json!({"capacity": resources, "allocatable": resources, "conditions": [{"type": "Ready", "status": "True"}]});
        let base = json!({"metadata": {"name": name, "labels": labels}, "spec": {"providerID": provider_id(name)}, "status": status});
        self.snapshot.add_node(&object(base, fields)).unwrap();
        self
    }

    /// Plans, and adds the plan's claims as the provisioner would create them.
    pub fn claimed(mut self) -> Self {
        for node in self.plan().nodes {
            let mut claim = node.to_claim(&self.snapshot);
            claim.metadata.name = Some(format!("claim-{}", self.snapshot.claims.len()));
            self.snapshot.claims.push(claim);
        }
        self
    }

    /// Plans, and adds the plan's claims as launched, with the given conditions true as well.
    pub fn launched(mut self, conditions: &[&str]) -> Self {
        let (nodes, first) = (self.plan().nodes, self.snapshot.claims.len());
        self = self.claimed();
        for (claim, node) in self.snapshot.claims[first..].iter_mut().zip(nodes) {
            let instance_type = self.types.iter().find(|each| *each.name == node.instance_type).unwrap();
            let labels = claim.metadata.labels.get_or_insert_default();
            labels.extend(instance_type.requirements.labels());
            labels.extend([
                (labels::ZONE.into(), node.zone),
                (labels::CAPACITY_TYPE.into(), node.capacity_type.to_string()),
            ]);
            claim.status.provider_id = Some(provider_id(claim.name()));
            claim.status.capacity = (*instance_type.capacity).clone();
            claim.status.allocatable = (*instance_type.allocatable).clone();
            conditions.iter().chain([&condition::LAUNCHED]).for_each(|each| _ = claim.set_true(each, NOW));
        }
        self
    }

    /// Applies manifests, and then what the stack's variable adds under that value. It comes last.
    pub fn prepared(mut self, (variable, value): (&str, &str), objects: &[String]) -> Self {
        let mut manifests = Manifests::new("default");
        manifests.read("test", &objects.join("\n---\n")).unwrap();
        self.snapshot = manifests.apply_to(Some(Base { snapshot: self.snapshot, ..Base::default() })).unwrap().snapshot;
        self.snapshot.prepare(&Config::read(|name| (name == variable).then(|| value.into())).unwrap(), NOW);
        self
    }

    pub fn market(&self) -> Market {
        let mut types = self.types.clone();
        self.snapshot.devices.add_to_types("default", &mut types);
        Market::new(BTreeMap::from([("default".into(), types)]))
    }

    pub fn plan_at(&self, now: Timestamp) -> Plan {
        crate::plan(&self.snapshot, &self.market(), &self.settings, now)
    }

    pub fn plan(&self) -> Plan {
        self.plan_at(NOW)
    }

    /// The planned instance types in order of name. Every pod must have a place.
    #[track_caller]
    pub fn buys(&self) -> Vec<String> {
        let plan = self.plan();
        assert!(plan.unschedulable.is_empty(), "{:?}", plan.unschedulable);
        let mut types: Vec<_> = plan.nodes.into_iter().map(|node| node.instance_type).collect();
        types.sort();
        types
    }

    #[track_caller]
    pub fn only_claim(&self) -> NodeClaim {
        assert_eq!(self.buys().len(), 1);
        self.plan().nodes[0].to_claim(&self.snapshot)
    }

    /// Asserts that nothing is launched, and that the reason contains the text.
    #[track_caller]
    #[cfg(test)]
    pub(crate) fn assert_refused(&self, text: &str) {
        let plan = self.plan();
        assert!(plan.nodes.is_empty(), "{:?}", plan.nodes);
        assert!(plan.unschedulable[0].reason.contains(text), "{}", plan.unschedulable[0].reason);
    }

    #[cfg(test)]
    pub(crate) fn pending_after_plan(&self) -> usize {
        self.plan().unschedulable.iter().map(|each| each.pods.len()).sum()
    }
}

pub const WITH_BUFFERS: (&str, &str) = ("CAPACITY_BUFFER", "on");
pub const WITH_DRA: (&str, &str) = ("IGNORE_DRA_REQUESTS", "off");

pub fn manifest(api_version: &str, kind: &str, name: &str, fields: &str) -> String {
    object::<Value>(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}), fields).to_string()
}

/// A CapacityBuffer and its PodTemplate, whose `fields` are as for [`World::pods`].
pub fn buffer(name: &str, spec: &str, fields: &str) -> [String; 2] {
    let spec = format!("spec: {{podTemplateRef: {{name: {name}}}, {spec}}}");
    [
        manifest("v1", "PodTemplate", name, &format!("template: {}", pod_template(name, fields))),
        manifest("autoscaling.x-k8s.io/v1beta1", "CapacityBuffer", name, &spec),
    ]
}

/// The DeviceClass `gpu`, of NVIDIA's driver, and a ResourceClaimTemplate for each name and `devices`.
pub fn claim_templates(all: &[(&str, &str)]) -> Vec<String> {
    let class = r#"spec: {selectors: [{cel: {expression: "device.driver == 'gpu.nvidia.com'"}}]}"#;
    let template = |(name, devices): &(&str, &str)| {
        manifest(
            "resource.k8s.io/v1",
            "ResourceClaimTemplate",
            name,
            &format!("spec: {{spec: {{devices: {{{devices}}}}}}}"),
        )
    };
    all.iter().map(template).chain([manifest("resource.k8s.io/v1", "DeviceClass", "gpu", class)]).collect()
}

/// A slice of that driver, with one plain device for each letter unless `fields` has `devices`.
pub fn slice(node: &str, letters: &str, fields: &str) -> String {
    let devices: Vec<_> = letters.chars().map(|name| json!({"name": name})).collect();
    let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
    let spec = object::<Value>(
        json!({"driver": "gpu.nvidia.com", "nodeName": node, "pool": pool, "devices": devices}),
        fields,
    );
    manifest("resource.k8s.io/v1", "ResourceSlice", node, &format!("spec: {spec}"))
}

/// A claim for one device, which has that one of the node's.
pub fn allocated_claim(name: &str, node: &str, device: &str) -> String {
    let result = format!("{{request: a, driver: gpu.nvidia.com, pool: '{node}', device: {device}}}");
    let term = format!("{{matchFields: [{{key: metadata.name, operator: In, values: ['{node}']}}]}}");
    let allocation = format!("{{devices: {{results: [{result}]}}, nodeSelector: {{nodeSelectorTerms: [{term}]}}}}");
    manifest(
        "resource.k8s.io/v1",
        "ResourceClaim",
        name,
        &format!("spec: {{devices: {{{ONE_GPU}}}}}, status: {{allocation: {allocation}}}"),
    )
}

pub const ONE_GPU: &str = "requests: [{name: a, exactly: {deviceClassName: gpu}}]";

fn provider_id(name: &str) -> String {
    format!("aws:///us-east-1a/i-{name}")
}

/// Required node affinity, from each term's expressions.
#[cfg(test)]
pub(crate) fn required(terms: &[&str]) -> String {
    let terms: Vec<_> = terms.iter().map(|term| format!("{{matchExpressions: [{term}]}}")).collect();
    format!("requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{}]}}", terms.join(", "))
}

#[cfg(test)]
pub(crate) fn node_affinity(terms: &[&str]) -> String {
    format!("affinity: {{nodeAffinity: {{{}}}}}", required(terms))
}

#[cfg(test)]
pub(crate) fn zone_in(letters: &str) -> String {
    let zones: Vec<_> = letters.chars().map(|letter| format!("us-east-1{letter}")).collect();
    format!("{{key: topology.kubernetes.io/zone, operator: In, values: [{}]}}", zones.join(", "))
}
