//! The names of Bottlerocket's settings. It refuses the whole of the user data for one that it does not know.
//!
//! They are those of all its `aws-k8s` variants together, up to bottlerocket-settings-models 0.28.

use toml::{Table, Value};

/// Starts a comment that lets one more setting through, since Bottlerocket adds some every few months.
pub(super) const ALLOW: &str = "# joiner: allow";

const SECTIONS: &str = "\
    autoscaling aws boot bootstrap-commands bootstrap-containers cloudformation container-registry container-runtime \
    container-runtime-plugins dns host-containers image-verifier-plugins kernel kubelet-device-plugins \
    kubelet-dra-drivers kubernetes measurement metrics motd network ntp nvidia-container-runtime oci-defaults \
    oci-hooks pki updates";

const KUBERNETES: &str = "\
    allowed-unsafe-sysctls api-server authentication-mode bootstrap-token cloud-provider cluster-certificate \
    cluster-dns-ip cluster-domain cluster-name container-log-max-files container-log-max-size \
    container-log-max-workers container-log-monitor-interval container-runtime-endpoint cpu-cfs-quota-enforced \
    cpu-manager-policy cpu-manager-policy-options cpu-manager-reconcile-period credential-providers \
    device-ownership-from-security-context event-burst event-qps eviction-hard eviction-max-pod-grace-period \
    eviction-soft eviction-soft-grace-period hostname-override hostname-override-source ids-per-pod \
    image-gc-high-threshold-percent image-gc-low-threshold-percent image-maximum-gc-age image-minimum-gc-age \
    kube-api-burst kube-api-qps kube-reserved kube-reserved-memory-min log-level max-parallel-image-pulls max-pods \
    memory-manager-policy memory-manager-reserved-memory memory-reservation-policy memory-swap-behavior \
    memory-throttling-factor merge-default-eviction-settings node-ip node-labels node-taints \
    pod-infra-container-image pod-pids-limit provider-id registry-burst registry-qps reserved-cpus seccomp-default \
    server-certificate server-key server-tls-bootstrap shutdown-grace-period shutdown-grace-period-for-critical-pods \
    single-process-oom-kill standalone-mode static-pods static-pods-enabled system-reserved topology-manager-policy \
    topology-manager-policy-options topology-manager-scope";

/// The full name of the first section, or key of the section `kubernetes`, that is neither known nor allowed.
pub(super) fn first_unknown(settings: &Table, user_data: &str) -> Option<String> {
    let kubernetes = settings.get("kubernetes").and_then(Value::as_table).into_iter().flat_map(Table::keys);
    let sections = settings.keys().map(|key| ("settings", key, SECTIONS));
    let allowed = || user_data.lines().filter_map(|line| line.trim_start().strip_prefix(ALLOW)).map(str::trim);
    sections
        .chain(kubernetes.map(|key| ("settings.kubernetes", key, KUBERNETES)))
        .filter(|(_, key, known)| !known.split(' ').any(|name| name == key.as_str()))
        .map(|(table, key, _)| format!("{table}.{key}"))
        .find(|name| !allowed().any(|allowed| allowed == name.as_str()))
}
