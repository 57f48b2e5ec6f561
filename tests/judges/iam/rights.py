"""The rights that the roles hold, and the page's reasons for those that no call uses."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from joiner_sandbox.sandbox import CHECKOUT
from judges.iam.deployment import Deployment
from judges.iam.simulator import Right

PAGE = CHECKOUT / "docs/internals/lambda-and-iam.md"
HEADING = "### Rights that no call uses"


@dataclass(frozen=True)
class Reason:
    """A row of the page's table. A cell without code stands for all roles, or all resources."""

    roles: tuple[str, ...]
    actions: tuple[str, ...]
    resources: tuple[str, ...]
    """Each is a part of the resource's pattern, or of the policy's name."""

    def covers(self, right: Right) -> bool:
        place = f"{right.resource} {right.policy}"
        return (
            (not self.roles or right.role in self.roles)
            and any(fnmatchcase(right.action, each) for each in self.actions)
            and (not self.resources or any(each in place for each in self.resources))
        )


def reasons() -> list[Reason]:
    section = PAGE.read_text().partition(HEADING)[2].partition("\n#")[0]
    rows = [line.split("|")[1:4] for line in section.splitlines() if line.startswith("|")]
    return [Reason(*(tuple(re.findall(r"`(.+?)`", cell)) for cell in row)) for row in rows[2:]]


def granted(deployment: Deployment) -> Iterator[Right]:
    for name, role in deployment.roles.items():
        for policy, document in role.policies.items():
            for number, statement in enumerate(document["Statement"], 1):
                if statement["Effect"] == "Allow":
                    for action in as_list(statement["Action"]):
                        for resource in as_list(statement["Resource"]):
                            yield Right(name, action, resource, policy, number)


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
