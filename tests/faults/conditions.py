"""The faults that last for a `with` block. Each yields a test of whether it has had any effect."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import count

from faults.checker import Checker
from faults.model import DO_NOT_DISRUPT
from faults.strikes import LEASE_SECONDS, deal, kill_after
from faults.traps import Trap, Write, describe
from joiner_sandbox.functions.poller import Message
from joiner_sandbox.sandbox import Sandbox
from joiner_sandbox.tap.calls import Call, Reply, Send

DELAY_SECONDS = 5
LAG_SECONDS = 25
ZONE = "us-east-1a"
COPY = {"copy": {"DataType": "String", "StringValue": "yes"}}
LATE_POD = "late"

Effect = Callable[[], bool]
Condition = Callable[[Sandbox, Checker], AbstractContextManager[Effect]]


@contextmanager
def _mail(sandbox: Sandbox, handle: Callable[[str, Message], bool]) -> Iterator[Effect]:
    """`handle` gets each queue's new messages, and says whether the function gets them too."""
    handled = threading.Event()

    def admits(url: str, message: Message) -> bool:
        if message["Attributes"]["ApproximateReceiveCount"] != "1":
            return True
        handled.set()
        return handle(url, message)

    before = {function: poller.admits for function, poller in sandbox.pollers.items()}
    for function, poller in sandbox.pollers.items():
        poller.admits = partial(admits, sandbox.queue_url(function))
    try:
        yield handled.is_set
    finally:
        for function, poller in sandbox.pollers.items():
            poller.admits = before[function]


def _postpone(sandbox: Sandbox, url: str, message: Message) -> None:
    sandbox.client("sqs").change_message_visibility(
        QueueUrl=url, ReceiptHandle=message["ReceiptHandle"], VisibilityTimeout=DELAY_SECONDS
    )


def double_messages(sandbox: Sandbox, _: Checker) -> AbstractContextManager[Effect]:
    def handle(url: str, message: Message) -> bool:
        if "copy" not in message.get("MessageAttributes", {}):
            sqs = sandbox.client("sqs")
            sqs.send_message(QueueUrl=url, MessageBody=message["Body"], MessageAttributes=COPY)
        return True

    return _mail(sandbox, handle)


def drop_messages(sandbox: Sandbox, _: Checker) -> AbstractContextManager[Effect]:
    def handle(url: str, message: Message) -> bool:
        sandbox.client("sqs").delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])
        return False

    return _mail(sandbox, handle)


def delay_messages(sandbox: Sandbox, _: Checker) -> AbstractContextManager[Effect]:
    def handle(url: str, message: Message) -> bool:
        _postpone(sandbox, url, message)
        return False

    return _mail(sandbox, handle)


def reorder_messages(sandbox: Sandbox, _: Checker) -> AbstractContextManager[Effect]:
    """Every other message of a queue is overtaken."""
    numbers = {sandbox.queue_url(function): count() for function in sandbox.pollers}

    def handle(url: str, message: Message) -> bool:
        if is_overtaken := next(numbers[url]) % 2 == 0:
            _postpone(sandbox, url, message)
        return not is_overtaken

    return _mail(sandbox, handle)


@contextmanager
def lagging_ec2(sandbox: Sandbox, checker: Checker) -> Iterator[Effect]:
    """EC2 knows nothing of a new instance for a while."""
    before = len(checker.instances())
    sandbox.aws.set_delays(visible=LAG_SECONDS)
    try:
        yield lambda: len(checker.instances()) > before
    finally:
        sandbox.aws.set_delays(visible=1)


@contextmanager
def lagging_ec2_and_kill(sandbox: Sandbox, checker: Checker) -> Iterator[Effect]:
    """The next provisioner cannot find the instance that the killed one launched."""
    trap = Trap(
        lambda call: call.action == "CreateFleet", partial(deal, kill_after, sandbox, checker)
    )
    with lagging_ec2(sandbox, checker), sandbox.tap.through(trap):
        yield lambda: trap.is_sprung


@contextmanager
def stalled_planner(sandbox: Sandbox, checker: Checker) -> Iterator[Effect]:
    """Two of its calls each take half the lease. Neither times out, so it goes on as if nothing
    had happened, although a second copy has planned meanwhile."""
    stalled: list[str] = []

    def answer_late(call: Call, send: Send) -> Reply | None:
        reply = send(call)
        with checker.arranged.upset(is_fault=True):
            time.sleep(LEASE_SECONDS / 2 + 1)
        stalled.append(call.function)
        return reply

    def arrive_late(call: Call, send: Send) -> Reply | None:
        with checker.arranged.upset(is_fault=True):
            time.sleep(LEASE_SECONDS / 2)
            sandbox.functions.sweep(call.function)
        return send(call)

    first = Trap(lambda call: describe(call) == "PATCH leases renewTime", answer_late)
    second = Trap(
        lambda call: call.function in stalled and "nodeclaims" in call.action, arrive_late
    )
    with sandbox.tap.through(first), sandbox.tap.through(second):
        yield lambda: second.is_sprung


@contextmanager
def sold_out_zone(sandbox: Sandbox, _: Checker) -> Iterator[Effect]:
    subnets = [each.id.encode() for each in sandbox.aws.subnets() if each.zone == ZONE]
    asked = threading.Event()

    def note(call: Call, send: Send) -> Reply | None:
        if call.action == "CreateFleet" and any(each in call.body for each in subnets):
            asked.set()
        return send(call)

    sandbox.aws.sell_out(zone=ZONE)
    try:
        with sandbox.tap.through(note):
            yield asked.is_set
    finally:
        sandbox.aws.restock()


@contextmanager
def late_protected_pod(sandbox: Sandbox, checker: Checker) -> Iterator[Effect]:
    """The scheduler had chosen the node just before a move tainted it."""

    def land(call: Call, send: Send) -> Reply | None:
        metadata = {"name": LATE_POD, "annotations": {DO_NOT_DISRUPT: "true"}}
        spec = {"nodeName": call.name, "containers": [{"name": "late", "image": "pause"}]}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
        with checker.arranged.upset(checker.instance_of(call.name)):
            sandbox.kube.apply(pod)
        return send(call)

    with sandbox.tap.through(trap := Trap(Write("disruption", "PATCH nodes taints").matches, land)):
        yield lambda: trap.is_sprung


# Those that the soak test draws from.
LASTING: list[Condition] = [
    double_messages,
    drop_messages,
    delay_messages,
    reorder_messages,
    lagging_ec2,
    lagging_ec2_and_kill,
    sold_out_zone,
    stalled_planner,
]
