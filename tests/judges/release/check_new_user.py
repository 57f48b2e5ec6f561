"""What a user does with the release's folder alone: its README, an upgrade, and the SAM CLI."""

import os
import pty
import re
import subprocess
import time
from pathlib import Path

import pytest
from manifests import deployment, node_class, node_pool
from observe import name_of, pods, wait_until_running
from release import STACK, User, environment, left_behind, stack_of

import make_dist
from joiner_sandbox.waiting import holds, wait_for

CAPABILITIES = ["CAPABILITY_IAM", "CAPABILITY_AUTO_EXPAND"]


def typed(sandbox, folder, command):
    """At a terminal, where every question is answered with yes."""
    terminal, keyboard = pty.openpty()
    os.write(terminal, b"y\n")
    variables = environment(sandbox) | {"CLUSTER": "sandbox"}
    variables["PATH"] += f":{folder}"
    started = time.monotonic()
    done = subprocess.run(
        ["sh", "-c", command],
        cwd=folder,
        env=variables,
        stdin=keyboard,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    os.close(terminal)
    os.close(keyboard)
    print(f"\n$ {command}    # {time.monotonic() - started:.1f} s\n{done.stdout}", end="")
    assert done.returncode == 0
    return done.stdout


def test_every_command_of_the_readme_works_in_order_and_nothing_is_left(empty, release):
    blocks = re.findall(r"```sh\n(.*?)```", (release / "README.md").read_text(), re.DOTALL)
    for command in "".join(blocks).splitlines():
        printed = typed(empty, release, command)
        if command.startswith("kubectl apply"):
            empty.kube.apply(deployment(replicas=2))
            wait_until_running(empty, 2)
            assert "default" in typed(empty, release, "kubectl joiner status")
        if command.endswith("verify"):
            assert "Joiner works in sandbox." in printed
    assert left_behind(empty) == []


def deploy_earlier(sandbox, earlier, scratch):
    """As its `sam deploy` did: an archive for each function, and a stack that makes a node role."""
    s3, template = sandbox.client("s3"), (earlier / "template.yaml").read_text()
    s3.create_bucket(Bucket="sam")
    for binary in re.findall(r"Binary: (\S+)", template):
        make_dist.write_archive(scratch / "code.zip", earlier / binary, 1)
        s3.put_object(Bucket="sam", Key=binary, Body=(scratch / "code.zip").read_bytes())
        template = template.replace("CodeUri: .\n", f"CodeUri: s3://sam/{binary}\n", 1)
    s3.put_object(Bucket="sam", Key="template", Body=template.encode())
    values = {"ClusterName": "sandbox", "Mode": "active", "LogLevel": "debug"}
    sandbox.client("cloudformation").create_stack(
        StackName=STACK,
        TemplateURL="https://sam.s3.amazonaws.com/template",
        Parameters=[{"ParameterKey": k, "ParameterValue": v} for k, v in values.items()],
        Capabilities=CAPABILITIES,
    )
    wait_for(lambda: stack_of(sandbox)["Status"] == "CREATE_COMPLETE", "the stack", timeout=180)


@pytest.mark.skipif(not os.environ.get("FROM"), reason="FROM names no earlier release")
def test_an_upgrade_replaces_no_node_and_no_pod(empty, release, tmp_path):
    deploy_earlier(empty, Path(os.environ["FROM"]), tmp_path)
    role = stack_of(empty)["NodeRoleArn"]
    # Drift may replace every node at once, so any that the upgrade causes would show.
    eager = {"consolidateAfter": "Never", "budgets": [{"nodes": "100%"}]}
    pool = node_pool(types=["c6a.xlarge"], capacity=["spot", "on-demand"], disruption=eager)
    empty.kube.apply(
        node_class(role=role.rpartition("/")[2]), pool, deployment(replicas=6, cpu="1500m")
    )
    wait_for(lambda: len(pods(empty)) == 6, "the pods", timeout=240)

    def running():
        instances = {each.id for each in empty.aws.instances() if each.alive}
        return instances, {(name_of(pod), pod["spec"]["nodeName"]) for pod in pods(empty)}

    empty.functions.sweep("disruption")
    before = running()
    assert len(before[0]) == 3
    printed = typed(empty, release, "./joiner install --cluster sandbox")
    assert "Replace" not in printed and "Joiner is active" in printed
    assert (stack_of(empty)["LogLevel"], stack_of(empty)["NodeRoleArn"]) == ("debug", role)
    for claim in empty.kube.list("nodeclaims"):
        empty.backdate(name_of(claim), 600)
    for function in ("housekeeping", "lifecycle", "disruption") * 2:
        assert empty.functions.sweep(function).error is None
    holds(lambda: running() == before, "the same nodes and pods", 70)
    assert "Drifted" not in str(
        [it["status"]["conditions"] for it in empty.kube.list("nodeclaims")]
    )

    typed(empty, release, "./joiner verify && ./joiner doctor")
    assert running() == before
    typed(empty, release, "./joiner uninstall --delete-nodes --force")
    assert left_behind(empty) == ["sam"]


def test_the_sam_cli_deploys_the_folder_with_no_build(empty, release, sam):
    empty.client("s3").create_bucket(Bucket="sam")
    typed(
        empty,
        release,
        f"{sam} deploy --stack-name {STACK} --s3-bucket sam --no-confirm-changeset "
        f"--capabilities {' '.join(CAPABILITIES)} --parameter-overrides ClusterName=sandbox "
        "Mode=active --no-progressbar >/dev/null",
    )
    user = User(empty, release, release)
    user.run("verify", "--yes")
    user.run("uninstall", "--yes")
    assert left_behind(empty) == ["sam"]
