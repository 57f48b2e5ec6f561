"""What a user would see in the cluster and the account."""

import time

from joiner_sandbox.waiting import wait_for

SWEPT = ("housekeeping", "provisioner", "lifecycle")
# Longer than the provisioner waits for more pods to join a batch.
QUIET_SECONDS = 3


def name_of(item):
    return item["metadata"]["name"]


def pods(sandbox, app="web", phase="Running"):
    return sandbox.kube.list("pods", labels=f"app={app}", fields=f"status.phase={phase}")


def wait_until_running(sandbox, count=1, app="web"):
    wait_for(lambda: len(pods(sandbox, app)) == count, f"{count} running pods of {app}")


def condition(item, kind):
    conditions = (item or {}).get("status", {}).get("conditions", [])
    return next((each for each in conditions if each["type"] == kind), {})


def wait_for_condition(sandbox, resource, name, kind, status="True"):
    def reached():
        found = condition(sandbox.kube.get(resource, name), kind)
        return found.get("status") == status and found

    return wait_for(reached, f"{kind}={status} on {resource}/{name}")


def wait_for_warning(sandbox, kind, name, saying=""):
    """Joiner's own warning about an object, not the scheduler's."""

    def warning():
        fields = f"involvedObject.kind={kind},involvedObject.name={name},type=Warning,source=joiner"
        events = sandbox.kube.list("events", fields=fields)
        return next((event for event in events if saying in event["message"]), None)

    return wait_for(warning, f"a warning about {kind}/{name} that says {saying!r}")


def sweep(sandbox):
    for function in SWEPT:
        assert sandbox.functions.sweep(function).error is None


def is_idle(sandbox, function):
    return not (sandbox.functions.running(function) or sandbox.queued(function))


def age_claims(sandbox, seconds=120):
    """A new node is left alone for the pods that it was launched for, for up to 90 s."""
    for claim in map(name_of, sandbox.kube.list("nodeclaims")):
        sandbox.backdate(claim, seconds)


def retry_launches(sandbox):
    """Skips the 10 s that a failed launch waits for its next attempt."""
    age_claims(sandbox, 10)
    sandbox.functions.sweep("provisioner")


def launched_in_all(sandbox, count):
    """The instances, having checked that further passes launch no more and nothing was refused."""
    sweep(sandbox)
    # A message stays queued while it is handled, so an empty queue leaves no launch to come.
    end = time.monotonic() + QUIET_SECONDS
    wait_for(lambda: is_idle(sandbox, "provisioner") or time.monotonic() > end, "a quiet moment")
    assert len(sandbox.aws.instances()) == count
    assert sandbox.kubelet.refusals == {}
    assert [call.message for call in sandbox.aws.calls() if "not authorized" in call.message] == []
    return sandbox.aws.instances()


def fleet_markets(sandbox):
    calls = sandbox.aws.calls("ec2:CreateFleet")
    return [
        call.parameters["TargetCapacitySpecification"]["DefaultTargetCapacityType"]
        for call in calls
    ]


def fleet_overrides(call):
    return [
        override
        for config in call.parameters["LaunchTemplateConfigs"]
        for override in config["Overrides"]
    ]
