import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from fake_functions import install_bootstrap

from joiner_sandbox.functions.host import LambdaHost, NotInvoked
from joiner_sandbox.functions.poller import failed_items
from joiner_sandbox.processes import Processes
from joiner_sandbox.sandbox import CHECKOUT
from joiner_sandbox.template.stack import Function, Schedule, Stack
from joiner_sandbox.waiting import holds, wait_for

FUNCTION = Function(
    name="fake",
    arn="arn:aws:lambda:us-east-1:123456789012:function:fake",
    binary="joiner-fake",
    memory_mib=128,
    timeout=60,
    environment={"MODE": "active"},
    role_arn="role",
    policies=[],
    reserved_concurrency=None,
    allows_recursion=False,
    async_retries=2,
    max_event_age=60,
)


@pytest.fixture
def deploy(tmp_path):
    processes = Processes(tmp_path)
    host = LambdaHost(install_bootstrap(tmp_path, FUNCTION.binary), processes, lambda _: {})

    def deploy(schedules=(), **changes):
        host.deploy(Stack({"fake": replace(FUNCTION, **changes)}, {}, [], schedules, [], []))
        return host

    yield deploy
    host.undeploy()
    processes.stop()


def state(pid):
    """The kernel's letter for it: T is stopped. None once it has ended."""
    try:
        letter = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return None
    return None if letter == "Z" else letter


def test_a_warm_process_is_frozen_and_reused(deploy):
    host = deploy()
    first = host.invoke("fake", {})
    wait_for(lambda: state(first.response["pid"]) == "T", "the freeze")
    second = host.invoke("fake", {})
    assert second.response["pid"] == first.response["pid"]
    assert (first.cold, second.cold) == (True, False)
    assert second.peak_memory_mib > 1
    assert host.invocations("fake") == [first, second]


def test_a_function_sees_none_of_the_users_environment(deploy, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "production")
    environment = deploy().invoke("fake", {}).response["environment"]
    assert environment["MODE"] == "active"
    assert environment["AWS_LAMBDA_FUNCTION_MEMORY_SIZE"] == "128"
    assert "AWS_PROFILE" not in environment


@pytest.mark.parametrize(
    ("event", "error", "next_is_cold"),
    [
        ({"fail": "no"}, "Bad: no", False),
        ({"exit": 3}, "Runtime.ExitError: status 3", True),
        ({"sleep": 60}, "Sandbox.Timedout: after 3 s", True),
    ],
)
def test_a_failure_is_reported_and_the_next_invocation_works(deploy, event, error, next_is_cold):
    host = deploy(timeout=3)
    assert host.invoke("fake", event).error == error
    following = host.invoke("fake", {})
    assert (following.error, following.cold) == (None, next_is_cold)


def test_a_function_starts_in_its_task_root_with_lambdas_variables(deploy):
    seen = deploy().invoke("fake", {}).response
    assert seen["folder"] == seen["environment"]["LAMBDA_TASK_ROOT"]
    assert {"AWS_LAMBDA_LOG_GROUP_NAME", "AWS_LAMBDA_LOG_STREAM_NAME"} <= seen["environment"].keys()


@pytest.mark.parametrize(
    ("event", "error", "statuses"),
    [
        ({"post": ["invocation/{id}/response"]}, None, [202, 403]),
        ({"post": ["invocation/another/response"]}, None, [400, 202]),
        ({"post": ["init/error"]}, None, [403, 202]),
        ({"post": ["unknown"]}, None, [404, 202]),
        ({"padding": 6 << 20}, "Function.ResponseSizeTooLarge", [413]),
    ],
)
def test_the_runtime_api_refuses_as_awss_emulator_does(deploy, event, error, statuses):
    host = deploy()
    first, second = host.invoke("fake", event), host.invoke("fake", {})
    assert (first.error and first.error.partition(":")[0]) == error
    assert second.response["statuses"] == [200, *statuses, 200]


def test_invocations_run_side_by_side_up_to_the_reserved_concurrency(deploy):
    host = deploy(reserved_concurrency=2, async_retries=0)
    futures = [host.invoke_async("fake", {"sleep": 60}) for _ in range(2)]
    wait_for(lambda: host.running("fake") == 2, "both invocations")
    with pytest.raises(NotInvoked, match="TooManyRequests"):
        host.invoke("fake", {})
    assert host.kill("fake") == 2
    assert [each.result(30).error for each in futures] == ["Runtime.ExitError: status -9"] * 2


def test_a_frozen_invocation_goes_on_when_thawed(deploy, tmp_path):
    host = deploy()
    future = host.invoke_async("fake", {"sleep": 2})
    wait_for(lambda: host.running("fake") and (tmp_path / "fake.log").read_text(), "the event")
    host.freeze("fake")
    holds(lambda: not future.done(), "frozen", 2.5)
    host.thaw("fake")
    assert future.result(30).error is None


def test_an_asynchronous_failure_is_retried_twice(deploy):
    host = deploy()
    host.retry_delay = 0.01
    assert host.invoke_async("fake", {"fail": "no"}).result(30).error == "Bad: no"
    assert len(host.invocations()) == 3


def test_a_schedule_repeats(deploy):
    host = deploy([Schedule("fake", "rule", 0.2)])
    wait_for(lambda: len(host.invocations()) >= 3, "three sweeps")
    assert {each.trigger for each in host.invocations()} == {"schedule"}


@pytest.mark.parametrize(("allowed", "hops"), [(False, 16), (True, 20)])
def test_a_chain_stops_after_16_hops_unless_recursion_is_allowed(deploy, allowed, hops):
    host = deploy(allows_recursion=allowed)
    trace = None
    for _ in range(20):
        try:
            trace = host.invoke("fake", {}, parent_trace=trace).response["trace"]
        except NotInvoked:
            break
    assert len(host.invocations()) == hops


@pytest.mark.parametrize(
    ("response", "failed"),
    [
        (None, set()),
        ({}, set()),
        ({"batchItemFailures": None}, set()),
        ({"batchItemFailures": [{"itemIdentifier": "a"}]}, {"a"}),
        ({"batchItemFailures": [{"itemIdentifier": "unknown"}]}, {"a", "b"}),
        ({"batchItemFailures": [{"itemIdentifier": None}]}, {"a", "b"}),
        ({"batchItemFailures": [{"item_identifier": "a"}]}, {"a", "b"}),
        (b"not JSON", {"a", "b"}),
    ],
)
def test_a_malformed_batch_response_fails_the_whole_batch(response, failed):
    assert failed_items(response, {"a", "b"}) == failed


def test_children_end_with_a_killed_sandbox_even_when_frozen(tmp_path):
    script = (
        "import pathlib, time; from joiner_sandbox.processes import Processes;"
        "processes = Processes(pathlib.Path(), pathlib.Path('ready'));"
        "print(processes.spawn('child', ['/bin/sleep', '600'], {}).pid, flush=True);"
        "time.sleep(600)"
    )
    (tmp_path / "ready").touch()
    with subprocess.Popen(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env={"PYTHONPATH": str(CHECKOUT / "sandbox")},
        stdout=subprocess.PIPE,
    ) as parent:
        child = int(parent.stdout.readline())
        os.kill(child, signal.SIGSTOP)
        parent.kill()
    wait_for(lambda: state(child) is None, "the child's end")
    wait_for(lambda: not (tmp_path / "ready").exists(), "the marker's removal")
