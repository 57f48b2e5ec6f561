"""What the AWS process is started with, and the names that it always uses."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

ACCOUNT = "123456789012"
REGION = "us-east-1"
ZONE_IDS = {
    "us-east-1a": "use1-az6",
    "us-east-1b": "use1-az1",
    "us-east-1c": "use1-az2",
    "us-east-1d": "use1-az4",
}
# Those that an account has unless its `Config` says otherwise.
ZONES = tuple(ZONE_IDS)[:3]

# The role has an instance profile of the same name.
NODE_ROLE = "sandbox-node"
NODE_ROLE_ARN = f"arn:aws:iam::{ACCOUNT}:role/{NODE_ROLE}"
WINDOWS_NODE_ROLE = "sandbox-windows-node"
WINDOWS_NODE_ROLE_ARN = f"arn:aws:iam::{ACCOUNT}:role/{WINDOWS_NODE_ROLE}"
DISCOVERY_TAG = "karpenter.sh/discovery"

# These credentials may do anything, and never meet a rate limit, a fault or a stale read.
ADMIN_ACCESS_KEY = "sandbox-admin"
ADMIN_SECRET_KEY = "sandbox-admin-secret"
ADMIN_NAME = "admin"
ADMIN_ROLE_ARN = f"arn:aws:iam::{ACCOUNT}:role/sandbox-admin"


@dataclass(frozen=True)
class Principal:
    """A caller whose every request is checked against its policies."""

    name: str
    """How the call log and faults name it, such as `provisioner`."""
    access_key: str
    secret_key: str
    role_arn: str
    policies: list[dict[str, Any]] = field(default_factory=list)
    """IAM policy documents, with CloudFormation's intrinsic functions resolved."""


@dataclass
class Entry:
    """An access entry."""

    role_arn: str
    type: str
    groups: list[str]
    policies: list[str] = field(default_factory=list)
    """The ARNs of its access policies."""


def access_entry_arn(cluster: str, role_arn: str) -> str:
    entry = f"{cluster}/role/{ACCOUNT}/{role_arn.rpartition('/')[2]}/0"
    return f"arn:aws:eks:{REGION}:{ACCOUNT}:access-entry/{entry}"


@dataclass(frozen=True)
class Config:
    port: int
    cluster_endpoint: str
    cluster_ca: str
    """The PEM text of the cluster's certificate authority."""
    cluster_name: str = "sandbox"
    cluster_version: str = "1.34"
    service_cidr: str = "10.100.0.0/16"
    zones: Sequence[str] = ZONES
    prices_csv: str | None = None
    """Path of a file with the columns instance_type, zone, capacity_type and usd_per_hour."""
    principals: list[Principal] = field(default_factory=list)
    access_entries: list[Entry] = field(default_factory=list)
    deployment_address: str | None = None
    """Where CloudFormation and Lambda answer."""

    @property
    def endpoint(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=2))

    @classmethod
    def load(cls, path: Path) -> Config:
        fields = json.loads(path.read_text())
        fields["principals"] = [Principal(**each) for each in fields.get("principals", [])]
        fields["access_entries"] = [Entry(**each) for each in fields.get("access_entries", [])]
        return cls(**fields)
