"""What the account holds before anyone calls: a network, node roles and the EKS images."""

from __future__ import annotations

import base64
import json

from .backends import Moto
from .config import ACCOUNT, DISCOVERY_TAG, NODE_ROLE, REGION, WINDOWS_NODE_ROLE, Config
from .images import add_images
from .wire import Document


def seed(moto: Moto, config: Config) -> Document:
    """Returns the cluster, as DescribeCluster gives it."""
    ec2 = moto.ec2
    ec2.zones = {REGION: [zone for zone in ec2.zones[REGION] if zone.name in config.zones]}
    discovery = {DISCOVERY_TAG: config.cluster_name}
    ipv6 = ":" in config.service_cidr
    network = {"ipFamily": "ipv6" if ipv6 else "ipv4"}
    network["serviceIpv6Cidr" if ipv6 else "serviceIpv4Cidr"] = config.service_cidr
    vpc = ec2.create_vpc("10.0.0.0/16")
    subnets = []
    for index, zone in enumerate(config.zones):
        block = f"2001:db8:0:{index}::/64" if ipv6 else None
        subnet = ec2.create_subnet(vpc.id, f"10.0.{index * 64}.0/18", block, availability_zone=zone)
        subnet.add_tags({**discovery, "Name": f"{config.cluster_name}-{zone}"})
        subnets.append(subnet.id)
    group = ec2.create_security_group(f"{config.cluster_name}-nodes", "Nodes", vpc.id)
    group.add_tags(discovery)
    ec2.authorize_security_group_ingress(group.id, "-1", None, None, [], [{"GroupId": group.id}])
    ec2.authorize_security_group_ingress(group.id, "tcp", 443, 443, [{"CidrIp": vpc.cidr_block}])
    [routes] = (table for table in ec2.route_tables.values() if table.vpc_id == vpc.id)
    # Outside the cluster's subnets, whose addresses are counted.
    outside = ec2.get_default_subnets()[config.zones[0]].id
    gateway = ec2.create_nat_gateway(outside, None, connectivity_type="private")
    ec2.create_route(routes.id, "0.0.0.0/0", nat_gateway_id=gateway.id)

    service = {"Service": "ec2.amazonaws.com"}
    trust = {"Effect": "Allow", "Principal": service, "Action": "sts:AssumeRole"}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [trust]})
    for role in (NODE_ROLE, WINDOWS_NODE_ROLE):
        moto.iam.create_role(role, policy, "/", None, "Nodes", [], "3600")
        moto.iam.create_instance_profile(role, "/", [role])

    add_images(moto, config.cluster_version)

    return {
        "name": config.cluster_name,
        "arn": f"arn:aws:eks:{REGION}:{ACCOUNT}:cluster/{config.cluster_name}",
        "status": "ACTIVE",
        "version": config.cluster_version,
        "endpoint": config.cluster_endpoint,
        "certificateAuthority": {"data": base64.b64encode(config.cluster_ca.encode()).decode()},
        "accessConfig": {"authenticationMode": "API"},
        "kubernetesNetworkConfig": network,
        "resourcesVpcConfig": {
            "vpcId": vpc.id,
            "subnetIds": subnets,
            "clusterSecurityGroupId": group.id,
            "endpointPublicAccess": True,
            "endpointPrivateAccess": True,
            "publicAccessCidrs": ["0.0.0.0/0"],
        },
    }
