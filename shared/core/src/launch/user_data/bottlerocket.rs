//! Bottlerocket: the user's TOML, with Joiner's values over it.

use std::collections::BTreeMap;

use toml::{Table, Value, toml};

use super::{Bootstrap, UserDataError, bottlerocket_keys};
use crate::api::Kubelet;

/// Settings that map text to text. A key with a dot in it becomes a table unless it is quoted.
const TEXT_MAPS: [&str; 6] =
    ["node-labels", "kube-reserved", "system-reserved", "eviction-hard", "eviction-soft", "eviction-soft-grace-period"];
/// Commands run in order of name. Karpenter gives this one the same.
const INSTANCE_STORE_COMMAND: &str = "000-mount-instance-storage";
/// From this release on, Bottlerocket knows which folders belong on local disks. Every release takes a list.
const FIRST_WITH_DEFAULT_FOLDERS: (u32, u32) = (1, 46);

pub(crate) fn render(bootstrap: &Bootstrap, own: &str) -> Result<String, UserDataError> {
    let mut document: Table = own.parse().map_err(|error| unreadable(own, &error))?;
    let settings = table_in(&mut document, "settings")?;
    if let Some(name) = bottlerocket_keys::first_unknown(settings, own) {
        return Err(UserDataError::UnknownSetting { name });
    }
    let kubernetes = table_in(settings, "kubernetes")?;
    check_text_maps(kubernetes)?;
    join_cluster(kubernetes, bootstrap)?;
    configure_kubelet(kubernetes, &bootstrap.kubelet()?);
    if bootstrap.uses_instance_store() {
        let command = instance_store_command(bootstrap.class.alias().map(|(_, release)| release));
        table_in(settings, "bootstrap-commands")?.insert(INSTANCE_STORE_COMMAND.into(), command.into());
    }
    toml::to_string(&document).map_err(|error| UserDataError::Toml(error.to_string()))
}

/// Names the line without quoting it, since user data may contain a registry's password.
fn unreadable(own: &str, error: &toml::de::Error) -> UserDataError {
    let before = error.span().and_then(|span| own.get(..span.start));
    let place = before.map(|before| format!("line {}: ", before.matches('\n').count() + 1));
    UserDataError::Toml(place.unwrap_or_default() + error.message())
}

fn table_in<'a>(parent: &'a mut Table, key: &str) -> Result<&'a mut Table, UserDataError> {
    let value = parent.entry(key).or_insert_with(|| Table::new().into());
    value.as_table_mut().ok_or_else(|| UserDataError::Toml(format!("{key} must be a table")))
}

fn check_text_maps(kubernetes: &Table) -> Result<(), UserDataError> {
    let is_text_map = |value: &Value| value.as_table().is_some_and(|table| table.values().all(Value::is_str));
    match TEXT_MAPS.into_iter().find(|name| kubernetes.get(*name).is_some_and(|value| !is_text_map(value))) {
        Some(name) => Err(UserDataError::Toml(format!(
            "settings.kubernetes.{name} must be a table of strings, and a key with a dot needs quotes"
        ))),
        None => Ok(()),
    }
}

fn join_cluster(kubernetes: &mut Table, bootstrap: &Bootstrap) -> Result<(), UserDataError> {
    let mut taints: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for taint in bootstrap.taints {
        let value = taint.value.as_deref().unwrap_or_default();
        taints.entry(taint.key.clone()).or_default().push(format!("{value}:{}", taint.effect));
    }
    let cluster = bootstrap.cluster;
    let joining: [(_, Value); 5] = [
        ("cluster-name", cluster.name.as_str().into()),
        ("api-server", cluster.endpoint.as_str().into()),
        ("cluster-certificate", cluster.certificate_authority.as_str().into()),
        ("max-pods", bootstrap.max_pods.into()),
        ("node-taints", taints.into()),
    ];
    kubernetes.extend(joining.map(|(key, value)| (key.to_owned(), value)));
    // Its address family also decides that of the node's own address.
    if let Some(dns) = bootstrap.default_dns() {
        kubernetes.entry("cluster-dns-ip").or_insert(dns.into());
    }
    let labels = bootstrap.labels.iter().map(|(key, value)| (key.clone(), value.as_str().into()));
    table_in(kubernetes, "node-labels")?.extend(labels);
    Ok(())
}

/// Bottlerocket has no setting for `podsPerCore`.
fn configure_kubelet(kubernetes: &mut Table, kubelet: &Kubelet) {
    let map = |map: &BTreeMap<String, String>| (!map.is_empty()).then(|| Value::from(map.clone()));
    // Every release takes these as text, and only later ones as numbers.
    let percent = |percent: Option<u32>| percent.map(|percent| Value::from(percent.to_string()));
    let dns = match kubelet.cluster_dns.as_slice() {
        [] => None,
        [only] => Some(Value::from(only.as_str())),
        several => Some(Value::from(several.to_vec())),
    };
    let settings = [
        ("cluster-dns-ip", dns),
        ("system-reserved", map(&kubelet.system_reserved)),
        ("kube-reserved", map(&kubelet.kube_reserved)),
        ("eviction-hard", map(&kubelet.eviction_hard)),
        ("eviction-soft", map(&kubelet.eviction_soft)),
        ("eviction-soft-grace-period", map(&kubelet.eviction_soft_grace_period)),
        ("eviction-max-pod-grace-period", kubelet.eviction_max_pod_grace_period.map(Value::from)),
        ("image-gc-high-threshold-percent", percent(kubelet.image_gc_high_threshold_percent)),
        ("image-gc-low-threshold-percent", percent(kubelet.image_gc_low_threshold_percent)),
        ("cpu-cfs-quota-enforced", kubelet.cpu_cfs_quota.map(Value::from)),
    ];
    kubernetes.extend(settings.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))));
}

fn instance_store_command(release: Option<&str>) -> Table {
    let mut bind = vec!["apiclient", "ephemeral-storage", "bind"];
    if !release.is_some_and(knows_its_folders) {
        bind.extend(["--dirs", "/var/lib/containerd", "/var/lib/kubelet", "/var/log/pods"]);
    }
    toml! {
        commands = [["apiclient", "ephemeral-storage", "init"], bind]
        mode = "always"
        essential = true
    }
}

fn knows_its_folders(release: &str) -> bool {
    let mut numbers = release.trim_start_matches('v').split('.').map(|number| number.parse::<u32>().ok());
    let version = numbers.next().flatten().zip(numbers.next().flatten());
    release == "latest" || version.is_some_and(|version| version >= FIRST_WITH_DEFAULT_FOLDERS)
}
