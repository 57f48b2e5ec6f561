"""Brings a release to the middle of a launch, a move or a drain, and checks how that ends."""

from collections.abc import Callable
from dataclasses import dataclass

from faults import gate
from faults.events import drift
from faults.invariants import is_deleting, name
from faults.model import instance_id
from judged import PATIENCE_SECONDS, JudgedCluster
from manifests import NODE_POOL, ZONE, budget, deployment, node_class, node_pool

from joiner_sandbox.cluster.kube import Object
from joiner_sandbox.nodes.agent import Settings
from joiner_sandbox.nodes.objects import condition
from joiner_sandbox.waiting import wait_for

REASONS = {each.name: each for each in (gate.DRIFTED, gate.DELETED, gate.INTERRUPTED)}
OPEN = {"consolidateAfter": "Never", "budgets": [{"nodes": "100%"}]}


@dataclass(frozen=True)
class Remainder:
    """What is left for the next build to do."""

    leaving: dict[str, str]
    """Each instance's reason."""
    launches: int = 0


def launch(cluster: JudgedCluster) -> Remainder:
    """One node is held, one launch has had no answer, and one has not reached EC2."""
    kube, settings = cluster.kube, cluster.sandbox.kubelet.settings
    settings.never_ready = True
    kube.apply(node_class(), _pool("default"), deployment("held", 1, "1500m"))
    _wait(lambda: _annotated(cluster, "nodes", "joiner/held-until"), "a held node")
    settings.never_register = True
    cluster.aws.hold_reply("ec2:CreateFleet")
    cluster.aws.fail_next("ec2:CreateFleet", 1000)
    kube.apply(deployment("ordered", 2, "1500m"))
    _wait(
        lambda: (
            len(_annotated(cluster, "nodeclaims", "joiner/launch")) == 2
            and cluster.aws.held_replies()
        ),
        "two orders",
    )
    return Remainder({}, launches=1)


def move(cluster: JudgedCluster) -> Remainder:
    """A drifted node is tainted, and its replacement has joined but is not ready."""
    (old,) = cluster.run(_pool("default"), deployment(replicas=2))
    cluster.sandbox.kubelet.settings.never_ready = True
    drift(cluster.kube)
    _wait(lambda: _annotated(cluster, "nodes", "joiner/held-until"), "the replacement")
    return Remainder({old: gate.DRIFTED.name})


def steered_move(cluster: JudgedCluster) -> Remainder:
    """Two moves onto running nodes are committed. In one zone a node with room is to be kept
    free, and in the other two nodes are held for pods of different sizes."""
    kube = cluster.kube

    def apps(zone: str, replicas: int, *sizes: str) -> list[Object]:
        place = {ZONE: f"us-east-1{zone}"}
        return [deployment(f"{zone}-{it}", replicas, it, nodeSelector=place) for it in sizes]

    full = _pool("default", limits={"cpu": "8"})
    others = cluster.run(full, *apps("a", 1, "1500m", "1000m"), *apps("b", 2, "1010m"))
    running = list(map(name, kube.list("nodes")))
    kube.kubectl("cordon", *running)
    kube.apply(*apps("a", 1, "300m"), *apps("b", 2, "450m", "460m"))
    _wait(lambda: len(kube.list("pods")) == 9, "the pods that are to move")
    kube.apply(_pool("old"))
    _wait(lambda: cluster.serving() == 9, "their nodes")
    kube.kubectl("uncordon", *running)
    _wait(lambda: not cluster.unfinished(), "all to be at rest")
    cluster.sandbox.functions.pause("termination")
    drift(kube, "old")
    _wait(lambda: sum(map(is_deleting, kube.list("nodeclaims"))) == 2, "both commits")
    return Remainder(dict.fromkeys(cluster.alive() - others, gate.DRIFTED.name))


def drain(cluster: JudgedCluster) -> Remainder:
    """A deleted node and a warned one have each lost a pod, and a budget holds the other."""
    objects, apps = [], ("deleted", "warned")
    for app in apps:
        objects += [
            deployment(app, 2, "900m", nodeSelector={NODE_POOL: app}),
            budget(app, minAvailable=1),
        ]
    cluster.run(_pool("deleted"), _pool("warned", capacity=["spot"]), *objects)
    cluster.sandbox.kubelet.settings.pods_never_start = True
    deleted, warned = (cluster.kube.list("nodes", labels=f"{NODE_POOL}={it}")[0] for it in apps)
    cluster.kube.delete("nodes", name(deleted))
    cluster.aws.interrupt(instance_id(warned["spec"]))
    _wait(
        lambda: len(cluster.kube.list("pods", fields="status.phase=Pending,spec.nodeName!=")) == 2,
        "two successors",
    )
    reasons = (deleted, gate.DELETED), (warned, gate.INTERRUPTED)
    return Remainder({instance_id(node["spec"]): reason.name for node, reason in reasons})


STAGES = (launch, move, steered_move, drain)


def finish(cluster: JudgedCluster, remainder: Remainder, deploy: Callable[[], None]) -> None:
    """No function runs until `deploy`. What was begun must end, and none of it begin again."""
    cluster.judge_afresh()
    before = cluster.launched()
    for instance, reason in remainder.leaving.items():
        cluster.arranged.cause(REASONS[reason], instance)
    cluster.aws.clear_faults()
    cluster.sandbox.kubelet.settings = Settings()
    deploy()
    cluster.replaces(set(remainder.leaving))
    cluster.sweep()
    cluster.rests()
    assert len(cluster.launched() - before) == remainder.launches
    assert cluster.alive() == cluster.launched() - remainder.leaving.keys()
    claims = cluster.kube.list("nodeclaims")
    assert [name(each) for each in claims if condition(each, "Drifted") == "True"] == []


def _pool(pool: str, **rest: object) -> Object:
    return node_pool(pool, types=["c6a.large"], disruption=OPEN, **rest)


def _annotated(cluster: JudgedCluster, resource: str, key: str) -> list[Object]:
    found = cluster.kube.list(resource)
    return [each for each in found if key in each["metadata"].get("annotations", {})]


def _wait(reached: Callable[[], object], what: str) -> None:
    wait_for(reached, what, PATIENCE_SECONDS, every=0.3)
