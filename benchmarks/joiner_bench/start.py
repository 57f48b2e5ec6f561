"""Each function's size and cold start: the release's archive, beside a program of its own."""

import platform
import statistics
import time
import zipfile
import zlib
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

from joiner_bench.bench import Bench
from joiner_bench.figures import Figure
from joiner_sandbox.sandbox import CHECKOUT, Sandbox
from joiner_sandbox.waiting import wait_for

ARCHIVE = CHECKOUT / "dist" / f"functions-{platform.machine().replace('aarch64', 'arm64')}.zip"
RUNS = 15
NAMES = (
    "provisioner",
    "lifecycle",
    "interruption",
    "termination",
    "disruption",
    "housekeeping",
    "watcher",
    "installer",
)


def run(bench: Bench) -> list[Figure]:
    if not ARCHIVE.exists():
        print("There is no release to measure; run `make dist` first")
        return []
    released = bench.directory / "released"
    with zipfile.ZipFile(ARCHIVE) as archive:
        program = Path(archive.extract("bootstrap", released))
    program.chmod(0o755)
    for name in NAMES:
        (released / f"joiner-{name}").symlink_to(program)
    figures = _sizes("release", program)
    for name in ("provisioner", "installer"):
        figures += _sizes(f"{name} alone", bench.binaries / f"joiner-{name}")
    for kind, binaries in {"release": released, "alone": bench.binaries}.items():
        with replace(bench, binaries=binaries).sandbox() as sandbox:
            wait_for(lambda: sandbox.functions.invocations("housekeeping"), "the catalog")
            for name in sandbox.stack.functions:
                sandbox.functions.pause(name)
            figures += [
                Figure(
                    f"{name}, {kind}: cold start",
                    _cold_milliseconds(sandbox, name),
                    "ms",
                    decimals=0,
                )
                for name in NAMES
            ]
    return figures


def _sizes(name: str, program: Path) -> list[Figure]:
    data = program.read_bytes()
    sizes = {"program": len(data), "archive": len(zlib.compress(data, 9))}
    return [Figure(f"{name}: {what}", size / 1e6, "MB", decimals=1) for what, size in sizes.items()]


def _cold_milliseconds(sandbox: Sandbox, name: str) -> float:
    """From spawning the process to its first call to the cluster."""
    host = sandbox.installation.host if name == "installer" else sandbox.functions
    host.retry_delay = 3600
    times = []
    for _ in range(RUNS):
        host.kill(name)
        wait_for(lambda: not host.running(name), f"{name} to end")
        host.retire(name)
        started = time.time()
        host.invoke_async(name, {})
        # This process also serves Lambda's API, which reading the audit log would hold up.
        time.sleep(0.3)
        times.append(wait_for(partial(_first_call, sandbox, name, started), "a call") - started)
    return 1000 * statistics.median(times)


def _first_call(sandbox: Sandbox, name: str, since: float) -> float | None:
    own = (it for it in sandbox.logs("audit") if name in it["user"]["username"].lower())
    received = (datetime.fromisoformat(it["requestReceivedTimestamp"]).timestamp() for it in own)
    return min((each for each in received if each > since), default=None)
