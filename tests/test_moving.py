"""Moving over from Karpenter, and back."""

import json

import past_karpenter
import pytest
from command import ACTORS, doctor, joiner, sweep_all
from manifests import NODE_POOL, deployment, node_class, node_pool
from observe import age_claims, condition, name_of, pods, wait_for_condition, wait_until_running
from past_karpenter import (
    CLASS_HASH,
    FINALIZER,
    NODE_CLASS,
    PARENTS,
    POOL_HASH,
    PastKarpenter,
    a_condition,
    drifted_on_return,
)

from joiner_sandbox.waiting import wait_for

HOUR = 3600
DISRUPTED = {"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}
DRIFT_ONLY = {"consolidateAfter": "Never", "budgets": [{"nodes": "100%"}]}
OBSERVING = {"Mode": "observe", "Watcher": "off"}


@pytest.fixture(autouse=True)
def nothing_is_refused(sandbox):
    yield
    for function in ACTORS:
        assert [each for each in sandbox.logs(function) if each.get("level") == "ERROR"] == []
    for call in sandbox.logs("audit"):
        status = call.get("responseStatus", {})
        # The precondition of a pod's patch fails with 422.
        is_pod = call.get("objectRef", {}).get("resource") == "pods"
        assert is_pod or status.get("code") not in (400, 403, 422), status


def said(sandbox, function, start):
    return [it for it in sandbox.logs(function) if it.get("message", "").startswith(start)]


def claims(sandbox):
    return {name_of(claim): claim for claim in sandbox.kube.list("nodeclaims")}


def alive(sandbox):
    return {instance.id for instance in sandbox.aws.instances() if instance.alive}


def taints(sandbox):
    nodes = sandbox.kube.list("nodes")
    return {taint["key"] for node in nodes for taint in node["spec"].get("taints", [])}


def rest(sandbox):
    wait_for(lambda: not any(map(sandbox.functions.running, ACTORS)), "the functions to rest")


def assert_only_reads(sandbox):
    for call in sandbox.logs("audit"):
        # The installer runs again whenever the test before had other parameters.
        is_installer = call["user"]["username"].endswith("InstallerRole")
        if call["verb"] not in ("get", "list", "watch") and not is_installer:
            written = call["objectRef"]
            assert (written["resource"], written.get("namespace")) == ("configmaps", "joiner")
    for call in sandbox.aws.calls():
        service, action = call.action.split(":")
        is_read = action.startswith(("Describe", "Get", "List"))
        is_own = service == "sqs" or call.action == "logs:PutLogEvents"
        assert is_read or is_own or call.caller not in ACTORS, call.action


def wait_until_restamped(sandbox):
    def is_restamped():
        sandbox.functions.sweep("disruption")
        parents = {key: sandbox.kube.get(kind, "default") for key, kind in PARENTS.items()}
        return all(
            each["metadata"].get("annotations", {}).get(f"{key}-version") == "joiner-1"
            for key, parent in parents.items()
            for each in (parent, *claims(sandbox).values())
        )

    wait_for(is_restamped, "Joiner's hashes on everything", every=1)


@pytest.mark.parameters(**OBSERVING)
def test_each_function_says_once_what_it_would_do_and_writes_nothing(sandbox):
    past_karpenter.lead(sandbox)
    karpenter = PastKarpenter(sandbox, disruption=DRIFT_ONLY)
    vpc = sandbox.client("ec2").describe_subnets(SubnetIds=[sandbox.aws.subnets()[0].id])
    other = sandbox.client("ec2").create_security_group(
        GroupName="former", Description="Not selected", VpcId=vpc["Subnets"][0]["VpcId"]
    )
    # Karpenter's status agrees with this node, and Joiner's would not.
    karpenter.claim("drifting", "Initialized", group=other["GroupId"])
    status = {"status": {"securityGroups": [{"id": other["GroupId"]}]}}
    sandbox.kube.patch("ec2nodeclasses", "default", status, subresource="status")
    karpenter.claim("starting", "Launched")
    karpenter.claim("leaving", "Initialized")
    sandbox.kube.delete("nodeclaims", "leaving")
    karpenter.claim("lost", "unrecorded")
    sandbox.aws.backdate(karpenter.instances["lost"], HOUR)
    sandbox.aws.impair(karpenter.instances["starting"], since=HOUR)
    sandbox.kube.apply(deployment(cpu="6"))
    wait_for(
        lambda: any(condition(it, "PodScheduled") for it in pods(sandbox, phase="Pending")), "a try"
    )

    expected = [
        ("housekeeping", "would write the node class's status"),
        ("housekeeping", "would end instance"),
        ("provisioner", "would create nodeclaim"),
        ("provisioner", "would adopt nodeclaim"),
        ("lifecycle", "would update the node"),
        ("interruption", "would update nodeclaim"),
        ("termination", "would taint the node"),
        ("disruption", "would mark nodeclaim as drifted"),
    ]
    rest(sandbox)

    def has_said_all():
        sweep_all(sandbox)
        return all(said(sandbox, *each) for each in expected)

    wait_for(has_said_all, "each function's account")
    rest(sandbox)
    # Each process says it once, and a schedule may start a second beside the test's.
    for _ in range(4):
        sweep_all(sandbox)
    for function, start in expected:
        lines = said(sandbox, function, start)
        subjects = [(line["message"], line.get("nodeclaim")) for line in lines]
        assert max(map(subjects.count, subjects)) <= 2, lines

    assert doctor(sandbox)["drift warning"] == (
        "Once active, Joiner would replace for SecurityGroupDrift: drifting\n"
    )
    assert_only_reads(sandbox)


@pytest.mark.parameters(**OBSERVING)
def test_an_observer_with_no_karpenter_plans_all_the_same_and_says_that_nobody_acts(sandbox):
    sandbox.kube.apply(node_class(), node_pool(), deployment())

    def has_planned():
        sweep_all(sandbox)
        return said(sandbox, "provisioner", "would create nodeclaim")

    wait_for(has_planned, "a plan")
    assert said(sandbox, "housekeeping", "nothing adds or drains nodes")
    assert "status" not in sandbox.kube.get("ec2nodeclasses", "default")
    assert "nothing adds or drains nodes" in doctor(sandbox)["karpenter problem"]
    assert_only_reads(sandbox)


@pytest.mark.parameters(Mode="observe")
def test_karpenters_claims_are_adopted_at_every_stage_and_none_is_replaced(sandbox):
    past_karpenter.lead(sandbox)
    karpenter = PastKarpenter(sandbox, disruption=DRIFT_ONLY)
    leaving = karpenter.claim("leaving", "Initialized")
    sandbox.kube.apply(deployment(replicas=2))
    wait_until_running(sandbox, 2)
    karpenter.claim("whole", "Initialized")
    karpenter.claim("registered", "Registered")
    karpenter.claim("launched", "Launched")
    karpenter.claim("unrecorded", "unrecorded", size="xlarge")
    karpenter.claim("made", "made", size="2xlarge")
    reason = a_condition("DisruptionReason", reason="Underutilized")
    commanded = karpenter.claim("commanded", "Initialized", conditions=[reason])
    for node in (commanded, leaving):
        sandbox.kube.patch("nodes", node, {"spec": {"taints": [DISRUPTED]}})
    sandbox.kube.delete("nodeclaims", "leaving")
    sandbox.kube.delete("nodes", leaving)
    sandbox.kube.delete("pods", name_of(pods(sandbox)[0]))

    past_karpenter.stop(sandbox)
    sandbox.redeploy(Mode="active")
    staying = {"whole", "registered", "launched", "unrecorded", "made", "commanded"}
    # For a minute, EC2 might yet list an instance for the claim that has none.
    for name in staying - {"made"}:
        wait_for_condition(sandbox, "nodeclaims", name, "Ready")
    sandbox.backdate("made", 60)
    sandbox.functions.sweep("provisioner")
    wait_for(lambda: sandbox.aws.calls("ec2:CreateFleet", caller="provisioner"), "a launch", 180)
    wait_for_condition(sandbox, "nodeclaims", "made", "Ready")
    wait_for(lambda: claims(sandbox).keys() == staying, "the drain's end")
    wait_until_running(sandbox, 2)
    wait_until_restamped(sandbox)
    sweep_all(sandbox)

    (launch,) = sandbox.aws.calls("ec2:CreateFleet", caller="provisioner")
    assert "c6a.2xlarge" in json.dumps(launch.parameters)
    karpenter.instances.pop("leaving")
    held = {name: it["status"]["providerID"].split("/")[-1] for name, it in claims(sandbox).items()}
    assert karpenter.instances.items() < held.items()
    assert alive(sandbox) == set(held.values())
    tags = {each.id: each.tags.get("karpenter.sh/nodeclaim") for each in sandbox.aws.instances()}
    assert {name: tags[instance] for name, instance in held.items()} == {it: it for it in staying}
    for claim in claims(sandbox).values():
        assert not condition(claim, "Drifted")
        assert not condition(claim, "DisruptionReason")
    assert taints(sandbox) == set()
    assert drifted_on_return(sandbox) == set()
    assert doctor(sandbox) == {}


@pytest.mark.parameters(Mode="observe")
def test_what_had_drifted_stays_drifted_both_ways(sandbox):
    karpenter = PastKarpenter(sandbox)
    karpenter.claim("current", "Initialized")
    marked = a_condition("Drifted", reason="NodePoolDrifted")
    karpenter.claim("marked", "Initialized", annotations={POOL_HASH: "9"}, conditions=[marked])
    karpenter.claim("unmarked", "Initialized", annotations={CLASS_HASH: "9"})
    sandbox.redeploy(Mode="active")
    # Drift from a class is judged only while the class is ready.
    wait_for_condition(sandbox, "ec2nodeclasses", "default", "Ready")
    wait_until_restamped(sandbox)
    reasons = {name: condition(it, "Drifted").get("reason") for name, it in claims(sandbox).items()}
    assert reasons == {"current": None, "marked": "NodePoolDrifted", "unmarked": "NodeClassDrift"}
    assert drifted_on_return(sandbox) == {"marked", "unmarked"}


def test_the_way_back_leaves_whole_claims_and_no_node_held(sandbox):
    sandbox.kube.apply(node_class(), node_pool(disruption=DRIFT_ONLY), deployment(cpu="1500m"))
    wait_until_running(sandbox)
    (old,) = claims(sandbox)
    wait_for_condition(sandbox, "nodeclaims", old, "Ready")
    node = pods(sandbox)[0]["spec"]["nodeName"]
    wait_until_restamped(sandbox)
    sweep_all(sandbox)
    assert_is_whole(sandbox, sandbox.kube.get("nodeclaims", old))
    assert drifted_on_return(sandbox) == set()

    # Joiner is stopped with a move begun, its replacement held, and a launch unanswered.
    age_claims(sandbox)
    sandbox.kubelet.settings.never_ready = True
    edition = {"spec": {"template": {"metadata": {"labels": {"edition": "second"}}}}}
    sandbox.kube.patch("nodepools", "default", edition)
    wait_for(lambda: "joiner/held" in taints(sandbox), "a held replacement")
    sandbox.aws.hold_reply("ec2:CreateFleet")
    sandbox.kube.apply(deployment("large", cpu="6"))
    wait_for(sandbox.aws.held_replies, "a launch under way")
    refusal = joiner(sandbox, "release")
    assert (refusal.returncode, "joiner mode observe" in refusal.stderr) == (1, True)
    sandbox.redeploy(**OBSERVING)
    sandbox.aws.clear_faults()
    kept_free = {"key": "joiner/kept-free-until", "value": "1", "effect": "PreferNoSchedule"}
    sandbox.kube.patch("nodes", node, {"spec": {"taints": [DISRUPTED, kept_free]}})
    sweep_all(sandbox)
    assert node in doctor(sandbox)["heldNodes problem"]

    rehearsed = json.loads(joiner(sandbox, "release", "--dry-run", "-o", "json").stdout)
    assert DISRUPTED["key"] in taints(sandbox)
    done = joiner(sandbox, "release", "-o", "json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["changes"] == rehearsed["changes"]

    assert taints(sandbox) <= {"node.kubernetes.io/not-ready", "karpenter.sh/unregistered"}
    assert not any(each["spec"].get("unschedulable") for each in sandbox.kube.list("nodes"))
    for claim in claims(sandbox).values():
        assert not condition(claim, "DisruptionReason")
        assert "joiner/move" not in claim["metadata"]["annotations"]
        # Karpenter would launch any other.
        assert ("deletionTimestamp" in claim["metadata"]) != bool(claim.get("status"))
    assert "nothing to undo" in joiner(sandbox, "release").stdout
    past_karpenter.lead(sandbox)
    assert "heldNodes problem" not in doctor(sandbox)


def assert_is_whole(sandbox, claim):
    """It has all that Karpenter's controllers read from a claim, its node and its instance."""
    metadata, status = claim["metadata"], claim["status"]
    node = sandbox.kube.get("nodes", status["nodeName"])
    for each, owner in [(claim, sandbox.kube.get("nodepools", "default")), (node, claim)]:
        assert each["metadata"]["finalizers"] == [FINALIZER]
        (reference,) = each["metadata"]["ownerReferences"]
        assert (reference["uid"], reference["blockOwnerDeletion"]) == (
            owner["metadata"]["uid"],
            True,
        )
    labels = {NODE_POOL, NODE_CLASS, "karpenter.sh/capacity-type", "topology.kubernetes.io/zone"}
    labels |= {"node.kubernetes.io/instance-type", "kubernetes.io/arch", "kubernetes.io/os"}
    assert labels <= metadata["labels"].keys()
    marks = {"karpenter.sh/registered": "true", "karpenter.sh/initialized": "true"}
    assert (metadata["labels"] | marks).items() <= node["metadata"]["labels"].items()
    assert {POOL_HASH, CLASS_HASH, "karpenter.k8s.aws/tagged"} <= metadata["annotations"].keys()
    assert {"providerID", "imageID", "capacity", "allocatable"} <= status.keys()
    for kind in ("Launched", "Registered", "Initialized", "Ready"):
        assert condition(claim, kind)["status"] == "True"
    (instance,) = (it for it in sandbox.aws.instances() if status["providerID"].endswith(it.id))
    tags = {
        "kubernetes.io/cluster/sandbox": "owned",
        "eks:eks-cluster-name": "sandbox",
        NODE_POOL: "default",
        NODE_CLASS: "default",
        "karpenter.sh/nodeclaim": name_of(claim),
        "Name": status["nodeName"],
    }
    assert tags.items() <= instance.tags.items()
