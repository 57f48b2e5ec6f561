"""The flows that faults are injected into. Each pool's limit leaves no room for a mistake."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from types import MappingProxyType

from manifests import APART, budget, daemon_set, deployment, node_class, node_pool
from observe import age_claims

from faults import gate
from faults.checker import POOL, Checker
from faults.events import HOUR, annotate, drift, end_waits, lose_claims
from faults.invariants import CLAIM_TAG, is_deleting, name
from faults.model import DO_NOT_DISRUPT, instance_id
from faults.neighbour import CLUSTER_TAG, TAGS, run_instance
from joiner_sandbox.cluster.kube import Object
from joiner_sandbox.nodes.objects import condition
from joiner_sandbox.sandbox import CLUSTER_NAME, Sandbox
from joiner_sandbox.waiting import wait_for

PATIENCE_SECONDS = 240
POLL_SECONDS = 1
LIFETIME_HOURS = 24
# Longer than `lagging_ec2` hides an instance.
ALLOWANCE_SECONDS = 30
ONE_AT_A_TIME = {"consolidateAfter": "Never", "budgets": [{"nodes": "1"}]}


class Flow:
    parameters: Mapping[str, object] = MappingProxyType({})

    def __init__(self, sandbox: Sandbox, checker: Checker) -> None:
        self.sandbox, self.kube, self.checker = sandbox, sandbox.kube, checker
        self.first: list[Object] = []
        """The claims that there were when it began."""

    def prepare(self) -> None:
        raise NotImplementedError

    def begin(self) -> None:
        raise NotImplementedError

    def has_ended(self) -> bool:
        """Whether one of the first claims has gone."""
        return not set(map(name, self.first)) <= set(map(name, self.kube.list("nodeclaims")))

    def arrange(self, reason: gate.Reason) -> None:
        """The first nodes, and no others, have that reason to go."""
        self.checker.arranged.cause(reason, *(instance_id(each["status"]) for each in self.first))

    def run_pods(self, pool: Object, *others: Object, **workload: object) -> None:
        """Two pods, of which one must stay. They come before the pool, and so in one plan."""
        pods = deployment(replicas=2, **workload)
        pods["spec"]["template"]["metadata"]["annotations"] = {"sandbox.joiner/stop-seconds": "1"}
        self.kube.apply(node_class(), pods, budget("web", minAvailable=1), *others)
        self.wait_for(lambda: len(self.kube.list("pods")) == 2, "the pods")
        self.kube.apply(pool)
        running = "status.phase=Running"
        self.wait_for(lambda: len(self.kube.list("pods", fields=running)) >= 2, "the first nodes")
        self.wait_for(lambda: not self.checker.unfinished(), "the first nodes to be at rest")
        age_claims(self.sandbox)
        self.first = self.kube.list("nodeclaims")

    def wait_for(self, check, what: str) -> None:
        wait_for(check, what, PATIENCE_SECONDS, POLL_SECONDS)


def small_pool(capacity: str = "on-demand", nodes: int = 1, **rest: object) -> Object:
    limits = {"cpu": str(2 * nodes)}
    return node_pool(types=["c6a.large"], capacity=[capacity], limits=limits, **rest)


class Provisioning(Flow):
    def prepare(self) -> None:
        self.kube.apply(node_class(), small_pool())
        self.wait_for(
            lambda: condition(self.kube.get("nodepools", POOL) or {}, "Ready") == "True", "the pool"
        )
        # So that the launch has to make its own.
        ec2, ours = self.sandbox.client("ec2"), f"tag:{CLUSTER_TAG}"
        found = ec2.describe_launch_templates(Filters=[{"Name": ours, "Values": [CLUSTER_NAME]}])
        for each in found["LaunchTemplates"]:
            ec2.delete_launch_template(LaunchTemplateId=each["LaunchTemplateId"])

    def begin(self) -> None:
        self.kube.apply(deployment(replicas=2))

    def has_ended(self) -> bool:
        return bool(self.kube.list("nodes"))


class Interruption(Flow):
    def prepare(self) -> None:
        self.run_pods(small_pool("spot"))

    def begin(self) -> None:
        instance = instance_id(self.first[0]["status"])
        for kind, about in [
            ("EC2 Instance Rebalance Recommendation", instance),
            ("EC2 Spot Instance Interruption Warning", self.checker.neighbour.instance_id),
        ]:
            self.sandbox.aws.publish("aws.ec2", kind, {"instance-id": about})
        self.checker.interrupt(instance)


class Termination(Flow):
    def prepare(self) -> None:
        self.run_pods(small_pool(), daemon_set("agent", "50m"))

    def begin(self) -> None:
        self.checker.delete_node(self.first[0]["status"]["nodeName"])


class Move(Flow):
    def kept(self) -> list[Object]:
        first = set(map(name, self.first))
        claims = self.kube.list("nodeclaims")
        return [each for each in claims if name(each) in first and not is_deleting(each)]

    def has_ended(self) -> bool:
        end_waits(self.kube)
        return super().has_ended()


class Consolidation(Move):
    """Two nodes could each be halved, and the budget allows one at a time."""

    _is_protected = False

    def prepare(self) -> None:
        self.run_pods(node_pool(types=["c6a.xlarge"], limits={"cpu": "8"}), affinity=APART)

    def begin(self) -> None:
        self.arrange(gate.UNDERUTILIZED)
        disruption = {"consolidateAfter": "0s", "budgets": [{"nodes": "1"}]}
        types = ["c6a.large", "c6a.xlarge"]
        self.kube.apply(node_pool(types=types, limits={"cpu": "8"}, disruption=disruption))

    def has_ended(self) -> bool:
        kept = self.kept()
        if len(kept) == 1 and not self._is_protected:
            # One move is enough.
            self._is_protected, status = True, kept[0]["status"]
            with self.checker.arranged.upset(instance_id(status)):
                annotate(self.kube, "nodes", status["nodeName"], DO_NOT_DISRUPT, "true")
        return super().has_ended()


class Drift(Move):
    def prepare(self) -> None:
        self.run_pods(small_pool(disruption=ONE_AT_A_TIME))

    def begin(self) -> None:
        self.arrange(gate.DRIFTED)
        drift(self.kube)


class Expiry(Move):
    """Under a budget of zero, which does not stop expiry."""

    def prepare(self) -> None:
        self.run_pods(small_pool(template={"expireAfter": f"{LIFETIME_HOURS}h"}))

    def begin(self) -> None:
        self.arrange(gate.EXPIRED)
        age_claims(self.sandbox, LIFETIME_HOURS * HOUR)
        self.sandbox.functions.sweep_async("disruption")


class Repair(Move):
    parameters = MappingProxyType({"NodeRepair": "on"})

    def prepare(self) -> None:
        self.run_pods(small_pool(disruption=ONE_AT_A_TIME))

    def begin(self) -> None:
        self.arrange(gate.UNHEALTHY)
        node = self.first[0]["status"]["nodeName"]
        since = (datetime.now(UTC) - timedelta(hours=1)).strftime("%Y-%m-%dT%H:%M:%SZ")
        broken = {"type": "KernelReady", "status": "False", "lastTransitionTime": since}
        conditions = [*self.kube.get("nodes", node)["status"]["conditions"], broken]
        self.kube.patch("nodes", node, {"status": {"conditions": conditions}}, subresource="status")
        self.sandbox.functions.sweep_async("disruption")


class GarbageCollection(Flow):
    """One of two nodes loses its claim, and another instance never had one."""

    parameters = MappingProxyType({"LeakAllowanceSeconds": ALLOWANCE_SECONDS})

    def prepare(self) -> None:
        self.run_pods(small_pool(nodes=2), affinity=APART)

    def begin(self) -> None:
        claim = self.first[0]
        tags = TAGS | {CLUSTER_TAG: CLUSTER_NAME, CLAIM_TAG: "lost"}
        self._leaked = {instance_id(claim["status"]), run_instance(self.sandbox, tags)}
        self.checker.arranged.cause(gate.NO_CLAIM, *self._leaked)
        # So that it is housekeeping that finds the node, and not Kubernetes' own collector.
        orphaned = {"metadata": {"ownerReferences": None}}
        self.kube.patch("nodes", claim["status"]["nodeName"], orphaned)
        lose_claims(self.kube, [claim])
        for each in self._leaked:
            self.sandbox.aws.backdate(each, HOUR)
        self.sandbox.functions.sweep_async("housekeeping")

    def has_ended(self) -> bool:
        return not any(each.alive for each in self.checker.instances() if each.id in self._leaked)
