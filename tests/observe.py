"""What a user would see in the cluster and the account."""

from joiner_sandbox.waiting import holds, wait_for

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


def launched_in_all(sandbox, count):
    """The instances, having checked that further passes launch no more and nothing was refused."""
    sweep(sandbox)
    holds(
        lambda: len(sandbox.aws.instances()) == count, f"exactly {count} instances", QUIET_SECONDS
    )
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
