"""The faults that strike at one write."""

import time
from collections.abc import Callable

from faults.checker import Checker
from joiner_sandbox.sandbox import Sandbox
from joiner_sandbox.tap.calls import Call, Reply, Send
from joiner_sandbox.waiting import wait_for

LEASE_SECONDS = 30
# For a function to act on what it has just been handed.
MOMENT = 2
THROTTLED_SECONDS = 15
EC2_LIMITS = {
    "CreateFleet": (50, 5),
    "CreateLaunchTemplate": (50, 5),
    "CreateTags": (100, 10),
    "TerminateInstances": (100, 5),
    "DescribeInstances": (100, 20),
    "DescribeInstanceStatus": (100, 20),
    "DescribeLaunchTemplates": (100, 20),
    "DescribeSubnets": (100, 20),
}

Strike = Callable[[Sandbox, Checker, Call, Send], Reply | None]


def kill_before(sandbox: Sandbox, _: Checker, call: Call, send: Send) -> Reply | None:
    sandbox.functions.kill(call.function)
    return None


def kill_after(sandbox: Sandbox, _: Checker, call: Call, send: Send) -> Reply | None:
    send(call)
    sandbox.functions.kill(call.function)
    return None


def lose_reply(sandbox: Sandbox, _: Checker, call: Call, send: Send) -> Reply | None:
    send(call)
    return None


def second_copy(sandbox: Sandbox, _: Checker, call: Call, send: Send) -> Reply | None:
    """Other copies run from start to end while the write is on its way."""
    _run_again(sandbox, call.function)
    return send(call)


def freeze(sandbox: Sandbox, _: Checker, call: Call, send: Send) -> Reply | None:
    """The write lands once the lease has run out and other copies have worked. Then every token
    expires, which only a longer freeze, between invocations, could bring about."""
    sandbox.functions.freeze(call.function)
    time.sleep(LEASE_SECONDS + 1)
    _run_again(sandbox, call.function)
    reply = send(call)
    sandbox.functions.thaw(call.function)
    sandbox.tap.expire_tokens(after=MOMENT)
    return reply


def throttle_ec2(sandbox: Sandbox, _: Checker, call: Call, send: Send) -> Reply | None:
    for action, (burst, per_second) in EC2_LIMITS.items():
        sandbox.aws.set_rate_limit(f"ec2:{action}", burst, per_second, owed=THROTTLED_SECONDS)
    return send(call)


def restart_api(sandbox: Sandbox, checker: Checker, call: Call, send: Send) -> Reply | None:
    send(call)
    with checker.api_is_up:
        sandbox.control_plane.restart_api()
        checker.judge.history.add_present_state()
    return None


def expire_watches(sandbox: Sandbox, _: Checker, call: Call, send: Send) -> Reply | None:
    wait_for(sandbox.tap.expire_watches, "an open watch")
    return send(call)


OF_THE_CALLER: list[Strike] = [kill_before, kill_after, lose_reply, second_copy, freeze]
OF_EVERYONE: list[Strike] = [throttle_ec2, restart_api, expire_watches]


def deal(
    strike: Strike, sandbox: Sandbox, checker: Checker, call: Call, send: Send
) -> Reply | None:
    with checker.arranged.upset(is_fault=True):
        return strike(sandbox, checker, call, send)


def has_told(sandbox: Sandbox, strike: Strike, since: float) -> bool:
    """Whether a strike that has been dealt had any effect. Only throttling can pass unfelt."""
    calls = (each for each in sandbox.aws.calls() if each.time >= since)
    return strike is not throttle_ec2 or any(it.outcome == "RequestLimitExceeded" for it in calls)


def _run_again(sandbox: Sandbox, function: str) -> None:
    """As a sweep, and on the very message that the first copy has."""
    sandbox.redeliver(function)
    sandbox.functions.sweep(function)
    time.sleep(MOMENT)
