"""The `joiner` command against a running cluster."""

import json
import subprocess
import sys
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from manifests import deployment, node_class, node_pool
from observe import condition, name_of, pods, sweep, wait_until_running
from release import User
from tunnel import Tunnel

from joiner_sandbox.sandbox import CHECKOUT, Options
from joiner_sandbox.waiting import wait_for


def viewer_kubeconfig(sandbox, folder):
    """Signs in through an exec plugin, with no right but those of `joiner:viewer`."""
    sandbox.kube.apply(
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "viewer"}},
        {
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": "viewer"},
            "roleRef": {"kind": "ClusterRole", "name": "joiner:viewer"},
            "subjects": [{"kind": "ServiceAccount", "name": "viewer", "namespace": "default"}],
        },
    )
    version = "client.authentication.k8s.io/v1beta1"
    token = sandbox.kube.kubectl("create", "token", "viewer").strip()
    credential = {"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}}
    plugin = ["-c", f"print({json.dumps(credential)!r})"]
    config = json.loads(sandbox.kube.kubectl("config", "view", "--flatten", "-o", "json"))
    config["users"][0]["user"] = {
        "exec": {"apiVersion": version, "command": sys.executable, "args": plugin}
    }
    path = folder / "kubeconfig"
    path.write_text(json.dumps(config))
    return path


def test_a_viewer_can_plan_explain_and_see_the_status(sandbox, tmp_path):
    kubeconfig = viewer_kubeconfig(sandbox, tmp_path)

    def joiner(*arguments):
        command = [Options().binaries / "joiner", *arguments, "-o", "json"]
        done = subprocess.run(
            command, env={"KUBECONFIG": str(kubeconfig)}, capture_output=True, check=False
        )
        assert done.returncode == 0, done.stderr
        assert b"may not read" not in done.stderr
        return json.loads(done.stdout)

    def saved(workload):
        path = tmp_path / f"{name_of(workload)}.json"
        path.write_text(json.dumps(workload))
        return path

    sandbox.kube.apply(
        node_class(),
        node_pool(limits={"cpu": "100"}),
        deployment(),
        deployment("huge", memory="400Gi"),
    )
    wait_until_running(sandbox)
    (node,), (web,) = sandbox.kube.list("nodes"), pods(sandbox)
    (huge,) = pods(sandbox, "huge", "Pending")
    assert condition(huge, "PodScheduled")["reason"] == "Unschedulable"
    waiting = [f"default/{name_of(huge)}"]

    plan = joiner("plan")
    assert (plan["nodeClaims"], plan["pricesAreEstimates"]) == ([], False)
    assert [each["pod"] for each in plan["unschedulable"]] == waiting

    more = ["-f", saved(deployment("small")), "-f", saved(deployment("big", cpu="3"))]
    plan = joiner("plan", "--live", *more)
    assert [claim["instanceType"] for claim in plan["nodeClaims"]] == ["c6a.xlarge"]
    assert plan["existing"] == [plan["existing"][0] | {"node": name_of(node)}]
    assert plan["existing"][0]["pods"] == ["default/small-0"]

    (pool,) = joiner("explain", f"pod/{name_of(huge)}")["nodePools"]
    assert "400 GiB" in pool["reason"]
    assert joiner("explain", name_of(web))["node"] == name_of(node)

    assert plan["today"] == plan["freshPlan"] and plan["today"]["nodes"] == 1
    assert joiner("explain", name_of(node))["cause"] == "policy"

    cheapest = joiner("catalog", "--nodepool", "default")[0]
    sweep(sandbox)
    for function in ("termination", "interruption", "disruption"):
        sandbox.functions.sweep(function)
    status = joiner("status")
    assert cheapest["name"] == status["nodes"][0]["instanceType"] == "c6a.large"
    assert status["pricePerHour"] == cheapest["offerings"][0]["pricePerHour"]
    (pool,) = status["nodePools"]
    assert (pool["usage"]["cpu"], pool["limits"]["cpu"]) == ("2", "100")
    assert [each["pod"] for each in status["pendingPods"]] == waiting
    swept = [each for each in status["functions"] if each["name"] != "watcher"]
    assert [(each["mode"], each["outcome"]) for each in swept] == [("active", "ok")] * 6

    protected = {"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}}
    sandbox.kube.patch("pods", name_of(web), protected)
    sandbox.kube.delete("nodeclaims", status["nodes"][0]["nodeClaim"])
    wait_for(
        lambda: any(name_of(web) in each["waitingFor"] for each in joiner("status")["drains"]),
        "a drain that names the pod it waits for",
    )


def test_a_viewers_dump_has_no_secret_and_replays_to_what_joiner_then_does(sandbox, tmp_path):
    kubeconfig = viewer_kubeconfig(sandbox, tmp_path)

    def joiner(*arguments, stdin=None, **env):
        command = [Options().binaries / "joiner", *arguments]
        done = subprocess.run(command, input=stdin, env=env, capture_output=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def effects(controller):
        dump = joiner("dump", KUBECONFIG=str(kubeconfig))
        assert b"hunter2" not in dump
        replayed = json.loads(joiner("replay", "-", "-o", "json", stdin=dump))["controllers"]
        (jobs,) = [each["jobs"] for each in replayed if each["name"] == controller]
        return [(each["action"], *each["objects"]) for job in jobs for each in job["effects"]]

    web = deployment()
    secret = {"env": [{"name": "TOKEN", "value": "hunter2"}], "args": ["--password=hunter2"]}
    web["spec"]["template"]["spec"]["containers"][0].update(secret)
    sandbox.kube.apply(node_class(userData="#!/bin/sh\necho hunter2"), node_pool(), web)
    wait_until_running(sandbox)
    (node,), (pod,) = sandbox.kube.list("nodes"), pods(sandbox)
    # Without its user data the class has another hash, which must not pass for drift.
    wait_for(lambda: not effects("disruption"), "a replay with nothing to do")

    sandbox.redeploy(Mode="observe")
    (claim,) = sandbox.kube.list("nodeclaims")
    sandbox.kube.delete("nodeclaims", name_of(claim))
    assert ("create nodeclaim", "nodeclaim/default-") in effects("provisioner")
    assert any(f"node/{name_of(node)}" in effect for effect in effects("termination"))
    assert len(sandbox.kube.list("nodeclaims")) == 1

    sandbox.redeploy(Mode="active")
    sandbox.functions.sweep("termination")
    wait_for(lambda: [it for it in pods(sandbox) if name_of(it) != name_of(pod)], "a new pod")


@pytest.mark.usefixtures("catalog")
def test_make_prices_writes_the_prices_that_the_functions_read(sandbox, tmp_path):
    file = tmp_path / "prices.csv"
    script = [sys.executable, CHECKOUT / "scripts/make_prices.py", "us-east-1", file]
    subprocess.run(script, env=sandbox.aws_variables(), check=True)
    sandbox.functions.sweep("housekeeping")

    def offerings(*arguments):
        command = [Options().binaries / "joiner", "catalog", *arguments, "-o", "json"]
        done = subprocess.run(command, env={}, capture_output=True, check=True)
        return {each["name"]: each["offerings"] for each in json.loads(done.stdout)}

    written = offerings("--prices", file)
    live = offerings("--kubeconfig", sandbox.kube.access.kubeconfig)
    zones = {each["zone"] for each in live["c6a.large"]}
    assert {each["capacityType"] for each in live["c6a.large"]} == {"on-demand", "spot"}
    for name in ("c6a.large", "m6g.metal", "g5.xlarge"):
        assert [each for each in written[name] if each["zone"] in zones] == live[name]


def test_the_command_reaches_the_cluster_through_https_proxy_unless_no_proxy_names_it(sandbox):
    endpoint = urlsplit(sandbox.kube.access.endpoint)
    user = User(sandbox, Options().binaries, sandbox.directory)
    with closing(Tunnel(endpoint.netloc)) as proxy:
        user.run("status", HTTPS_PROXY=f"http://{proxy.address}", NO_PROXY=endpoint.hostname)
        assert proxy.tunnels == 0
        user.run("status", HTTPS_PROXY=f"http://{proxy.address}")
        assert proxy.tunnels > 0
