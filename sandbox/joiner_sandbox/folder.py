"""A sandbox's folder: `env`, `logs/`, `ready`, and state that goes when the sandbox stops."""

import fcntl
import json
import os
import shlex
import shutil
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from joiner_sandbox.errors import SandboxError


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.logs = self.path / "logs"
        self.ready = self.path / "ready"
        self.state = self.path / "sandbox-state"
        self.binaries = self.state / "functions"
        self._read_from: dict[Path, int] = {}
        self.logs.mkdir(parents=True, exist_ok=True)
        self._lock = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._lock)
            raise SandboxError(f"another sandbox is running in {self.path}") from None
        self._clear()
        self.state.mkdir(mode=0o700)
        self.binaries.mkdir()

    def close(self) -> None:
        self._clear()
        os.close(self._lock)

    def take_binaries(self, source: Path, names: Iterable[str]) -> None:
        """Cargo replaces a binary rather than writing into it, so a link keeps today's build."""
        for name in names:
            if not (source / name).is_file():
                raise SandboxError(f"{source / name} is missing; run `make build`")
            (self.binaries / name).unlink(missing_ok=True)
            try:
                os.link((source / name).resolve(), self.binaries / name)
            except OSError:
                shutil.copy(source / name, self.binaries / name)

    def write_env(self, variables: Mapping[str, str], kubectl: Path) -> None:
        tools = self.state / "bin"
        tools.mkdir()
        (tools / "kubectl").symlink_to(kubectl)
        path = shlex.quote(f"{tools}:{Path(sys.executable).parent}")
        lines = [
            "unset AWS_PROFILE AWS_DEFAULT_PROFILE AWS_SESSION_TOKEN",
            *(f"export {name}={shlex.quote(value)}" for name, value in variables.items()),
            f'export PATH={path}:"$PATH"',
        ]
        (self.path / "env").write_text("\n".join(lines) + "\n")

    def start_logs(self, names: Iterable[str]) -> None:
        for name in names:
            (self.logs / f"{name}.log").write_text("")

    def skip_logs(self) -> None:
        """Makes `read_log` leave out what has been written so far."""
        self._read_from = {path: path.stat().st_size for path in self.logs.glob("*.log")}

    def read_log(self, name: str) -> list[dict[str, Any]]:
        """Each whole line as a JSON object. Any other line comes as `{"text": line}`."""
        path = self.logs / f"{name}.log"
        with path.open("rb") as log:
            log.seek(self._read_from.get(path, 0))
            return [_entry(line.decode(errors="replace")) for line in log if line.endswith(b"\n")]

    def _clear(self) -> None:
        self.ready.unlink(missing_ok=True)
        shutil.rmtree(self.state, ignore_errors=True)


def _entry(line: str) -> dict[str, Any]:
    try:
        entry = json.loads(line)
    except ValueError:
        entry = None
    return entry if isinstance(entry, dict) else {"text": line.rstrip("\n")}
