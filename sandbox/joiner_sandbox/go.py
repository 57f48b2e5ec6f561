"""Runs Go, which builds the outside programs that judge Joiner or stand beside it."""

import os
import subprocess
from pathlib import Path

from joiner_sandbox.errors import SandboxError


def go(module: str | Path, *arguments: str) -> str:
    """Runs in the folder `module`, and returns what Go printed."""
    environment = {**os.environ, "GOTOOLCHAIN": "auto", "CGO_ENABLED": "0"}
    command = ["go", *arguments]
    try:
        done = subprocess.run(
            command, cwd=module, env=environment, capture_output=True, text=True, check=False
        )
    except FileNotFoundError:
        raise SandboxError("this needs Go, which is not on the PATH") from None
    if done.returncode != 0:
        raise SandboxError(f"`{' '.join(command[:3])}` failed: {done.stderr or done.stdout}")
    return done.stdout
