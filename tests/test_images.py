"""A node of each image family joins, from user data that is read as its bootstrap would."""

import pytest
from manifests import NODE_POOL, deployment, node_class, node_pool
from observe import launched_in_all, wait_for_condition, wait_until_running
from stored import abridge_catalog

from joiner_sandbox.aws.config import ACCOUNT, REGION, WINDOWS_NODE_ROLE
from joiner_sandbox.nodes.capacity import quantity
from joiner_sandbox.nodes.objects import CLUSTER_DNS_ANNOTATION
from joiner_sandbox.sandbox import Options, Sandbox
from joiner_sandbox.waiting import wait_for

TAINTS = [
    {"key": "example.com/team", "value": "shop", "effect": "NoSchedule"},
    {"key": "example.com/bare", "effect": "NoExecute"},
]
# Registration adds no startup taint, so only the user data can have put it there.
STARTUP_TAINT = {"key": "example.com/starting", "effect": "PreferNoSchedule"}
KUBELET = {
    "maxPods": 20,
    "systemReserved": {"cpu": "100m"},
    "evictionHard": {"memory.available": "5%", "nodefs.available": "10%"},
}
SCRIPT = '#!/bin/bash\necho "it\'s $(date)"\n'
AL2_PARAMETER = "/aws/service/eks/optimized-ami/1.32/amazon-linux-2/recommended/image_id"
AWKWARD_TAG = {"it's": '"$(id)" `id`\n<a>&b'}


@pytest.fixture(scope="module")
def ipv6_sandbox(tmp_path_factory):
    """Of its own, since the cluster's description and the roles are fixed at the start."""
    parameters = {"ImageParameterArns": f"arn:aws:ssm:{REGION}:{ACCOUNT}:parameter/golden/*"}
    options = Options(parameters, ip_family="ipv6", cluster_version="1.32")
    with Sandbox(tmp_path_factory.mktemp("ipv6"), options) as sandbox:
        abridge_catalog(sandbox)
        yield sandbox


def alias(name, **spec):
    return {"amiSelectorTerms": [{"alias": f"{name}@latest"}], **spec}


def launch_one_of_each(sandbox, classes):
    """Each class's node."""
    sandbox.kube.apply(*(node_class(name, **spec) for name, spec in classes.items()))
    for name in classes:
        wait_for_condition(sandbox, "ec2nodeclasses", name, "Ready")
    for name in classes:
        template = {"taints": TAINTS, "startupTaints": [STARTUP_TAINT]}
        pool = node_pool(name, class_name=name, types=["m5d.large"], template=template)
        pool["spec"]["template"]["metadata"] = {"labels": {"example.com/family": name}}
        wanted = {"example.com/family": name}
        if name.startswith("windows"):
            wanted["kubernetes.io/os"] = "windows"
        workload = deployment(name, nodeSelector=wanted, tolerations=[{"operator": "Exists"}])
        sandbox.kube.apply(pool, workload)
    nodes = {}
    for name in classes:
        (claim,) = wait_for_claim(sandbox, name)
        wait_for_condition(sandbox, "nodeclaims", claim["metadata"]["name"], "Registered")
        (nodes[name],) = sandbox.kube.list("nodes", labels=f"{NODE_POOL}={name}")
    return nodes


def wait_for_claim(sandbox, pool):
    labels = f"{NODE_POOL}={pool}"
    return wait_for(lambda: sandbox.kube.list("nodeclaims", labels=labels), f"a claim of {pool}")


def test_a_node_of_each_family_joins_as_it_was_planned(sandbox):
    common = {"kubelet": KUBELET, "instanceStorePolicy": "RAID0", "tags": AWKWARD_TAG}
    windows = {"role": WINDOWS_NODE_ROLE, "userData": "Write-Host 'hello'", **common}
    own_label = "[settings.kubernetes.node-labels]\nown = 'kept'\n"
    al2 = {"amiFamily": "AL2", "amiSelectorTerms": [{"ssmParameter": AL2_PARAMETER}]}
    classes = {
        "al2023": alias("al2023", userData=SCRIPT, **common),
        "al2": {**al2, "userData": SCRIPT, **common},
        "bottlerocket": alias("bottlerocket", userData=own_label, **common),
        **{f"windows{year}": alias(f"windows{year}", **windows) for year in (2019, 2022, 2025)},
    }
    nodes = launch_one_of_each(sandbox, classes)
    instances = launched_in_all(sandbox, len(classes))

    assert all(AWKWARD_TAG.items() <= instance.tags.items() for instance in instances)
    assert len({node["status"]["nodeInfo"]["osImage"] for node in nodes.values()}) == len(classes)
    assert nodes["bottlerocket"]["metadata"]["labels"]["own"] == "kept"
    for name, node in nodes.items():
        labels, allocatable = node["metadata"]["labels"], node["status"]["allocatable"]
        # With this label, registration copies no taint.
        assert labels["karpenter.sh/do-not-sync-taints"] == "true", name
        assert labels["example.com/family"] == name
        assert all(taint in node["spec"]["taints"] for taint in [*TAINTS, STARTUP_TAINT]), name
        assert node["metadata"]["annotations"][CLUSTER_DNS_ANNOTATION] == "10.100.0.10", name
        (claim,) = wait_for_claim(sandbox, name)
        for resource in ("cpu", "pods", "memory", "ephemeral-storage"):
            planned = quantity(claim["status"]["allocatable"][resource])
            assert float(quantity(allocatable[resource]) / planned) == pytest.approx(1, abs=0.06)


def test_a_custom_image_joins_by_the_users_own_script(sandbox):
    script = "#!/bin/bash\n/etc/eks/bootstrap.sh sandbox --kubelet-extra-args --node-labels=a=b\n"
    terms = [{"name": "amazon-eks-node-1.32-*"}]
    custom = node_class(amiFamily="Custom", amiSelectorTerms=terms, userData=script)
    sandbox.kube.apply(custom, node_pool(), deployment())
    wait_until_running(sandbox)
    (instance,) = launched_in_all(sandbox, 1)
    assert instance.user_data == script
    (node,) = sandbox.kube.list("nodes", labels=f"a=b,{NODE_POOL}=default")
    assert node["status"]["nodeInfo"]["osImage"] == "Amazon Linux 2"


def test_a_class_that_cannot_boot_is_not_ready_and_says_why(sandbox):
    faults = {
        "no Amazon Linux 2 images after Kubernetes 1.32": alias("al2"),
        "not valid TOML for Bottlerocket: line 2": alias("bottlerocket", userData=SCRIPT),
        "has the tag </powershell>": alias("windows2022", userData="dir</powershell>"),
        "EC2 takes 16384": alias("al2023", userData="#!/bin/sh\n" + "#" * 16_000),
    }
    sandbox.kube.apply(*(node_class(f"c{n}", **spec) for n, spec in enumerate(faults.values())))
    for n, cause in enumerate(faults):
        ready = wait_for_condition(sandbox, "ec2nodeclasses", f"c{n}", "Ready", "False")
        assert cause in ready["message"]


def test_nodes_join_an_ipv6_cluster_that_still_has_al2_images(ipv6_sandbox):
    classes = {name: alias(name) for name in ("al2023", "al2", "bottlerocket")}
    for node in launch_one_of_each(ipv6_sandbox, classes).values():
        assert node["metadata"]["annotations"][CLUSTER_DNS_ANNOTATION] == "fd00:5a:1::a"
    ipv6_sandbox.kube.apply(node_class("windows", **alias("windows2022", role=WINDOWS_NODE_ROLE)))
    ready = wait_for_condition(ipv6_sandbox, "ec2nodeclasses", "windows", "Ready", "False")
    assert "IPv6" in ready["message"]


def test_only_the_parameters_that_the_stack_lists_can_name_an_image(ipv6_sandbox):
    ssm = ipv6_sandbox.client("ssm")
    image = ssm.get_parameter(Name=AL2_PARAMETER)["Parameter"]["Value"]
    for name in ("golden", "other"):
        ssm.put_parameter(Name=f"/{name}/eks", Value=image, Type="String")
        terms = [{"ssmParameter": f"/{name}/eks"}]
        ipv6_sandbox.kube.apply(node_class(name, amiFamily="AL2", amiSelectorTerms=terms))
    wait_for_condition(ipv6_sandbox, "ec2nodeclasses", "golden", "Ready")
    (chosen,) = ipv6_sandbox.kube.get("ec2nodeclasses", "golden")["status"]["amis"]
    assert chosen["id"] == image
    refused = wait_for_condition(ipv6_sandbox, "ec2nodeclasses", "other", "AMIsReady", "False")
    assert "ssm:GetParameter" in refused["message"]
