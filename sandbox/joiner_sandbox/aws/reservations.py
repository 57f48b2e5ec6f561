"""Capacity reservations and capacity blocks."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from datetime import UTC

from moto.ec2.models.instance_types import INSTANCE_TYPES

from .config import ACCOUNT, REGION, ZONE_IDS
from .listing import page, select, tag_list, tags_by_resource
from .wire import AwsError, Document, new_id


@dataclass
class Reservation:
    instance_type: str
    zone: str
    count: int
    kind: str = "default"
    match: str = "targeted"
    tags: dict[str, str] = field(default_factory=dict)
    ends_at: float | None = None
    id: str = field(default_factory=lambda: new_id("cr"))
    started_at: float = field(default_factory=time.time)
    used: int = 0
    cancelled: bool = False

    @property
    def arn(self) -> str:
        return f"arn:aws:ec2:{REGION}:{ACCOUNT}:capacity-reservation/{self.id}"

    @property
    def state(self) -> str:
        if self.cancelled:
            return "cancelled"
        return "expired" if self.ends_at and self.ends_at <= time.time() else "active"

    @property
    def available(self) -> int:
        return self.count - self.used if self.state == "active" else 0

    def describe(self) -> Document:
        return {
            "CapacityReservationId": self.id,
            "CapacityReservationArn": self.arn,
            "OwnerId": ACCOUNT,
            "InstanceType": self.instance_type,
            "InstancePlatform": "Linux/UNIX",
            "AvailabilityZone": self.zone,
            "AvailabilityZoneId": ZONE_IDS[self.zone],
            "Tenancy": "default",
            "TotalInstanceCount": self.count,
            "AvailableInstanceCount": self.available,
            "State": self.state,
            "CreateDate": self.started_at,
            "StartDate": self.started_at,
            "EndDate": self.ends_at,
            "EndDateType": "limited" if self.ends_at else "unlimited",
            "InstanceMatchCriteria": self.match,
            "ReservationType": self.kind,
            "Tags": tag_list(self.tags),
        }


class Reservations:
    def __init__(self) -> None:
        self.by_id: dict[str, Reservation] = {}

    def add(self, reservation: Reservation) -> Reservation:
        if reservation.instance_type not in INSTANCE_TYPES or reservation.zone not in ZONE_IDS:
            raise AwsError(
                "InvalidParameterValue",
                f"There is no {reservation.instance_type} in {reservation.zone}.",
            )
        self.by_id[reservation.id] = reservation
        return reservation

    def get(self, reservation_id: str) -> Reservation:
        if reservation_id not in self.by_id:
            raise AwsError(
                "InvalidCapacityReservationId.NotFound",
                f"The capacity reservation ID '{reservation_id}' was not found",
            )
        return self.by_id[reservation_id]

    def open_match(self, instance_type: str, zone: str) -> Reservation | None:
        wanted = (instance_type, zone, "open")
        open_ones = (r for r in self.by_id.values() if (r.instance_type, r.zone, r.match) == wanted)
        return next((each for each in open_ones if each.available), None)

    def create(self, parameters: Document) -> Document:
        end = parameters.get("EndDate")
        reservation = Reservation(
            parameters.get("InstanceType", ""),
            parameters.get("AvailabilityZone", ""),
            parameters.get("InstanceCount", 1),
            match=parameters.get("InstanceMatchCriteria", "open"),
            tags=tags_by_resource(parameters).get("capacity-reservation", {}),
            ends_at=end.replace(tzinfo=UTC).timestamp() if end else None,
        )
        return {"CapacityReservation": self.add(reservation).describe()}

    def cancel(self, parameters: Document) -> Document:
        self.get(parameters.get("CapacityReservationId", "")).cancelled = True
        return {"Return": True}

    def describe(self, parameters: Document) -> Document:
        kept = select(
            map(self.get, parameters.get("CapacityReservationIds") or self.by_id),
            parameters,
            {
                "state": lambda each: each.state,
                "owner-id": lambda _: ACCOUNT,
                "instance-type": lambda each: each.instance_type,
                "instance-platform": lambda _: "Linux/UNIX",
                "availability-zone": lambda each: each.zone,
                "instance-match-criteria": lambda each: each.match,
                "tenancy": lambda _: "default",
            },
            lambda each: each.tags,
        )
        found, token = page(kept, parameters, 1000, smallest=1)
        return {"CapacityReservations": [each.describe() for each in found], "NextToken": token}
