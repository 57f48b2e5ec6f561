"""What a deployment of the template would hold."""

from dataclasses import dataclass, field
from typing import Any

from joiner_sandbox.aws.config import Entry


@dataclass(frozen=True)
class Function:
    name: str
    """The binary's name without `joiner-`."""
    arn: str
    binary: str
    memory_mib: int
    timeout: float
    environment: dict[str, str]
    role_arn: str
    policies: list[dict[str, Any]]
    reserved_concurrency: int | None
    allows_recursion: bool
    async_retries: int
    max_event_age: float
    handler: str = "bootstrap"
    code_uri: str = "."
    architecture: str = "x86_64"
    subnet_ids: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Queue:
    name: str
    arn: str
    url: str
    attributes: dict[str, str]
    """As `CreateQueue` takes them."""
    dead_letter_arn: str | None


@dataclass(frozen=True)
class QueueMapping:
    function: str
    queue: Queue
    batch_size: int
    batch_window: float
    max_concurrency: int | None
    reports_item_failures: bool


@dataclass(frozen=True)
class Schedule:
    function: str
    rule_arn: str
    period: float


@dataclass(frozen=True)
class Rule:
    """An EventBridge rule on the default bus that feeds queues."""

    name: str
    pattern: dict[str, Any]
    target_arns: list[str]


@dataclass(frozen=True)
class Resource:
    type: str
    name: str
    properties: dict[str, Any]
    deletion_policy: str


@dataclass(frozen=True)
class CustomResource:
    logical_id: str
    function: Function
    properties: dict[str, Any]


@dataclass(frozen=True)
class Stack:
    functions: dict[str, Function]
    queues: dict[str, Queue]
    """By ARN."""
    mappings: list[QueueMapping]
    schedules: list[Schedule]
    rules: list[Rule]
    access_entries: list[Entry]
    custom_resources: list[CustomResource] = field(default_factory=list)
    """Their functions are not among `functions`."""
    resources: dict[str, Resource] = field(default_factory=dict)
    """All of them, by logical ID."""
