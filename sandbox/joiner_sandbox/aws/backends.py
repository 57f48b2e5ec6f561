"""moto, called in-process. It is not thread-safe: hold the account's lock."""

from __future__ import annotations

import json
import re
import time
from functools import cache
from typing import Any, Literal
from urllib.parse import urlsplit

from moto.core.request import Request as MotoRequest
from moto.ec2.models import ec2_backends
from moto.ec2.responses import EC2Response
from moto.events.models import events_backends
from moto.events.responses import EventsHandler
from moto.iam.aws_managed_policies import aws_managed_policies_data
from moto.iam.models import AWSManagedPolicy, iam_backends
from moto.iam.responses import IamResponse
from moto.sqs.models import sqs_backends
from moto.sqs.responses import SQSResponse
from moto.ssm.models import ssm_backends
from moto.ssm.responses import SimpleSystemManagerResponse
from moto.sts.responses import TokenResponse

from .config import ACCOUNT, REGION
from .wire import AwsError, Document, Reply, Request

_SERVICES: dict[str, Any] = {
    "ec2": EC2Response,
    "events": EventsHandler,
    "iam": IamResponse,
    "sqs": SQSResponse,
    "ssm": SimpleSystemManagerResponse,
    "sts": TokenResponse,
}
_TAGS = re.compile(rb"<Tags>(.*)</Tags>")
_ERROR_CODE = re.compile(r'<Code>([^<]*)|"__type": ?"(?:[^"#]*#)?([^"]*)')
_ERROR_MESSAGE = re.compile(r'<Message>([^<]*)|"[Mm]essage": ?"([^"]*)')


class Moto:
    def __init__(self) -> None:
        self.ec2: Any = ec2_backends[ACCOUNT][REGION]
        self.events: Any = events_backends[ACCOUNT][REGION]
        self.iam: Any = iam_backends[ACCOUNT]["aws"]
        self.sqs: Any = sqs_backends[ACCOUNT][REGION]
        self.ssm: Any = ssm_backends[ACCOUNT][REGION]

    def call(self, request: Request) -> Reply:
        unsupported = AwsError("InvalidAction", f"The sandbox does not offer {request.action}.")
        if request.service == "s3":
            return self._call_s3(request)
        if request.service not in _SERVICES:
            raise unsupported
        if request.action == "iam:RemoveRoleFromInstanceProfile":
            self._check_role_is_in_profile(request.parameters)
        if request.action == "iam:CreateServiceLinkedRole":
            self._check_service_has_no_role(request.parameters["AWSServiceName"])
        if request.action == "iam:AttachRolePolicy":
            self._load_aws_policy(request.parameters["PolicyArn"])
        headers = {
            name: value for name, value in request.headers.items() if name != "content-length"
        }
        forwarded = MotoRequest.from_primitives(request.method, request.url, headers, request.body)
        try:
            status, reply_headers, body = _SERVICES[request.service].dispatch(forwarded)
        except NotImplementedError as error:
            raise unsupported from error
        text = body.decode() if isinstance(body, bytes) else body
        kept = {
            name.lower(): str(value)
            for name, value in reply_headers.items()
            if name.lower().startswith(("x-amz", "content-type"))
        }
        reply = Reply(status, kept, text.encode())
        if status >= 400:
            reply.error = AwsError(_find(_ERROR_CODE, text), _find(_ERROR_MESSAGE, text), status)
        return reply

    def _call_s3(self, request: Request) -> Reply:
        url = urlsplit(request.url)
        app = _app("s3control" if url.path.startswith("/v20180820/") else "s3")
        if request.headers.get("x-amz-expected-bucket-owner", ACCOUNT) != ACCOUNT:
            raise AwsError("AccessDenied", "The bucket is another account's.", 403)
        sent = {"headers": request.headers, "data": request.body, "query_string": url.query}
        answer = app.open(url.path, method=request.method, **sent)
        # moto drops the tags that come with a new bucket.
        if b"<CreateBucketConfiguration" in request.body[:200] and (
            tags := _TAGS.search(request.body)
        ):
            app.put(
                url.path,
                query_string="tagging",
                data=b"<Tagging><TagSet>%s</TagSet></Tagging>" % tags[1],
            )
        headers = {name.lower(): value for name, value in answer.headers.items()}
        return Reply(answer.status_code, headers, answer.get_data())

    def _load_aws_policy(self, arn: str) -> None:
        """All of them would take seconds, at every start."""
        if ":iam::aws:policy/" in arn and arn not in self.iam.managed_policies:
            name = arn.rpartition("/")[2]
            if data := json.loads(aws_managed_policies_data).get(name):
                self.iam.managed_policies[arn] = AWSManagedPolicy.from_data(
                    name, ACCOUNT, REGION, data
                )

    def _check_role_is_in_profile(self, given: Document) -> None:
        """moto fails on a second removal."""
        profile = self.instance_profile({"Name": given.get("InstanceProfileName")})
        if profile and all(role.name != given.get("RoleName") for role in profile.roles):
            raise AwsError("NoSuchEntity", "The role is not in the instance profile.", 404)

    def _check_service_has_no_role(self, service: str) -> None:
        """moto's error is not IAM's."""
        for role in self.iam.roles.values():
            if role.path == f"/aws-service-role/{service}/":
                taken = f"Service role name {role.name} has been taken in this account"
                raise AwsError("InvalidInput", taken)

    def tags(self, resource_id: str) -> dict[str, str]:
        return dict(self.ec2.tags.get(resource_id, {}))

    def subnets(self) -> dict[str, Any]:
        return {id_: subnet for zone in self.ec2.subnets.values() for id_, subnet in zone.items()}

    def launch_template(self, reference: Document) -> Any:
        """The template that a request names, or None."""
        by_name = self.ec2.launch_template_name_to_ids.get(reference.get("LaunchTemplateName"))
        return self.ec2.launch_templates.get(reference.get("LaunchTemplateId", by_name))

    def instance_profile(self, reference: Document) -> Any:
        """The profile with this `Name` or `Arn`, or None."""
        name = reference.get("Name") or reference.get("Arn", "").rpartition("/")[2]
        return self.iam.instance_profiles.get(name)

    def seconds_to_next_message(self, queue_name: str) -> float:
        """Until a message can be received, if no other is sent."""
        queue = self.sqs.queues.get(queue_name)
        if queue is None:
            return 0
        due = (max(message.visible_at, message.delayed_until) + 1 for message in queue._messages)
        return float(min(due, default=float("inf")) / 1000 - time.time())


@cache
def _app(service: Literal["s3", "s3control"]) -> Any:
    """For a service that routes by URL. It takes a second to load, and few runs need it."""
    from moto.moto_server.werkzeug_app import create_backend_app

    return create_backend_app(service).test_client()


def _find(pattern: re.Pattern[str], text: str) -> str:
    match = pattern.search(text)
    return (match[1] or match[2] or "") if match else ""
