"""The actions that a call takes, and the resources that it names or makes.

It shares no code with the sandbox's own reading of a call.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from joiner_sandbox.aws.client import Call
from joiner_sandbox.aws.config import ACCOUNT
from judges.iam.inventory import Document, Inventory, Resource, tags_of

NEW = "new"
"""The ID of what a call makes."""


@dataclass(frozen=True)
class Use:
    action: str
    resources: list[Resource]
    """The reference says which of them the action is checked against."""
    request_tags: dict[str, dict[str, str]] = field(default_factory=dict)
    """By the kind of resource that gets them."""
    keys: dict[str, str] = field(default_factory=dict)


def uses(call: Call, inventory: Inventory) -> Iterator[Use]:
    action, given = call.action.removesuffix(" (dry run)"), call.parameters
    service = action.partition(":")[0]
    if action == "ec2:CreateFleet":
        yield from _fleet(given, inventory)
    elif action == "ec2:RunInstances":
        is_spot = given.get("InstanceMarketOptions", {}).get("MarketType") == "spot"
        yield from _launch(given["LaunchTemplate"], given, is_spot, inventory)
    elif action == "ec2:CreateLaunchTemplate":
        yield from _creating(Use(action, [Resource("launch-template", NEW)], _tags_by_kind(given)))
    elif service == "ec2":
        named = list(_named_in_ec2(given, inventory))
        yield Use(action, named, {each.kind: tags_of(given.get("Tags", [])) for each in named})
    elif service == "iam":
        yield from _iam(call, inventory)
    elif service == "eks":
        yield _eks(action, given)
    elif service == "sqs":
        # A batch needs the right of the single call.
        queue = Resource("queue", given["QueueUrl"].rpartition("/")[2])
        yield Use(action.removesuffix("Batch"), [queue])
    elif service == "logs":
        group = {"LogGroupName": given["logGroupName"]}
        yield Use(action, [Resource("log-stream", given["logStreamName"], details=group)])
    elif service == "ssm":
        owner = {"Account": ""} if given["Name"].startswith("/aws/service/") else {}
        yield Use(action, [Resource("parameter", given["Name"].lstrip("/"), details=owner)])
    elif service == "savingsplans":
        yield Use(action, [Resource("savingsplan", given.get("savingsPlanId", "*"))])
    elif service == "arc-zonal-shift":
        yield Use(action, [], keys={f"{service}:ResourceIdentifier": given["resourceIdentifier"]})
    else:
        yield Use(action, [])


def _named_in_ec2(given: Document, inventory: Inventory) -> Iterator[Resource]:
    for each in given.get("InstanceIds", []) + given.get("Resources", []):
        yield inventory.find("instance", each)
    if name := given.get("LaunchTemplateId") or given.get("LaunchTemplateName"):
        yield inventory.find("launch-template", name)
    if interface := given.get("NetworkInterfaceId"):
        yield Resource("network-interface", interface)


def _fleet(given: Document, inventory: Inventory) -> Iterator[Use]:
    """An instant fleet runs its instances as the caller, from any of its overrides."""
    is_spot = given["TargetCapacitySpecification"]["DefaultTargetCapacityType"] == "spot"
    for config in given["LaunchTemplateConfigs"]:
        for override in config["Overrides"]:
            asked = {**override, "TagSpecifications": given.get("TagSpecifications", [])}
            run, *rest = _launch(config["LaunchTemplateSpecification"], asked, is_spot, inventory)
            resources = [Resource("fleet", NEW), *run.resources]
            yield from _creating(Use("ec2:CreateFleet", resources, _tags_by_kind(given)))
            yield from (run, *rest)


def _launch(
    reference: Document, asked: Document, is_spot: bool, inventory: Inventory
) -> Iterator[Use]:
    name = reference.get("LaunchTemplateId") or reference["LaunchTemplateName"]
    template = inventory.find("launch-template", name)
    settings = template.details | asked
    made = ["instance", "volume", "network-interface", *["spot-instances-request"] * is_spot]
    resources = [template, *(Resource(kind, NEW) for kind in made)]
    resources += _launched_with(settings, inventory)
    inherited, own = _tags_by_kind(template.details), _tags_by_kind(asked)
    tags = {kind: inherited.get(kind, {}) | own.get(kind, {}) for kind in made}
    yield from _creating(Use("ec2:RunInstances", resources, tags))
    if profile := settings.get("IamInstanceProfile"):
        for role in inventory.find("instance-profile", profile["Name"]).details["Roles"]:
            yield _passing(role, inventory)


def _launched_with(settings: Document, inventory: Inventory) -> Iterator[Resource]:
    yield Resource("image", settings["ImageId"])
    for holder in (settings, *settings.get("NetworkInterfaces", [])):
        if "SubnetId" in holder:
            yield Resource("subnet", holder["SubnetId"])
        for group in holder.get("SecurityGroupIds", []) + holder.get("Groups", []):
            yield Resource("security-group", group)
    for mapping in settings.get("BlockDeviceMappings", []):
        if snapshot := mapping.get("Ebs", {}).get("SnapshotId"):
            yield Resource("snapshot", snapshot)
    placement = settings.get("Placement", {})
    if group := placement.get("GroupId") or placement.get("GroupName"):
        yield inventory.find("placement-group", group)
    wish = settings.get("CapacityReservationSpecification", {})
    if target := wish.get("CapacityReservationTarget"):
        yield Resource("capacity-reservation", target["CapacityReservationId"])


def _creating(use: Use) -> Iterator[Use]:
    """Tags on a new resource also take the right to tag it."""
    yield use
    keys = {"ec2:CreateAction": use.action.partition(":")[2]}
    for each in use.resources:
        if each.id == NEW and use.request_tags.get(each.kind):
            yield Use("ec2:CreateTags", [each], use.request_tags, keys)


def _tags_by_kind(given: Document) -> dict[str, dict[str, str]]:
    listed = given.get("TagSpecifications", [])
    return {each["ResourceType"]: tags_of(each["Tags"]) for each in listed}


def _passing(role: str, inventory: Inventory) -> Use:
    keys = {"iam:PassedToService": "ec2.amazonaws.com"}
    return Use("iam:PassRole", [inventory.find("role", role)], keys=keys)


def _iam(call: Call, inventory: Inventory) -> Iterator[Use]:
    given, kind = call.parameters, "instance-profile"
    name, tags = given.get("InstanceProfileName"), tags_of(given.get("Tags", []))
    if name is None:
        yield Use(call.action, [])
    elif call.action == "iam:CreateInstanceProfile":
        use = Use(call.action, [Resource(kind, given.get("Path", "/")[1:] + name)], {kind: tags})
        yield use
        if tags:
            yield replace(use, action="iam:TagInstanceProfile")
    else:
        # What does not exist has no path and no tags.
        yield Use(call.action, [inventory.profile_for(call) or Resource(kind, name)], {kind: tags})
    if call.action == "iam:AddRoleToInstanceProfile":
        yield _passing(given["RoleName"], inventory)


def _eks(action: str, given: Document) -> Use:
    resources, keys = [Resource("cluster", given["name"])], {}
    if role := given.get("principalArn"):
        parts = {"ClusterName": given["name"], "IamIdentityType": "role"}
        parts |= {"IamIdentityAccountID": ACCOUNT, "IamIdentityName": role.rpartition("/")[2]}
        resources.append(Resource("access-entry", "0", details=parts))
        keys = {"eks:principalArn": role, "eks:accessEntryType": given.get("type", "STANDARD")}
    return Use(action, resources, keys=keys)
