"""Launches that meet a reservation, a full subnet or a failed call."""

import pytest
from manifests import CAPACITY_TYPE, ZONE, deployment, node_class, node_pool, one_of
from observe import fleet_markets, launched_in_all, wait_until_running

from joiner_sandbox.aws.config import ZONES
from joiner_sandbox.waiting import wait_for

RESERVATION_ID = "karpenter.k8s.aws/capacity-reservation-id"
RESERVATION_TYPE = "karpenter.k8s.aws/capacity-reservation-type"


@pytest.mark.parametrize(
    ("kind", "market"), [("default", "on-demand"), ("capacity-block", "capacity-block")]
)
def test_reserved_capacity_is_used_first_and_then_on_demand(sandbox, kind, market):
    reservation = sandbox.aws.add_reservation(
        "c6a.xlarge", ZONES[1], kind=kind, tags={"team": "web"}
    )
    sandbox.kube.apply(
        node_class(capacityReservationSelectorTerms=[{"tags": {"team": "web"}}]),
        node_pool(capacity=["reserved", "on-demand"]),
        deployment(cpu="1500m"),
    )
    wait_until_running(sandbox)
    (node,) = sandbox.kube.list("nodes")
    labels = {
        CAPACITY_TYPE: "reserved",
        RESERVATION_ID: reservation,
        RESERVATION_TYPE: kind,
        ZONE: ZONES[1],
    }
    assert labels.items() <= node["metadata"]["labels"].items()

    sandbox.kube.apply(deployment("second", cpu="3"))
    wait_until_running(sandbox, app="second")
    assert [each.reservation_id for each in launched_in_all(sandbox, 2)] == [reservation, None]
    assert fleet_markets(sandbox) == [market, "on-demand"]


def test_an_instance_whose_claim_vanished_during_the_launch_is_ended_at_once(sandbox):
    sandbox.aws.hold_reply("ec2:CreateFleet", times=100)
    sandbox.kube.apply(node_class(), node_pool(), deployment())
    wait_for(sandbox.aws.held_replies, "a launch")
    sandbox.functions.pause("lifecycle")
    sandbox.kube.delete("deployments", "web")
    (claim,) = (each["metadata"]["name"] for each in sandbox.kube.list("nodeclaims"))
    sandbox.kube.patch("nodeclaims", claim, {"metadata": {"finalizers": None}})
    sandbox.kube.delete("nodeclaims", claim)
    sandbox.aws.clear_faults()

    def outcomes():
        calls = sandbox.aws.calls("ec2:TerminateInstances", caller="provisioner")
        return [each.outcome for each in calls]

    wait_for(lambda: "ok" in outcomes(), "the provisioner to end it")


def test_lost_replies_launch_once(sandbox):
    # More than the SDK's own attempts, so that Joiner has to repeat the request itself.
    sandbox.aws.lose_reply("ec2:CreateFleet", times=4)
    sandbox.kube.apply(node_class(), node_pool(), deployment())
    wait_until_running(sandbox)
    launched_in_all(sandbox, 1)
    assert {call.outcome for call in sandbox.aws.calls("ec2:CreateFleet")} == {"ok"}


def test_full_subnets_give_way_to_another_zone(sandbox):
    *full, roomy = sandbox.aws.subnets()
    for subnet in full:
        sandbox.aws.set_free_addresses(subnet.id, 0)
    sandbox.kube.apply(node_class(), node_pool(), deployment())
    wait_until_running(sandbox)
    assert [each.subnet_id for each in launched_in_all(sandbox, 1)] == [roomy.id]


@pytest.fixture
def spare_subnet(sandbox):
    ec2 = sandbox.client("ec2")
    vpc = sandbox.client("eks").describe_cluster(name="sandbox")["cluster"]["resourcesVpcConfig"][
        "vpcId"
    ]
    subnet_id = ec2.create_subnet(VpcId=vpc, CidrBlock="10.0.192.0/24", AvailabilityZone=ZONES[0])[
        "Subnet"
    ]["SubnetId"]
    yield subnet_id
    ec2.delete_subnet(SubnetId=subnet_id)


def test_a_full_subnet_gives_way_to_another_in_its_zone(sandbox, spare_subnet):
    full = next(
        each.id
        for each in sandbox.aws.subnets()
        if each.zone == ZONES[0] and each.id != spare_subnet
    )
    sandbox.aws.set_free_addresses(full, 0, reported=5000)
    sandbox.kube.apply(
        node_class(subnetSelectorTerms=[{"id": full}, {"id": spare_subnet}]),
        node_pool(requires=[one_of(ZONE, ZONES[0])]),
        deployment(),
    )
    wait_until_running(sandbox)
    (instance,) = launched_in_all(sandbox, 1)
    assert (instance.subnet_id, instance.instance_type) == (spare_subnet, "c6a.large")
    assert [call.outcome for call in sandbox.aws.calls("ec2:CreateFleet")] == [
        "InsufficientFreeAddressesInSubnet",
        "ok",
    ]


def test_a_throttled_launch_is_sent_again_before_it_counts_as_failed(sandbox):
    sandbox.aws.fail_next("ec2:CreateFleet", 4, code="RequestLimitExceeded", status=503)
    sandbox.kube.apply(node_class(), node_pool(), deployment())
    wait_until_running(sandbox)

    calls = sandbox.aws.calls("ec2:CreateFleet")
    assert [call.outcome for call in calls] == ["RequestLimitExceeded"] * 4 + ["ok"]
    assert len({call.parameters["ClientToken"] for call in calls}) == 1
    assert sandbox.kube.list("events", fields="reason=RequestLimitExceeded") == []
