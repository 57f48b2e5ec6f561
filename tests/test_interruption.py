"""What Joiner does when EC2 announces the end of a node."""

import json
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from email.utils import formatdate

import pytest
from manifests import CAPACITY_TYPE, deployment, node_class, node_pool
from observe import name_of, pods, wait_for_warning, wait_until_running

from joiner_sandbox.cluster.kube import KubeError
from joiner_sandbox.waiting import wait_for

SPOT = "EC2 Spot Instance Interruption Warning"
REBALANCE = "EC2 Instance Rebalance Recommendation"
STATE = "EC2 Instance State-change Notification"
RESERVATION = "EC2 Capacity Reservation Instance Interruption Warning"
DEADLINE = "karpenter.sh/nodeclaim-termination-timestamp"
REASON = "joiner/departure-reason"
MAINTENANCE = "joiner/scheduled-maintenance"
DISRUPTED = {"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}
COUNTER = "karpenter_interruption_received_messages_total"
THREE_WEEKS = 21 * 86_400


def start(sandbox, count=1, capacity="spot", annotations=None, **class_spec):
    """Claims with one pod each. Termination is held, so that a deleted claim stays to be read."""
    pool = node_pool(types=["c6a.large"], capacity=[capacity])
    pool["metadata"]["annotations"] = annotations or {}
    sandbox.kube.apply(node_class(**class_spec), pool, deployment(replicas=count, cpu="1500m"))
    wait_until_running(sandbox, count)
    wait_for(
        lambda: all("nodeName" in each["status"] for each in sandbox.kube.list("nodeclaims")),
        "registered claims",
    )
    sandbox.functions.pause("termination")
    return sandbox.kube.list("nodeclaims")


def instance_of(claim):
    return claim["status"]["providerID"].rpartition("/")[2]


def publish(sandbox, detail_type, claim, at=None, **detail):
    sandbox.aws.publish("aws.ec2", detail_type, {"instance-id": instance_of(claim), **detail}, at)


def announce(sandbox, claim, starts_at, **more):
    detail = {
        "service": "EC2",
        "eventTypeCategory": "scheduledChange",
        "eventArn": "arn:aws:health:us-east-1::event/EC2/STOP/1",
        "startTime": formatdate(starts_at, usegmt=True),
        "affectedEntities": [{"entityValue": "i-0fff"}, {"entityValue": instance_of(claim)}],
    }
    sandbox.aws.publish("aws.health", "AWS Health Event", {**detail, **more})


def settle(sandbox):
    wait_for(lambda: sandbox.queued("interruption") == 0, "an empty interruption queue")


def sweep(sandbox):
    assert sandbox.functions.sweep("interruption").error is None


def metadata(sandbox, claim):
    return sandbox.kube.get("nodeclaims", name_of(claim))["metadata"]


def node_of(sandbox, claim):
    return sandbox.kube.get("nodes", claim["status"]["nodeName"])


def fate(sandbox, claim):
    """The reason and deadline of a node that is leaving, or None for one that is untouched."""
    stored = metadata(sandbox, claim)
    taints = node_of(sandbox, claim)["spec"].get("taints", [])
    is_tainted = any(DISRUPTED.items() <= each.items() for each in taints)
    is_leaving = "deletionTimestamp" in stored or "joiner/draining-since" in stored["annotations"]
    assert is_tainted == is_leaving == (REASON in stored["annotations"])
    deadline = stored["annotations"].get(DEADLINE)
    seconds = deadline and datetime.fromisoformat(deadline).timestamp()
    return (stored["annotations"][REASON], seconds) if is_tainted else None


def wait_for_drain(sandbox, claim):
    """Of a node that a move replaces first."""
    wait_for(lambda: REASON in metadata(sandbox, claim)["annotations"], "the drain", 150)
    return fate(sandbox, claim)


def counted(sandbox):
    logs = [*sandbox.logs("interruption"), *sandbox.logs("disruption")]
    documents = [entry for entry in logs if COUNTER in entry]
    return sorted(each["message_type"] for each in documents for _ in range(int(each[COUNTER])))


def logged(sandbox, message):
    return [entry for entry in sandbox.logs("interruption") if entry.get("message") == message]


def test_a_spot_warning_brings_a_replacement_from_another_pool_before_the_node_ends(sandbox):
    (claim,) = start(sandbox)
    (old,) = sandbox.aws.instances()
    now = int(time.time())
    for _ in range(2):
        publish(sandbox, SPOT, claim, now)
    wait_for(lambda: len(sandbox.aws.instances()) == 2, "a replacement")
    settle(sandbox)
    assert fate(sandbox, claim) == ("spot_interrupted", now + 110)
    assert [pod["spec"]["nodeName"] for pod in pods(sandbox)] == [claim["status"]["nodeName"]]
    assert sandbox.aws.instances()[1].zone != old.zone
    wait_for_warning(sandbox, "Node", claim["status"]["nodeName"], "taking this spot instance")

    sandbox.functions.resume("termination")
    wait_for(lambda: not sandbox.kube.get("nodeclaims", name_of(claim)), "the claim's end", 100)
    wait_until_running(sandbox)
    assert [each.alive for each in sandbox.aws.instances()] == [False, True]

    # The node is gone, and EC2 says so once more.
    publish(sandbox, STATE, claim, state="terminated")
    settle(sandbox)
    assert [fate(sandbox, each) for each in sandbox.kube.list("nodeclaims")] == [None]
    assert counted(sandbox) == ["spot_interrupted"]
    assert sandbox.dead_letters("interruption") == 0


def test_each_kind_of_message_has_its_effect_and_a_foreign_one_none(sandbox):
    claims = stopped, ended, reclaimed, retired, at_risk = start(sandbox, 5)
    sandbox.functions.pause("provisioner")
    now = int(time.time())
    publish(sandbox, STATE, stopped, state="stopping")
    publish(sandbox, STATE, ended, state="shutting-down")
    publish(sandbox, RESERVATION, reclaimed, now)
    announce(sandbox, retired, now + 500)
    publish(sandbox, REBALANCE, at_risk)
    sandbox.aws.publish("aws.ec2", SPOT, {"instance-id": "i-0123456789abcdef0"})
    settle(sandbox)
    fates = [
        ("instance_stopped", None),
        ("instance_terminated", None),
        ("capacity_reservation_interrupted", now + 110),
        ("scheduled_change", now + 500),
    ]
    assert [fate(sandbox, claim) for claim in claims] == [*fates, None]
    assert counted(sandbox) == sorted(kind for kind, _ in fates)
    assert sandbox.kube.list("events", fields="reason=SpotRebalanceRecommendation")
    assert sandbox.dead_letters("interruption") == 0


def test_a_malformed_message_is_set_aside_and_its_batch_succeeds(sandbox):
    (claim,) = start(sandbox)
    good = {
        "version": "0",
        "time": datetime.now(UTC).isoformat(),
        "source": "aws.ec2",
        "detail-type": SPOT,
        "detail": {"instance-id": instance_of(claim)},
    }
    bodies = ["{oops", json.dumps(good), json.dumps({**good, "time": "noon"})]
    batch = [{"messageId": str(n), "body": body} for n, body in enumerate(bodies)]
    answer = sandbox.functions.invoke("interruption", {"Records": batch}).response
    assert answer == {"batchItemFailures": []}
    assert fate(sandbox, claim)[0] == "spot_interrupted"

    sandbox.aws.publish("aws.ec2", SPOT, {"instance-id": 7})
    settle(sandbox)
    assert sandbox.dead_letters("interruption") == 3
    moved = logged(sandbox, "moving a malformed message to the dead-letter queue")
    assert sorted(entry["cause"].partition(":")[0] for entry in moved) == [
        "detail.instance-id is not a string",
        "the body is not JSON",
        "time is not an RFC 3339 time",
    ]


def test_distant_maintenance_is_announced_and_the_node_held_until_the_lead_time(sandbox):
    claims = told, listed, cancelled = start(sandbox, 3, "on-demand")
    protected = {"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}}
    sandbox.kube.patch("nodes", told["status"]["nodeName"], protected)
    date = int(time.time()) + THREE_WEEKS
    announce(sandbox, told, date)
    announce(sandbox, cancelled, date)
    sandbox.aws.schedule_event(instance_of(listed), "instance-stop", THREE_WEEKS)
    sandbox.aws.schedule_event(instance_of(cancelled), description="[Completed] Retirement")
    settle(sandbox)
    sweep(sandbox)
    for claim in claims:
        wait_for_warning(sandbox, "Node", claim["status"]["nodeName"], "will be drained from")
        assert MAINTENANCE in metadata(sandbox, claim)["annotations"]
        assert fate(sandbox, claim) is None

    announce(sandbox, cancelled, date, statusCode="closed")
    settle(sandbox)
    longer = {"joiner/maintenance-lead-time": "505h"}
    pace = {"disruption": {"budgets": [{"nodes": "2"}]}}
    sandbox.kube.patch("nodepools", "default", {"metadata": {"annotations": longer}, "spec": pace})
    sandbox.functions.resume("termination")
    wait_for(lambda: len(counted(sandbox)) == 2, "both drains", 150)
    assert counted(sandbox) == ["event_status", "scheduled_change"]
    wait_for_warning(sandbox, "Node", told["status"]["nodeName"], "All pods will be deleted by")
    assert fate(sandbox, cancelled) is None


def test_a_node_whose_check_has_failed_for_two_minutes_is_replaced_first(sandbox):
    failed, other = start(sandbox, 2)
    sandbox.aws.impair(instance_of(other), "ebs", since=600)
    sandbox.aws.impair(instance_of(failed), "system", since=130)
    sweep(sandbox)
    assert wait_for_drain(sandbox, failed) == ("system_status", None)
    assert (fate(sandbox, other), len(sandbox.kube.list("nodes"))) == (None, 3)
    wait_for(lambda: counted(sandbox) == ["system_status"], "the count")


def test_a_capacity_block_is_drained_before_it_ends(sandbox):
    block = sandbox.aws.add_reservation("c6a.large", "us-east-1a", kind="capacity-block")
    (claim,) = start(sandbox, 1, "reserved", capacityReservationSelectorTerms=[{"id": block}])
    # Just inside the block's last 40 minutes.
    ends_at = time.time() + 2400 - 1
    sandbox.aws.set_reservation_end(block, ends_at)
    sandbox.functions.sweep("housekeeping")
    sweep(sandbox)
    assert fate(sandbox, claim) == ("capacity_block_ending", pytest.approx(ends_at - 1800, abs=5))


def test_a_reserved_node_that_runs_on_demand_is_relabelled(sandbox):
    (claim,) = start(sandbox, 1, "on-demand")
    labels = {CAPACITY_TYPE: "reserved", "karpenter.k8s.aws/capacity-reservation-id": "cr-0ended"}
    sandbox.kube.patch("nodes", claim["status"]["nodeName"], {"metadata": {"labels": labels}})
    sandbox.kube.patch("nodeclaims", name_of(claim), {"metadata": {"labels": labels}})
    sandbox.aws.backdate(instance_of(claim), 60)
    sweep(sandbox)
    for stored in (metadata(sandbox, claim), node_of(sandbox, claim)["metadata"]):
        assert [stored["labels"].get(key) for key in labels] == ["on-demand", None]
    assert fate(sandbox, claim) is None


@contextmanager
def taints_rejected(sandbox, node):
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "no-taint"}}
    rule = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "operations": ["UPDATE"],
        "resources": ["nodes"],
    }
    check = f"!has(object.spec.taints) || object.spec.taints.all(t, t.key != '{DISRUPTED['key']}')"
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": check}]}
    binding = {"policyName": "no-taint", "validationActions": ["Deny"]}
    sandbox.kube.apply(
        {**head, "kind": "ValidatingAdmissionPolicy", "spec": policy},
        {**head, "kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
    )

    def is_enforced():
        patch = json.dumps({"spec": {"taints": [DISRUPTED]}})
        try:
            sandbox.kube.kubectl("patch", "node", node, "--dry-run=server", "-p", patch)
        except KubeError as error:
            return "no-taint" in str(error)
        return False

    try:
        wait_for(is_enforced, "the admission policy")
        yield
    finally:
        sandbox.kube.delete("validatingadmissionpolicybindings", "no-taint")
        sandbox.kube.delete("validatingadmissionpolicies", "no-taint")


def test_a_rejected_taint_keeps_the_message_and_drains_nothing(sandbox):
    (claim,) = start(sandbox, annotations={"joiner/drain-on-rebalance": "true"})
    with taints_rejected(sandbox, claim["status"]["nodeName"]):
        publish(sandbox, REBALANCE, claim)
        wait_for(lambda: len(logged(sandbox, "keeping a message")) >= 2, "a second try", 15)
        stored = metadata(sandbox, claim)
        # The reason comes first, so that no node is ever closed without one.
        assert REASON in stored["annotations"] and "deletionTimestamp" not in stored
        assert sandbox.queued("interruption") == 1
    settle(sandbox)
    assert fate(sandbox, claim) == ("rebalance_recommendation", None)
    assert counted(sandbox) == ["rebalance_recommendation"]
