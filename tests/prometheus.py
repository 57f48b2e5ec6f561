"""A real Prometheus from conda-forge, and a cluster that gives it something to show."""

import json
import math
import re
import subprocess
import urllib.parse
import urllib.request
from contextlib import contextmanager, suppress

import yaml
from command import sweep_all
from manifests import CAPACITY_TYPE, daemon_set, deployment, node_class, node_pool
from observe import age_claims, name_of, wait_until_running
from stored import abridge_catalog

from joiner_sandbox.aws.config import ACCOUNT, REGION
from joiner_sandbox.cluster.programs import installed
from joiner_sandbox.processes import free_ports
from joiner_sandbox.sandbox import CHECKOUT, Options, Sandbox
from joiner_sandbox.waiting import wait_for

VERSION = "2.34.0"
WORKSPACE = "ws-0123"
WORKSPACE_ARN = f"arn:aws:aps:{REGION}:{ACCOUNT}:workspace/{WORKSPACE}"
ALERTS = CHECKOUT / "deploy/prometheus/alerts.yaml"
RULES = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def names_in(text):
    return set(re.findall(r"\b(?:joiner|karpenter|controller_runtime)_[a-z_]+", text))


class Prometheus:
    def __init__(self):
        [self.port] = free_ports(1)
        self.url = f"http://127.0.0.1:{self.port}"

    def get(self, path, **parameters):
        url = f"{self.url}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        with _DIRECT.open(url, timeout=10) as answer:
            return json.load(answer)["data"]

    def query(self, text):
        """The labels and value of each series that has a number."""
        found = self.get("query", query=text)["result"]
        series = [(each["metric"], float(each["value"][1])) for each in found]
        return [(labels, value) for labels, value in series if not math.isnan(value)]

    def value(self, text):
        return sum(value for _, value in self.query(text))

    def is_ready(self):
        with suppress(OSError):
            return self.query("vector(1)")


@contextmanager
def monitored_sandbox(folder):
    """Its metrics go through the sandbox's managed service, which checks signature and rights."""
    server = Prometheus()
    config = {"rule_files": [str(ALERTS)], "global": {"evaluation_interval": "5s"}}
    (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
    command = [
        installed(f"prometheus-{VERSION}", f"prometheus =={VERSION}") / "prometheus",
        f"--config.file={folder / 'prometheus.yaml'}",
        f"--storage.tsdb.path={folder / 'data'}",
        f"--web.listen-address=127.0.0.1:{server.port}",
        "--web.enable-remote-write-receiver",
    ]
    write = f"{server.url}/api/v1/write"
    options = Options({"PrometheusUrl": write, "PrometheusWorkspaceArn": WORKSPACE_ARN})
    with (folder / "prometheus.log").open("w") as log, subprocess.Popen(command, stderr=log) as it:
        try:
            wait_for(server.is_ready, "Prometheus")
            with Sandbox(folder / "sandbox", options) as sandbox:
                abridge_catalog(sandbox)
                sandbox.aws.serve_prometheus_from(server.port)
                endpoint = sandbox.aws_variables()["AWS_ENDPOINT_URL"]
                sandbox.reset(
                    PrometheusUrl=f"{endpoint}/workspaces/{WORKSPACE}/api/v1/remote_write"
                )
                yield sandbox, server
        finally:
            it.terminate()


def live_a_little(sandbox):
    """Three nodes are launched for two. One is interrupted, and one is left empty and removed."""
    # Only the process that sent a series can end it, and a wake-up beside a sweep starts a second.
    sandbox.functions.pause("disruption")
    disruption = {"consolidateAfter": "0s", "budgets": [{"nodes": "2"}]}
    limits = {"cpu": 20, "memory": "100Gi"}
    pool = node_pool(
        types=["c6a.large"], capacity=["spot", "on-demand"], disruption=disruption, limits=limits
    )
    sandbox.kube.apply(
        node_class(),
        pool,
        daemon_set("logs", "50m"),
        deployment("web", cpu="1200m", nodeSelector={CAPACITY_TYPE: "spot"}),
        deployment("batch", cpu="1200m", nodeSelector={CAPACITY_TYPE: "on-demand"}),
    )
    wait_until_running(sandbox)
    wait_until_running(sandbox, app="batch")
    [spot] = sandbox.kube.list("nodeclaims", labels=f"{CAPACITY_TYPE}=spot")
    sandbox.aws.interrupt(spot["status"]["providerID"].rpartition("/")[2])
    wait_for(lambda: not sandbox.kube.get("nodeclaims", name_of(spot)), "the spot node to go")
    wait_until_running(sandbox)
    sandbox.kube.delete("deployments", "batch", "default")
    age_claims(sandbox)

    def one_is_left():
        sandbox.functions.sweep("disruption")
        return len(sandbox.kube.list("nodeclaims")) == 1

    wait_for(one_is_left, "the empty node to go", timeout=90, every=2)
    for _ in range(2):
        sweep_all(sandbox)
