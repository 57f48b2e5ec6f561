"""AL2023's bootstrap program, built once from its Go module. It is only ever given a file."""

import hashlib
import json
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from joiner_sandbox.aws.client import Instance
from joiner_sandbox.aws.config import REGION
from joiner_sandbox.cluster.programs import KUBERNETES_VERSION, cache_folder
from joiner_sandbox.errors import SandboxError
from joiner_sandbox.go import go

MODULE = "github.com/awslabs/amazon-eks-ami/nodeadm"
VERSION = "v0.0.0-20250219002025-c3b5cd3d2fd9"
CHECKSUM = "h1:fopAsvwV3w+MGIX3oWqq0YmwL+lr/ik+wXt0gyDaEEY="
OWN_SOURCE = Path(__file__).with_name("kubelet_settings")
ADDED = {"main.go": "cmd/kubelet-settings/main.go", "defaults.go": "internal/kubelet/added.go"}
NO_AWS = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
}


class Refused(Exception):
    """nodeadm ended with an error, so the instance would never start its kubelet."""


@dataclass(frozen=True)
class Reading:
    spec: dict[str, Any]
    """Every NodeConfig of the user data, merged."""
    defaults: dict[str, Any]
    """The kubelet's main configuration file. `spec.kubelet.config` is a drop-in over it."""
    flags: dict[str, str]
    """nodeadm's own, which come before `spec.kubelet.flags`."""


def check(user_data: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "user-data")).write_text(user_data)
        try:
            _run("nodeadm", "config", "check", "--config-source", file.as_uri())
        except Refused as log:
            raise Refused(json.loads(str(log).splitlines()[-1])["error"]) from None


def read(instance: Instance) -> Reading:
    details = {
        "id": instance.id,
        "region": REGION,
        "type": instance.instance_type,
        "availabilityZone": instance.zone,
        "privateDnsName": instance.private_dns_name,
    }
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "user-data")).write_text(instance.user_data)
        # nodeadm counts processors in this folder, in place of the machine's.
        for cpu in range(instance.vcpus):
            Path(folder, f"cpu{cpu}").touch()
        arguments = (str(file), json.dumps(details), f"v{KUBERNETES_VERSION}")
        printed = _run("kubelet-settings", *arguments, CPU_DIR=folder, NODE_DIR=folder)
    return Reading(**json.loads(printed))


def pod_limits() -> dict[str, int]:
    return dict(json.loads(_run("kubelet-settings")))


@cache
def programs() -> Path:
    """The folder of `nodeadm`, as published, and of `kubelet-settings`."""
    digest = hashlib.sha256(b"".join((OWN_SOURCE / name).read_bytes() for name in ADDED))
    folder = cache_folder() / f"nodeadm-{VERSION}-{digest.hexdigest()[:8]}"
    if not (folder / "kubelet-settings").is_file():
        _build(folder)
    return folder


def _build(folder: Path) -> None:
    print(f"Building nodeadm {VERSION} in {folder}", flush=True)
    with tempfile.TemporaryDirectory() as work:
        fetched = json.loads(go(work, "mod", "download", "-json", f"{MODULE}@{VERSION}"))
        if fetched["Sum"] != CHECKSUM:
            raise SandboxError(f"nodeadm's checksum is {fetched['Sum']}, not {CHECKSUM}")
        shutil.unpack_archive(fetched["Zip"], work)
        module = Path(work, f"{MODULE}@{VERSION}")
        # The module has the list of its vendored code, but not the code.
        build = ("build", "-mod=readonly", "-o", f"{folder}/")
        go(module, *build, "./cmd/nodeadm")
        for name, place in ADDED.items():
            (module / place).parent.mkdir(exist_ok=True)
            shutil.copy(OWN_SOURCE / name, module / place)
        go(module, *build, "./cmd/kubelet-settings")


def _run(program: str, *arguments: str, **variables: str) -> str:
    command = [str(programs() / program), *arguments]
    done = subprocess.run(
        command, env=NO_AWS | variables, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        raise Refused(done.stderr.strip())
    return done.stdout
