"""The files that a machine boots from, with nodeadm's reading of its user data."""

import base64
import json
import re
import shlex
from pathlib import Path
from typing import Any
from uuid import uuid4

from joiner_sandbox.aws.client import Instance
from joiner_sandbox.cluster.kube import Access
from joiner_sandbox.nodes.capacity import GIB
from judges.real_node import image, programs
from judges.user_data import nodeadm

CONFIG = "/etc/kubernetes/kubelet/config.json"
KUBECONFIG = "/etc/kubernetes/kubeconfig"
TYPE = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
# Where this machine is no EC2 instance. None of these bears on allocatable.
LOCAL_SETTINGS = {
    "cgroupDriver": "cgroupfs",
    "makeIPTablesUtilChains": False,
    "oomScoreAdj": 0,
    # The host's, if it has any.
    "failSwapOn": False,
    "failCgroupV1": False,
}
# A kubelet checks for these, which AL2023 has. They are only shown to it, and never set.
KERNEL_SETTINGS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
}
CONTAINERD = f"""\
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{image.IMAGE}"
restrict_oom_score_adj = true
disable_apparmor = true
cni.bin_dir = "{programs.CNI_PLUGINS}"
"""
POD_NETWORK = {
    "cniVersion": "0.4.0",
    "name": "pods",
    "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "192.168.0.0/24"}}],
}


def memory_kib(instance: Instance) -> int:
    """Less than the nominal size, and like a kernel's no round number."""
    return instance.memory_mib * 1024 * 95 // 100 // 4 * 4


def disk_bytes(instance: Instance) -> int:
    return instance.volumes["/dev/xvda"] * GIB


def write(folder: Path, instance: Instance, access: Access) -> None:
    reading = nodeadm.read(instance)
    cluster, kubelet = reading.spec["cluster"], reading.spec["kubelet"]
    authority = reading.defaults["authentication"]["x509"]["clientCAFile"]
    own_flags = reading.flags | {
        "config": CONFIG,
        "config-dir": f"{CONFIG}.d",
        "kubeconfig": KUBECONFIG,
        "node-ip": instance.private_ip,
    }
    flags = [f"--{name}={value}" for name, value in own_flags.items()] + kubelet.get("flags", [])
    settings = {
        "NAME": instance.private_dns_name,
        "ADDRESS": instance.private_ip,
        "API_PORT": access.endpoint.rpartition(":")[2],
        "DISK_BYTES": str(disk_bytes(instance)),
        "KUBELET": str(programs.kubelet()),
        "KUBELET_FLAGS": " ".join(flags),
    }
    total = f"MemTotal: {memory_kib(instance)} kB"
    texts = {
        "settings": "".join(f"{name}={shlex.quote(text)}\n" for name, text in settings.items()),
        CONFIG: json.dumps(reading.defaults | LOCAL_SETTINGS),
        f"{CONFIG}.d/user-data.conf": json.dumps(TYPE | kubelet.get("config", {})),
        KUBECONFIG: json.dumps(_kubeconfig(instance, cluster, authority, access)),
        authority: base64.b64decode(cluster["certificateAuthority"]).decode(),
        "etc/containerd/config.toml": CONTAINERD,
        "etc/cni/net.d/pods.conflist": json.dumps(POD_NETWORK),
        "etc/machine-id": uuid4().hex,
        "etc/os-release": 'PRETTY_NAME="Real kubelet"\n',
        "etc/passwd": "root:x:0:0::/:/bin/sh\n",
        "etc/hosts": "127.0.0.1 localhost\n",
        "etc/resolv.conf": "",
        "shown/proc/meminfo": re.sub("MemTotal:.*", total, Path("/proc/meminfo").read_text()),
        "shown/sys/devices/system/cpu/online": f"0-{instance.vcpus - 1}\n",
        **{f"shown/proc/sys/{name}": f"{value}\n" for name, value in KERNEL_SETTINGS.items()},
    }
    for name, text in texts.items():
        file = folder / name.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    (folder / "image.tar").write_bytes(image.archive())
    (folder / "root").mkdir()


def _kubeconfig(
    instance: Instance, cluster: dict[str, str], authority: str, access: Access
) -> dict[str, Any]:
    """With the name and group that EKS gives to a node's role."""
    server = {"server": cluster["apiServerEndpoint"], "certificate-authority": authority}
    name = f"system:node:{instance.private_dns_name}"
    user = {"token": access.token, "as": name, "as-groups": ["system:nodes"]}
    return {
        "clusters": [{"name": "node", "cluster": server}],
        "users": [{"name": "node", "user": user}],
        "contexts": [{"name": "node", "context": {"cluster": "node", "user": "node"}}],
        "current-context": "node",
    }
