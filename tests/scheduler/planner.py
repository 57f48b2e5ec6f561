"""Runs the `joiner` CLI, and lists the nodes that a NodePool could launch."""

import csv
import itertools
import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from joiner_sandbox.cluster.kube import Object
from scheduler import objects as o

PRICES = Path(__file__).with_name("prices.csv")
TARGET = Path(os.environ.get("CARGO_TARGET_DIR") or Path(__file__).parents[2] / "target")


class PlanError(Exception):
    pass


class Planner:
    def __init__(self, folder: Path) -> None:
        # A copy, so that a build during the run changes nothing.
        binaries = Path(os.environ.get("JOINER_BINARIES") or TARGET / "debug")
        self._binary = shutil.copy(binaries / "joiner", folder)
        self._types = {each["name"]: each for each in self._run("catalog")}
        self._offerings = list(csv.DictReader(PRICES.read_text().splitlines()))

    def plan(self, cluster: list[Object]) -> Object:
        return self._run("plan", "-f", "-", stdin=as_list(cluster))

    def launchable(self, pool: Object) -> Iterator[Object]:
        """One node for each offering and each choice of custom labels. Limits play no part."""
        template = pool["spec"]["template"]
        requirements, taints = template["spec"]["requirements"], template["spec"]["taints"]
        racks = [
            {o.RACK: v} for each in requirements if each["key"] == o.RACK for v in each["values"]
        ]
        for offering, rack in itertools.product(self._offerings, racks or [{}]):
            instance_type = self._types[offering["instance_type"]]
            labels = {
                **instance_type["labels"],
                **template["metadata"]["labels"],
                **rack,
                o.POOL: o.name_of(pool),
                o.ZONE: offering["zone"],
                o.CAPACITY_TYPE: offering["capacity_type"],
            }
            if o.meets(labels, requirements):
                yield o.node("launchable", labels, taints, instance_type["allocatable"])

    def _run(self, *arguments: str, stdin: str = ""):
        command = [self._binary, *arguments, "--prices", PRICES, "-o", "json"]
        # With no environment it finds no kubeconfig, and so no cluster.
        done = subprocess.run(command, input=stdin, env={}, capture_output=True, text=True)
        if done.returncode != 0:
            raise PlanError(done.stderr)
        return json.loads(done.stdout)


def as_list(cluster: list[Object]) -> str:
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": cluster})
