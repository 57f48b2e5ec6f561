//! The kinds of object that have a pod template, seen alike.

use k8s_openapi::Metadata;
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1::{PodTemplate, PodTemplateSpec, ReplicationController};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};

pub trait PodSource: Metadata<Ty = ObjectMeta> {
    fn template(&self) -> Option<&PodTemplateSpec>;
    fn replicas(&self) -> i32;
    fn selector(&self) -> Option<LabelSelector>;

    fn id(&self) -> SourceId {
        let [namespace, name] =
            [&self.metadata().namespace, &self.metadata().name].map(|it| it.clone().unwrap_or_default());
        SourceId { namespace, kind: Self::KIND.into(), name }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SourceId {
    pub namespace: String,
    pub kind: String,
    pub name: String,
}

macro_rules! workload {
    ($kind:ty, |$spec:ident| $template:expr, $selector:expr) => {
        impl PodSource for $kind {
            fn template(&self) -> Option<&PodTemplateSpec> {
                self.spec.as_ref().and_then(|$spec| $template)
            }

            fn replicas(&self) -> i32 {
                self.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(1)
            }

            fn selector(&self) -> Option<LabelSelector> {
                self.spec.as_ref().map(|$spec| $selector)
            }
        }
    };
}

workload!(Deployment, |spec| Some(&spec.template), spec.selector.clone());
workload!(StatefulSet, |spec| Some(&spec.template), spec.selector.clone());
workload!(ReplicaSet, |spec| spec.template.as_ref(), spec.selector.clone());
workload!(
    ReplicationController,
    |spec| spec.template.as_ref(),
    LabelSelector { match_labels: spec.selector.clone(), match_expressions: None }
);

impl PodSource for PodTemplate {
    fn template(&self) -> Option<&PodTemplateSpec> {
        self.template.as_ref()
    }

    fn replicas(&self) -> i32 {
        0
    }

    fn selector(&self) -> Option<LabelSelector> {
        None
    }
}
