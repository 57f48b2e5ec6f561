"""One cluster's CloudFormation stack."""

import json
from dataclasses import dataclass
from typing import Any

from botocore.exceptions import ClientError, WaiterError

from joiner_deploy.errors import DeployError

CAPABILITIES = ["CAPABILITY_IAM", "CAPABILITY_AUTO_EXPAND"]
POLLING = {"Delay": 5, "MaxAttempts": 360}


@dataclass(frozen=True)
class Deployed:
    status: str
    parameters: dict[str, str]
    outputs: dict[str, str]


class Stack:
    def __init__(self, cloudformation: Any, cluster: str, name: str | None = None) -> None:
        self.cluster = cluster
        # A cluster's name may have underscores, and a stack's may not.
        self.name = name or f"joiner-{cluster.replace('_', '-')}"
        self._client = cloudformation

    def find(self) -> Deployed | None:
        try:
            [stack] = self._client.describe_stacks(StackName=self.name)["Stacks"]
        except ClientError as error:
            if "does not exist" in error.response["Error"].get("Message", ""):
                return None
            raise
        # Such a stack is only a change set that was never run.
        if stack["StackStatus"] == "REVIEW_IN_PROGRESS":
            return None
        found = Deployed(
            stack["StackStatus"],
            {each["ParameterKey"]: each["ParameterValue"] for each in stack.get("Parameters", [])},
            {each["OutputKey"]: each["OutputValue"] for each in stack.get("Outputs", [])},
        )
        if found.parameters.get("ClusterName") != self.cluster:
            raise DeployError(f"the stack {self.name} is not {self.cluster}'s; give STACK=a-name")
        return found

    def get(self) -> Deployed:
        if found := self.find():
            return found
        raise DeployError(f"there is no stack {self.name} in {self._client.meta.region_name}")

    def set_mode(self, mode: str) -> None:
        """Keeps the code and every other parameter, so it needs no build."""
        deployed = self.get()
        parameters = deployed.parameters
        # In such a state the parameters need not be what the functions have.
        if not deployed.status.endswith("_COMPLETE"):
            raise DeployError(
                f"{self.name} is {deployed.status} and takes no update; "
                "docs/guides/install.md says how to stop Joiner all the same"
            )
        if parameters["Mode"] == mode:
            return
        kept = [
            {"ParameterKey": key, "UsePreviousValue": True} for key in parameters if key != "Mode"
        ]
        self._client.update_stack(
            StackName=self.name,
            UsePreviousTemplate=True,
            Parameters=[*kept, {"ParameterKey": "Mode", "ParameterValue": mode}],
            Capabilities=CAPABILITIES,
        )
        try:
            waiter = self._client.get_waiter("stack_update_complete")
            waiter.wait(StackName=self.name, WaiterConfig=POLLING)
        except WaiterError as error:
            raise DeployError(f"the update failed; see the events of {self.name}") from error

    def repair(self, functions: Any) -> None:
        """Has the installer apply the CRDs and RBAC again. `functions` is a Lambda client."""
        self.get()
        where = {"StackName": self.name, "LogicalResourceId": "InstallerFunction"}
        installer = self._client.describe_stack_resource(**where)["StackResourceDetail"]
        reply = functions.invoke(FunctionName=installer["PhysicalResourceId"], Payload=b"{}")
        if "FunctionError" in reply:
            raise DeployError(
                f"the installer failed: {json.load(reply['Payload'])['errorMessage']}"
            )
