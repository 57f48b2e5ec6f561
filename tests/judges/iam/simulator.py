"""The policy simulator and its copy of the Service Authorization Reference, in Node.js."""

import json
import subprocess
from dataclasses import dataclass
from typing import Any

from joiner_sandbox.aws.config import ACCOUNT
from joiner_sandbox.errors import SandboxError
from judges.iam.deployment import Deployment
from judges.iam.inventory import Document
from judges.iam.tools import HERE, simulator_folder

Context = tuple[tuple[str, str | tuple[str, ...]], ...]


@dataclass(frozen=True)
class Request:
    """One question to IAM. A call may ask many."""

    caller: str
    """A function's name, or a service's, such as `events.amazonaws.com`."""
    action: str
    resource: str
    context: Context

    def __str__(self) -> str:
        return f"{self.action} {self.resource}"


@dataclass(frozen=True, order=True)
class Right:
    """One action on one resource pattern, in one statement."""

    role: str
    action: str
    resource: str
    policy: str
    statement: int
    """Counts from 1."""


@dataclass(frozen=True)
class Verdict:
    allowed: bool
    used: frozenset[Right]


class Simulator:
    def __init__(self) -> None:
        command = ["node", str(HERE / "simulate.mjs"), str(simulator_folder())]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
        self._answers: dict[str, Any] = {}

    def close(self) -> None:
        self._process.communicate()

    def describe(self, action: str) -> Document:
        """The reference's entry."""
        return self._ask(action, {"action": action})

    def decide(self, deployment: Deployment, request: Request) -> Verdict:
        role = deployment.roles.get(request.caller)
        policies = role.policies if role else {}
        session = role and role.arn.replace(":iam:", ":sts:").replace(":role/", ":assumed-role/")
        simulation = {
            "request": {
                "principal": f"{session}/{request.caller}" if role else request.caller,
                "action": request.action,
                "resource": {"resource": request.resource, "accountId": ACCOUNT},
                "contextVariables": dict(request.context),
            },
            "identityPolicies": [{"name": k, "policy": v} for k, v in policies.items()],
            "serviceControlPolicies": [],
            "resourceControlPolicies": [],
        }
        if policy := deployment.queue_policies.get(request.resource):
            simulation["resourcePolicy"] = policy
        answer = self._ask(request, {"simulation": simulation})
        if answer["ignoredKeys"]:
            raise SandboxError(f"{request} does not have the keys {answer['ignoredKeys']}")
        allowed = answer["result"] == "Allowed"
        used = (
            Right(request.caller, action, resource, each["policy"], each["index"])
            for each in answer["allowedBy"]
            for action in each["actions"]
            for resource in each["resources"]
        )
        return Verdict(allowed, frozenset(used if allowed else ()))

    def _ask(self, subject: object, question: Document) -> Document:
        assert self._process.stdin and self._process.stdout
        if (line := json.dumps(question)) not in self._answers:
            print(line, file=self._process.stdin, flush=True)
            self._answers[line] = json.loads(self._process.stdout.readline())
        answer: Document = self._answers[line]
        if "error" in answer:
            raise SandboxError(f"the simulator cannot judge {subject}: {answer['error']}")
        return answer
