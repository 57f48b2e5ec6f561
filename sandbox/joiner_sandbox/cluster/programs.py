"""Installs the control plane's programs, and others, from conda-forge, once per user."""

import fcntl
import os
import subprocess
import sys
from pathlib import Path

from joiner_sandbox.errors import SandboxError

KUBERNETES_VERSION = "1.34.3"
ETCD_VERSION = "3.4.16"
PACKAGES = (
    f"etcd =={ETCD_VERSION}",
    f"kubernetes-server =={KUBERNETES_VERSION}",
    f"kubernetes-client =={KUBERNETES_VERSION}",
)
INSTALLER = Path(__file__).with_name("conda.py")
PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl")


def find_programs(others: Path | None = None) -> dict[str, Path]:
    """Each program's path. One that the folder `others` holds replaces the pinned one."""
    found = {name: others / name for name in PROGRAMS if others and (others / name).is_file()}
    if others and not found:
        raise SandboxError(f"{others} holds none of {', '.join(PROGRAMS)}")
    return {name: (found.get(name) or _pinned() / name).resolve() for name in PROGRAMS}


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "joiner"


def _pinned() -> Path:
    return installed(f"kubernetes-{KUBERNETES_VERSION}-etcd-{ETCD_VERSION}", *PACKAGES)


def installed(name: str, *packages: str) -> Path:
    """The folder with the packages' programs. `name` changes with their versions."""
    cache = cache_folder()
    prefix = cache / name
    marker = prefix / "installed"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not marker.exists():
            print(f"Installing {name} in {prefix}", file=sys.stderr)
            # In a process of its own, which takes the solver's memory and threads with it.
            command = [sys.executable, str(INSTALLER), str(prefix), *packages]
            if subprocess.run(command, check=False).returncode != 0:
                raise SandboxError(f"could not install {name} from conda-forge")
            marker.touch()
    return prefix / "bin"
