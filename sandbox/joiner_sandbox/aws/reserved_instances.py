"""Reserved Instances. They are a matter of billing, and hold no capacity here."""

from __future__ import annotations

import time
import uuid

from moto.ec2.models.instance_types import INSTANCE_TYPES

from .config import ZONE_IDS
from .listing import select
from .wire import AwsError, Document

_YEAR = 31_536_000
_FILTERS = {
    "availability-zone": "AvailabilityZone",
    "availability-zone-id": "AvailabilityZoneId",
    "duration": "Duration",
    "instance-type": "InstanceType",
    "product-description": "ProductDescription",
    "reserved-instances-id": "ReservedInstancesId",
    "scope": "Scope",
    "state": "State",
}


class ReservedInstances:
    def __init__(self) -> None:
        self.by_id: dict[str, Document] = {}

    def add(
        self,
        instance_type: str,
        count: int,
        zone: str | None,
        state: str,
        product: str,
        tenancy: str,
        usd_per_hour: float,
        ends_at: float | None,
    ) -> str:
        if instance_type not in INSTANCE_TYPES or zone not in (None, *ZONE_IDS):
            raise ValueError(f"there is no {instance_type} in {zone or 'the region'}")
        new, end = str(uuid.uuid4()), ends_at or time.time() + _YEAR
        self.by_id[new] = {
            "ReservedInstancesId": new,
            "InstanceType": instance_type,
            "InstanceCount": count,
            "Scope": "Availability Zone" if zone else "Region",
            "AvailabilityZone": zone,
            "AvailabilityZoneId": zone and ZONE_IDS[zone],
            "State": state,
            "ProductDescription": product,
            "InstanceTenancy": tenancy,
            "Start": end - _YEAR,
            "End": end,
            "Duration": _YEAR,
            "OfferingClass": "standard",
            "OfferingType": "No Upfront",
            "CurrencyCode": "USD",
            "FixedPrice": 0.0,
            "UsagePrice": 0.0,
            "RecurringCharges": [{"Amount": usd_per_hour, "Frequency": "Hourly"}],
        }
        return new

    def describe(self, given: Document) -> Document:
        """This listing has no pages."""
        ids = given.get("ReservedInstancesIds") or self.by_id
        if unknown := [each for each in ids if each not in self.by_id]:
            raise AwsError("InvalidReservedInstancesId", f"'{unknown[0]}' does not exist.")
        rows = [self.by_id[each] for each in ids]
        for key in ("OfferingClass", "OfferingType"):
            rows = [row for row in rows if given.get(key) in (None, row[key])]
        fields = {name: lambda row, key=key: row[key] for name, key in _FILTERS.items()}
        return {"ReservedInstances": select(rows, given, fields, lambda _: {})}
