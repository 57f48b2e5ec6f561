"""Runs the installer as CloudFormation would: at the start, and when its properties change."""

from typing import Any

from joiner_sandbox.errors import SandboxError
from joiner_sandbox.functions import custom_resource
from joiner_sandbox.functions.host import LambdaHost
from joiner_sandbox.template.stack import CustomResource, Stack


class Installation:
    def __init__(self, host: LambdaHost) -> None:
        self.host = host
        self.physical_id: str | None = None
        self.data: dict[str, str] = {}
        """What the installer last reported."""
        self.is_inactive = False
        """Lambda then refuses the next invocation, as it does after weeks of idleness."""
        self._properties: dict[str, Any] | None = None

    def forget(self) -> None:
        self.host.undeploy()
        self.physical_id, self._properties = None, None

    def converge(self, resource: CustomResource, reaches_aws: bool = True) -> None:
        if resource.properties == self._properties:
            return
        if self.is_inactive or not reaches_aws:
            raise SandboxError("CloudFormation did not receive a response from the installer")
        answer = self.request("Update" if self.physical_id else "Create", resource)
        if answer["Status"] != "SUCCESS":
            raise SandboxError(f"the installer failed: {answer['Reason']}")
        self._properties = resource.properties
        self.physical_id, self.data = answer["PhysicalResourceId"], answer["Data"]

    def request(self, kind: str, resource: CustomResource, outages: int = 0) -> dict[str, Any]:
        """Sends one request, and returns its answer."""
        self.host.deploy(Stack({resource.function.name: resource.function}, {}, [], [], [], []))
        physical_id = None if kind == "Create" else self.physical_id
        return custom_resource.call(self.host, resource, kind, physical_id, outages)
