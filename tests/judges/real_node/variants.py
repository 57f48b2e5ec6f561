"""The AL2023 classes that a real kubelet is started from. None has more than two processors."""

from typing import Any

from judges.user_data.variant import Variant, node_config
from judges.user_data.variants import EVERY_COMMON_SETTING, LABELS, STARTUP_TAINTS, TAINTS

DISK = {"deviceName": "/dev/xvda", "ebs": {"volumeSize": "137Gi"}}


def _settings(**kubelet: Any) -> Variant:
    return Variant({"kubelet": kubelet})


def _flags(*flags: str) -> Variant:
    return Variant({"userData": node_config(kubelet={"flags": flags})})


VALID = {
    "plain": Variant(),
    "one-processor": Variant(instance_type="m7a.medium"),
    "small": Variant({"blockDeviceMappings": [DISK]}, "t3.micro"),
    "common-settings": Variant(
        {"kubelet": EVERY_COMMON_SETTING},
        labels=LABELS,
        taints=TAINTS,
        startup_taints=STARTUP_TAINTS,
    ),
    "more-pods": _settings(maxPods=110),
    "pods-per-core": _settings(podsPerCore=4),
    "one-reservation": _settings(kubeReserved={"memory": "1Gi"}),
    "one-threshold": _settings(evictionHard={"imagefs.available": "15%"}),
    "percentages": _settings(evictionHard={"memory.available": "7.5%", "nodefs.available": "15%"}),
    "no-thresholds": _settings(evictionHard={"memory.available": "0%", "nodefs.available": "100%"}),
    "no-storage": _settings(localStorageCapacityIsolation=False),
    "reserved-cpus": _settings(
        reservedSystemCPUs="0", kubeReservedCgroup="", systemReservedCgroup=""
    ),
    "own-config": Variant(
        {
            "kubelet": {"systemReserved": {"cpu": "100m"}},
            "userData": node_config(
                kubelet={"config": {"maxPods": 5, "systemReserved": {"cpu": "1", "memory": "1G"}}}
            ),
        }
    ),
    "flags-that-add": _flags("--max-pods=17", "--system-reserved memory=300Mi", "--v=3"),
    "flags-that-replace": _flags(
        "--kube-reserved=cpu=250m", "--eviction-hard=memory.available<1Gi"
    ),
}

# Joiner must refuse each of these, or else launch a node that is as good as the others.
SLIPS = {
    "zero-threshold": _settings(evictionHard={"memory.available": "0"}),
    "zero-soft-threshold": _settings(
        evictionSoft={"memory.available": "0Mi"}, evictionSoftGracePeriod={"memory.available": "1m"}
    ),
    "whole-threshold": _settings(evictionHard={"nodefs.available": "100.0%"}),
    "reserved-cpus-alone": _settings(reservedSystemCPUs="0"),
    "own-taints-flag": _flags(*(f"--register-with-taints={key}:PreferNoSchedule" for key in "ab")),
}
