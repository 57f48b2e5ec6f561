"""A whole sandbox: the control plane, AWS, the functions and the nodes."""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from joiner_sandbox.account import Account, principal
from joiner_sandbox.aws.config import (
    ADMIN_ROLE_ARN,
    NODE_ROLE_ARN,
    WINDOWS_NODE_ROLE_ARN,
    ZONES,
    Config,
    Entry,
)
from joiner_sandbox.cluster.authenticator import Authenticator
from joiner_sandbox.cluster.backdating import backdate_claim
from joiner_sandbox.cluster.control_plane import SERVICE_CIDR, ControlPlane
from joiner_sandbox.cluster.kube import Access
from joiner_sandbox.cluster.programs import KUBERNETES_VERSION, find_programs
from joiner_sandbox.cluster.wipe import wipe
from joiner_sandbox.deployment.api import Api
from joiner_sandbox.deployment.cloudformation import CloudFormation
from joiner_sandbox.deployment.lambda_api import LambdaApi
from joiner_sandbox.deployment.resources import Resources
from joiner_sandbox.errors import SandboxError
from joiner_sandbox.folder import Folder
from joiner_sandbox.functions.fleet import Functions
from joiner_sandbox.functions.host import LambdaHost
from joiner_sandbox.installation import Installation
from joiner_sandbox.nodes.kubelet import Kubelet
from joiner_sandbox.nodes.user_data import Cluster
from joiner_sandbox.processes import Processes
from joiner_sandbox.tap.proxy import Tap
from joiner_sandbox.template.intrinsics import as_text
from joiner_sandbox.template.reader import STACK_NAME, read_stack
from joiner_sandbox.template.stack import Function, Queue, Stack

CHECKOUT = Path(__file__).resolve().parents[2]
CLUSTER_NAME = "sandbox"
NAMESPACE = "joiner"
PARAMETERS = {
    "ClusterName": CLUSTER_NAME,
    "Mode": "active",
    "NodeRoleArns": NODE_ROLE_ARN,
    "WindowsNodeRoleArns": WINDOWS_NODE_ROLE_ARN,
}
SERVICE_CIDRS = {"ipv4": SERVICE_CIDR, "ipv6": "fd00:5a:1::/108"}
# What the cluster has before the stack is deployed.
ADMIN_ENTRY = Entry(ADMIN_ROLE_ARN, "STANDARD", ["system:masters"])
ADMIN_POLICY = "AmazonEKSClusterAdminPolicy"
WATCHED = {"pods", "nodes", "nodepools", "nodeclaims"}
CLASSES = {"ec2nodeclasses", "joinernodeclasses"}
KEPT_CONFIG_MAPS = ("joiner-catalog", "kube-root-ca.crt")


def _default_binaries() -> Path:
    target = CHECKOUT / (os.environ.get("CARGO_TARGET_DIR") or "target")
    return _path_in("JOINER_BINARIES") or target / "debug"


def _path_in(variable: str) -> Path | None:
    return Path(value) if (value := os.environ.get(variable)) else None


@dataclass(frozen=True)
class Options:
    parameters: Mapping[str, object] = field(default_factory=dict)
    """The template's."""
    prices: Path | None = None
    binaries: Path = field(default_factory=_default_binaries)
    control_plane: Path | None = field(default_factory=lambda: _path_in("JOINER_CONTROL_PLANE"))
    """A folder of programs that replace the pinned ones."""
    template: Path = CHECKOUT / "template.yaml"
    existing_crds: Path | None = field(default_factory=lambda: _path_in("JOINER_EXISTING_CRDS"))
    """A folder of CRDs that the cluster has before the installer runs."""
    ip_family: str = field(default_factory=lambda: os.environ.get("JOINER_IP_FAMILY") or "ipv4")
    cluster_version: str = field(
        default_factory=lambda: os.environ.get("JOINER_CLUSTER_VERSION") or Config.cluster_version
    )
    """These two are what EKS reports and nodes go by. The control plane stays as it is."""
    zones: Sequence[str] = ZONES
    scheduler: Mapping[str, object] = field(default_factory=dict)
    """Further fields of kube-scheduler's configuration file."""
    tapped: bool = False
    """Whether the functions' calls pass through `Sandbox.tap`."""
    audits_changes: bool = False
    """Whether the audit log also has everyone's writes to pods, nodes and pools, in full."""
    lambda_host: type[LambdaHost] = LambdaHost
    """What runs the functions."""
    api_flags: tuple[str, ...] = ()
    """Further flags of the API server."""
    installed: bool = True
    """Otherwise there is no stack, and whoever makes one brings the functions."""

    def __post_init__(self) -> None:
        if self.ip_family not in SERVICE_CIDRS:
            raise SandboxError(f"the IP family is ipv4 or ipv6, not {self.ip_family!r}")
        if not re.fullmatch(r"1\.\d+", self.cluster_version):
            raise SandboxError(f"the cluster version {self.cluster_version!r} is not like 1.32")


class Sandbox:
    """Runs for the length of a `with` block."""

    examples = CHECKOUT / "examples"

    def __init__(self, directory: Path, options: Options | None = None) -> None:
        self.directory = directory.resolve()
        self._options = options or Options()
        self._account = Account()
        self.aws = self._account.control
        self.stack = self._read_stack({})

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            self._start(cleanup)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def check(self) -> None:
        """Raises if a part of the sandbox has ended or failed."""
        self._processes.check()
        if self._options.tapped and self.tap.failures:
            raise SandboxError("an interceptor failed") from self.tap.failures.pop()

    def frozen(self, server: str) -> AbstractContextManager[None]:
        """Holds a server, such as `kube-controller-manager`, still during a `with` block."""
        return self._processes.frozen(server)

    def backdate(self, claim: str, seconds: float) -> None:
        """Makes a NodeClaim and its node look that much older. `aws.backdate` ages an instance."""
        backdate_claim(self.kube, self.control_plane.etcd_address, claim, seconds)

    def client(self, service: str, function: str | None = None) -> Any:
        """A boto3 client with the function's credentials, or else the administrator's."""
        return self._account.client(service, self.stack.functions[function] if function else None)

    def aws_variables(self) -> dict[str, str]:
        """What points another program's SDK at the local AWS, as the administrator."""
        return self._account.variables()

    def queue_url(self, function: str) -> str:
        return self._queue(function).url

    def wake(self, function: str, body: str = "{}") -> None:
        self.client("sqs").send_message(QueueUrl=self.queue_url(function), MessageBody=body)

    def queued(self, function: str) -> int:
        """The function's messages that are waiting, delayed or being handled."""
        return self._account.messages_in(self._queue(function))

    def redeliver(self, function: str) -> None:
        """Brings back the function's failed messages without waiting for their timeout."""
        self.aws.redeliver(self._queue(function).name)

    def dead_letters(self, function: str) -> int:
        arn = self._queue(function).dead_letter_arn
        return self._account.messages_in(self.stack.queues[arn]) if arn else 0

    def logs(self, name: str) -> list[dict[str, Any]]:
        """A function's log since the last reset. `audit` has the functions' Kubernetes requests."""
        return self._folder.read_log(name)

    def reset(self, **parameters: object) -> None:
        """Returns to an empty cluster, with the functions deployed under these parameters.

        The catalog stays, since it is slow to build. So do the roles and queues of the start.
        """
        self.check()
        stack = self._next_stack(parameters)
        self.functions.undeploy()
        self.kubelet.reset()
        self._account.wipe(self.stack)
        wipe(self.kube)
        for each in self.kube.list("configmaps", NAMESPACE):
            if (name := each["metadata"]["name"]) not in KEPT_CONFIG_MAPS:
                self.kube.delete("configmaps", name, NAMESPACE)
        self._folder.skip_logs()
        self._deploy(stack)

    def redeploy(self, **parameters: object) -> None:
        """Updates the stack to these parameters, and leaves the cluster as it is."""
        self._deploy(self._next_stack(parameters))

    def upgrade(self, binaries: Path) -> None:
        """Ends the functions wherever they are, and deploys another build with its installer."""
        self.functions.undeploy()
        self.installation.host.undeploy()
        self._folder.take_binaries(binaries, self._binaries)
        self.reinstall()
        self._deploy(self.stack)

    def reinstall(self) -> None:
        """Has the installer put back the CRDs and RBAC, as `joiner repair` does."""
        [resource] = self.stack.custom_resources
        answer = self.installation.request("Update", resource)
        if answer["Status"] != "SUCCESS":
            raise SandboxError(f"the installer failed: {answer['Reason']}")

    def _next_stack(self, parameters: Mapping[str, object]) -> Stack:
        stack = self._read_stack(parameters)
        if new := stack.functions.keys() - self._principals:
            raise SandboxError(f"the sandbox was started without {', '.join(sorted(new))}")
        return stack

    def _deploy(self, stack: Stack) -> None:
        self.stack = stack
        self.installation.converge(stack.custom_resources[0])
        self._functions.deploy(stack)
        self._wait_for_watcher()

    def _start(self, cleanup: ExitStack) -> None:
        installers = {each.function.name: each.function for each in self.stack.custom_resources}
        functions = self.stack.functions | installers
        self._principals = {name: principal(each) for name, each in functions.items()}
        if (prices := self._options.prices) and not prices.is_file():
            raise SandboxError(f"the price file {prices} does not exist")
        self._folder = folder = Folder(self.directory)
        cleanup.callback(folder.close)
        self._binaries = {each.binary for each in functions.values()}
        if self._options.installed:
            folder.take_binaries(self._options.binaries, self._binaries)
        programs = find_programs(self._options.control_plane)
        folder.start_logs([*functions, *programs.keys() - {"kubectl"}, "audit", "aws", "sandbox"])
        _log_to(folder.logs / "sandbox.log", cleanup)
        self._processes = Processes(folder.logs, folder.ready)
        cleanup.callback(self._processes.stop)

        authenticator, api = Authenticator(self.aws), Api()
        cleanup.callback(authenticator.close)
        cleanup.callback(api.close)
        self.control_plane = control_plane = ControlPlane(folder.state, programs, self._processes)
        access, self.kube = control_plane.access, control_plane.kube
        if self._options.tapped:
            self.tap = Tap(self._account.endpoint, access.endpoint, control_plane.certificates)
            cleanup.callback(self.tap.close)
        audited = [group for entry in self.stack.access_entries for group in entry.groups]
        control_plane.start_api(
            authenticator.address,
            audited,
            *self._options.api_flags,
            audits_changes=self._options.audits_changes,
        )
        cluster = self._cluster(access)
        self._start_aws(cluster, api)
        self._processes.wait_until(self.kube.ready, "the API server")
        self._processes.wait_until(self.aws.ready, "the local AWS")
        self._install(cleanup)
        control_plane.start_controllers(**self._options.scheduler)

        self.kubelet = Kubelet(cluster, access, self.aws, self.client("ec2"))
        cleanup.callback(self.kubelet.stop)
        self._start_functions(cleanup)
        self._serve_deployments(api)
        variables = {"KUBECONFIG": str(access.kubeconfig), **self._account.variables()}
        folder.write_env(variables, access.kubectl)
        folder.ready.touch()

    def _cluster(self, access: Access) -> Cluster:
        return Cluster(
            name=CLUSTER_NAME,
            endpoint=self.tap.kubernetes_endpoint if self._options.tapped else access.endpoint,
            authority=access.authority.read_text(),
            service_cidr=SERVICE_CIDRS[self._options.ip_family],
            kubelet_version=f"v{KUBERNETES_VERSION}",
        )

    def _start_aws(self, cluster: Cluster, api: Api) -> None:
        is_installed = self._options.installed
        config = Config(
            port=self._account.port,
            cluster_name=cluster.name,
            cluster_endpoint=cluster.endpoint,
            cluster_ca=cluster.authority,
            cluster_version=self._options.cluster_version,
            service_cidr=cluster.service_cidr,
            zones=self._options.zones,
            prices_csv=str(self._options.prices.resolve()) if self._options.prices else None,
            principals=list(self._principals.values()) if is_installed else [],
            access_entries=[ADMIN_ENTRY, *(self.stack.access_entries if is_installed else [])],
            deployment_address=api.address,
        )
        self._account.start(config, self._folder.state, self._processes)

    def _install(self, cleanup: ExitStack) -> None:
        binding = ["--clusterrole=cluster-admin", f"--group={ADMIN_POLICY}"]
        self.kube.kubectl("create", "clusterrolebinding", ADMIN_POLICY.lower(), *binding)
        if crds := self._options.existing_crds:
            self.kube.kubectl("apply", "--server-side", f"--filename={crds}")
        host = self._options.lambda_host(
            self._folder.binaries, self._processes, self._function_variables
        )
        cleanup.callback(host.undeploy)
        self.installation = Installation(host)
        if self._options.installed:
            self.installation.converge(self.stack.custom_resources[0])

    def _start_functions(self, cleanup: ExitStack) -> None:
        self.functions = self._options.lambda_host(
            self._folder.binaries, self._processes, self._function_variables
        )
        self._functions = Functions(self.functions, self._account)
        self.pollers = self._functions.pollers
        cleanup.callback(self._functions.undeploy)
        if self._options.installed:
            self._account.create_queues_and_rules(self.stack)
            self._account.create_log_streams(self.stack)
            self._deploy(self.stack)

    def _serve_deployments(self, api: Api) -> None:
        parts = self._functions, self.installation, self._folder.binaries
        resources = Resources(self._account, CLUSTER_NAME, *parts)
        self.cloudformation = CloudFormation(self._account, resources)
        self.lambda_api = LambdaApi(self.installation)
        api.actions = self.cloudformation.actions() | self.lambda_api.actions()
        if self._options.installed:
            given = {k: as_text(v) for k, v in {**PARAMETERS, **self._options.parameters}.items()}
            template, name = self._options.template.read_text(), f"joiner-{CLUSTER_NAME}"
            self.cloudformation.adopt(name, STACK_NAME, template, given, self.installation.data)

    def _function_variables(self, function: Function) -> dict[str, str]:
        tapped = {"AWS_ENDPOINT_URL": self.tap.aws_endpoint} if self._options.tapped else {}
        return self._account.variables(function) | tapped

    def _wait_for_watcher(self) -> None:
        """A change made before its watches are open would wait for the next sweep."""
        if not (watcher := self.stack.functions.get("watcher")):
            return

        def is_watching_or_over() -> bool:
            watched = {
                call["objectRef"]["resource"]
                for call in self.logs("audit")
                if call["stage"] == "ResponseStarted"
                and call["user"]["username"] == watcher.role_arn
            }
            is_watching = watched >= WATCHED and watched & CLASSES
            return bool(is_watching or self.functions.invocations("watcher"))

        self._processes.wait_until(is_watching_or_over, "the watcher's watches")

    def _read_stack(self, parameters: Mapping[str, object]) -> Stack:
        values = {**PARAMETERS, **self._options.parameters, **parameters}
        return read_stack(self._options.template, values, self._account.endpoint)

    def _queue(self, function: str) -> Queue:
        for mapping in self.stack.mappings:
            if mapping.function == function:
                return mapping.queue
        raise SandboxError(f"no queue feeds {function}")


def _log_to(path: Path, cleanup: ExitStack) -> None:
    handler = logging.FileHandler(path)
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logger = logging.getLogger(__package__)
    logger.addHandler(handler)
    cleanup.callback(handler.close)
    cleanup.callback(logger.removeHandler, handler)
