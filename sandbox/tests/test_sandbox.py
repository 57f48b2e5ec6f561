"""The sandbox as a whole, with `bootstrap.py` in place of Joiner's functions."""

import base64
import json
import subprocess
from types import SimpleNamespace

import pytest
import urllib3
from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from fake_functions import install_bootstrap
from node_configs import multipart, node_config

from joiner_sandbox.aws.config import NODE_ROLE, REGION
from joiner_sandbox.errors import SandboxError
from joiner_sandbox.nodes.agent import MISSING_COMMAND
from joiner_sandbox.nodes.objects import SHUTDOWN, condition
from joiner_sandbox.sandbox import Options, Sandbox
from joiner_sandbox.waiting import holds, wait_for


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    options = Options(binaries=tmp_path_factory.mktemp("binaries"))
    functions = Sandbox(options.binaries, options).stack.functions.values()
    install_bootstrap(options.binaries, *(each.binary for each in functions))
    (options.binaries / "joiner-installer").symlink_to(Options().binaries / "joiner-installer")
    return options


@pytest.fixture(scope="module")
def started(tmp_path_factory, options):
    with Sandbox(tmp_path_factory.mktemp("a folder"), options) as sandbox:
        yield sandbox
    assert not (sandbox.directory / "ready").exists()
    assert not sandbox.kube.ready()
    assert not sandbox.aws.ready()


@pytest.fixture
def sandbox(started):
    started.reset()
    return started


def describe(sandbox):
    cluster = sandbox.client("eks").describe_cluster(name="sandbox")["cluster"]
    return SimpleNamespace(
        name=cluster["name"],
        endpoint=cluster["endpoint"],
        authority=base64.b64decode(cluster["certificateAuthority"]["data"]).decode(),
        service_cidr=cluster["kubernetesNetworkConfig"]["serviceIpv4Cidr"],
    )


def launch(sandbox, kubelet=None, instance_type="m5.large", profile=NODE_ROLE, **more):
    release = "/aws/service/eks/optimized-ami/1.34/amazon-linux-2023/x86_64/standard/recommended"
    image = sandbox.client("ssm").get_parameter(Name=f"{release}/image_id")["Parameter"]["Value"]
    reply = sandbox.client("ec2").run_instances(
        ImageId=image,
        InstanceType=instance_type,
        MinCount=1,
        MaxCount=1,
        SubnetId=sandbox.aws.subnets()[0].id,
        UserData=multipart(node_config(describe(sandbox), kubelet)),
        **({"IamInstanceProfile": {"Name": profile}} if profile else {}),
        **more,
    )
    return reply["Instances"][0]["InstanceId"]


def ready_nodes(sandbox):
    return [node for node in sandbox.kube.list("nodes") if condition(node, "Ready") == "True"]


def run_pod(sandbox, **metadata):
    tolerations = [{"key": "team", "operator": "Exists"}]
    spec = {"containers": [{"name": "app", "image": "app"}], "tolerations": tolerations}
    metadata["name"] = "app"
    sandbox.kube.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    wait_for(lambda: sandbox.kube.get("pods", "app")["status"]["phase"] == "Running", "the pod")


def eks_token(key, secret):
    request = AWSRequest(
        "GET",
        f"https://sts.{REGION}.amazonaws.com/?Action=GetCallerIdentity&Version=2011-06-15",
        headers={"x-k8s-aws-id": "sandbox"},
    )
    SigV4QueryAuth(Credentials(key, secret), "sts", REGION, expires=60).add_auth(request)
    return "k8s-aws-v1." + base64.urlsafe_b64encode(request.url.encode()).decode().rstrip("=")


def test_an_instance_becomes_a_node_that_runs_pods_until_it_ends(sandbox):
    taint = {"key": "team", "value": "a", "effect": "NoSchedule"}
    config = {"maxPods": 17, "registerWithTaints": [taint]}
    instance = launch(sandbox, {"flags": ["--node-labels=team=a"], "config": config})
    run_pod(sandbox)
    [node] = ready_nodes(sandbox)
    labels = node["metadata"]["labels"]
    assert (labels["team"], labels["node.kubernetes.io/instance-type"]) == ("a", "m5.large")
    zone = labels["topology.kubernetes.io/zone"]
    assert node["spec"]["providerID"] == f"aws:///{zone}/{instance}"
    assert node["spec"]["taints"] == [taint]
    assert node["status"]["allocatable"]["pods"] == "17"
    assert sandbox.kube.get("leases", node["metadata"]["name"], "kube-node-lease")

    sandbox.client("ec2").terminate_instances(InstanceIds=[instance])
    wait_for(lambda: not sandbox.kube.list("nodes"), "the node's removal")


def stop(sandbox, instance):
    sandbox.client("ec2").stop_instances(InstanceIds=[instance])
    wait_for(lambda: sandbox.aws.instances()[0].state == "stopped", "the stop")


def bind_pod(sandbox, name, node, *images, **container):
    containers = [{"name": f"c{n}", "image": each, **container} for n, each in enumerate(images)]
    spec = {"nodeName": node, "restartPolicy": "Never", "containers": containers}
    spec["tolerations"] = [{"operator": "Exists"}]
    sandbox.kube.apply(
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
    )
    return lambda: sandbox.kube.get("pods", name)["status"]


def test_a_started_instance_takes_over_its_node_or_registers_anew(sandbox):
    taint = {"key": "team", "effect": "NoSchedule"}
    instance = launch(sandbox, {"config": {"registerWithTaints": [taint]}})
    [first] = wait_for(lambda: ready_nodes(sandbox), "the node")
    name = first["metadata"]["name"]

    def taints():
        return {each["key"] for each in sandbox.kube.get("nodes", name)["spec"].get("taints", [])}

    sandbox.kube.patch("nodes", name, {"spec": {"taints": None}})
    stop(sandbox, instance)
    # The controller manager would take 50 s to say so.
    unknown = json.dumps({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}})
    sandbox.kube.kubectl("patch", "node", name, "--subresource=status", "-p", unknown)
    wait_for(lambda: SHUTDOWN["key"] in taints(), "the cloud controller's taint")
    status = bind_pod(sandbox, "early", name, "app")
    sandbox.client("ec2").start_instances(InstanceIds=[instance])
    wait_for(lambda: status()["phase"] == "Running" and not taints(), "the pod, and no taint")
    [second] = ready_nodes(sandbox)
    assert second["metadata"]["uid"] == first["metadata"]["uid"]
    assert second["status"]["nodeInfo"]["bootID"] != first["status"]["nodeInfo"]["bootID"]

    stop(sandbox, instance)
    sandbox.kube.delete("nodes", name)
    sandbox.client("ec2").start_instances(InstanceIds=[instance])
    [third] = wait_for(lambda: ready_nodes(sandbox), "a new node")
    assert third["metadata"]["uid"] != first["metadata"]["uid"]
    assert "team" in taints()


def test_an_image_is_pulled_once_and_outlasts_a_stop(sandbox):
    settings = sandbox.kubelet.settings
    settings.pull_seconds["big:1"] = 600
    settings.unpullable.add("private:1")
    instance = launch(sandbox)
    name = wait_for(lambda: ready_nodes(sandbox), "the node")[0]["metadata"]["name"]
    status = bind_pod(sandbox, "pull", name, "private:1", "big:1", command=MISSING_COMMAND)

    def reasons():
        states = (each["state"] for each in status().get("containerStatuses", []))
        return [detail["reason"] for state in states for detail in state.values()]

    wait_for(lambda: reasons() == ["ErrImagePull", "ContainerCreating"], "a failed pull")
    settings.pull_seconds["big:1"] = 0
    wait_for(lambda: reasons() == ["ErrImagePull", "StartError"], "the other image")
    assert status()["phase"] == "Pending"
    settings.unpullable.clear()
    wait_for(lambda: status()["phase"] == "Failed", "the pod's end")
    for each in status()["containerStatuses"]:
        assert each["imageID"] and each["state"]["terminated"]["exitCode"] == 128

    settings.pull_seconds["big:1"] = 600
    stop(sandbox, instance)
    sandbox.kube.delete("nodes", name)
    sandbox.client("ec2").start_instances(InstanceIds=[instance])
    [node] = wait_for(lambda: ready_nodes(sandbox), "a new node")
    assert {each["names"][1] for each in node["status"]["images"]} == {"big:1", "private:1"}
    later = bind_pod(sandbox, "later", name, "big:1")
    wait_for(lambda: later()["phase"] == "Running", "a pod that need not pull")


def test_a_nodes_storage_follows_its_volume(sandbox):
    launch(sandbox, BlockDeviceMappings=[{"DeviceName": "/dev/xvda", "Ebs": {"VolumeSize": 80}}])
    [node] = wait_for(lambda: sandbox.kube.list("nodes"), "the node")
    assert 79 < int(node["status"]["capacity"]["ephemeral-storage"]) / 2**30 < 80


def test_a_deleted_pod_takes_its_time_to_stop(sandbox):
    launch(sandbox)
    run_pod(sandbox, annotations={"sandbox.joiner/stop-seconds": "6"})
    sandbox.kube.delete("pods", "app")
    assert "deletionTimestamp" in sandbox.kube.get("pods", "app")["metadata"]
    wait_for(lambda: not sandbox.kube.list("pods"), "the pod's end")


def test_each_step_of_a_boot_can_be_held_back(sandbox):
    settings = sandbox.kubelet.settings
    settings.never_register = settings.never_ready = True
    settings.memory_mib["g4dn.xlarge"] = 12_000
    launch(sandbox, instance_type="g4dn.xlarge")
    holds(lambda: not sandbox.kube.list("nodes"), "no node", 1.5)
    settings.never_register = False
    [node] = wait_for(lambda: sandbox.kube.list("nodes"), "the node")
    assert node["status"]["capacity"]["memory"] == "12000Mi"
    assert "nvidia.com/gpu" not in node["status"]["allocatable"]
    holds(lambda: not ready_nodes(sandbox), "no Ready node", 2)
    settings.never_ready = False
    wait_for(
        lambda: any("nvidia.com/gpu" in n["status"]["allocatable"] for n in ready_nodes(sandbox)),
        "a Ready node with its GPU",
    )


def test_instances_that_could_not_join_stay_out(sandbox):
    no_role = launch(sandbox, profile=None)
    bad_label = launch(sandbox, {"flags": ["--node-labels=team=$(id)"]})
    wait_for(lambda: len(sandbox.kubelet.refusals) == 2, "both refusals")
    assert "access entry" in sandbox.kubelet.refusals[no_role]
    assert "metadata.labels" in sandbox.kubelet.refusals[bad_label]
    assert not sandbox.kube.list("nodes")


def test_a_function_signs_in_with_its_eks_token_and_gets_only_its_own_rights(sandbox):
    cluster = describe(sandbox)
    variables = sandbox.functions.invoke("watcher", {}).response["environment"]
    key, secret = variables["AWS_ACCESS_KEY_ID"], variables["AWS_SECRET_ACCESS_KEY"]
    http = urllib3.PoolManager(ca_cert_data=cluster.authority)

    def status(path, token):
        headers = {"Authorization": f"Bearer {token}"}
        return http.request("GET", cluster.endpoint + path, headers=headers).status

    assert status("/api/v1/nodes", eks_token(key, secret)) == 200
    assert status("/api/v1/secrets", eks_token(key, secret)) == 403
    assert status("/api/v1/nodes", eks_token(key, "wrong")) == 401


def test_only_the_failed_message_of_a_batch_stays_queued(sandbox):
    entries = [{"Id": body, "MessageBody": body} for body in ("one", "fail", "two")]
    url = sandbox.queue_url("lifecycle")
    sandbox.client("sqs").send_message_batch(QueueUrl=url, Entries=entries)
    wait_for(lambda: sandbox.queued("lifecycle") == 1, "two deletions")

    def delivered():
        events = [line["event"] for line in sandbox.logs("lifecycle")]
        return sorted(record["body"] for event in events for record in event.get("Records", []))

    wait_for(lambda: delivered() == ["fail", "one", "two"], "each message once")
    holds(lambda: sandbox.queued("lifecycle") == 1, "the failed message stays", 1)


def test_a_paused_function_gets_its_messages_when_resumed(sandbox):
    sandbox.functions.pause("provisioner")
    sandbox.wake("provisioner")
    holds(lambda: sandbox.queued("provisioner") == 1, "the message waits", 1)
    sandbox.functions.resume("provisioner")
    wait_for(lambda: sandbox.queued("provisioner") == 0, "the delivery")


def test_a_message_carries_its_senders_trace(sandbox):
    def add_trace(request, **_):
        request.headers["X-Amzn-Trace-Id"] = "Root=1-a-b;Lineage=0123abcd:4"

    events = sandbox.client("sqs").meta.events
    events.register("before-sign.sqs.SendMessage", add_trace)
    sandbox.wake("lifecycle")
    events.unregister("before-sign.sqs.SendMessage", add_trace)
    wait_for(lambda: "Lineage=0123abcd:4" in json.dumps(sandbox.logs("lifecycle")), "the trace")


def test_a_reset_empties_the_cluster_and_takes_parameters(sandbox):
    launch(sandbox)
    run_pod(sandbox, finalizers=["example.com/held"])
    sandbox.kubelet.settings.never_ready = True
    sandbox.reset(Watcher="off", Mode="observe")
    assert sandbox.kube.list("pods") == sandbox.kube.list("nodes") == []
    assert sandbox.aws.instances() == sandbox.aws.calls("ec2:TerminateInstances") == []
    assert not sandbox.kubelet.settings.never_ready
    assert "watcher" not in sandbox.stack.functions
    assert sandbox.functions.sweep("lifecycle").response["environment"]["MODE"] == "observe"


def test_the_env_file_gives_a_shell_kubectl_and_boto3(sandbox):
    script = """
        . ./env
        kubectl get crd nodepools.karpenter.sh -o name
        python -c 'import boto3; print(len(boto3.client("sqs").list_queues()["QueueUrls"]))'
    """
    output = subprocess.check_output(
        ["/bin/sh", "-ec", script],
        cwd=sandbox.directory,
        env={"HOME": str(sandbox.directory)},
        text=True,
    )
    assert output.endswith(f"/nodepools.karpenter.sh\n{len(sandbox.stack.queues)}\n")


def test_a_second_sandbox_in_the_same_folder_is_refused(sandbox, options):
    with pytest.raises(SandboxError, match="another sandbox"), Sandbox(sandbox.directory, options):
        pass
    assert (sandbox.directory / "ready").exists()
