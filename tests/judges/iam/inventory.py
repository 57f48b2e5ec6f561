"""The account's resources, as its administrator reads them through AWS's own API."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from joiner_sandbox.aws.client import Call
from joiner_sandbox.errors import SandboxError
from joiner_sandbox.sandbox import Sandbox

Document = dict[str, Any]
_CREATE_PROFILE, _DELETE_PROFILE = "iam:CreateInstanceProfile", "iam:DeleteInstanceProfile"


@dataclass(frozen=True)
class Resource:
    kind: str
    """Its type in the Service Authorization Reference."""
    id: str
    """The last part of its ARN."""
    alias: str = ""
    """What else a call may name it by."""
    tags: dict[str, str] = field(default_factory=dict)
    details: Document = field(default_factory=dict)


class Inventory:
    """Keeps each resource as it was first seen, so a tag that Joiner adds later grants nothing."""

    def __init__(self, resources: list[Resource] | None = None) -> None:
        self.resources = resources or []

    def read(self, sandbox: Sandbox) -> None:
        known = {(each.kind, each.id) for each in self.resources}
        found = (*_in_ec2(sandbox.client("ec2")), *_in_iam(sandbox.client("iam")))
        self.resources += [each for each in found if (each.kind, each.id) not in known]

    def note_profile_changes(self, calls: list[Call]) -> None:
        """Two invocations may remove one profile, so it matters when each existed."""
        for call in calls:
            if call.action in (_CREATE_PROFILE, _DELETE_PROFILE) and call.outcome == "ok":
                profile = self.find("instance-profile", call.parameters["InstanceProfileName"])
                profile.details.setdefault(call.action, []).append(call.number)

    def profile_for(self, call: Call) -> Resource | None:
        """The one that the call names, if it existed then."""
        profile = self.find("instance-profile", call.parameters["InstanceProfileName"])
        made, deleted = (profile.details.get(it, []) for it in (_CREATE_PROFILE, _DELETE_PROFILE))
        # One that no call made was there from the start.
        count = sum(at < call.number for at in made or [0]) - sum(
            at < call.number for at in deleted
        )
        return profile if count else None

    def find(self, kind: str, name: str) -> Resource:
        for each in self.resources:
            if each.kind == kind and name in (each.id, each.alias):
                return each
        raise SandboxError(f"the run never saw the {kind} {name}")


def tags_of(listed: list[Document]) -> dict[str, str]:
    return {tag["Key"]: tag.get("Value", "") for tag in listed}


def _in_ec2(ec2: Any) -> Iterator[Resource]:
    for reservation in ec2.describe_instances()["Reservations"]:
        for each in reservation["Instances"]:
            yield Resource("instance", each["InstanceId"], tags=tags_of(each.get("Tags", [])))
    for each in ec2.describe_placement_groups()["PlacementGroups"]:
        yield Resource("placement-group", each["GroupName"], each["GroupId"])
    for each in ec2.describe_launch_templates()["LaunchTemplates"]:
        template_id, tags = each["LaunchTemplateId"], tags_of(each.get("Tags", []))
        versions = ec2.describe_launch_template_versions(LaunchTemplateId=template_id)
        data = versions["LaunchTemplateVersions"][-1]["LaunchTemplateData"]
        yield Resource("launch-template", template_id, each["LaunchTemplateName"], tags, data)


def _in_iam(iam: Any) -> Iterator[Resource]:
    for each in iam.list_roles()["Roles"]:
        yield Resource("role", each["Path"][1:] + each["RoleName"], each["RoleName"])
    for listed in iam.list_instance_profiles()["InstanceProfiles"]:
        name = listed["InstanceProfileName"]
        each = iam.get_instance_profile(InstanceProfileName=name)["InstanceProfile"]
        roles = {"Roles": [role["RoleName"] for role in each["Roles"]]}
        tags = tags_of(each.get("Tags", []))
        yield Resource("instance-profile", each["Path"][1:] + name, name, tags, roles)
