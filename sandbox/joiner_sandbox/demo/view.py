"""Looking at the cluster, and telling what is there."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from joiner_sandbox.cluster.kube import Kube, Object
from joiner_sandbox.nodes.objects import condition
from joiner_sandbox.sandbox import Sandbox
from joiner_sandbox.table import format_table

POLL_SECONDS = 0.25
PRICE = "joiner/price-per-hour"
OFFERING_LABELS = (
    "node.kubernetes.io/instance-type",
    "karpenter.sh/capacity-type",
    "topology.kubernetes.io/zone",
)


@dataclass(frozen=True)
class View:
    """The cluster at one moment."""

    pools: list[Object]
    claims: list[Object]
    nodes: list[Object]
    pods: list[Object]
    wanted: int
    """The pods that the Deployments and DaemonSets call for."""

    @classmethod
    def of(cls, kube: Kube) -> "View":
        pools, claims, nodes = (kube.list(each) for each in ("nodepools", "nodeclaims", "nodes"))
        replicas = sum(each["spec"]["replicas"] for each in kube.list("deployments"))
        daemons = len(kube.list("daemonsets")) * len(nodes)
        return cls(pools, claims, nodes, kube.list("pods"), replicas + daemons)

    @property
    def pending(self) -> list[Object]:
        return [pod for pod in self.pods if pod["status"]["phase"] != "Running"]

    @property
    def settled(self) -> bool:
        initialised = all(condition(claim, "Initialized") == "True" for claim in self.claims)
        staying = not any("deletionTimestamp" in claim["metadata"] for claim in self.claims)
        return initialised and staying and not self.pending and len(self.pods) >= self.wanted


class Narrator:
    """Prints each line once, with the time since it was made."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        self._began = time.monotonic()
        self._said = set(known)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._began

    def say(self, line: str) -> None:
        if line not in self._said:
            self._said.add(line)
            print(f"{self.elapsed:6.1f} s  {line}", flush=True)

    def watch(self, sandbox: Sandbox, seconds: float) -> Iterator[View]:
        while self.elapsed < seconds:
            sandbox.check()
            yield View.of(sandbox.kube)
            time.sleep(POLL_SECONDS)


def claim_steps(view: View) -> Iterator[str]:
    ready = {node["metadata"]["name"] for node in view.nodes if condition(node, "Ready") == "True"}
    for claim in view.claims:
        name, status = claim["metadata"]["name"], claim.get("status", {})
        yield f"NodeClaim {name} is planned"
        if condition(claim, "Launched") == "True":
            instance = status["providerID"].rpartition("/")[2]
            yield f"NodeClaim {name} launched {instance} ({', '.join(_offering(claim))})"
        if condition(claim, "Registered") == "True":
            yield f"NodeClaim {name} registered as {status['nodeName']}"
        if status.get("nodeName") in ready:
            yield f"Node {status['nodeName']} is Ready"
        if condition(claim, "Initialized") == "True":
            yield f"NodeClaim {name} is initialised"


def print_nodes(view: View) -> None:
    pods = Counter(pod["spec"].get("nodeName") for pod in view.pods)
    rows = [["NODE", "TYPE", "CAPACITY", "ZONE", "PODS", "$/HOUR"]]
    for claim in view.claims:
        node = claim["status"]["nodeName"]
        rows.append([node, *_offering(claim), str(pods[node]), f"{price(claim):.4f}"])
    print(f"\n{format_table(rows)}")


def explain_failure(view: View, kube: Kube, seconds: float) -> None:
    print(f"\nAfter {seconds} s, {len(view.pending)} of {len(view.pods)} pods are Pending.")
    print(kube.kubectl("get", "nodepools,ec2nodeclasses,nodeclaims,nodes"))
    print(kube.kubectl("get", "events", "--all-namespaces", "--field-selector=type=Warning"))


def _offering(claim: Object) -> list[str]:
    return [claim["metadata"]["labels"].get(label, "?") for label in OFFERING_LABELS]


def price(claim: Object) -> float:
    return float(claim["metadata"]["annotations"][PRICE])
