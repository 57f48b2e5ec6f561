"""The control API. Each public method is a route, and `client.AwsControl` describes it."""

from __future__ import annotations

import time
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from . import eks_token
from .bus import publish
from .config import ADMIN_ACCESS_KEY, ADMIN_NAME, ADMIN_ROLE_ARN, ADMIN_SECRET_KEY, Principal
from .front import Fault, Front
from .instances import Delays, Instance
from .network import has_way_out, network_fault
from .reservations import Reservation
from .savings_plans import Plan
from .status import CHECKS
from .throttle import Bucket
from .wire import Document, new_id

_ADMIN = Principal(ADMIN_NAME, ADMIN_ACCESS_KEY, ADMIN_SECRET_KEY, ADMIN_ROLE_ARN)
_BLOCK_SECONDS = 24 * 3600


class Control:
    """Hold the account's lock."""

    def __init__(self, front: Front) -> None:
        self._front = front
        self._account = front.account
        self._reset_at = 0.0
        self._withheld: dict[str, int] = {}
        """What to add to a subnet's reported count to undo `set_free_addresses`."""

    def ready(self) -> bool:
        return True

    def instances(self) -> list[Document]:
        return [
            vars(each.view())
            for each in self._account.instances.by_id.values()
            if each.state not in ("shutting-down", "terminated")
            or each.launched_at > self._reset_at
        ]

    def changed_instances(self, since: int, wait: float) -> Document:
        instances = self._account.instances
        self._account.changed.wait_for(lambda: instances.revision > since, wait)
        booted = (each for each in instances.by_id.values() if each.will_run)
        changed = [vars(each.view()) for each in booted if each.revision > since]
        return {"revision": instances.revision, "instances": changed}

    def verify_token(self, token: str) -> str:
        principals = {ADMIN_ACCESS_KEY: _ADMIN, **self._front.principals}
        cluster = self._account.config.cluster_name
        return eks_token.verify(token, cluster, principals, time.time()).role_arn

    def set_principals(self, principals: list[Document]) -> None:
        self._front.principals = {each["access_key"]: Principal(**each) for each in principals}

    def groups_of(self, role_arn: str) -> list[str] | None:
        if not (entry := self._account.access_entries.by_role.get(role_arn)):
            return None
        return entry.groups + [policy.rpartition("/")[2] for policy in entry.policies]

    def obstacle_to_joining(self, instance_id: str, entry_type: str) -> str | None:
        instance = self._instance(instance_id)
        role = instance.profile.roles[0].arn if instance.profile and instance.profile.roles else ""
        entry = self._account.access_entries.by_role.get(role)
        if not entry or entry.type != entry_type:
            return f"{role or 'an instance without a role'} has no {entry_type} access entry"
        group = self._account.cluster["resourcesVpcConfig"]["clusterSecurityGroupId"]
        return network_fault(self._account.moto, instance, group)

    def has_way_out(self, subnet_id: str) -> bool:
        subnet = self._account.moto.subnets().get(subnet_id)
        return subnet is not None and has_way_out(self._account.moto, subnet)

    def interrupt(self, instance_ids: list[str], notice: float) -> None:
        instances = self._account.instances.get(instance_ids, lagging=False)
        if others := [each.id for each in instances if each.market != "spot"]:
            raise ValueError(f"{others[0]} is not a spot instance")
        for each in instances:
            self._account.instances.interrupt(each, notice)
        self._account.changed.notify_all()

    def impair(self, instance_id: str, check: str, since: float) -> None:
        if check not in CHECKS:
            raise ValueError(f"the checks are {', '.join(CHECKS)}")
        self._instance(instance_id).impaired_since[check] = time.time() - since

    def schedule_event(
        self, instance_id: str, code: str, starts_in: float, description: str
    ) -> str:
        event_id = new_id("instance-event")
        self._instance(instance_id).events.append(
            {
                "InstanceEventId": event_id,
                "Code": code,
                "Description": description,
                "NotBefore": time.time() + starts_in,
            }
        )
        return event_id

    def backdate(self, instance_id: str, seconds: float) -> None:
        instance = self._instance(instance_id)
        instance.backdated_by += seconds
        instance.visible_at -= seconds

    def publish(self, source: str, detail_type: str, detail: Document, at: float | None) -> str:
        event_id = publish(self._account.moto, source, detail_type, [], detail, at)
        self._account.changed.notify_all()
        return event_id

    def redeliver(self, queue_name: str) -> None:
        for message in self._account.moto.sqs.queues[queue_name]._messages:
            message.visible_at = 0
        self._account.changed.notify_all()

    def sell_out(self, pool: list[str], code: str) -> None:
        instance_type, zone, capacity_type = pool
        self._account.market.sold_out[instance_type, zone, capacity_type] = code

    def restock(self, pool: list[str]) -> None:
        sold_out = self._account.market.sold_out
        for each in list(sold_out):
            if all(map(fnmatchcase, each, pool)):
                del sold_out[each]

    def shift_away_from(self, zones: list[str]) -> None:
        self._account.zonal_shifts.shift_away_from(zones)

    def serve_prometheus_from(self, port: int) -> None:
        self._account.prometheus_port = port

    def disrupt_zones(self, zones: list[str]) -> None:
        self._account.instances.disrupted_zones = set(zones)

    def end_new_instances(self, code: str | None, message: str) -> None:
        reason = {"Code": code, "Message": f"{code}: {message}"} if code else None
        self._account.instances.fatal_reason = reason

    def subnets(self) -> list[Document]:
        free_in = self._account.instances.free_in
        return [
            {"id": each.id, "zone": each.availability_zone, "free_addresses": free_in(each)}
            for each in self._account.moto.subnets().values()
            if not each.default_for_az
        ]

    def set_free_addresses(self, subnet_id: str, free: int, reported: int | None) -> None:
        subnet = self._account.moto.subnets()[subnet_id]
        taken = subnet._available_ip_addresses - (free if reported is None else reported)
        subnet._available_ip_addresses -= taken
        self._withheld[subnet_id] = self._withheld.get(subnet_id, 0) + taken
        self._account.instances.free_addresses[subnet_id] = free

    def add_reservation(self, **fields: Any) -> str:
        ends_at = time.time() + _BLOCK_SECONDS if fields["kind"] == "capacity-block" else None
        return self._account.reservations.add(Reservation(ends_at=ends_at, **fields)).id

    def set_reservation_end(self, reservation_id: str, ends_at: float) -> None:
        self._account.reservations.get(reservation_id).ends_at = ends_at

    def add_savings_plan(self, **fields: Any) -> str:
        return self._account.savings_plans.add(Plan(**fields))

    def add_reserved_instances(self, **fields: Any) -> str:
        return self._account.reserved_instances.add(**fields)

    def set_vcpu_quota(self, vcpus: int, capacity_type: str, group: str) -> None:
        self._account.quotas.set(capacity_type, group, vcpus)

    def calls(self, action: str | None, caller: str | None, after: int) -> list[Document]:
        return [
            vars(call)
            for call in self._front.calls
            if call.number > after
            and action in (None, call.action)
            and caller in (None, call.caller)
        ]

    def set_rate_limit(self, action: str, burst: float, per_second: float, owed: float) -> None:
        spent = burst + owed * per_second if owed else 0
        self._account.throttle.buckets[action] = Bucket(burst, per_second, spent)

    def set_delays(self, **delays: float | None) -> None:
        given = {name: seconds for name, seconds in delays.items() if seconds is not None}
        self._account.instances.delays = replace(self._account.instances.delays, **given)

    def add_fault(self, **fields: Any) -> None:
        self._front.faults.append(Fault(**fields))

    def held_replies(self) -> int:
        return len(self._front.held)

    def release_replies(self) -> None:
        self._front.held.clear()
        self._account.changed.notify_all()

    def clear_faults(self) -> None:
        self._front.faults.clear()
        self.release_replies()

    def reset(self) -> None:
        self._reset_at = time.time()
        self._front.calls.clear()
        self._account.logs.empty()
        # Or each would later return its address to a subnet that the next test has filled.
        self._account.instances.finish_terminations()
        self._account.reservations.by_id.clear()
        self._account.reserved_instances.by_id.clear()
        self._account.savings_plans.by_id.clear()
        self._account.quotas.vcpus.clear()
        self._account.groups.all.clear()
        self._account.market.sold_out.clear()
        self.shift_away_from([])
        self.disrupt_zones([])
        self.end_new_instances(None, "")
        for subnet_id, subnet in self._account.moto.subnets().items():
            subnet._available_ip_addresses += self._withheld.pop(subnet_id, 0)
        self._account.instances.free_addresses.clear()
        self._account.instances.delays = Delays()
        self._account.throttle.buckets.clear()
        self.clear_faults()

    def _instance(self, instance_id: str) -> Instance:
        return self._account.instances.get([instance_id], lagging=False)[0]
