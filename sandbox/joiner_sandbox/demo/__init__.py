"""Takes a cluster from no nodes to running pods, through a spot interruption, and back to none."""

import shutil
import tempfile
from pathlib import Path

from joiner_sandbox.demo.interruption import interrupt_a_node
from joiner_sandbox.demo.scale_down import scale_to_zero
from joiner_sandbox.demo.scale_up import scale_from_zero
from joiner_sandbox.sandbox import Options, Sandbox


def run(options: Options) -> int:
    directory = Path(tempfile.mkdtemp(prefix="joiner-demo-"))
    print("Starting the sandbox: a Kubernetes control plane, a local AWS and Joiner's functions")
    print(f"Logs are in {directory / 'logs'}, and stay there if the demo fails\n", flush=True)
    with Sandbox(directory, options) as sandbox:
        succeeded = scale_from_zero(sandbox, estimated_prices=options.prices is None)
        succeeded = succeeded and interrupt_a_node(sandbox) and scale_to_zero(sandbox)
    if succeeded:
        shutil.rmtree(directory)
    return 0 if succeeded else 1
