"""Runs invocations: warm reuse, concurrency, asynchronous retries, and controls for tests."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Protocol

from joiner_sandbox.aws.config import ACCOUNT, REGION
from joiner_sandbox.errors import SandboxError
from joiner_sandbox.functions.environment import Environment, Invocation
from joiner_sandbox.functions.tracing import RECURSION_LIMIT, next_hop
from joiner_sandbox.processes import Processes
from joiner_sandbox.template.stack import Function, Schedule, Stack

log = logging.getLogger(__name__)

MAX_THROTTLE_BACKOFF = 300


class NotInvoked(SandboxError):
    """Lambda refused the invocation, and the function did not run."""


class Runner(Protocol):
    """What the host needs of an execution environment."""

    @property
    def alive(self) -> bool: ...
    def invoke(self, payload: Any, trigger: str, trace_id: str) -> Invocation: ...
    def freeze(self) -> None: ...
    def thaw(self) -> None: ...
    def kill(self) -> None: ...


class _Deployment:
    """The state between one `deploy` and the next."""

    def __init__(self, stack: Stack) -> None:
        self.stack = stack
        self.ended = threading.Event()
        self.idle: dict[str, list[Runner]] = {name: [] for name in stack.functions}
        self.busy: dict[str, list[Runner]] = {name: [] for name in stack.functions}
        self.paused: set[str] = set()
        self.invocations: list[Invocation] = []


class LambdaHost:
    """Safe to share between threads. Functions go by their short names, such as `provisioner`."""

    def __init__(
        self,
        binaries: Path,
        processes: Processes,
        aws_variables: Callable[[Function], Mapping[str, str]],
    ) -> None:
        self.retry_delay = 60.0
        """Seconds before an asynchronous invocation's first retry. The second waits twice that."""
        self.schedule_gap = 0.0
        """Seconds from one schedule to the next, so that sweeps do not share the processor."""
        self._binaries = binaries
        self._processes = processes
        self._aws_variables = aws_variables
        self._changed = threading.Condition()
        self._deployment = _Deployment(Stack({}, {}, [], [], [], []))

    def deploy(self, stack: Stack) -> None:
        """Starts afresh with these functions, and fires each schedule now and at its rate."""
        self.undeploy()
        with self._changed:
            self._deployment = deployment = _Deployment(stack)
        for number, schedule in enumerate(stack.schedules):
            arguments = deployment, schedule, number * self.schedule_gap
            threading.Thread(target=self._tick, args=arguments, daemon=True).start()

    def undeploy(self) -> None:
        """Ends every process, schedule and retry."""
        with self._changed:
            deployment = self._deployment
            deployment.ended.set()
            self._changed.notify_all()
            for environments in (*deployment.idle.values(), *deployment.busy.values()):
                for environment in environments:
                    environment.kill()

    def invoke(
        self, name: str, payload: Any, trigger: str = "direct", parent_trace: str | None = None
    ) -> Invocation:
        return self._invoke(self._deployment, name, payload, trigger, parent_trace)

    def invoke_async(self, name: str, payload: Any) -> Future[Invocation]:
        """Retries as Lambda does. The future holds the last attempt."""
        return self._invoke_async(self._deployment, name, payload, "async")

    def sweep(self, name: str) -> Invocation:
        """Sends the function its scheduled event now, and waits for the end."""
        return self.invoke(name, _scheduled_event(self._schedule(name)), "schedule")

    def sweep_async(self, name: str) -> Future[Invocation]:
        event = _scheduled_event(self._schedule(name))
        return self._invoke_async(self._deployment, name, event, "schedule")

    def running(self, name: str) -> int:
        return len(self._busy(name))

    def kill(self, name: str) -> int:
        """Kills the function's running invocations, and returns their number."""
        busy = self._busy(name)
        for environment in busy:
            environment.kill()
        return len(busy)

    def retire(self, name: str) -> None:
        """Ends the function's idle processes, so that its next invocation is a cold one."""
        with self._changed:
            for environment in self._deployment.idle[name]:
                environment.kill()

    def freeze(self, name: str) -> None:
        """Stops the function's running invocations until `thaw`. Their time still runs out."""
        for environment in self._busy(name):
            environment.freeze()

    def thaw(self, name: str) -> None:
        for environment in self._busy(name):
            environment.thaw()

    def pause(self, name: str) -> None:
        """Holds the function's messages and skips its schedule until `resume`."""
        with self._changed:
            self._deployment.paused.add(self._function(self._deployment, name).name)

    def resume(self, name: str) -> None:
        with self._changed:
            self._deployment.paused.discard(name)
            self._changed.notify_all()

    def wait_until_resumed(self, name: str) -> bool:
        """False if the function was undeployed meanwhile."""
        with self._changed:
            deployment = self._deployment
            self._changed.wait_for(
                lambda: name not in deployment.paused or deployment.ended.is_set()
            )
            return not deployment.ended.is_set()

    def invocations(self, name: str | None = None) -> list[Invocation]:
        """The finished invocations since `deploy`, in the order of their ends."""
        with self._changed:
            return [each for each in self._deployment.invocations if name in (None, each.function)]

    def _invoke(
        self, deployment: _Deployment, name: str, payload: Any, trigger: str, parent: str | None
    ) -> Invocation:
        function = self._function(deployment, name)
        trace_id, earlier_runs = next_hop(parent, function.arn)
        if earlier_runs >= RECURSION_LIMIT and not function.allows_recursion:
            raise NotInvoked(f"RecursiveInvocationException: {name} is in a loop")
        environment = self._acquire(deployment, function)
        invocation = environment.invoke(payload, trigger, trace_id)
        with self._changed:
            deployment.busy[name].remove(environment)
            deployment.idle[name].append(environment)
            deployment.invocations.append(invocation)
        if invocation.error and not deployment.ended.is_set():
            log.warning("%s failed: %s", name, invocation.error)
        return invocation

    def _acquire(self, deployment: _Deployment, function: Function) -> Runner:
        with self._changed:
            idle, busy = deployment.idle[function.name], deployment.busy[function.name]
            limit = function.reserved_concurrency
            if deployment.ended.is_set():
                raise NotInvoked(f"{function.name} is not deployed")
            if limit is not None and len(busy) >= limit:
                raise NotInvoked(f"TooManyRequestsException: {function.name} is throttled")
            idle[:] = [each for each in idle if each.alive]
            busy.append(idle.pop() if idle else self._start(function))
            return busy[-1]

    def _start(self, function: Function) -> Runner:
        variables = {
            **function.environment,
            **self._aws_variables(function),
            "AWS_LAMBDA_FUNCTION_NAME": function.arn.rpartition(":")[2],
            "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": str(function.memory_mib),
            "AWS_LAMBDA_FUNCTION_VERSION": "$LATEST",
            "AWS_LAMBDA_INITIALIZATION_TYPE": "on-demand",
            "AWS_LAMBDA_LOG_GROUP_NAME": f"/aws/lambda/{function.name}",
            "AWS_LAMBDA_LOG_STREAM_NAME": "$LATEST",
            "LAMBDA_TASK_ROOT": str(self._binaries),
            "LANG": "en_US.UTF-8",
            "PATH": "/usr/local/bin:/usr/bin:/bin",
            "TZ": ":UTC",
            "_HANDLER": function.handler,
        }
        command = [self._binaries / function.binary]
        return Environment(
            function,
            lambda address: self._processes.spawn(
                function.name,
                command,
                {**variables, "AWS_LAMBDA_RUNTIME_API": address},
                self._binaries,
            ),
        )

    def _invoke_async(
        self, deployment: _Deployment, name: str, payload: Any, trigger: str
    ) -> Future[Invocation]:
        function = self._function(deployment, name)
        future: Future[Invocation] = Future()

        def run() -> None:
            try:
                future.set_result(self._retry(deployment, function, payload, trigger))
            except (NotInvoked, OSError) as error:
                future.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        return future

    def _retry(
        self, deployment: _Deployment, function: Function, payload: Any, trigger: str
    ) -> Invocation:
        expiry = time.monotonic() + function.max_event_age
        failures = throttles = 0

        def waited(delay: float) -> bool:
            return time.monotonic() + delay < expiry and not deployment.ended.wait(delay)

        while True:
            try:
                invocation = self._invoke(deployment, function.name, payload, trigger, None)
            except NotInvoked:
                if not waited(min(2**throttles, MAX_THROTTLE_BACKOFF)):
                    raise
                throttles += 1
                continue
            failures += 1
            is_last = not invocation.error or failures > function.async_retries
            if is_last or not waited(self.retry_delay * failures):
                return invocation

    def _tick(self, deployment: _Deployment, schedule: Schedule, delay: float) -> None:
        deployment.ended.wait(delay)
        while not deployment.ended.is_set():
            if schedule.function not in deployment.paused:
                event = _scheduled_event(schedule)
                self._invoke_async(deployment, schedule.function, event, "schedule")
            deployment.ended.wait(schedule.period)

    def _schedule(self, name: str) -> Schedule:
        for schedule in self._deployment.stack.schedules:
            if schedule.function == name:
                return schedule
        raise SandboxError(f"the stack has no schedule for {name}")

    def _busy(self, name: str) -> list[Runner]:
        with self._changed:
            return list(self._deployment.busy[self._function(self._deployment, name).name])

    @staticmethod
    def _function(deployment: _Deployment, name: str) -> Function:
        if name not in deployment.stack.functions:
            raise NotInvoked(f"the stack has no function {name}")
        return deployment.stack.functions[name]


def _scheduled_event(schedule: Schedule) -> dict[str, Any]:
    return {
        "version": "0",
        "id": str(uuid.uuid4()),
        "detail-type": "Scheduled Event",
        "source": "aws.events",
        "account": ACCOUNT,
        "time": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "region": REGION,
        "resources": [schedule.rule_arn],
        "detail": {},
    }
