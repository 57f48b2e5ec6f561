"""What every call passes through: its caller's limits, faults and policy, and the log."""

from __future__ import annotations

import logging
import time
from collections import deque
from dataclasses import dataclass
from itertools import count

from . import relay
from .account import Account
from .client import Call
from .config import ADMIN_ACCESS_KEY, ADMIN_NAME, ADMIN_SECRET_KEY, Principal
from .permissions import needs
from .policy import authorize, noting_checks
from .signature import check_signature
from .wire import AwsError, Reply, Request, decode, encode_error

log = logging.getLogger(__name__)

_LOGGED_CALLS = 20_000
_READS = ("Describe", "Filter", "Get", "List", "Receive")


@dataclass
class Fault:
    action: str
    times: int
    caller: str | None = None
    code: str | None = None
    status: int = 500
    reply: str | None = None
    """`lose` or `hold`."""


class Front:
    def __init__(self, account: Account) -> None:
        self.account = account
        self.principals = {each.access_key: each for each in account.config.principals}
        self.faults: list[Fault] = []
        self.calls: deque[Call] = deque(maxlen=_LOGGED_CALLS)
        self.held: set[int] = set()
        self._numbers = count(1)

    def handle(self, request: Request) -> Reply | None:
        """None means: hang up."""
        try:
            decode(request)
            caller = self._caller(request)
            if not caller and "x-amz-content-sha256" in request.headers:
                check_signature(request, ADMIN_SECRET_KEY)
            # The functions sign these without an SDK.
            if caller and request.service in ("aps", "logs", "savingsplans", "servicequotas"):
                check_signature(request, caller.secret_key)
            if not caller and request.service in relay.SERVICES:
                return relay.relay(request, self.account.config.deployment_address or "")
        except AwsError as error:
            return encode_error(request, error)
        with self.account.changed:
            fault = self._take_fault(request, caller) if caller else None
            with noting_checks() as checked:
                reply = self._answer(request, caller, fault)
            reads = request.operation.startswith(_READS)
            if not reads:
                self.account.changed.notify_all()
            if caller is None and (reads or request.service == "sqs"):
                return reply
            number = self._record(request, caller, reply, sorted(checked))
            if fault and fault.reply == "hold":
                self.held.add(number)
                self.account.changed.wait_for(lambda: number not in self.held)
            return None if fault and fault.reply == "lose" else reply

    def _caller(self, request: Request) -> Principal | None:
        """The access key alone names the caller."""
        if request.access_key == ADMIN_ACCESS_KEY:
            return None
        if request.access_key not in self.principals:
            raise AwsError("AuthFailure", f"The access key {request.access_key} is unknown.", 401)
        return self.principals[request.access_key]

    def _take_fault(self, request: Request, caller: Principal) -> Fault | None:
        for fault in self.faults:
            if (
                fault.times
                and fault.action == _logged_action(request)
                and fault.caller in (None, caller.name)
            ):
                fault.times -= 1
                return fault
        return None

    def _answer(self, request: Request, caller: Principal | None, fault: Fault | None) -> Reply:
        try:
            if fault and fault.code:
                raise AwsError(fault.code, "The sandbox was told to fail this call.", fault.status)
            if caller:
                self.account.throttle.admit(request)
                authorize(caller, request.region, request.service, needs(self.account, request))
            return self.account.answer(request, caller)
        except AwsError as error:
            return encode_error(request, error)
        except Exception as error:
            log.exception("%s broke the sandbox", request.action)
            return encode_error(request, AwsError("InternalError", repr(error), 500))

    def _record(
        self, request: Request, caller: Principal | None, reply: Reply, checked: list[str]
    ) -> int:
        name = caller.name if caller else ADMIN_NAME
        outcome, message = (reply.error.code, reply.error.message) if reply.error else ("ok", "")
        action = _logged_action(request)
        log.info("%s %s %s %s", name, action, outcome, message)
        number = next(self._numbers)
        asked = name, action, {k: v for k, v in request.parameters.items() if k != "logEvents"}
        self.calls.append(
            Call(number, time.time(), *asked, outcome, message, request.region, checked)
        )
        return number


def _logged_action(request: Request) -> str:
    """So that a dry run is never counted as a launch, and takes no fault that is meant for one."""
    return f"{request.action} (dry run)" if request.parameters.get("DryRun") else request.action
