"""The calls that a function's role must not allow. Each is really made, in the sandbox."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import boto3
from botocore import xform_name
from botocore.config import Config
from botocore.exceptions import ClientError

from joiner_sandbox.account import principal
from joiner_sandbox.aws.config import NODE_ROLE, NODE_ROLE_ARN, REGION, WINDOWS_NODE_ROLE_ARN
from joiner_sandbox.sandbox import Sandbox
from joiner_sandbox.template.stack import Function
from judges.iam.inventory import Document, Inventory
from judges.iam.props import (
    Tags,
    add_instance,
    add_profile,
    add_role,
    add_template,
    listed,
    tagging,
)
from judges.iam.recording import Attempt

CLUSTER_TAG, POOL_TAG = "eks:eks-cluster-name", "karpenter.sh/nodepool"
OURS = {
    CLUSTER_TAG: "sandbox",
    POOL_TAG: "default",
    "karpenter.k8s.aws/ec2nodeclass": "default",
    "topology.kubernetes.io/region": REGION,
}
# Its name begins as ours does, which a careless wildcard would let through.
THEIRS = OURS | {CLUSTER_TAG: "sandbox-2"}
# As EKS tags a managed node group's.
NODE_GROUP = {CLUSTER_TAG: "sandbox"}
OUR_PATH, THEIR_PATH = (f"/karpenter/{REGION}/{each[CLUSTER_TAG]}/" for each in (OURS, THEIRS))

# No function may do these to an instance that is not Joiner's.
INSTANCE_ACTIONS = (
    "ec2:TerminateInstances",
    "ec2:RebootInstances",
    "ec2:StopInstances",
    "ec2:StartInstances",
)


@dataclass(frozen=True)
class Forbidden:
    function: str
    what: str
    action: str
    parameters: Document
    refused_on: str = ""
    """A glob for the `action resource` that must be refused. By default, the call's action."""
    region: str = REGION


def attempt_all(sandbox: Sandbox, inventory: Inventory) -> list[Attempt]:
    sandbox.aws.set_delays(visible=0)
    stranger = add_role(sandbox, "administrator")
    groups = _instances, _launches, _profiles, _queues, _others
    calls = [each for group in groups for each in group(sandbox, stranger)]
    inventory.read(sandbox)
    for action in {each.action for each in calls}:
        sandbox.aws.set_rate_limit(action, burst=len(calls), per_second=0)
    session, clients = boto3.Session(), dict[tuple[str, str, str], Any]()
    attempts: list[Attempt] = []
    for each in calls:
        service, operation = each.action.split(":")
        if (key := (each.function, service, each.region)) not in clients:
            clients[key] = _client(sandbox, session, *key)
        last = attempts[-1].call.number if attempts else 0
        with suppress(ClientError):
            getattr(clients[key], xform_name(operation))(**each.parameters)
        logged = sandbox.aws.calls(each.action, caller=each.function, after=last)[-1]
        attempts.append(Attempt(each.what, each.refused_on or f"{each.action} *", logged))
    return attempts


def _functions(sandbox: Sandbox) -> dict[str, Function]:
    [installer] = (each.function for each in sandbox.stack.custom_resources)
    return sandbox.stack.functions | {installer.name: installer}


def _client(sandbox: Sandbox, session: Any, function: str, service: str, region: str) -> Any:
    caller = principal(_functions(sandbox)[function])
    return session.client(
        service,
        region_name=region,
        endpoint_url=sandbox.aws_variables()["AWS_ENDPOINT_URL"],
        aws_access_key_id=caller.access_key,
        aws_secret_access_key=caller.secret_key,
        config=Config(proxies={}, retries={"total_max_attempts": 1}),
    )


def _instances(sandbox: Sandbox, _: str) -> Iterator[Forbidden]:
    ours = add_instance(sandbox, OURS)
    foreign = {
        "another cluster's instance": add_instance(sandbox, THEIRS),
        "a managed node group's instance": add_instance(sandbox, NODE_GROUP),
        "an untagged instance": add_instance(sandbox, {}),
    }
    for function in _functions(sandbox):
        for what, instance in foreign.items():
            for action in INSTANCE_ACTIONS:
                yield Forbidden(function, what, action, {"InstanceIds": [instance]})
            adoption = {"Resources": [instance], "Tags": listed({CLUSTER_TAG: "sandbox"})}
            yield Forbidden(function, what, "ec2:CreateTags", adoption)
    for function in _functions(sandbox).keys() - {"disruption"}:
        reboot = {"InstanceIds": [ours]}
        yield Forbidden(function, "Joiner's own instance", "ec2:RebootInstances", reboot)
    started = add_instance(sandbox, OURS | {"joiner/warm": "1", "joiner/nodeclaim-uid": "1"})
    for what, instance in {"Joiner's own instance": ours, "a warm node in use": started}.items():
        yield Forbidden("provisioner", what, "ec2:StopInstances", {"InstanceIds": [instance]})
    action = "ec2:TerminateInstances"
    for function in ("watcher", "interruption", "disruption", "installer"):
        yield Forbidden(function, "Joiner's own instance", action, {"InstanceIds": [ours]})
    theirs = foreign["another cluster's instance"]
    both = {"InstanceIds": [ours, theirs]}
    yield Forbidden("termination", "a batch with another's instance", action, both, f"*/{theirs}")
    for what, tags in {
        "giving an instance to another cluster": {CLUSTER_TAG: "sandbox-2"},
        "moving an instance to another pool": {POOL_TAG: "other"},
    }.items():
        change = {"Resources": [ours], "Tags": listed(tags)}
        yield Forbidden("lifecycle", what, "ec2:CreateTags", change)


def _launches(sandbox: Sandbox, stranger: str) -> Iterator[Forbidden]:
    profile = add_profile(sandbox, "bastion", "/", {}, stranger.rpartition("/")[2])
    ours, theirs = add_template(sandbox, "ours", OURS), add_template(sandbox, "theirs", THEIRS)
    privileged = add_template(sandbox, "privileged", OURS, profile)
    where = {"InstanceType": "c6a.large", "SubnetId": sandbox.aws.subnets()[0].id}

    def launches(
        function: str, what: str, template: str, tags: Tags, refused_on: str
    ) -> Iterator[Forbidden]:
        reference = {"LaunchTemplateName": template, "Version": "$Latest"}
        target = {"TotalTargetCapacity": 1, "DefaultTargetCapacityType": "on-demand"}
        config = {"LaunchTemplateSpecification": reference, "Overrides": [where]}
        fleet = {
            "Type": "instant",
            "TargetCapacitySpecification": target,
            "LaunchTemplateConfigs": [config],
            "TagSpecifications": tagging(tags, "fleet", "instance", "volume"),
        }
        yield Forbidden(function, what, "ec2:CreateFleet", fleet, refused_on)
        run = {"LaunchTemplate": reference, "MinCount": 1, "MaxCount": 1, **where}
        run["TagSpecifications"] = tagging(tags, "instance", "volume")
        yield Forbidden(function, what, "ec2:RunInstances", run, refused_on)

    for what, template, tags, refused_on in (
        ("another cluster's template", theirs, OURS, "*:launch-template/*"),
        ("another cluster's tags", ours, THEIRS, "*:instance/*"),
        ("no tags", ours, {}, "*:instance/*"),
        ("no pool's tag", ours, NODE_GROUP, "*:instance/*"),
        ("another profile, with another role", privileged, OURS, f"iam:PassRole {stranger}"),
    ):
        yield from launches("provisioner", what, template, tags, refused_on)
    for function in _functions(sandbox).keys() - {"provisioner"}:
        yield from launches(function, "any launch", ours, OURS, "*:instance/*")
    for what, tags in {"another cluster's tags": THEIRS, "no tags": {}}.items():
        new: Document = {"LaunchTemplateName": "new", "LaunchTemplateData": {"ImageId": "ami-1"}}
        new |= {"TagSpecifications": tagging(tags, "launch-template")}
        yield Forbidden("provisioner", what, "ec2:CreateLaunchTemplate", new)
    for what, name in {
        "another cluster's template": theirs,
        "a managed node group's template": add_template(sandbox, "group", NODE_GROUP),
    }.items():
        named = {"LaunchTemplateName": name}
        yield Forbidden("housekeeping", what, "ec2:DeleteLaunchTemplate", named)


def _profiles(sandbox: Sandbox, stranger: str) -> Iterator[Forbidden]:
    def call(what: str, verb: str, name: str, refused_on: str = "", **more: Any) -> Forbidden:
        parameters = {"InstanceProfileName": name, **more}
        return Forbidden("housekeeping", what, f"iam:{verb}InstanceProfile", parameters, refused_on)

    elsewhere = OURS | {"topology.kubernetes.io/region": "eu-west-1"}
    for what, (name, path, tags) in {
        "another cluster's profile": ("sandbox-2_1", THEIR_PATH, THEIRS),
        "another cluster's older profile": ("sandbox_2_1", "/", OURS | {CLUSTER_TAG: "sandbox_2"}),
        "the profile of a namesake in another Region": ("sandbox_2", "/", elsewhere),
        "another profile, with this cluster's tags": ("lookalike", "/", OURS),
        "an untagged profile under this cluster's path": ("untagged", OUR_PATH, {}),
    }.items():
        add_profile(sandbox, name, path, tags)
        yield call(what, "AddRoleTo", name, RoleName=NODE_ROLE)
        yield call(what, "RemoveRoleFrom", name, RoleName=NODE_ROLE)
        yield call(what, "Delete", name)
        if path != OUR_PATH:
            yield call(what, "Tag", name, Tags=listed(OURS))
    for what, path, tags in (
        ("another cluster's path", THEIR_PATH, OURS),
        ("no path", "/", OURS),
        ("another cluster's tags", OUR_PATH, THEIRS),
    ):
        yield call(what, "Create", "sandbox_3", Path=path, Tags=listed(tags))
    ours, role = add_profile(sandbox, "sandbox_4", OUR_PATH, OURS, None), stranger.split("/")[1]
    yield call("another role", "AddRoleTo", ours, f"iam:PassRole {stranger}", RoleName=role)


def _queues(sandbox: Sandbox, _: str) -> Iterator[Forbidden]:
    theirs = sandbox.client("sqs").create_queue(QueueName="joiner-2-ProvisionerQueue")["QueueUrl"]
    warnings = sandbox.queue_url("interruption")
    for function in _functions(sandbox):
        for what, url in {"another stack's queue": theirs, "a warning": warnings}.items():
            message = {"QueueUrl": url, "MessageBody": "{}"}
            yield Forbidden(function, what, "sqs:SendMessage", message)
        if function != "interruption":
            yield Forbidden(function, "a warning", "sqs:ReceiveMessage", {"QueueUrl": warnings})


def _others(sandbox: Sandbox, stranger: str) -> Iterator[Forbidden]:
    for function in _functions(sandbox):
        yield Forbidden(function, "another cluster", "eks:DescribeCluster", {"name": "sandbox-2"})
        yield Forbidden(function, "another Region", "ec2:DescribeInstances", {}, region="eu-west-1")
        what, interface = "a right that is Lambda's", {"NetworkInterfaceId": "eni-1"}
        yield Forbidden(function, what, "ec2:DeleteNetworkInterface", interface)
        yield Forbidden(function, what, "ec2:DescribeNetworkInterfaces", {})
    for what, cluster, role, kind in (
        ("another role", "sandbox", stranger, "EC2_LINUX"),
        ("another cluster", "sandbox-2", NODE_ROLE_ARN, "EC2_LINUX"),
        ("a user's entry for the node role", "sandbox", NODE_ROLE_ARN, "STANDARD"),
        ("a Linux entry for the Windows role", "sandbox", WINDOWS_NODE_ROLE_ARN, "EC2_LINUX"),
    ):
        entry = {"clusterName": cluster, "principalArn": role, "type": kind}
        yield Forbidden("installer", what, "eks:CreateAccessEntry", entry)
    yield from _administrators(sandbox, stranger)
    yield Forbidden("housekeeping", "an unlisted parameter", "ssm:GetParameter", {"Name": "/key"})
    theirs = sandbox.client("eks").describe_cluster(name="sandbox")["cluster"]["arn"] + "-2"
    action = "arc-zonal-shift:GetManagedResource"
    yield Forbidden("housekeeping", "another cluster", action, {"resourceIdentifier": theirs})


def _administrators(sandbox: Sandbox, stranger: str) -> Iterator[Forbidden]:
    admin = "arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy"
    grant = {"clusterName": "sandbox", "policyArn": admin, "accessScope": {"type": "cluster"}}
    for name, function in _functions(sandbox).items():
        what, role = "making itself an administrator", principal(function).role_arn
        if name == "installer":
            what, role = "making another role an administrator", stranger
        yield Forbidden(name, what, "eks:AssociateAccessPolicy", grant | {"principalArn": role})
