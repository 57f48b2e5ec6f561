"""Savings Plans, and their rates."""

from __future__ import annotations

import time
import uuid
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from moto.core.utils import get_service_model

from .config import ACCOUNT, REGION
from .listing import json_page
from .market import Market
from .wire import AwsError, Document, timestamp

ARN_PREFIX = f"arn:aws:savingsplans::{ACCOUNT}:"
_YEAR = 31_536_000
_PRODUCTS = {
    "Compute": ["Fargate", "EC2", "Lambda"],
    "EC2Instance": ["EC2"],
    "SageMaker": ["SageMaker"],
}
# Each region's prefix to a usage type, and its prices against those of the sandbox's own.
_REGIONS = {REGION: ("", 1), "us-west-2": ("USW2-", 0.7), "eu-west-1": ("EU-", 1.3)}
# Usage, system, tenancy and price. On AWS an UnusedBox costs what a BoxUsage does. Here it
# differs, so that a client which takes it shows.
_USAGES = (
    ("BoxUsage", "Linux/UNIX", "shared", 1),
    ("UnusedBox", "Linux/UNIX", "shared", 0.5),
    ("DedicatedUsage", "Linux/UNIX", "dedicated", 1.1),
    ("BoxUsage", "Windows", "shared", 2),
)
_OPERATIONS = {"Linux/UNIX": "RunInstances", "Windows": "RunInstances:0002"}
_OTHER_USAGES = (
    ("Fargate", "AmazonEKS", "Fargate-vCPU-Hours:perCPU", "Hrs", 0.04048),
    ("Lambda", "AWSLambda", "Lambda-GB-Second", "Lambda-GB-Second", 0.0000166667),
    ("SageMaker", "AmazonSageMaker", "Host:ml.m5.large", "Hrs", 0.115),
)
_PLAN_FILTERS = {
    "region": "region",
    "ec2-instance-family": "ec2InstanceFamily",
    "savings-plan-type": "savingsPlanType",
    "payment-option": "paymentOption",
}


@dataclass
class Plan:
    kind: str
    commitment: float
    family: str | None
    discount: float
    state: str
    region: str
    ends_at: float | None
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    bought_at: float = field(default_factory=time.time)

    def describe(self) -> Document:
        end = self.ends_at or self.bought_at + _YEAR
        scope = {"region": self.region, "ec2InstanceFamily": self.family} if self.family else {}
        return {
            "offeringId": str(uuid.uuid5(uuid.NAMESPACE_OID, self.kind)),
            "savingsPlanId": self.id,
            "savingsPlanArn": f"{ARN_PREFIX}savingsplan/{self.id}",
            "description": f"1 year No Upfront {self.kind} Savings Plan",
            "start": timestamp(end - _YEAR),
            "end": timestamp(end),
            "state": self.state,
            **scope,
            "savingsPlanType": self.kind,
            "paymentOption": "No Upfront",
            "productTypes": _PRODUCTS[self.kind],
            "currency": "USD",
            "commitment": f"{self.commitment:.8f}",
            "upfrontPaymentAmount": "0.00000000",
            "recurringPaymentAmount": f"{self.commitment:.8f}",
            "termDurationInSeconds": _YEAR,
            "tags": {},
        }


class SavingsPlans:
    def __init__(self, market: Market) -> None:
        self.by_id: dict[str, Plan] = {}
        self._market = market

    def add(self, plan: Plan) -> str:
        if plan.kind not in _PRODUCTS or plan.region not in _REGIONS:
            raise ValueError(f"the kinds are {list(_PRODUCTS)}, and the regions {list(_REGIONS)}")
        if (plan.kind == "EC2Instance") != bool(plan.family):
            raise ValueError("an EC2Instance plan has a family, and no other does")
        _check_enum("SavingsPlanState", [plan.state])
        self.by_id[plan.id] = plan
        return plan.id

    def describe(self, given: Document) -> Document:
        _check_enum("SavingsPlanState", given.get("states", []))
        wanted = [
            (name, given[key])
            for key, name in (
                ("states", "state"),
                ("savingsPlanIds", "savingsPlanId"),
                ("savingsPlanArns", "savingsPlanArn"),
            )
            if given.get(key)
        ]
        for each in given.get("filters", []):
            if each.get("name") not in _PLAN_FILTERS:
                raise _invalid(f"The sandbox knows the filters {list(_PLAN_FILTERS)}.")
            wanted.append((_PLAN_FILTERS[each["name"]], each.get("values", [])))
        plans = (each.describe() for each in self.by_id.values())
        kept = [each for each in plans if all(each.get(key) in values for key, values in wanted)]
        return _page("savingsPlans", kept, given)

    def describe_rates(self, given: Document) -> Document:
        if "savingsPlanId" not in given:
            raise _invalid("savingsPlanId is required.")
        if not (plan := self.by_id.get(given["savingsPlanId"])):
            raise AwsError("ResourceNotFoundException", "The Savings Plan does not exist.", 404)
        filters = given.get("filters", [])
        _check_enum("SavingsPlanRateFilterName", [each.get("name") for each in filters])
        kept = [
            rate
            for rate in self._rates(plan)
            if all(_value(rate, each["name"]) in each.get("values", []) for each in filters)
        ]
        # AWS promises no order, so the right rate is neither always first nor always last.
        kept.sort(key=lambda rate: zlib.crc32((rate["usageType"] + rate["operation"]).encode()))
        return {"savingsPlanId": plan.id, **_page("searchResults", kept, given)}

    def _rates(self, plan: Plan) -> Iterator[Document]:
        listed = {
            name: usd
            for (name, _, market), usd in self._market.prices.items()
            if market == "on-demand"
            and "EC2" in _PRODUCTS[plan.kind]
            and plan.family in (None, name.partition(".")[0])
        }
        for region in [plan.region] if plan.family else _REGIONS:
            prefix, level = _REGIONS[region]
            share = level * (1 - plan.discount)
            for product, service, usage, unit, usd in _OTHER_USAGES:
                if product in _PRODUCTS[plan.kind]:
                    rate = _rate(usd * share, product, service, prefix + usage, region=region)
                    yield rate | {"unit": unit}
            for name, usd in listed.items():
                for usage, system, tenancy, factor in _USAGES:
                    yield _rate(
                        usd * share * factor,
                        "EC2",
                        "AmazonEC2",
                        f"{prefix}{usage}:{name}",
                        region=region,
                        instanceType=name,
                        instanceFamily=name.partition(".")[0],
                        productDescription=system,
                        tenancy=tenancy,
                    )


def _rate(usd: float, product: str, service: str, usage: str, **properties: str) -> Document:
    return {
        "rate": f"{usd:.10f}",
        "currency": "USD",
        "unit": "Hrs",
        "productType": product,
        "serviceCode": service,
        "usageType": usage,
        "operation": _OPERATIONS.get(properties.get("productDescription", ""), ""),
        "properties": [{"name": name, "value": value} for name, value in properties.items()],
    }


def _value(rate: Document, name: str) -> str | None:
    values = (each["value"] for each in rate["properties"] if each["name"] == name)
    return next(values, rate.get(name))


def _page(member: str, rows: list[Document], given: Document) -> Document:
    size = given.get("maxResults", 1000)
    if not 1 <= size <= 1000:
        raise _invalid("maxResults is from 1 to 1000.")
    found, token = json_page(rows, size, given.get("nextToken"), "ValidationException")
    return {member: found} | ({"nextToken": token} if token else {})


def _check_enum(shape: str, values: list[str]) -> None:
    known = get_service_model("savingsplans").shape_for(shape).enum
    if unknown := [each for each in values if each not in known]:
        raise _invalid(f"{unknown[0]!r} is not one of {known}.")


def _invalid(message: str) -> AwsError:
    return AwsError("ValidationException", message)
