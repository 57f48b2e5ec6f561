"""Moves whose pods do not come back, whose reason goes, or that an administrator stops."""

import time

import pytest
from command import joiner
from manifests import CAPACITY_TYPE, budget, deployment, node_class, node_pool

from faults import gate
from faults.events import annotate, drift, joiners_node_writes_refused, new_pods_refused
from faults.invariants import name
from faults.model import instance_id

slow = pytest.mark.slow

ONE_AT_A_TIME = {"consolidateAfter": "Never", "budgets": [{"nodes": "1"}]}
GOOD_IMAGE, BAD_IMAGE = "al2023@v20260601", "al2023@v20260801"


def pool(**rest):
    return node_pool(types=["c6a.large"], disruption=ONE_AT_A_TIME, **rest)


def with_image(alias):
    return node_class(amiSelectorTerms=[{"alias": alias}])


def is_open(cluster, instance):
    nodes = (it["spec"] for it in cluster.kube.list("nodes") if instance_id(it["spec"]) == instance)
    return any(not each.get("taints") and not each.get("unschedulable") for each in nodes)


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


@slow
def test_consolidation_keeps_one_of_two_replicas_until_the_others_successor_is_ready(cluster):
    (old,) = cluster.run(node_pool(types=["c6a.xlarge"]), deployment(replicas=2))
    cluster.arranged.cause(gate.UNDERUTILIZED, old)
    cluster.sandbox.kubelet.settings.pods_never_start = True
    disruption = {"consolidateAfter": "0s", "budgets": [{"nodes": "100%"}]}
    cluster.kube.apply(node_pool(types=["c6a.large", "c6a.xlarge"], disruption=disruption))
    cluster.until(cluster.evictions, "the first eviction")
    cluster.keeps(lambda: cluster.serving() == 1, "one replica serves")
    cluster.sandbox.kubelet.settings.pods_never_start = False
    cluster.replaces({old})
    assert cluster.evictions() == 2


def close_budget(cluster):
    closed = {"spec": {"disruption": {"budgets": [{"nodes": "0"}]}}}
    cluster.kube.patch("nodepools", "default", closed)


def revert_image(cluster):
    cluster.kube.apply(with_image(GOOD_IMAGE))

    def is_resolved():
        images = cluster.kube.list("ec2nodeclasses")[0]["status"]["amis"]
        return all(GOOD_IMAGE.partition("@")[2] in each["name"] for each in images)

    cluster.until(is_resolved, "the class to have the old image")


def start_image_change(cluster, *others):
    workload = deployment(replicas=4, cpu="400m")
    (old,) = cluster.run(pool(), workload, *others, class_=with_image(GOOD_IMAGE))
    return old, cluster.arranged.cause(gate.DRIFTED, old)


@slow
@pytest.mark.parametrize("withdraw", [close_budget, revert_image])
def test_a_move_whose_budget_or_reason_goes_before_its_drain_evicts_nothing(cluster, withdraw):
    old, _ = start_image_change(cluster)
    cluster.sandbox.kubelet.settings.never_ready = True
    cluster.kube.apply(with_image(BAD_IMAGE))
    cluster.until(lambda: len(cluster.kube.list("nodes")) == 2, "the replacement")
    with cluster.arranged.upset():
        withdraw(cluster)
        cluster.sandbox.kubelet.settings.never_ready = False
        cluster.keeps(lambda: not cluster.evictions(), "no pod is evicted")
    assert is_open(cluster, old)
    cluster.rests()


@slow
def test_a_drain_stops_when_the_image_is_reverted_and_its_node_takes_pods_again(cluster):
    old, cause = start_image_change(cluster, budget("web", maxUnavailable=1))
    cluster.sandbox.kubelet.settings.pods_never_start = True
    cluster.kube.apply(with_image(BAD_IMAGE))
    cluster.until(cluster.evictions, "the first eviction")
    cluster.arranged.cause(gate.DRIFTED, *cluster.alive() - {old})
    with cluster.arranged.upset():
        revert_image(cluster)
        cluster.sweep()
        cluster.sweep()
        cause.end = time.time()
        cluster.sandbox.kubelet.settings.pods_never_start = False
        cluster.keeps(lambda: old in cluster.alive(), "the node that has not drifted runs")
    assert is_open(cluster, old)


def pause_pool(cluster, is_paused):
    annotate(cluster.kube, "nodepools", "default", "joiner/paused", "true" if is_paused else None)


def pause_cluster(cluster, is_paused):
    done = joiner(cluster.sandbox, "pause" if is_paused else "resume")
    assert done.returncode == 0, done.stderr


@slow
@pytest.mark.parametrize("pause", [pause_pool, pause_cluster])
def test_a_pause_stops_a_drain_by_choice_but_no_launch_or_spot_drain(cluster, pause):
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


@slow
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


@slow
def test_a_ready_node_that_fails_a_status_check_is_replaced_before_its_drain(cluster):
    (old,) = cluster.run(pool(), deployment(replicas=2), budget("web", minAvailable=1))
    cluster.arranged.cause(gate.UNHEALTHY, old)
    cluster.aws.impair(old, since=600)
    cluster.sweep("interruption")
    cluster.replaces({old})
    assert (cluster.evictions(), len(cluster.launched())) == (2, 2)
