"""`make upgrade-fixtures` and `make upgrade-check`, which run an earlier release's binaries."""

import argparse
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from judged import JudgedCluster
from stored import stored_catalog

from joiner_sandbox.sandbox import ADMIN_POLICY, CLUSTER_NAME, Options, Sandbox
from joiner_sandbox.stopping import interrupt_on_signals, stop_with_parent
from upgrade.capture import FIXTURES, capture, messages_seen
from upgrade.stages import STAGES, finish


def make_installer_admin(sandbox: Sandbox) -> None:
    """An earlier release's installer may count on its template for that."""
    sandbox.client("eks").associate_access_policy(
        clusterName=CLUSTER_NAME,
        principalArn=sandbox.stack.custom_resources[0].function.role_arn,
        policyArn=f"arn:aws:eks::aws:cluster-access-policy/{ADMIN_POLICY}",
        accessScope={"type": "cluster"},
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m upgrade", description=__doc__)
    parser.add_argument("job", choices=["fixtures", "check"])
    parser.add_argument("release", type=Path, help="a folder with its functions")
    arguments = parser.parse_args()
    interrupt_on_signals()
    stop_with_parent()
    present = Options(audits_changes=True)
    folder = Path(tempfile.mkdtemp(prefix="joiner-upgrade-"))
    print(f"If it fails, the logs stay in {folder}", flush=True)
    with Sandbox(folder, present) as sandbox:
        stored_catalog(sandbox)
        for stage in STAGES:
            sandbox.reset()
            make_installer_admin(sandbox)
            sandbox.upgrade(arguments.release)
            with messages_seen(sandbox) as messages:
                remainder = stage(cluster := JudgedCluster(sandbox))
            sandbox.functions.undeploy()
            if arguments.job == "fixtures":
                fixture = FIXTURES / f"{stage.__name__}.json"
                fixture.write_text(capture(sandbox, remainder, messages))
                print(f"Wrote {fixture}", flush=True)
            else:
                finish(cluster, remainder, partial(sandbox.upgrade, present.binaries))
                print(f"The {stage.__name__} was carried on", flush=True)
    shutil.rmtree(folder)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
