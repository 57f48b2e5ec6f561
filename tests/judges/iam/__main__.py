"""Runs the sandbox, and replays its calls through the policy simulator."""

import argparse
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from joiner_sandbox import sandbox
from joiner_sandbox.errors import SandboxError
from joiner_sandbox.stopping import interrupt_on_signals
from joiner_sandbox.template.intrinsics import parse
from joiner_sandbox.template.reader import read_stack
from judges.iam import rights, run, stand_in
from judges.iam.controls import CONTROLS
from judges.iam.deployment import Deployment
from judges.iam.judge import Judge
from judges.iam.recording import Recording
from judges.iam.simulator import Simulator

TEMPLATE = sandbox.Options.template
PARAMETERS = sandbox.PARAMETERS | run.PARAMETERS


def report(subject: str, found: Iterable[str]) -> int:
    faults = sorted(set(found))
    print(f"{'FAIL' if faults else 'ok':4}  {subject}", *faults, sep="\n        ", flush=True)
    return len(faults)


def count_faults(simulator: Simulator, recording: Recording) -> int:
    template = parse(TEMPLATE.read_text())
    judge = Judge(simulator, Deployment(template, PARAMETERS), recording)
    own_role = Judge(simulator, Deployment(template, PARAMETERS | {"NodeRoleArns": ""}), recording)
    stack = read_stack(TEMPLATE, PARAMETERS, "http://127.0.0.1:9")

    def missed_controls() -> Iterator[str]:
        for each in CONTROLS:
            wrong = Judge(simulator, Deployment(each.applied_to(template), PARAMETERS), recording)
            if not any(each.fault in fault for fault in each.check(wrong)):
                yield f"it did not find that {each.fault}"

    faults, late = 0, len(judge.late_removals)
    for name, each in {"listed node roles": judge, "the stack's node role": own_role}.items():
        print(f"With {name}:")
        faults += report(
            f"{len(recording.calls) - late} calls are allowed, as {len(each.made)} requests, "
            f"and {len(each.needed_by_services)} requests of Lambda and EventBridge",
            each.refused_calls(),
        )
        faults += report(
            f"{len(recording.attempts)} forbidden calls are refused, "
            f"and {len(each.forbidden_to_services)} requests of Lambda and EventBridge",
            each.allowed_attempts(),
        )
        held = len(set(rights.granted(each.deployment)))
        faults += report(
            f"{held - len(each.unused)} of {held} rights are used, and the rest explained",
            each.unexplained_rights(),
        )
    print("With either:")
    faults += report(
        f"{late} removals of a profile that has gone are refused, and Joiner finds out why",
        judge.unheeded_late_removals(),
    )
    faults += report("the sandbox agrees with the simulator", stand_in.differences(judge, stack))
    faults += report(f"{len(CONTROLS)} wrong templates are found out", missed_controls())
    for reason in rights.reasons():
        if not any(map(reason.covers, judge.unused | own_role.unused)):
            print(f"note  this run had no need of the page's reason for {reason}")
    return faults


def main() -> int:
    parser = argparse.ArgumentParser(prog="iam-check", description=__doc__)
    parser.add_argument("folder", type=Path, help="where the run's calls and logs are kept")
    parser.add_argument("--replay", action="store_true", help="judge the saved calls, with no run")
    options = parser.parse_args()
    saved = options.folder / "calls.json"
    interrupt_on_signals()
    with closing(Simulator()) as simulator:
        if not options.replay:
            run.record(options.folder).save(saved)
        return 1 if count_faults(simulator, Recording.load(saved)) else 0


try:
    sys.exit(main())
except (SandboxError, OSError) as error:
    sys.exit(f"iam-check: {error}")
