"""Launches that EC2 refuses: what Joiner tries instead, and whom it tells."""

import pytest
from command import joiner
from manifests import ZONE, deployment, node_class, node_pool, one_of
from observe import (
    condition,
    fleet_markets,
    fleet_overrides,
    name_of,
    pods,
    retry_launches,
    wait_for_condition,
    wait_for_warning,
    wait_until_running,
)

from joiner_sandbox.aws.config import ZONES
from joiner_sandbox.waiting import wait_for

FLEET = "ec2:CreateFleet"


def wide_pool(name="default", **spec):
    """Of some hundreds of instance types."""
    pool = node_pool(name, **spec)
    category = one_of("karpenter.k8s.aws/instance-category", "c", "m", "r")
    pool["spec"]["template"]["spec"]["requirements"][0] = category
    return pool


def wait_for_pod_to_hear(sandbox, saying):
    (pod,) = wait_for(lambda: pods(sandbox, phase="Pending"), "the pod")

    def told():
        about = f"involvedObject.name={name_of(pod)},source=joiner"
        return any(saying in each["message"] for each in sandbox.kube.list("events", fields=about))

    wait_for(told, f"the pod to hear {saying!r}", 120)


def assert_reported(sandbox, pool, reason, *sayings):
    """In the pool's status, both commands and the alarms' metric."""
    failing = wait_for_condition(sandbox, "nodepools", pool, "LaunchesFailing")
    assert failing["reason"] == reason
    outputs = [joiner(sandbox, command).stdout for command in ("status", "doctor")]
    for text in [failing["message"], *outputs]:
        assert all(saying in text for saying in sayings), text
    sandbox.functions.sweep("housekeeping")
    assert reason in {each["reason"] for each in measured(sandbox, "nodepools_launches_failing")}


def measured(sandbox, metric):
    return [each for each in sandbox.logs("housekeeping") if each.get(f"joiner_{metric}")]


@pytest.mark.usefixtures("catalog")
def test_a_quota_is_reported_after_few_calls_and_another_capacity_type_is_tried(sandbox):
    sandbox.aws.sell_out(capacity_type="on-demand", code="VcpuLimitExceeded")
    sandbox.kube.apply(node_class(), wide_pool(weight=10), deployment(cpu="3"))
    wait_for_pod_to_hear(sandbox, "VcpuLimitExceeded")
    assert_reported(sandbox, "default", "QuotaExceeded", "VcpuLimit", "Running On-Demand Standard")

    sandbox.kube.apply(wide_pool("spot", capacity=["spot"]))
    wait_until_running(sandbox)
    assert fleet_markets(sandbox).count("on-demand") <= 3


def test_an_instance_that_ec2_ends_at_once_is_reported_with_its_reason(sandbox):
    sandbox.aws.end_new_instances("Client.InvalidKMSKey.InvalidState")
    sandbox.kube.apply(node_class(), node_pool(), deployment())
    wait_for_pod_to_hear(sandbox, "Client.InvalidKMSKey.InvalidState")
    assert_reported(sandbox, "default", "InstanceEnded", "InvalidKMSKey", "its policy")


def test_a_throttle_inside_an_answer_is_waited_out_and_marks_nothing(sandbox):
    sandbox.kube.apply(node_class(), node_pool())
    wait_for_condition(sandbox, "nodepools", "default", "Ready")
    sandbox.aws.set_rate_limit("launched instances", burst=0, per_second=0)
    sandbox.kube.apply(deployment())
    wait_for(lambda: len(sandbox.aws.calls(FLEET)) >= 2, "a second call")
    sandbox.aws.set_rate_limit("launched instances", burst=1, per_second=2)
    wait_until_running(sandbox)

    first, *later = sandbox.aws.calls(FLEET)
    assert all(fleet_overrides(call) == fleet_overrides(first) for call in later)
    assert len(sandbox.aws.instances()) == 1


def test_a_subnet_that_is_gone_and_a_zone_without_the_volume_type_are_avoided(sandbox):
    ec2, subnets = sandbox.client("ec2"), {each.zone: each.id for each in sandbox.aws.subnets()}
    vpc = ec2.describe_subnets(SubnetIds=[subnets[ZONES[0]]])["Subnets"][0]["VpcId"]
    made = ec2.create_subnet(VpcId=vpc, CidrBlock="10.0.193.0/24", AvailabilityZone=ZONES[0])
    subnets[ZONES[0]] = made["Subnet"]["SubnetId"]
    terms = [{"id": each} for each in subnets.values()]
    sandbox.kube.apply(node_class(subnetSelectorTerms=terms), node_pool())
    wait_for_condition(sandbox, "nodepools", "default", "Ready")
    # Or it would find the subnet gone before the launch does.
    sandbox.functions.pause("housekeeping")
    ec2.delete_subnet(SubnetId=subnets[ZONES[0]])
    sandbox.aws.sell_out(zone=ZONES[1], code="VolumeTypeNotAvailableInZone")
    sandbox.kube.apply(deployment())
    wait_until_running(sandbox)
    sandbox.kube.apply(deployment("second", cpu="1800m"))
    wait_until_running(sandbox, app="second")

    calls = sandbox.aws.calls(FLEET)
    assert [call.outcome for call in calls] == ["InvalidSubnetID.NotFound", "ok", "ok"]
    assert {each["AvailabilityZone"] for each in fleet_overrides(calls[-1])} == {ZONES[2]}
    sandbox.functions.resume("housekeeping")
    sandbox.functions.sweep("housekeeping")
    assert_reported(sandbox, "default", "PartlyRefused", "VolumeTypeNotAvailable", "volumeType")


def test_a_lasting_refusal_is_reported_and_another_pool_is_tried(sandbox):
    sandbox.aws.sell_out("c6a.*", code="UnauthorizedOperation")
    sandbox.kube.apply(node_class(), node_pool(weight=10), node_pool("other", types=["m6a.large"]))
    for pool in ("default", "other"):
        wait_for_condition(sandbox, "nodepools", pool, "Ready")
    sandbox.kube.apply(deployment())
    wait_for_pod_to_hear(sandbox, "UnauthorizedOperation")
    retry_launches(sandbox)
    wait_until_running(sandbox)
    assert [call.outcome for call in sandbox.aws.calls(FLEET)] == [
        *["UnauthorizedOperation"] * 2,
        "ok",
    ]
    assert_reported(sandbox, "default", "LaunchRefused", "service control policy")


def test_a_refusal_after_a_lost_reply_launches_no_second_instance(sandbox):
    sandbox.aws.set_delays(visible=600)
    sandbox.aws.lose_reply(FLEET)
    sandbox.aws.fail_next(FLEET, code="InvalidSubnetID.NotFound", status=400)
    sandbox.kube.apply(node_class(), node_pool(), deployment())
    wait_for(lambda: len(sandbox.aws.calls(FLEET)) >= 3, "a call after the refusal")
    claims = [each.tags["joiner/nodeclaim-uid"] for each in sandbox.aws.instances()]
    assert len(claims) == len(set(claims))


@pytest.mark.usefixtures("catalog")
def test_a_warned_node_falls_back_to_on_demand_after_one_failure(sandbox):
    spot = wide_pool("spot", capacity=["spot"], weight=50)
    sandbox.kube.apply(node_class(), spot, wide_pool(weight=10))
    for pool in ("default", "spot"):
        wait_for_condition(sandbox, "nodepools", pool, "Ready")
    sandbox.kube.apply(deployment())
    wait_until_running(sandbox)
    (warned,) = sandbox.aws.instances()
    sandbox.aws.sell_out(capacity_type="spot")
    sandbox.aws.interrupt(warned.id)
    wait_for(lambda: "on-demand" in fleet_markets(sandbox), "the fallback")

    # One spot claim fails, once it has asked for each of its pools.
    _, *failed, _ = sandbox.aws.calls("ec2:CreateFleet")
    assert fleet_markets(sandbox) == ["spot", *["spot"] * len(failed), "on-demand"]
    assert len({str(call.parameters["TagSpecifications"]) for call in failed}) == 1
    asked = [(it["InstanceType"], it["SubnetId"]) for c in failed for it in fleet_overrides(c)]
    assert len(failed) <= 2 and len(asked) == len(set(asked))
    assert_reported(sandbox, "spot", "InsufficientCapacity", "InsufficientInstanceCapacity")


def test_healthy_zones_launch_and_end_nodes_while_another_cannot_be_described(sandbox):
    def in_zone(name, zone):
        return deployment(name, nodeSelector={ZONE: zone})

    sandbox.kube.apply(node_class(), node_pool(), in_zone("hit", ZONES[0]))
    wait_until_running(sandbox, app="hit")
    sandbox.aws.disrupt_zones(ZONES[0])
    # More than the SDK's own attempts, so that Joiner has to repeat the request itself.
    sandbox.aws.lose_reply(FLEET, times=4)
    sandbox.kube.apply(in_zone("web", ZONES[1]))
    wait_for(lambda: pods(sandbox), "a pod in the healthy zone", 120)
    assert len(sandbox.aws.instances()) == 2

    for name in ("hit", "web"):
        sandbox.kube.delete("deployments", name)
    sandbox.kube.kubectl("delete", "nodeclaims", "--all", "--wait=false")
    wait_for(lambda: len(sandbox.kube.list("nodeclaims")) < 2, "the healthy zone's claim to go")
    (left,) = sandbox.kube.list("nodeclaims")
    assert left["metadata"]["labels"][ZONE] == ZONES[0]


def test_a_mistyped_alias_leaves_launches_and_nodes_as_they_were(sandbox):
    disruption = {"consolidateAfter": "Never", "budgets": [{"nodes": "100%"}]}
    sandbox.kube.apply(node_class(), node_pool(disruption=disruption), deployment())
    wait_until_running(sandbox)
    mistyped = [{"alias": "al2023@v20269999"}]
    sandbox.kube.apply(node_class(amiSelectorTerms=mistyped, tags={"team": "web"}))
    wait_for_warning(sandbox, "EC2NodeClass", "default", "launch as they last did")
    sandbox.kube.apply(deployment("second", cpu="3"))
    wait_until_running(sandbox, app="second")

    for function in ("disruption", "housekeeping"):
        sandbox.functions.sweep(function)
    first, second = sandbox.aws.instances()
    assert (second.image_id, "team" in second.tags) == (first.image_id, False)
    assert not any(condition(claim, "Drifted") for claim in sandbox.kube.list("nodeclaims"))
    assert condition(sandbox.kube.get("nodepools", "default"), "Ready")["status"] == "True"
    assert measured(sandbox, "nodeclasses_unresolved")
    assert "v20269999" in joiner(sandbox, "doctor").stdout
