"""Where the sandbox's own IAM differs from the simulator and the reference."""

import json
import re
from collections.abc import Iterator

from joiner_sandbox.aws.client import Call
from joiner_sandbox.template.stack import Stack
from judges.iam.judge import Judge


def differences(judge: Judge, stack: Stack) -> Iterator[str]:
    yield from _in_policies(judge, stack)
    for call in judge.recording.calls:
        # An injected fault, or a missing EC2 resource, is answered before any check.
        if call.checked or call.outcome == "ok":
            yield from _in_call(judge, call)
    for attempt in judge.recording.attempts:
        yield from _in_call(judge, attempt.call)


def _in_policies(judge: Judge, stack: Stack) -> Iterator[str]:
    def text(policies: object) -> str:
        # The sandbox gives a log group a generated name. It has no CloudWatch Logs.
        return re.sub(r"log-group:[^:]+", "log-group", json.dumps(policies, sort_keys=True))

    installers = (each.function for each in stack.custom_resources)
    for function in (*stack.functions.values(), *installers):
        expanded = judge.deployment.roles[function.name].policies.values()
        if sorted(map(text, expanded)) != sorted(map(text, function.policies)):
            yield f"the sandbox gives {function.name} other policies than the SAM transform does"


def _in_call(judge: Judge, call: Call) -> Iterator[str]:
    requests = judge.requests_of(call)
    allowed, is_refused = all(map(judge.allows, requests)), "is not authorized" in call.message
    if allowed == is_refused:
        verb = "refuses" if is_refused else "allows"
        yield f"the sandbox alone {verb} {call.action} by {call.caller}"
    # The sandbox stops at the first refusal. A fleet's dry run stops before the launch.
    if not is_refused:
        asked = set(map(_by_type, map(str, requests)))
        if call.action == "ec2:CreateFleet (dry run)":
            asked = {each for each in asked if each.startswith("ec2:CreateFleet")}
        for each in asked - set(map(_by_type, call.checked)):
            yield f"for {call.action} the sandbox does not check {each}"


def _by_type(permission: str) -> str:
    """Without the ID, since a fleet tries only some of its overrides."""
    return permission.partition("/")[0]
