"""Moves that meet an admission policy, or that an administrator pauses."""

import time

import pytest
from command import joiner
from manifests import CAPACITY_TYPE, budget, deployment, node_pool

from faults import gate
from faults.events import annotate, drift, joiners_node_writes_refused, new_pods_refused
from faults.invariants import name

pytestmark = pytest.mark.slow

ONE_AT_A_TIME = {"consolidateAfter": "Never", "budgets": [{"nodes": "1"}]}


def pool(**rest):
    return node_pool(types=["c6a.large"], disruption=ONE_AT_A_TIME, **rest)


def test_drift_stops_while_new_pods_are_refused(cluster):
    old = cluster.run(pool(), deployment("checkout", 6, "900m"))
    assert len(old) == 3
    cluster.arranged.cause(gate.DRIFTED, *old)
    with new_pods_refused(cluster.kube, "no-new-pods"):
        drift(cluster.kube)
        cluster.until(cluster.evictions, "the first move")
        cluster.keeps(lambda: cluster.serving() >= 4, "the other nodes' pods serve")
        assert cluster.reported("checkout")
    # The ReplicaSet's own retries have slowed down by now.
    for each in cluster.kube.list("replicasets"):
        annotate(cluster.kube, "replicasets", name(each), "retry", "now")
    cluster.until(lambda: len(cluster.alive() & old) < 2, "the next move")


def pause(cluster, is_paused):
    done = joiner(cluster.sandbox, "pause" if is_paused else "resume")
    assert done.returncode == 0, done.stderr


def test_a_pause_stops_a_drain_by_choice_but_no_launch_or_spot_drain(cluster):
    def on(market, app, replicas, cpu):
        return deployment(app, replicas, cpu, nodeSelector={CAPACITY_TYPE: market})

    kubelet, markets = cluster.sandbox.kubelet, ["spot", "on-demand"]
    workloads = on("on-demand", "web", 4, "900m"), budget("web", maxUnavailable=1)
    old = cluster.run(pool(capacity=markets), *workloads)
    cluster.arranged.cause(gate.DRIFTED, *old)
    kubelet.settings.pods_never_start = True
    drift(cluster.kube)
    cluster.until(cluster.evictions, "the first eviction")

    with cluster.arranged.upset(), cluster.arranged.stop():
        pause(cluster, True)
        time.sleep(gate.REACTION_SECONDS)
        kubelet.settings.pods_never_start = False
        cluster.kube.apply(on("spot", "batch", 1, "1500m"))
        cluster.until(lambda: cluster.serving() == 5, "a node for the new pod")
        (spot,) = (it.id for it in cluster.aws.instances() if it.capacity_type == "spot")
        cluster.arranged.cause(gate.INTERRUPTED, spot)
        cluster.aws.interrupt(spot)
        cluster.until(lambda: cluster.evictions() == 2, "the warned node's drain")
        cluster.keeps(lambda: old <= cluster.alive(), "the drifted nodes run", seconds=10)
    pause(cluster, False)
    cluster.replaces(old)


def test_a_warned_node_is_replaced_and_drained_while_writes_to_nodes_are_refused(cluster):
    # Its drain is then due a few seconds after the warning, though no new node can register.
    workload = deployment(terminationGracePeriodSeconds=80)
    (warned,) = cluster.run(pool(capacity=["spot"]), workload)
    cluster.may_fail = True
    with joiners_node_writes_refused(cluster.kube, "frozen-nodes"):
        cluster.arranged.cause(gate.INTERRUPTED, warned)
        cluster.aws.interrupt(warned)

        def is_handled():
            is_alive = warned in cluster.alive()
            if len(cluster.launched()) > 1 and cluster.evictions():
                return True
            assert is_alive, "EC2 took the node before it was replaced and drained"

        cluster.until(is_handled, "the replacement and the drain")
        cluster.until(lambda: cluster.reported("frozen-nodes"), "an event that names the policy")
    cluster.replaces({warned})
