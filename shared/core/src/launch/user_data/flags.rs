//! Arguments for the bootstrap scripts of Amazon Linux 2 and Windows.
//!
//! Quoting gets a value only as far as the script. `bootstrap.sh` then pastes it into a `sed` command or a systemd
//! unit, and `Start-EKSBootstrap.ps1` into YAML, JSON or a service's command line, with no escaping. So a value may
//! contain only characters that mean nothing in any of those. No valid value needs others.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Bootstrap, UserDataError};
use crate::api::{Kubelet, taints};

pub(crate) fn plain<'a>(place: &'static str, text: &'a str) -> Result<&'a str, UserDataError> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./:+=".contains(&byte));
    if is_plain && !text.starts_with('-') {
        Ok(text)
    } else {
        Err(UserDataError::NotPlain { place, text: text.to_owned() })
    }
}

/// The cluster's name, endpoint and certificate authority.
pub fn cluster<'a>(bootstrap: &Bootstrap<'a>) -> Result<[&'a str; 3], UserDataError> {
    let cluster = bootstrap.cluster;
    Ok([
        plain("the cluster's name", &cluster.name)?,
        plain("the cluster's endpoint", &cluster.endpoint)?,
        plain("the cluster's certificate authority", &cluster.certificate_authority)?,
    ])
}

/// The kubelet's flags, as one line for systemd or Windows to split.
pub fn kubelet(bootstrap: &Bootstrap, kubelet: &Kubelet) -> Result<String, UserDataError> {
    let addresses = kubelet.cluster_dns.iter().map(|address| plain("spec.kubelet.clusterDNS", address));
    let addresses = addresses.collect::<Result<Vec<_>, _>>()?;
    let lists = [
        ("node-labels", bootstrap.node_labels()),
        ("register-with-taints", bootstrap.taints.iter().map(taints::display).join(",")),
        // The scripts' own parameter takes one address.
        ("cluster-dns", if addresses.len() > 1 { addresses.join(",") } else { String::new() }),
        ("system-reserved", pairs(&kubelet.system_reserved, '=')?),
        ("kube-reserved", pairs(&kubelet.kube_reserved, '=')?),
        ("eviction-hard", pairs(&kubelet.eviction_hard, '<')?),
        ("eviction-soft", pairs(&kubelet.eviction_soft, '<')?),
        ("eviction-soft-grace-period", pairs(&kubelet.eviction_soft_grace_period, '=')?),
    ];
    let scalars = [
        ("max-pods", written(Some(bootstrap.max_pods))),
        ("pods-per-core", written(kubelet.pods_per_core)),
        ("eviction-max-pod-grace-period", written(kubelet.eviction_max_pod_grace_period)),
        ("image-gc-high-threshold", written(kubelet.image_gc_high_threshold_percent)),
        ("image-gc-low-threshold", written(kubelet.image_gc_low_threshold_percent)),
        ("cpu-cfs-quota", written(kubelet.cpu_cfs_quota)),
    ];
    let lists = lists.iter().filter(|(_, list)| !list.is_empty()).map(|(name, list)| format!("--{name}=\"{list}\""));
    let scalars = scalars.iter().filter_map(|(name, value)| Some(format!("--{name}={}", value.as_ref()?)));
    Ok(lists.chain(scalars).join(" "))
}

fn written(value: Option<impl ToString>) -> Option<String> {
    value.map(|value| value.to_string())
}

fn pairs(map: &BTreeMap<String, String>, sign: char) -> Result<String, UserDataError> {
    let pairs = map.iter().map(|(key, value)| {
        plain("spec.kubelet", key)?;
        // At the end, a comma or a quote follows it, and systemd takes neither for a specifier.
        plain("spec.kubelet", value.strip_suffix('%').unwrap_or(value))?;
        Ok(format!("{key}{sign}{value}"))
    });
    Ok(pairs.collect::<Result<Vec<_>, _>>()?.join(","))
}
