"""A function that does what its event says, to test the Lambda host with."""

import http.client
import json
import os
import sys
import time
from pathlib import Path

statuses = []


def call(method, path, body=None):
    connection = http.client.HTTPConnection(os.environ["AWS_LAMBDA_RUNTIME_API"])
    connection.request(method, f"/2018-06-01/runtime/{path}", body)
    response = connection.getresponse()
    statuses.append(response.status)
    return response.headers, json.loads(response.read())


def handle(event, headers):
    print(json.dumps({"event": event}), flush=True)
    if "Records" in event:
        failed = [record for record in event["Records"] if record["body"] == "fail"]
        return {"batchItemFailures": [{"itemIdentifier": each["messageId"]} for each in failed]}
    time.sleep(event.get("sleep", 0))
    if "exit" in event:
        sys.exit(event["exit"])
    if "fail" in event:
        raise ValueError(event["fail"])
    for path in event.get("post", []):
        call("POST", path.format(id=headers["Lambda-Runtime-Aws-Request-Id"]), "{}")
    return {
        "pid": os.getpid(),
        "environment": dict(os.environ),
        "folder": str(Path.cwd()),
        "trace": headers["Lambda-Runtime-Trace-Id"],
        "statuses": statuses,
        "padding": "x" * event.get("padding", 0),
    }


while True:
    headers, event = call("GET", "invocation/next")
    path = f"invocation/{headers['Lambda-Runtime-Aws-Request-Id']}"
    try:
        call("POST", f"{path}/response", json.dumps(handle(event, headers)))
    except ValueError as error:
        call("POST", f"{path}/error", json.dumps({"errorType": "Bad", "errorMessage": str(error)}))
