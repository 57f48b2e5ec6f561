"""A release's folder, and a user who has nothing else."""

import os
import shutil
import subprocess
from pathlib import Path

import make_dist
from joiner_sandbox.aws.config import ADMIN_ROLE_ARN, NODE_ROLE, WINDOWS_NODE_ROLE
from joiner_sandbox.sandbox import Options

STACK = "joiner-sandbox"


def make_release(folder):
    """A copy of `$JOINER_RELEASE`, or else the debug build laid out as `make dist` does."""
    release = folder / "release"
    if given := os.environ.get("JOINER_RELEASE"):
        return Path(shutil.copytree(given, release, symlinks=True))
    for name in ("joiner", "joiner-bootstrap"):
        subprocess.run(["strip", "-o", folder / name, Options().binaries / name], check=True)
    functions = {make_dist.HOST: folder / "joiner-bootstrap"}
    make_dist.assemble(release, folder / "joiner", functions, level=1)
    return release


def environment(sandbox):
    path = f"{sandbox.directory}/sandbox-state/bin:/usr/bin:/bin"
    own = {"KUBECONFIG": str(sandbox.kube.access.kubeconfig), "HOME": str(sandbox.directory)}
    return sandbox.aws_variables() | own | {"PATH": path, "SAM_CLI_TELEMETRY": "0"}


class User:
    def __init__(self, sandbox, release, folder):
        self.sandbox, self.release, self.folder = sandbox, release, folder

    def start(self, *arguments, **variables):
        return subprocess.Popen(
            [self.release / "joiner", *arguments],
            env=environment(self.sandbox) | variables,
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, *arguments, code=0, **variables):
        """Returns all that it printed."""
        with self.start(*arguments, **variables) as process:
            printed, _ = process.communicate(timeout=900)
        assert process.returncode == code, printed
        return printed

    def install(self, *arguments, code=0):
        architecture = ("--parameter", f"Architecture={make_dist.HOST}")
        return self.run("install", "--cluster", "sandbox", *architecture, *arguments, code=code)


def stack_of(sandbox):
    """Its status, parameters and outputs, in one dictionary. Empty without a stack."""
    for stack in sandbox.client("cloudformation").describe_stacks()["Stacks"]:
        values = {each["ParameterKey"]: each["ParameterValue"] for each in stack["Parameters"]}
        values |= {each["OutputKey"]: each["OutputValue"] for each in stack["Outputs"]}
        return values | {"Status": stack["StackStatus"], "Tags": stack["Tags"]}
    return {}


def left_behind(sandbox):
    """What the account and the cluster have that a new sandbox has not."""
    ec2, iam, client = sandbox.client("ec2"), sandbox.client("iam"), sandbox.client
    found = [
        *(each["StackName"] for each in client("cloudformation").describe_stacks()["Stacks"]),
        *(each["Name"] for each in client("s3").list_buckets()["Buckets"]),
        *client("sqs").list_queues().get("QueueUrls", []),
        *(each["Name"] for each in client("events").list_rules()["Rules"]),
        *(each["logGroupName"] for each in client("logs").describe_log_groups()["logGroups"]),
        *client("eks").list_access_entries(clusterName="sandbox")["accessEntries"],
        *(each["RoleName"] for each in iam.list_roles()["Roles"]),
        *(each["InstanceProfileName"] for each in iam.list_instance_profiles()["InstanceProfiles"]),
        *(
            each["LaunchTemplateName"]
            for each in ec2.describe_launch_templates()["LaunchTemplates"]
        ),
        *(each.id for each in sandbox.aws.instances() if each.alive),
    ]
    kinds = (
        "crds,namespaces,nodes,clusterroles,clusterrolebindings,flowschemas,"
        "validatingadmissionpolicies,validatingadmissionpolicybindings"
    )
    names = sandbox.kube.kubectl("get", kinds, "-o", "name").split()
    found += [it for it in names if "joiner" in it or it.startswith(("node/", "customresource"))]
    # Spot's role is the whole account's, and others may have come to rely on it.
    kept = (NODE_ROLE, WINDOWS_NODE_ROLE, ADMIN_ROLE_ARN)
    return [each for each in found if each not in kept and not each.startswith("AWSServiceRoleFor")]
