"""What a node reports as its capacity and allocatable.

Worked out from the hardware and the user data alone, so that it checks Joiner's own estimate.
"""

import re
from ctypes import c_float
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from joiner_sandbox.aws.client import Instance
from joiner_sandbox.nodes.systems import System
from joiner_sandbox.nodes.user_data import CannotJoin, NodeConfig

MIB = 1024**2
GIB = 1024**3
UNITS = {"": Decimal(1), "m": Decimal("0.001")}
UNITS |= {unit: Decimal(1000**power) for power, unit in enumerate("kMGTPE", 1)}
UNITS |= {f"{unit}i": Decimal(1024**power) for power, unit in enumerate("KMGTPE", 1)}

# A model of what firmware and the kernel keep. Real losses vary with the type and the image.
MEMORY_LOSS = 0.04
LEAST_MEMORY_LOSS_MIB = 110
ARM_MEMORY_LOSS_MIB = 64
FILE_SYSTEM_LOSS = 76 * MIB
KUBELET_MAX_PODS = 110
WINDOWS_ADDRESSES = "vpc.amazonaws.com/PrivateIPv4Address"
# Amazon Linux has a table of pod limits, in which other types have only their first network card.
COUNTED_ON_EVERY_CARD = {"i7ie.48xlarge", "i7ie.metal-48xl", "i8ge.48xlarge", "i8ge.metal-48xl"}
SIGNALS = {"memory": "memory.available", "ephemeral-storage": "nodefs.available"}
THRESHOLDS = {"memory.available": "100Mi", "nodefs.available": "10%"}

Amounts = dict[str, Decimal]


@dataclass(frozen=True)
class Hardware:
    eni_pods: int
    instance_store_bytes: int
    spare_addresses: int = 0
    """On each network interface."""

    @classmethod
    def described_by(cls, description: dict[str, Any]) -> "Hardware":
        """From an entry of `DescribeInstanceTypes`."""
        network = description["NetworkInfo"]
        card = network["NetworkCards"][network.get("DefaultNetworkCardIndex", 0)]
        counted = network if description["InstanceType"] in COUNTED_ON_EVERY_CARD else card
        addresses = network["Ipv4AddressesPerInterface"] - 1
        disks = description.get("InstanceStorageInfo", {}).get("TotalSizeInGB", 0)
        return cls(counted["MaximumNetworkInterfaces"] * addresses + 2, disks * 1000**3, addresses)


def node_resources(
    instance: Instance,
    hardware: Hardware,
    system: System,
    config: NodeConfig,
    memory_mib: int | None,
) -> dict[str, dict[str, str]]:
    """The `capacity` and `allocatable` of a node's status."""
    local_disks = hardware.instance_store_bytes if config.uses_instance_store else 0
    volume = instance.volumes.get(system.data_device, system.data_gib) * GIB
    machine = {
        "cpu": Decimal(instance.vcpus),
        "memory": Decimal((memory_mib or _usable_memory_mib(instance)) * MIB),
        "ephemeral-storage": Decimal((local_disks or volume) - FILE_SYSTEM_LOSS),
    }
    capacity, allocatable = kubelet_report(machine, hardware, system, config)
    # The VPC resource controller's part.
    addresses = {WINDOWS_ADDRESSES: str(hardware.spare_addresses)} if system.os == "windows" else {}
    return {
        "capacity": _written(capacity) | addresses,
        "allocatable": _written(allocatable) | addresses,
    }


def kubelet_report(
    machine: Amounts, hardware: Hardware, system: System, config: NodeConfig
) -> tuple[Amounts, Amounts]:
    """The capacity and allocatable, for the CPU, memory and storage that the kubelet finds."""
    cores = int(machine["cpu"])
    pods = config.max_pods or (KUBELET_MAX_PODS if system.os == "windows" else hardware.eni_pods)
    if config.pods_per_core > 0:
        pods = min(pods, config.pods_per_core * cores)
    capacity = machine | {"pods": Decimal(pods)}
    if not config.reports_storage:
        capacity.pop("ephemeral-storage", None)
    reserved_for = pods if system.reserves_by_max_pods else hardware.eni_pods
    defaults = {
        "cpu": f"{_reserved_millicores(cores)}m",
        "memory": f"{255 + 11 * reserved_for}Mi",
        "ephemeral-storage": "1Gi",
    }
    # A flag replaces the image's whole map, where a file replaces only the keys that it has.
    kube_reserved = ({} if "kube-reserved" in config.flags else defaults) | config.kube_reserved
    thresholds = ({} if "eviction-hard" in config.flags else THRESHOLDS) | config.eviction_hard
    system_reserved = config.system_reserved
    if config.reserved_cpus:
        if max(config.reserved_cpus) >= cores:
            raise CannotJoin("the kubelet would reserve a CPU that the node lacks")
        kube_reserved["cpu"] = "0"
        system_reserved = system_reserved | {"cpu": str(len(config.reserved_cpus))}
    allocatable = {}
    for name, total in capacity.items():
        reserved = (part.get(name, "0") for part in (kube_reserved, system_reserved))
        threshold = thresholds.get(SIGNALS.get(name, ""), "0")
        left = total - sum(map(quantity, reserved)) - _threshold(threshold, total)
        if left < 0:
            raise CannotJoin(f"the kubelet would reserve more {name} than the node has")
        allocatable[name] = left
    return capacity, allocatable


def quantity(text: str) -> Decimal:
    found = re.fullmatch(r"(\d+\.?\d*(?:[eE]\d{1,2})?|\.\d+)([A-Za-z]*)", text)
    if not found or found[2] not in UNITS:
        raise CannotJoin(f"{text!r} is not a quantity")
    return Decimal(found[1]) * UNITS[found[2]]


def _threshold(text: str, total: Decimal) -> Decimal:
    if not text.endswith("%"):
        return quantity(text)
    # The kubelet reads this very text as no threshold.
    if text == "100%":
        return Decimal(0)
    share = _single_precision(_single_precision(float(quantity(text[:-1]))) / 100)
    return Decimal(int(float(total) * share))


def _single_precision(number: float) -> float:
    return c_float(number).value


def _usable_memory_mib(instance: Instance) -> int:
    loss = max(round(instance.memory_mib * MEMORY_LOSS), LEAST_MEMORY_LOSS_MIB)
    return instance.memory_mib - loss - ARM_MEMORY_LOSS_MIB * (instance.architecture == "arm64")


def _reserved_millicores(cores: int) -> int:
    return int(sum((60, 10, 5, 5)[:cores]) + 2.5 * max(cores - 4, 0))


def _written(amounts: Amounts) -> dict[str, str]:
    written = {name: str(int(amount)) for name, amount in amounts.items()}
    written["cpu"] = f"{int(amounts['cpu'] * 1000)}m"
    if amounts["memory"] % 1024 == 0:
        written["memory"] = f"{amounts['memory'] // 1024}Ki"
    return written
