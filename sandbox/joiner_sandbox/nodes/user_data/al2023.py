"""Amazon Linux 2023: nodeadm."""

import base64
import email
import email.policy
import gzip
import shlex
from contextlib import suppress
from email.message import Message
from typing import Any

import yaml

from joiner_sandbox.nodes.user_data.cluster import (
    CannotJoin,
    Cluster,
    dns_address,
    expect,
    expect_authority,
)
from joiner_sandbox.nodes.user_data.kubelet_config import NodeConfig, field, start_kubelet

NODE_CONFIG_TYPE = "application/node.eks.aws"
RESERVED_CGROUPS = {"kubeReservedCgroup": "/runtime", "systemReservedCgroup": "/system"}
TYPES: dict[str, dict[str, type]] = {
    "cluster": {"name": str, "apiServerEndpoint": str, "cidr": str},
    "containerd": {"config": str, "baseRuntimeSpec": dict},
    "instance": {"localStorage": dict},
    "kubelet": {"config": dict, "flags": list},
}


def merged_spec(text: str) -> dict[str, Any]:
    spec: dict[str, Any] = {}
    for document in _documents(text):
        spec = _merged(spec, _spec(document))
    return spec


def read(text: str, cluster: Cluster) -> NodeConfig:
    spec = merged_spec(text)
    _check_cluster(field(spec, "cluster", dict), cluster)
    kubelet = field(spec, "kubelet", dict)
    defaults = {"clusterDNS": [dns_address(cluster.service_cidr)], **RESERVED_CGROUPS}
    config = defaults | field(kubelet, "config", dict)
    storage = field(field(spec, "instance", dict), "localStorage", dict)
    words = _words(field(kubelet, "flags", list))
    return start_kubelet(config, words, storage.get("strategy") == "RAID0")


def _documents(text: str) -> list[bytes]:
    message = email.message_from_bytes(text.encode(), policy=email.policy.default)
    if message.get_content_maintype() != "multipart":
        return [text.encode()]
    # nodeadm reads the headers of every part, and does not look inside a nested document.
    parts = list(message.iter_parts())
    for each in (message, *parts):
        if defects := [*each.defects, *getattr(each["Content-Type"], "defects", ())]:
            raise CannotJoin(f"the user data is broken MIME: {type(defects[0]).__name__}")
        if "" in getattr(each["Content-Type"], "params", {}).values():
            raise CannotJoin("the user data is broken MIME: a parameter has no value")
    found = [_body(part) for part in parts if part.get_content_type() == NODE_CONFIG_TYPE]
    if not found:
        raise CannotJoin(f"the user data has no {NODE_CONFIG_TYPE} part")
    return found


def _body(part: Message) -> bytes:
    """nodeadm undoes base64 and gzip whether or not a header names them."""
    body = part.get_payload(decode=True)
    assert isinstance(body, bytes)
    with suppress(ValueError):
        body = base64.b64decode(b"".join(body.splitlines()), validate=True)
    with suppress(gzip.BadGzipFile, EOFError):
        body = gzip.decompress(body)
    return body


def _spec(text: bytes) -> dict[str, Any]:
    try:
        document: Any = next(yaml.load_all(text, yaml.CSafeLoader), {})
    except yaml.YAMLError as error:
        raise CannotJoin(f"the NodeConfig is not YAML: {error}") from error
    match document:
        case {"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig"}:
            spec: dict[str, Any] = field(document, "spec", dict)
        case _:
            raise CannotJoin("the user data holds no node.eks.aws/v1alpha1 NodeConfig")
    _check_types(spec)
    return spec


def _check_types(spec: dict[str, Any]) -> None:
    """One part's wrong type stops nodeadm, whatever later parts say. It ignores unknown fields."""
    for section, fields in TYPES.items():
        for name, kind in fields.items():
            field(field(spec, section, dict), name, kind)
    gates = field(spec, "featureGates", dict)
    for name in gates:
        field(gates, name, bool)
    try:
        authority = field(field(spec, "cluster", dict), "certificateAuthority", str)
        base64.b64decode(authority.replace("\n", ""), validate=True)
    except ValueError as error:
        raise CannotJoin("cluster.certificateAuthority is not base64") from error


def _merged(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """Maps merge, and only the kubelet's flags add up. Any other list is replaced."""
    result = base | over
    for key in base.keys() & over.keys():
        if isinstance(base[key], dict) and isinstance(over[key], dict):
            result[key] = _merged(base[key], over[key])
        elif key == "flags":
            result[key] = field(base, key, list) + field(over, key, list)
    return result


def _check_cluster(given: dict[str, Any], cluster: Cluster) -> None:
    expect("cluster.name", given.get("name"), cluster.name)
    expect("cluster.apiServerEndpoint", given.get("apiServerEndpoint"), cluster.endpoint)
    expect("cluster.cidr", given.get("cidr"), cluster.service_cidr)
    authority = field(given, "certificateAuthority", str)
    expect_authority("cluster.certificateAuthority", authority, cluster)


def _words(flags: list[Any]) -> list[str]:
    """systemd splits the joined flags at spaces again."""
    try:
        return shlex.split(" ".join(flags))
    except (TypeError, ValueError) as error:
        raise CannotJoin(f"kubelet.flags cannot be split into words: {error}") from error
