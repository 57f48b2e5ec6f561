"""The installer, as CloudFormation calls it. Every sandbox starts with its `Create`."""

from dataclasses import replace

import pytest
from botocore.exceptions import ClientError
from manifests import deployment, node_class, node_pool
from observe import wait_until_running

from joiner_sandbox.aws.config import ACCOUNT, NODE_ROLE_ARN

CRDS = "customresourcedefinitions"
POOLS = "nodepools.karpenter.sh"
GENERATOR = "controller-gen.kubebuilder.io/version"


def request(sandbox, kind="Update", outages=0, timeout=None, **properties):
    (resource,) = sandbox.stack.custom_resources
    function = replace(resource.function, timeout=timeout or resource.function.timeout)
    resource = replace(resource, function=function, properties=resource.properties | properties)
    return sandbox.installation.request(kind, resource, outages)


def rules(sandbox, role):
    return sandbox.kube.get("clusterroles", role)["rules"]


def test_an_update_mends_rbac_and_accepts_the_entry_that_is_there(sandbox):
    before = rules(sandbox, "joiner:watcher")
    sandbox.kube.patch("clusterroles", "joiner:watcher", {"rules": before[:1]})
    sandbox.aws.fail_next(
        "eks:DescribeCluster", code="AccessDeniedException", status=403, caller="installer"
    )
    answer = request(sandbox, outages=1)
    assert (answer["Status"], answer["Data"]["Warnings"]) == ("SUCCESS", "none")
    assert answer["PhysicalResourceId"] == sandbox.installation.physical_id
    assert rules(sandbox, "joiner:watcher") == before
    entry = {"clusterName": "sandbox", "principalArn": NODE_ROLE_ARN}
    assert (
        sandbox.client("eks").describe_access_entry(**entry)["accessEntry"]["type"] == "EC2_LINUX"
    )


def test_an_empty_event_repairs_rbac(sandbox):
    request(sandbox)
    sandbox.kube.delete("clusterroles", "joiner:viewer")
    assert sandbox.installation.host.invoke("installer", {}).error is None
    assert rules(sandbox, "joiner:viewer")


def test_karpenters_crd_is_left_alone_and_reported(sandbox):
    assert request(sandbox)["Data"]["KarpenterFound"] == "no"
    names = {"names": {"categories": ["theirs"]}}
    sandbox.kube.patch(CRDS, POOLS, {"metadata": {"annotations": {GENERATOR: "v1"}}, "spec": names})
    try:
        assert request(sandbox)["Data"]["KarpenterFound"] == "yes"
        assert sandbox.kube.get(CRDS, POOLS)["spec"]["names"]["categories"] == ["theirs"]
    finally:
        sandbox.kube.patch(CRDS, POOLS, {"metadata": {"annotations": {GENERATOR: None}}})
        request(sandbox)
    assert sandbox.kube.get(CRDS, POOLS)["spec"]["names"]["categories"] == ["karpenter"]


def test_karpenters_deployment_and_an_unlisted_role_are_reported(sandbox):
    karpenter = deployment("karpenter", replicas=0)
    karpenter["metadata"]["labels"] = {"app.kubernetes.io/name": "karpenter"}
    sandbox.kube.apply(karpenter, node_class(role="their-nodes"))
    data = request(sandbox)["Data"]
    assert data["KarpenterFound"] == "yes"
    assert "their-nodes: add its ARN to NodeRoleArns" in data["Warnings"]


def test_a_role_with_further_groups_in_aws_auth_gets_no_access_entry(sandbox):
    roles = f"- rolearn: {NODE_ROLE_ARN}\n  groups: [system:nodes, monitoring]\n"
    metadata = {"name": "aws-auth", "namespace": "kube-system"}
    head = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
    sandbox.kube.apply(head | {"data": {"mapRoles": roles}})
    try:
        assert "its groups in aws-auth (monitoring)" in request(sandbox)["Data"]["Warnings"]
    finally:
        sandbox.kube.delete("configmaps", "aws-auth", "kube-system")
    calls = sandbox.aws.calls("eks:CreateAccessEntry")
    assert calls and not any(NODE_ROLE_ARN in call.parameters.values() for call in calls)


@pytest.mark.parametrize(
    ("properties", "cause"),
    [
        ({"ClusterName": "another"}, "ClusterName cannot change"),
        ({"LinuxNodeRoles": {"not": "a list"}}, "reading the resource's properties"),
        ({"LinuxNodeRoles": [f"arn:aws:iam::{ACCOUNT}:role/" + '"' * 5000]}, "ran out of time"),
        ({"LinuxNodeRoles": [f"arn:aws:iam::{ACCOUNT}:role/admin"]}, "eks:CreateAccessEntry"),
    ],
)
def test_a_failure_is_answered_with_its_cause(sandbox, properties, cause):
    answer = request(sandbox, timeout=26, **properties)
    assert answer["Status"] == "FAILED"
    assert cause in answer["Reason"]
    assert answer["PhysicalResourceId"] == sandbox.installation.physical_id


def test_removing_the_stack_leaves_the_nodes_working(sandbox):
    sandbox.kube.apply(node_class(), node_pool(), deployment())
    wait_until_running(sandbox)
    sandbox.functions.undeploy()
    requests = len(sandbox.logs("audit"))
    assert request(sandbox, "Delete")["Status"] == "SUCCESS"
    users = {call["user"]["username"] for call in sandbox.logs("audit")[requests:]}
    assert not any("Installer" in user for user in users)
    assert not sandbox.aws.calls(caller="installer")
    assert [each.state for each in sandbox.aws.instances()] == ["running"]
    assert not sandbox.kube.list("nodeclaims")[0]["metadata"].get("deletionTimestamp")


def test_a_call_outside_a_functions_role_is_refused(sandbox):
    sandbox.kube.apply(node_class(), node_pool(), deployment())
    wait_until_running(sandbox)
    (instance,) = sandbox.aws.instances()
    ids = {"InstanceIds": [instance.id]}
    with pytest.raises(ClientError, match=r"UnauthorizedOperation.*ec2:TerminateInstances"):
        sandbox.client("ec2", "disruption").terminate_instances(**ids)
    sandbox.functions.undeploy()
    theirs = [{"Key": "eks:eks-cluster-name", "Value": "another"}]
    sandbox.client("ec2").create_tags(Resources=[instance.id], Tags=theirs)
    with pytest.raises(ClientError, match="UnauthorizedOperation"):
        sandbox.client("ec2", "termination").terminate_instances(**ids)
    assert [each.state for each in sandbox.aws.instances()] == ["running"]
