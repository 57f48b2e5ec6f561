"""What a day would cost if its pods were packed perfectly and afresh every quarter of an hour."""

import copy
from collections.abc import Iterator
from statistics import mean

from joiner_bench import packing
from joiner_bench.bound import relaxed
from joiner_bench.day.script import CAPACITY_TYPE, HOURS, RESCALED_EVERY, Script, Step
from joiner_bench.workloads import Json


def lower_bound(script: Script, catalog: list[Json]) -> float:
    """Dollars, for the instances alone. No rule counts but a pod's capacity type."""
    [pool] = (each for each in script.objects if each["kind"] == "NodePool")
    daemons = [each for each in script.objects if each["kind"] == "DaemonSet"]
    catalogs = {pool["spec"]["template"]["spec"]["nodeClassRef"]["name"]: catalog}
    # The packing reads no selector, so a taint keeps the pods that have one off spot nodes.
    tainted = _with(pool, taints=[{"key": "any", "effect": "NoSchedule"}])
    pools = [tainted | {"metadata": {"name": "any"}}, _on_demand(pool)]
    hours = ((step + 0.5) * RESCALED_EVERY for step in range(round(HOURS / RESCALED_EVERY)))
    states = ([*pools, *map(_tolerant, (*daemons, *_workloads(script, at)))] for at in hours)
    return HOURS * mean(relaxed(packing.read(items, catalogs)) for items in states)


def _workloads(script: Script, hour: float) -> Iterator[Json]:
    """As Deployments, the Jobs too."""
    listed = (each for each in script.objects if each["kind"] == "Deployment")
    deployments = {each["metadata"]["name"]: copy.deepcopy(each) for each in listed}
    for step in (each for each in script.steps if each.hour <= hour):
        if step.method == "PATCH":
            _patch(deployments[step.path.rsplit("/", 1)[1]]["spec"], step)
        elif hour < step.hour + step.lasts:
            job = step.body["spec"]
            yield {"kind": "Deployment", "spec": job | {"replicas": job["parallelism"]}}
    yield from deployments.values()


def _patch(spec: Json, step: Step) -> None:
    change = step.body["spec"]
    spec["replicas"] = change.get("replicas", spec["replicas"])
    if "template" in change:
        spec["template"]["spec"]["containers"][0] |= change["template"]["spec"]["containers"][0]


def _on_demand(pool: Json) -> Json:
    only = {"key": CAPACITY_TYPE, "operator": "In", "values": ["on-demand"]}
    return _with(pool, requirements=[*pool["spec"]["template"]["spec"]["requirements"], only])


def _tolerant(owner: Json) -> Json:
    is_pinned = CAPACITY_TYPE in owner["spec"]["template"]["spec"].get("nodeSelector", {})
    return owner if is_pinned else _with(owner, tolerations=[{"operator": "Exists"}])


def _with(owner: Json, **fields: object) -> Json:
    owner = copy.deepcopy(owner)
    owner["spec"]["template"]["spec"] |= fields
    return owner
