"""Stops a function at a chosen write."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from joiner_sandbox.tap.calls import Call, Reply, Send


@dataclass(frozen=True)
class Write:
    function: str
    description: str
    """As `describe` gives it."""

    def matches(self, call: Call) -> bool:
        return (call.function, describe(call)) == (self.function, self.description)


def describe(call: Call) -> str:
    """The action, with the fields that it patches, such as `PATCH nodes taints`."""
    if call.action not in ("PATCH nodes", "PATCH nodeclaims", "PATCH leases"):
        return call.action
    fields = {*call.parameters.get("metadata", {}), *call.parameters.get("spec", {})}
    return f"{call.action} {','.join(sorted(fields - {'uid', 'resourceVersion'}))}"


class Trap:
    """An interceptor that hands the first write that is due to `spring`."""

    def __init__(
        self, is_due: Callable[[Call], bool], spring: Callable[[Call, Send], Reply | None]
    ) -> None:
        self._is_due, self._spring = is_due, spring
        self._unsprung = threading.Lock()
        self.is_over = False

    @property
    def is_sprung(self) -> bool:
        return self._unsprung.locked()

    def __call__(self, call: Call, send: Send) -> Reply | None:
        if not (call.is_write and self._is_due(call) and self._unsprung.acquire(blocking=False)):
            return send(call)
        try:
            return self._spring(call, send)
        finally:
            self.is_over = True
