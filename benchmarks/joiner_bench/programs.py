"""Builds, once, the control plane's programs that are newer than conda-forge's."""

import json
import re
import shutil
import tempfile
from pathlib import Path

from joiner_sandbox.cluster.programs import cache_folder
from joiner_sandbox.errors import SandboxError
from joiner_sandbox.go import go

ETCD_VERSION = "3.5.21"
ETCD = "go.etcd.io/etcd/server/v3"
KUBERNETES = "k8s.io/kubernetes"
SERVERS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")


def newer_etcd() -> Path | None:
    """The folder that holds it, or `None` without Go.

    From 3.5.13 on, the API server answers a consistent list from its cache. With the pinned one it
    decodes every pod in etcd to find the pending ones.
    """
    folder = cache_folder() / f"etcd-{ETCD_VERSION}"
    if (folder / "etcd").is_file():
        return folder
    if not shutil.which("go"):
        return None
    print(f"Building etcd {ETCD_VERSION} in {folder}", flush=True)
    with tempfile.TemporaryDirectory() as module:
        go(module, "mod", "init", "build")
        go(module, "get", f"{ETCD}@v{ETCD_VERSION}")
        go(module, "build", "-o", str(folder / "etcd"), ETCD)
    return folder


def kubernetes(version: str) -> Path:
    """The folder that holds this release's servers, and the newer etcd."""
    if not (parts := re.fullmatch(r"1\.(\d+)\.(\d+)", version)):
        raise SandboxError(f"{version!r} is not a release of Kubernetes, such as 1.37.2")
    folder = cache_folder() / f"kubernetes-{version}-etcd-{ETCD_VERSION}"
    if (folder / "etcd").is_file():
        return folder
    if not shutil.which("go") or not (etcd := newer_etcd()):
        raise SandboxError(f"Kubernetes {version} is built from source, which needs Go")
    print(f"Building Kubernetes {version} in {folder}", flush=True)
    with tempfile.TemporaryDirectory() as module:
        go(module, "mod", "init", "build")
        fetched = json.loads(go(module, "mod", "download", "-json", f"{KUBERNETES}@v{version}"))
        # Its go.mod takes these from folders that the module leaves out. Each has its own release.
        staged = re.findall(r"(\S+) => \./staging/", Path(fetched["GoMod"]).read_text())
        replaced = (f"-replace={name}={name}@v0.{parts[1]}.{parts[2]}" for name in staged)
        go(module, "mod", "edit", f"-require={KUBERNETES}@v{version}", *replaced)
        stamp = f"-ldflags=-X k8s.io/component-base/version.gitVersion=v{version}"
        commands = (f"{KUBERNETES}/cmd/{name}" for name in SERVERS)
        go(module, "build", "-mod=mod", stamp, "-o", f"{folder}/", *commands)
    # Last, since it marks the folder as whole.
    (folder / "etcd").symlink_to(etcd / "etcd")
    return folder
