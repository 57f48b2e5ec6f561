from types import SimpleNamespace

import pytest
from node_configs import multipart, node_config

from joiner_sandbox.nodes.capacity import Hardware, node_resources
from joiner_sandbox.nodes.user_data import CannotJoin, Cluster, read_user_data

CLUSTER = Cluster("blue", "https://127.0.0.1:1", "PEM\n", "10.100.0.0/16", frozenset(), "v1.34.3")
LARGE = SimpleNamespace(vcpus=2, memory_mib=8192, architecture="amd64", volume_gib=20)


def with_kubelet(**kubelet):
    return multipart(node_config(CLUSTER, kubelet))


def resources(**config):
    read = read_user_data(with_kubelet(config=config), CLUSTER)
    return node_resources(LARGE, Hardware(eni_pods=29, instance_store_bytes=0), read, 7800)


def test_later_parts_win_and_flags_add_up():
    first = {"flags": ["--node-labels=a=1,b=1"], "config": {"maxPods": 5, "podsPerCore": 2}}
    second = {"flags": ['--node-labels="b=2,node.kubernetes.io/c="'], "config": {"maxPods": 9}}
    text = multipart(node_config(CLUSTER, first), node_config(CLUSTER, second))
    config = read_user_data(text.replace("\n", "\r\n"), CLUSTER)
    assert config.labels == {"a": "1", "b": "2", "node.kubernetes.io/c": ""}
    assert (config.max_pods, config.pods_per_core) == (9, 2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no"),
        ("#!/bin/bash\n/etc/eks/bootstrap.sh blue", "holds no"),
        (multipart("a: ["), "not YAML"),
        (multipart(node_config(CLUSTER), content_type="text/plain"), "has no application/node"),
        (multipart(node_config(CLUSTER)).removesuffix("--//--\n"), "broken MIME"),
        (node_config(CLUSTER, name="green"), "cluster.name is 'green'"),
        (node_config(CLUSTER, cidr=None), "cluster.cidr is None"),
        (node_config(CLUSTER, apiServerEndpoint="https://127.0.0.1:2"), "apiServerEndpoint"),
        (node_config(CLUSTER, certificateAuthority="-----BEGIN"), "not base64"),
        (node_config(CLUSTER, certificateAuthority="b3RoZXI="), "not the cluster's"),
        (with_kubelet(flags=["--node-labels=node-role.kubernetes.io/a=b"]), "may not set"),
        (with_kubelet(flags=["--node-labels=a=b c"]), "for a command"),
        (with_kubelet(flags=["--node-labels=a"]), "not key=value"),
        (with_kubelet(config={"maxPods": "9"}), "maxPods must be of type int"),
        (with_kubelet(config={"kubeReserved": {"cpu": 1}}), "cpu must be of type str"),
        (with_kubelet(config={"registerWithTaints": [{"key": "a"}]}), "no valid effect"),
    ],
)
def test_user_data_that_would_not_join_is_refused_with_the_cause(text, cause):
    with pytest.raises(CannotJoin, match=cause):
        read_user_data(text, CLUSTER)


def test_reserved_memory_follows_the_eni_limit_and_not_max_pods():
    allocatable = resources(maxPods=110)["allocatable"]
    assert allocatable["cpu"] == "1930m"
    assert allocatable["pods"] == "110"
    assert allocatable["memory"] == f"{(7800 - 255 - 11 * 29 - 100) * 1024}Ki"


def test_kubelet_settings_replace_the_defaults_one_resource_at_a_time():
    allocatable = resources(
        kubeReserved={"memory": "1Gi"},
        systemReserved={"cpu": "0.5"},
        evictionHard={"memory.available": "5%"},
    )["allocatable"]
    assert allocatable["cpu"] == "1430m"
    assert allocatable["memory"] == f"{(7800 - 1024 - 390) * 1024}Ki"


def test_a_kubelet_that_reserves_more_than_there_is_does_not_start():
    with pytest.raises(CannotJoin, match="more memory"):
        resources(kubeReserved={"memory": "1Ti"})
