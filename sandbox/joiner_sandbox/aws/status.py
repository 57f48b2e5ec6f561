"""Status checks and scheduled events, as `DescribeInstanceStatus` reports them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .config import ZONE_IDS
from .instances import Instance, Instances
from .wire import AwsError, Document, timestamp

CHECKS = {"instance": "InstanceStatus", "system": "SystemStatus", "ebs": "AttachedEbsStatus"}
_MOST_IDS = 100


def describe_status(instances: Instances, parameters: Document, lagging: bool) -> Document:
    if len(parameters.get("InstanceIds", [])) > _MOST_IDS:
        raise AwsError("InvalidParameterValue", f"A call takes {_MOST_IDS} instance IDs.")
    if not parameters.get("IncludeAllInstances"):
        running = {"Name": "instance-state-name", "Values": ["running"]}
        parameters = {**parameters, "Filters": [*parameters.get("Filters", []), running]}
    found, token = instances.find(parameters, lagging, _FILTERS, by_tags=False)
    return {"InstanceStatuses": [_describe(each) for each in found], "NextToken": token}


def _describe(instance: Instance) -> Document:
    return {
        "InstanceId": instance.id,
        "AvailabilityZone": instance.zone,
        "AvailabilityZoneId": ZONE_IDS.get(instance.zone),
        "InstanceState": instance.describe_state(),
        "Events": instance.events or None,
        **{member: _summary(instance, check) for check, member in CHECKS.items()},
    }


def _summary(instance: Instance, check: str) -> Document:
    if instance.state != "running":
        return {"Status": "not-applicable"}
    since = instance.impaired_since.get(check)
    status, result = ("ok", "passed") if since is None else ("impaired", "failed")
    detail = {"Name": "reachability", "Status": result, "ImpairedSince": since}
    return {"Status": status, "Details": [detail]}


def _status(check: str) -> Callable[[Instance], Any]:
    return lambda each: _summary(each, check)["Status"]


def _reachability(check: str) -> Callable[[Instance], Any]:
    return lambda each: [detail["Status"] for detail in _summary(each, check).get("Details", [])]


def _events(member: str, text: Callable[[Any], str] = str) -> Callable[[Instance], Any]:
    return lambda each: [text(event[member]) for event in each.events if member in event]


_FILTERS: dict[str, Callable[[Instance], Any]] = {
    "attached-ebs-status.status": _status("ebs"),
    "availability-zone": lambda each: each.zone,
    "availability-zone-id": lambda each: ZONE_IDS.get(each.zone),
    "event.code": _events("Code"),
    "event.description": _events("Description"),
    "event.instance-event-id": _events("InstanceEventId"),
    "event.not-after": _events("NotAfter", timestamp),
    "event.not-before": _events("NotBefore", timestamp),
    "event.not-before-deadline": _events("NotBeforeDeadline", timestamp),
    "instance-state-code": lambda each: each.describe_state()["Code"],
    "instance-state-name": lambda each: each.state,
    "instance-status.reachability": _reachability("instance"),
    "instance-status.status": _status("instance"),
    "operator.managed": lambda _: False,
    "system-status.reachability": _reachability("system"),
    "system-status.status": _status("system"),
}
