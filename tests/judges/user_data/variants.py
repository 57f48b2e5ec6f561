"""The AL2023 classes whose user data nodeadm reads."""

import base64
import gzip

from judges.user_data.variant import Variant, node_config

NODE_CONFIG = "Content-Type: application/node.eks.aws"
SHELL = 'Content-Type: text/x-shellscript; charset="us-ascii"'
BASE64 = "Content-Transfer-Encoding: base64"
SCRIPT = '#!/bin/bash\necho "it\'s $(date)" > /tmp/booted\n'
HEAD = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\n"
YAML = f"{HEAD}spec:\n  kubelet:\n    config:\n      registryPullQPS: 7\n"
KEPT = {"kubelet": {"config": {"registryPullQPS": 7}}}
TAINTS = [
    {"key": "example.com/team", "value": "shop", "effect": "NoSchedule"},
    {"key": "example.com/team", "value": "true", "effect": "NoExecute"},
    {"key": "bare", "effect": "PreferNoSchedule"},
]
STARTUP_TAINTS = [{"key": "example.com/starting", "value": "1e3", "effect": "NoSchedule"}]
LABELS = {"example.com/team": "shop", "empty": "", "number": "007", "flag": "true", "a_b.c": "null"}
EVERY_COMMON_SETTING = {
    "maxPods": 20,
    "podsPerCore": 12,
    "clusterDNS": ["10.0.0.53", "10.0.1.53"],
    "kubeReserved": {"cpu": "200m", "memory": "1Gi", "ephemeral-storage": "3Gi", "pid": "1000"},
    "systemReserved": {"cpu": "0.1", "memory": "100M", "ephemeral-storage": "1G"},
    "evictionHard": {"memory.available": "300Mi", "nodefs.available": "2Gi"},
    "evictionSoft": {"memory.available": "500Mi"},
    "evictionSoftGracePeriod": {"memory.available": "1m30s"},
    "evictionMaxPodGracePeriod": 60,
    "imageGCHighThresholdPercent": 70,
    "imageGCLowThresholdPercent": 50,
    "cpuCFSQuota": False,
}
CONTAINERD = "[plugins.'io.containerd.grpc.v1.cri'.containerd]\ndiscard_unpacked_layers = false\n"


def mime(*parts: tuple[str, str], boundary: str = "//") -> str:
    """Each part is its headers and its body."""
    body = "".join(f"--{boundary}\n{headers}\n\n{text}\n" for headers, text in parts)
    head = f'MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="{boundary}"'
    return f"{head}\n\n{body}--{boundary}--\n"


def _own(text: str) -> Variant:
    return Variant({"userData": text})


def _kept(text: str) -> Variant:
    return Variant({"userData": text}, keeps=KEPT)


def _encoded(data: bytes) -> str:
    return base64.encodebytes(data).decode()


def _nested(document: str) -> tuple[str, str]:
    headers, _, body = document.partition("\n\n")
    return headers, body


VALID = {
    "plain": Variant(),
    "arm": Variant(instance_type="m6g.large"),
    "nvidia": Variant(instance_type="g5.xlarge"),
    "neuron": Variant(instance_type="inf2.xlarge"),
    "raid0": Variant({"instanceStorePolicy": "RAID0"}, "m5d.large"),
    "labels": Variant(labels=LABELS),
    "many-labels": Variant(labels={f"example.com/key-{n}": "v" * 63 for n in range(90)}),
    "taints": Variant(taints=TAINTS, startup_taints=STARTUP_TAINTS),
    "common-settings": Variant({"kubelet": EVERY_COMMON_SETTING}),
    "other-settings": Variant(
        {"kubelet": {"shutdownGracePeriod": "45s", "featureGates": {"MemoryQoS": True}}}
    ),
    "script": _own(SCRIPT),
    "script-without-first-line": _own("echo hello"),
    "script-in-utf8": _own("#!/bin/sh\necho 'größe 日本'\n"),
    "script-with-crlf": _own("\ufeff" + SCRIPT.replace("\n", "\r\n")),
    "script-that-writes-yaml": _own(f"#!/bin/sh\ncat > /tmp/own <<END\n{YAML}END\n"),
    "script-with-boundaries": _own(f"#!/bin/sh\ncat <<END\n{mime((NODE_CONFIG, 'a: ['))}END\n"),
    "cloud-config": _own("#cloud-config\npackages: [jq]\n"),
    "cloud-boothook": _own("#cloud-boothook\n#!/bin/sh\necho early\n"),
    "yaml": _kept(YAML),
    "yaml-with-crlf": _kept("\ufeff" + YAML.replace("\n", "\r\n")),
    "yaml-documents": _kept(f"# Ours\n---\n{HEAD}---\n{YAML}---\n"),
    "yaml-unknown-field": _kept(f"{YAML}  later: {{setting: 1}}\n"),
    "json": _kept(node_config(**KEPT)),
    "containerd": Variant(
        {"userData": node_config(containerd={"config": CONTAINERD})},
        keeps={"containerd": {"config": CONTAINERD}},
    ),
    "own-local-disks": Variant(
        {"userData": node_config(instance={"localStorage": {"strategy": "Mount"}})},
        "m5d.large",
        keeps={"instance": {"localStorage": {"strategy": "Mount"}}},
    ),
    "own-values-lose": Variant(
        {
            "kubelet": {"clusterDNS": ["10.0.0.53"], "kubeReserved": {"cpu": "90m"}},
            "userData": node_config(
                cluster={"name": "other", "cidr": "172.20.0.0/16"},
                kubelet={
                    "flags": ["--node-labels=own=kept,example.com/team=own"],
                    "config": {
                        "maxPods": 5,
                        "clusterDNS": ["10.9.9.9"],
                        "kubeReserved": {"cpu": "1", "memory": "1Gi"},
                        "registerWithTaints": [{"key": "own", "effect": "NoSchedule"}],
                    },
                },
            ),
        },
        labels=LABELS,
        keeps={"kubelet": {"config": {"kubeReserved": {"memory": "1Gi"}}}},
    ),
    "mime": _kept(mime((SHELL, SCRIPT), (NODE_CONFIG, YAML))),
    "mime-with-crlf": _kept(mime((SHELL, SCRIPT), (NODE_CONFIG, YAML)).replace("\n", "\r\n")),
    "mime-nested": _kept(mime(_nested(mime((NODE_CONFIG, YAML), boundary="in")), (SHELL, SCRIPT))),
    "mime-single-part": _kept(f"{NODE_CONFIG}\n\n{YAML}"),
    "mime-unclosed": _kept(mime((NODE_CONFIG, YAML)).removesuffix("--//--\n")),
    "mime-in-capitals": _kept(mime(("CONTENT-TYPE: Application/Node.EKS.AWS; a=b", YAML))),
    "mime-base64": _kept(mime((f"{NODE_CONFIG}\n{BASE64}", _encoded(YAML.encode())))),
    "mime-bare-base64": _kept(mime((NODE_CONFIG, _encoded(YAML.encode())))),
    "mime-gzip": _kept(
        mime((f"{NODE_CONFIG}\n{BASE64}", _encoded(gzip.compress(YAML.encode(), mtime=0))))
    ),
    "mime-quoted-printable": _kept(
        mime(
            (
                f"{NODE_CONFIG}\nContent-Transfer-Encoding: quoted-printable",
                YAML.replace("7", "=37"),
            )
        )
    ),
}

# Slips that a user can make. Joiner must refuse each, or else write what nodeadm takes.
SLIPS = {
    "not-yaml": _own(mime((NODE_CONFIG, "a: ["))),
    "no-kind": _own("apiVersion: node.eks.aws/v1alpha1\nspec: {}\n"),
    "other-version": _own(YAML.replace("v1alpha1", "v1")),
    "flags-as-text": _own(node_config(kubelet={"flags": "--v=2"})),
    "flag-as-map": _own(f"{HEAD}spec:\n  kubelet:\n    flags:\n      - --v: 2\n"),
    "config-as-text": _own(node_config(kubelet={"config": "maxPods: 5"})),
    "containerd-as-map": _own(node_config(containerd={"config": {"version": 2}})),
    "gate-as-text": _own(node_config(featureGates={"InstanceIdNodeName": "true"})),
    "authority-not-base64": _own(node_config(cluster={"certificateAuthority": "${CA}"})),
    "empty-part": _own(mime((NODE_CONFIG, ""), (SHELL, SCRIPT))),
    "comment-part": _own(mime((NODE_CONFIG, "# Nothing yet"))),
    "base64-of-no-config": _own(mime((NODE_CONFIG, _encoded(b"a: [")))),
    "no-line-after-headers": _own(mime((f"{SHELL}\n#!/bin/bash\necho hello", "echo again"))),
    "broken-content-type": _own(mime(("Content-Type: text/x-shellscript; charset", SCRIPT))),
}
