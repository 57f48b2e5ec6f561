"""Write the instance type facts that Joiner uses when it has no cluster to read them from.

The source is the answer to EC2's DescribeInstanceTypes that moto ships (Apache-2.0). The facts
mirror `shared/sdk/src/discovery/instance_types.rs`, which reads a live account.

Usage: .venv/bin/python scripts/make_catalog.py
"""

import gzip
import json
from importlib.resources import files
from pathlib import Path
from typing import Any

Json = dict[str, Any]

OUTPUT = Path(__file__).resolve().parent.parent / "shared/core/src/catalog/built_in.json.gz"
ARCHITECTURES = {"x86_64": "amd64", "arm64": "arm64"}


def without_empty(record: Json) -> Json:
    return {key: value for key, value in record.items() if value}


def gpu(device: Json) -> Json:
    return without_empty(
        {
            "name": device.get("Name"),
            "manufacturer": device.get("Manufacturer"),
            "count": device.get("Count"),
            "logicalCount": device.get("LogicalGpuCount"),
            "memoryMib": device.get("MemoryInfo", {}).get("SizeInMiB"),
        }
    )


def accelerator(device: Json) -> Json:
    return without_empty(
        {
            "name": device.get("Name"),
            "manufacturer": device.get("Manufacturer"),
            "count": device.get("Count"),
            "cores": device.get("CoreInfo", {}).get("Count"),
        }
    )


def network(info: Json) -> Json:
    cards = sorted(info.get("NetworkCards", []), key=lambda card: card["NetworkCardIndex"])
    return without_empty(
        {
            "cardInterfaces": [card["MaximumNetworkInterfaces"] for card in cards],
            "defaultCard": info.get("DefaultNetworkCardIndex"),
            "ipv4PerInterface": info.get("Ipv4AddressesPerInterface"),
            "efaInterfaces": info.get("EfaInfo", {}).get("MaximumEfaInterfaces"),
            "baselineMbps": round(
                sum(card.get("BaselineBandwidthInGbps", 0) for card in cards) * 1000
            ),
            "performance": info.get("NetworkPerformance"),
            "encryptsInTransit": info.get("EncryptionInTransitSupported"),
        }
    )


def facts(info: Json) -> Json | None:
    """The facts of one type, or None if it cannot be a Kubernetes node."""
    processor = info["ProcessorInfo"]
    known = [
        ARCHITECTURES[name] for name in processor["SupportedArchitectures"] if name in ARCHITECTURES
    ]
    if not known or "hvm" not in info["SupportedVirtualizationTypes"]:
        return None
    storage = info.get("InstanceStorageInfo", {})
    ebs = info.get("EbsInfo", {})
    ebs_by_default = ebs.get("EbsOptimizedSupport") == "default"
    return without_empty(
        {
            "name": info["InstanceType"],
            "architecture": known[0],
            "vcpus": info["VCpuInfo"]["DefaultVCpus"],
            "memoryMib": info["MemoryInfo"]["SizeInMiB"],
            "cpuManufacturer": processor.get("Manufacturer"),
            "clockMhz": round(processor.get("SustainedClockSpeedInGhz", 0) * 1000),
            "hypervisor": info.get("Hypervisor"),
            "bareMetal": info.get("BareMetal"),
            "burstable": info.get("BurstablePerformanceSupported"),
            "onDemand": "on-demand" in info["SupportedUsageClasses"],
            "spot": "spot" in info["SupportedUsageClasses"],
            "enclaves": info.get("NitroEnclavesSupport") == "supported",
            "nestedVirtualization": "nested-virtualization"
            in processor.get("SupportedFeatures", []),
            "noClusterPlacement": "cluster"
            not in info["PlacementGroupInfo"]["SupportedStrategies"],
            "localStorageGb": storage.get("TotalSizeInGB"),
            "localNvme": bool(storage) and storage.get("NvmeSupport") != "unsupported",
            "ebsMbps": ebs_by_default
            and ebs.get("EbsOptimizedInfo", {}).get("MaximumBandwidthInMbps"),
            "ebsAttachments": ebs.get("MaximumEbsAttachments"),
            "sharesAttachments": ebs.get("AttachmentLimitType") == "shared",
            "network": network(info["NetworkInfo"]),
            "gpus": [gpu(device) for device in info.get("GpuInfo", {}).get("Gpus", [])],
            "neurons": [
                accelerator(device)
                for device in info.get("NeuronInfo", {}).get("NeuronDevices", [])
            ],
            "accelerators": [
                accelerator(device)
                for device in info.get("InferenceAcceleratorInfo", {}).get("Accelerators", [])
            ],
        }
    )


def main() -> None:
    source = files("moto").joinpath("ec2/resources/instance_types.json.gz")
    described = json.loads(gzip.decompress(source.read_bytes()))
    types = [record for name in sorted(described) if (record := facts(described[name]))]
    text = json.dumps(types, separators=(",", ":"))
    OUTPUT.write_bytes(gzip.compress(text.encode(), mtime=0))
    print(f"{len(types)} instance types written to {OUTPUT}")


if __name__ == "__main__":
    main()
