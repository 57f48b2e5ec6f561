"""Passes CloudFormation's and Lambda's calls to the main process, where the functions run."""

from __future__ import annotations

import json
from contextlib import closing
from http.client import HTTPConnection

from .wire import AwsError, Reply, Request, encode

SERVICES = ("cloudformation", "lambda")


def relay(request: Request, address: str) -> Reply:
    call = {"action": request.action, "parameters": request.parameters}
    with closing(HTTPConnection(address)) as connection:
        connection.request("POST", "/", json.dumps(call | {"body": request.body.decode()}))
        response = connection.getresponse()
        result = json.load(response)
    if response.status >= 400:
        raise AwsError(result["code"], result["message"], response.status)
    if request.operation != "Invoke":
        return encode(request, result)
    reply = encode(request, result["Payload"])
    if "FunctionError" in result:
        reply.headers["x-amz-function-error"] = result["FunctionError"]
    return reply
