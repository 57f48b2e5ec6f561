"""Takes each guard out of the gate in turn, and checks that a test of the core crate then fails.

A guard is one call of `stop_if` or `stop_for`. A copy of the project is compiled once, with those
two changed so that the call on the line named in a variable lets everything pass.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
GATE = Path("shared/controllers/src/gate/mod.rs")
VARIABLE = "JOINER_WITHOUT_GUARD"
# The quick ones first.
MODULES = ["gate::", "drain::", "garbage::", "disruption::tests::safety::", "disruption::"]
LINE = "std::panic::Location::caller().line().to_string()"
BYPASS = f'if std::env::var("{VARIABLE}") == Ok({LINE}) {{ return Ok(()); }}'


def compile_copy(folder, source):
    """Returns the test program."""
    listed = subprocess.run(["git", "ls-files"], cwd=ROOT, capture_output=True, check=True)
    for name in listed.stdout.decode().splitlines():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(ROOT / name, folder / name)
    changed, count = re.subn(r"(?m)^fn stop_\w+\(.*\{$", rf"#[track_caller] \g<0> {BYPASS}", source)
    assert count == 2, "the gate's helpers have changed"
    (folder / GATE).write_text(changed)
    # Another profile gives the crate another place in the target folder, so no later build uses it.
    apart = ["--config", "profile.dev.package.joiner-controllers.codegen-units=255"]
    target = ["--target-dir", str(ROOT / os.environ.get("CARGO_TARGET_DIR", "target"))]
    command = ["cargo", "test", "-p", "joiner-controllers", "--lib", "--no-run", "--message-format=json"]
    built = subprocess.run(
        [*command, *apart, *target], cwd=folder, stdout=subprocess.PIPE, check=True
    )
    messages = map(json.loads, built.stdout.splitlines())
    return next(each["executable"] for each in messages if each.get("executable"))


def first_failure(program, line):
    """Stops there, since a cluster without a guard may never come to rest."""
    environment = {**os.environ, VARIABLE: str(line)}
    for module in MODULES:
        command = [program, module, "--skip", "properties"]
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as run:
            for text in run.stdout:
                if failed := re.match(r"test (\S+) \.\.\. FAILED", text):
                    run.kill()
                    return failed[1]
    return None


def main():
    source = (ROOT / GATE).read_text()
    numbered = enumerate(source.splitlines(), 1)
    guards = [(at, text.strip()) for at, text in numbered if re.search(r"(?<!fn )stop_\w+\(", text)]
    with tempfile.TemporaryDirectory() as folder:
        program = compile_copy(Path(folder), source)
        if broken := first_failure(program, 0):
            sys.exit(f"With every guard in place, {broken} fails")
        missed = 0
        for line, text in guards:
            failed = first_failure(program, line)
            missed += not failed
            outcome = f"{failed} fails" if failed else "NO TEST FAILS"
            print(f"{GATE}:{line}: {text[:70]}\n    {outcome}", flush=True)
    print(f"{len(guards) - missed} of {len(guards)} guards make a test fail when taken out.")
    sys.exit(missed > 0)


if __name__ == "__main__":
    main()
