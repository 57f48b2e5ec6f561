"""The account's vCPU quotas: what they refuse, and how Service Quotas lists them."""

from __future__ import annotations

import re

from moto.ec2.models.instance_types import INSTANCE_TYPES

from .config import ACCOUNT, REGION
from .instances import Instances
from .listing import json_page
from .reservations import Reservations
from .wire import AwsError, Document, Request

_UNSET = 100_000
# AWS may end a page early, so even the largest MaxResults needs the token.
_PER_PAGE = 10
_STANDARD = "Standard (A, C, D, H, I, M, R, T, Z)"
_VCPU_QUOTAS = {
    ("on-demand", "DL"): ("L-6E869C2A", "Running On-Demand DL instances"),
    ("on-demand", "F"): ("L-74FC7D96", "Running On-Demand F instances"),
    ("on-demand", "G"): ("L-DB2E81BA", "Running On-Demand G and VT instances"),
    ("on-demand", "HPC"): ("L-F7808C92", "Running On-Demand HPC instances"),
    ("on-demand", "HighMem"): ("L-43DA4232", "Running On-Demand High Memory instances"),
    ("on-demand", "Inf"): ("L-1945791B", "Running On-Demand Inf instances"),
    ("on-demand", "P"): ("L-417A185B", "Running On-Demand P instances"),
    ("on-demand", "Standard"): ("L-1216C47A", f"Running On-Demand {_STANDARD} instances"),
    ("on-demand", "Trn"): ("L-2C3B7624", "Running On-Demand Trn instances"),
    ("on-demand", "X"): ("L-7295265B", "Running On-Demand X instances"),
    ("spot", "DL"): ("L-85EED4F7", "All DL Spot Instance Requests"),
    ("spot", "F"): ("L-88CF9481", "All F Spot Instance Requests"),
    ("spot", "G"): ("L-3819A6DF", "All G and VT Spot Instance Requests"),
    ("spot", "Inf"): ("L-B5D1601B", "All Inf Spot Instance Requests"),
    ("spot", "P"): ("L-7212CCBC", "All P4, P3 and P2 Spot Instance Requests"),
    ("spot", "P5"): ("L-C4BD4855", "All P5 Spot Instance Requests"),
    ("spot", "Standard"): ("L-34B43A08", f"All {_STANDARD} Spot Instance Requests"),
    ("spot", "Trn"): ("L-6B0D517C", "All Trn Spot Instance Requests"),
    ("spot", "X"): ("L-E3A00192", "All X Spot Instance Requests"),
}
_OTHER_QUOTAS = (
    ("L-0E3CBAB9", "Public AMIs", 5),
    ("L-7029FAB6", "Virtual private gateways per region", 5),
    ("L-A1B5A36F", "Peering attachments per transit gateway", 50),
    ("L-03F01FD8", "Running Dedicated c5a Hosts", 2),
    ("L-5136197D", "Running Dedicated p5 Hosts", 0),
    ("L-DA6814F2", "Concurrent P5 Capacity Blocks per account", 0),
)
# By the letters that begin a type's name. The rest are Standard.
_GROUPS = {"dl": "DL", "f": "F", "g": "G", "gr": "G", "vt": "G", "hpc": "HPC", "u": "HighMem"}
_GROUPS |= {"inf": "Inf", "p": "P", "trn": "Trn", "x": "X"}


class Quotas:
    def __init__(self, instances: Instances, reservations: Reservations) -> None:
        self.vcpus: dict[tuple[str, str], int] = {}
        """By market and group."""
        self._instances = instances
        self._reservations = reservations

    def set(self, market: str, group: str, vcpus: int) -> None:
        if (market, group) not in _VCPU_QUOTAS:
            raise ValueError(f"the quotas are {list(_VCPU_QUOTAS)}")
        self.vcpus[market, group] = vcpus

    def admit(self, instance_type: str, market: str) -> None:
        """For one more instance outside any reservation."""
        quota = _quota_of(instance_type, market)
        limit = self.vcpus.get(quota)
        if limit is None or self._used(quota) + _vcpus(instance_type) <= limit:
            return
        if market == "spot":
            raise AwsError("MaxSpotInstanceCountExceeded", "Max spot instance count exceeded")
        raise AwsError(
            "VcpuLimitExceeded",
            f"You have requested more vCPU capacity than your current vCPU limit of {limit} "
            "allows for the instance bucket that the specified instance type belongs to.",
        )

    def list_quotas(self, request: Request) -> Document:
        spoken = (request.headers.get(name) for name in ("content-type", "x-amz-target"))
        expected = "application/x-amz-json-1.1", "ServiceQuotasV20190624.ListServiceQuotas"
        if tuple(spoken) != expected:
            raise AwsError("UnknownOperationException", f"The call needs {expected}.", 404)
        given = request.parameters
        if given.get("ServiceCode") != "ec2":
            raise AwsError("NoSuchResourceException", "The sandbox has only the quotas of ec2.")
        rows = [_row(*each) for each in _OTHER_QUOTAS]
        for quota, (code, name) in _VCPU_QUOTAS.items():
            rows.append(_row(code, name, self.vcpus.get(quota, _UNSET)) | _usage_metric(*quota))
        rows = [row for row in rows if given.get("QuotaCode") in (None, row["QuotaCode"])]
        rows.sort(key=lambda row: row["QuotaCode"])
        size = given.get("MaxResults", _PER_PAGE)
        if not 1 <= size <= 100:
            raise AwsError("IllegalArgumentException", "MaxResults is from 1 to 100.")
        found, token = json_page(
            rows, min(size, _PER_PAGE), given.get("NextToken"), "InvalidPaginationTokenException"
        )
        return {"Quotas": found} | ({"NextToken": token} if token else {})

    def _used(self, quota: tuple[str, str]) -> int:
        """A reservation counts in full, used or not, and its instances do not count again."""
        held = [
            (each.instance_type, "on-demand", each.count)
            for each in self._reservations.by_id.values()
            if each.state == "active" and each.kind == "default"
        ]
        held += [
            (each.instance_type, each.market, 1)
            for each in self._instances.by_id.values()
            if each.state in ("pending", "running")
            and not (each.reservation and each.reservation.state == "active")
        ]
        return sum(_vcpus(name) * n for name, market, n in held if _quota_of(name, market) == quota)


def _quota_of(instance_type: str, market: str) -> tuple[str, str]:
    if market == "spot" and instance_type.startswith("p5"):
        return market, "P5"
    return market, _GROUPS.get(re.split("[^a-z]", instance_type)[0], "Standard")


def _vcpus(instance_type: str) -> int:
    return int(INSTANCE_TYPES[instance_type]["VCpuInfo"]["DefaultVCpus"])


def _row(code: str, name: str, value: int) -> Document:
    return {
        "ServiceCode": "ec2",
        "ServiceName": "Amazon Elastic Compute Cloud (Amazon EC2)",
        "QuotaArn": f"arn:aws:servicequotas:{REGION}:{ACCOUNT}:ec2/{code}",
        "QuotaCode": code,
        "QuotaName": name,
        "Value": float(value),
        "Unit": "None",
        "Adjustable": True,
        "GlobalQuota": False,
        "QuotaAppliedAtLevel": "ACCOUNT",
    }


def _usage_metric(market: str, group: str) -> Document:
    kind = f"{group}/{'Spot' if market == 'spot' else 'OnDemand'}"
    dimensions = {"Class": kind, "Resource": "vCPU", "Service": "EC2", "Type": "Resource"}
    return {
        "UsageMetric": {
            "MetricNamespace": "AWS/Usage",
            "MetricName": "ResourceCount",
            "MetricDimensions": dimensions,
            "MetricStatisticRecommendation": "Maximum",
        }
    }
