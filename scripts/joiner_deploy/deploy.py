"""Builds the functions, and creates or updates the stack."""

import json
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from botocore.exceptions import ClientError
from cfnlint.decode import cfn_yaml

from joiner_deploy import starter
from joiner_deploy.checks import check_cluster, parse_parameters
from joiner_deploy.errors import DeployError
from joiner_deploy.stack import CAPABILITIES, Stack

CHECKOUT = Path(__file__).resolve().parents[2]


def deploy(client: Callable[[str], Any], stack: Stack, mode: str | None, words: list[str]) -> None:
    given = parse_parameters(words, cfn_yaml.load(CHECKOUT / "template.yaml")["Parameters"])
    cluster = client("eks").describe_cluster(name=stack.cluster)["cluster"]
    before = stack.find()
    parameters = (before.parameters if before else {}) | given
    check_cluster(cluster, parameters)
    if parameters.get("SubnetIds") and not parameters.get("SecurityGroupIds"):
        given["SecurityGroupIds"] = cluster["resourcesVpcConfig"]["clusterSecurityGroupId"]
    given["ClusterName"] = stack.cluster
    # A first stack observes until its installer has looked for Karpenter. Later, the mode is left
    # out unless asked for, so that an emergency stop made during the build is not undone.
    if mode or not before:
        given["Mode"] = mode or "observe"

    # Only this parameter: a function that a condition leaves out would not be built.
    architecture = parameters.get("Architecture", "x86_64")
    _sam("build", "--parameter-overrides", f"Architecture={architecture}")
    _sam_deploy(stack.name, client("eks").meta.region_name, given, is_first=not before)

    outputs = stack.get().outputs
    _allow_spot(client("iam"))
    if not before and not mode and outputs["KarpenterFound"] == "no":
        print("The cluster has no Karpenter, so Joiner is being made active.", flush=True)
        stack.set_mode("active")
    if outputs["Warnings"] != "none":
        print(f"warning: {outputs['Warnings']}")
    print(describe_mode(stack))
    if not before and outputs["KarpenterFound"] == "no":
        _offer_starter(cluster, outputs["NodeRoleArn"])


def describe_mode(stack: Stack) -> str:
    if stack.get().parameters["Mode"] == "active":
        return f"Joiner is active in {stack.cluster}."
    return (
        f"Joiner only observes {stack.cluster}. Read docs/guides/karpenter.md before it takes "
        f"over from Karpenter, or before Karpenter takes over from it.\n"
        f"To make it act: make mode CLUSTER={stack.cluster} MODE=active"
    )


def _sam(*arguments: str) -> None:
    if subprocess.run(["sam", *arguments], cwd=CHECKOUT, check=False).returncode:
        raise DeployError(f"sam {arguments[0]} failed")


def _sam_deploy(name: str, region: str, parameters: dict[str, str], is_first: bool) -> None:
    """Parameters that are left out keep their values."""
    # In a file, so that no value needs quoting.
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        json.dump(parameters, file)
        file.flush()
        _sam(
            "deploy",
            *("--stack-name", name, "--region", region, "--resolve-s3", "--s3-prefix", name),
            *("--capabilities", *CAPABILITIES),
            *("--parameter-overrides", f"file://{file.name}"),
            *("--no-confirm-changeset", "--no-fail-on-empty-changeset"),
            # A stack whose creation was rolled back cannot be updated.
            *(("--on-failure", "DELETE") if is_first else ()),
        )


def _allow_spot(iam: Any) -> None:
    """An account needs this role once, before its first spot instance."""
    try:
        iam.create_service_linked_role(AWSServiceName="spot.amazonaws.com")
    except ClientError as error:
        if "has been taken" not in error.response["Error"].get("Message", ""):
            print(f"warning: spot instances need the role AWSServiceRoleForEC2Spot: {error}")


def _offer_starter(cluster: dict[str, Any], role_arn: str) -> None:
    path = Path(f"nodepool-{cluster['name']}.yaml")
    if path.exists():
        print(f"{path} is left as it was. Its role should now be that of {role_arn}")
        return
    path.write_text(starter.manifest(cluster, role_arn))
    print(f"Look over the subnets in {path}, then: kubectl apply -f {path}")
