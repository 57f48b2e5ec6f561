"""Bottlerocket: its API refuses the whole of the user data for one setting that it lacks."""

import re
import tomllib
from typing import Any

from joiner_sandbox.nodes.user_data.cluster import (
    CannotJoin,
    Cluster,
    dns_address,
    expect,
    expect_authority,
    expect_ip_family,
)
from joiner_sandbox.nodes.user_data.kubelet_config import NodeConfig, field, start_kubelet, text_map

# The keys of `settings.kubernetes` that the stand-in knows. A real release has more.
MAPS = {
    "kube-reserved": "kubeReserved",
    "system-reserved": "systemReserved",
    "eviction-hard": "evictionHard",
    "eviction-soft": "evictionSoft",
    "eviction-soft-grace-period": "evictionSoftGracePeriod",
}
# Fewer than the kubelet itself takes.
RESOURCES = {"cpu", "memory", "ephemeral-storage"}
SIGNALS = {f"{each}.available" for each in ("memory", "nodefs", "imagefs", "pid")}
SIGNALS |= {"nodefs.inodesFree", "imagefs.inodesFree"}
PERCENTAGES = {
    "image-gc-high-threshold-percent": "imageGCHighThresholdPercent",
    "image-gc-low-threshold-percent": "imageGCLowThresholdPercent",
}
TYPES = {
    "allowed-unsafe-sysctls": list,
    "api-server": str,
    "cluster-certificate": str,
    "cluster-domain": str,
    "cluster-name": str,
    "container-log-max-files": int,
    "container-log-max-size": str,
    "cpu-cfs-quota-enforced": bool,
    "cpu-manager-policy": str,
    "event-burst": int,
    "event-qps": int,
    "eviction-max-pod-grace-period": int,
    "kube-api-burst": int,
    "kube-api-qps": int,
    "max-pods": int,
    "node-labels": dict,
    "node-taints": dict,
    "pod-pids-limit": int,
    "registry-burst": int,
    "registry-qps": int,
    "shutdown-grace-period": str,
    "shutdown-grace-period-for-critical-pods": str,
}
LOCAL_DISKS = ["apiclient", "ephemeral-storage"]


def read(text: str, cluster: Cluster) -> NodeConfig:
    try:
        settings = field(tomllib.loads(text), "settings", dict)
    except tomllib.TOMLDecodeError as error:
        raise CannotJoin(f"the user data is not TOML: {error}") from error
    given = field(settings, "kubernetes", dict)
    _check_keys(given)
    expect("cluster-name", given.get("cluster-name"), cluster.name)
    expect("api-server", given.get("api-server"), cluster.endpoint)
    expect_authority("cluster-certificate", field(given, "cluster-certificate", str), cluster)
    labels = ",".join(f"{key}={value}" for key, value in text_map(given, "node-labels").items())
    words = f"--node-labels={labels} --register-with-taints={','.join(_taints(given))}".split()
    config = start_kubelet(_kubelet_config(given, cluster), words, _binds_local_disks(settings))
    expect_ip_family("cluster-dns-ip", ":" in config.cluster_dns[0], cluster)
    return config


def _check_keys(given: dict[str, Any]) -> None:
    if unknown := given.keys() - {*MAPS, *PERCENTAGES, *TYPES, "cluster-dns-ip"}:
        raise CannotJoin(f"settings.kubernetes has the unknown setting {min(unknown)}")
    for key, kind in TYPES.items():
        field(given, key, kind)
    for key in MAPS:
        for name, value in text_map(given, key).items():
            if name not in (RESOURCES if key.endswith("reserved") else SIGNALS):
                raise CannotJoin(f"{key} has {name}, which Bottlerocket does not take")
            if re.fullmatch(r"100(\.0*)?%", value):
                raise CannotJoin(f"{key} has {value}, and Bottlerocket takes only less")
    if field(given, "eviction-max-pod-grace-period", int) < 0:
        raise CannotJoin("eviction-max-pod-grace-period is negative")


def _kubelet_config(given: dict[str, Any], cluster: Cluster) -> dict[str, Any]:
    # Without an address, Bottlerocket asks EKS for the service range.
    dns = given.get("cluster-dns-ip") or dns_address(cluster.service_cidr)
    config = {
        "clusterDNS": [dns] if isinstance(dns, str) else dns,
        "maxPods": given.get("max-pods"),
    }
    config |= {name: text_map(given, key) for key, name in MAPS.items()}
    for key in PERCENTAGES.keys() & given.keys():
        if not str(given[key]).isdecimal() or int(given[key]) > 100:
            raise CannotJoin(f"{key} is not a whole percentage")
        config[PERCENTAGES[key]] = int(given[key])
    return config


def _taints(given: dict[str, Any]) -> list[str]:
    taints = []
    for key, values in field(given, "node-taints", dict).items():
        for value in values if isinstance(values, list) else [values]:
            if not isinstance(value, str) or ":" not in value:
                raise CannotJoin(f"the taint {key} has {value!r}, which is not value:effect")
            taints.append(f"{key}={value}")
    return taints


def _binds_local_disks(settings: dict[str, Any]) -> bool:
    groups = field(settings, "bootstrap-commands", dict)
    steps = []
    for group in (field(groups, name, dict) for name in sorted(groups)):
        commands = field(group, "commands", list)
        if any(command[:1] != ["apiclient"] for command in commands):
            raise CannotJoin("a bootstrap command may only call apiclient")
        if group.get("mode") in ("always", "once"):
            steps += [command[2:3] for command in commands if command[:2] == LOCAL_DISKS]
    return steps[:2] == [["init"], ["bind"]]
