"""Instances and their states.

They are kept here because moto scans every instance and tag to find one, and has no state
between running and terminated.
"""

from __future__ import annotations

import base64
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from moto.ec2.models.instance_types import INSTANCE_TYPES

from . import client
from .backends import Moto
from .bus import publish
from .config import ACCOUNT, REGION, ZONE_IDS
from .listing import page, select, tag_list
from .market import accelerators
from .reservations import Reservation
from .wire import AwsError, Document, new_id

_STATE_CODES = {
    "pending": 0,
    "running": 16,
    "shutting-down": 32,
    "terminated": 48,
    "stopping": 64,
    "stopped": 80,
}
_PENDING_SECONDS = 0.1
_FAILING_SECONDS = 3
_SPOT_NOTICE_SECONDS = 120
_STOPPED_BY_USER = {
    "Code": "Client.UserInitiatedShutdown",
    "Message": "Client.UserInitiatedShutdown: User initiated shutdown",
}


@dataclass
class Delays:
    visible: float = 1
    shutting_down: float = 1
    profile_usable: float = 0


@dataclass
class Instance:
    instance_type: str
    subnet: Any
    image_id: str
    market: str
    """on-demand, spot or capacity-block."""
    price: float
    reservation: Reservation | None
    settings: Document
    """Launch template data."""
    profile: Any
    groups: list[str]
    tags: dict[str, str]
    client_token: str | None
    group: Document = field(default_factory=dict)
    """Its place in a placement group, as DescribeInstances gives it."""
    visible_at: float = 0
    private_ip: str = ""
    state: str = "pending"
    revision: int = 0
    id: str = field(default_factory=lambda: new_id("i"))
    launched_at: float = field(default_factory=time.time)
    backdated_by: float = 0
    impaired_since: dict[str, float] = field(default_factory=dict)
    """By status check."""
    events: list[Document] = field(default_factory=list)
    """Scheduled maintenance."""
    will_run: bool = True
    reboots: int = 0
    starts: int = 0
    state_reason: Document | None = None

    @property
    def zone(self) -> str:
        return str(self.subnet.availability_zone)

    @property
    def private_dns_name(self) -> str:
        return f"ip-{self.private_ip.replace('.', '-')}.ec2.internal"

    @property
    def arm(self) -> bool:
        architectures = INSTANCE_TYPES[self.instance_type]["ProcessorInfo"][
            "SupportedArchitectures"
        ]
        return "arm64" in architectures

    def describe_state(self) -> Document:
        return {"Code": _STATE_CODES[self.state], "Name": self.state}

    def describe(self) -> Document:
        description = {
            "InstanceId": self.id,
            "InstanceType": self.instance_type,
            "ImageId": self.image_id,
            "State": self.describe_state(),
            "StateReason": self.state_reason,
            "LaunchTime": self.launched_at - self.backdated_by,
            "Architecture": "arm64" if self.arm else "x86_64",
            "ClientToken": self.client_token,
            "InstanceLifecycle": None if self.market == "on-demand" else self.market,
            "SpotInstanceRequestId": f"sir-{self.id[-8:]}" if self.market == "spot" else None,
            "CapacityReservationId": self.reservation.id if self.reservation else None,
            "Placement": {
                "AvailabilityZone": self.zone,
                "AvailabilityZoneId": ZONE_IDS.get(self.zone),
                "Tenancy": self.settings.get("Placement", {}).get("Tenancy", "default"),
                **self.group,
            },
            "MetadataOptions": self.settings.get("MetadataOptions"),
            "PrivateDnsName": "",
            "Tags": tag_list(self.tags),
        }
        if self.state == "terminated":
            return description
        return description | {
            "PrivateDnsName": self.private_dns_name,
            "PrivateIpAddress": self.private_ip,
            "SubnetId": self.subnet.id,
            "VpcId": self.subnet.vpc_id,
            "SecurityGroups": [{"GroupId": group} for group in self.groups],
            "IamInstanceProfile": self.profile and {"Arn": self.profile.arn, "Id": self.profile.id},
        }

    def view(self) -> client.Instance:
        info = INSTANCE_TYPES[self.instance_type]
        volumes = self.settings.get("BlockDeviceMappings", [])
        interfaces = self.settings.get("NetworkInterfaces", [])
        user_data = base64.b64decode(str(self.settings.get("UserData") or ""))
        return client.Instance(
            id=self.id,
            instance_type=self.instance_type,
            zone=self.zone,
            zone_id=ZONE_IDS.get(self.zone, ""),
            state=self.state,
            launched_at=self.launched_at,
            reboots=self.reboots,
            starts=self.starts,
            capacity_type="reserved" if self.reservation else self.market,
            price_per_hour=self.price,
            subnet_id=self.subnet.id,
            reservation_id=self.reservation.id if self.reservation else None,
            private_dns_name=self.private_dns_name,
            private_ip=self.private_ip,
            image_id=self.image_id,
            user_data=user_data.decode(errors="replace"),
            role_arn=self.profile.roles[0].arn if self.profile and self.profile.roles else None,
            architecture="arm64" if self.arm else "amd64",
            vcpus=info["VCpuInfo"]["DefaultVCpus"],
            memory_mib=info["MemoryInfo"]["SizeInMiB"],
            accelerators=accelerators(info),
            volumes={
                each["DeviceName"]: size
                for each in volumes
                if (size := each.get("Ebs", {}).get("VolumeSize"))
            },
            has_ipv6_address=any(each.get("Ipv6AddressCount") for each in interfaces),
            tags=dict(self.tags),
        )


_FILTERS: dict[str, Callable[[Instance], Any]] = {
    "availability-zone": lambda each: each.zone,
    "capacity-reservation-id": lambda each: each.reservation and each.reservation.id,
    "client-token": lambda each: each.client_token,
    "iam-instance-profile.id": lambda each: each.profile and each.profile.id,
    "image-id": lambda each: each.image_id,
    "instance-id": lambda each: each.id,
    "instance-lifecycle": lambda each: None if each.market == "on-demand" else each.market,
    "instance-state-code": lambda each: _STATE_CODES[each.state],
    "instance-state-name": lambda each: each.state,
    "instance-type": lambda each: each.instance_type,
    "private-dns-name": lambda each: each.private_dns_name,
    "private-ip-address": lambda each: each.private_ip,
    "state-reason-code": lambda each: each.state_reason and each.state_reason["Code"],
    "subnet-id": lambda each: each.subnet.id,
    "vpc-id": lambda each: each.subnet.vpc_id,
}


class Instances:
    """`lagging` is true for callers that must wait to see a new instance."""

    def __init__(self, moto: Moto, later: Callable[[float, Callable[[], None]], None]) -> None:
        self.by_id: dict[str, Instance] = {}
        self.revision = 0
        self.delays = Delays()
        self.free_addresses: dict[str, int] = {}
        """Subnets whose true count is not the one that they report."""
        self.disrupted_zones: set[str] = set()
        self.fatal_reason: Document | None = None
        """The `StateReason` with which each new instance ends before it has run."""
        self._moto = moto
        self._later = later

    def free_in(self, subnet: Any) -> int:
        return int(self.free_addresses.get(subnet.id, subnet._available_ip_addresses))

    def add(self, instance: Instance) -> None:
        instance.private_ip = instance.subnet.get_available_subnet_ip(instance)
        instance.visible_at = time.time() + self.delays.visible
        self.by_id[instance.id] = instance
        self._hold_address(instance, 1)
        if instance.reservation:
            instance.reservation.used += 1
        if reason := self.fatal_reason:
            instance.will_run = False
            self._set_state(instance, "pending")
            self._later(_FAILING_SECONDS, lambda: self._fail(instance, reason))
        else:
            self._pass_through(instance, "pending", _PENDING_SECONDS, "running")

    def _fail(self, instance: Instance, reason: Document) -> None:
        instance.state_reason = reason
        self.terminate({"InstanceIds": [instance.id]}, lagging=False)

    def get(self, ids: list[str], lagging: bool) -> list[Instance]:
        if malformed := [each for each in ids if not each.startswith("i-")]:
            raise AwsError("InvalidInstanceID.Malformed", f'Invalid id: "{malformed[0]}"')
        now = time.time()
        missing = [
            i for i in ids if i not in self.by_id or (lagging and self.by_id[i].visible_at > now)
        ]
        if missing:
            raise AwsError(
                "InvalidInstanceID.NotFound",
                f"The instance ID '{', '.join(missing)}' does not exist",
            )
        return [self.by_id[each] for each in dict.fromkeys(ids)]

    def touch(self, instance: Instance) -> None:
        self.revision += 1
        instance.revision = self.revision

    def describe(self, parameters: Document, lagging: bool) -> Document:
        if lagging and self.disrupted_zones:
            # The API reference promises an answer only to a call for IDs in other zones.
            named = self.get(parameters.get("InstanceIds", []), lagging)
            if not named or any(each.zone in self.disrupted_zones for each in named):
                raise AwsError("Unavailable", "The service is unavailable.", 503)
        found, token = self.find(parameters, lagging, _FILTERS, by_tags=True)
        groups = [
            {"ReservationId": f"r{each.id[1:]}", "OwnerId": ACCOUNT, "Instances": [each.describe()]}
            for each in found
        ]
        return {"Reservations": groups, "NextToken": token}

    def describe_attribute(self, parameters: Document, lagging: bool) -> Document:
        (instance,) = self.get([parameters.get("InstanceId", "")], lagging)
        if parameters.get("Attribute") != "userData":
            raise AwsError("InvalidParameterValue", "The sandbox describes only userData.")
        return {"InstanceId": instance.id, "UserData": {"Value": instance.settings.get("UserData")}}

    def terminate(self, parameters: Document, lagging: bool) -> Document:
        changes = self._end(self._named(parameters, lagging), "shutting-down", "terminated")
        return {"TerminatingInstances": changes}

    def stop(self, parameters: Document, lagging: bool) -> Document:
        instances = self._named(parameters, lagging)
        if spot := [each.id for each in instances if each.market == "spot"]:
            raise AwsError(
                "UnsupportedOperation",
                f"You can't stop the Spot Instance '{spot[0]}' because it is associated with a "
                "one-time Spot Instance request.",
            )
        _check_states(instances, ("running", "stopping", "stopped"), "stopped")
        for each in instances:
            each.state_reason = each.state_reason or _STOPPED_BY_USER
        return {"StoppingInstances": self._end(instances, "stopping", "stopped")}

    def start(
        self, parameters: Document, lagging: bool, admit: Callable[[Instance], Reservation | None]
    ) -> Document:
        """`admit` finds room for an instance, or refuses it. Then none of them starts."""
        instances = self._named(parameters, lagging)
        _check_states(instances, ("pending", "running", "stopped"), "started")
        before = [each.describe_state() for each in instances]
        admitted = []
        try:
            for each in (each for each in instances if each.state == "stopped"):
                each.reservation = admit(each)
                # So that it counts against the quota and the reservation of the next.
                each.state = "pending"
                if each.reservation:
                    each.reservation.used += 1
                admitted.append(each)
        except AwsError:
            for each in admitted:
                each.state = "stopped"
                _leave_reservation(each)
            raise
        for each in admitted:
            self._power_on(each)
        return {"StartingInstances": list(map(_change, instances, before))}

    def _power_on(self, instance: Instance) -> None:
        instance.launched_at, instance.backdated_by = time.time(), 0
        instance.state_reason = None
        instance.impaired_since.clear()
        if not (reason := self.fatal_reason):
            instance.starts += 1
            self._pass_through(instance, "pending", _PENDING_SECONDS, "running")
            return

        def fall_back() -> None:
            if instance.state == "pending":
                instance.state_reason = reason
                self._set_state(instance, "stopped")

        # `starts` stays, so its kubelet does not come up.
        self._set_state(instance, "pending")
        self._later(_FAILING_SECONDS, fall_back)

    def reboot(self, parameters: Document, lagging: bool) -> Document:
        """The instance's state stays `running` throughout, as on EC2."""
        instances = self.get(parameters.get("InstanceIds", []), lagging)
        for each in instances:
            if each.state != "running":
                message = f"Cannot reboot instance {each.id} that is currently {each.state}."
                raise AwsError("IncorrectState", message)
        for each in instances:
            each.reboots += 1
            self.touch(each)
        return {}

    def finish_terminations(self) -> None:
        for each in self.by_id.values():
            if each.state == "shutting-down":
                self._set_state(each, "terminated")

    def interrupt(self, instance: Instance, notice: float) -> None:
        """The warning is dated two minutes before the end, so a short notice is a late one."""
        detail = {"instance-id": instance.id, "instance-action": "terminate"}
        resource = f"arn:aws:ec2:{instance.zone}:instance/{instance.id}"
        at = time.time() - max(0, _SPOT_NOTICE_SECONDS - notice)
        kind = "EC2 Spot Instance Interruption Warning"
        publish(self._moto, "aws.ec2", kind, [resource], detail, at)

        def reclaim() -> None:
            self.terminate({"InstanceIds": [instance.id]}, lagging=False)

        self._later(notice, reclaim)

    def find(
        self,
        parameters: Document,
        lagging: bool,
        filters: dict[str, Callable[[Instance], Any]],
        by_tags: bool,
    ) -> tuple[list[Instance], str | None]:
        """One page of a listing, and the token of the next."""
        if ids := parameters.get("InstanceIds"):
            if "MaxResults" in parameters:
                raise AwsError(
                    "InvalidParameterCombination",
                    "The parameter instancesSet cannot be used with the parameter maxResults",
                )
            candidates = self.get(ids, lagging)
        else:
            now = time.time()
            candidates = [i for i in self.by_id.values() if not lagging or i.visible_at <= now]
        kept = select(
            candidates, parameters, filters, (lambda each: each.tags) if by_tags else None
        )
        if "MaxResults" not in parameters and "NextToken" not in parameters:
            return kept, None
        # The token is a place among all instances, so that one which changes state between
        # pages does not shift the others.
        places = {instance_id: place for place, instance_id in enumerate(self.by_id)}
        start = parameters.get("NextToken") or "0"
        if not start.isdecimal():
            raise AwsError("InvalidNextToken", "The pagination token is not valid.")
        rest = [each for each in kept if places[each.id] >= int(start)]
        found, more = page(rest, {**parameters, "NextToken": None}, 1000)
        return found, more and str(places[found[-1].id] + 1)

    def _named(self, parameters: Document, lagging: bool) -> list[Instance]:
        ids = parameters.get("InstanceIds", [])
        if not 1 <= len(ids) <= 1000:
            raise AwsError("InvalidParameterCombination", "A call takes 1 to 1000 instances.")
        return self.get(ids, lagging)

    def _end(self, instances: list[Instance], via: str, final: str) -> list[Document]:
        changes = []
        for each in instances:
            before = each.describe_state()
            if each.state not in (via, final, "shutting-down", "terminated"):
                self._pass_through(each, via, self.delays.shutting_down, final)
            changes.append(_change(each, before))
        return changes

    def _pass_through(self, instance: Instance, via: str, seconds: float, final: str) -> None:
        def arrive() -> None:
            if instance.state == via:
                self._set_state(instance, final)

        self._set_state(instance, via)
        self._later(seconds, arrive)

    def _set_state(self, instance: Instance, state: str) -> None:
        instance.state = state
        if state == "terminated":
            self._hold_address(instance, -1)
            if instance.reservation:
                instance.reservation.used -= 1
        elif state == "stopped":
            _leave_reservation(instance)
        self.touch(instance)
        publish(
            self._moto,
            "aws.ec2",
            "EC2 Instance State-change Notification",
            [f"arn:aws:ec2:{REGION}:{ACCOUNT}:instance/{instance.id}"],
            {"instance-id": instance.id, "state": state},
        )

    def _hold_address(self, instance: Instance, count: int) -> None:
        instance.subnet._available_ip_addresses -= count
        if instance.subnet.id in self.free_addresses:
            self.free_addresses[instance.subnet.id] -= count


def _leave_reservation(instance: Instance) -> None:
    if instance.reservation:
        instance.reservation.used -= 1
        instance.reservation = None


def _check_states(instances: list[Instance], allowed: tuple[str, ...], verb: str) -> None:
    if others := [each.id for each in instances if each.state not in allowed]:
        message = f"The instance '{others[0]}' is not in a state from which it can be {verb}."
        raise AwsError("IncorrectInstanceState", message)


def _change(instance: Instance, before: Document) -> Document:
    now = instance.describe_state()
    return {"InstanceId": instance.id, "PreviousState": before, "CurrentState": now}
