"""One function under the emulator and under the sandbox's own Lambda. Both must treat it alike."""

import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest

from joiner_sandbox.account import Account
from joiner_sandbox.functions.host import LambdaHost
from joiner_sandbox.processes import Processes
from joiner_sandbox.sandbox import PARAMETERS, Options
from joiner_sandbox.template.reader import read_stack
from joiner_sandbox.template.stack import Stack
from judges.emulator.host import EmulatedHost

MIB = 1 << 20


@pytest.fixture
def on_both(tmp_path):
    """Sends the events to each, and returns the emulator's invocations and the sandbox's."""
    function = read_stack(Options.template, PARAMETERS, "http://127.0.0.1:9").functions["lifecycle"]
    script = Path(__file__).with_name("probe.py")
    (tmp_path / function.binary).write_text(f'#!/bin/sh\nexec "{sys.executable}" -IS "{script}"\n')
    (tmp_path / function.binary).chmod(0o755)

    def run(kind, events, changes):
        with ExitStack() as cleanup:
            cleanup.callback((processes := Processes(logs)).stop)
            cleanup.callback((host := kind(tmp_path, processes, Account().variables)).undeploy)
            host.deploy(Stack({function.name: replace(function, **changes)}, {}, [], [], [], []))
            return [host.invoke(function.name, each) for each in events]

    (logs := tmp_path / "logs").mkdir()
    return lambda *events, **changes: [
        run(it, events, changes) for it in (EmulatedHost, LambdaHost)
    ]


def error_type(invocation):
    return invocation.error and invocation.error.partition(":")[0]


def test_a_function_gets_the_same_headers_variables_folder_and_time(on_both):
    theirs, ours = (each.response for [each] in on_both({}))

    def headers(seen):
        return {name for name in seen["headers"] if name.startswith(("lambda-", "content-type"))}

    # Lambda sends a trace header, and the emulator has no tracing.
    assert headers(theirs) == headers(ours) - {"lambda-runtime-trace-id"}
    assert theirs["variables"].keys() - ours["variables"].keys() == {
        # The emulator's own setting, which it passes on.
        "AWS_LAMBDA_FUNCTION_TIMEOUT",
        # The sandbox has no metadata service, which Joiner does not call.
        "AWS_LAMBDA_METADATA_API",
        "AWS_LAMBDA_METADATA_TOKEN",
    }
    for seen in (theirs, ours):
        assert seen["folder"] == seen["variables"]["LAMBDA_TASK_ROOT"]
        assert 55 < seen["seconds_left"] <= 60


@pytest.mark.parametrize(
    ("event", "error"),
    [
        ({}, None),
        ({"calls": ["error"]}, "Asked"),
        ({"calls": ["response", "response"]}, None),
        ({"calls": ["response", "error"]}, None),
        ({"calls": ["error", "response"]}, "Asked"),
        ({"calls": ["another's response", "response"]}, None),
        ({"calls": ["init error", "response"]}, None),
        ({"calls": ["unknown path", "response"]}, None),
        ({"padding": 5 * MIB}, None),
        ({"padding": 6 * MIB}, "Function.ResponseSizeTooLarge"),
        ({"exit": 3}, "Runtime.ExitError"),
        ({"exit": 0}, "Runtime.ExitError"),
        ({"sleep": 60}, "Sandbox.Timedout"),
    ],
    ids=str,
)
def test_an_invocation_ends_alike_and_leaves_the_same_for_the_next(on_both, event, error):
    theirs, ours = (
        (error_type(first), second.error, second.cold, second.response["statuses"])
        for first, second in on_both(event, {}, timeout=3)
    )
    assert theirs[:2] == (error, None)
    assert ours == theirs


def test_an_error_at_the_start_is_reported_alike(on_both):
    runs = on_both({}, environment={"FAIL_AT_START": "reported"})
    assert [error_type(each) for [each] in runs] == ["Runtime.BadStart"] * 2


def test_an_exit_at_the_start_fails_the_invocation(on_both):
    [theirs], [ours] = on_both({}, environment={"FAIL_AT_START": "silent"})
    # The emulator names no cause.
    assert theirs.error == "Emulator.Failed: status 502"
    assert error_type(ours) == "Runtime.ExitError"
