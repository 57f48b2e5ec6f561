"""IAM's evaluation of policies."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from .config import ACCOUNT, REGION, Principal
from .listing import wildcard
from .wire import AwsError, Document

_checked: ContextVar[set[str]] = ContextVar("checked")


@dataclass(frozen=True)
class Need:
    """One permission that a call requires."""

    action: str
    resource: str = "*"
    resource_tags: dict[str, str] = field(default_factory=dict)
    request_tags: dict[str, str] = field(default_factory=dict)
    keys: dict[str, str] = field(default_factory=dict)
    """Further condition keys."""


def ec2_arn(kind: str, resource_id: str = "*") -> str:
    owner = "" if kind in ("image", "snapshot") else ACCOUNT
    return f"arn:aws:ec2:{REGION}:{owner}:{kind}/{resource_id}"


@contextmanager
def noting_checks() -> Iterator[set[str]]:
    """Collects what this thread's `authorize` is asked for, each as `action resource`."""
    token = _checked.set(set())
    try:
        yield _checked.get()
    finally:
        _checked.reset(token)


def authorize(caller: Principal | None, region: str, service: str, needs: Iterable[Need]) -> None:
    """Raises the service's own error for the first need that is not met. None is the admin."""
    if caller is None:
        return
    # Lambda marks a function's credentials. Here its queue's poller has the mark too.
    function = f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:{caller.name}"
    for need in needs:
        _checked.get(set()).add(f"{need.action} {need.resource}")
        marked = replace(need, keys={**need.keys, "lambda:SourceFunctionArn": function})
        if not allows(caller.policies, marked, region):
            message = (
                f"User: {caller.role_arn} is not authorized to perform: {need.action} "
                f"on resource: {need.resource}"
            )
            if service == "ec2":
                raise AwsError("UnauthorizedOperation", message, 403)
            code = "AccessDenied" if service in ("iam", "sqs") else "AccessDeniedException"
            raise AwsError(code, message, 403)


def allows(policies: list[Document], need: Need, region: str = REGION) -> bool:
    effects = {
        statement["Effect"]
        for policy in policies
        for statement in _listed(policy["Statement"])
        if _covers(statement, "Action", need.action.lower(), str.lower)
        and _covers(statement, "Resource", need.resource, str)
        and _conditions_hold(statement.get("Condition", {}), _context(need, region))
    }
    return effects == {"Allow"}


def allows_service(policy: Document, service: str, need: Need) -> bool:
    """Whether a resource's own policy lets an AWS service in."""

    def applies(principal: Any) -> bool:
        everyone = principal in ("*", {"AWS": "*"})
        return everyone or service in _listed(principal.get("Service", []))

    statements = _listed(policy.get("Statement", []))
    return allows([{"Statement": [s for s in statements if applies(s["Principal"])]}], need)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _like(value: str, pattern: str) -> bool:
    return wildcard(pattern).fullmatch(value) is not None


def _covers(statement: Document, element: str, value: str, fold: Callable[[str], str]) -> bool:
    patterns = _listed(statement.get(element, statement.get(f"Not{element}", [])))
    matched = any(_like(value, fold(pattern)) for pattern in patterns)
    return matched != (f"Not{element}" in statement)


def _context(need: Need, region: str) -> dict[str, list[str]]:
    service = need.action.partition(":")[0]
    keys = {"aws:RequestedRegion": region, "aws:SecureTransport": "true", **need.keys}
    keys["aws:PrincipalAccount"] = ACCOUNT
    if service == "ec2":
        keys["ec2:Region"] = region
    for key, value in need.resource_tags.items():
        keys[f"aws:ResourceTag/{key}"] = keys[f"{service}:ResourceTag/{key}"] = value
    for key, value in need.request_tags.items():
        keys[f"aws:RequestTag/{key}"] = value
    context = {key.lower(): [value] for key, value in keys.items()}
    return context | {"aws:tagkeys": list(need.request_tags)}


_OPERATORS: dict[str, Callable[[str, str], bool]] = {
    "StringEquals": str.__eq__,
    "StringEqualsIgnoreCase": lambda value, wanted: value.lower() == wanted.lower(),
    "StringLike": _like,
    "ArnEquals": _like,
    "ArnLike": _like,
    "Bool": lambda value, wanted: value.lower() == wanted.lower(),
}


def _conditions_hold(conditions: Document, context: dict[str, list[str]]) -> bool:
    return all(
        _holds(operator, context.get(key.lower(), []), [str(each) for each in _listed(wanted)])
        for operator, tests in conditions.items()
        for key, wanted in tests.items()
    )


def _holds(operator: str, values: list[str], wanted: list[str]) -> bool:
    if operator == "Null":
        return (wanted[0].lower() == "true") == (not values)
    quantifier, _, name = operator.rpartition(":")
    negated = "Not" in name
    compare = _OPERATORS.get(name.removesuffix("IfExists").replace("Not", ""))
    if compare is None:
        raise AwsError("MalformedPolicyDocument", f"The sandbox does not evaluate {operator}.")
    results = [any(compare(value, each) for each in wanted) != negated for value in values]
    if quantifier == "ForAllValues":
        return all(results)
    if not values:
        return name.endswith("IfExists") or (negated and not quantifier)
    return any(results)
