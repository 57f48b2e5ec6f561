"""The cluster's access entries."""

from __future__ import annotations

from collections.abc import Iterator

from .backends import Moto
from .config import ACCOUNT, REGION, Entry, access_entry_arn
from .policy import Need
from .wire import AwsError, Document, Request

_TYPES = ("STANDARD", "EC2", "EC2_LINUX", "EC2_WINDOWS", "FARGATE_LINUX", "HYBRID_LINUX")


class AccessEntries:
    def __init__(self, moto: Moto, entries: list[Entry]) -> None:
        self._moto = moto
        self.by_role = {entry.role_arn: entry for entry in entries}

    def create(self, given: Document) -> Document:
        role, kind = given["principalArn"], given.get("type", "STANDARD")
        if kind not in _TYPES:
            raise AwsError("InvalidParameterException", f"The type {kind} is not valid.")
        if all(each.arn != role for each in self._moto.iam.roles.values()):
            raise AwsError("InvalidParameterException", "The principalArn is invalid.")
        if role in self.by_role:
            raise AwsError("ResourceInUseException", "The access entry is already in use.", 409)
        self.by_role[role] = Entry(role, kind, given.get("kubernetesGroups", []))
        return self.describe(given)

    def describe(self, given: Document) -> Document:
        entry = self._entry(given)
        fields = {"type": entry.type, "kubernetesGroups": entry.groups}
        return {"accessEntry": {"principalArn": entry.role_arn, **fields}}

    def delete(self, given: Document) -> Document:
        del self.by_role[self._entry(given).role_arn]
        return {}

    def roles(self) -> Document:
        return {"accessEntries": sorted(self.by_role)}

    def associate(self, given: Document) -> Document:
        if given.get("accessScope", {}).get("type") != "cluster":
            raise AwsError("InvalidParameterException", "The sandbox has only the cluster's scope.")
        entry = self._entry(given)
        entry.policies = sorted({*entry.policies, given["policyArn"]})
        return {}

    def disassociate(self, given: Document) -> Document:
        entry = self._entry(given)
        if given["policyArn"] not in entry.policies:
            raise AwsError("ResourceNotFoundException", "The policy is not associated.", 404)
        entry.policies.remove(given["policyArn"])
        return {}

    def policies(self, given: Document) -> Document:
        associated = [{"policyArn": each} for each in self._entry(given).policies]
        return {"associatedAccessPolicies": associated}

    def _entry(self, given: Document) -> Entry:
        if (role := given["principalArn"]) not in self.by_role:
            raise AwsError("ResourceNotFoundException", "The access entry was not found.", 404)
        return self.by_role[role]


def eks_needs(request: Request) -> Iterator[Need]:
    prefix = f"arn:aws:eks:{REGION}:{ACCOUNT}"
    cluster, role = request.parameters.get("name"), request.parameters.get("principalArn", "")
    match request.operation:
        case "CreateAccessEntry":
            kind = request.parameters.get("type", "STANDARD")
            keys = {"eks:principalArn": role, "eks:accessEntryType": kind}
            yield Need(request.action, f"{prefix}:cluster/{cluster}", keys=keys)
            if kind != "STANDARD":
                yield Need("iam:PassRole", role)
        case "DescribeAccessEntry" | "AssociateAccessPolicy" | "DisassociateAccessPolicy":
            yield Need(request.action, access_entry_arn(str(cluster), role))
        case _:
            yield Need(request.action, f"{prefix}:cluster/{cluster}")
