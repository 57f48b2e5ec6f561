"""What a run leaves for the judge, in a form that a file can hold."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from joiner_sandbox.aws.client import Call
from judges.iam.inventory import Resource


@dataclass(frozen=True)
class Attempt:
    """A forbidden call, as the sandbox logged it."""

    what: str
    refused_on: str
    """A glob for the `action resource` that must be among those refused."""
    call: Call


@dataclass(frozen=True)
class Recording:
    calls: list[Call]
    attempts: list[Attempt]
    resources: list[Resource]

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, path: Path) -> Self:
        saved = json.loads(path.read_text())
        return cls(
            [Call(**each) for each in saved["calls"]],
            [Attempt(**each | {"call": Call(**each["call"])}) for each in saved["attempts"]],
            [Resource(**each) for each in saved["resources"]],
        )
