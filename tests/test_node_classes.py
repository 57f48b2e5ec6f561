"""A node class from its dry run to its deletion, and what it leaves in AWS."""

import base64
import gzip
import json

import pytest
from manifests import ZONE, deployment, node_class, node_pool
from observe import (
    age_claims,
    condition,
    launched_in_all,
    name_of,
    pods,
    retry_launches,
    wait_for_condition,
    wait_for_warning,
    wait_until_running,
)

from joiner_sandbox.aws.config import REGION
from joiner_sandbox.waiting import wait_for

CLASSES = "ec2nodeclasses"
LEDGER = ("configmaps", "joiner-node-classes")
DRY_RUN = "ec2:RunInstances (dry run)"
PARTITION = "karpenter.k8s.aws/placement-group-partition"


def sweep(sandbox):
    assert sandbox.functions.sweep("housekeeping").error is None


def ready(sandbox, name="default"):
    def found():
        stored = sandbox.kube.get(CLASSES, name)
        verdict = condition(stored, "Ready")
        is_current = verdict.get("observedGeneration") == stored["metadata"]["generation"]
        return is_current and verdict["status"] == "True" and stored

    return wait_for(found, f"{name} to be ready")


def validation_fails(sandbox, name, reason):
    def found():
        verdict = condition(sandbox.kube.get(CLASSES, name), "ValidationSucceeded")
        return verdict.get("reason") == reason and verdict["message"]

    return wait_for(found, f"{reason} on {name}")


def ledger(sandbox):
    stored = sandbox.kube.get(*LEDGER, "joiner")
    return json.loads(gzip.decompress(base64.b64decode(stored["binaryData"]["v1.json.gz"])))


def tidy(sandbox):
    """As if an hour had passed."""
    sweep(sandbox)
    older = json.dumps({**ledger(sandbox), "tidied": "2020-01-01T00:00:00Z"})
    encoded = base64.b64encode(gzip.compress(older.encode())).decode()
    sandbox.kube.patch(*LEDGER, {"binaryData": {"v1.json.gz": encoded}}, "joiner")
    sweep(sandbox)


def templates(sandbox, class_name):
    wanted = [{"Name": "tag:karpenter.k8s.aws/ec2nodeclass", "Values": [class_name]}]
    found = sandbox.client("ec2").describe_launch_templates(Filters=wanted)["LaunchTemplates"]
    return {each["LaunchTemplateName"] for each in found}


def profiles(sandbox):
    listed = sandbox.client("iam").list_instance_profiles()["InstanceProfiles"]
    return {each["InstanceProfileName"] for each in listed}


def owner_tags(class_name, cluster="sandbox", region=REGION):
    tags = {
        "eks:eks-cluster-name": cluster,
        "karpenter.k8s.aws/ec2nodeclass": class_name,
        "topology.kubernetes.io/region": region,
    }
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def add_template(sandbox, name, tags):
    sandbox.client("ec2").create_launch_template(
        LaunchTemplateName=name,
        LaunchTemplateData={"ImageId": "ami-1"},
        TagSpecifications=[{"ResourceType": "launch-template", "Tags": tags}],
    )


def add_profile(sandbox, name, tags):
    iam = sandbox.client("iam")
    iam.create_instance_profile(InstanceProfileName=name, Tags=tags)
    iam.add_role_to_instance_profile(InstanceProfileName=name, RoleName="sandbox-node")


def test_every_setting_reaches_the_instance_after_one_dry_run(sandbox):
    text = 'a "quoted" $(word)\nand a second line*'
    ebs = {"volumeSize": "50Gi", "volumeType": "gp3", "iops": 4000, "throughput": 200}
    sandbox.aws.set_delays(profile_usable=3)
    settings = node_class(
        "full",
        tags={"note": text, "team": "web"},
        blockDeviceMappings=[{"deviceName": "/dev/xvda", "ebs": ebs}],
        metadataOptions={"httpPutResponseHopLimit": 2},
        associatePublicIPAddress=True,
        ipPrefixCount=1,
        connectionTracking={"tcpEstablishedTimeout": 300},
        detailedMonitoring=True,
        context="reserved-by-aws",
    )
    sandbox.kube.apply(settings, node_pool(class_name="full"), deployment())
    wait_until_running(sandbox)
    (instance,) = launched_in_all(sandbox, 1)
    assert instance.tags["note"] == text

    # The dry run waited for EC2 to know the profile, so no launch had to.
    (launch,) = sandbox.aws.calls("ec2:CreateFleet")
    assert launch.parameters["Context"] == "reserved-by-aws"
    data = sandbox.aws.calls("ec2:CreateLaunchTemplate")[-1].parameters["LaunchTemplateData"]
    assert data["BlockDeviceMappings"][0]["Ebs"] == {
        "VolumeSize": 50,
        "VolumeType": "gp3",
        "Iops": 4000,
        "Throughput": 200,
    }
    assert (data["MetadataOptions"]["HttpPutResponseHopLimit"], data["Monitoring"]) == (
        2,
        {"Enabled": True},
    )
    (interface,) = data["NetworkInterfaces"]
    assert (interface["AssociatePublicIpAddress"], interface["Ipv4PrefixCount"]) == (True, 1)
    assert interface["ConnectionTrackingSpecification"] == {"TcpEstablishedTimeout": 300}

    dry_runs = sandbox.aws.calls(DRY_RUN)
    assert (dry_runs[-1].caller, dry_runs[-1].outcome) == ("provisioner", "DryRunOperation")
    last = sandbox.aws.calls()[-1].number
    launched_in_all(sandbox, 1)
    repeated = {call.action for call in sandbox.aws.calls(after=last)}
    assert not repeated & {DRY_RUN, "ec2:DescribeLaunchTemplates", "iam:ListInstanceProfiles"}


def test_a_refusal_is_named_and_a_new_annotation_asks_again(sandbox):
    sandbox.aws.fail_next(DRY_RUN, 99, code="UnauthorizedOperation", status=403)
    sandbox.kube.apply(node_class())
    assert "RunInstances" in validation_fails(sandbox, "default", "RunInstancesAuthCheckFailed")
    sandbox.aws.clear_faults()
    sandbox.kube.patch(CLASSES, "default", {"metadata": {"annotations": {"retry": "1"}}})
    sweep(sandbox)
    ready(sandbox)

    small = {"deviceName": "/dev/xvdb", "ebs": {"volumeSize": "20Gi", "volumeType": "st1"}}
    sandbox.kube.apply(
        node_class("disk", blockDeviceMappings=[small]),
        node_class(
            "private", amiFamily="AL2023", amiSelectorTerms=[{"ssmParameter": "/not/granted"}]
        ),
        node_class("nowhere", placementGroupSelector={"name": "missing"}),
    )
    assert "st1" in validation_fails(sandbox, "disk", "DryRunFailed")
    refused = wait_for_condition(sandbox, CLASSES, "private", "AMIsReady", "False")["message"]
    assert "parameter/not/granted" in refused
    assert "ImageParameterArns" in refused
    assert "PlacementGroupReady" in validation_fails(sandbox, "nowhere", "DependenciesNotReady")
    assert sandbox.aws.instances() == []


@pytest.mark.parameters(DisableDryRun="on", AmiRefreshIntervalSeconds=3600)
def test_dry_runs_can_be_skipped_and_images_read_less_often(sandbox):
    sandbox.kube.apply(node_class())
    ready(sandbox)
    sweep(sandbox)
    last = sandbox.aws.calls()[-1].number
    sweep(sandbox)
    read = {call.action for call in sandbox.aws.calls(after=last)}
    assert "ec2:DescribeSubnets" in read
    assert not read & {"ec2:DescribeImages", "ssm:GetParameter"}
    assert sandbox.aws.calls(DRY_RUN) == []


def test_nodes_join_their_placement_groups(sandbox):
    ec2 = sandbox.client("ec2")
    racks = ec2.create_placement_group(GroupName="racks", Strategy="partition", PartitionCount=3)
    tight = ec2.create_placement_group(GroupName="tight", Strategy="cluster")
    ids = {
        each["PlacementGroup"]["GroupName"]: each["PlacementGroup"]["GroupId"]
        for each in (racks, tight)
    }
    in_group = {name: {"karpenter.k8s.aws/placement-group-id": each} for name, each in ids.items()}
    spread = {
        "maxSkew": 1,
        "topologyKey": PARTITION,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "brokers"}},
    }
    sandbox.kube.apply(
        node_class("racks", placementGroupSelector={"name": "racks"}),
        node_class("tight", placementGroupSelector={"id": ids["tight"]}),
        *(node_pool(name, class_name=name, types=["c6a.large"]) for name in ids),
        deployment("anywhere", cpu="1500m", nodeSelector=in_group["racks"]),
    )
    wait_until_running(sandbox, app="anywhere")
    (node,) = sandbox.kube.list("nodes")
    assert node["metadata"]["labels"][PARTITION] == "1"

    sandbox.kube.apply(
        deployment(
            "brokers",
            3,
            "1500m",
            nodeSelector=in_group["racks"],
            topologySpreadConstraints=[spread],
        ),
        deployment("first", cpu="1500m", nodeSelector={**in_group["tight"], ZONE: "us-east-1c"}),
    )
    wait_until_running(sandbox, 3, "brokers")
    wait_until_running(sandbox, app="first")
    sandbox.kube.apply(deployment("second", cpu="1500m", nodeSelector=in_group["tight"]))
    wait_until_running(sandbox, app="second")

    def placements(app):
        nodes = [sandbox.kube.get("nodes", pod["spec"]["nodeName"]) for pod in pods(sandbox, app)]
        ids = [node["spec"]["providerID"].rpartition("/")[2] for node in nodes]
        listed = ec2.describe_instances(InstanceIds=ids)["Reservations"]
        return [each["Instances"][0]["Placement"] for each in listed]

    assert sorted(each["PartitionNumber"] for each in placements("brokers")) == [1, 2, 3]
    (second,) = placements("second")
    assert (second["GroupName"], second["AvailabilityZone"]) == ("tight", "us-east-1c")


def test_a_deleted_class_waits_for_its_nodes_and_leaves_nothing(sandbox):
    add_profile(sandbox, "sandbox_11", owner_tags("leaving"))
    add_template(sandbox, "karpenter.k8s.aws/11", owner_tags("leaving"))
    sandbox.kube.apply(node_class("leaving"), node_pool(class_name="leaving"), deployment())
    wait_until_running(sandbox)
    first = ready(sandbox, "leaving")["status"]["instanceProfile"]

    sandbox.kube.patch(CLASSES, "leaving", {"spec": {"role": "sandbox-windows-node"}})
    second = ready(sandbox, "leaving")["status"]["instanceProfile"]
    tidy(sandbox)
    tidy(sandbox)
    assert second != first
    assert {first, second} <= profiles(sandbox)
    assert sandbox.aws.instances()[0].role_arn.endswith("/sandbox-node")

    add_profile(sandbox, "sandbox_12", owner_tags("leaving"))
    add_template(sandbox, "karpenter.k8s.aws/12", owner_tags("leaving"))
    sandbox.kube.delete(CLASSES, "leaving")
    waiting = "reason=WaitingOnNodeClaimTermination"
    (event, *_) = wait_for(lambda: sandbox.kube.list("events", fields=waiting), "an event")
    assert name_of(sandbox.kube.list("nodeclaims")[0]) in event["message"]

    sandbox.aws.fail_next("iam:DeleteInstanceProfile", 99, code="AccessDenied", status=403)
    age_claims(sandbox)
    sandbox.kube.delete("nodepools", "default")
    # Its pod has nowhere else to go, and would keep the node.
    sandbox.kube.delete("deployments", "web")
    wait_for(lambda: not sandbox.kube.list("nodeclaims"), "the claim to go", 120)
    sweep(sandbox)
    wait_for_warning(sandbox, "EC2NodeClass", "leaving", "DeleteInstanceProfile")
    sandbox.aws.clear_faults()
    sweep(sandbox)
    assert sandbox.kube.list(CLASSES) == []
    assert not {first, second, "sandbox_11", "sandbox_12"} & profiles(sandbox)
    assert templates(sandbox, "leaving") == set()


def test_only_this_clusters_unused_templates_and_profiles_are_removed(sandbox):
    sweep(sandbox)
    add_template(sandbox, "karpenter.k8s.aws/21", owner_tags("old"))
    add_template(sandbox, "karpenter.k8s.aws/22", owner_tags("old", cluster="sandbox-2"))
    add_template(sandbox, "by-hand", owner_tags("old"))
    add_profile(sandbox, "sandbox_21", owner_tags("old"))
    add_profile(sandbox, "sandbox_22", owner_tags("old", region="eu-west-1"))
    add_profile(sandbox, "sandbox_23", owner_tags("old"))
    # The clean-ups below follow at once, where real ones are minutes apart.
    sandbox.aws.set_delays(visible=0)
    sandbox.client("ec2").run_instances(
        ImageId="ami-1",
        MinCount=1,
        MaxCount=1,
        InstanceType="c6a.large",
        IamInstanceProfile={"Name": "sandbox_23"},
    )
    # A launch that EC2 keeps failing has its order stored on the claim.
    sandbox.aws.fail_next("ec2:CreateFleet", 999, code="RequestExpired", status=400)
    sandbox.kube.apply(node_class("busy"), node_pool(class_name="busy"), deployment())
    (call, *_) = wait_for(lambda: sandbox.aws.calls("ec2:CreateFleet"), "a launch")
    configs = call.parameters["LaunchTemplateConfigs"]
    needed = {each["LaunchTemplateSpecification"]["LaunchTemplateName"] for each in configs}

    tidy(sandbox)
    assert len(templates(sandbox, "old")) == 3
    tidy(sandbox)
    assert templates(sandbox, "old") == {"karpenter.k8s.aws/22", "by-hand"}
    assert templates(sandbox, "busy") == needed
    assert profiles(sandbox) & {"sandbox_21", "sandbox_22", "sandbox_23"} == {
        "sandbox_22",
        "sandbox_23",
    }

    # With the class changed, these cannot be made again, so the pod needs another claim.
    (stuck,) = sandbox.kube.list("nodeclaims")
    for name in needed:
        sandbox.client("ec2").delete_launch_template(LaunchTemplateName=name)
    sandbox.kube.patch(CLASSES, "busy", {"spec": {"detailedMonitoring": True}})
    ready(sandbox, "busy")
    sandbox.aws.clear_faults()
    retry_launches(sandbox)
    wait_for_warning(sandbox, "NodeClaim", name_of(stuck), "launch template was deleted")
    wait_until_running(sandbox)
