"""What is for sale, where, and at what price."""

from __future__ import annotations

import csv
import json
import math
import re
import time
import zlib
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from moto.ec2.models.instance_types import INSTANCE_TYPE_OFFERINGS, INSTANCE_TYPES, InstanceType

from .config import REGION, ZONE_IDS, ZONES
from .listing import page, select
from .wire import AwsError, Document

Pool = tuple[str, str, str]
"""Instance type, zone and capacity type."""

_GPU_RESOURCES = {"NVIDIA": "nvidia.com/gpu", "AMD": "amd.com/gpu", "Habana": "habana.ai/gaudi"}


class Market:
    def __init__(self, prices_csv: str | None, zones: Sequence[str] = ZONES) -> None:
        self._zones = zones
        self.prices = _read_prices(Path(prices_csv), zones) if prices_csv else _estimates(zones)
        if not any(capacity_type == "spot" for _, _, capacity_type in self.prices):
            self.prices |= _spot_prices(self.prices)
        self.offerings = sorted({(name, zone) for name, zone, _ in self.prices})
        self.sold_out: dict[Pool, str] = {}
        """Globs, each with the error code that it gives."""
        self._priced_at = time.time() - 3600

    def shortage(self, pool: Pool) -> str | None:
        codes = (
            code for globs, code in self.sold_out.items() if all(map(fnmatchcase, pool, globs))
        )
        return next(codes, None)

    def describe_instance_types(self, parameters: Document) -> Document:
        names = parameters.get("InstanceTypes") or list(INSTANCE_TYPES)
        if unknown := [name for name in names if name not in INSTANCE_TYPES]:
            raise AwsError("InvalidInstanceType", f"These instance types do not exist: {unknown}")
        fields = {
            name: lambda each, name=name: InstanceType(each).get_filter_value(name)
            for name in InstanceType._filter_attributes
        }
        found, token = page(select(names, parameters, fields), parameters, 100)
        return {"InstanceTypes": [INSTANCE_TYPES[name] for name in found], "NextToken": token}

    def describe_offerings(self, parameters: Document) -> Document:
        kind = parameters.get("LocationType", "region")
        locations = {
            "region": dict.fromkeys(self._zones, REGION),
            "availability-zone": {zone: zone for zone in self._zones},
            "availability-zone-id": ZONE_IDS,
        }.get(kind)
        if locations is None:
            raise AwsError("InvalidParameterValue", f"The location type '{kind}' is invalid.")
        offerings = dict.fromkeys((name, locations[zone]) for name, zone in self.offerings)
        kept = select(
            offerings, parameters, {"instance-type": lambda o: o[0], "location": lambda o: o[1]}
        )
        found, token = page(kept, parameters, 1000)
        rows = [{"InstanceType": name, "LocationType": kind, "Location": at} for name, at in found]
        return {"InstanceTypeOfferings": rows, "NextToken": token}

    def describe_spot_prices(self, parameters: Document) -> Document:
        # Windows is listed too, so that a caller which does not say what it runs overpays.
        products = {"Linux/UNIX": 1, "Windows": 2}
        names = set(parameters.get("InstanceTypes") or INSTANCE_TYPES)
        rows = [
            {
                "InstanceType": name,
                "AvailabilityZone": zone,
                "AvailabilityZoneId": ZONE_IDS[zone],
                "ProductDescription": product,
                "SpotPrice": f"{price * factor:.6f}",
                "Timestamp": self._priced_at,
            }
            for product, factor in products.items()
            if product in (parameters.get("ProductDescriptions") or products)
            for (name, zone, capacity_type), price in self.prices.items()
            if capacity_type == "spot"
            and name in names
            and parameters.get("AvailabilityZone", zone) == zone
        ]
        kept = select(
            rows,
            parameters,
            {
                "instance-type": lambda row: row["InstanceType"],
                "availability-zone": lambda row: row["AvailabilityZone"],
                "product-description": lambda row: row["ProductDescription"],
            },
        )
        found, token = page(kept, parameters, 1000, smallest=1)
        # Unlike other listings, this one ends with an empty token.
        return {"SpotPriceHistory": found, "NextToken": token or ""}

    def get_products(self, parameters: Document) -> Document:
        if parameters.get("ServiceCode") != "AmazonEC2":
            raise AwsError("NotFoundException", "The sandbox prices only AmazonEC2.")
        kept = self._products
        for each in parameters.get("Filters", []):
            if each.get("Type") != "TERM_MATCH":
                raise AwsError("InvalidParameterException", "The sandbox knows only TERM_MATCH.")
            field, value = each.get("Field", "").lower(), each.get("Value", "").lower()
            kept = [product for product in kept if product[0].get(field) == value]
        found, token = page(kept, parameters, 100, smallest=1)
        result = {"FormatVersion": "aws_v1", "PriceList": [text for _, text in found]}
        return {**result, "NextToken": token} if token else result

    @cached_property
    def _products(self) -> list[tuple[dict[str, str], str]]:
        """Each product's attributes in lower case, and its document."""
        regional = {
            name: usd for (name, _, kind), usd in self.prices.items() if kind == "on-demand"
        }
        products = []
        for name, usd in regional.items():
            products += [
                _product(name, usd),
                _product(name, usd * (1 if "metal" in name else 1.1), tenancy="Dedicated"),
                _product(name, usd * 2, operatingSystem="Windows"),
                _product(name, 0, capacitystatus="AllocatedCapacityReservation"),
            ]
        return products


def _product(name: str, usd: float, **differences: str) -> tuple[dict[str, str], str]:
    family = "Compute Instance (bare metal)" if "metal" in name else "Compute Instance"
    attributes = {
        "instanceType": name,
        "servicecode": "AmazonEC2",
        "regionCode": REGION,
        "location": "US East (N. Virginia)",
        "operatingSystem": "Linux",
        "preInstalledSw": "NA",
        "licenseModel": "No License required",
        "capacitystatus": "Used",
        "marketoption": "OnDemand",
        "tenancy": "Shared",
        **differences,
    }
    sku = f"{zlib.crc32(repr(attributes).encode()):016X}"
    dimension = {"unit": "Hrs", "pricePerUnit": {"USD": f"{usd:.10f}"}}
    term = {"sku": sku, "priceDimensions": {f"{sku}.JRTCKXETXF.6YS6EN2CT7": dimension}}
    document = {
        "serviceCode": "AmazonEC2",
        "product": {"sku": sku, "productFamily": family, "attributes": attributes},
        "terms": {"OnDemand": {f"{sku}.JRTCKXETXF": term}},
    }
    searchable = {**attributes, "productFamily": family}
    return {key.lower(): value.lower() for key, value in searchable.items()}, json.dumps(document)


def _read_prices(path: Path, zones: Sequence[str]) -> dict[Pool, float]:
    """The file's rows are the offerings. Other zones and unknown types are not for sale."""
    prices = {}
    with path.open(newline="", encoding="utf-8-sig") as file:
        rows = csv.reader(file)
        header = [name.strip().lower() for name in next(rows, [])]
        columns = ["instance_type", "zone", "capacity_type", "usd_per_hour"]
        if not set(columns) <= set(header):
            raise ValueError(f"{path}: the first line must be {','.join(columns)}")
        for row in rows:
            cells = dict(zip(header, (cell.strip().lower() for cell in row), strict=False))
            if not any(cells.values()):
                continue
            name, zone, capacity_type, usd = (cells.get(column, "") for column in columns)
            try:
                price = float(usd)
            except ValueError:
                price = math.nan
            if not 0 <= price < math.inf:
                raise ValueError(f"{path}, line {rows.line_num}: '{usd}' is not a price")
            if name in INSTANCE_TYPES and zone in zones and capacity_type in ("on-demand", "spot"):
                prices[name, zone, capacity_type] = price
    if not prices:
        raise ValueError(f"{path}: no row prices a known instance type in {', '.join(zones)}")
    return prices


def _estimates(zones: Sequence[str]) -> dict[Pool, float]:
    return {
        (each["InstanceType"], each["Location"], "on-demand"): _estimate(info)
        for each in INSTANCE_TYPE_OFFERINGS["availability-zone"][REGION]
        if each["Location"] in zones
        and (info := INSTANCE_TYPES.get(each["InstanceType"]))
        and "on-demand" in info.get("SupportedUsageClasses", [])
    }


def _estimate(info: Document) -> float:
    """Dollars an hour, roughly: enough for bigger, newer and rarer types to cost more."""
    gib = info["MemoryInfo"]["SizeInMiB"] / 1024
    if info.get("BurstablePerformanceSupported"):
        usd = 0.0104 * gib
    else:
        usd = 0.033 * info["VCpuInfo"]["DefaultVCpus"] + 0.004 * gib
    usd *= {"AMD": 0.9, "AWS": 0.8}.get(info["ProcessorInfo"].get("Manufacturer"), 1)
    if family := re.match(r"[cmr](\d+)(\w*)", info["InstanceType"]):
        usd *= (1 + 0.05 * abs(int(family[1]) - 6)) * (1.25 if "n" in family[2] else 1)
    usd += 0.0001 * info.get("InstanceStorageInfo", {}).get("TotalSizeInGB", 0)
    usd += 0.025 * info.get("GpuInfo", {}).get("TotalGpuMemoryInMiB", 0) / 1024
    usd += 0.5 * accelerators(info).get("aws.amazon.com/neuron", 0)
    return float(round(usd, 4))


def _spot_prices(on_demand: dict[Pool, float]) -> dict[Pool, float]:
    """From 30% to 50% of on-demand: made up, but fixed for each family and zone."""
    prices = {}
    for (name, zone, _), usd in on_demand.items():
        if "spot" in INSTANCE_TYPES[name].get("SupportedUsageClasses", []):
            draw = zlib.crc32(f"{zone} {name.partition('.')[0]}".encode()) % 1000 / 1000
            prices[name, zone, "spot"] = round(usd * (0.3 + 0.2 * draw), 6)
    return prices


def accelerators(info: Document) -> dict[str, int]:
    counts: dict[str, int] = {}
    for gpu in info.get("GpuInfo", {}).get("Gpus", []):
        if resource := _GPU_RESOURCES.get(gpu["Manufacturer"]):
            # A fraction of a GPU has a count of 0, and appears to the node as one device.
            counts[resource] = gpu.get("Count") or gpu.get("LogicalGpuCount", 0)
    for device in info.get("NeuronInfo", {}).get("NeuronDevices", []):
        counts["aws.amazon.com/neuron"] = device["Count"]
        counts["aws.amazon.com/neuroncore"] = device["Count"] * device["CoreInfo"]["Count"]
    return counts
