"""The sandbox's Lambda, with an emulator in place of each of its own execution environments."""

import http.client
import json
import os
import signal
import socket
import tempfile
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from joiner_sandbox.functions.environment import Invocation
from joiner_sandbox.functions.host import LambdaHost, Runner
from joiner_sandbox.processes import Processes, free_ports
from joiner_sandbox.template.stack import Function
from joiner_sandbox.waiting import wait_for
from judges.emulator.program import emulator

LOOPBACK = "127.0.0.1"
INVOKE_PATH = "/2015-03-31/functions/function/invocations"
TIMED_OUT = b"Task timed out"


class EmulatedHost(LambdaHost):
    def _start(self, function: Function) -> Runner:
        # What `sam build` packages: the binary alone, under the name that the runtime looks for.
        root = Path(tempfile.mkdtemp(prefix=f"{function.name}-", dir=self._binaries))
        os.link(self._binaries / function.binary, root / "bootstrap")
        variables = {
            **function.environment,
            **self._aws_variables(function),
            "AWS_LAMBDA_FUNCTION_NAME": function.arn.rpartition(":")[2],
            "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": str(function.memory_mib),
            "AWS_LAMBDA_FUNCTION_TIMEOUT": f"{function.timeout:.0f}",
            "LAMBDA_TASK_ROOT": str(root),
            "_HANDLER": "bootstrap",
        }
        return Emulator(function, root, variables, self._processes)


class Emulator:
    """It starts the function at the first invocation, and again after an exit or a timeout."""

    def __init__(
        self, function: Function, root: Path, variables: Mapping[str, str], processes: Processes
    ) -> None:
        self._function = function
        self._port, runtime_port = free_ports(2)
        command: list[str | Path] = [emulator(), "--log-level=error"]
        # Or it would take invocations on every interface.
        command += [f"--runtime-interface-emulator-address={LOOPBACK}:{self._port}"]
        command += [f"--runtime-api-address={LOOPBACK}:{runtime_port}", root / "bootstrap"]
        self._process = processes.spawn(function.name, command, variables, root)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def invoke(self, payload: Any, trigger: str, trace_id: str) -> Invocation:
        wait_for(lambda: self._is_listening() or not self.alive, "the emulator", every=0.01)
        before, started = self._children(), time.time()
        try:
            error, response = _outcome(*self._post(payload, trace_id))
        except (OSError, http.client.HTTPException) as cause:
            error, response = f"Emulator.Ended: {cause!r}", None
        duration, after = time.time() - started, self._children()
        process = next(iter(after or before), 0)
        # The emulator measures no memory.
        timing = started, duration, not before
        return Invocation(self._function.name, trigger, *timing, 0, 0, process, error, response)

    def freeze(self) -> None:
        self._signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal(signal.SIGCONT)

    def kill(self) -> None:
        # It gives the function a process group of its own, and may be about to start one.
        self._process.send_signal(signal.SIGSTOP)
        self._signal(signal.SIGKILL)
        self._process.kill()
        self._process.wait()

    def _is_listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, self._port)) == 0

    def _post(self, payload: Any, trace_id: str) -> tuple[int, bytes]:
        limit = self._function.timeout + 30
        with closing(http.client.HTTPConnection(LOOPBACK, self._port, timeout=limit)) as link:
            link.request("POST", INVOKE_PATH, json.dumps(payload), {"X-Amzn-Trace-Id": trace_id})
            reply = link.getresponse()
            return reply.status, reply.read()

    def _children(self) -> list[int]:
        found: list[int] = []
        # A thread may end meanwhile.
        for path in (
            Path(f"/proc/{self._process.pid}/task").glob("*/children") if self.alive else ()
        ):
            with suppress(OSError):
                found += map(int, path.read_text().split())
        return found

    def _signal(self, number: signal.Signals) -> None:
        for child in self._children():
            with suppress(ProcessLookupError):
                os.kill(child, number)


def _outcome(status: int, body: bytes) -> tuple[str | None, Any]:
    """The error and the response. The emulator has no header that tells one from the other."""
    if body.startswith(TIMED_OUT):
        return f"Sandbox.Timedout: {body.decode()}", None
    try:
        document = json.loads(body or "null")
    except ValueError:
        document = body
    if isinstance(document, dict) and "errorType" in document:
        return f"{document['errorType']}: {document.get('errorMessage')}", document
    return None if status == 200 else f"Emulator.Failed: status {status}", document
