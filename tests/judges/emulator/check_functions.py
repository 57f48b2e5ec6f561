"""Each of the template's functions under the emulator, at work in the sandbox."""

import json
import time
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest
from manifests import deployment, node_class, node_pool
from observe import age_claims, name_of, wait_for_condition, wait_until_running
from stored import abridge_catalog

from joiner_sandbox.aws.config import NODE_ROLE_ARN
from joiner_sandbox.sandbox import PARAMETERS, Options, Sandbox
from joiner_sandbox.template.reader import read_stack
from joiner_sandbox.waiting import wait_for
from judges.emulator.host import EmulatedHost
from judges.emulator.program import emulator

STACK = read_stack(Options.template, PARAMETERS, "http://127.0.0.1:9")
QUEUED = [each.function for each in STACK.mappings]
NO_FAILURES = {"batchItemFailures": []}


@pytest.fixture(scope="module")
def emulated_sandbox(tmp_path_factory):
    options = Options(lambda_host=EmulatedHost)
    with Sandbox(tmp_path_factory.mktemp("emulated"), options) as sandbox:
        abridge_catalog(sandbox)
        yield sandbox


@pytest.fixture
def sandbox(emulated_sandbox, request):
    mark = request.node.get_closest_marker("parameters")
    emulated_sandbox.reset(**(mark.kwargs if mark else {}))
    return emulated_sandbox


def rest(sandbox):
    """Leaves the functions to the test's own invocations."""
    for name in sandbox.stack.functions:
        sandbox.functions.pause(name)
    wait_for(lambda: all(map(sandbox.functions.invocations, QUEUED)), "the first sweeps")
    wait_for(lambda: not any(map(sandbox.functions.running, QUEUED)), "the functions to rest")


def batch(sandbox, function, *bodies):
    [queue] = (each.queue for each in sandbox.stack.mappings if each.function == function)
    common = {"eventSource": "aws:sqs", "eventSourceARN": queue.arn, "awsRegion": "us-east-1"}
    common |= {"attributes": {"ApproximateReceiveCount": "1"}, "messageAttributes": {}}
    ids = ({"messageId": f"m{at}", "receiptHandle": f"r{at}"} for at in range(len(bodies)))
    return {"Records": [common | it | {"body": body} for it, body in zip(ids, bodies, strict=True)]}


def reported(sandbox, function):
    """The request IDs in the emulator's own reports."""
    lines = (entry.get("text", "") for entry in sandbox.logs(function))
    return [line.split()[2] for line in lines if line.startswith("REPORT RequestId:")]


def refuse_sign_in(sandbox, function):
    sandbox.aws.fail_next(
        "eks:DescribeCluster", code="AccessDeniedException", status=403, caller=function
    )


def test_a_nodes_whole_life(sandbox):
    """Queues and schedules drive the functions, and each leaves its own mark."""
    consolidating = {"consolidateAfter": "0s", "budgets": [{"nodes": "100%"}]}
    pool = node_pool(capacity=["spot"], disruption=consolidating)
    sandbox.kube.apply(node_class(), pool, deployment())
    wait_for_condition(sandbox, "ec2nodeclasses", "default", "Ready")
    wait_until_running(sandbox)
    [claim], [warned] = map(name_of, sandbox.kube.list("nodeclaims")), sandbox.aws.instances()
    wait_for_condition(sandbox, "nodeclaims", claim, "Initialized")

    sandbox.aws.interrupt(warned.id, notice=600)
    wait_for(lambda: not sandbox.kube.get("nodeclaims", claim), "the warned node's end", 120)
    wait_until_running(sandbox)
    assert [each.alive for each in sandbox.aws.instances()] == [False, True]

    sandbox.kube.delete("deployments", "web")
    age_claims(sandbox)
    wait_for(lambda: not sandbox.kube.list("nodeclaims"), "the empty node's end", 180)
    assert not any(each.alive for each in sandbox.aws.instances())

    done = {(call.caller, call.action) for call in sandbox.aws.calls() if call.outcome == "ok"}
    assert done >= {
        ("watcher", "sqs:SendMessage"),
        ("housekeeping", "ec2:DescribeSubnets"),
        ("provisioner", "ec2:CreateFleet"),
        ("lifecycle", "ec2:CreateTags"),
        ("interruption", "sqs:SendMessage"),
        ("disruption", "sqs:SendMessage"),
        ("termination", "ec2:TerminateInstances"),
    }
    invocations = sandbox.functions.invocations()
    assert [each for each in invocations if each.error] == []
    for name in QUEUED:
        answers = [it.response for it in invocations if (it.function, it.trigger) == (name, "sqs")]
        assert NO_FAILURES in answers and reported(sandbox, name)
        assert sandbox.dead_letters(name) == 0


@pytest.mark.parameters(Watcher="off")
@pytest.mark.parametrize("name", QUEUED)
def test_a_function_answers_cold_and_warm_and_outlives_an_error(sandbox, name):
    rest(sandbox)
    sandbox.functions.retire(name)
    refuse_sign_in(sandbox, name)
    failed = sandbox.functions.sweep(name)
    assert failed.cold
    assert failed.response.keys() == {"errorType", "errorMessage"}
    assert failed.response["errorType"] == "SweepFailed"
    assert "finding the cluster" in failed.response["errorMessage"]

    refuse_sign_in(sandbox, name)
    kept = sandbox.functions.invoke(name, batch(sandbox, name, "{}", "{}"))
    assert kept.response == {"batchItemFailures": [{"itemIdentifier": it} for it in ("m0", "m1")]}

    began, last = datetime.now(UTC).replace(microsecond=0), sandbox.aws.calls()[-1].number
    swept = sandbox.functions.sweep(name)
    assert (swept.error, swept.response) == (None, None)
    woken = sandbox.functions.invoke(name, batch(sandbox, name, "{}"))
    assert (woken.error, woken.response) == (None, NO_FAILURES)
    assert {(it.cold, it.process) for it in (kept, swept, woken)} == {(False, failed.process)}
    # A warm process keeps its sign-in.
    assert len(sandbox.aws.calls("eks:DescribeCluster", caller=name, after=last)) == 1
    beats = sandbox.kube.get("configmaps", "joiner-heartbeats", "joiner")["data"]
    assert datetime.fromisoformat(json.loads(beats[f"{name}.v1.json"])["time"]) >= began

    errors = [entry for entry in sandbox.logs(name) if entry.get("level") == "ERROR"]
    assert errors
    assert {each["span"]["requestId"] for each in errors} <= set(reported(sandbox, name))


def test_the_watcher_outlives_an_error_and_then_watches_for_its_minute(sandbox):
    for name in sandbox.stack.functions:
        sandbox.functions.pause(name)
    sandbox.functions.kill("watcher")
    wait_for(lambda: not sandbox.functions.running("watcher"), "the watcher's end")
    refuse_sign_in(sandbox, "watcher")
    failed = sandbox.functions.sweep("watcher")
    assert (failed.cold, failed.response["errorType"]) == (True, "SweepFailed")

    last, watching = sandbox.aws.calls()[-1].number, sandbox.functions.sweep_async("watcher")

    def wakes_housekeeping():
        sandbox.kube.apply(node_class(f"class-{time.monotonic_ns()}"))
        calls = sandbox.aws.calls("sqs:SendMessage", caller="watcher", after=last)
        return sandbox.queue_url("housekeeping") in {it.parameters["QueueUrl"] for it in calls}

    wait_for(wakes_housekeeping, "a wake-up", every=1)
    watched = watching.result(120)
    assert (watched.error, watched.response) == (None, None)
    assert (watched.cold, watched.process) == (False, failed.process)
    assert 60 < watched.duration < STACK.functions["watcher"].timeout


@pytest.mark.parameters(Watcher="off")
def test_the_installer_answers_cloudformation_and_repairs_when_warm(sandbox):
    # The sandbox began with its `Create`.
    entry = {"clusterName": "sandbox", "principalArn": NODE_ROLE_ARN}
    assert (
        sandbox.client("eks").describe_access_entry(**entry)["accessEntry"]["type"] == "EC2_LINUX"
    )
    [resource], host = sandbox.stack.custom_resources, sandbox.installation.host
    for kind in ("Create", "Delete", "Update"):
        answer = sandbox.installation.request(kind, resource)
        assert (answer["Status"], answer["PhysicalResourceId"]) == ("SUCCESS", "joiner/sandbox")
        assert reported(sandbox, "installer")
    [updated] = host.invocations()

    failed = host.invoke("installer", {"ResourceProperties": {"LinuxNodeRoles": "not a list"}})
    assert failed.response.keys() == {"errorType", "errorMessage"}
    assert failed.response["errorType"] == "InstallFailed"
    assert "reading the resource's properties" in failed.response["errorMessage"]

    sandbox.kube.delete("clusterroles", "joiner:viewer")
    repaired = host.invoke("installer", {})
    assert repaired.error is None and sandbox.kube.get("clusterroles", "joiner:viewer")
    assert (updated.cold, repaired.cold, repaired.process) == (True, False, updated.process)


@pytest.mark.parameters(Watcher="off")
def test_a_function_that_is_kept_waiting_answers_before_the_emulators_deadline(sandbox):
    rest(sandbox)
    with sandbox.frozen("kube-apiserver"):
        late = sandbox.functions.sweep("interruption")
    assert late.response == {"errorType": "SweepFailed", "errorMessage": "ran out of time"}
    assert late.duration > 15
    following = sandbox.functions.sweep("interruption")
    assert (following.error, following.process) == (None, late.process)


@pytest.mark.parameters(Watcher="off")
def test_a_function_with_a_wrong_variable_fails_and_its_log_says_why(sandbox):
    function = sandbox.stack.functions["lifecycle"]
    wrong = replace(function, environment=function.environment | {"MODE": "sideways"})
    functions = sandbox.stack.functions | {"lifecycle": wrong}
    sandbox.functions.deploy(replace(sandbox.stack, functions=functions, schedules=[]))
    assert sandbox.functions.invoke("lifecycle", {}).error
    assert any("MODE" in entry.get("text", "") for entry in sandbox.logs("lifecycle"))


@pytest.mark.parameters(Watcher="off")
def test_a_function_is_its_packages_bootstrap_and_its_emulator_listens_only_on_loopback(sandbox):
    rest(sandbox)
    function = Path(f"/proc/{sandbox.functions.sweep('lifecycle').process}")
    assert [each.name for each in (function / "cwd").iterdir()] == ["bootstrap"]
    assert (function / "exe").samefile(function / "cwd/bootstrap")

    parent = Path("/proc", (function / "stat").read_text().rpartition(")")[2].split()[1])
    assert (parent / "exe").samefile(emulator())
    sockets = {str(each.readlink()) for each in (parent / "fd").iterdir()}
    tables = (path.read_text() for path in (parent / "net").glob("tcp*"))
    rows = [line.split() for table in tables for line in table.splitlines()[1:]]
    listening = [row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets]
    assert [each.partition(":")[0] for each in listening] == ["0100007F"] * 2
