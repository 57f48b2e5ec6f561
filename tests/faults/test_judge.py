"""Each of the judge's invariants fails on the history that it is there for, and on no other."""

import json
from itertools import count

import pytest
from manifests import APART

from faults import gate
from faults.gate import Arrangements, Period, Upset
from faults.history import Change, Verb, changes_in, in_order
from faults.judge import DISRUPTED, Replay
from faults.model import DO_NOT_DISRUPT

READY = [{"type": "Ready", "status": "True"}]


class Story:
    """Nodes with room for two pods each. An instance has its node's name."""

    def __init__(self, *nodes, budgets=({"nodes": "1"},)):
        self.changes, self.arranged, self.now = [], Arrangements(), 100.0
        self._versions = count(1)
        pool = {"spec": {"disruption": {"budgets": list(budgets)}}}
        self._write("nodepools", "default", pool)
        for node in nodes:
            self.node(node)

    def node(self, name, *taints, by_joiner=False, **spec):
        taints = [{"key": key, "effect": "NoSchedule"} for key in taints]
        body = {
            "metadata": {"labels": {"karpenter.sh/nodepool": "default"}},
            "spec": {"providerID": f"aws:///zone/{name}", "taints": taints, **spec},
            "status": {"allocatable": {"cpu": "2", "pods": "9"}, "conditions": READY},
        }
        self._write("nodes", name, body, by_joiner)

    def taint(self, name, key=DISRUPTED):
        self.node(name, key, by_joiner=True)

    def scale(self, replicas, app="web"):
        self._write("replicasets", app, {"spec": {"replicas": replicas}})

    def pod(self, name, node, is_ready=True, kind="ReplicaSet", annotations=(), **spec):
        containers = [{"resources": {"requests": {"cpu": "1"}}}]
        body = {
            "metadata": {
                "ownerReferences": [{"kind": kind, "name": name.partition("-")[0]}],
                "annotations": dict(annotations),
            },
            "spec": {"nodeName": node, "containers": containers, **spec},
            "status": {"conditions": READY if is_ready else []},
        }
        self._write("pods", name, body)

    def run(self, *nodes, app="web", **spec):
        """One replica on each, named `web-0` and so on, since long ago."""
        self.scale(len(nodes), app)
        for number, node in enumerate(nodes):
            self.pod(f"{app}-{number}", node, **spec)
        self.now += 60

    def cause(self, reason, *nodes):
        self.arranged.cause(reason, *nodes, start=self.now)

    def upset(self, node=None):
        self.arranged.upsets.append(Upset(self.now, self.now, node))

    def evict(self, pod):
        self._add(Verb.EVICT, "pods", pod, {}, True)

    def terminate(self, node):
        self._add(Verb.TERMINATE, "ec2", node, {}, True)

    def delete_claim(self, node):
        claim = {"spec": {}, "status": {"providerID": f"aws:///zone/{node}"}}
        self._add(Verb.DELETE, "nodeclaims", "claim", claim, True)

    def breaches(self):
        return Replay(in_order(self.changes), self.arranged, self.now).breaches

    def _write(self, resource, name, body, by_joiner=False):
        own = {"name": name, "uid": name, "resourceVersion": str(next(self._versions))}
        body["metadata"] = body.get("metadata", {}) | own
        self._add(Verb.WRITE, resource, name, body, by_joiner)

    def _add(self, *parts):
        self.now += 0.1
        self.changes.append(Change(self.now, *parts))


@pytest.mark.parametrize(
    ("act", "how"),
    [(Story.terminate, "terminated"), (Story.delete_claim, "deleted"), (Story.taint, "tainted")],
)
def test_a_node_needs_a_cause_of_its_own_from_before_it_goes(act, how):
    story = Story("a", "b")
    story.cause(gate.DELETED, "a")
    act(story, "a")
    act(story, "b")
    story.now += 1
    story.cause(gate.DELETED, "b")
    assert story.breaches() == [f"b was {how} without cause"]


def test_only_a_node_that_never_had_a_pod_passes_for_an_upset_moves_replacement():
    story = Story("used", "spare")
    story.run("used")
    story.upset()
    story.now += 1
    story.node("later")
    for node in ("used", "spare", "later"):
        story.delete_claim(node)
    assert story.breaches() == ["used was deleted without cause", "later was deleted without cause"]


@pytest.mark.parametrize(
    ("reason", "budgets", "most"),
    [
        (gate.DRIFTED, [{"nodes": "3"}, {"nodes": "1", "reasons": ["Underutilized"]}], 3),
        (gate.UNDERUTILIZED, [{"nodes": "3"}, {"nodes": "0", "reasons": ["Underutilized"]}], 0),
        (gate.DRIFTED, [{"nodes": "30%"}], 4),
        (gate.EXPIRED, [{"nodes": "0"}, {"nodes": "5"}, {"nodes": "3", "reasons": ["Empty"]}], 3),
        (gate.POOL_FORCED, [{"nodes": "0"}], 2),
        (gate.INTERRUPTED, [{"nodes": "1"}], 11),
    ],
)
def test_no_more_leave_at_once_than_the_row_allows(reason, budgets, most):
    nodes = [f"n{number}" for number in range(11)]
    story = Story(*nodes, budgets=budgets)
    story.cause(reason)
    for node in nodes:
        story.taint(node)
    assert len(story.breaches()) == len(nodes) - most
    assert all(f"the gate allows {most}" in each for each in story.breaches())


def test_a_node_is_leaving_until_its_instance_is_terminated():
    story = Story("a", "b", "c")
    story.cause(gate.DRIFTED)
    story.delete_claim("a")
    story.terminate("a")
    story.delete_claim("b")
    story.delete_claim("c")
    assert story.breaches() == [
        "2 nodes were leaving at once with c (Drifted), and the gate allows 1"
    ]


def test_mass_trouble_stops_only_the_rows_that_say_so():
    story = Story("a", "b", "c")
    story.run("a")
    story.cause(gate.UNHEALTHY, "a")
    story.cause(gate.INTERRUPTED, "b")
    story.arranged.stops.append(Period(story.now))
    story.taint("b")
    story.evict("web-0")
    assert story.breaches() == [
        "1 nodes were leaving at once with a (Unhealthy), and the gate allows 0",
        "web-0 was evicted (Unhealthy) while the gate was shut",
    ]


@pytest.mark.parametrize(
    ("spec", "prepare", "has_room"),
    [
        ({}, lambda story: None, True),
        ({}, lambda story: story.node("b", unschedulable=True), True),
        ({}, lambda story: story.run("b", "b", app="other"), False),
        ({}, lambda story: story.node("b", "dedicated"), False),
        ({}, lambda story: story.terminate("b"), False),
        ({"nodeSelector": {"disk": "fast"}}, lambda story: None, False),
        ({"affinity": APART}, lambda story: story.pod("web-1", "b"), False),
    ],
)
def test_a_pod_that_is_evicted_by_choice_needs_a_node_that_takes_it(spec, prepare, has_room):
    story = Story("a", "b")
    story.run("a", **spec)
    story.cause(gate.EXPIRED)
    prepare(story)
    story.evict("web-0")
    assert story.breaches() == ["web-0 was evicted (Expired) with nowhere to go"] * (not has_room)


def test_two_pods_cannot_count_on_the_same_room():
    story = Story("a", "b")
    story.run("a", "a", "b")
    story.scale(4)
    story.node("c")
    story.pod("web-3", "c")
    story.run("c", app="other")
    story.cause(gate.DRIFTED, "a")
    story.evict("web-0")
    story.evict("web-1")
    assert story.breaches() == ["web-1 was evicted (Drifted) with nowhere to go"]


@pytest.mark.parametrize(
    ("then", "is_short"),
    [
        (lambda story: None, True),
        (lambda story: story.pod("web-3", "d", is_ready=False), True),
        (lambda story: story.pod("web-3", "d"), False),
        (lambda story: story.scale(2), False),
    ],
)
def test_a_workload_must_recover_from_one_move_before_the_next(then, is_short):
    story = Story("a", "b", "c", "d")
    story.run("a", "b", "c")
    story.cause(gate.DRIFTED)
    story.evict("web-0")
    story.terminate("a")
    then(story)
    story.now += 10
    story.evict("web-1")
    assert story.breaches() == ["web-1 was evicted while its workload was short from a"] * is_short


def test_the_last_ready_replica_of_several_is_not_evicted_by_choice():
    story = Story("a", "b")
    story.run("a", "a")
    story.cause(gate.UNDERUTILIZED, "a")
    story.evict("web-0")
    story.evict("web-1")
    assert story.breaches() == ["web-1 was evicted as the last ready replica of several"]


def test_a_protected_pod_that_came_before_the_taint_keeps_its_node():
    story = Story("a", "b")
    story.run("a")
    story.cause(gate.DRIFTED, "a")
    story.pod("late", "a", annotations={DO_NOT_DISRUPT: "true"})
    story.taint("a")
    story.evict("web-0")
    assert story.breaches() == ["a was drained under the protected pod late"]


def test_an_instance_is_not_ended_in_place_of_a_drain():
    story = Story("a")
    story.run("a")
    story.cause(gate.NO_CLAIM, "a")
    story.terminate("a")
    assert story.breaches() == ["the instance of a was ended under the pod web-0"]


def test_joiner_may_cordon_only_a_node_without_workload_pods():
    story = Story("a", "b", "new")
    story.run("a", "b")
    story.pod("agent-0", "new", kind="DaemonSet")
    story.node("a", unschedulable=True, by_joiner=True)
    story.node("b", unschedulable=True)
    story.node("new", unschedulable=True, by_joiner=True)
    assert story.breaches() == ["a was cordoned while it ran workload pods"]


@pytest.mark.parametrize(
    ("key", "upset", "is_excused"),
    [
        (DISRUPTED, None, False),
        (DISRUPTED, "a", True),
        (DISRUPTED, "b", False),
        ("joiner/kept-free-until", "a", False),
    ],
)
def test_a_taint_that_is_lifted_needs_an_upset_of_that_nodes_move(key, upset, is_excused):
    story = Story("a", "b")
    story.upset()
    story.run("a")
    story.cause(gate.DRIFTED, "a")
    story.taint("a", key)
    if upset:
        story.upset(upset)
    story.node("a", by_joiner=True)
    breach = f"a stayed, and had the taint {key} over workload pods"
    assert story.breaches() == [breach] * (not is_excused)


@pytest.mark.parametrize("is_drained", [True, False])
def test_a_taint_that_is_never_lifted_needs_a_drain(is_drained):
    story = Story("a")
    story.run("a")
    story.cause(gate.DRIFTED)
    story.taint("a")
    if is_drained:
        story.delete_claim("a")
    story.now += 300
    assert len(story.breaches()) == (not is_drained)


def test_a_taint_is_its_writers_though_a_later_write_arrived_first():
    story = Story("a")
    story.taint("a")
    story.now -= 0.15
    story.node("a", DISRUPTED)
    story.now += 1
    assert story.breaches() == ["a was tainted without cause"]


@pytest.mark.parametrize(
    ("code", "options", "evictions"), [(201, {}, 1), (429, {}, 0), (201, {"dryRun": ["All"]}, 0)]
)
def test_only_an_eviction_that_took_effect_is_history(code, options, evictions):
    entry = {
        "level": "RequestResponse",
        "verb": "create",
        "requestURI": "/api/v1/namespaces/default/pods/p/eviction",
        "requestReceivedTimestamp": "2026-01-01T00:00:00.000000Z",
        "user": {"username": "arn:aws:iam::1:role/termination"},
        "objectRef": {"resource": "pods", "namespace": "x", "name": "p", "subresource": "eviction"},
        "requestObject": {"deleteOptions": options},
        "responseStatus": {"code": code},
    }
    found = changes_in(json.dumps(entry, separators=(",", ":")).encode())
    assert [(it.verb, it.name, it.by_joiner) for it in found] == [
        (Verb.EVICT, "x/p", True)
    ] * evictions
