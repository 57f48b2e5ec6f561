"""Joiner runs one pool, while Karpenter's real controller for AWS runs another."""

import re
import time

from manifests import NODE_POOL, deployment, node_class, node_pool, own_class, own_pool
from observe import name_of, pods, wait_for_condition
from release import User
from stored import abridge_catalog

from joiner_sandbox.sandbox import Options, Sandbox
from joiner_sandbox.waiting import holds, wait_for
from judges.beside_karpenter import controller

KARPENTERS, JOINERS = "karpenter.k8s.aws/ec2nodeclass", "joiner.internal/joinernodeclass"
EAGER = {"consolidationPolicy": "WhenEmptyOrUnderutilized", "consolidateAfter": "0s"}
CHANGES = ("ec2:TerminateInstances", "ec2:CreateTags", "ec2:RebootInstances")


def test_neither_launches_for_the_others_pods_nor_ends_the_others_instances(tmp_path):
    parameters = {"NodeClassKind": "JoinerNodeClass", "LeakAllowanceSeconds": 5}
    options = Options(parameters=parameters, existing_crds=controller.built() / "crds")
    with Sandbox(tmp_path, options) as sandbox, controller.running(sandbox) as log:
        abridge_catalog(sandbox)
        kube, ec2 = sandbox.kube, sandbox.client("ec2")

        def alive(key):
            return {it.id for it in sandbox.aws.instances() if it.alive and key in it.tags}

        def pools_of(app, count):
            wait_for(lambda: len(pods(sandbox, app)) == count, f"the pods of {app}", timeout=240)
            nodes = (kube.get("nodes", pod["spec"]["nodeName"]) for pod in pods(sandbox, app))
            return {node["metadata"]["labels"][NODE_POOL] for node in nodes}

        def leak(key):
            tags = {"eks:eks-cluster-name": "sandbox", NODE_POOL: "gone", key: "default"}
            listed = [{"Key": key, "Value": value} for key, value in tags.items()]
            specifications = [{"ResourceType": "instance", "Tags": listed}]
            counts = {"MinCount": 1, "MaxCount": 1, "InstanceType": "c6a.large"}
            made = ec2.run_instances(ImageId="ami-1", TagSpecifications=specifications, **counts)
            return made["Instances"][0]["InstanceId"]

        batch = own_pool("batch", {"team": "batch"}, capacity=["spot"], disruption=EAGER)
        kube.apply(node_class(), own_class(), node_pool(disruption=EAGER), batch)
        wait_for(lambda: "Ready" in str(kube.get("nodepools", "default")), "Karpenter", timeout=180)
        wait_for_condition(sandbox, "nodepools", "batch", "Ready")
        # Joiner's pool has no taint, so it could take `web` as well.
        kube.apply(
            deployment("web", 3, "1"), deployment("job", 3, "1", nodeSelector={"team": "batch"})
        )
        assert pools_of("job", 3) == {"batch"}
        pools_of("web", 3)
        assert kube.get("leases", "karpenter-leader-election", "kube-system")["spec"][
            "holderIdentity"
        ]
        theirs, ours = alive(KARPENTERS), alive(JOINERS)
        assert theirs and ours and not theirs & ours
        assert sum(it.vcpus for it in sandbox.aws.instances() if it.id in ours) <= 6

        # Each collector is seen to run, by the leak of its own that it ends.
        leaks = {key: leak(key) for key in (KARPENTERS, JOINERS)}
        wait_for(lambda: leaks[KARPENTERS] not in alive(KARPENTERS), "Karpenter's GC", timeout=240)
        wait_for(lambda: leaks[JOINERS] not in alive(JOINERS), "Joiner's GC", timeout=120)
        holds(lambda: ours <= alive(JOINERS), "Joiner's instances stay", 5)

        # Each replaces a node of its own, and the other does nothing about its pods.
        theirs, launched = alive(KARPENTERS), time.time()
        sandbox.aws.interrupt(*ours)
        wait_for(lambda: not ours & alive(JOINERS), "the warned nodes to go", timeout=120)
        assert pools_of("job", 3) == {"batch"}
        ours = alive(JOINERS)
        for claim in kube.list("nodeclaims", labels=f"{NODE_POOL}=default"):
            kube.delete("nodeclaims", name_of(claim))
        wait_for(lambda: not theirs & alive(KARPENTERS), "Karpenter's drain", timeout=180)
        pools_of("web", 3)
        assert alive(JOINERS) == ours
        assert any(
            it.launched_at > launched for it in sandbox.aws.instances() if KARPENTERS in it.tags
        )

        user = User(sandbox, options.binaries, tmp_path)
        user.run("verify", "--yes")
        assert "0 problems" in user.run("doctor")

        karpenters = {it.id for it in sandbox.aws.instances() if KARPENTERS in it.tags}
        for call in (call for action in CHANGES for call in sandbox.aws.calls(action)):
            ids = set(re.findall(r"i-[0-9a-f]{17}", str(call.parameters)))
            # Karpenter calls as the administrator.
            assert ids <= karpenters if call.caller == "admin" else not ids & karpenters, call
        assert "batch-" not in "".join(it for it in log.open() if "launched nodeclaim" in it)
