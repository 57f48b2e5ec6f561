"""CreateFleet and RunInstances: what EC2 refuses, and which pool it picks."""

from __future__ import annotations

import base64
import binascii
import re
import uuid
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from moto.ec2.models.instance_types import INSTANCE_TYPES

from .backends import Moto
from .config import REGION, ZONES, Principal
from .instances import Instances
from .listing import check_tag_specifications, tags_by_resource
from .market import Market
from .placement import Candidate, Placer
from .policy import Need, authorize, ec2_arn
from .reservations import Reservations
from .templates import existing_template
from .throttle import Throttle
from .wire import AwsError, Document, new_id

_TAGGABLE = ("instance", "volume", "network-interface", "spot-instances-request")
_ON_DEMAND_STRATEGIES = ("lowest-price", "prioritized")
_SPOT_STRATEGIES = (
    "lowest-price",
    "price-capacity-optimized",
    "capacity-optimized",
    "capacity-optimized-prioritized",
    "diversified",
)


def check_launch_template(parameters: Document) -> None:
    if not re.fullmatch(r"[a-zA-Z0-9().\-/_]{3,128}", parameters.get("LaunchTemplateName", "")):
        raise AwsError(
            "InvalidLaunchTemplateName.MalformedException",
            "A launch template name has 3 to 128 letters, digits and - ( ) . / _",
        )
    data = parameters.get("LaunchTemplateData", {})
    check_tag_specifications(parameters, ("launch-template",))
    check_tag_specifications(data, _TAGGABLE)
    try:
        user_data = base64.b64decode(data.get("UserData", ""), validate=True)
    except (binascii.Error, ValueError) as error:
        raise AwsError(
            "InvalidUserData.Malformed", "Invalid BASE64 encoding of user data."
        ) from error
    if len(user_data) > 16384:
        raise AwsError("InvalidUserData.Malformed", "User data is limited to 16384 bytes.")


class Launcher:
    def __init__(
        self,
        moto: Moto,
        market: Market,
        reservations: Reservations,
        instances: Instances,
        throttle: Throttle,
    ) -> None:
        self._throttle = throttle
        self._moto = moto
        self._market = market
        self._reservations = reservations
        self._placer = Placer(moto, market, reservations, instances)
        self.groups = self._placer.groups
        self.quotas = self._placer.quotas
        self.readmit = self._placer.readmit
        self._answered: dict[str, tuple[Document, Document, list[Need]]] = {}

    def create_fleet(self, parameters: Document, caller: Principal | None) -> Document:
        token = parameters.get("ClientToken") or str(uuid.uuid4())
        if len(token) > 64 or not token.isascii():
            raise AwsError("InvalidParameterValue", "A client token is up to 64 ASCII characters.")
        if token in self._answered:
            asked, answer, needs = self._answered[token]
            authorize(caller, REGION, "ec2", needs)
            if asked != parameters:
                raise AwsError(
                    "IdempotentParameterMismatch",
                    "The client token was already used with different parameters.",
                )
            return answer

        market, count = _target(parameters)
        check_tag_specifications(parameters, ("fleet", "instance", "volume", "network-interface"))
        candidates = self._ordered(self._candidates(parameters, market), parameters, market)
        needs = list(self._fleet_needs(parameters, candidates))
        authorize(caller, REGION, "ec2", needs)
        if parameters.get("DryRun"):
            raise AwsError("DryRunOperation", "Request would have succeeded.", 412)

        fleet_id = f"fleet-{uuid.uuid4()}"
        launched = []
        errors = self._throttled(candidates, count) if caller else []
        for candidate in [] if errors else candidates:
            ids: list[str] = []
            try:
                # The fleet runs instances with the caller's rights, and reports a refusal as
                # an error of that override.
                authorize(caller, REGION, "ec2", self._run_needs(candidate))
                needs += self._run_needs(candidate)
                self._placer.check_image(candidate)
                while len(ids) < count:
                    ids.append(
                        self._placer.launch(candidate, {"aws:ec2:fleet-id": fleet_id}, None).id
                    )
            except AwsError as error:
                errors.append(_fleet_error(candidate, error))
            if ids:
                launched.append(
                    {
                        **candidate.describe(),
                        "InstanceIds": ids,
                        "InstanceType": candidate.instance_type,
                    }
                )
            count -= len(ids)
            if count == 0:
                break
        answer = {"FleetId": fleet_id, "Instances": launched, "Errors": errors}
        self._answered[token] = (parameters, answer, needs)
        return answer

    def _throttled(self, candidates: list[Candidate], count: int) -> list[Document]:
        """The call succeeds. One override has the throttle, and the rest a filler."""
        try:
            self._throttle.admit_instances(count)
        except AwsError as error:
            first, *rest = candidates
            filler = AwsError(
                "UnfulfillableCapacity",
                "Failed to fulfill capacity. Please review errors in the response.",
            )
            return [_fleet_error(first, error), *(_fleet_error(each, filler) for each in rest)]
        return []

    def run_instances(self, parameters: Document, caller: Principal | None) -> Document:
        """For making instances that Joiner did not launch. Like moto's, it takes any image."""
        check_tag_specifications(parameters, _TAGGABLE)
        reference = parameters.get("LaunchTemplate")
        template, version, data = self._template(reference) if reference else (None, "", {})
        settings = {**data, **parameters}
        interface: Document = next(iter(settings.get("NetworkInterfaces", [])), {})
        override = {
            "SubnetId": settings.get("SubnetId") or interface.get("SubnetId"),
            "AvailabilityZone": settings.get("Placement", {}).get("AvailabilityZone"),
        }
        candidate = Candidate(
            _instance_type(settings.get("InstanceType", "m1.small")),
            self._subnet(override, self._moto.subnets()),
            settings.get("InstanceMarketOptions", {}).get("MarketType", "on-demand"),
            settings,
            _merged_tags(data, parameters),
            template,
            version,
            override,
        )
        authorize(caller, REGION, "ec2", self._run_needs(candidate))
        if parameters.get("DryRun"):
            self._placer.rehearse(candidate)
            raise AwsError("DryRunOperation", "Request would have succeeded.", 412)
        if caller:
            self._throttle.admit_instances(parameters.get("MaxCount", 1))
        token = parameters.get("ClientToken")
        launched = [
            self._placer.launch(candidate, {}, token) for _ in range(parameters.get("MaxCount", 1))
        ]
        return {"ReservationId": new_id("r"), "Instances": [each.describe() for each in launched]}

    def _candidates(self, parameters: Document, market: str) -> list[Candidate]:
        configs = parameters.get("LaunchTemplateConfigs", [])
        if not 1 <= len(configs) <= 50:
            raise AwsError("InvalidParameterValue", "A fleet takes 1 to 50 launch templates.")
        subnets = self._moto.subnets()
        candidates = []
        for config in configs:
            reference = config.get("LaunchTemplateSpecification", {})
            if "Version" not in reference:
                raise AwsError("MissingParameter", "The launch template's version is required.")
            template, version, data = self._template(reference)
            tags = _merged_tags(data, parameters)
            for override in config.get("Overrides") or [{}]:
                settings = {**data, **override}
                name = _instance_type(settings.get("InstanceType"))
                subnet = self._subnet(override, subnets)
                candidates.append(
                    Candidate(name, subnet, market, settings, tags, template, version, override)
                )
        if len({each.pool for each in candidates}) < len(candidates):
            raise AwsError(
                "InvalidFleetConfig", "The fleet configuration contains duplicate instance pools."
            )
        return candidates

    def _template(self, reference: Document) -> tuple[Any, str, Document]:
        template = existing_template(self._moto, reference)
        versions = {str(each.number): each for each in template.versions}
        versions |= {"$Latest": template.latest_version(), "$Default": template.default_version()}
        version = versions.get(reference.get("Version", "$Default"))
        if version is None:
            raise AwsError("InvalidLaunchTemplateId.VersionNotFound", "The version does not exist.")
        return template, str(version.number), version.data

    def _subnet(self, override: Document, subnets: dict[str, Any]) -> Any:
        subnet_id, zone = override.get("SubnetId"), override.get("AvailabilityZone")
        subnet = subnets.get(subnet_id) if subnet_id else None
        if not subnet_id:
            subnet = self._moto.ec2.get_default_subnets().get(zone or ZONES[0])
        if subnet is None:
            raise AwsError(
                "InvalidSubnetID.NotFound", f"The subnet ID '{subnet_id}' does not exist"
            )
        if zone and zone != subnet.availability_zone:
            raise AwsError("InvalidParameterValue", f"The subnet '{subnet_id}' is not in {zone}.")
        return subnet

    def _ordered(
        self, candidates: list[Candidate], parameters: Document, market: str
    ) -> list[Candidate]:
        options, known = (
            ("SpotOptions", _SPOT_STRATEGIES)
            if market == "spot"
            else ("OnDemandOptions", _ON_DEMAND_STRATEGIES)
        )
        strategy = parameters.get(options, {}).get("AllocationStrategy", "lowest-price")
        if strategy not in known:
            raise AwsError("InvalidParameterValue", f"The strategy '{strategy}' is not valid.")

        def rank(candidate: Candidate) -> float:
            if strategy.endswith("prioritized"):
                return float(candidate.override.get("Priority", "inf"))
            if "price" in strategy:
                return self._market.prices.get(candidate.pool, 0)
            # The others ignore price, and a caller cannot know which pool is deepest.
            return zlib.crc32(repr(candidate.pool).encode())

        return sorted(candidates, key=rank)

    def _existing(self, action: str, kind: str, resource_id: str) -> Need:
        return Need(action, ec2_arn(kind, resource_id), self._moto.tags(resource_id))

    def _fleet_needs(self, parameters: Document, candidates: list[Candidate]) -> Iterator[Need]:
        action = "ec2:CreateFleet"
        for kind in ("fleet", "instance", "volume"):
            yield Need(action, ec2_arn(kind), request_tags=candidates[0].tags.get(kind, {}))
        for kind, tags in tags_by_resource(parameters).items():
            yield creation_tagging(kind, tags, "CreateFleet")
        used = {("launch-template", each.template.id) for each in candidates}
        used |= {("subnet", each.subnet.id) for each in candidates}
        used |= {("image", each.image_id) for each in candidates}
        for kind, resource_id in sorted(used):
            yield self._existing(action, kind, resource_id)
        for each in {each.template.id: each for each in candidates}.values():
            # One that is missing fails its override, and not the whole call.
            with suppress(AwsError):
                yield from self._placing_needs(action, each)

    def _placing_needs(self, action: str, candidate: Candidate) -> Iterator[Need]:
        if placement_group := self.groups.named_by(candidate.placement):
            yield Need(action, placement_group.arn)
        if candidate.target:
            reservation = self._reservations.get(candidate.target)
            yield Need(action, reservation.arn, reservation.tags)

    def _run_needs(self, candidate: Candidate) -> Iterator[Need]:
        action = "ec2:RunInstances"
        for kind in _TAGGABLE if candidate.market == "spot" else _TAGGABLE[:-1]:
            tags = candidate.tags.get(kind, {})
            yield Need(action, ec2_arn(kind), request_tags=tags)
            if tags:
                yield creation_tagging(kind, tags, "RunInstances")
        yield self._existing(action, "image", candidate.image_id)
        yield self._existing(action, "subnet", candidate.subnet.id)
        if candidate.template:
            yield self._existing(action, "launch-template", candidate.template.id)
        for group in candidate.groups:
            yield self._existing(action, "security-group", group)
        for snapshot in candidate.snapshots:
            yield self._existing(action, "snapshot", snapshot)
        yield from self._placing_needs(action, candidate)
        profile = self._moto.instance_profile(candidate.settings.get("IamInstanceProfile", {}))
        for role in profile.roles if profile else []:
            yield passing_role(role.arn)


def creation_tagging(kind: str, tags: dict[str, str], operation: str) -> Need:
    keys = {"ec2:CreateAction": operation}
    return Need("ec2:CreateTags", ec2_arn(kind), request_tags=tags, keys=keys)


def passing_role(arn: str) -> Need:
    return Need("iam:PassRole", arn, keys={"iam:PassedToService": "ec2.amazonaws.com"})


def _fleet_error(candidate: Candidate, error: AwsError) -> Document:
    return {**candidate.describe(), "ErrorCode": error.code, "ErrorMessage": error.message}


def _target(parameters: Document) -> tuple[str, int]:
    if parameters.get("Type") != "instant":
        raise AwsError("UnsupportedOperation", "The sandbox offers only instant fleets.")
    target = parameters.get("TargetCapacitySpecification", {})
    market, count = target.get("DefaultTargetCapacityType"), target.get("TotalTargetCapacity", 0)
    if market not in ("on-demand", "spot", "capacity-block") or count < 1:
        raise AwsError(
            "InvalidTargetCapacitySpecification",
            "The target is at least 1 of on-demand, spot or capacity-block.",
        )
    return market, count


def _instance_type(name: str | None) -> str:
    if name is None or name not in INSTANCE_TYPES:
        raise AwsError("InvalidParameterValue", f"The instance type '{name}' is not valid.")
    return name


def _merged_tags(template_data: Document, request: Document) -> dict[str, dict[str, str]]:
    tags = tags_by_resource(template_data)
    for kind, requested in tags_by_resource(request).items():
        tags[kind] = tags.get(kind, {}) | requested
    return tags
