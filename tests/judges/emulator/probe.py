"""A function that uses the Runtime API as its event says, and tells what it met."""

import http.client
import json
import os
import sys
import time
from pathlib import Path

ROOT = "/2018-06-01/runtime"


def call(method, path, body=None):
    connection = http.client.HTTPConnection(os.environ["AWS_LAMBDA_RUNTIME_API"])
    connection.request(method, f"{ROOT}/{path}", body)
    response = connection.getresponse()
    return response.status, response.headers, response.read()


def error(kind):
    return json.dumps({"errorType": kind, "errorMessage": "as asked"})


def serve(statuses):
    """`statuses` are those of the last invocation's calls."""
    _, headers, body = call("GET", "invocation/next")
    event, request_id = json.loads(body), headers["Lambda-Runtime-Aws-Request-Id"]
    seen = {
        "statuses": statuses,
        "headers": {name.lower(): value for name, value in headers.items()},
        "variables": dict(os.environ),
        "folder": str(Path.cwd()),
        "seconds_left": int(headers["Lambda-Runtime-Deadline-Ms"]) / 1000 - time.time(),
        "padding": "x" * event.get("padding", 0),
    }
    time.sleep(event.get("sleep", 0))
    if "exit" in event:
        sys.exit(event["exit"])
    calls = {
        "response": (f"invocation/{request_id}/response", json.dumps(seen)),
        "error": (f"invocation/{request_id}/error", error("Asked")),
        "another's response": ("invocation/another/response", "{}"),
        "init error": ("init/error", error("Late")),
        "unknown path": ("unknown", "{}"),
    }
    return [call("POST", *calls[name])[0] for name in event.get("calls", ["response"])]


def main():
    if how := os.environ.get("FAIL_AT_START"):
        if how == "reported":
            call("POST", "init/error", error("Runtime.BadStart"))
        sys.exit(1)
    statuses = []
    while True:
        statuses = serve(statuses)


if __name__ == "__main__":
    main()
