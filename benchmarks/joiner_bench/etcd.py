"""A newer etcd than conda-forge has.

From 3.5.13 on, the API server answers a consistent list from its cache. With the pinned one it
decodes every pod in etcd to find the pending ones.
"""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from joiner_sandbox.cluster.programs import cache_folder
from joiner_sandbox.errors import SandboxError

VERSION = "3.5.21"
MODULE = "go.etcd.io/etcd/server/v3"


def newer_etcd() -> Path | None:
    """The folder that holds it. It is built once, and only where there is Go."""
    folder = cache_folder() / f"etcd-{VERSION}"
    if (folder / "etcd").is_file():
        return folder
    if not shutil.which("go"):
        return None
    print(f"Building etcd {VERSION} in {folder}", flush=True)
    steps = (
        ["mod", "init", "build"],
        ["get", f"{MODULE}@v{VERSION}"],
        ["build", "-o", str(folder / "etcd"), MODULE],
    )
    environment = {**os.environ, "GOTOOLCHAIN": "auto", "CGO_ENABLED": "0"}
    with tempfile.TemporaryDirectory() as module:
        for step in steps:
            done = subprocess.run(
                ["go", *step], cwd=module, env=environment, capture_output=True, check=False
            )
            if done.returncode != 0:
                raise SandboxError(f"could not build etcd: {done.stderr.decode()}")
    return folder
