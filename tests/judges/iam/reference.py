"""Turns a use into IAM's requests, by the Service Authorization Reference."""

import re
from collections.abc import Iterator

from joiner_sandbox.aws.config import ACCOUNT
from joiner_sandbox.errors import SandboxError
from judges.iam.inventory import Resource
from judges.iam.simulator import Request, Simulator
from judges.iam.uses import Use

Keys = dict[str, str | tuple[str, ...]]
# The reference has only load balancers for it, though it also takes a cluster.
ANY_RESOURCE = ("arc-zonal-shift:GetManagedResource",)


def requests(
    simulator: Simulator, use: Use, caller: str, region: str, global_keys: Keys
) -> Iterator[Request]:
    """One for each resource of a type that the action has, with the keys that the two have."""
    entry = simulator.describe(use.action)

    def request(arn: str, facts: Keys, known: list[str]) -> Request:
        names = {key.partition("/")[0] for key in entry["conditionKeys"] + known}
        kept = {key: it for key, it in (facts | use.keys).items() if key.partition("/")[0] in names}
        kept |= {"aws:RequestedRegion": region, "aws:SecureTransport": "true", **global_keys}
        return Request(caller, use.action, arn, tuple(sorted(kept.items())))

    if entry["isWildcardOnly"] or use.action in ANY_RESOURCE:
        yield request("*", {}, [])
        return
    rows = entry["resourceTypes"]
    kinds = {each.kind for each in use.resources}
    missing = [row["name"] for row in rows if row["required"] and row["name"] not in kinds]
    if missing or kinds.isdisjoint(row["name"] for row in rows):
        raise SandboxError(f"the judge does not find the resources of {use.action}: {missing}")
    for row in rows:
        for each in use.resources:
            if each.kind == row["name"]:
                # EC2 lists a type's keys again for each action, and the others only once.
                known = row["conditionKeys"] or row["type"].get("conditionKeys", [])
                yield request(_arn(row["type"]["arn"], each, region), _tag_keys(use, each), known)


def _arn(form: str, resource: Resource, region: str) -> str:
    *_, last = re.findall(r"\$\{(\w+)\}", form)
    parts = {"Partition": "aws", "Region": region, "Account": ACCOUNT, last: resource.id}
    return re.sub(r"\$\{(\w+)\}", lambda found: str((parts | resource.details)[found[1]]), form)


def _tag_keys(use: Use, resource: Resource) -> Keys:
    service, asked = use.action.partition(":")[0], use.request_tags.get(resource.kind, {})
    keys: Keys = {f"aws:RequestTag/{key}": value for key, value in asked.items()}
    for prefix in ("aws", service):
        keys |= {f"{prefix}:ResourceTag/{key}": value for key, value in resource.tags.items()}
    return keys | ({"aws:TagKeys": tuple(asked)} if asked else {})
