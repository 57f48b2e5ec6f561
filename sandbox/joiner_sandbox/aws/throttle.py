"""EC2's request limits: a token bucket for each action, shared by the whole account."""

from __future__ import annotations

import time
from dataclasses import dataclass, field

from .wire import AwsError, Request

# Burst and refill per second, from the EC2 Developer Guide's "Request throttling".
_DESCRIBE = (100, 20)
_UNFILTERED_DESCRIBE = (50, 10)
_MUTATE = (50, 5)
_OWN_LIMITS = {"CreateTags": (100, 10), "TerminateInstances": (100, 5), "RunInstances": (5, 2)}
_OWN_LIMITS["StartInstances"] = (5, 2)
_LAUNCHED_INSTANCES = (1000, 2)
_NAMED_INSTANCES = {
    "TerminateInstances": ("terminated instances", (1000, 20)),
    "StopInstances": ("stopped instances", (1000, 20)),
    "StartInstances": ("started instances", (1000, 2)),
}


@dataclass
class Bucket:
    burst: float
    per_second: float
    spent: float = 0
    checked_at: float = field(default_factory=time.monotonic)

    def take(self, count: int) -> bool:
        now = time.monotonic()
        self.spent = max(0, self.spent - (now - self.checked_at) * self.per_second)
        self.checked_at = now
        if self.spent + count > self.burst:
            return False
        self.spent += count
        return True


class Throttle:
    def __init__(self) -> None:
        self.buckets: dict[str, Bucket] = {}

    def admit(self, request: Request) -> None:
        if request.service != "ec2":
            if request.action in self.buckets and not self.buckets[request.action].take(1):
                is_quotas = request.service == "servicequotas"
                code = "TooManyRequestsException" if is_quotas else "ThrottlingException"
                raise AwsError(code, "Rate exceeded")
            return
        describes = request.operation.startswith("Describe")
        self._take(
            request.action, _OWN_LIMITS.get(request.operation, _DESCRIBE if describes else _MUTATE)
        )
        if request.operation == "DescribeInstances" and not request.parameters:
            self._take("unfiltered listings", _UNFILTERED_DESCRIBE)
        if request.operation in _NAMED_INSTANCES:
            count = len(request.parameters.get("InstanceIds", []))
            self._take(*_NAMED_INSTANCES[request.operation], count)

    def admit_instances(self, count: int) -> None:
        """The resource limit of RunInstances, which a fleet calls for its caller."""
        self._take("launched instances", _LAUNCHED_INSTANCES, count)

    def _take(self, name: str, limit: tuple[int, int], count: int = 1) -> None:
        if not self.buckets.setdefault(name, Bucket(*limit)).take(count):
            raise AwsError("RequestLimitExceeded", "Request limit exceeded.", 503)
