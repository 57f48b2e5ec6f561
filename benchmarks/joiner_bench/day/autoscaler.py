"""What a day needs of either autoscaler's cluster."""

from dataclasses import dataclass
from typing import Protocol

from joiner_sandbox.cluster.kube import Kube
from joiner_sandbox.nodes.api import Api

REGISTER_SECONDS = 3
READY_SECONDS = 3
NOTICE_SECONDS = 120
SETTINGS = ("EC2NodeClass", "NodePool")


@dataclass(frozen=True)
class Billed:
    """An instance, from its launch to its termination."""

    id: str
    node: str
    instance_type: str
    zone: str
    capacity_type: str


class Autoscaler(Protocol):
    kube: Kube

    async def follow(self, api: Api) -> None:
        """Keeps `instances` up to date, for ever."""

    def instances(self) -> list[Billed]: ...

    async def interrupt(self, api: Api, instance: Billed) -> None:
        """Gives the spot warning, and has the instance end when its notice is up."""

    def check(self) -> None:
        """Raises if a part of the cluster has failed."""
