"""Reads AL2023 user data as nodeadm and the kubelet would, and refuses what they would."""

import base64
import email
import re
import shlex
from dataclasses import dataclass
from typing import Any

import yaml

from joiner_sandbox.trees import merged

NODE_CONFIG_TYPE = "application/node.eks.aws"
TAINT_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
SPEC_FIELDS = {"cluster", "containerd", "featureGates", "instance", "kubelet"}
# The only labels in Kubernetes' own domains that a kubelet may give its node.
SELF_LABEL = re.compile(
    r"(.+\.)?(kubelet|node)\.kubernetes\.io/.+"
    r"|kubernetes\.io/(hostname|os|arch)"
    r"|beta\.kubernetes\.io/(os|arch|instance-type)"
    r"|(topology|failure-domain\.beta)\.kubernetes\.io/(zone|region)"
)
KUBERNETES_LABEL = re.compile(r"(.+\.)?(kubernetes|k8s)\.io/.*")


class CannotJoin(Exception):
    """A real instance with this set-up would never become a node."""


@dataclass(frozen=True)
class Cluster:
    name: str
    endpoint: str
    authority: str
    """PEM text."""
    service_cidr: str
    node_roles: frozenset[str]
    """The roles that have a Linux node's access entry."""
    kubelet_version: str


@dataclass(frozen=True)
class NodeConfig:
    labels: dict[str, str]
    taints: list[dict[str, str]]
    max_pods: int | None
    pods_per_core: int
    kube_reserved: dict[str, str]
    system_reserved: dict[str, str]
    eviction_hard: dict[str, str]
    uses_instance_store: bool


def read_user_data(text: str, cluster: Cluster) -> NodeConfig:
    spec: dict[str, Any] = {}
    for document in _documents(text):
        spec = merged(spec, _spec(document))
    _check_cluster(_field(spec, "cluster", dict), cluster)
    kubelet = _field(spec, "kubelet", dict)
    config = _field(kubelet, "config", dict)
    storage = _field(_field(spec, "instance", dict), "localStorage", dict)
    flags = _flags(_field(kubelet, "flags", list))
    taints = _field(config, "registerWithTaints", list)
    if "register-with-taints" in flags:
        taints = [_taint_flag(each) for each in flags["register-with-taints"]]
    return NodeConfig(
        labels=dict(_label(each) for each in flags.get("node-labels", [])),
        taints=[_taint(each) for each in taints],
        max_pods=_field(config, "maxPods", int) or None,
        pods_per_core=_field(config, "podsPerCore", int),
        kube_reserved=_text_map(config, "kubeReserved"),
        system_reserved=_text_map(config, "systemReserved"),
        eviction_hard=_text_map(config, "evictionHard"),
        uses_instance_store=storage.get("strategy") == "RAID0",
    )


def _documents(text: str) -> list[Any]:
    message = email.message_from_string(text)
    if message.get_content_maintype() != "multipart":
        return [text]
    if message.defects:
        raise CannotJoin(f"the user data is broken MIME: {type(message.defects[0]).__name__}")
    parts = [part for part in message.walk() if part.get_content_type() == NODE_CONFIG_TYPE]
    if not parts:
        raise CannotJoin(f"the user data has no {NODE_CONFIG_TYPE} part")
    return [part.get_payload() for part in parts]


def _spec(text: str) -> dict[str, Any]:
    try:
        document = yaml.load(text, yaml.CSafeLoader)
    except yaml.YAMLError as error:
        raise CannotJoin(f"the NodeConfig is not YAML: {error}") from error
    match document:
        case {"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig"}:
            spec: dict[str, Any] = _field(document, "spec", dict)
        case _:
            raise CannotJoin("the user data holds no node.eks.aws/v1alpha1 NodeConfig")
    if unknown := sorted(map(str, spec.keys() - SPEC_FIELDS)):
        raise CannotJoin(f"the NodeConfig has an unknown field: spec.{unknown[0]}")
    return spec


def _field(parent: dict[str, Any], name: str, kind: type) -> Any:
    """A missing field is its type's zero value, as in Go."""
    value = parent.get(name)
    if value is not None and type(value) is not kind:
        raise CannotJoin(f"{name} must be of type {kind.__name__}, and is {value!r}")
    return kind() if value is None else value


def _text_map(parent: dict[str, Any], name: str) -> dict[str, str]:
    values = _field(parent, name, dict)
    return {key: _field(values, key, str) for key in values}


def _check_cluster(given: dict[str, Any], cluster: Cluster) -> None:
    wanted = {
        "name": cluster.name,
        "apiServerEndpoint": cluster.endpoint,
        "cidr": cluster.service_cidr,
    }
    for name, value in wanted.items():
        if given.get(name) != value:
            raise CannotJoin(f"cluster.{name} is {given.get(name)!r}, not {value!r}")
    try:
        authority = base64.b64decode(_field(given, "certificateAuthority", str), validate=True)
    except ValueError as error:
        raise CannotJoin("cluster.certificateAuthority is not base64") from error
    if cluster.authority.strip().encode() not in authority:
        raise CannotJoin("cluster.certificateAuthority is not the cluster's")


def _flags(flags: list[Any]) -> dict[str, list[str]]:
    """Each flag's comma-separated values. systemd splits the joined flags at spaces again."""
    try:
        words = shlex.split(" ".join(flags))
    except (TypeError, ValueError) as error:
        raise CannotJoin(f"kubelet.flags cannot be split into words: {error}") from error
    values: dict[str, list[str]] = {}
    for word in words:
        if not word.startswith("--"):
            raise CannotJoin(f"the kubelet takes {word!r} for a command, not a --flag=value")
        name, _, value = word[2:].partition("=")
        values.setdefault(name, []).extend(filter(None, value.split(",")))
    return values


def _label(pair: str) -> tuple[str, str]:
    key, equals, value = pair.partition("=")
    if not equals:
        raise CannotJoin(f"--node-labels has {pair!r}, which is not key=value")
    if KUBERNETES_LABEL.fullmatch(key) and not SELF_LABEL.fullmatch(key):
        raise CannotJoin(f"a kubelet may not set the label {key}")
    return key, value


def _taint_flag(text: str) -> dict[str, str]:
    pair, _, effect = text.rpartition(":")
    key, _, value = pair.partition("=")
    return {"key": key, "value": value, "effect": effect}


def _taint(taint: Any) -> dict[str, str]:
    if not isinstance(taint, dict) or taint.get("effect") not in TAINT_EFFECTS:
        raise CannotJoin(f"the taint {taint!r} has no valid effect")
    if taint.get("timeAdded"):
        raise CannotJoin(f"the taint {taint!r} has timeAdded, which a kubelet refuses")
    return {name: _field(taint, name, str) for name in ("key", "value", "effect")}
