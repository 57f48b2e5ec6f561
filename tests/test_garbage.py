"""Instances without claims, and claims without instances."""

import json

import pytest
from manifests import deployment, node_class, node_pool
from observe import (
    age_claims,
    name_of,
    pods,
    wait_for_condition,
    wait_for_warning,
    wait_until_running,
)

from joiner_sandbox.waiting import wait_for

HOUR = 3600
HALTED = "joiner_garbage_collection_halted"


def start_nodes(sandbox, count=1):
    """One pod on each. Returns the nodes."""
    pool = node_pool(types=["c6a.large"])
    sandbox.kube.apply(node_class(), pool, deployment(replicas=count, cpu="1500m"))
    wait_until_running(sandbox, count)
    for claim in sandbox.kube.list("nodeclaims"):
        wait_for_condition(sandbox, "nodeclaims", name_of(claim), "Ready")
    return sandbox.kube.list("nodes")


def stray_instance(sandbox, cluster="sandbox", age=HOUR):
    ec2 = sandbox.client("ec2")
    tags = {
        "eks:eks-cluster-name": cluster,
        "karpenter.sh/nodepool": "default",
        "karpenter.k8s.aws/ec2nodeclass": "default",
    }
    (instance,) = ec2.run_instances(
        ImageId="ami-12345678",
        InstanceType="c6a.large",
        SubnetId=sandbox.aws.subnets()[0].id,
        MinCount=1,
        MaxCount=1,
        TagSpecifications=[
            {"ResourceType": "instance", "Tags": [{"Key": k, "Value": v} for k, v in tags.items()]}
        ],
    )["Instances"]
    sandbox.aws.backdate(instance["InstanceId"], age)
    return instance["InstanceId"]


def pause(sandbox, *functions):
    for function in functions:
        sandbox.functions.pause(function)
    wait_for(lambda: not any(map(sandbox.functions.running, functions)), "the functions to rest")


def lose_claims(sandbox):
    pause(sandbox, "lifecycle")
    for claim in map(name_of, sandbox.kube.list("nodeclaims")):
        sandbox.kube.patch("nodeclaims", claim, {"metadata": {"finalizers": None}})
        sandbox.kube.delete("nodeclaims", claim)
    sandbox.functions.resume("lifecycle")


def collect(sandbox):
    assert sandbox.functions.sweep("housekeeping").error is None


def replace(sandbox, is_done):
    """Sweeps in place of waiting a minute for each."""
    wait_for(lambda: sandbox.functions.sweep("disruption") and is_done(), "the move", 150, every=1)


def alive(sandbox):
    return {instance.id for instance in sandbox.aws.instances() if instance.alive}


def instance_of(node):
    return node["spec"]["providerID"].rsplit("/", 1)[1]


def values(sandbox, metric):
    return [entry[metric] for entry in sandbox.logs("housekeeping") if metric in entry]


def test_only_this_clusters_old_leak_is_ended_and_only_after_a_good_read(sandbox):
    pause(sandbox, "housekeeping")
    leaked = stray_instance(sandbox)
    spared = {stray_instance(sandbox, cluster="sandbox-2"), stray_instance(sandbox, age=10)}

    sandbox.aws.fail_next("ec2:DescribeInstances", 100, code="UnauthorizedOperation", status=403)
    collect(sandbox)
    sandbox.aws.clear_faults()
    assert alive(sandbox) == {leaked, *spared}
    messages = [entry.get("message", "") for entry in sandbox.logs("housekeeping")]
    assert any("skipped garbage collection: DescribeInstances" in each for each in messages)

    collect(sandbox)
    assert alive(sandbox) == spared
    assert values(sandbox, "joiner_instances_leaked")[-1] == 2


@pytest.mark.parameters(LeakAllowanceSeconds=1)
def test_a_leaked_instance_with_a_ready_node_is_replaced_and_drained_before_it_is_ended(sandbox):
    (node,) = start_nodes(sandbox)
    pause(sandbox, "termination")
    orphaned = {"metadata": {"ownerReferences": None, "finalizers": None}}
    sandbox.kube.patch("nodes", name_of(node), orphaned)
    lose_claims(sandbox)

    wait_for(lambda: collect(sandbox) or sandbox.kube.list("nodeclaims"), "a claim", every=1)
    wait_for_warning(sandbox, "Node", name_of(node), "has no NodeClaim")
    (claim,) = map(name_of, sandbox.kube.list("nodeclaims"))
    wait_for_condition(sandbox, "nodeclaims", claim, "Initialized")
    age_claims(sandbox)
    replace(sandbox, lambda: len(sandbox.kube.list("nodes")) == 2)
    assert [pod["spec"]["nodeName"] for pod in pods(sandbox)] == [name_of(node)]

    sandbox.functions.resume("termination")
    replace(sandbox, lambda: not sandbox.kube.get("nodes", name_of(node)))
    wait_until_running(sandbox)
    assert instance_of(node) not in alive(sandbox) and len(sandbox.aws.instances()) == 2


def test_a_claim_whose_instance_is_gone_is_deleted_and_counted_once(sandbox):
    (node,) = start_nodes(sandbox)
    (claim,) = map(name_of, sandbox.kube.list("nodeclaims"))
    pause(sandbox, "interruption", "termination", "provisioner", "housekeeping")
    sandbox.client("ec2").terminate_instances(InstanceIds=[instance_of(node)])
    wait_for_condition(sandbox, "nodes", name_of(node), "Ready", "Unknown")

    for sweep in [sandbox.functions.sweep_async("housekeeping") for _ in range(2)]:
        assert sweep.result().error is None
    collect(sandbox)
    metadata = sandbox.kube.get("nodeclaims", claim)["metadata"]
    assert "deletionTimestamp" in metadata
    assert metadata["annotations"]["joiner/departure-reason"] == "garbage_collected"
    assert values(sandbox, "karpenter_nodeclaims_disrupted_total") == [1]


def test_a_missing_crd_raises_the_alarm(sandbox):
    def serve(is_served):
        patch = json.dumps(
            [{"op": "replace", "path": "/spec/versions/0/served", "value": is_served}]
        )
        sandbox.kube.kubectl("patch", "crd", "nodeclaims.karpenter.sh", "--type=json", "-p", patch)

    def halted():
        sandbox.functions.sweep("housekeeping")
        return values(sandbox, HALTED)[-1:]

    try:
        serve(False)
        wait_for(lambda: halted() == [1], "the alarm")
    finally:
        serve(True)
    wait_for(lambda: halted() == [0], "the alarm's end")
