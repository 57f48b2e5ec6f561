"""AWS's wire protocols, driven by botocore's service models."""

from __future__ import annotations

import json
import re
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

from moto.core.parse import EC2QueryParser, QueryParser
from moto.core.utils import get_service_model

Document = dict[str, Any]
"""A request or a result, shaped as boto3 shows it."""

_CREDENTIAL = re.compile(r"Credential=([^/]+)/\d+/([^/]+)/([^/]+)/aws4_request")
_QUERY_SERVICES = ("cloudformation", "ec2", "iam", "sts")


class AwsError(Exception):
    def __init__(self, code: str, message: str, status: int = 400) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code
        self.message = message
        self.status = status


@dataclass
class Request:
    method: str
    url: str
    headers: dict[str, str]
    """Names are in lower case."""
    body: bytes
    access_key: str = ""
    region: str = ""
    service: str = "ec2"
    operation: str = ""
    parameters: Document = field(default_factory=dict)

    @property
    def action(self) -> str:
        return f"{self.service}:{self.operation}"


@dataclass
class Reply:
    status: int
    headers: dict[str, str]
    body: bytes
    error: AwsError | None = None


class _LinearEc2Parser(EC2QueryParser):
    """moto scans every key for every structure, which takes seconds on a large fleet."""

    prefixes: set[str]

    def _gonna_recurse(self, query_params: Any, prefix: str) -> bool:
        return bool(prefix) and prefix not in self.prefixes


def decode(request: Request) -> None:
    """Fills in who is calling, and for what."""
    credential = _CREDENTIAL.search(request.headers.get("authorization", ""))
    if not credential:
        raise AwsError("MissingAuthenticationToken", "The request is not signed.", 403)
    request.access_key, request.region, request.service = credential.groups()
    try:
        if target := request.headers.get("x-amz-target"):
            request.operation = target.rpartition(".")[2]
            request.parameters = dict(json.loads(request.body or "{}"))
        elif request.service == "aps":
            request.operation = "RemoteWrite"
        elif request.service == "s3":
            request.operation = f"{request.method.title()}Object"
        elif request.service in _QUERY_SERVICES:
            _decode_query(request)
        else:
            _decode_rest(request)
    except (TypeError, ValueError) as error:
        raise AwsError("InvalidParameterValue", f"The request is malformed: {error}") from error


def _decode_rest(request: Request) -> None:
    """Finds the operation by its method and path."""
    model = get_service_model(request.service)
    url = urlsplit(request.url)
    for name in model.operation_names:
        http = model.operation_model(name).http
        pattern = re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", http["requestUri"])
        if http["method"] == request.method and (found := re.fullmatch(pattern, url.path)):
            request.operation = name
            in_path = {key: unquote(value) for key, value in found.groupdict().items()}
            request.parameters = json.loads(request.body or "{}") | dict(parse_qsl(url.query))
            request.parameters |= in_path
            return


def _decode_query(request: Request) -> None:
    values = dict(parse_qsl(request.body.decode(), keep_blank_values=True))
    request.operation = values.get("Action", "")
    model = get_service_model(request.service)
    if request.operation not in model.operation_names:
        raise AwsError("InvalidAction", f"The action {request.operation} is not valid.")
    operation = model.operation_model(request.operation)
    parser: Any
    if request.service == "ec2":
        parser = _LinearEc2Parser(operation)
        parser.prefixes = {key[: dot.start()] for key in values for dot in re.finditer(r"\.", key)}
    else:
        parser = QueryParser(operation)
    request.parameters = parser.parse({"values": values})


def encode(request: Request, result: Document) -> Reply:
    if request.service == "cloudformation":
        return _query_reply(request, result)
    if request.service != "ec2":
        return _json_reply(request, 200, result)
    root = f"{request.operation}Response"
    parts = [f'<{root} xmlns="http://ec2.amazonaws.com/doc/2016-11-15/">']
    parts.append(f"<requestId>{uuid.uuid4()}</requestId>")
    _write_xml(
        get_service_model("ec2").operation_model(request.operation).output_shape, result, parts
    )
    parts.append(f"</{root}>")
    return _xml_reply(200, "".join(parts))


def _query_reply(request: Request, result: Document) -> Reply:
    name, parts = request.operation, list[str]()
    if shape := get_service_model(request.service).operation_model(name).output_shape:
        _write_xml(shape, result, parts, "member")
    inner = f"<{name}Result>{''.join(parts)}</{name}Result>"
    return _xml_reply(200, f"<{name}Response>{inner}</{name}Response>")


def _write_xml(shape: Any, value: Any, parts: list[str], item_name: str = "item") -> None:
    if isinstance(value, dict):
        for name, item in value.items():
            member = shape.members.get(name)
            if member is not None and item is not None:
                _write_element(member, name, item, parts, item_name)
    elif isinstance(value, list):
        for item in value:
            _write_element(shape.member, item_name, item, parts, item_name)
    elif isinstance(value, bool):
        parts.append("true" if value else "false")
    elif shape.type_name == "timestamp":
        parts.append(timestamp(value))
    else:
        parts.append(escape(str(value)))


def _write_element(
    shape: Any, default_name: str, value: Any, parts: list[str], item_name: str
) -> None:
    name = shape.serialization.get("name", default_name)
    parts.append(f"<{name}>")
    _write_xml(shape, value, parts, item_name)
    parts.append(f"</{name}>")


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.000Z")


def encode_error(request: Request, error: AwsError) -> Reply:
    fields = f"<Code>{escape(error.code)}</Code><Message>{escape(error.message)}</Message>"
    if request.service == "ec2":
        reply = _xml_reply(
            error.status,
            f"<Response><Errors><Error>{fields}</Error></Errors>"
            f"<RequestID>{uuid.uuid4()}</RequestID></Response>",
        )
    elif request.service == "s3":
        reply = _xml_reply(error.status, f"<Error>{fields}</Error>")
    elif request.service in _QUERY_SERVICES:
        reply = _xml_reply(
            error.status,
            f"<ErrorResponse><Error><Type>Sender</Type>{fields}</Error></ErrorResponse>",
        )
    else:
        reply = _json_reply(request, error.status, {"__type": error.code, "message": error.message})
        reply.headers["x-amzn-errortype"] = error.code
    reply.error = error
    return reply


def _xml_reply(status: int, text: str) -> Reply:
    body = f'<?xml version="1.0" encoding="UTF-8"?>\n{text}'.encode()
    return Reply(status, {"content-type": "text/xml;charset=UTF-8"}, body)


def _json_reply(request: Request, status: int, document: Document) -> Reply:
    content_type = request.headers.get("content-type", "application/json")
    headers = {"content-type": content_type, "x-amzn-requestid": str(uuid.uuid4())}
    return Reply(status, headers, json.dumps(document).encode())


def new_id(prefix: str) -> str:
    return f"{prefix}-0{uuid.uuid4().hex[:16]}"
