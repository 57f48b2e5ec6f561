"""One attempt to start an instance in one pool, and each reason why it can fail."""

from __future__ import annotations

import time
from dataclasses import dataclass
from datetime import UTC
from typing import Any

from moto.ec2.models.instance_types import INSTANCE_TYPES

from .backends import Moto
from .groups import Groups
from .hardware import check_disks, check_interfaces
from .instances import Instance, Instances
from .listing import MAX_TAGS
from .market import Market, Pool
from .quotas import Quotas
from .reservations import Reservation, Reservations
from .wire import AwsError, Document


@dataclass
class Candidate:
    """One way to launch: a template and an override, resolved."""

    instance_type: str
    subnet: Any
    market: str
    settings: Document
    tags: dict[str, dict[str, str]]
    """By resource type."""
    template: Any
    version: str
    override: Document

    @property
    def pool(self) -> Pool:
        capacity_type = "spot" if self.market == "spot" else "on-demand"
        return self.instance_type, self.subnet.availability_zone, capacity_type

    @property
    def image_id(self) -> str:
        return str(self.settings.get("ImageId", ""))

    @property
    def groups(self) -> list[str]:
        interfaces = self.settings.get("NetworkInterfaces", [])
        attached = [group for each in interfaces for group in each.get("Groups", [])]
        return list(dict.fromkeys(self.settings.get("SecurityGroupIds", []) + attached))

    @property
    def placement(self) -> Document:
        return dict(self.settings.get("Placement", {}))

    @property
    def snapshots(self) -> list[str]:
        volumes = (each.get("Ebs", {}) for each in self.settings.get("BlockDeviceMappings", []))
        return [each["SnapshotId"] for each in volumes if "SnapshotId" in each]

    @property
    def target(self) -> str | None:
        specification = self.settings.get("CapacityReservationSpecification", {})
        target = specification.get("CapacityReservationTarget", {}).get("CapacityReservationId")
        return str(target) if target else None

    def describe(self) -> Document:
        template = {"LaunchTemplateId": self.template.id, "Version": self.version}
        return {
            "LaunchTemplateAndOverrides": {
                "LaunchTemplateSpecification": template,
                "Overrides": self.override,
            },
            "Lifecycle": "spot" if self.market == "spot" else "on-demand",
        }


class Placer:
    def __init__(
        self, moto: Moto, market: Market, reservations: Reservations, instances: Instances
    ) -> None:
        self._moto = moto
        self._market = market
        self._reservations = reservations
        self._instances = instances
        self.groups = Groups(instances)
        self.quotas = Quotas(instances, reservations)

    def check_image(self, candidate: Candidate) -> None:
        image = self._moto.ec2.amis.get(candidate.image_id)
        if image is None:
            raise AwsError(
                "InvalidAMIID.NotFound", f"The image id '[{candidate.image_id}]' does not exist"
            )
        supported = INSTANCE_TYPES[candidate.instance_type]["ProcessorInfo"][
            "SupportedArchitectures"
        ]
        if image.architecture not in supported:
            raise AwsError(
                "InvalidParameterValue",
                f"The architecture '{','.join(supported)}' of the specified instance type does "
                f"not match the architecture '{image.architecture}' of the specified AMI.",
            )

    def rehearse(self, candidate: Candidate) -> None:
        """What a dry run of RunInstances finds."""
        self.check_image(candidate)
        self._check_settings(candidate)
        self._profile(candidate)

    def launch(self, candidate: Candidate, tags: dict[str, str], token: str | None) -> Instance:
        self._check_settings(candidate)
        profile = self._profile(candidate)
        reservation = self._reservation(candidate)
        name, zone, _ = candidate.pool
        group = self.groups.admit(candidate.placement, name, zone)
        if reservation is None:
            self._check_supply(candidate.pool)
        if self._instances.free_in(candidate.subnet) < 1:
            raise AwsError(
                "InsufficientFreeAddressesInSubnet",
                f"There are not enough free addresses in subnet '{candidate.subnet.id}' to "
                "satisfy the requested number of instances.",
            )
        if candidate.template:
            tags["aws:ec2launchtemplate:id"] = candidate.template.id
            tags["aws:ec2launchtemplate:version"] = candidate.version
        instance = Instance(
            instance_type=name,
            subnet=candidate.subnet,
            image_id=candidate.image_id,
            market=candidate.market,
            price=self._market.prices.get(candidate.pool, 0),
            reservation=reservation,
            settings=candidate.settings,
            profile=profile,
            groups=candidate.groups,
            tags=candidate.tags.get("instance", {}) | tags,
            client_token=token,
            group=group,
        )
        self._instances.add(instance)
        return instance

    def readmit(self, instance: Instance) -> Reservation | None:
        """A stopped instance holds no capacity, so a start must find some as a launch does."""
        what = instance.instance_type, instance.subnet, instance.market, instance.settings
        candidate = Candidate(*what, tags={}, template=None, version="", override={})
        reservation = self._reservation(candidate)
        if reservation is None:
            self._check_supply(candidate.pool)
        return reservation

    def _check_supply(self, pool: Pool) -> None:
        name, zone, market = pool
        if pool not in self._market.prices:
            raise AwsError(
                "Unsupported",
                f"Your requested instance type ({name}) is not supported in your requested "
                f"Availability Zone ({zone}).",
            )
        self.quotas.admit(name, market)
        if code := self._market.shortage(pool):
            is_quota = code.endswith("Exceeded")
            lacking = "of the account's quota" if is_quota else f"{name} capacity in {zone}"
            raise AwsError(code, f"There is not enough {lacking}.", 500)

    def _check_settings(self, candidate: Candidate) -> None:
        settings = candidate.settings
        check_disks(settings)
        check_interfaces(settings, candidate.instance_type, candidate.subnet)
        self.groups.check(candidate.placement, candidate.instance_type)
        if settings.get("SecurityGroupIds") and settings.get("NetworkInterfaces"):
            raise AwsError(
                "InvalidParameterCombination",
                "Network interfaces and an instance-level security groups may not be specified "
                "on the same request",
            )
        for group_id in candidate.groups:
            group = self._moto.ec2.get_security_group_from_id(group_id)
            if group is None:
                raise AwsError("InvalidGroup.NotFound", f"The group '{group_id}' does not exist")
            if group.vpc_id != candidate.subnet.vpc_id:
                raise AwsError(
                    "InvalidParameter",
                    f"Security group {group_id} and subnet {candidate.subnet.id} belong to "
                    "different networks.",
                )
        if "spot-instances-request" in candidate.tags and candidate.market != "spot":
            raise AwsError("InvalidParameterValue", "Only a spot launch can tag a spot request.")
        if len(candidate.tags.get("instance", {})) > MAX_TAGS:
            raise AwsError("TagLimitExceeded", f"A resource takes {MAX_TAGS} tags.")

    def _profile(self, candidate: Candidate) -> Any:
        reference = candidate.settings.get("IamInstanceProfile")
        if not reference:
            return None
        profile = self._moto.instance_profile(reference)
        lag = self._instances.delays.profile_usable
        if (
            profile is None
            or profile.create_date.replace(tzinfo=UTC).timestamp() + lag > time.time()
        ):
            raise AwsError(
                "InvalidParameterValue",
                f"Value ({reference.get('Name')}) for parameter iamInstanceProfile.name is "
                "invalid. Invalid IAM Instance Profile name",
            )
        return profile

    def _reservation(self, candidate: Candidate) -> Reservation | None:
        name, zone, _ = candidate.pool
        settings = candidate.settings
        preference = settings.get("CapacityReservationSpecification", {}).get(
            "CapacityReservationPreference"
        )
        reservation = self._reservations.get(candidate.target) if candidate.target else None
        block = [
            candidate.market == "capacity-block",
            settings.get("InstanceMarketOptions", {}).get("MarketType") == "capacity-block",
            reservation is not None and reservation.kind == "capacity-block",
        ]
        if any(block) and not all(block):
            raise AwsError(
                "InvalidParameterValue",
                "The target capacity type, the market type and the reservation must all be "
                "capacity-block, or none.",
            )
        if reservation is None:
            if candidate.market == "on-demand" and preference != "none":
                reservation = self._reservations.open_match(name, zone)
            if reservation is None and preference == "capacity-reservations-only":
                raise AwsError("ReservationCapacityExceeded", "No reservation matches.")
            return reservation
        if candidate.market == "spot" or preference in ("open", "none"):
            raise AwsError(
                "InvalidParameterCombination", "This launch cannot target a reservation."
            )
        if (reservation.instance_type, reservation.zone) != (name, zone):
            raise AwsError(
                "InvalidParameterValue",
                f"The reservation {reservation.id} is not for {name} in {zone}.",
            )
        if not reservation.available:
            raise AwsError(
                "ReservationCapacityExceeded",
                "The requested reservation does not have sufficient compatible and available "
                "capacity for this request.",
            )
        return reservation
