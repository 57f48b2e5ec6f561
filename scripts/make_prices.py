"""Write a region's on-demand and spot prices as a file for `joiner plan --prices`.

It reads what `shared/sdk/src/discovery/prices.rs` reads, with the user's own credentials. It is
in Python so that it signs in as the AWS CLI does, and needs no build of the EC2 SDK.

Usage: make prices REGION=eu-west-1
"""

import argparse
import csv
import json
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

Json = dict[str, Any]
Row = tuple[str, str, str, float]

PRICING_REGIONS = {"ap": "ap-south-1", "eu": "eu-central-1", "cn": "cn-northwest-1"}
# The later wins where a type is in both.
PRODUCTS = (("Dedicated", "Compute Instance (bare metal)"), ("Shared", "Compute Instance"))
PATIENT = Config(retries={"mode": "standard", "total_max_attempts": 8})


def listed(client: Any, operation: str, key: str, **request: Any) -> Iterator[Any]:
    for page in client.get_paginator(operation).paginate(**request):
        yield from page[key]


def on_demand_prices(region: str) -> dict[str, float]:
    home = PRICING_REGIONS.get(region.partition("-")[0], "us-east-1")
    pricing = boto3.client("pricing", region_name=home, config=PATIENT)
    currency = "CNY" if region.startswith("cn-") else "USD"
    prices = {}
    for tenancy, family in PRODUCTS:
        wanted = {
            "regionCode": region,
            "operatingSystem": "Linux",
            "preInstalledSw": "NA",
            "capacitystatus": "Used",
            "marketoption": "OnDemand",
            "tenancy": tenancy,
            "productFamily": family,
        }
        filters = [{"Type": "TERM_MATCH", "Field": k, "Value": v} for k, v in wanted.items()]
        request = {"ServiceCode": "AmazonEC2", "Filters": filters}
        for product in map(json.loads, listed(pricing, "get_products", "PriceList", **request)):
            name = product["product"]["attributes"].get("instanceType")
            if name and (price := hourly_price(product, currency)):
                prices[name] = price
    return prices


def hourly_price(product: Json, currency: str) -> float:
    terms = product.get("terms", {}).get("OnDemand", {}).values()
    dimensions = (each for term in terms for each in term["priceDimensions"].values())
    return max((float(each["pricePerUnit"].get(currency, 0)) for each in dimensions), default=0)


def spot_prices(ec2: Any) -> dict[tuple[str, str], float]:
    history = listed(
        ec2,
        "describe_spot_price_history",
        "SpotPriceHistory",
        StartTime=datetime.now(UTC),
        ProductDescriptions=["Linux/UNIX", "Linux/UNIX (Amazon VPC)"],
    )
    return {
        (each["InstanceType"], each["AvailabilityZone"]): float(each["SpotPrice"])
        for each in sorted(history, key=lambda each: each["Timestamp"])
    }


def rows(region: str) -> Iterator[Row]:
    ec2 = boto3.client("ec2", region_name=region, config=PATIENT)
    # Local and Wavelength Zones have prices of their own.
    ordinary = [{"Name": "zone-type", "Values": ["availability-zone"]}]
    described = ec2.describe_availability_zones(Filters=ordinary)["AvailabilityZones"]
    zones = {each["ZoneName"] for each in described}
    on_demand, spot = on_demand_prices(region), spot_prices(ec2)
    if not on_demand:
        sys.exit(f"error: the Pricing API lists no instance in {region}")
    operation, key = "describe_instance_type_offerings", "InstanceTypeOfferings"
    for each in listed(ec2, operation, key, LocationType="availability-zone"):
        name, zone = each["InstanceType"], each["Location"]
        prices = {"on-demand": on_demand.get(name), "spot": spot.get((name, zone))}
        yield from ((name, zone, kind, it) for kind, it in prices.items() if it and zone in zones)


def main() -> None:
    parser = argparse.ArgumentParser(description="Write a region's prices for `joiner --prices`.")
    parser.add_argument("region", type=lambda text: text.strip().lower())
    parser.add_argument("file", type=Path)
    arguments = parser.parse_args()
    try:
        found = sorted(rows(arguments.region))
        with arguments.file.open("w", newline="") as file:
            header = ("instance_type", "zone", "capacity_type", "usd_per_hour")
            csv.writer(file, lineterminator="\n").writerows([header, *found])
    except (BotoCoreError, ClientError, OSError) as error:
        sys.exit(f"error: {error}")
    print(f"Wrote {len(found)} prices. To use them: joiner plan --prices {arguments.file}")


if __name__ == "__main__":
    main()
