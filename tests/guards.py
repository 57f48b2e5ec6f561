"""Takes each guard out of the gate in turn, and checks that a unit test and a seed then fail.

A guard is one call of `stop_if` or `stop_for`. A copy of the project is compiled once, with those
two changed so that the call on the line named in a variable lets everything pass.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parent.parent
GATE = Path("shared/controllers/src/gate/mod.rs")
VARIABLE = "JOINER_WITHOUT_GUARD"
# The quick ones first.
MODULES = ["gate::", "drain::", "garbage::", "disruption::tests::safety::", "disruption::"]
STOPS = {"stop_if": "condition", "stop_for": "obstacle.is_some()"}
# With line 0 no guard is out, and each says when it stops something.
BYPASS = f"""
    let line = std::panic::Location::caller().line();
    match std::env::var("{VARIABLE}").ok().filter(|_| STOPS).and_then(|it| it.parse().ok()) {{
        Some(0) => eprintln!("guard {{line}}"),
        Some(without) if without == line => return Ok(()),
        _ => {{}}
    }}
""".replace("\n", "")


def copy_project(folder, source):
    listed = subprocess.run(["git", "ls-files"], cwd=ROOT, capture_output=True, check=True)
    for name in listed.stdout.decode().splitlines():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        # With their times, so that Cargo need not compile the other crates again.
        shutil.copy2(ROOT / name, folder / name)

    def with_bypass(head):
        return f"#[track_caller] {head[0]} {BYPASS.replace('STOPS', STOPS[head[1]])}"

    changed, count = re.subn(r"(?m)^fn (stop_\w+)\(.*\{$", with_bypass, source)
    assert count == len(STOPS), "the gate's helpers have changed"
    (folder / GATE).write_text(changed)


def compile_in(folder, profile, *command):
    """Returns the program."""
    # Other settings give the crate another place in the target folder, so no later build uses it.
    apart = ["--config", f"profile.{profile}.package.joiner-controllers.codegen-units=255"]
    target = ["--target-dir", str(ROOT / os.environ.get("CARGO_TARGET_DIR", "target"))]
    built = subprocess.run(
        ["cargo", *command, f"--profile={profile}", "--message-format=json", *apart, *target],
        cwd=folder,
        stdout=subprocess.PIPE,
        check=True,
    )
    messages = map(json.loads, built.stdout.splitlines())
    return shutil.copy(next(it["executable"] for it in messages if it.get("executable")), folder)


def without(line):
    return {**os.environ, VARIABLE: str(line)}


def first_failing_test(program, line):
    """Stops there, since a cluster without a guard may never come to rest."""
    for module in MODULES:
        command = [program, module, "--skip", "properties"]
        with subprocess.Popen(command, env=without(line), stdout=subprocess.PIPE, text=True) as run:
            for text in run.stdout:
                if failed := re.match(r"test (\S+) \.\.\. FAILED", text):
                    run.kill()
                    return failed[1]
    return None


def run_seed(simulator, seed, line):
    command = [simulator, *seed.split()]
    return subprocess.run(command, env=without(line), capture_output=True, text=True, check=False)


def seeds_by_guard(simulator, seeds, workers):
    """The passing seeds in which each guard stops something. No other can fail without it."""
    found = defaultdict(list)
    for seed, run in zip(
        seeds, workers.map(lambda it: run_seed(simulator, it, 0), seeds), strict=True
    ):
        if run.returncode:
            print(f"With every guard in place, {run.stdout.splitlines()[0]}", flush=True)
            continue
        for line in set(re.findall(r"(?m)^guard (\d+)$", run.stderr)):
            found[int(line)].append(seed)
    return found


def first_failing_seed(simulator, seeds, line):
    runs = (run_seed(simulator, seed, line) for seed in seeds)
    return next((run.stdout.splitlines()[0] for run in runs if run.returncode), None)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="?", default="1-200")
    parser.add_argument("--short", action="store_true")
    options = parser.parse_args()
    first, _, last = options.seeds.partition("-")
    flag = " --short" if options.short else ""
    every_seed = [f"{seed}{flag}" for seed in range(int(first), int(last or first) + 1)]
    source = (ROOT / GATE).read_text()
    numbered = enumerate(source.splitlines(), 1)
    guards = [(at, text.strip()) for at, text in numbered if re.search(r"(?<!fn )stop_\w+\(", text)]
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(os.cpu_count()) as workers:
        copy_project(folder := Path(name), source)
        tests = compile_in(folder, "dev", "test", "-p", "joiner-controllers", "--lib", "--no-run")
        simulator = compile_in(folder, "sim", "build", "-p", "joiner-sim", "--bin", "joiner-sim")
        if broken := first_failing_test(tests, 0):
            sys.exit(f"With every guard in place, {broken} fails")
        seeds = seeds_by_guard(simulator, every_seed, workers)

        def take_out(guard):
            line, text = guard
            test = first_failing_test(tests, line)
            seed = first_failing_seed(simulator, seeds[line], line)
            missed = f"NO SEED FAILS, of the {len(seeds[line])} in which it stops something"
            print(
                f"{GATE}:{line}: {text[:70]}",
                f"{test} fails" if test else "NO TEST FAILS",
                seed or missed,
                sep="\n    ",
                flush=True,
            )
            return bool(test), bool(seed), bool(test and seed)

        by_test, by_seed, passed = map(sum, zip(*workers.map(take_out, guards), strict=True))
    print(f"Taken out, {by_test} of {len(guards)} guards make a test fail, and {by_seed} a seed.")
    sys.exit(passed < len(guards))


if __name__ == "__main__":
    main()
