"""Interceptors that each take one safeguard away, to show that the checks can fail."""

import json
from dataclasses import replace
from urllib.parse import urlencode

from faults.checker import Checker
from faults.conditions import LATE_POD
from faults.invariants import name
from joiner_sandbox.sandbox import Sandbox
from joiner_sandbox.tap.calls import Call, Reply, Send, failure
from joiner_sandbox.waiting import wait_for

LEASE = "joiner-planner"


def no_client_token(call: Call, send: Send) -> Reply | None:
    if call.action != "CreateFleet":
        return send(call)
    rest = {key: value for key, value in call.parameters.items() if key != "ClientToken"}
    return send(replace(call, body=urlencode(rest).encode()))


def no_lease(call: Call, send: Send) -> Reply | None:
    """The planners' lease is always free, every write to it succeeds, and no claim is late."""
    if call.action == "POST nodeclaims":
        claim = json.loads(call.body)
        del claim["metadata"]["annotations"]["joiner/create-by"]
        return send(replace(call, body=json.dumps(claim).encode()))
    if not call.action.endswith(" leases") or LEASE not in call.path + call.body.decode():
        return send(call)
    if call.method == "GET":
        return Reply(404, json.dumps(failure(404, "NotFound")).encode())
    metadata = {"name": LEASE, "namespace": "joiner", "resourceVersion": "1"}
    lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata}
    return Reply(200, json.dumps(lease | {"spec": call.parameters["spec"]}).encode())


def no_second_read(call: Call, send: Send) -> Reply | None:
    """Disruption goes by the pods that it saw before it tainted the node."""
    reply = send(call)
    is_read = (call.function, call.action) == ("disruption", "GET pods")
    if not (is_read and reply and reply.status == 200 and isinstance(reply.body, bytes)):
        return reply
    listed = json.loads(reply.body)
    listed["items"] = [pod for pod in listed["items"] or [] if name(pod) != LATE_POD]
    return replace(reply, body=json.dumps(listed).encode())


def second_planner(sandbox: Sandbox, _: Checker, call: Call, send: Send) -> Reply | None:
    """Like `second_copy`, but it waits for that copy's claim, however slow the machine is."""

    def has_planned() -> bool:
        sandbox.functions.sweep(call.function)
        return bool(sandbox.kube.list("nodeclaims"))

    wait_for(has_planned, "the second planner's claim", every=2)
    return send(call)
