"""The cluster that a node must be told about."""

import base64
import ipaddress
from dataclasses import dataclass


class CannotJoin(Exception):
    """A real instance with this set-up would never become a working node."""


@dataclass(frozen=True)
class Cluster:
    name: str
    endpoint: str
    authority: str
    """PEM text."""
    service_cidr: str
    kubelet_version: str

    @property
    def ipv6(self) -> bool:
        return ":" in self.service_cidr


def dns_address(service_cidr: str) -> str:
    return str(ipaddress.ip_network(service_cidr)[10])


def expect(field: str, given: object, wanted: str) -> None:
    if given != wanted:
        raise CannotJoin(f"{field} is {given!r}, not {wanted!r}")


def expect_authority(field: str, given: str, cluster: Cluster) -> None:
    try:
        authority = base64.b64decode(given, validate=True)
    except ValueError as error:
        raise CannotJoin(f"{field} is not base64") from error
    if cluster.authority.strip().encode() not in authority:
        raise CannotJoin(f"{field} is not the cluster's")


def expect_ip_family(cause: str, ipv6: bool, cluster: Cluster) -> None:
    """A real node would register, with an address that the cluster does not use."""
    if ipv6 != cluster.ipv6:
        raise CannotJoin(f"{cause} gives the node an address of the wrong family")
