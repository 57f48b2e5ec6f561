//! The objects that a user would apply. Each builder sets one field, and `with` sets any other.

use serde_json::{Value, json};

use crate::api::merge;

pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";

/// An EC2NodeClass named `default`, which every simulation starts with.
pub fn node_class() -> Value {
    let discovered = json!([{"tags": {"karpenter.sh/discovery": "sim"}}]);
    json!({
        "kind": "EC2NodeClass",
        "metadata": {"name": "default"},
        "spec": {
            "role": "node",
            "amiSelectorTerms": [{"alias": "al2023@latest"}],
            "subnetSelectorTerms": discovered,
            "securityGroupSelectorTerms": discovered,
        },
    })
}

#[derive(Clone, Debug)]
pub struct Pool(Value);

/// On-demand c6a nodes that nothing disturbs: it never consolidates, and its budget is zero.
pub fn pool(name: &str) -> Pool {
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    let pool = Pool(json!({
        "kind": "NodePool",
        "metadata": {"name": name},
        "spec": {"template": {"spec": {"nodeClassRef": class}}, "disruption": {"consolidateAfter": "Never"}},
    }));
    pool.types(&["c6a.large", "c6a.xlarge", "c6a.2xlarge", "c6a.4xlarge"])
        .capacity_types(&["on-demand"])
        .budgets(&["0"])
}

impl Pool {
    /// Merges into the manifest.
    pub fn with(mut self, patch: Value) -> Self {
        merge(&mut self.0, &patch);
        self
    }

    pub fn types(self, names: &[&str]) -> Self {
        self.requiring(INSTANCE_TYPE, names)
    }

    pub fn capacity_types(self, names: &[&str]) -> Self {
        self.requiring(CAPACITY_TYPE, names)
    }

    pub fn requiring(self, key: &str, values: &[&str]) -> Self {
        let mut all = self.0["spec"]["template"]["spec"]["requirements"].as_array().cloned().unwrap_or_default();
        all.retain(|requirement| requirement["key"] != key);
        all.push(json!({"key": key, "operator": "In", "values": values}));
        self.with(json!({"spec": {"template": {"spec": {"requirements": all}}}}))
    }

    /// Each is a number of nodes or a percentage, for all reasons.
    pub fn budgets(self, sizes: &[&str]) -> Self {
        let budgets = Vec::from_iter(sizes.iter().map(|size| json!({"nodes": size})));
        self.with(json!({"spec": {"disruption": {"budgets": budgets}}}))
    }

    pub fn consolidate_after(self, duration: &str) -> Self {
        self.with(json!({"spec": {"disruption": {"consolidateAfter": duration}}}))
    }

    pub fn expire_after(self, duration: &str) -> Self {
        self.with(json!({"spec": {"template": {"spec": {"expireAfter": duration}}}}))
    }

    pub fn termination_grace_period(self, duration: &str) -> Self {
        self.with(json!({"spec": {"template": {"spec": {"terminationGracePeriod": duration}}}}))
    }

    pub fn cpu_limit(self, cpus: u64) -> Self {
        self.with(json!({"spec": {"limits": {"cpu": cpus.to_string()}}}))
    }

    /// Makes it static, which needs the setting `STATIC_CAPACITY`.
    pub fn replicas(self, nodes: u64) -> Self {
        self.with(json!({"spec": {"replicas": nodes}}))
    }

    /// A label for its nodes. Changing one makes them drift.
    pub fn label(self, key: &str, value: &str) -> Self {
        self.with(json!({"spec": {"template": {"metadata": {"labels": {key: value}}}}}))
    }

    pub fn annotation(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"annotations": {key: value}}}))
    }
}

/// Its pods have the label `app`, with its name.
#[derive(Clone, Debug)]
pub struct Workload {
    kind: &'static str,
    name: String,
    replicas: u64,
    cpu: String,
    memory: String,
    storage: Option<String>,
    pod: Value,
}

/// One replica of 500m and 128Mi.
pub fn deployment(name: &str) -> Workload {
    let pod = json!({"metadata": {"labels": {"app": name}}, "spec": {"terminationGracePeriodSeconds": 30}});
    Workload {
        kind: "Deployment",
        name: name.into(),
        replicas: 1,
        cpu: "500m".into(),
        memory: "128Mi".into(),
        storage: None,
        pod,
    }
}

pub fn stateful_set(name: &str) -> Workload {
    Workload { kind: "StatefulSet", ..deployment(name) }
}

pub fn daemon_set(name: &str) -> Workload {
    Workload { kind: "DaemonSet", ..deployment(name).cpu("100m") }
}

/// A pod without an owner.
pub fn bare_pod(name: &str) -> Workload {
    Workload { kind: "Pod", ..deployment(name) }
}

impl Workload {
    /// Merges into the pod's template.
    pub fn with(mut self, patch: Value) -> Self {
        merge(&mut self.pod, &patch);
        self
    }

    pub fn replicas(self, replicas: u64) -> Self {
        Self { replicas, ..self }
    }

    pub fn cpu(self, request: &str) -> Self {
        Self { cpu: request.into(), ..self }
    }

    pub fn memory(self, request: &str) -> Self {
        Self { memory: request.into(), ..self }
    }

    pub fn storage(self, request: &str) -> Self {
        Self { storage: Some(request.into()), ..self }
    }

    pub fn node_selector(self, key: &str, value: &str) -> Self {
        self.with(json!({"spec": {"nodeSelector": {key: value}}}))
    }

    pub fn grace_seconds(self, seconds: u64) -> Self {
        self.with(json!({"spec": {"terminationGracePeriodSeconds": seconds}}))
    }

    pub fn do_not_disrupt(self) -> Self {
        self.with(json!({"metadata": {"annotations": {DO_NOT_DISRUPT: "true"}}}))
    }

    pub fn one_per_node(self) -> Self {
        let term =
            json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": self.name}}});
        self.with(json!({"spec": {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}}))
    }
}

/// A PodDisruptionBudget for a workload, such as `pod_budget("web", "maxUnavailable", 1)`.
pub fn pod_budget(app: &str, field: &str, amount: impl Into<Value>) -> Value {
    json!({
        "kind": "PodDisruptionBudget",
        "metadata": {"name": app},
        "spec": {"selector": {"matchLabels": {"app": app}}, field: amount.into()},
    })
}

/// The cluster's limits, such as `{"cpu": "8"}`.
pub fn limits(data: Value) -> Value {
    json!({"kind": "ConfigMap", "metadata": {"name": "joiner-limits", "namespace": "joiner"}, "data": data})
}

pub fn commitments(file: Value) -> Value {
    let metadata = json!({"name": "joiner-commitments", "namespace": "joiner"});
    json!({"kind": "ConfigMap", "metadata": metadata, "data": {"commitments.json": file.to_string()}})
}

impl From<Pool> for Value {
    fn from(pool: Pool) -> Self {
        pool.0
    }
}

impl From<Workload> for Value {
    fn from(Workload { kind, name, replicas, cpu, memory, storage, mut pod }: Workload) -> Self {
        pod["spec"]["containers"] =
            json!([{"name": name, "image": "pause", "resources": {"requests": {"cpu": cpu, "memory": memory}}}]);
        merge(&mut pod["spec"]["containers"][0], &json!({"resources": {"requests": {"ephemeral-storage": storage}}}));
        let selector = json!({"matchLabels": {"app": name}});
        let mut manifest = match kind {
            "Pod" => pod,
            "DaemonSet" => json!({"spec": {"selector": selector, "template": pod}}),
            _ => json!({"spec": {"selector": selector, "template": pod, "replicas": replicas}}),
        };
        merge(&mut manifest, &json!({"kind": kind, "metadata": {"name": name}}));
        manifest
    }
}
