"""The only container image: the host's busybox, which sleeps unless told otherwise."""

import hashlib
import io
import json
import platform
import tarfile
from functools import cache

from judges.real_node.programs import BUSYBOX

IMAGE = "localhost/busybox:local"
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine())


@cache
def archive() -> bytes:
    """In the form of `docker save`, which `ctr images import` takes."""
    layer = _tar({"bin/sh": BUSYBOX.read_bytes()})
    config = {
        "architecture": ARCHITECTURE,
        "os": "linux",
        "config": {"Cmd": ["/bin/sh", "-c", "trap exit TERM; sleep 9999 & wait"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [IMAGE], "Layers": ["layer.tar"]}]
    documents = {"config.json": config, "manifest.json": manifest}
    return _tar({"layer.tar": layer} | {k: json.dumps(v).encode() for k, v in documents.items()})


def _tar(files: dict[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            tar.addfile(entry, io.BytesIO(content))
    return packed.getvalue()
