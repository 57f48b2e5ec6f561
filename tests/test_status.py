"""What `plan`, `status` and a pool's conditions say of a change, before it and while it rolls."""

import fcntl
import os
import pty
import struct
import subprocess
import termios

import yaml
from command import answer, said, sweep_all, variables
from manifests import APART, budget, deployment, node_class, node_pool
from observe import age_claims, condition, wait_for_condition, wait_until_running

from joiner_sandbox.sandbox import Options
from joiner_sandbox.waiting import wait_for

OLD, NEW = ({"amiSelectorTerms": [{"alias": f"al2023@{it}"}]} for it in ("v20260601", "v20260801"))


def test_a_new_image_is_previewed_and_its_roll_says_from_what_to_what_and_what_holds_it(
    sandbox, tmp_path
):
    pool = node_pool(disruption={"consolidateAfter": "Never", "budgets": [{"nodes": "1"}]})
    sandbox.kube.apply(node_class(**OLD), pool, deployment(replicas=2, affinity=APART))
    wait_until_running(sandbox, 2)
    age_claims(sandbox)
    sweep_all(sandbox)
    assert answer(sandbox, "plan", "--live")["drifted"] == []

    edited = sandbox.kube.get("ec2nodeclasses", "default")
    edited["spec"] |= NEW
    for changed in (node_class(**NEW), node_class(**OLD, tags={"team": "shop"}), edited):
        (tmp_path / "class.yaml").write_text(yaml.safe_dump(changed))
        preview = said(sandbox, "plan", "--live", "-f", str(tmp_path / "class.yaml"))
        assert "2 nodes with 2 pods would be replaced for drift" in preview

    sandbox.kube.apply(budget("web", maxUnavailable=0), node_class(**NEW))

    def held_roll():
        sweep_all(sandbox)
        return [roll for roll in answer(sandbox, "status")["rolls"] if roll["heldBy"]]

    [roll] = wait_for(held_roll, "a roll that is held", every=1)
    assert (roll["drifted"], roll["upToDate"], roll["beingReplaced"]) == (2, 0, 0)
    assert "default/web" in roll["heldBy"][0]["message"]
    claim = sandbox.kube.list("nodeclaims")[0]
    message = condition(claim, "Drifted")["message"]
    assert claim["status"]["imageID"] in message and "v20260801" in message
    assert roll["causes"] == [{"nodes": 2, "message": message}]
    assert said(sandbox, "status").count(" Drifted ") == 2


def test_a_value_that_matches_nothing_is_in_the_pools_status_until_it_is_mended(sandbox):
    sandbox.kube.apply(node_class(), node_pool(capacity=["Spot", "on-demand"]))
    found = wait_for_condition(sandbox, "nodepools", "default", "UnmatchedValues")
    assert '"Spot"' in found["message"] and '"spot"' in found["message"]
    assert found["message"] in said(sandbox, "status")
    wait_for_condition(sandbox, "nodepools", "default", "Ready")
    sandbox.kube.apply(node_pool(capacity=["spot", "on-demand"]))
    sweep_all(sandbox)
    assert not condition(sandbox.kube.get("nodepools", "default"), "UnmatchedValues")


def test_the_live_view_follows_a_pod_from_pending_to_its_node(sandbox):
    sandbox.kube.apply(node_class(), deployment())
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 160, 0, 0))
    os.set_blocking(screen, False)
    command = [Options().binaries / "joiner", "status", "--watch"]
    with (
        os.fdopen(screen, "rb") as reader,
        os.fdopen(terminal, "wb") as writer,
        subprocess.Popen(command, env=variables(sandbox), stdout=writer) as watch,
    ):
        drawn = bytearray()

        def shows(*parts):
            drawn.extend(reader.read() or b"")
            last = drawn.rpartition(b"\x1b[H")[2]
            return all(part.encode() in last for part in parts)

        try:
            wait_for(lambda: shows("Pending: 1 pod", "0 nodes"), "the pending pod")
            sandbox.kube.apply(node_pool())
            wait_for(lambda: shows("Pending: no pod", "c6a.large", "Ready", "26%"), "its node")
        finally:
            watch.terminate()
