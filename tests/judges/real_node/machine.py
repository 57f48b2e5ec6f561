"""One instance, as a kubelet and containerd in namespaces of their own."""

import re
import subprocess
from pathlib import Path

from joiner_sandbox.aws.client import Instance
from joiner_sandbox.cluster.kube import Kube, KubeError, Object
from joiner_sandbox.nodes.objects import cloud_initialisation
from joiner_sandbox.waiting import wait_for
from judges.real_node import files, programs
from judges.user_data.nodeadm import NO_AWS

POWER = Path(__file__).with_name("power.sh")
CONFLICT = 409


class KubeletEnded(Exception):
    """With the last entry of its log."""


class Machine:
    def __init__(self, folder: Path, instance: Instance, kube: Kube) -> None:
        self.folder = folder
        self.instance = instance
        self.name = instance.private_dns_name
        self._kube = kube
        files.write(folder, instance, kube.access)
        with (folder / "boot.log").open("wb") as log:
            self._power = subprocess.Popen(
                ["sh", POWER, folder],
                env={"PATH": programs.PATH, **NO_AWS},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                # So that it outlives whatever ends this process's group, and cleans up.
                start_new_session=True,
            )

    def registered(self) -> Object:
        """The Node, as the kubelet made it and Joiner may since have changed it."""

        def node() -> Object | None:
            if (self.folder / "kubelet-ended").exists():
                raise KubeletEnded(_last_entry((self.folder / "kubelet.log").read_text()))
            return self._kube.get("nodes", self.name)

        return wait_for(node, f"the node to register; its logs are in {self.folder}", 90)

    def initialise(self) -> None:
        """The cloud controller's part."""
        while True:
            patch = cloud_initialisation(self.registered(), self.instance)
            try:
                self._kube.patch("nodes", self.name, patch)
                return
            except KubeError as error:
                if error.status != CONFLICT:
                    raise

    def power_off(self) -> None:
        if self._power.returncode is None:
            self._power.communicate()


def _last_entry(log: str) -> str:
    """An entry starts with its level and date, and can have several lines."""
    return re.split(r"\n(?=[A-Z]\d{4} )", log.strip())[-1]
