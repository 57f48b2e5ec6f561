"""Whether what runs in a subnet can reach the cluster's endpoint and AWS."""

from __future__ import annotations

import ipaddress
from typing import Any

from .backends import Moto
from .instances import Instance

_HTTPS = 443


def has_way_out(moto: Moto, subnet: Any, has_public_address: bool = False) -> bool:
    tables = [each for each in moto.ec2.route_tables.values() if each.vpc_id == subnet.vpc_id]
    own = [table for table in tables if subnet.id in table._associations.values()]
    [table, *_] = own or [table for table in tables if table.main_association_id]
    return any(
        route.destination_cidr_block == "0.0.0.0/0" and (has_public_address or not route.gateway)
        for route in table.routes
    )


def network_fault(moto: Moto, instance: Instance, cluster_group_id: str) -> str | None:
    interfaces = instance.settings.get("NetworkInterfaces") or [{}]
    is_public = interfaces[0].get(
        "AssociatePublicIpAddress", instance.subnet.map_public_ip_on_launch
    )
    if not has_way_out(moto, instance.subnet, str(is_public).lower() == "true"):
        return f"{instance.subnet.id} has no route to EC2 and the image registry"

    def admits(rule: Any) -> bool:
        has_port = rule.ip_protocol == "-1" or int(rule.from_port) <= _HTTPS <= int(rule.to_port)
        block = (rule.ip_range or {}).get("CidrIp")
        is_in_block = block and ipaddress.ip_address(instance.private_ip) in ipaddress.ip_network(
            block
        )
        return has_port and (
            is_in_block or (rule.source_group or {}).get("GroupId") in instance.groups
        )

    if not any(map(admits, moto.ec2.get_security_group_from_id(cluster_group_id).ingress_rules)):
        return "the cluster's security group does not let it reach the endpoint"
    return None
