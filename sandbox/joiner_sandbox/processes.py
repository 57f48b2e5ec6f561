"""Child processes that cannot outlive the sandbox."""

import os
import random
import signal
import socket
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from joiner_sandbox.errors import SandboxError
from joiner_sandbox.waiting import wait_for

# Below the kernel's range for outgoing connections, which could take a port before its server does.
SERVER_PORTS = range(10_300, 30_000)
START_SECONDS = 240
# It ignores the SIGHUP that an orphaned group with a frozen member is sent, and then says so.
GUARD = 'trap "" HUP; echo; read _; rm -f "$1"; kill -KILL 0'


class Processes:
    """Runs children in the process group of a guard, which ends the group when its input closes.

    The kernel closes that pipe however this process dies, so even SIGKILL leaves nothing running.
    """

    def __init__(self, logs: Path, marker: Path | None = None) -> None:
        """The guard also removes `marker`, a file that says the children are running."""
        self._logs = logs
        self._servers: dict[str, subprocess.Popen[bytes]] = {}
        self._starts: dict[str, Callable[[], subprocess.Popen[bytes]]] = {}
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", GUARD, "guard", marker or ""],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            process_group=0,
        )
        assert self._guard.stdout
        self._guard.stdout.readline()

    def spawn(
        self,
        name: str,
        command: Sequence[str | Path],
        environment: Mapping[str, str],
        folder: Path | None = None,
    ) -> subprocess.Popen[bytes]:
        """Starts a child with only the given environment. It appends to the log of that name."""
        with self.log(name).open("ab") as log:
            return subprocess.Popen(
                command,
                env=environment,
                cwd=folder or self._logs,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=self._guard.pid,
            )

    def serve(
        self, name: str, command: Sequence[str | Path], environment: Mapping[str, str]
    ) -> None:
        """Starts a child that should run until the sandbox stops."""
        self._starts[name] = partial(self.spawn, name, command, environment)
        self._servers[name] = self._starts[name]()

    def restart(self, name: str) -> None:
        """Kills a server and starts it again."""
        server = self._servers.pop(name)
        server.kill()
        server.wait()
        self._servers[name] = self._starts[name]()

    @contextmanager
    def frozen(self, server: str) -> Iterator[None]:
        self._servers[server].send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._servers[server].send_signal(signal.SIGCONT)

    def suspend(self, name: str) -> None:
        """Stops a server for the rest of the sandbox's life."""
        self._servers[name].send_signal(signal.SIGSTOP)

    def log(self, name: str) -> Path:
        return self._logs / f"{name}.log"

    def check(self) -> None:
        """Raises if a server has ended."""
        for name, server in list(self._servers.items()):
            if server.poll() is not None:
                tail = self.log(name).read_text(errors="replace").splitlines()[-10:]
                raise SandboxError(
                    "\n".join([f"{name} ended with status {server.returncode}:", *tail])
                )

    def wait_until(self, ready: Callable[[], object], what: str) -> None:
        """Like `wait_for`, but gives up at once when a server ends."""

        def look() -> object:
            self.check()
            return ready()

        wait_for(look, what, START_SECONDS)

    def stop(self) -> None:
        os.killpg(self._guard.pid, signal.SIGKILL)
        self._guard.communicate()
        for server in self._servers.values():
            server.wait()


_reservations: list[socket.socket] = []


def free_ports(count: int) -> list[int]:
    """Distinct loopback ports that nothing listens on, and that no other sandbox has chosen."""
    ports: list[int] = []
    for port in random.SystemRandom().sample(SERVER_PORTS, 200):
        # A server binds its TCP port only later, so the UDP port of that number reserves it.
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        with socket.socket() as probe:
            try:
                reservation.bind(("127.0.0.1", port))
                probe.bind(("127.0.0.1", port))
            except OSError:
                reservation.close()
                continue
        _reservations.append(reservation)
        ports.append(port)
        if len(ports) == count:
            return ports
    raise SandboxError("found no free loopback port")
