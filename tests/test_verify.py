"""`joiner verify`, in a sandbox that works and in one that is broken in each common way."""

import signal
from contextlib import suppress

import pytest
from botocore.exceptions import ClientError
from manifests import deployment, node_class, node_pool
from observe import wait_until_running
from release import User

from joiner_sandbox.aws.config import ACCOUNT, NODE_ROLE_ARN
from joiner_sandbox.sandbox import Options
from joiner_sandbox.waiting import wait_for

NAME = "joiner-verify"
WARNING = "EC2 Spot Instance Interruption Warning"


@pytest.fixture
def user(sandbox, tmp_path):
    yield User(sandbox, Options().binaries, tmp_path)
    for kind in ("namespaces", "nodepools", "ec2nodeclasses"):
        assert not sandbox.kube.get(kind, NAME)
    assert not [it for it in sandbox.aws.instances() if it.alive and NAME in it.tags.values()]
    tagged = [{"Name": "tag:karpenter.k8s.aws/ec2nodeclass", "Values": [NAME]}]
    assert not sandbox.client("ec2").describe_launch_templates(Filters=tagged)["LaunchTemplates"]


def failure(user, step):
    """The lines of the cause and the remedy."""
    printed = user.run("verify", "--yes", "--timeout=20", code=3)
    lines = printed.splitlines()
    [at] = (n for n, line in enumerate(lines) if line.startswith("FAILED"))
    assert step in lines[at], printed
    return lines[at + 1 : at + 3]


def vpc_of(sandbox):
    return sandbox.client("eks").describe_cluster(name="sandbox")["cluster"]["resourcesVpcConfig"]


def test_a_node_is_launched_warned_replaced_and_removed_and_no_other_pod_gets_one(sandbox, user):
    assert "under five cents" in user.run("verify", code=1)
    assert not sandbox.kube.list("nodepools")
    sandbox.kube.apply(deployment(cpu="3", tolerations=[{"operator": "Exists"}]))
    printed = user.run("verify", "--yes")
    assert printed.count("\nok ") == 10 and "Joiner works in sandbox." in printed
    launched = sandbox.aws.instances()
    assert [(it.capacity_type, it.vcpus) for it in launched] == [("spot", 2)] * 2


def test_ctrl_c_removes_all_even_in_a_paused_cluster(sandbox, user):
    user.run("pause")
    sandbox.kubelet.settings.probes_fail = True
    with user.start("verify", "--yes", "--timeout=60") as process:
        next(line for line in process.stdout if "The pod runs" in line)
        assert "Another run has made" in user.run("verify", "--yes", code=3)
        process.send_signal(signal.SIGINT)
        printed = process.stdout.read()
    assert process.returncode == 3
    assert "Interrupted" in printed and "Removed all that it made" in printed


def test_a_test_warning_does_nothing_to_any_other_node(sandbox, user):
    sandbox.kube.apply(node_class(), node_pool(capacity=["spot"]), deployment())
    wait_until_running(sandbox)
    [instance] = sandbox.aws.instances()
    sandbox.aws.publish("joiner.verify", WARNING, {"instance-id": instance.id})
    wait_for(
        lambda: (
            any(it.trigger == "sqs" for it in sandbox.functions.invocations("interruption"))
            and not sandbox.queued("interruption")
        ),
        "the message to be handled",
    )
    assert "deletionTimestamp" not in sandbox.kube.list("nodeclaims")[0]["metadata"]
    assert not sandbox.kube.list("nodes")[0]["spec"].get("taints")


@pytest.mark.parametrize(
    ("role", "entry", "step"),
    [
        (NODE_ROLE_ARN, {"type": "EC2_LINUX"}, "Its node joins"),
        (
            f"arn:aws:iam::{ACCOUNT}:role/joiner-LifecycleRole",
            {"kubernetesGroups": ["joiner:lifecycle"]},
            "can sign in",
        ),
    ],
)
def test_a_missing_access_entry_is_named(sandbox, user, role, entry, step):
    eks, who = sandbox.client("eks"), {"clusterName": "sandbox", "principalArn": role}
    with suppress(ClientError):
        sandbox.client("iam").create_role(
            RoleName=role.rpartition("/")[2], AssumeRolePolicyDocument="{}"
        )
    eks.delete_access_entry(**who)
    try:
        cause, remedy = failure(user, step)
    finally:
        eks.create_access_entry(**who, **entry)
    assert f"{role.rpartition('/')[2]} has no access entry" in cause
    assert "aws eks create-access-entry" in remedy


def test_a_security_group_that_the_endpoint_refuses_is_named(sandbox, user):
    ec2, vpc = sandbox.client("ec2"), vpc_of(sandbox)
    wrong = ec2.create_security_group(GroupName="wrong", Description="x", VpcId=vpc["vpcId"])
    ports = {"IpProtocol": "tcp", "FromPort": 443, "ToPort": 443}
    rule = {
        "GroupId": vpc["clusterSecurityGroupId"],
        "IpPermissions": [ports | {"IpRanges": [{"CidrIp": "10.0.0.0/16"}]}],
    }
    sandbox.kube.apply(node_class(securityGroupSelectorTerms=[{"id": wrong["GroupId"]}]))
    ec2.revoke_security_group_ingress(**rule)
    try:
        cause, remedy = failure(user, "Its node joins")
    finally:
        ec2.authorize_security_group_ingress(**rule)
    assert f"do not let port 443 in from the node's ({wrong['GroupId']})" in cause
    assert "securityGroupSelectorTerms" in remedy


def test_a_subnet_without_a_route_is_named(sandbox, user):
    ec2, vpc = sandbox.client("ec2"), vpc_of(sandbox)
    table = ec2.create_route_table(VpcId=vpc["vpcId"])["RouteTable"]["RouteTableId"]
    subnet = vpc["subnetIds"][0]
    sandbox.kube.apply(node_class(subnetSelectorTerms=[{"id": subnet}]))
    link = ec2.associate_route_table(RouteTableId=table, SubnetId=subnet)["AssociationId"]
    try:
        cause, remedy = failure(user, "Its node joins")
    finally:
        ec2.disassociate_route_table(AssociationId=link)
    assert f"{subnet} has no default route" in cause and "NAT gateway" in remedy


@pytest.mark.parametrize(
    ("code", "remedy"),
    [
        ("MaxSpotInstanceCountExceeded", "Raise the service quota"),
        ("AuthFailure.ServiceLinkedRoleCreationNotPermitted", "create-service-linked-role"),
    ],
)
def test_a_quota_or_a_missing_spot_role_is_named(sandbox, user, code, remedy):
    sandbox.aws.sell_out("*", "*", "spot", code=code)
    said = failure(user, "gets an instance")
    assert code in said[0] and remedy in said[1]


def test_an_unusable_kms_key_is_named(sandbox, user):
    sandbox.aws.end_new_instances()
    _, remedy = failure(user, "Its node joins")
    assert "KMS key" in remedy


def test_a_pod_that_resolves_no_name_is_explained(sandbox, user):
    sandbox.kubelet.settings.probes_fail = True
    cause, _ = failure(user, "resolves names")
    assert "No CoreDNS pod is ready" in cause
