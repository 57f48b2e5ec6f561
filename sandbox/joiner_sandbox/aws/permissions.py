"""The permissions that a call needs. Launches work out their own, per override."""

from __future__ import annotations

from collections.abc import Iterator

from moto.ec2.utils import EC2_PREFIX_TO_RESOURCE

from .access_entries import eks_needs
from .account import Account
from .config import ACCOUNT, REGION
from .launch import creation_tagging, passing_role
from .listing import tag_map, tags_by_resource
from .logs import ARN_PREFIX as LOG_GROUPS
from .policy import Need, ec2_arn
from .prometheus import workspace_arn
from .savings_plans import ARN_PREFIX as SAVINGS_PLANS
from .wire import Request


def needs(account: Account, request: Request) -> Iterator[Need]:
    action, parameters = request.action, request.parameters
    match request.service:
        case "ec2":
            yield from _ec2_needs(account, request)
        case "iam":
            yield from _iam_needs(account, request)
        case "sqs":
            name = parameters.get("QueueName") or parameters.get("QueueUrl", "").rpartition("/")[2]
            yield Need(action.removesuffix("Batch"), f"arn:aws:sqs:{REGION}:{ACCOUNT}:{name}")
        case "ssm":
            for name in parameters.get("Names") or [
                parameters.get("Name") or parameters.get("Path", "")
            ]:
                owner = "" if name.startswith("/aws/service/") else ACCOUNT
                yield Need(action, f"arn:aws:ssm:{REGION}:{owner}:parameter/{name.lstrip('/')}")
        case "arc-zonal-shift":
            resource = parameters.get("resourceIdentifier", "")
            yield Need(action, keys={"arc-zonal-shift:ResourceIdentifier": resource})
        case "logs":
            group, stream = (parameters.get(key, "") for key in ("logGroupName", "logStreamName"))
            yield Need(action, f"{LOG_GROUPS}{group}:log-stream:{stream}")
        case "aps":
            yield Need(action, workspace_arn(request))
        case "savingsplans":
            yield Need(action, f"{SAVINGS_PLANS}savingsplan/{parameters.get('savingsPlanId', '*')}")
        case "eks":
            yield from eks_needs(request)
        case _ if action != "sts:GetCallerIdentity":
            yield Need(action)


def _ec2_needs(account: Account, request: Request) -> Iterator[Need]:
    action, parameters = request.action, request.parameters
    match request.operation:
        case "CreateFleet" | "RunInstances":
            return
        case "CreateLaunchTemplate":
            tags = tags_by_resource(parameters).get("launch-template", {})
            yield Need(action, ec2_arn("launch-template"), request_tags=tags)
            if tags:
                yield creation_tagging("launch-template", tags, request.operation)
        case "DeleteLaunchTemplate":
            if template := account.moto.launch_template(parameters):
                yield Need(
                    action, ec2_arn("launch-template", template.id), account.tags(template.id)
                )
        case (
            "CreateTags"
            | "DeleteTags"
            | "TerminateInstances"
            | "StopInstances"
            | "StartInstances"
            | "RebootInstances"
        ):
            ids = parameters.get("Resources") or parameters.get("InstanceIds", [])
            # A missing instance is reported as missing, whatever the policy asks of its tags.
            account.instances.get([each for each in ids if each.startswith("i-")], lagging=True)
            for each in ids:
                kind = EC2_PREFIX_TO_RESOURCE.get(each.partition("-")[0], "*")
                requested = tag_map(parameters.get("Tags", []))
                yield Need(action, ec2_arn(kind, each), account.tags(each), requested)
        case _:
            yield Need(action)


def _iam_needs(account: Account, request: Request) -> Iterator[Need]:
    action, parameters = request.action, request.parameters
    prefix = f"arn:aws:iam::{ACCOUNT}"
    role_arn = None
    if role_name := parameters.get("RoleName"):
        roles = (role.arn for role in account.moto.iam.roles.values() if role.name == role_name)
        role_arn = next(roles, f"{prefix}:role/{role_name}")
    name = parameters.get("InstanceProfileName")
    if name is None:
        yield Need(action, role_arn or "*")
        return
    requested = tag_map(parameters.get("Tags", []))
    if request.operation == "CreateInstanceProfile":
        arn = f"{prefix}:instance-profile{parameters.get('Path', '/')}{name}"
        yield Need(action, arn, requested, requested)
        if requested:
            yield Need("iam:TagInstanceProfile", arn, requested, requested)
    elif profile := account.moto.instance_profile({"Name": name}):
        yield Need(action, profile.arn, tag_map(list(profile.tags)), requested)
    else:
        # IAM cannot know the path of a profile that does not exist.
        yield Need(action, f"{prefix}:instance-profile/{name}", {}, requested)
    if request.operation == "AddRoleToInstanceProfile" and role_arn:
        yield passing_role(role_arn)
