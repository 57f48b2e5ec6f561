"""The folders of `examples`, applied as they are."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from command import answer, said, sweep_all
from manifests import CAPACITY_TYPE
from observe import age_claims, name_of, pods, wait_for_warning, wait_until_running
from stored import abridge_catalog

from joiner_sandbox.nodes.capacity import quantity
from joiner_sandbox.sandbox import CHECKOUT, Options, Sandbox
from joiner_sandbox.waiting import wait_for

EXAMPLES = CHECKOUT / "examples"
IMAGE = "example.com/web:1"


@pytest.fixture(scope="module")
def own_sandbox(tmp_path_factory):
    """Its own, since IAM's rights are those of a sandbox's start."""
    options = Options({"WarmNodes": "on", "CapacityBuffer": "on"})
    with Sandbox(tmp_path_factory.mktemp("examples"), options) as sandbox:
        abridge_catalog(sandbox)
        yield sandbox


@pytest.fixture
def sandbox(own_sandbox):
    own_sandbox.reset()
    yield own_sandbox
    assert [it.message for it in own_sandbox.aws.calls() if "not authorized" in it.message] == []
    audit = own_sandbox.logs("audit")
    assert [
        it["requestURI"] for it in audit if it.get("responseStatus", {}).get("code") == 403
    ] == []


def apply(sandbox, path):
    sandbox.kube.kubectl("apply", f"--filename={EXAMPLES / path}")


def sweep_until(sandbox, condition, what):
    def reached():
        sweep_all(sandbox)
        return condition()

    return wait_for(reached, what, timeout=120, every=1)


def in_state(sandbox, state):
    return [each for each in sandbox.aws.instances() if each.state == state]


def test_commitments_are_used_before_spot(sandbox):
    apply(sandbox, "commitments")
    wait_until_running(sandbox, 8, "checkout")
    wait_until_running(sandbox, 60, "worker")
    status = answer(sandbox, "status")
    assert all(each["used"] > 0.7 * each["share"] for each in status["commitments"])
    on_demand = [it.price_per_hour for it in sandbox.aws.instances() if it.capacity_type != "spot"]
    assert status["coveredPerHour"] > 0.9 * sum(on_demand)
    assert sandbox.kube.list("nodes", labels=f"{CAPACITY_TYPE}=spot")
    assert "EC2 Instance Savings Plan" in said(sandbox, "status")


def test_the_accounts_active_commitments_are_read_with_their_rates(sandbox):
    aws = sandbox.aws
    family = aws.add_savings_plan("EC2Instance", 0.2, family="r6a", discount=0.5)
    compute = aws.add_savings_plan("Compute", 0.1)
    reserved = aws.add_reserved_instances("c6a.large", 4, zone="us-east-1b")
    aws.add_savings_plan("Compute", 9, state="retired")
    aws.add_savings_plan("SageMaker", 9)
    aws.add_savings_plan("EC2Instance", 9, family="m6a", region="us-west-2")
    aws.add_reserved_instances("m6a.large", 9, product="Windows")
    aws.add_reserved_instances("m6a.large", 9, tenancy="dedicated")
    literal = "--from-literal=file={fromAccount: true, share: 50%}"
    sandbox.kube.kubectl("create", "configmap", "joiner-commitments", "-n", "joiner", literal)
    assert sandbox.functions.sweep("housekeeping").error is None
    shares = {each["id"]: each["share"] for each in answer(sandbox, "status")["commitments"]}
    assert shares == {family: 0.1, compute: 0.05, reserved: 2}

    plan = answer(
        sandbox,
        "plan",
        "--live",
        "-f",
        EXAMPLES / "commitments/nodepool.yaml",
        "-f",
        EXAMPLES / "warm-nodes/workloads.yaml",
    )
    [node] = plan["nodeClaims"]
    used = {each["id"]: each["used"] for each in plan["commitments"]}
    assert (node["instanceType"], node["capacityType"]) == ("r6a.large", "on-demand")
    assert used[family] == pytest.approx(node["pricePerHour"] / 2, abs=1e-4)


def test_a_warm_node_starts_with_its_image_and_is_refilled_and_removed(sandbox):
    sandbox.kubelet.settings.pull_seconds[IMAGE] = 8
    apply(sandbox, "warm-nodes/nodepool.yaml")

    def ready():
        [pool] = answer(sandbox, "status")["warmNodes"]
        return {each["id"] for each in pool["instances"] if each["ready"]}

    sweep_until(sandbox, lambda: len(ready()) == 2, "two warm nodes")
    warm = ready()
    assert {each.id for each in in_state(sandbox, "stopped")} == warm
    assert sandbox.kube.list("nodes") == sandbox.kube.list("nodeclaims") == []

    # A pod that had to pull the image would now outlast the wait.
    sandbox.kubelet.settings.pull_seconds[IMAGE] = 3600
    apply(sandbox, "warm-nodes")
    wait_until_running(sandbox)
    [started] = [each for each in sandbox.aws.instances() if each.starts]
    [node] = sandbox.kube.list("nodes", labels="karpenter.sh/initialized=true")
    assert started.id in warm
    assert node["spec"]["providerID"].endswith(started.id)
    assert "kept stopped and ready" in said(sandbox, "why", started.id)
    sandbox.kubelet.settings.pull_seconds[IMAGE] = 0
    sweep_until(sandbox, lambda: len(ready()) == 2, "a refill")

    for each in in_state(sandbox, "stopped"):
        sandbox.aws.sell_out(each.instance_type)
    sandbox.kube.kubectl("scale", "deployment/web", "--replicas=2")
    wait_until_running(sandbox, 2)
    assert sandbox.aws.calls("ec2:StartInstances")[-1].outcome == "InsufficientInstanceCapacity"
    assert len(in_state(sandbox, "stopped")) == 2

    sandbox.kube.delete("nodepools", "general")
    sweep_until(sandbox, lambda: not in_state(sandbox, "stopped"), "the warm nodes to go")


def test_warm_instances_that_ec2_ends_are_not_launched_again_at_once(sandbox):
    sandbox.aws.end_new_instances("Client.InvalidKMSKey.InvalidState")
    apply(sandbox, "warm-nodes/nodepool.yaml")
    sweep_until(sandbox, lambda: len(in_state(sandbox, "terminated")) >= 2, "two failed launches")
    for _ in range(3):
        sweep_all(sandbox)
    assert len(in_state(sandbox, "terminated")) == 2
    assert "InvalidKMSKey" in sandbox.kube.kubectl("get", "events", "-A")


def test_the_clusters_limits_hold_and_the_important_pods_run(sandbox):
    apply(sandbox, "cluster-limits")
    wait_until_running(sandbox, 4, "api")
    sweep_until(sandbox, lambda: pods(sandbox, "reports"), "some reports to run")
    sweep_all(sandbox)
    waiting = pods(sandbox, "reports", "Pending")
    assert 12 <= sum(each.vcpus for each in sandbox.aws.instances()) <= 16
    told = [
        said(sandbox, "explain", name_of(pod)) for pod in waiting if "nodeName" not in pod["spec"]
    ]
    assert any("would exceed the cluster's limit" in text for text in told)
    assert "The cluster's limits: cpu 1" in said(sandbox, "status")


def test_a_plan_keeps_within_a_vcpu_quota_and_the_pool_is_warned(sandbox):
    sandbox.aws.set_vcpu_quota(5)
    assert sandbox.functions.sweep("housekeeping").error is None
    apply(sandbox, "disk-sizes")
    wait_for(lambda: len(sandbox.kube.list("pods", fields="status.phase=Running")) == 2, "two pods")
    [waiting] = sandbox.kube.list("pods", fields="status.phase=Pending")
    wait_for_warning(sandbox, "Pod", name_of(waiting), "would exceed the account's vCPU quota")
    assert len(sandbox.aws.calls("ec2:CreateFleet")) - len(sandbox.aws.instances()) == sum(
        bool(call.parameters.get("DryRun")) for call in sandbox.aws.calls("ec2:CreateFleet")
    )
    sandbox.kube.delete("configmaps", "joiner-account", "joiner")
    assert sandbox.functions.sweep("housekeeping").error is None
    wait_for_warning(sandbox, "NodePool", "general", "uses 4 of the 5 vCPUs")
    assert "uses 4 of the 5 vCPUs" in said(sandbox, "status")


def test_each_node_gets_the_volume_of_its_pod_and_none_drifts(sandbox):
    apply(sandbox, "disk-sizes")
    for app in ("web", "cache", "build"):
        wait_until_running(sandbox, app=app)
    assert sorted(each.volumes["/dev/xvda"] for each in sandbox.aws.instances()) == [20, 80, 350]
    claims = sandbox.kube.list("nodeclaims")
    stated = sorted(quantity(it["status"]["capacity"]["ephemeral-storage"]) for it in claims)
    assert stated == [gib * 2**30 for gib in (20, 80, 350)]
    age_claims(sandbox)
    sweep_all(sandbox)
    status = answer(sandbox, "status")
    assert [node["drift"] for node in status["nodes"]] == [None] * 3
    volumes = status["totalPricePerHour"] - status["pricePerHour"]
    assert volumes * 730 == pytest.approx(450 * 0.08, abs=0.1)


def test_a_minimum_and_a_buffer_follow_their_time_zone(sandbox):
    apply(sandbox, "schedules")
    wait_until_running(sandbox, 2)

    def schedule(opened, **wanted):
        [(field, count)] = wanted.items()
        start = (datetime.now(UTC) - opened).astimezone(ZoneInfo("Europe/Berlin"))
        text = (
            f'[{{schedule: "{start.minute} {start.hour} * * *", duration: 2h, {field}: {count}}}]'
        )
        return {"metadata": {"annotations": {"joiner/schedule": text}}}

    def buffer():
        return sandbox.kube.get("capacitybuffers", "morning-rush").get("status", {})

    for opened, nodes, replicas in [(timedelta(hours=5), 1, 1), (timedelta(minutes=1), 5, 7)]:
        sandbox.kube.patch("nodepools", "general", schedule(opened, nodes=5))
        sandbox.kube.patch("capacitybuffers", "morning-rush", schedule(opened, replicas=7))
        sweep_until(
            sandbox,
            lambda least=nodes, wanted=replicas: (
                len(sandbox.kube.list("nodes")) >= least and buffer().get("replicas") == wanted
            ),
            f"{nodes} nodes, and room for {replicas} pods",
        )
    age_claims(sandbox, 600)
    sweep_all(sandbox)
    assert sum(each.alive for each in sandbox.aws.instances()) >= 5
