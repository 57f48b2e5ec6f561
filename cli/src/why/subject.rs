//! What a story is about, as a user names it.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::{Result, ensure};
use itertools::Itertools;
use joiner_core::api::syntax::is_subdomain;
use joiner_core::journal::{Entry, PodRef};

const WORKLOADS: [(&str, &[&str]); 4] = [
    ("Deployment", &["deployment", "deployments", "deploy"]),
    ("StatefulSet", &["statefulset", "statefulsets", "sts"]),
    ("ReplicaSet", &["replicaset", "replicasets", "rs"]),
    ("Job", &["job", "jobs"]),
];
const NODES: [&str; 6] = ["node", "nodes", "no", "nodeclaim", "nodeclaims", "instance"];
/// These are more likely meant as kinds than as namespaces.
const OTHER_KINDS: [&str; 6] = ["nodepool", "rollout", "cronjob", "daemonset", "service", "namespace"];

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Subject {
    Pod {
        namespace: Option<String>,
        name: String,
    },
    /// `owner` is like `Deployment/web`.
    Workload {
        namespace: Option<String>,
        owner: String,
    },
    /// By its own name, its claim's or its instance's ID.
    Node(String),
    /// A name with no kind: a pod's, or else a node's.
    Bare(String),
}

impl Subject {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim().to_lowercase();
        // A provider ID ends in the instance's.
        let text = joiner_core::api::instance_id(&text).unwrap_or(&text);
        let parts = Vec::from_iter(text.split('/'));
        if let Some(part) = parts.iter().find(|part| !is_subdomain(part)) {
            return Err(format!("{part:?} is not a name in Kubernetes"));
        }
        let (kind, namespace, name) = match parts[..] {
            [name] => return Ok(Self::Bare(name.into())),
            [kind, name] => (kind, None, name.to_owned()),
            [kind, namespace, name] => (kind, Some(namespace.to_owned()), name.to_owned()),
            _ => return Err("give KIND/NAME or KIND/NAMESPACE/NAME".into()),
        };
        // `kubectl get -o name` prints the API group too.
        let word = kind.split('.').next().unwrap_or_default();
        match WORKLOADS.iter().find(|(_, words)| words.contains(&word)) {
            Some((kind, _)) => Ok(Self::Workload { namespace, owner: format!("{kind}/{name}") }),
            None if ["pod", "pods", "po"].contains(&word) => Ok(Self::Pod { namespace, name }),
            None if namespace.is_none() && NODES.contains(&word) => Ok(Self::Node(name)),
            None if namespace.is_some() || OTHER_KINDS.contains(&word.trim_end_matches('s')) => Err(format!(
                "{kind:?} is none of pod, deployment, statefulset, replicaset, job, node and nodeclaim; a pod in a \
                 namespace of that name is pod/{kind}/{name}"
            )),
            None => Ok(Self::Pod { namespace: Some(kind.into()), name }),
        }
    }

    /// What each of its own entries has in its text.
    pub(super) fn term(&self) -> &str {
        match self {
            Self::Pod { name, .. } | Self::Workload { owner: name, .. } | Self::Node(name) | Self::Bare(name) => name,
        }
    }

    pub(super) fn namespace(&self) -> Option<&str> {
        match self {
            Self::Pod { namespace, .. } | Self::Workload { namespace, .. } => namespace.as_deref(),
            Self::Node(_) | Self::Bare(_) => None,
        }
    }

    pub(super) fn has(&self, pod: &PodRef) -> bool {
        let is_named = match self {
            Self::Pod { name, .. } | Self::Bare(name) => pod.name == *name,
            Self::Workload { owner, .. } => pod.owner.as_ref() == Some(owner),
            Self::Node(_) => false,
        };
        is_named && self.namespace().is_none_or(|namespace| namespace == pod.namespace)
    }

    /// With no namespace given, the default one is tried first, and then any other that alone has the name.
    pub(super) fn resolve(&mut self, given: Option<&str>, default: &str, entries: &[Entry]) -> Result<()> {
        let pods = entries.iter().flat_map(|entry| &entry.pods).filter(|pod| self.has(pod));
        let found: BTreeSet<_> = pods.map(|pod| pod.namespace.as_str()).collect();
        if let Self::Bare(name) = self {
            let is_node = found.is_empty()
                && (name.starts_with("i-") || entries.iter().any(|it| it.node.names().contains(name.as_str())));
            *self = if is_node { Self::Node(name.clone()) } else { Self::Pod { namespace: None, name: name.clone() } };
        }
        let term = self.term().to_owned();
        if let Self::Pod { namespace: own @ None, .. } | Self::Workload { namespace: own @ None, .. } = self {
            let chosen = given.or(Some(default).filter(|it| found.is_empty() || found.contains(it)));
            ensure!(
                chosen.is_some() || found.len() == 1,
                "{term} is in {}; choose with -n",
                found.iter().join(" and ")
            );
            let chosen = chosen.or(found.first().copied()).unwrap_or(default);
            ensure!(is_subdomain(chosen), "{chosen:?} is not a namespace");
            *own = Some(chosen.into());
        }
        Ok(())
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let namespace = self.namespace().unwrap_or_default();
        match self {
            Self::Pod { name, .. } => write!(f, "pod {namespace}/{name}"),
            Self::Workload { owner, .. } => f.write_str(&owner.replacen('/', &format!(" {namespace}/"), 1)),
            Self::Node(name) | Self::Bare(name) => write!(f, "node {name}"),
        }
    }
}
