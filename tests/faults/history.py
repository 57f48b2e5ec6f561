"""What happened, in order, from the API server's audit log and EC2's calls."""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from enum import Enum, auto

from joiner_sandbox.cluster.kube import KubeError, Object
from joiner_sandbox.sandbox import Sandbox

LISTED = ("nodepools", "replicasets", "statefulsets", "nodes", "pods")


class Verb(Enum):
    WRITE = auto()
    BIND = auto()
    EVICT = auto()
    DELETE = auto()
    TERMINATE = auto()
    LIST = auto()


@dataclass(frozen=True)
class Change:
    time: float
    """When its request arrived, which is before anyone could act on it."""
    verb: Verb
    resource: str
    name: str
    """An instance's ID, a pod's `namespace/name`, or any other object's name."""
    body: Object
    """The object as it was left. For a binding it is the request, and for a list `{"names": …}`."""
    by_joiner: bool = False


class History:
    """From its creation on. The sandbox needs `audits_changes`."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._log = sandbox.directory / "logs" / "audit.log"
        self._offset = self._log.stat().st_size
        self._last_call = max((each.number for each in self._terminations(0)), default=0)
        self._changes: list[Change] = []
        self.add_present_state()

    def add_present_state(self) -> None:
        """Also after the API server was killed, which may have lost its last lines."""
        for resource in LISTED:
            began = time.time()
            try:
                found = self._sandbox.kube.list(resource)
            except KubeError:
                continue
            names = [key(resource, each["metadata"]) for each in found]
            self._changes.append(Change(began, Verb.LIST, resource, "", {"names": set(names)}))
            for name, each in zip(names, found, strict=True):
                self._changes.append(Change(time.time(), Verb.WRITE, resource, name, each))

    def changes(self) -> list[Change]:
        with self._log.open("rb") as log:
            log.seek(self._offset)
            for line in log:
                if line.endswith(b"\n"):
                    self._offset += len(line)
                    self._changes += changes_in(line)
        for call in self._terminations(self._last_call):
            self._last_call = call.number
            if call.outcome == "ok" and call.caller in self._sandbox.stack.functions:
                for each in call.parameters["InstanceIds"]:
                    self._changes.append(Change(call.time, Verb.TERMINATE, "ec2", each, {}, True))
        return in_order(self._changes)

    def _terminations(self, after: int):
        return self._sandbox.aws.calls("ec2:TerminateInstances", after=after)


def key(resource: str, metadata: Object) -> str:
    return f"{metadata['namespace']}/{metadata['name']}" if resource == "pods" else metadata["name"]


def changes_in(line: bytes) -> Iterator[Change]:
    if b'"level":"RequestResponse"' not in line:
        return
    try:
        entry = json.loads(line)
    except ValueError:
        # The API server was killed in the middle of it.
        return
    request, target = entry.get("requestObject"), entry["objectRef"]
    options = request.get("deleteOptions", request) if isinstance(request, dict) else {}
    is_dry_run = "dryRun=" in entry["requestURI"] or options.get("dryRun")
    if entry["responseStatus"]["code"] >= 300 or is_dry_run:
        return
    resource, body = target["resource"], entry.get("responseObject", {})
    # A name that the server generates is only in the response.
    name = key(resource, target | body.get("metadata", {}))
    arrived = datetime.fromisoformat(entry["requestReceivedTimestamp"]).timestamp()
    by_joiner = entry["user"]["username"].startswith("arn:")
    if target.get("subresource") == "binding":
        verb, body = Verb.BIND, request
    elif target.get("subresource") == "eviction":
        verb = Verb.EVICT
    else:
        verb = Verb.DELETE if entry["verb"] == "delete" else Verb.WRITE
    # Kubernetes' collector changes owners and finalizers, and asks for no more than those back.
    if verb is not Verb.WRITE or "spec" in body:
        yield Change(arrived, verb, resource, name, body, by_joiner)


def in_order(changes: list[Change]) -> list[Change]:
    """By arrival, except that an object's writes go in the order in which they were stored."""
    others = [each for each in changes if each.verb is not Verb.WRITE]
    writes = [each for each in changes if each.verb is Verb.WRITE]
    writes.sort(key=lambda each: (_version(each), each.time))
    last: dict[str, Change] = {}
    for write in writes:
        uid = write.body["metadata"]["uid"]
        if (before := last.get(uid)) and _version(before) == _version(write):
            continue
        last[uid] = (
            replace(write, time=before.time) if before and before.time > write.time else write
        )
        others.append(last[uid])
    return sorted(others, key=lambda each: each.time)


def _version(write: Change) -> int:
    return int(write.body["metadata"]["resourceVersion"])
