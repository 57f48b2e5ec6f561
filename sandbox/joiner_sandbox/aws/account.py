"""The one account: its state, its lock, and who answers each action."""

from __future__ import annotations

import json
import sched
import threading
import time
from collections.abc import Callable

from .access_entries import AccessEntries
from .backends import Moto
from .bus import put_events
from .config import REGION, Config, Principal
from .instances import Instances
from .launch import Launcher, check_launch_template
from .listing import (
    MAX_TAGS,
    check_filter_limits,
    check_iam_tags,
    check_tags,
    page,
    select,
    tag_map,
)
from .logs import Logs
from .market import Market
from .prometheus import remote_write
from .reservations import Reservations
from .reserved_instances import ReservedInstances
from .savings_plans import SavingsPlans
from .seed import seed
from .status import describe_status
from .templates import delete_template, describe_templates
from .throttle import Throttle
from .wire import AwsError, Document, Reply, Request, encode
from .zonal_shift import ZonalShifts


class Account:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.changed = threading.Condition()
        """Held for every read and write, and notified after every write."""
        self.moto = Moto()
        self.market = Market(config.prices_csv, config.zones)
        self.reservations = Reservations()
        self.reserved_instances = ReservedInstances()
        self.savings_plans = SavingsPlans(self.market)
        self.zonal_shifts = ZonalShifts(config.cluster_name, config.zones)
        self.instances = Instances(self.moto, self._later)
        self.throttle = Throttle()
        self.logs = Logs()
        self.prometheus_port: int | None = None
        self._launcher = Launcher(
            self.moto, self.market, self.reservations, self.instances, self.throttle
        )
        self.groups = self._launcher.groups
        self.quotas = self._launcher.quotas
        self.cluster = seed(self.moto, config)
        self.access_entries = AccessEntries(self.moto, config.access_entries)
        self._timers = sched.scheduler()
        threading.Thread(target=self._run_timers, daemon=True).start()

    def answer(self, request: Request, caller: Principal | None) -> Reply:
        """Does a call. None is the admin."""
        if request.region != REGION and request.service not in ("pricing", "iam", "sts"):
            raise AwsError("OptInRequired", f"The sandbox has only the region {REGION}.", 403)
        parameters = request.parameters
        if request.service == "aps":
            return remote_write(request, self.prometheus_port)
        if request.service == "logs" and (call := self.logs.operations().get(request.operation)):
            return encode(request, call(parameters))
        if request.action == "servicequotas:ListServiceQuotas":
            return encode(request, self.quotas.list_quotas(request))
        if request.service == "ec2":
            check_filter_limits(parameters)
            if parameters.get("DryRun") and request.operation not in (
                "CreateFleet",
                "RunInstances",
            ):
                raise AwsError("DryRunOperation", "Request would have succeeded.", 412)
        if request.action == "ec2:CreateLaunchTemplate":
            check_launch_template(parameters)
        elif request.action == "iam:CreateInstanceProfile":
            check_iam_tags(parameters.get("Tags", []))
        elif request.action == "sqs:ReceiveMessage":
            self._await_message(request)
        elif request.action in ("sqs:SendMessage", "sqs:SendMessageBatch"):
            _keep_trace_header(request)

        result = self._own_answer(request.action, parameters, caller)
        if result is None:
            return self.moto.call(request)
        reply = encode(request, result)
        if result.get("Errors") and not result["Instances"]:
            first = result["Errors"][0]
            reply.error = AwsError(first["ErrorCode"], first["ErrorMessage"])
        return reply

    def tags(self, resource_id: str, lagging: bool = False) -> dict[str, str]:
        """A resource's tags, to read or change."""
        if resource_id.startswith("i-"):
            return self.instances.get([resource_id], lagging)[0].tags
        if resource_id.startswith("cr-"):
            return self.reservations.get(resource_id).tags
        tags: dict[str, str] = self.moto.ec2.tags[resource_id]
        return tags

    def _own_answer(
        self, action: str, given: Document, caller: Principal | None
    ) -> Document | None:
        lagging = caller is not None
        answers: dict[str, Callable[[], Document]] = {
            "ec2:CreateFleet": lambda: self._launcher.create_fleet(given, caller),
            "ec2:RunInstances": lambda: self._launcher.run_instances(given, caller),
            "ec2:DescribeInstances": lambda: self.instances.describe(given, lagging),
            "ec2:DescribeInstanceStatus": lambda: describe_status(self.instances, given, lagging),
            "ec2:DescribeInstanceAttribute": lambda: self.instances.describe_attribute(
                given, lagging
            ),
            "ec2:TerminateInstances": lambda: self.instances.terminate(given, lagging),
            "ec2:RebootInstances": lambda: self.instances.reboot(given, lagging),
            "ec2:StopInstances": lambda: self.instances.stop(given, lagging),
            "ec2:StartInstances": lambda: self.instances.start(
                given, lagging, self._launcher.readmit
            ),
            "ec2:CreateTags": lambda: self._change_tags(given, lagging, _with_tags),
            "ec2:DeleteTags": lambda: self._change_tags(given, lagging, _without_tags),
            "ec2:DescribeTags": lambda: self._describe_tags(given),
            "ec2:DescribeInstanceTypes": lambda: self.market.describe_instance_types(given),
            "ec2:DescribeInstanceTypeOfferings": lambda: self.market.describe_offerings(given),
            "ec2:DescribeSpotPriceHistory": lambda: self.market.describe_spot_prices(given),
            "ec2:CreateCapacityReservation": lambda: self.reservations.create(given),
            "ec2:CancelCapacityReservation": lambda: self.reservations.cancel(given),
            "ec2:DescribeCapacityReservations": lambda: self.reservations.describe(given),
            "ec2:DescribeReservedInstances": lambda: self.reserved_instances.describe(given),
            "savingsplans:DescribeSavingsPlans": lambda: self.savings_plans.describe(given),
            "savingsplans:DescribeSavingsPlanRates": lambda: self.savings_plans.describe_rates(
                given
            ),
            "ec2:CreatePlacementGroup": lambda: self.groups.create(given),
            "ec2:DescribePlacementGroups": lambda: self.groups.describe(given),
            "ec2:DescribeLaunchTemplates": lambda: describe_templates(self.moto, given),
            "ec2:DeleteLaunchTemplate": lambda: delete_template(self.moto, given),
            "events:PutEvents": lambda: put_events(self.moto, given),
            "arc-zonal-shift:GetManagedResource": lambda: self.zonal_shifts.describe(given),
            "pricing:GetProducts": lambda: self.market.get_products(given),
            "eks:DescribeCluster": lambda: self._describe_cluster(given["name"]),
            "eks:CreateAccessEntry": lambda: self.access_entries.create(given),
            "eks:DescribeAccessEntry": lambda: self.access_entries.describe(given),
            "eks:DeleteAccessEntry": lambda: self.access_entries.delete(given),
            "eks:AssociateAccessPolicy": lambda: self.access_entries.associate(given),
            "eks:DisassociateAccessPolicy": lambda: self.access_entries.disassociate(given),
            "eks:ListAssociatedAccessPolicies": lambda: self.access_entries.policies(given),
            "eks:ListClusters": lambda: {"clusters": [self.config.cluster_name]},
            "eks:ListAccessEntries": self.access_entries.roles,
        }
        return answers[action]() if action in answers else None

    def _describe_cluster(self, name: str) -> Document:
        if name != self.config.cluster_name:
            raise AwsError("ResourceNotFoundException", f"No cluster found for name: {name}.", 404)
        return {"cluster": self.cluster}

    def _change_tags(
        self,
        parameters: Document,
        lagging: bool,
        change: Callable[[dict[str, str], list[Document]], dict[str, str]],
    ) -> Document:
        check_tags(parameters.get("Tags", []))
        changed = {
            each: change(self.tags(each, lagging), parameters.get("Tags", []))
            for each in parameters.get("Resources", [])
        }
        for resource_id, tags in changed.items():
            self.tags(resource_id).clear()
            self.tags(resource_id).update(tags)
            if instance := self.instances.by_id.get(resource_id):
                self.instances.touch(instance)
        return {}

    def _describe_tags(self, parameters: Document) -> Document:
        rows = [
            (tag["resource_id"], tag["resource_type"], tag["key"], tag["value"])
            for tag in self.moto.ec2.describe_tags()
        ]
        for instance in self.instances.by_id.values():
            rows += [(instance.id, "instance", *tag) for tag in instance.tags.items()]
        kept = select(
            rows,
            parameters,
            {
                "resource-id": lambda row: row[0],
                "resource-type": lambda row: row[1],
                "key": lambda row: row[2],
                "value": lambda row: row[3],
            },
            lambda row: {row[2]: row[3]},
        )
        found, token = page(kept, parameters, 1000)
        names = ("ResourceId", "ResourceType", "Key", "Value")
        return {"Tags": [dict(zip(names, row, strict=True)) for row in found], "NextToken": token}

    def _await_message(self, request: Request) -> None:
        """Does the waiting of a long poll, which moto would do with the lock held."""
        name = request.parameters.get("QueueUrl", "").rpartition("/")[2]
        queue = self.moto.sqs.queues.get(name)
        default = int(queue.receive_message_wait_time_seconds) if queue else 0
        wait = request.parameters.get("WaitTimeSeconds", default)
        if not 0 <= wait <= 20:
            return
        deadline = time.monotonic() + wait
        while (
            left := min(deadline - time.monotonic(), self.moto.seconds_to_next_message(name))
        ) > 0:
            self.changed.wait(left)
        request.body = json.dumps({**request.parameters, "WaitTimeSeconds": 0}).encode()

    def _later(self, seconds: float, action: Callable[[], None]) -> None:
        def act() -> None:
            action()
            self.changed.notify_all()

        self._timers.enter(seconds, 0, act)

    def _run_timers(self) -> None:
        with self.changed:
            while True:
                self.changed.wait(self._timers.run(blocking=False))


def _keep_trace_header(request: Request) -> None:
    """SQS passes the header on with the message, which is how Lambda notices a loop."""
    if trace := request.headers.get("x-amzn-trace-id"):
        for message in request.parameters.get("Entries", [request.parameters]):
            attributes = message.setdefault("MessageSystemAttributes", {})
            attributes.setdefault("AWSTraceHeader", {"DataType": "String", "StringValue": trace})
        request.body = json.dumps(request.parameters).encode()


def _with_tags(tags: dict[str, str], added: list[Document]) -> dict[str, str]:
    merged = tags | tag_map(added)
    if sum(not key.startswith("aws:") for key in merged) > MAX_TAGS:
        raise AwsError("TagLimitExceeded", f"A resource takes {MAX_TAGS} tags.")
    return merged


def _without_tags(tags: dict[str, str], removed: list[Document]) -> dict[str, str]:
    return {
        key: value
        for key, value in tags.items()
        if key.startswith("aws:")
        or (
            removed and not any(t["Key"] == key and t.get("Value", value) == value for t in removed)
        )
    }
