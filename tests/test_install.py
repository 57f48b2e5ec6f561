"""`joiner install`, `mode`, `repair` and `uninstall`, on an account that starts with no stack."""

import subprocess
from contextlib import contextmanager

import pytest
import yaml
from manifests import deployment, node_class, node_pool
from observe import wait_for_condition, wait_until_running
from release import STACK, User, environment, left_behind, make_release, stack_of
from stored import abridge_catalog

from joiner_sandbox.aws.config import ACCOUNT
from joiner_sandbox.sandbox import Options, Sandbox
from joiner_sandbox.waiting import wait_for
from make_dist import HOST

DISCOVERY = [{"Key": "karpenter.sh/discovery"}]
CLUSTER = ("--cluster", "sandbox")


@pytest.fixture(scope="module")
def empty(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("empty"), Options(installed=False)) as sandbox:
        yield sandbox


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return make_release(tmp_path_factory.mktemp("release"))


@pytest.fixture
def user(empty, release, tmp_path):
    assert left_behind(empty) == []
    return User(empty, release, tmp_path)


def network(sandbox):
    return sandbox.client("eks").describe_cluster(name="sandbox")["cluster"]["resourcesVpcConfig"]


@contextmanager
def subnet_routed(sandbox, block, **default_route):
    ec2, vpc = sandbox.client("ec2"), {"VpcId": network(sandbox)["vpcId"]}
    zone = {"AvailabilityZone": "us-east-1a"}
    subnet = ec2.create_subnet(**vpc, **zone, CidrBlock=block)["Subnet"]["SubnetId"]
    table = {"RouteTableId": ec2.create_route_table(**vpc)["RouteTable"]["RouteTableId"]}
    if default_route:
        ec2.create_route(**table, DestinationCidrBlock="0.0.0.0/0", **default_route)
    link = ec2.associate_route_table(**table, SubnetId=subnet)["AssociationId"]
    yield subnet
    ec2.disassociate_route_table(AssociationId=link)


@contextmanager
def reader_of_built_in_kinds(sandbox, folder):
    """Yields the user's kubeconfig."""
    kubectl = sandbox.kube.kubectl
    groups = ["", "apps", "policy", "storage.k8s.io", "node.k8s.io"]
    head = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole"}
    rules = [{"apiGroups": groups, "resources": ["*"], "verbs": ["get", "list"]}]
    sandbox.kube.apply(head | {"metadata": {"name": "reader"}, "rules": rules})
    kubectl("create", "clusterrolebinding", "reader", "--clusterrole=reader", "--user=reader")
    config = yaml.safe_load(sandbox.kube.access.kubeconfig.read_text())
    config["users"][0]["user"]["as"] = "reader"
    (folder / "kubeconfig").write_text(yaml.dump(config))
    yield str(folder / "kubeconfig")


def admin_policies(sandbox):
    role = f"arn:aws:iam::{ACCOUNT}:role{stack_of(sandbox)['RolePath']}{STACK}-InstallerRole"
    eks = sandbox.client("eks")
    listed = eks.list_associated_access_policies(clusterName="sandbox", principalArn=role)
    return listed["associatedAccessPolicies"]


def test_a_plan_for_node_groups_needs_no_crd_and_takes_real_prices(user, empty):
    labels = {
        "eks.amazonaws.com/nodegroup": "general",
        "node.kubernetes.io/instance-type": "m5.4xlarge",
        "topology.kubernetes.io/zone": "us-east-1a",
    }
    empty.kube.apply(
        {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n", "labels": labels}}
    )
    empty.kube.apply(deployment(nodeName="n"))
    wait_for(lambda: empty.kube.list("pods"), "the pod")
    with reader_of_built_in_kinds(empty, user.folder) as kubeconfig:
        with_prices = user.run("plan", KUBECONFIG=kubeconfig)
    without = user.run("plan", AWS_ACCESS_KEY_ID="")
    empty.kube.delete("deployments", "web")
    empty.kube.delete("nodes", "n")
    empty.kube.kubectl("delete", "pods", "--all", "--force")
    assert "name: general" in with_prices and "which saves" in with_prices
    assert "prices are AWS's own" in with_prices and "estimate" not in with_prices
    assert "cannot read AWS's prices" in without and "from estimated prices" in without


def test_what_would_fail_later_is_refused_before_anything_is_made(user, empty, tmp_path):
    ec2 = empty.client("ec2")
    foreign = ec2.describe_subnets(Filters=[{"Name": "default-for-az", "Values": ["true"]}])
    foreign = foreign["Subnets"][0]["SubnetId"]
    gateway = ec2.create_internet_gateway()["InternetGateway"]["InternetGatewayId"]
    with (
        subnet_routed(empty, "10.0.250.0/24") as closed,
        subnet_routed(empty, "10.0.251.0/24", GatewayId=gateway) as public,
    ):
        printed = user.install("-p", f"subnetids=subnet-0123,{foreign},{closed},{public}", code=1)
    assert "subnet-0123 does not exist" in printed
    assert f"{foreign} is in vpc-" in printed
    assert f"{closed} has no default route" in printed
    assert f"{public} is public" in printed

    empty.lambda_api.concurrency = 10
    assert "Lambda allows 10 concurrent invocations here" in user.install(code=1)
    empty.lambda_api.concurrency = 1000
    assert "did you mean NodeRepair?" in user.install("-p", "NodeRepiar=on", code=1)
    assert "must be one of on, off" in user.install("-p", "NodeRepair=yes", code=1)
    assert "give --mode" in user.install("-p", "Mode=active", code=1)
    assert "no EKS cluster other in" in user.run("install", "--cluster", "other", code=1)

    other = "x86_64" if HOST == "arm64" else "arm64"
    printed = user.run("install", *CLUSTER, "-p", f"Architecture={other}", "NodeRepair=yes", code=1)
    assert "NodeRepair must be one of" in printed

    for name in ("SHA256SUMS", "template.yaml"):
        (tmp_path / name).write_text((user.release / name).read_text() + "\n")
    assert "template.yaml does not match" in user.install("--release", tmp_path, code=1)
    assert left_behind(empty) == []


def test_a_stack_whose_installer_cannot_answer_is_deleted_and_says_why(user, empty):
    with subnet_routed(empty, "10.0.252.0/24") as closed:
        printed = user.install("--skip-checks", "-p", f"SubnetIds={closed}", code=1)
    assert "Installation: CloudFormation did not receive a response" in printed
    assert stack_of(empty) == {}
    user.run("uninstall", *CLUSTER, "--stack-only", "--yes")
    assert left_behind(empty) == []


def test_an_interrupted_installation_is_finished_and_then_stopped_changed_and_removed(user, empty):
    empty.cloudformation.running.clear()
    with user.start("install", *CLUSTER, "-p", "RolePath=/platform/", "--tag", "team=a b") as first:
        wait_for(lambda: stack_of(empty).get("Status") == "CREATE_IN_PROGRESS", "the creation")
        first.kill()
    empty.cloudformation.running.set()
    assert "Joiner is active in sandbox." in user.install()
    assert stack_of(empty)["Tags"] == [{"Key": "team", "Value": "a b"}]
    assert admin_policies(empty) == []
    abridge_catalog(empty)
    empty.kube.kubectl("apply", "-f", user.folder / "nodepool-sandbox.yaml")
    empty.kube.apply(deployment())
    wait_until_running(empty)
    flow = empty.kube.kubectl("get", "--raw", "/metrics")
    assert 'requests_total{flow_schema="joiner",priority_level="workload-high"}' in flow

    with empty.frozen("kube-apiserver"):
        assert "only observes" in user.run("mode", "observe", *CLUSTER)
    printed = user.install("-p", "Steering=off", code=1)
    assert 'Steering: "on" becomes "off"' in printed and "ProvisionerFunction" in printed
    assert stack_of(empty)["Steering"] == "on"
    empty.installation.is_inactive = True
    assert "only observes" in user.install("-p", "Steering=off", "--yes")
    assert (stack_of(empty)["Steering"], stack_of(empty)["RolePath"]) == ("off", "/platform/")
    again = user.install()
    assert "is up to date" in again and "warning" not in again

    empty.kube.delete("clusterroles", "joiner:viewer")
    user.run("repair", *CLUSTER)
    assert empty.kube.get("clusterroles", "joiner:viewer")
    assert admin_policies(empty) == []

    assert "give --delete-nodes or --keep-nodes" in user.run("uninstall", "--yes", code=1)
    assert "not its own to delete" in user.run("uninstall", "--delete-nodes", "--yes", code=1)
    user.run("mode", "active", *CLUSTER)
    assert "give --yes" in user.run("uninstall", "--delete-nodes", code=1)
    printed = user.run("uninstall", "--delete-nodes", "--yes", "--timeout=5", code=1)
    assert "are still there, so Joiner stays" in printed
    assert [each.alive for each in empty.aws.instances()] == [True]
    user.run("uninstall", "--delete-nodes", "--force", "--yes")
    empty.kube.delete("deployments", "web")
    assert left_behind(empty) == []


def test_beside_cluster_autoscaler_joiner_observes_and_copies_the_nodes_network(user, empty):
    ec2, vpc = empty.client("ec2"), network(empty)
    tagged = [*vpc["subnetIds"], vpc["clusterSecurityGroupId"]]
    ec2.delete_tags(Resources=tagged, Tags=DISCOVERY)
    group = ec2.create_security_group(GroupName="n", Description="n", VpcId=vpc["vpcId"])["GroupId"]
    tags = [{"Key": "kubernetes.io/cluster/sandbox", "Value": "owned"}]
    [node] = ec2.run_instances(
        ImageId="ami-1",
        MinCount=1,
        MaxCount=1,
        SubnetId=vpc["subnetIds"][1],
        SecurityGroupIds=[group],
        TagSpecifications=[{"ResourceType": "instance", "Tags": tags}],
    )["Instances"]
    other = deployment("scaler")
    other["spec"]["template"]["spec"]["containers"][0]["image"] = "a/cluster-autoscaler:v1.34.0"
    empty.kube.apply(other)

    printed = user.install()
    assert printed.index("Cluster Autoscaler runs as default/scaler") < printed.index("Creating")
    assert stack_of(empty)["Mode"] == "observe"
    starter, _ = yaml.safe_load_all((user.folder / "nodepool-sandbox.yaml").read_text())
    assert starter["spec"]["subnetSelectorTerms"] == [{"id": vpc["subnetIds"][1]}]
    assert starter["spec"]["securityGroupSelectorTerms"] == [{"id": group}]
    assert "Cluster Autoscaler runs as default/scaler" in user.run("doctor", code=3)

    empty.kube.delete("deployments", "scaler")
    ec2.terminate_instances(InstanceIds=[node["InstanceId"]])
    ec2.create_tags(Resources=tagged, Tags=[DISCOVERY[0] | {"Value": "sandbox"}])
    user.run("uninstall", "--yes")
    assert left_behind(empty) == []


def test_manifests_from_git_are_left_alone_and_show_no_diff(user, empty):
    def sync(verb, *objects):
        flags = ("--server-side", "--field-manager=argocd-controller", "--force-conflicts")
        command = [empty.kube.access.kubectl, verb, *flags, "-f", "-"]
        given = {"input": yaml.dump_all(objects), "env": environment(empty), "text": True}
        done = subprocess.run(command, **given, capture_output=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    shipped = list(yaml.safe_load_all((user.release / "gitops/joiner.yaml").read_text()))
    sync("apply", *shipped)
    elevations = len(empty.aws.calls("eks:AssociateAccessPolicy"))
    user.install("-p", "ClusterManifests=external")
    assert stack_of(empty)["Mode"] == "active"
    assert len(empty.aws.calls("eks:AssociateAccessPolicy")) == elevations
    abridge_catalog(empty)
    pool = node_pool()
    pool["metadata"]["annotations"] = {"joiner/surge-single-replicas": "true"}
    own = node_class(role=stack_of(empty)["NodeRoleArn"].rpartition("/")[2]), pool
    sync("apply", *own)
    empty.kube.apply(deployment())
    wait_until_running(empty)
    wait_for_condition(empty, "nodepools", "default", "NodeRegistrationHealthy")
    for function in ("disruption", "lifecycle"):
        empty.functions.sweep(function)

    def written():
        found = (empty.kube.get(kind, "default") for kind in ("ec2nodeclasses", "nodepools"))
        marks = [(it["metadata"]["annotations"], it["metadata"].get("finalizers")) for it in found]
        return marks, empty.kube.get("clusterrolebindings", "joiner:surge")["subjects"]

    before = written()
    assert "karpenter.sh/nodepool-hash" in before[0][1][0]
    assert sync("diff", *shipped, *own) == ""
    sync("apply", *shipped, *own)
    assert written() == before
    managers = empty.kube.kubectl("get", "crds,clusterroles", "--show-managed-fields", "-o", "yaml")
    assert "manager: joiner-installer" not in managers

    assert "were left" in user.run("uninstall", "--keep-nodes", "--yes")
    assert [each.alive for each in empty.aws.instances()].count(True) == 1
    assert empty.kube.get("clusterroles", "joiner:viewer")
    wait_until_running(empty)
