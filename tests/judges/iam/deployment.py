"""The stack's roles and policies, from the template as AWS's SAM transform expands it."""

import json
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from joiner_sandbox.aws.config import ACCOUNT, NODE_ROLE, REGION, access_entry_arn
from joiner_sandbox.errors import SandboxError
from joiner_sandbox.template.intrinsics import Resolver, parameter_values
from judges.iam.inventory import Document
from judges.iam.tools import HERE, translator_folder

STACK = "joiner"
PSEUDO_PARAMETERS = {
    "AWS::AccountId": ACCOUNT,
    "AWS::Partition": "aws",
    "AWS::Region": REGION,
    "AWS::StackName": STACK,
    "AWS::URLSuffix": "amazonaws.com",
}
ARNS = {
    "AWS::Events::Rule": f"arn:aws:events:{REGION}:{ACCOUNT}:rule/{{}}",
    "AWS::IAM::Role": f"arn:aws:iam::{ACCOUNT}:role/{{}}",
    "AWS::Lambda::Function": f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:{{}}",
    "AWS::Logs::LogGroup": f"arn:aws:logs:{REGION}:{ACCOUNT}:log-group:{{}}:*",
    "AWS::SQS::Queue": f"arn:aws:sqs:{REGION}:{ACCOUNT}:{{}}",
}


@dataclass(frozen=True)
class Role:
    arn: str
    policies: dict[str, Document]
    """By name."""


class Deployment:
    """In it `Ref` gives a resource's name, whatever its type."""

    def __init__(self, template: Document, parameters: Mapping[str, object]) -> None:
        expanded = _transformed(template, parameters)
        values = parameter_values(expanded["Parameters"], parameters) | PSEUDO_PARAMETERS
        self._resolver = Resolver(expanded, values, self._attribute)
        self._resources = {
            key: each
            for key, each in expanded["Resources"].items()
            if "Condition" not in each or self._resolver.condition(each["Condition"])
        }
        for kind in ("AWS::IAM::Policy", "AWS::IAM::RolePolicy"):
            if self.all(kind):
                raise SandboxError(f"the judge does not read {kind}")
        self.roles = {
            _short(key, "Role"): self._role(key, each)
            for key, each in self.all("AWS::IAM::Role").items()
        }
        """By the function's name, such as `provisioner`, or `node`."""
        self.functions = {
            _short(key, "Function"): {**each, "Arn": self.arn(key)}
            for key, each in self.all("AWS::Lambda::Function").items()
        }
        for name, function in self.functions.items():
            if function["Role"] != self.roles[name].arn:
                raise SandboxError(f"{name} runs as {function['Role']}, not as its own role")
        self.queue_policies = {
            ARNS["AWS::SQS::Queue"].format(queue): each["PolicyDocument"]
            for each in self.all("AWS::SQS::QueuePolicy").values()
            for queue in each["Queues"]
        }

    def all(self, kind: str) -> dict[str, Document]:
        """The properties of each resource of this type, by logical ID."""
        found = ((key, each) for key, each in self._resources.items() if each["Type"] == kind)
        return {key: self._resolver.resolve(each.get("Properties", {})) for key, each in found}

    def arn(self, key: str) -> str:
        return ARNS[self._resources[key]["Type"]].format(self.name(key))

    def name(self, key: str) -> str:
        """Generated names are the sandbox's, so that its calls fit."""
        if given := self._resources[key].get("Properties", {}).get("LogGroupName"):
            return str(self._resolver.resolve(given))
        return NODE_ROLE if key == "NodeRole" else f"{STACK}-{key}"

    def _attribute(self, key: str, attribute: str | None) -> str:
        if attribute == "AccessEntryArn":
            entry = self._resolver.resolve(self._resources[key]["Properties"])
            return access_entry_arn(entry["ClusterName"], entry["PrincipalArn"])
        return self.arn(key) if attribute == "Arn" else self.name(key)

    def _role(self, key: str, role: Document) -> Role:
        policies = {each["PolicyName"]: each["PolicyDocument"] for each in role.get("Policies", [])}
        own = {self.name(key): each for key, each in self.all("AWS::IAM::ManagedPolicy").items()}
        attached = [name for name, each in own.items() if self.name(key) in each.get("Roles", [])]
        for name in [*role.get("ManagedPolicyArns", []), *attached]:
            if name in own:
                policies[name] = own[name]["PolicyDocument"]
            elif key != "NodeRole":
                raise SandboxError(f"the judge cannot read the policy {name} of {key}")
        return Role(self.arn(key), policies)


def _short(key: str, suffix: str) -> str:
    return key.removesuffix(suffix).lower()


def _transformed(template: Document, parameters: Mapping[str, object]) -> Any:
    # With the whole environment given, it can find no credentials and no endpoint of the user's.
    variables = {
        "PYTHONPATH": str(translator_folder()),
        "AWS_DEFAULT_REGION": REGION,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
        "AWS_ACCESS_KEY_ID": "unused",
        "AWS_SECRET_ACCESS_KEY": "unused",
    }
    done = subprocess.run(
        [sys.executable, "-SP", HERE / "transform.py"],
        input=json.dumps([template, dict(parameters)]),
        env=variables,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode != 0:
        raise SandboxError(f"the SAM transform failed: {done.stderr}")
    return json.loads(done.stdout)
