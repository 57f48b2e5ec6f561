//! The pod through which a warm instance's kubelet pulls the images, with the node's own credentials.

use joiner_core::keys::PULLS_FOR_LABEL;
use joiner_core::launch::Instance;
use k8s_openapi::api::core::v1::{
    Capabilities, Container, Pod, PodSecurityContext, PodSpec, SeccompProfile, SecurityContext, Toleration,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube_core::{Resource, ResourceExt};

/// No image has this, so each container fails to start and nothing of the image runs.
const COMMAND: &str = "/joiner-pulls-this-image-only";
const NOBODY: i64 = 65534;

/// It meets the `restricted` Pod Security Standard, and is deleted with its Node.
pub(super) fn pod(
    instance: &Instance,
    node: &k8s_openapi::api::core::v1::Node,
    images: &[String],
    namespace: &str,
) -> Pod {
    let container = |(at, image): (usize, &String)| Container {
        name: format!("image-{at}"),
        image: Some(image.clone()),
        command: Some(vec![COMMAND.into()]),
        security_context: Some(SecurityContext {
            allow_privilege_escalation: Some(false),
            capabilities: Some(Capabilities { drop: Some(vec!["ALL".into()]), add: None }),
            ..SecurityContext::default()
        }),
        ..Container::default()
    };
    let metadata = ObjectMeta {
        name: Some(format!("pull-{}", instance.id)),
        namespace: Some(namespace.into()),
        labels: Some([(PULLS_FOR_LABEL.into(), instance.id.clone())].into()),
        owner_references: Some(node.owner_ref(&()).into_iter().collect()),
        ..ObjectMeta::default()
    };
    let spec = PodSpec {
        node_name: Some(node.name_any()),
        containers: images.iter().enumerate().map(container).collect(),
        restart_policy: Some("Never".into()),
        tolerations: Some(vec![Toleration { operator: Some("Exists".into()), ..Toleration::default() }]),
        automount_service_account_token: Some(false),
        security_context: Some(PodSecurityContext {
            run_as_non_root: Some(true),
            run_as_user: Some(NOBODY),
            seccomp_profile: Some(SeccompProfile { type_: "RuntimeDefault".into(), localhost_profile: None }),
            ..PodSecurityContext::default()
        }),
        ..PodSpec::default()
    };
    Pod { metadata, spec: Some(spec), status: None }
}

pub(super) fn is_for(pod: &Pod, instance: &Instance) -> bool {
    pod.labels().get(PULLS_FOR_LABEL) == Some(&instance.id)
}

/// The images that have not been pulled yet.
pub(super) fn lacking(pod: &Pod) -> Vec<String> {
    let statuses = || pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
    let is_pulled = |container: &Container| statuses().any(|it| it.name == container.name && !it.image_id.is_empty());
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    containers.filter(|it| !is_pulled(it)).filter_map(|it| it.image.clone()).collect()
}
