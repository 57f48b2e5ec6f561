"""One execution environment: a function's process and the Runtime API that it talks to."""

import json
import re
import signal
import subprocess
import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any

from joiner_sandbox.loopback import Handler, Server
from joiner_sandbox.template.stack import Function

INIT_SECONDS = 10
MAX_RESPONSE_BYTES = 6 * 1024 * 1024 + 100
RUNTIME_PATH = "/2018-06-01/runtime"


@dataclass(frozen=True)
class Invocation:
    function: str
    trigger: str
    """`schedule`, `sqs`, `async` or `direct`."""
    started: float
    duration: float
    """Seconds, without a cold start's."""
    cold: bool
    peak_memory_mib: float
    """The most that the process has held so far, as in Lambda's own report."""
    memory_mib: float
    """What it held at the end."""
    process: int
    error: str | None
    """The error's type and message."""
    response: Any


class Environment(Server):
    def __init__(self, function: Function, spawn: Callable[[str], subprocess.Popen[bytes]]) -> None:
        """`spawn` starts the process, given the Runtime API's address."""
        self._function = function
        self._changed = threading.Condition()
        self._wants_event = False
        self._exited = False
        self._cold = True
        self._is_starting = True
        self._peak_memory_mib = self._memory_mib = 0.0
        self._request_id = ""
        self._event: tuple[bytes, dict[str, str]] | None = None
        self._outcome: tuple[str | None, Any] | None = None
        super().__init__(_RuntimeApi)
        self._process = spawn(self.address)
        threading.Thread(target=self._reap, daemon=True).start()

    @property
    def alive(self) -> bool:
        return not self._exited

    def invoke(self, payload: Any, trigger: str, trace_id: str) -> Invocation:
        with self._changed:
            cold, self._cold = self._cold, False
            # Lambda charges a longer start to the invocation's own time.
            self._changed.wait_for(self._is_idle, INIT_SECONDS)
            started = time.time()
            self._offer(payload, trace_id, started + self._function.timeout)
            self.thaw()
            # The invocation lasts until the runtime asks for another event, not until it answers.
            in_time = self._changed.wait_for(self._is_idle, self._function.timeout)
            duration = time.time() - started
            self._measure()
            if in_time:
                self.freeze()
                status = self._process.returncode
                error, response = self._outcome or (f"Runtime.ExitError: status {status}", None)
            else:
                self.kill()
                error, response = f"Sandbox.Timedout: after {self._function.timeout:g} s", None
            self._outcome = None
        return Invocation(
            self._function.name,
            trigger,
            started,
            duration,
            cold,
            self._peak_memory_mib,
            self._memory_mib,
            self._process.pid,
            error,
            response,
        )

    def freeze(self) -> None:
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._process.send_signal(signal.SIGCONT)

    def kill(self) -> None:
        with self._changed:
            self._measure()
            self._process.kill()
            self._changed.wait_for(lambda: self._exited)

    def next_event(self) -> tuple[bytes, dict[str, str]] | None:
        """Blocks until there is an event, or the process has ended."""
        with self._changed:
            self._is_starting = False
            self._wants_event = self._event is None
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._event or self._exited)
            event, self._event = self._event, None
            return event

    def answer(self, request_id: str | None, error: str | None, response: Any) -> HTTPStatus:
        """An error at start has no request ID."""
        with self._changed:
            if request_id not in (None, self._request_id):
                return HTTPStatus.BAD_REQUEST
            if self._outcome or (request_id is None and not self._is_starting):
                return HTTPStatus.FORBIDDEN
            self._outcome = (error, response)
            self._measure()
            return HTTPStatus.ACCEPTED

    def _offer(self, payload: Any, trace_id: str, deadline: float) -> None:
        self._request_id = str(uuid.uuid4())
        headers = {
            "Lambda-Runtime-Aws-Request-Id": self._request_id,
            "Lambda-Runtime-Deadline-Ms": str(int(deadline * 1000)),
            "Lambda-Runtime-Invoked-Function-Arn": self._function.arn,
            "Lambda-Runtime-Trace-Id": trace_id,
        }
        self._event = (json.dumps(payload).encode(), headers)
        self._wants_event = False
        self._changed.notify_all()

    def _is_idle(self) -> bool:
        return self._wants_event or self._exited

    def _measure(self) -> None:
        try:
            status = Path(f"/proc/{self._process.pid}/status").read_text()
        except OSError:
            return
        if self.alive and (held := re.search(r"VmHWM:\s+(\d+) kB\nVmRSS:\s+(\d+) kB", status)):
            self._peak_memory_mib, self._memory_mib = int(held[1]) / 1024, int(held[2]) / 1024

    def _reap(self) -> None:
        self._process.wait()
        with self._changed:
            self._exited = True
            self._changed.notify_all()
        self.close()


class _RuntimeApi(Handler):
    server: Environment

    def do_GET(self) -> None:
        if self.path != f"{RUNTIME_PATH}/invocation/next":
            self.reply(404, b"{}")
        elif event := self.server.next_event():
            self.reply(200, *event)

    def do_POST(self) -> None:
        body, answer = self.body(), self.server.answer
        match self.path.removeprefix(RUNTIME_PATH).split("/"):
            case ["", "invocation", request_id, "response"] if len(body) > MAX_RESPONSE_BYTES:
                answer(request_id, f"Function.ResponseSizeTooLarge: {len(body)} bytes", None)
                status = HTTPStatus.REQUEST_ENTITY_TOO_LARGE
            case ["", "invocation", request_id, "response"]:
                status = answer(request_id, None, _decoded(body))
            case ["", "invocation", request_id, "error"]:
                status = answer(request_id, _error_text(_decoded(body)), None)
            case ["", "init", "error"]:
                status = answer(None, _error_text(_decoded(body)), None)
            case _:
                status = HTTPStatus.NOT_FOUND
        self.reply(status, b"{}")


def _decoded(body: bytes) -> Any:
    """The JSON value, or the bytes themselves if they are not JSON."""
    try:
        return json.loads(body) if body else None
    except ValueError:
        return body


def _error_text(body: Any) -> str:
    if isinstance(body, dict):
        return f"{body.get('errorType')}: {body.get('errorMessage')}"
    return f"Runtime.Unknown: {body!r}"
