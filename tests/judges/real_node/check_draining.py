"""Real containers run on a launched node, and a drain gives them their signal and their time."""

import time

from manifests import daemon_set, deployment, node_class, node_pool
from observe import condition, name_of, pods

from joiner_sandbox.waiting import wait_for
from judges.real_node.image import IMAGE

GRACE_SECONDS = 8
WORK_SECONDS = 3
DEADLINE_SECONDS = 12
# What the kubelet, and a container's own beat, may add on a busy machine.
SLACK_SECONDS = 2.5
# Each file's time says when: the container was last alive, got SIGTERM, and ended by itself.
SCRIPT = """\
trap 'echo > /out/{name}.term; {on_term}' TERM
while true; do echo > /out/{name}.alive; sleep 0.1; done
"""


def real(workload, grace, on_term=":"):
    pod, name = workload["spec"]["template"]["spec"], name_of(workload)
    pod["terminationGracePeriodSeconds"] = grace
    pod["volumes"] = [{"name": "out", "hostPath": {"path": "/instance"}}]
    pod["containers"][0] |= {
        "image": IMAGE,
        "imagePullPolicy": "Never",
        "command": ["/bin/sh", "-c", SCRIPT.format(name=name, on_term=on_term)],
        "volumeMounts": [{"name": "out", "mountPath": "/out"}],
    }
    return workload


def when(machine, event):
    file = machine.folder / event
    return file.stat().st_mtime if file.exists() else None


def next_instance(sandbox, number):
    return wait_for(lambda: sandbox.aws.instances()[number:], "a launch")[0]


def join(sandbox, boot, instance):
    machine = boot(instance)
    machine.initialise()

    def is_initialised():
        claims = sandbox.kube.list("nodeclaims")
        own = (each for each in claims if each.get("status", {}).get("nodeName") == machine.name)
        return condition(next(own, None), "Initialized").get("status") == "True"

    wait_for(is_initialised, "the claim to be initialised")
    return machine


def runs(sandbox, machine, *apps):
    def running(app):
        here = [each for each in pods(sandbox, app) if each["spec"]["nodeName"] == machine.name]
        return here and here[0]["status"].get("podIP") and when(machine, f"{app}.alive")

    wait_for(lambda: all(map(running, apps)), f"{apps} to run; the logs are in {machine.folder}")


def terminated(sandbox, machine):
    """When Joiner asked EC2 to end it."""
    (call, *_) = wait_for(lambda: sandbox.aws.calls("ec2:TerminateInstances"), "the instance's end")
    assert call.parameters["InstanceIds"] == [machine.instance.id]
    machine.power_off()
    wait_for(lambda: not sandbox.kube.get("nodes", machine.name), "the node to go")
    return call.time


def test_a_drain_waits_for_room_and_then_for_each_container(sandbox, boot):
    finish = f"sleep {WORK_SECONDS}; echo > /out/polite.done; exit"
    sandbox.kube.apply(
        node_class(),
        node_pool(types=["m6a.large"]),
        real(daemon_set("agent", "100m"), 30, "exit"),
        real(deployment("polite"), 30, finish),
        real(deployment("deaf"), GRACE_SECONDS),
    )
    old = join(sandbox, boot, next_instance(sandbox, 0))
    runs(sandbox, old, "agent", "polite", "deaf")

    sandbox.kube.delete("nodes", old.name)
    replacement = next_instance(sandbox, 1)
    time.sleep(WORK_SECONDS)
    assert (when(old, "polite.term"), when(old, "deaf.term")) == (None, None)
    new = join(sandbox, boot, replacement)
    ended = terminated(sandbox, old)
    runs(sandbox, new, "agent", "polite", "deaf")

    worked = when(old, "polite.done") - when(old, "polite.term")
    lasted = when(old, "deaf.alive") - when(old, "deaf.term")
    print(f"Stopped by itself {worked:.1f} s after SIGTERM; killed {lasted:.1f} s after it")
    assert WORK_SECONDS - 0.1 < worked < WORK_SECONDS + SLACK_SECONDS
    assert abs(lasted - GRACE_SECONDS) < SLACK_SECONDS
    assert when(old, "deaf.alive") < when(old, "agent.term") < ended
    assert len(sandbox.aws.instances()) == 2


def test_a_deadline_shortens_the_grace_period(sandbox, boot):
    workload = real(deployment("deaf"), 600)
    workload["spec"]["template"]["metadata"]["annotations"] = {
        "karpenter.sh/do-not-disrupt": "true"
    }
    limit = {"terminationGracePeriod": f"{DEADLINE_SECONDS}s"}
    sandbox.kube.apply(node_class(), node_pool(types=["m6a.large"], template=limit), workload)
    old = join(sandbox, boot, next_instance(sandbox, 0))
    runs(sandbox, old, "deaf")

    deleted = time.time()
    sandbox.kube.delete("nodes", old.name)
    ended = terminated(sandbox, old)
    signalled, killed = (when(old, f"deaf.{each}") - deleted for each in ("term", "alive"))
    print(f"SIGTERM {signalled:.1f} s after the deletion; killed {killed:.1f} s after it")
    assert signalled < DEADLINE_SECONDS / 2
    assert abs(killed - DEADLINE_SECONDS) < SLACK_SECONDS
    assert deleted + killed < ended
