"""`NodeClassKind=JoinerNodeClass`. `make beside-karpenter` adds the real controller."""

import json
from dataclasses import replace

import pytest
from command import doctor, joiner, sweep_all
from manifests import NODE_POOL, deployment, node_pool, own_class, own_pool
from observe import name_of, pods, wait_until_running
from release import User
from stored import abridge_catalog

from joiner_sandbox.sandbox import Options, Sandbox
from joiner_sandbox.waiting import wait_for

KARPENTERS = "karpenter.k8s.aws/ec2nodeclass"
PARAMETERS = {"NodeClassKind": "JoinerNodeClass", "LeakAllowanceSeconds": 1}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("one-pool"), Options(parameters=PARAMETERS)) as sandbox:
        abridge_catalog(sandbox)
        sandbox.kube.apply(own_class(), own_pool("batch", {"team": "batch"}), node_pool())
        sandbox.kube.apply(
            deployment("web", cpu="20"), deployment("job", nodeSelector={"team": "batch"})
        )
        wait_until_running(sandbox, app="job")
        yield sandbox


def test_only_the_pods_that_the_other_pool_cannot_take_get_a_node(shared):
    sweep_all(shared)
    [instance], [node] = shared.aws.instances(), shared.kube.list("nodes")
    assert instance.vcpus == 2
    for marks in (instance.tags, node["metadata"]["labels"]):
        assert marks["joiner.internal/joinernodeclass"] == "default" and KARPENTERS not in marks
    profiles = shared.client("iam").list_instance_profiles(PathPrefix="/joiner/")[
        "InstanceProfiles"
    ]
    assert any(each["Path"].startswith("/joiner/us-east-1/sandbox/") for each in profiles)
    assert "conditions" not in shared.kube.get("nodepools", "default").get("status", {})
    [waiting] = pods(shared, "web", "Pending")
    explained = joiner(shared, "explain", name_of(waiting), "-o", "json")
    assert json.loads(explained.stdout)["state"] == "leftToOthers"
    assert doctor(shared) == {}


def test_karpenters_instance_is_not_collected_and_may_not_be(shared):
    tags = {"eks:eks-cluster-name": "sandbox", NODE_POOL: "default", KARPENTERS: "default"}
    listed = [{"Key": key, "Value": value} for key, value in tags.items()]
    specifications = [{"ResourceType": "instance", "Tags": listed}]
    made = shared.client("ec2").run_instances(
        ImageId="ami-1", MinCount=1, MaxCount=1, TagSpecifications=specifications
    )
    theirs = made["Instances"][0]["InstanceId"]
    shared.aws.backdate(theirs, 3600)
    sweep_all(shared)
    assert not shared.aws.calls("ec2:TerminateInstances")
    with pytest.raises(Exception, match="UnauthorizedOperation"):
        shared.client("ec2", "housekeeping").terminate_instances(InstanceIds=[theirs])


def test_the_kind_cannot_change_back_while_it_has_nodes(shared):
    [resource] = shared.stack.custom_resources
    variables = resource.function.environment | {"NODE_CLASS_KIND": "EC2NodeClass"}
    changed = replace(resource, function=replace(resource.function, environment=variables))
    answer = shared.installation.request("Update", changed)
    assert "NodeClassKind must be JoinerNodeClass while" in answer["Reason"]


def test_uninstall_takes_only_its_own_pools_even_without_the_published_settings(shared, tmp_path):
    shared.functions.pause("housekeeping")
    shared.kube.delete("configmaps", "joiner-settings", "joiner")
    printed = User(shared, Options().binaries, tmp_path).run("uninstall", "--delete-nodes", code=1)
    shared.functions.resume("housekeeping")
    assert "deletes 1 NodePool (batch) with 1 node" in printed


def test_a_deleted_pool_and_class_leave_nothing(shared):
    shared.kube.delete("deployments", "job")
    shared.kube.delete("nodepools", "batch")
    shared.kube.delete("joinernodeclasses", "default")
    wait_for(lambda: not shared.kube.list("joinernodeclasses"), "the class to go", timeout=120)
    assert not shared.kube.list("nodes")
    assert not shared.client("ec2").describe_launch_templates()["LaunchTemplates"]
    profiles = shared.client("iam").list_instance_profiles()["InstanceProfiles"]
    assert not any(each["Path"].startswith("/joiner/") for each in profiles)
