"""What a real node is made of: the pinned kubelet, and the host's container runtime."""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from joiner_sandbox.cluster.programs import INSTALLER, KUBERNETES_VERSION, cache_folder
from joiner_sandbox.errors import SandboxError

PATH = "/usr/sbin:/usr/bin"
BUSYBOX = Path("/bin/busybox")
CNI_PLUGINS = Path("/usr/lib/cni")
DEBIAN_PACKAGES = {
    "containerd": "containerd",
    "runc": "runc",
    "socat": "socat",
    "ip": "iproute2",
    "unshare": "util-linux",
    str(CNI_PLUGINS / "ptp"): "containernetworking-plugins",
}


def check_host() -> None:
    if os.geteuid() != 0:
        raise SandboxError("a real kubelet needs root")
    missing = [
        package for name, package in DEBIAN_PACKAGES.items() if not shutil.which(name, path=PATH)
    ]
    if not _has_static_busybox():
        missing.append("busybox-static")
    if missing:
        raise SandboxError(f"install these Debian packages first: {' '.join(missing)}")


@cache
def kubelet() -> Path:
    prefix = cache_folder() / f"kubernetes-node-{KUBERNETES_VERSION}"
    if not (installed := prefix / "installed").exists():
        print(f"Installing the kubelet in {prefix}", flush=True)
        package = f"kubernetes-node =={KUBERNETES_VERSION}"
        command = [sys.executable, str(INSTALLER), str(prefix), package]
        if subprocess.run(command, check=False).returncode != 0:
            raise SandboxError("could not install the kubelet from conda-forge")
        installed.touch()
    return prefix / "bin/kubelet"


def _has_static_busybox() -> bool:
    """The image has no libraries. `ldd` fails on a program that needs none."""
    linked = subprocess.run(["ldd", BUSYBOX], capture_output=True, check=False)
    return BUSYBOX.is_file() and linked.returncode != 0
