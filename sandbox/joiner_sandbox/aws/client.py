"""The control API of the local AWS: what a test or the stand-in kubelet can see and change."""

from __future__ import annotations

import http.client
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, Literal
from urllib.parse import urlsplit

from .config import REGION, Principal

CONTROL_PATH = "/_sandbox/"


class ControlError(Exception):
    """The front refused a control request."""


@dataclass(frozen=True)
class Instance:
    id: str
    instance_type: str
    zone: str
    zone_id: str
    state: str
    """EC2's name: pending, running, stopping, stopped, shutting-down or terminated."""
    launched_at: float
    """Or last started."""
    reboots: int
    starts: int
    """How often it has booted after a stop."""
    capacity_type: str
    """on-demand, spot or reserved."""
    price_per_hour: float
    subnet_id: str
    reservation_id: str | None
    private_dns_name: str
    private_ip: str
    image_id: str
    user_data: str
    """Decoded."""
    role_arn: str | None
    """The role of its instance profile."""
    architecture: str
    """amd64 or arm64."""
    vcpus: int
    memory_mib: int
    """Nominal, as EC2 reports it."""
    accelerators: dict[str, int]
    """What device plugins would advertise, such as `{"nvidia.com/gpu": 1}`."""
    volumes: dict[str, int]
    """The GiB of each device whose size the launch set."""
    has_ipv6_address: bool
    tags: dict[str, str]

    @property
    def alive(self) -> bool:
        return self.state in ("pending", "running")


@dataclass(frozen=True)
class Subnet:
    id: str
    zone: str
    free_addresses: int


@dataclass(frozen=True)
class Call:
    number: int
    """Counts from 1, in order of arrival."""
    time: float
    caller: str
    action: str
    """As IAM names it, such as `ec2:CreateFleet`. A dry run's ends in ` (dry run)`."""
    parameters: dict[str, Any]
    """Shaped like boto3's keyword arguments."""
    outcome: str
    """`ok`, or the error code. A fleet that launched nothing has its first error's."""
    message: str
    """The error's message."""
    region: str
    checked: list[str]
    """The permissions that the caller's policies were asked for, each as `action resource`."""


class AwsControl:
    """Safe to share between threads."""

    def __init__(self, endpoint: str) -> None:
        self._address = urlsplit(endpoint).netloc

    def ready(self) -> bool:
        """Whether the process is up. It listens only once the account is seeded."""
        try:
            return bool(self._call("ready"))
        except OSError:
            return False

    def instances(self) -> list[Instance]:
        """Oldest first. Leaves out ended instances that were launched before the last `reset`."""
        return [Instance(**each) for each in self._call("instances")]

    def changed_instances(self, since: int, wait: float = 0) -> tuple[int, list[Instance]]:
        """The present revision, and the instances launched, tagged or changed after `since`.

        Start from 0. With no change yet, waits for one for up to `wait` seconds. Leaves out
        those that `end_new_instances` keeps from booting.
        """
        reply = self._call("changed_instances", since=since, wait=wait)
        return reply["revision"], [Instance(**each) for each in reply["instances"]]

    def verify_token(self, token: str) -> str:
        """The role ARN behind an EKS bearer token. Raises `ControlError` with the cause."""
        return str(self._call("verify_token", token=token))

    def set_principals(self, principals: Iterable[Principal]) -> None:
        """Replaces the callers whose requests are checked against their policies."""
        self._call("set_principals", principals=[asdict(each) for each in principals])

    def groups_of(self, role_arn: str) -> list[str] | None:
        """Those of its access entry, if it has one. An access policy is a group of its name."""
        groups: list[str] | None = self._call("groups_of", role_arn=role_arn)
        return groups

    def obstacle_to_joining(self, instance_id: str, entry_type: str) -> str | None:
        """What its access entry, its route or the cluster's security group lacks."""
        obstacle: str | None = self._call(
            "obstacle_to_joining", instance_id=instance_id, entry_type=entry_type
        )
        return obstacle

    def has_way_out(self, subnet_id: str) -> bool:
        return bool(self._call("has_way_out", subnet_id=subnet_id))

    def interrupt(self, *instance_ids: str, notice: float = 120) -> None:
        """Warns of spot instances' end, and terminates them after `notice` seconds.

        The warning's `time` is two minutes before that end, as EC2's is.
        """
        self._call("interrupt", instance_ids=instance_ids, notice=notice)

    def impair(
        self,
        instance_id: str,
        check: Literal["instance", "system", "ebs"] = "instance",
        since: float = 0,
    ) -> None:
        """Fails a status check, as of `since` seconds ago."""
        self._call("impair", instance_id=instance_id, check=check, since=since)

    def schedule_event(
        self,
        instance_id: str,
        code: str = "instance-retirement",
        starts_in: float = 0,
        description: str = "The instance is running on degraded hardware",
    ) -> str:
        """Adds maintenance to the instance's status, and returns its ID. No event announces it."""
        return str(
            self._call(
                "schedule_event",
                instance_id=instance_id,
                code=code,
                starts_in=starts_in,
                description=description,
            )
        )

    def backdate(self, instance_id: str, seconds: float) -> None:
        """Makes EC2 report the launch as that much earlier."""
        self._call("backdate", instance_id=instance_id, seconds=seconds)

    def publish(
        self, source: str, detail_type: str, detail: dict[str, Any], at: float | None = None
    ) -> str:
        """Puts an event on the default bus and returns its ID. `at` is its `time`."""
        return str(
            self._call("publish", source=source, detail_type=detail_type, detail=detail, at=at)
        )

    def redeliver(self, queue_name: str) -> None:
        """Ends the visibility timeout of the queue's messages."""
        self._call("redeliver", queue_name=queue_name)

    def sell_out(
        self,
        instance_type: str = "*",
        zone: str = "*",
        capacity_type: str = "*",
        code: str = "InsufficientInstanceCapacity",
    ) -> None:
        """Fails launches and starts in these pools. Each part may be a glob, such as `c6a.*`."""
        self._call("sell_out", pool=[instance_type, zone, capacity_type], code=code)

    def restock(self, instance_type: str = "*", zone: str = "*", capacity_type: str = "*") -> None:
        """Undoes each `sell_out` whose arguments match these; by default, all."""
        self._call("restock", pool=[instance_type, zone, capacity_type])

    def shift_away_from(self, *zones: str) -> None:
        """Puts these zones, and no others, under a zonal shift for an hour."""
        self._call("shift_away_from", zones=zones)

    def serve_prometheus_from(self, port: int) -> None:
        """Remote writes to any workspace go to the server on this loopback port."""
        self._call("serve_prometheus_from", port=port)

    def disrupt_zones(self, *zones: str) -> None:
        """Fails each function's `DescribeInstances` that does not name instances, all of them
        outside these zones. With no zone, ends that."""
        self._call("disrupt_zones", zones=zones)

    def end_new_instances(
        self,
        code: str | None = "Client.InvalidKMSKey.InvalidState",
        message: str = "The KMS key provided is in an incorrect state",
    ) -> None:
        """Ends each new instance before it has run, with this `StateReason`. None stops that.

        One that is started goes back to `stopped`.
        """
        self._call("end_new_instances", code=code, message=message)

    def subnets(self) -> list[Subnet]:
        return [Subnet(**each) for each in self._call("subnets")]

    def set_free_addresses(self, subnet_id: str, free: int, reported: int | None = None) -> None:
        """`reported` is what DescribeSubnets says instead, as when its count is out of date."""
        self._call("set_free_addresses", subnet_id=subnet_id, free=free, reported=reported)

    def add_reservation(
        self,
        instance_type: str,
        zone: str,
        count: int = 1,
        *,
        kind: Literal["default", "capacity-block"] = "default",
        tags: dict[str, str] | None = None,
    ) -> str:
        """Adds an active, targeted reservation and returns its ID. A block lasts a day."""
        return str(
            self._call(
                "add_reservation",
                instance_type=instance_type,
                zone=zone,
                count=count,
                kind=kind,
                tags=tags or {},
            )
        )

    def set_reservation_end(self, reservation_id: str, ends_at: float) -> None:
        """`ends_at` is a Unix time."""
        self._call("set_reservation_end", reservation_id=reservation_id, ends_at=ends_at)

    def add_savings_plan(
        self,
        kind: Literal["Compute", "EC2Instance", "SageMaker"],
        commitment: float,
        *,
        family: str | None = None,
        discount: float = 0.3,
        state: str = "active",
        region: str = REGION,
        ends_at: float | None = None,
    ) -> str:
        """Returns its ID. `commitment` is dollars an hour, and `discount` a share of the list
        price. An EC2Instance plan covers one `family` in one `region`."""
        fields = {"kind": kind, "commitment": commitment, "family": family, "discount": discount}
        return str(
            self._call("add_savings_plan", **fields, state=state, region=region, ends_at=ends_at)
        )

    def add_reserved_instances(
        self,
        instance_type: str,
        count: int = 1,
        *,
        zone: str | None = None,
        state: str = "active",
        product: str = "Linux/UNIX",
        tenancy: str = "default",
        usd_per_hour: float = 0,
        ends_at: float | None = None,
    ) -> str:
        """Returns their ID. Without a zone they are regional."""
        return str(
            self._call(
                "add_reserved_instances",
                instance_type=instance_type,
                count=count,
                zone=zone,
                state=state,
                product=product,
                tenancy=tenancy,
                usd_per_hour=usd_per_hour,
                ends_at=ends_at,
            )
        )

    def set_vcpu_quota(
        self,
        vcpus: int,
        capacity_type: Literal["on-demand", "spot"] = "on-demand",
        group: str = "Standard",
    ) -> None:
        """Refuses launches and starts past this many vCPUs, and has Service Quotas say so.

        The other groups are DL, F, G, Inf, P, Trn and X, with HPC and HighMem for on-demand
        and P5 for spot.
        """
        self._call("set_vcpu_quota", vcpus=vcpus, capacity_type=capacity_type, group=group)

    def calls(
        self, action: str | None = None, *, caller: str | None = None, after: int = 0
    ) -> list[Call]:
        """The calls numbered above `after`. The admin's reads and SQS calls are left out."""
        reply = self._call("calls", action=action, caller=caller, after=after)
        return [Call(**each) for each in reply]

    def set_rate_limit(self, action: str, burst: float, per_second: float, owed: float = 0) -> None:
        """Replaces EC2's own limit on an action, such as `ec2:CreateFleet`, or on the
        `launched instances`.

        With `owed`, others have overdrawn it, and every call is throttled for that many seconds.
        """
        self._call("set_rate_limit", action=action, burst=burst, per_second=per_second, owed=owed)

    def set_delays(
        self,
        *,
        visible: float | None = None,
        shutting_down: float | None = None,
        profile_usable: float | None = None,
    ) -> None:
        """Seconds until functions see a new instance (1 by default), until one has stopped or
        is gone (1), and until EC2 accepts a new instance profile (0)."""
        self._call(
            "set_delays",
            visible=visible,
            shutting_down=shutting_down,
            profile_usable=profile_usable,
        )

    def fail_next(
        self,
        action: str,
        times: int = 1,
        *,
        code: str = "InternalError",
        status: int = 500,
        caller: str | None = None,
    ) -> None:
        """Refuses the next calls of an action without doing them. An SDK tries three times."""
        self._call("add_fault", action=action, times=times, caller=caller, code=code, status=status)

    def lose_reply(self, action: str, times: int = 1, *, caller: str | None = None) -> None:
        """Does the next calls of an action, then hangs up without replying."""
        self._call("add_fault", action=action, times=times, caller=caller, reply="lose")

    def hold_reply(self, action: str, times: int = 1, *, caller: str | None = None) -> None:
        """Does the next calls of an action, and replies only after `release_replies`."""
        self._call("add_fault", action=action, times=times, caller=caller, reply="hold")

    def held_replies(self) -> int:
        return int(self._call("held_replies"))

    def release_replies(self) -> None:
        self._call("release_replies")

    def clear_faults(self) -> None:
        """Drops the faults that are still to come, and releases held replies."""
        self._call("clear_faults")

    def reset(self) -> None:
        """Undoes all the above, and empties the log of calls. Instances go on running."""
        self._call("reset")

    def _call(self, name: str, **arguments: Any) -> Any:
        connection = http.client.HTTPConnection(self._address, timeout=120)
        try:
            connection.request("POST", CONTROL_PATH + name, json.dumps(arguments).encode())
            response = connection.getresponse()
            body = response.read()
        finally:
            connection.close()
        if response.status != 200:
            raise ControlError(body.decode())
        return json.loads(body)
