"""Starts etcd, the API server, the controller manager and the scheduler."""

import base64
import json
import secrets
from pathlib import Path
from typing import Any

from joiner_sandbox.cluster.certificates import write_certificates
from joiner_sandbox.cluster.kube import Access, Kube
from joiner_sandbox.processes import Processes, free_ports

SERVICE_CIDR = "10.100.0.0/16"
# As for a large cluster. At the defaults, 20 and 50 a second, 30,000 pods would take half an hour.
CLIENT_QPS = 500
CLIENT_BURST = 1000
# In megabytes. At the default of 100 the log would be rotated under whoever follows it.
AUDIT_LOG_SIZE = 100_000
# Enough to tell at any moment where each pod ran, and what each node and pool allowed.
AUDITED_CHANGES = [
    {
        "level": "RequestResponse",
        "verbs": ["create", "update", "patch", "delete"],
        "resources": [
            {"group": "", "resources": ["nodes", "nodes/status", "pods", "pods/*"]},
            {"group": "apps", "resources": ["replicasets", "statefulsets"]},
            {"group": "karpenter.sh", "resources": ["nodepools"]},
        ],
    },
    {
        "level": "RequestResponse",
        "verbs": ["delete"],
        "resources": [{"group": "karpenter.sh", "resources": ["nodeclaims"]}],
    },
]


class ControlPlane:
    def __init__(self, folder: Path, programs: dict[str, Path], processes: Processes) -> None:
        self._folder = folder
        self._programs = programs
        self._processes = processes
        self.certificates = write_certificates(folder)
        self._api_port, self._etcd_port, self._peer_port = free_ports(3)
        self.etcd_address = f"127.0.0.1:{self._etcd_port}"
        self.access = Access(
            endpoint=f"https://127.0.0.1:{self._api_port}",
            authority=self.certificates.authority,
            token=secrets.token_hex(),
            kubeconfig=folder / "kubeconfig",
            kubectl=programs["kubectl"],
        )
        authority = base64.b64encode(self.access.authority.read_bytes()).decode()
        cluster = {"server": self.access.endpoint, "certificate-authority-data": authority}
        self._write("kubeconfig", _kubeconfig(cluster, {"token": self.access.token}))
        self.kube = Kube(self.access)

    def start_api(
        self,
        authenticator: str,
        audited_groups: list[str],
        *flags: str,
        audits_changes: bool = False,
    ) -> None:
        """Returns before the server is ready. `authenticator` is the webhook's address."""
        etcd, peer = (f"http://127.0.0.1:{port}" for port in (self._etcd_port, self._peer_port))
        self._serve(
            "etcd",
            f"--data-dir={self._folder / 'etcd'}",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",
            # This etcd cannot be asked for its progress, which a list from the cache waits for.
            "--experimental-watch-progress-notify-interval=250ms",
        )
        tokens = self._folder / "tokens.csv"
        tokens.write_text(f"{self.access.token},admin,admin,system:masters\n")
        webhook = _kubeconfig({"server": f"http://{authenticator}"}, {})
        audit = {
            "apiVersion": "audit.k8s.io/v1",
            "kind": "Policy",
            "omitStages": ["RequestReceived"],
            "omitManagedFields": True,
            "rules": [
                *(AUDITED_CHANGES if audits_changes else []),
                {"level": "Metadata", "userGroups": audited_groups},
            ],
        }
        self._serve(
            "kube-apiserver",
            f"--etcd-servers={etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self._api_port}",
            f"--tls-cert-file={self.certificates.server}",
            f"--tls-private-key-file={self.certificates.server_key}",
            f"--service-cluster-ip-range={SERVICE_CIDR}",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self.certificates.service_account_key}",
            f"--service-account-signing-key-file={self.certificates.service_account_key}",
            "--authorization-mode=RBAC",
            f"--token-auth-file={tokens}",
            f"--authentication-token-webhook-config-file={self._write('webhook.json', webhook)}",
            "--authentication-token-webhook-version=v1",
            # EKS turns this on too, and it changes what GPU pods tolerate.
            "--enable-admission-plugins=ExtendedResourceToleration",
            "--allow-privileged",
            "--delete-collection-workers=8",
            # Streaming lists need a newer etcd. With the gate on, a watch with no version fails.
            "--feature-gates=WatchList=false",
            f"--audit-policy-file={self._write('audit-policy.json', audit)}",
            f"--audit-log-path={self._processes.log('audit')}",
            f"--audit-log-maxsize={AUDIT_LOG_SIZE}",
            *flags,
        )

    def restart_api(self) -> None:
        """Kills the API server, and returns when the next is ready."""
        self._processes.restart("kube-apiserver")
        self._processes.wait_until(self.kube.ready, "the API server")

    def start_controllers(self, **scheduler: object) -> None:
        """Install CRDs first: the garbage collector looks for new ones only twice a minute."""
        self._serve(
            "kube-controller-manager",
            f"--kubeconfig={self.access.kubeconfig}",
            f"--root-ca-file={self.certificates.authority}",
            f"--service-account-private-key-file={self.certificates.service_account_key}",
            f"--kube-api-qps={CLIENT_QPS}",
            f"--kube-api-burst={CLIENT_BURST}",
            "--leader-elect=false",
            "--secure-port=0",
        )
        self.start_scheduler(**scheduler)
        self._processes.wait_until(
            lambda: self.kube.get("serviceaccounts", "default"), "the controller manager"
        )

    def suspend_controllers(self) -> None:
        """Leaves nodes without a kubelet, and pods without an owner, as they are."""
        self._processes.suspend("kube-controller-manager")

    def start_scheduler(self, **settings: object) -> None:
        """`settings` are further fields of its configuration file."""
        scheduler = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": False},
            "clientConnection": {
                "kubeconfig": str(self.access.kubeconfig),
                "qps": CLIENT_QPS,
                "burst": CLIENT_BURST,
            },
            **settings,
        }
        config = self._write("scheduler.json", scheduler)
        self._serve("kube-scheduler", f"--config={config}", "--secure-port=0")

    def _serve(self, program: str, *arguments: str) -> None:
        # Go collects garbage less often, which spends spare memory to save scarce processor time.
        # An API server with 150,000 pods holds about 5 GiB, and near its limit does little else.
        limit = "12GiB" if program == "kube-apiserver" else "3GiB"
        settings = {"GOGC": "400", "GOMEMLIMIT": limit}
        self._processes.serve(program, [self._programs[program], *arguments], settings)

    def _write(self, name: str, content: dict[str, Any]) -> Path:
        path = self._folder / name
        path.write_text(json.dumps(content, indent=2))
        return path


def _kubeconfig(cluster: dict[str, str], user: dict[str, str]) -> dict[str, Any]:
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "sandbox", "cluster": cluster}],
        "users": [{"name": "sandbox", "user": user}],
        "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
        "current-context": "sandbox",
    }
