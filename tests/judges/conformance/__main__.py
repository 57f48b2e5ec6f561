"""`make conformance`: each spec must pass, or be in the table of docs/internals/conformance.md."""

import argparse
import json
import re
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from joiner_sandbox.errors import SandboxError
from joiner_sandbox.sandbox import CHECKOUT, Sandbox
from joiner_sandbox.stopping import interrupt_on_signals
from judges.conformance import cluster, suites

PAGE = CHECKOUT / "docs/internals/conformance.md"
# Most listed specs wait for what never comes, for up to 16 minutes.
MINUTES_IF_LISTED = 1.5


def listed() -> set[str]:
    """The specs in the first column of the page's table, where `a/b:1`, `:2` names two."""
    names = set()
    for cell in re.findall(r"(?m)^\| (`[^|]+) \|", PAGE.read_text()):
        file = ""
        for named, line in re.findall(r"`([\w/]*):(\d+)`", cell):
            file = named or file
            names.add(f"{file}:{line}")
    return names


def run(sandbox: Sandbox, spec: suites.Spec, minutes: float, logs: Path) -> str | None:
    """Keeps the suite's output, and Joiner's logs too if the spec does not pass."""
    folder = logs / spec.name.replace("/", "-").replace(":", "-")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    flags = cluster.prepare(sandbox, spec)
    flags += [f"--ginkgo.timeout={minutes}m", "--ginkgo.grace-period=3s"]
    variables = {"KUBECONFIG": str(sandbox.kube.access.kubeconfig)}
    failure = suites.run(spec, flags, variables, folder / "suite.log")
    for name in [*sandbox.stack.functions, "sandbox"] if failure else []:
        lines = (json.dumps(entry) + "\n" for entry in sandbox.logs(name))
        (folder / f"{name}.log").write_text("".join(lines))
    return failure


def main() -> int:
    parser = argparse.ArgumentParser(prog="conformance", description=__doc__)
    parser.add_argument("--only", default="", help="a pattern for the specs' names or texts")
    parser.add_argument("--minutes", type=float, default=15, help="the limit for one spec")
    parser.add_argument("--logs", type=Path, default=Path("target/conformance"))
    options = parser.parse_args()
    interrupt_on_signals()
    folder, excused = suites.built(), listed()
    every = suites.specs(folder)
    if unknown := excused - {spec.name for spec in every}:
        raise SandboxError(f"{PAGE.name} lists specs that do not exist: {sorted(unknown)}")
    chosen = [spec for spec in every if re.search(options.only, f"{spec.name} {spec.text}")]
    if not chosen:
        raise SandboxError(f"no spec matches {options.only!r}")

    passed, unexpected = Counter[str](), []
    with tempfile.TemporaryDirectory() as state, cluster.running(Path(state), folder) as sandbox:
        for spec in chosen:
            began = time.monotonic()
            minutes = (
                min(options.minutes, MINUTES_IF_LISTED) if spec.name in excused else options.minutes
            )
            failure = run(sandbox, spec, minutes, options.logs.resolve())
            verdict = "passed" if not failure else "listed" if spec.name in excused else "FAILED"
            print(f"{verdict} {time.monotonic() - began:4.0f} s  {spec.name}  {spec.text}")
            print(f"       {failure}\n" if failure else "", end="", flush=True)
            passed[spec.program.stem] += not failure
            if bool(failure) != (spec.name in excused):
                unexpected.append(spec.name)
    for suite, count in Counter(spec.program.stem for spec in chosen).items():
        print(f"{suite}: {passed[suite]} of {count} pass")
    if unexpected:
        print(f"Not as {PAGE.name} has it, with logs in {options.logs}:", *unexpected)
    return 1 if unexpected else 0


try:
    sys.exit(main())
except SandboxError as error:
    sys.exit(f"conformance: {error}")
