import json
import re

import pytest

from joiner_sandbox.account import principal
from joiner_sandbox.aws.config import ACCOUNT, REGION
from joiner_sandbox.aws.policy import Need, allows, authorize
from joiner_sandbox.aws.wire import AwsError
from joiner_sandbox.sandbox import CHECKOUT, PARAMETERS
from joiner_sandbox.template.intrinsics import Resolver, TemplateError, parse
from joiner_sandbox.template.reader import read_stack

TEMPLATE = CHECKOUT / "template.yaml"


def read(path=TEMPLATE, **parameters):
    return read_stack(path, PARAMETERS | parameters, "http://127.0.0.1:1")


def statements(function):
    return [each for policy in function.policies for each in policy["Statement"]]


def actions(statement):
    return [statement["Action"]] if isinstance(statement["Action"], str) else statement["Action"]


def test_every_function_has_its_own_role_and_group():
    stack = read()
    groups = {entry.role_arn: entry.groups for entry in stack.access_entries}
    for name, function in stack.functions.items():
        assert groups[function.role_arn] == [f"joiner:{name}"]


def test_every_queue_that_feeds_a_function_has_dead_letters_and_partial_failures():
    stack = read()
    assert {"provisioner", "lifecycle", "housekeeping"} <= {m.function for m in stack.mappings}
    for mapping in stack.mappings:
        assert mapping.queue.dead_letter_arn in stack.queues
        assert mapping.reports_item_failures


def test_turning_the_watcher_off_removes_it_and_keeps_the_sweeps():
    on, off = read(), read(Watcher="off")
    assert on.functions.keys() - off.functions.keys() == {"watcher"}
    assert {each.function for each in off.schedules} == off.functions.keys()
    assert len(off.access_entries) == len(on.access_entries) - 1


def test_only_this_clusters_instances_can_be_terminated():
    allowing = [
        statement
        for function in read(ClusterName="blue").functions.values()
        for statement in statements(function)
        if "ec2:TerminateInstances" in actions(statement)
    ]
    assert allowing
    for statement in allowing:
        assert statement["Condition"]["StringEquals"] == {
            "aws:ResourceTag/eks:eks-cluster-name": "blue"
        }


def test_only_the_functions_that_wake_disruption_may():
    stack = read()
    [queue] = (each.queue.arn for each in stack.mappings if each.function == "disruption")
    need = Need("sqs:SendMessage", queue)
    senders = {name for name, each in stack.functions.items() if allows(each.policies, need)}
    assert senders == {"watcher", "lifecycle", "interruption", "disruption"}


def test_the_rights_to_network_interfaces_are_lambdas_and_not_the_functions():
    need = Need("ec2:DeleteNetworkInterface")
    for function in read().functions.values():
        assert allows(function.policies, need)
        with pytest.raises(AwsError, match="UnauthorizedOperation"):
            authorize(principal(function), REGION, "ec2", [need])


def test_housekeeping_changes_only_profiles_under_this_clusters_path():
    policies = read(ClusterName="blue").functions["housekeeping"].policies
    removal = {"RemoveRoleFrom", "Delete"}
    every = {"Create", "Tag", "AddRoleTo", *removal}
    own = {
        "eks:eks-cluster-name": "blue",
        "karpenter.k8s.aws/ec2nodeclass": "default",
        "topology.kubernetes.io/region": "us-east-1",
    }

    def allowed(path, tags):
        arn = f"arn:aws:iam::{ACCOUNT}:instance-profile/{path}"
        needs = {verb: Need(f"iam:{verb}InstanceProfile", arn, tags, own) for verb in every}
        return {verb for verb, need in needs.items() if allows(policies, need)}

    assert allowed("karpenter/us-east-1/blue/uid/blue_1", own) == every
    for path in ("bastion", "karpenter/us-east-1/blue-2/uid/x", "karpenter/us-west-2/blue/uid/x"):
        assert allowed(path, {}) == allowed(path, own) == set()
    # An older Karpenter's.
    assert (allowed("blue_1", {}), allowed("blue_1", own)) == (set(), removal)


def test_the_dashboard_shows_every_alarm():
    resources = parse(TEMPLATE.read_text())["Resources"]
    alarms = {name for name, each in resources.items() if each["Type"].endswith("::Alarm")}
    body = resources["ClusterDashboard"]["Properties"]["DashboardBody"]["Fn::Sub"]
    assert set(re.findall(r"\$\{(\w+)\.Arn}", body)) == alarms


def test_no_partition_or_region_is_written_out():
    assert not re.search(r"arn:aws|\b[a-z]{2}-[a-z]+-\d\b", TEMPLATE.read_text())


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"Mode": "maybe"}, "Mode is 'maybe', against AllowedValues"),
        ({"Colour": "red"}, "no parameter Colour"),
        ({"PendingAlarmSeconds": "soon"}, "against Type"),
        ({"PendingAlarmSeconds": 0}, "against MinValue"),
        ({"LaunchTimeoutSeconds": 90.5}, "against AllowedPattern"),
        ({"AmiRefreshIntervalSeconds": 59}, "against AllowedPattern"),
        ({"NodeRoleArns": "sandbox-node"}, "against AllowedPattern"),
    ],
)
def test_a_bad_parameter_is_refused_by_name(parameters, cause):
    with pytest.raises(TemplateError, match=cause):
        read(**parameters)


@pytest.mark.parametrize(
    ("pattern", "change", "cause"),
    [
        (r"rate\(1 minute\)", "rate(1 minutes)", "is not like rate"),
        (r"VisibilityTimeout: \d+", "VisibilityTimeout: 5", "below the function's Timeout"),
        (r"MaximumConcurrency: \d+", "MaximumConcurrency: 1", "from 2 to 1000"),
        (r"BatchSize: \d+", "BatchSize: 11", "needs a batching window"),
        (r"!Ref LifecycleQueue", "!Ref Missing", "Missing is neither"),
    ],
)
def test_what_a_deployment_would_refuse_is_refused(tmp_path, pattern, change, cause):
    path = tmp_path / "template.yaml"
    path.write_text(re.sub(pattern, change, TEMPLATE.read_text()))
    with pytest.raises(TemplateError, match=cause):
        read(path)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("!Sub ${Name}-${Queue.Arn}-${!Name}", "blue-Queue/Arn-${Name}"),
        ("!Sub ['${A}', {A: !GetAtt [Queue, Arn]}]", "Queue/Arn"),
        ("!Join ['-', !Split [',', 'a,b']]", "a-b"),
        ("!Select [1, [a, b]]", "b"),
        ("[a, !If [Red, b, !Ref 'AWS::NoValue']]", ["a"]),
        ("{a: !If [Blue, !Ref 'AWS::NoValue', b]}", {}),
    ],
)
def test_intrinsic_functions(text, value):
    document = parse(
        f"""
        Conditions:
          Blue: !Equals [!Ref Name, blue]
          Red: !And [!Not [!Condition Blue], !Or [!Condition Blue, true]]
        Value: {text}
        """
    )
    resolver = Resolver(document, {"Name": "blue"}, lambda key, name: f"{key}/{name}")
    assert resolver.resolve(document["Value"]) == value


def test_the_longest_values_fit_in_lambdas_environment():
    limits = parse(TEMPLATE.read_text())["Parameters"]
    stack = read(
        ClusterName="c" * 100,
        ClusterCaBundle="A" * limits["ClusterCaBundle"]["MaxLength"],
        ClusterEndpoint="https://".ljust(limits["ClusterEndpoint"]["MaxLength"], "e"),
        LeaderElectionName="l" * 63,
        Journal="off",
        PrometheusUrl="https://".ljust(limits["PrometheusUrl"]["MaxLength"], "p"),
        PrometheusWorkspaceArn="arn:aws:aps:r:123456789012:workspace/ws-".ljust(110, "0"),
        # As JSON of three constraints, whose quotes are escaped.
        SchedulerConfig=('"' * 34).ljust(limits["SchedulerConfig"]["MaxLength"], "s"),
    )
    # That of an EKS cluster's own certificate.
    assert limits["ClusterCaBundle"]["MaxLength"] >= 1476
    longest_url = f"https://sqs.cn-northwest-1.amazonaws.com.cn/123456789012/{'q' * 80}"
    for function in stack.functions.values():
        variables = {
            k: longest_url if k.endswith("_URL") and "/" in v else v
            for k, v in function.environment.items()
        }
        assert len(json.dumps(variables, separators=(",", ":"))) <= 4096


def test_the_functions_join_a_vpc_and_the_stack_makes_a_node_role_only_when_asked():
    def rights(**parameters):
        return statements(read(**parameters).functions["provisioner"])

    def allowed(found):
        return {name for each in found if each["Effect"] == "Allow" for name in actions(each)}

    def passed(found):
        return next(each["Resource"] for each in found if "iam:PassRole" in actions(each))

    plain, private = (
        rights(),
        rights(SubnetIds="subnet-1", SecurityGroupIds="sg-1", NodeRoleArns=""),
    )
    assert "ec2:CreateNetworkInterface" in allowed(private) - allowed(plain)
    # Lambda removes the interfaces after the function has left the VPC.
    assert "ec2:DeleteNetworkInterface" in allowed(plain)
    assert passed(plain) == [PARAMETERS["NodeRoleArns"]]
    assert passed(private).endswith("role/joiner-NodeRole")


def test_the_dashboard_is_json():
    dashboard = parse(TEMPLATE.read_text())["Resources"]["ClusterDashboard"]["Properties"]
    widgets = json.loads(dashboard["DashboardBody"]["Fn::Sub"])["widgets"]
    assert {each["type"] for each in widgets} == {"alarm", "metric"}
