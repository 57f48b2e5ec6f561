"""Amazon Managed Service for Prometheus: it passes a signed remote write on to a real server."""

from __future__ import annotations

import http.client
import re
from contextlib import closing
from urllib.parse import urlsplit

from .config import ACCOUNT, REGION
from .wire import AwsError, Reply, Request

_PATH = re.compile(r"/workspaces/([^/]+)/api/v1/remote_write")
_MAX_REQUEST_BYTES = 1_000_000


def workspace_arn(request: Request) -> str:
    if not (found := _PATH.fullmatch(urlsplit(request.url).path)):
        raise AwsError("ResourceNotFoundException", "The path names no workspace.", 404)
    return f"arn:aws:aps:{REGION}:{ACCOUNT}:workspace/{found[1]}"


def remote_write(request: Request, port: int | None) -> Reply:
    """Without a server's port, the samples are dropped."""
    if len(request.body) > _MAX_REQUEST_BYTES:
        raise AwsError("ValidationException", "The request is larger than 1 MB.", 413)
    if port is None:
        return Reply(200, {}, b"")
    headers = {k: v for k, v in request.headers.items() if k.startswith(("content-", "x-prom"))}
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=10)) as server:
        server.request("POST", "/api/v1/write", request.body, headers)
        answer = server.getresponse()
        return Reply(answer.status, {}, answer.read())
