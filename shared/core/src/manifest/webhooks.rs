//! What the webhook of EKS's VPC resource controller adds to a pod, and which other webhooks might add something.

use k8s_openapi::api::core::v1::{PodSpec, ServiceAccount};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use serde::Deserialize;

use crate::snapshot::{Labels, Selector};
use crate::{labels, resources};

/// The labels and annotations by which a pod or a namespace asks a service mesh for a sidecar.
const SIDECAR_MARKS: [(&str, &str); 4] = [
    ("istio-injection", "enabled"),
    ("sidecar.istio.io/inject", "true"),
    ("linkerd.io/inject", "enabled"),
    ("appmesh.k8s.aws/sidecarInjectorWebhook", "enabled"),
];

/// Gives the pods that it selects a network interface each.
#[derive(Clone, Deserialize)]
pub(super) struct SecurityGroupPolicy {
    metadata: ObjectMeta,
    #[serde(default)]
    spec: PolicySpec,
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PolicySpec {
    pod_selector: Option<LabelSelector>,
    service_account_selector: Option<LabelSelector>,
    security_groups: Option<serde_json::Value>,
}

impl SecurityGroupPolicy {
    pub const KIND: &str = "SecurityGroupPolicy";
    pub const API_VERSION: &str = "vpcresources.k8s.aws/v1beta1";

    fn selects(&self, namespace: &str, pod: &Labels, account: &Labels) -> bool {
        let PolicySpec { pod_selector, service_account_selector, security_groups } = &self.spec;
        let selectors = [(pod_selector, pod), (service_account_selector, account)];
        self.metadata.namespace.as_deref() == Some(namespace)
            && security_groups.is_some()
            && selectors.iter().any(|(selector, _)| selector.is_some())
            && selectors.iter().all(|(selector, labels)| {
                selector.is_none() || Selector::read(selector.as_ref()).is_ok_and(|it| it.matches(labels))
            })
    }
}

#[derive(Default)]
pub(super) struct VpcWebhook {
    pub policies: Vec<SecurityGroupPolicy>,
    pub accounts: Vec<ServiceAccount>,
}

impl VpcWebhook {
    pub fn admit(&self, namespace: &str, labels: Option<&Labels>, spec: &mut PodSpec) {
        let mut selected = spec.node_selector.iter().flatten();
        let resource = if spec.host_network == Some(true) {
            return;
        } else if selected.any(|(key, value)| labels::canonical(key) == labels::OS && value == "windows") {
            resources::PRIVATE_IPV4_ADDRESS
        } else if !self.policies.is_empty() && self.has_policy_for(namespace, labels, spec) {
            resources::POD_ENI
        } else {
            return;
        };
        if let Some(first) = spec.containers.first_mut() {
            let requests = first.resources.get_or_insert_default().requests.get_or_insert_default();
            requests.insert(resource.into(), Quantity("1".into()));
        }
    }

    fn has_policy_for(&self, namespace: &str, labels: Option<&Labels>, spec: &PodSpec) -> bool {
        let name = spec.service_account_name.as_deref().unwrap_or("default");
        let mut accounts = self.accounts.iter().map(|account| &account.metadata);
        let account =
            accounts.find(|it| (it.namespace.as_deref(), it.name.as_deref()) == (Some(namespace), Some(name)));
        let none = Labels::new();
        let of_account = account.and_then(|it| it.labels.as_ref()).unwrap_or(&none);
        self.policies.iter().any(|policy| policy.selects(namespace, labels.unwrap_or(&none), of_account))
    }
}

pub(super) fn asks_for_sidecar(metadata: &ObjectMeta) -> bool {
    let mut marks = [&metadata.labels, &metadata.annotations].into_iter().flatten().flatten();
    marks.any(|(key, value)| key == "istio.io/rev" || SIDECAR_MARKS.contains(&(key, value)))
}
