"""One event that bears on a whole pool of 30 nodes."""

from contextlib import suppress

import pytest
from command import ACTORS
from manifests import ZONE, budget, deployment, node_class, node_pool

from faults import gate
from faults.events import HOUR, lose_claims, paused, restore_claims
from faults.invariants import is_deleting, name
from faults.model import instance_id
from joiner_sandbox.cluster.kube import KubeError
from joiner_sandbox.waiting import wait_for

pytestmark = pytest.mark.slow

ZONES = ("us-east-1a", "us-east-1b", "us-east-1c")
NODES = 30
PACE = 6
# Nothing goes by choice, and what must go goes six at a time.
CLOSED = {"consolidateAfter": "Never", "budgets": [{"nodes": "0"}, {"nodes": str(PACE)}]}
OPEN = {"consolidateAfter": "Never", "budgets": [{"nodes": str(PACE)}]}
CRDS = (
    "ec2nodeclasses.karpenter.k8s.aws",
    "nodeclaims.karpenter.sh",
    "nodeoverlays.karpenter.sh",
    "nodepools.karpenter.sh",
)


def pool(name="default", disruption=CLOSED, **rest):
    return node_pool(name, types=["c6a.large"], disruption=disruption, **rest)


def start(cluster, first=None):
    """A pod on each node, two to a workload, and a budget for every other workload."""
    objects = []
    for number in range(NODES // 2):
        app, zone = f"app-{number}", ZONES[number % len(ZONES)]
        objects.append(deployment(app, 2, "1500m", nodeSelector={ZONE: zone}))
        objects += [budget(app, minAvailable=1)] * (number % 2)
    instances = cluster.run(first or pool(), *objects)
    assert len(instances) == NODES
    # Past the time for which a new instance is spared.
    for each in instances:
        cluster.aws.backdate(each, HOUR)
    return instances


def keeps_everything(cluster, instances):
    def is_untouched():
        return cluster.alive() == cluster.launched() == instances and not cluster.evictions()

    cluster.keeps(is_untouched, "the same instances and pods")
    assert cluster.serving() == NODES


@pytest.fixture
def crds_put_back(cluster):
    yield
    kube = cluster.kube
    cluster.sandbox.functions.undeploy()

    def have_gone():
        for crd in CRDS:
            with suppress(KubeError):
                for each in kube.list(resource := crd.partition(".")[0]):
                    kube.patch(resource, name(each), {"metadata": {"finalizers": None}})
        return not any(map(is_deleting, kube.list("customresourcedefinitions")))

    wait_for(have_gone, "the CRDs to go", every=1)
    cluster.sandbox.reinstall()


@pytest.mark.usefixtures("crds_put_back")
def test_deleting_the_crds_removes_no_node(cluster):
    instances = start(cluster, pool(disruption=OPEN))
    cluster.may_fail = True
    cluster.kube.kubectl("delete", "crd", "--wait=false", *CRDS)

    def have_gone():
        return not set(CRDS) & set(map(name, cluster.kube.list("customresourcedefinitions")))

    cluster.until(have_gone, "the CRDs to go")
    keeps_everything(cluster, instances)
    # As when Karpenter's chart of CRDs is uninstalled, and `joiner repair` follows.
    cluster.sandbox.reinstall()
    cluster.may_fail = False
    cluster.kube.apply(node_class(), pool(disruption=OPEN))
    keeps_everything(cluster, instances)


def test_a_deleted_pools_nodes_wait_for_another_pool_and_then_go_at_its_pace(cluster):
    """In the foreground, which the simulator does not know."""
    instances = start(cluster)
    cluster.arranged.cause(gate.POOL_DELETED, *instances)
    cluster.kube.kubectl("delete", "nodepool", "default", "--cascade=foreground", "--wait=false")
    # Its collector looks for new CRDs only twice a minute.
    cluster.until(
        lambda: all(map(is_deleting, cluster.kube.list("nodeclaims"))) or cluster.evictions(),
        "Kubernetes to delete the pool's claims",
    )
    keeps_everything(cluster, instances)
    cluster.kube.apply(pool("renamed"))
    cluster.replaces(instances)
    cluster.until(lambda: not cluster.kube.get("nodepools", "default"), "the pool to go")
    assert cluster.evictions() == NODES


@pytest.mark.parametrize("with_status", [True, False], ids=["with status", "without status"])
def test_claims_from_a_backup_find_their_instances_again(cluster, with_status):
    instances, kube = start(cluster, pool(disruption=OPEN)), cluster.kube
    backup = kube.list("nodeclaims")
    with paused(cluster.sandbox, *ACTORS):
        lose_claims(kube, backup)
    cluster.until(
        lambda: all(
            is_deleting(each) or not each["metadata"].get("ownerReferences")
            for each in kube.list("nodes")
        ),
        "Kubernetes to collect the lost claims' Nodes",
    )
    cluster.sweep()
    restore_claims(kube, backup, with_status)

    def pairs(claims):
        statuses = {name(each): each.get("status", {}) for each in claims if not is_deleting(each)}
        return {claim: (instance_id(it), it.get("nodeName")) for claim, it in statuses.items()}

    cluster.until(
        lambda: pairs(kube.list("nodeclaims")) == pairs(backup) or cluster.launched() != instances,
        "each claim to have its instance and node",
    )
    keeps_everything(cluster, instances)
    assert pairs(kube.list("nodeclaims")) == pairs(backup)
