"""What the account holds before anyone calls: a network, a node role and the EKS images."""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Iterator
from datetime import datetime

from moto.ec2.models.amis import Ami
from moto.ssm.models import Parameter

from .backends import Moto
from .config import ACCOUNT, DISCOVERY_TAG, NODE_ROLE, REGION, ZONES, Config
from .wire import Document

# Made-up releases, oldest first. The last is the recommended one.
_AL2023_RELEASES = ("v20260601", "v20260801")
_BOTTLEROCKET_RELEASE = "1.50.0"
_EKS_IMAGE_OWNER = "602401143452"


def seed(moto: Moto, config: Config) -> Document:
    """Returns the cluster, as DescribeCluster gives it."""
    ec2 = moto.ec2
    ec2.zones = {REGION: [zone for zone in ec2.zones[REGION] if zone.name in ZONES]}
    discovery = {DISCOVERY_TAG: config.cluster_name}
    vpc = ec2.create_vpc("10.0.0.0/16")
    subnets = []
    for index, zone in enumerate(ZONES):
        subnet = ec2.create_subnet(vpc.id, f"10.0.{index * 64}.0/18", availability_zone=zone)
        subnet.add_tags({**discovery, "Name": f"{config.cluster_name}-{zone}"})
        subnets.append(subnet.id)
    group = ec2.create_security_group(f"{config.cluster_name}-nodes", "Nodes", vpc.id)
    group.add_tags(discovery)

    service = {"Service": "ec2.amazonaws.com"}
    trust = {"Effect": "Allow", "Principal": service, "Action": "sts:AssumeRole"}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [trust]})
    moto.iam.create_role(NODE_ROLE, policy, "/", None, "Nodes", [], "3600")
    moto.iam.create_instance_profile(NODE_ROLE, "/", [NODE_ROLE])

    for name, architecture, released, paths in _images(config.cluster_version):
        _add_image(moto, name, architecture, released, paths)

    return {
        "name": config.cluster_name,
        "arn": f"arn:aws:eks:{REGION}:{ACCOUNT}:cluster/{config.cluster_name}",
        "status": "ACTIVE",
        "version": config.cluster_version,
        "endpoint": config.cluster_endpoint,
        "certificateAuthority": {"data": base64.b64encode(config.cluster_ca.encode()).decode()},
        "accessConfig": {"authenticationMode": "API"},
        "kubernetesNetworkConfig": {"ipFamily": "ipv4", "serviceIpv4Cidr": config.service_cidr},
        "resourcesVpcConfig": {
            "vpcId": vpc.id,
            "subnetIds": subnets,
            "clusterSecurityGroupId": group.id,
            "endpointPublicAccess": True,
            "endpointPrivateAccess": True,
            "publicAccessCidrs": ["0.0.0.0/0"],
        },
    }


def _images(version: str) -> Iterator[tuple[str, str, str, list[str]]]:
    """Each image's name, architecture, release and parameter paths."""
    latest = _AL2023_RELEASES[-1]
    for architecture in ("x86_64", "arm64"):
        for variant in ["standard", "nvidia"] + ["neuron"] * (architecture == "x86_64"):
            folder = f"eks/optimized-ami/{version}/amazon-linux-2023/{architecture}/{variant}"
            for release in _AL2023_RELEASES:
                name = f"amazon-eks-node-al2023-{architecture}-{variant}-{version}-{release}"
                aliases = [name] + ["recommended"] * (release == latest)
                yield name, architecture, release, [f"{folder}/{alias}" for alias in aliases]
        for variant in (f"aws-k8s-{version}", f"aws-k8s-{version}-nvidia"):
            folder = f"bottlerocket/{variant}/{architecture}"
            paths = [f"{folder}/latest", f"{folder}/{_BOTTLEROCKET_RELEASE}"]
            name = f"bottlerocket-{variant}-{architecture}-v{_BOTTLEROCKET_RELEASE}"
            yield name, architecture, latest, paths
    for year in (2019, 2022, 2025):
        name = f"Windows_Server-{year}-English-Core-EKS_Optimized-{version}"
        yield name, "x86_64", latest, [f"ami-windows-latest/{name}"]


def _add_image(moto: Moto, name: str, architecture: str, release: str, paths: list[str]) -> None:
    image_id = f"ami-0{hashlib.sha256(name.encode()).hexdigest()[:16]}"
    created = datetime.fromisoformat(release.removeprefix("v"))
    windows = name.startswith("Windows")
    moto.ec2.amis[image_id] = Ami(
        moto.ec2,
        image_id,
        name=name,
        owner_id=_EKS_IMAGE_OWNER,
        owner_alias="amazon",
        public=True,
        architecture=architecture,
        virtualization_type="hvm",
        creation_date=created,
        platform="windows" if windows else None,
        root_device_type="ebs",
        root_device_name="/dev/sda1" if windows else "/dev/xvda",
    )
    for path in paths:
        parameter = f"/aws/service/{path}/image_id"
        # PutParameter refuses names under /aws.
        stored = Parameter(  # type: ignore[abstract]
            ACCOUNT, parameter, image_id, "String", None, None, None, created, 1, "text"
        )
        moto.ssm._parameters[parameter].append(stored)
