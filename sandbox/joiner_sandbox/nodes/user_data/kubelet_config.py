"""The kubelet's own reading of its configuration and flags, which every image ends in."""

import ipaddress
import re
from dataclasses import dataclass
from typing import Any

from joiner_sandbox.nodes.user_data.cluster import CannotJoin

TAINT_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
# The only labels in Kubernetes' own domains that a kubelet may give its node.
SELF_LABEL = re.compile(
    r"(.+\.)?(kubelet|node)\.kubernetes\.io/.+"
    r"|kubernetes\.io/(hostname|os|arch)"
    r"|beta\.kubernetes\.io/(os|arch|instance-type)"
    r"|(topology|failure-domain\.beta)\.kubernetes\.io/(zone|region)"
)
KUBERNETES_LABEL = re.compile(r"(.+\.)?(kubernetes|k8s)\.io/.*")
RESERVABLE = re.compile(r"cpu|memory|ephemeral-storage|pid")
SIGNAL = re.compile(
    r"(memory|allocatableMemory|pid)\.available|(node|image|container)fs\.(available|inodesFree)"
)

NUMBER_FLAGS = {
    "max-pods": "maxPods",
    "pods-per-core": "podsPerCore",
    "eviction-max-pod-grace-period": "evictionMaxPodGracePeriod",
    "image-gc-high-threshold": "imageGCHighThresholdPercent",
    "image-gc-low-threshold": "imageGCLowThresholdPercent",
}
MAP_FLAGS = {
    "kube-reserved": ("kubeReserved", "="),
    "system-reserved": ("systemReserved", "="),
    "eviction-hard": ("evictionHard", "<"),
    "eviction-soft": ("evictionSoft", "<"),
    "eviction-soft-grace-period": ("evictionSoftGracePeriod", "="),
}
# Real flags that change nothing here. A real kubelet has more.
IDLE_FLAGS = {"v", "cpu-cfs-quota", "cpu-manager-policy", "feature-gates", "registry-qps"}


@dataclass(frozen=True)
class NodeConfig:
    labels: dict[str, str]
    taints: list[dict[str, str]]
    cluster_dns: list[str]
    max_pods: int | None
    pods_per_core: int
    kube_reserved: dict[str, str]
    system_reserved: dict[str, str]
    eviction_hard: dict[str, str]
    reserved_cpus: set[int]
    reports_storage: bool
    flags: set[str]
    """The names of those on the command line."""
    uses_instance_store: bool


def start_kubelet(
    config: dict[str, Any], words: list[str], uses_instance_store: bool = False
) -> NodeConfig:
    """From a KubeletConfiguration, and the command line that overrides it."""
    flags = _flags(words)
    labels = dict(_label(each) for each in flags.pop("node-labels", []))
    config = config | dict(_setting(name, values) for name, values in flags.items())
    soft = _thresholds(config, "evictionSoft")
    if lacking := soft.keys() - _keyed(config, "evictionSoftGracePeriod", SIGNAL).keys():
        raise CannotJoin(f"the soft threshold {min(lacking)} has no grace period")
    high = field(config, "imageGCHighThresholdPercent", int) or 85
    if config.get("imageGCLowThresholdPercent", 80) >= high:
        raise CannotJoin("imageGCLowThresholdPercent is not below the high threshold")
    return NodeConfig(
        labels=labels,
        taints=[_taint(each) for each in field(config, "registerWithTaints", list)],
        cluster_dns=[_address(each) for each in field(config, "clusterDNS", list)],
        max_pods=field(config, "maxPods", int) or None,
        pods_per_core=field(config, "podsPerCore", int),
        kube_reserved=_keyed(config, "kubeReserved", RESERVABLE),
        system_reserved=_keyed(config, "systemReserved", RESERVABLE),
        eviction_hard=_thresholds(config, "evictionHard"),
        reserved_cpus=_reserved_cpus(config),
        reports_storage=config.get("localStorageCapacityIsolation") is not False,
        flags=set(flags),
        uses_instance_store=uses_instance_store,
    )


def field(parent: dict[str, Any], name: str, kind: type) -> Any:
    """A missing field is its type's zero value, as in Go."""
    value = parent.get(name)
    if value is not None and type(value) is not kind:
        raise CannotJoin(f"{name} must be of type {kind.__name__}, and is {value!r}")
    return kind() if value is None else value


def text_map(parent: dict[str, Any], name: str) -> dict[str, str]:
    values = field(parent, name, dict)
    return {key: field(values, key, str) for key in values}


def _keyed(config: dict[str, Any], name: str, keys: re.Pattern[str]) -> dict[str, str]:
    values = text_map(config, name)
    if unknown := [key for key in values if not keys.fullmatch(key)]:
        raise CannotJoin(f"{name} has the unknown key {unknown[0]!r}")
    return values


def _thresholds(config: dict[str, Any], name: str) -> dict[str, str]:
    values = _keyed(config, name, SIGNAL)
    if zero := [key for key, value in values.items() if re.fullmatch(r"[0.]+[A-Za-z]*", value)]:
        raise CannotJoin(f"the threshold {zero[0]} must be positive, or else 0%")
    return values


def _reserved_cpus(config: dict[str, Any]) -> set[int]:
    if not (listed := field(config, "reservedSystemCPUs", str)):
        return set()
    if config.get("kubeReservedCgroup") or config.get("systemReservedCgroup"):
        raise CannotJoin("reservedSystemCPUs cannot go with a cgroup for either reservation")
    if not re.fullmatch(r"\d+(-\d+)?(,\d+(-\d+)?)*", listed):
        raise CannotJoin(f"reservedSystemCPUs is {listed!r}, which is no list of CPUs")
    ranges = (each.split("-") for each in listed.split(","))
    return {cpu for ends in ranges for cpu in range(int(ends[0]), int(ends[-1]) + 1)}


def _flags(words: list[str]) -> dict[str, list[str]]:
    """Each flag's comma-separated values."""
    values: dict[str, list[str]] = {}
    rest = iter(words)
    for word in rest:
        if not word.startswith("--"):
            raise CannotJoin(f"the kubelet takes {word!r} for a command, not a --flag=value")
        name, has_value, value = word[2:].partition("=")
        # A switch is the only kind of flag that leaves the next word alone.
        if not has_value and name != "cpu-cfs-quota":
            value = next(rest, "")
        # The other lists add up when a flag is repeated.
        if name == "register-with-taints":
            values.pop(name, None)
        values.setdefault(name, []).extend(filter(None, value.split(",")))
    return values


def _setting(flag: str, values: list[str]) -> tuple[str, Any]:
    if flag in MAP_FLAGS:
        name, sign = MAP_FLAGS[flag]
        return name, dict(_pair(flag, each, sign) for each in values)
    if flag in NUMBER_FLAGS:
        if not values or not re.fullmatch(r"-?\d+", values[-1]):
            raise CannotJoin(f"--{flag} takes a whole number")
        return NUMBER_FLAGS[flag], int(values[-1])
    if flag == "register-with-taints":
        return "registerWithTaints", [_taint_flag(each) for each in values]
    if flag == "cluster-dns":
        return "clusterDNS", values
    if flag not in IDLE_FLAGS:
        raise CannotJoin(f"the stand-in kubelet does not know the flag --{flag}")
    return flag, values


def _pair(flag: str, text: str, sign: str) -> tuple[str, str]:
    key, found, value = text.partition(sign)
    if not found:
        raise CannotJoin(f"--{flag} has {text!r}, which is not key{sign}value")
    return key, value


def _label(pair: str) -> tuple[str, str]:
    key, value = _pair("node-labels", pair, "=")
    if KUBERNETES_LABEL.fullmatch(key) and not SELF_LABEL.fullmatch(key):
        raise CannotJoin(f"a kubelet may not set the label {key}")
    return key, value


def _taint_flag(text: str) -> dict[str, str]:
    pair, _, effect = text.rpartition(":")
    key, _, value = pair.partition("=")
    return {"key": key, "value": value, "effect": effect}


def _taint(taint: Any) -> dict[str, str]:
    if not isinstance(taint, dict) or taint.get("effect") not in TAINT_EFFECTS:
        raise CannotJoin(f"the taint {taint!r} has no valid effect")
    if taint.get("timeAdded"):
        raise CannotJoin(f"the taint {taint!r} has timeAdded, which a kubelet refuses")
    return {name: field(taint, name, str) for name in ("key", "value", "effect")}


def _address(text: Any) -> str:
    try:
        return str(ipaddress.ip_address(str(text)))
    except ValueError as error:
        raise CannotJoin(f"the DNS address {text!r} is not an IP address") from error
