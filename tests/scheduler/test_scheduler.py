"""The planner against kube-scheduler, and the check against plans made wrong on purpose."""

import itertools

import pytest

from scheduler import objects as o
from scheduler.check import Check, report
from scheduler.generator import generate
from scheduler.judge import running_judge
from scheduler.moves import MoveCheck
from scheduler.planner import TARGET, Planner
from scheduler.running import generate_running, pool, replica, running_node

A, B = o.ZONES[:2]
SMALL = {"cpu": "100m"}
ROOM = {"cpu": "2", "memory": "4Gi", "pods": "9"}
PORT = [{"containerPort": 80, "hostPort": 8080}]
names = (f"case-{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scheduler")
    with running_judge(folder) as judge:
        yield Check(judge, Planner(folder))


@pytest.mark.parametrize("seed", range(1, 37))
def test_the_scheduler_agrees_with_the_plan(check, seed):
    cluster = generate(seed)
    faults = check.faults(cluster, check.planner.plan(cluster))
    assert not faults, report(seed, cluster, faults, TARGET / "scheduler-check" / "plans")


@pytest.fixture(scope="module")
def moves(check):
    return MoveCheck(check.judge, check.planner)


def test_the_scheduler_accepts_the_successors_of_every_move(moves):
    for seed in range(1, 21):
        cluster = generate_running(seed, moves.planner)
        faults = moves.faults(cluster, moves.planner.plan(cluster))
        assert not faults, report(seed, cluster, faults, TARGET / "scheduler-check" / "moves")
    assert moves.counts["successors accepted"] > 10


def term(app, key, **fields):
    return {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key, **fields}


def rule(kind, *terms):
    return {"affinity": {kind: {o.REQUIRED: list(terms)}}}


def spread(key, **fields):
    constraint = term("web", key, maxSkew=1, whenUnsatisfiable="DoNotSchedule", **fields)
    return {"topologySpreadConstraints": [constraint]}


class Pair:
    """A pod of app `web`, and two nodes of which only `good`, in zone A, is made to take it."""

    def __init__(self):
        self.name = next(names)
        self.good = o.node(f"{self.name}-good", {o.ZONE: A}, [], {**ROOM, o.GPU: "1"})
        self.bad = o.node(f"{self.name}-bad", {o.ZONE: B}, [], ROOM)
        self.others = []

    def run(self, node, app, requests=SMALL, namespace="default", **fields):
        spec = o.pod_spec(requests, nodeName=o.name_of(node), **fields)
        self.others.append(o.pod(next(names), {"app": app}, spec, namespace))

    def volume(self, key, *values):
        name = next(names)
        self.others += o.bound_claim(name, "default", o.expression(key, "In", *values))
        return {"volumes": o.mounts([name])}

    def cluster(self, requests=SMALL, **fields):
        pod = o.pod("web", {"app": "web"}, o.pod_spec(requests, **fields))
        return [self.good, self.bad, *self.others, pod]


def cpu(pair):
    pair.run(pair.bad, "db", {"cpu": "1950m"})
    return pair.cluster()


def extended_resource(pair):
    return pair.cluster({o.GPU: "1"})


def custom_label(pair):
    pair.good["metadata"]["labels"][o.TEAM] = "red"
    return pair.cluster(nodeSelector={o.TEAM: "red"})


def node_affinity(pair):
    terms = [{"matchExpressions": [o.expression(o.ZONE, "In", zone)]} for zone in ("mars", A)]
    return pair.cluster(affinity={"nodeAffinity": {o.REQUIRED: {"nodeSelectorTerms": terms}}})


def taint(pair):
    pair.bad["spec"]["taints"] = [{"key": "only", "value": "x", "effect": "NoSchedule"}]
    return pair.cluster()


def host_port(pair):
    pair.run(pair.bad, "db", ports=PORT)
    return pair.cluster(ports=PORT)


def zone_spread(pair):
    pair.run(pair.bad, "web")
    return pair.cluster(**spread(o.ZONE))


def min_domains(pair):
    for node in (pair.good, pair.bad, pair.bad):
        pair.run(node, "web")
    constraints = spread(o.ZONE, minDomains=3)
    constraints["topologySpreadConstraints"][0]["maxSkew"] = 2
    return pair.cluster(**constraints)


def pod_affinity(pair):
    pair.run(pair.good, "db")
    return pair.cluster(**rule("podAffinity", term("db", o.ZONE)))


def anti_affinity_across_namespaces(pair):
    pair.run(pair.bad, "db", namespace="shop")
    live = {"matchLabels": {"stage": "live"}}
    return pair.cluster(**rule("podAntiAffinity", term("db", o.HOSTNAME, namespaceSelector=live)))


def a_running_pods_anti_affinity(pair):
    pair.run(pair.bad, "db", **rule("podAntiAffinity", term("web", o.ZONE)))
    return pair.cluster()


def volume_zone(pair):
    return pair.cluster(**pair.volume(o.ZONE, A))


def local_volume(pair):
    return pair.cluster(**pair.volume(o.HOSTNAME, o.name_of(pair.good)))


def storage_class_topology(pair):
    pair.others.append(o.claim(pair.name, "default", "zones-a-c"))
    return pair.cluster(volumes=o.mounts([pair.name]))


def attach_limit(pair):
    pair.others.append(o.csi_node(o.name_of(pair.bad), 1))
    pair.run(pair.bad, "db", **pair.volume(o.ZONE, A, B))
    return pair.cluster(**pair.volume(o.ZONE, A, B))


def seating(node):
    seat = {"node": o.name_of(node), "pods": ["default/web"]}
    return {"nodeClaims": [], "existing": [seat], "unschedulable": [], "bindingOrder": seat["pods"]}


@pytest.mark.parametrize(
    "constraint",
    [
        cpu,
        extended_resource,
        custom_label,
        node_affinity,
        taint,
        host_port,
        zone_spread,
        min_domains,
        pod_affinity,
        anti_affinity_across_namespaces,
        a_running_pods_anti_affinity,
        volume_zone,
        local_volume,
        storage_class_topology,
        attach_limit,
    ],
)
def test_a_pod_on_the_wrong_node_is_refused(check, constraint):
    right, wrong = Pair(), Pair()
    assert check.faults(constraint(right), seating(right.good)) == []
    faults = check.faults(constraint(wrong), seating(wrong.bad))
    assert faults == [f"refused: default/web on {wrong.name}-bad: ['{wrong.name}-good']"]


def with_a_pool(*objects):
    node_class = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}
    types = [o.expression(o.INSTANCE_TYPE, "In", "m5.large")]
    node = {"nodeClassRef": node_class, "requirements": types, "taints": []}
    spec = {"template": {"metadata": {"labels": {}}, "spec": node}}
    return [o.make("NodePool", "general", "karpenter.sh/v1", spec=spec), *objects]


def test_a_plan_that_forgets_a_daemon_set_is_refused(check):
    cluster = with_a_pool(o.pod("web", {}, o.pod_spec({"cpu": "1500m"})))
    plan = check.planner.plan(cluster)
    assert check.faults(cluster, plan) == []
    template = {"metadata": {"labels": {}}, "spec": o.pod_spec({"cpu": "1"})}
    agent = o.make(
        "DaemonSet", "agent", "apps/v1", {"namespace": "lab"}, spec={"template": template}
    )
    [fault] = check.faults([*cluster, agent], plan)
    assert "Insufficient cpu" in fault


def test_a_plan_that_puts_two_rivals_on_one_node_is_refused(check):
    spec = o.pod_spec(SMALL, **rule("podAntiAffinity", term("web", o.HOSTNAME)))
    cluster = with_a_pool(*(o.pod(name, {"app": "web"}, spec) for name in ("one", "two")))
    plan = check.planner.plan(cluster)
    plan["nodeClaims"][0]["pods"] += plan["nodeClaims"].pop()["pods"]
    [fault] = check.faults(cluster, plan)
    assert "didn't match pod anti-affinity rules" in fault


def test_a_node_that_its_pool_cannot_launch_is_refused(check):
    cluster = with_a_pool(o.pod("web", {}, o.pod_spec(SMALL)))
    plan = check.planner.plan(cluster)
    plan["nodeClaims"][0]["allocatable"]["cpu"] = "64"
    [fault] = check.faults(cluster, plan)
    assert fault.startswith("pool general cannot launch")


def test_a_pod_wrongly_called_unschedulable_is_found_out(check):
    left = [{"pod": "default/web", "reason": "no luck"}]
    plan = {"nodeClaims": [], "existing": [], "unschedulable": left, "bindingOrder": []}
    pair = Pair()
    [fault] = check.faults(taint(pair), plan)
    assert f"fits ['{pair.name}-good']" in fault
    [fault] = check.faults(with_a_pool(o.pod("web", {}, o.pod_spec(SMALL))), plan)
    assert "fits a new ['general', 'm5.large'" in fault
    assert check.faults(with_a_pool(o.pod("web", {}, o.pod_spec({"cpu": "3"}))), plan) == []


def test_a_plan_that_parts_the_users_of_one_volume_is_refused(check):
    pair = Pair()
    volume = pair.volume(o.ZONE, A, B)
    pair.run(pair.good, "db", **volume)
    [fault] = check.faults(pair.cluster(**volume), seating(pair.bad))
    assert "would have to attach to" in fault


def one_replica_in_each_of_two_zones(planner, **fields):
    """The cluster, and a move that removes its node in zone A with no replacement."""
    types = o.expression(o.INSTANCE_TYPE, "In", "m5.large")
    general = pool("general", types, o.expression(o.CAPACITY_TYPE, "In", "on-demand"))
    # Otherwise the default of keeping replicas apart would stop the move, with or without a spread.
    general["metadata"]["annotations"] = {"joiner/spread-replicas": "off"}
    nodes = [running_node(next(names), like) for like in planner.launchable(general)][:2]
    pods = [replica(next(names), {"app": "web"}, o.pod_spec(SMALL, **fields), n) for n in nodes]
    move = {"reason": "Underutilized", "nodes": [o.name_of(nodes[0])], "replacements": []}
    return [general, *nodes, *pods], {"moves": [move]}


@pytest.mark.parametrize("key", [o.ZONE, o.HOSTNAME])
def test_a_move_that_folds_a_spread_is_refused_and_never_planned(moves, key):
    cluster, folding = one_replica_in_each_of_two_zones(moves.planner, **spread(key))
    [fault] = moves.faults(cluster, folding)
    assert "didn't match pod topology spread constraints" in fault
    assert moves.planner.plan(cluster)["moves"] == []


def test_the_same_move_is_accepted_and_planned_without_the_spread(moves):
    cluster, folding = one_replica_in_each_of_two_zones(moves.planner)
    assert moves.faults(cluster, folding) == []
    assert len(moves.planner.plan(cluster)["moves"]) == 1
