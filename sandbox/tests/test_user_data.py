import base64
import gzip
from dataclasses import replace
from decimal import Decimal
from types import SimpleNamespace

import pytest
from node_configs import multipart, node_config

from joiner_sandbox.nodes.capacity import Hardware, kubelet_report, node_resources
from joiner_sandbox.nodes.systems import AL2, AL2023, BOTTLEROCKET, WINDOWS
from joiner_sandbox.nodes.user_data import CannotJoin, Cluster

CLUSTER = Cluster("blue", "https://127.0.0.1:1", "PEM\n", "10.100.0.0/16", "v1.34.3")
LARGE = SimpleNamespace(vcpus=2, memory_mib=8192, architecture="amd64", volumes={})
ENDPOINT, AUTHORITY = CLUSTER.endpoint, "UEVNCg=="
JOINING = {
    AL2: f"#!/bin/bash\n/etc/eks/bootstrap.sh blue --apiserver-endpoint {ENDPOINT} \\\n"
    f"--b64-cluster-ca {AUTHORITY} --dns-cluster-ip 10.100.0.10 "
    """--kubelet-extra-args '--node-labels="a=1" --register-with-taints=b:NoSchedule'\n""",
    BOTTLEROCKET: f"[settings.kubernetes]\ncluster-name = 'blue'\napi-server = '{ENDPOINT}'\n"
    f"cluster-certificate = '{AUTHORITY}'\ncluster-dns-ip = '10.100.0.10'\n"
    "node-labels.a = '1'\nnode-taints.b = [':NoSchedule']\n",
    WINDOWS[2022]: '<powershell>\n& "$env:ProgramFiles\\Amazon\\EKS\\Start-EKSBootstrap.ps1" '
    f"-EKSClusterName blue -APIServerEndpoint {ENDPOINT} -Base64ClusterCA '{AUTHORITY}' "
    """-ServiceCIDR 10.100.0.0/16 -KubeletExtraArgs '--node-labels="a=1" """
    "--register-with-taints=b:NoSchedule'\n</powershell>",
}


def with_kubelet(**kubelet):
    return multipart(node_config(CLUSTER, kubelet))


def resources(*flags, **config):
    read = AL2023.read_user_data(with_kubelet(config=config, flags=list(flags)), CLUSTER)
    return node_resources(LARGE, Hardware(eni_pods=29, instance_store_bytes=0), AL2023, read, 7800)


def test_later_parts_win_and_flags_add_up():
    first = {"flags": ["--node-labels=a=1,b=1"], "config": {"maxPods": 5, "podsPerCore": 2}}
    second = {"flags": ['--node-labels="b=2,node.kubernetes.io/c="'], "config": {"maxPods": 9}}
    text = multipart(node_config(CLUSTER, first), node_config(CLUSTER, second))
    config = AL2023.read_user_data(text.replace("\n", "\r\n"), CLUSTER)
    assert config.labels == {"a": "1", "b": "2", "node.kubernetes.io/c": ""}
    assert (config.max_pods, config.pods_per_core) == (9, 2)


def test_only_the_last_flag_gives_taints():
    flags = [f"--register-with-taints={key}:NoSchedule" for key in "ab"]
    config = {"registerWithTaints": [{"key": "c", "effect": "NoExecute"}]}
    read = AL2023.read_user_data(with_kubelet(flags=flags, config=config), CLUSTER)
    assert [taint["key"] for taint in read.taints] == ["b"]


def test_a_later_list_replaces_an_earlier_one_and_a_part_can_be_packed():
    first = node_config(CLUSTER, {"config": {"clusterDNS": ["10.0.0.1"], "maxPods": 5}, "later": 1})
    second = node_config(CLUSTER, {"config": {"clusterDNS": ["10.0.0.2"]}})
    packed = base64.encodebytes(gzip.compress(first.encode())).decode()
    config = AL2023.read_user_data(multipart(packed, second), CLUSTER)
    assert (config.cluster_dns, config.max_pods) == (["10.0.0.2"], 5)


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
        (with_kubelet(config={"evictionHard": {"memory.available": "0Mi"}}), "must be positive"),
        (with_kubelet(config={"reservedSystemCPUs": "0"}), "cannot go with a cgroup"),
        (multipart(node_config(CLUSTER, {"flags": "--v=2"}), node_config(CLUSTER)), "of type list"),
        (
            multipart(node_config(CLUSTER, certificateAuthority="$A"), node_config(CLUSTER)),
            "base64",
        ),
        (with_kubelet().replace("eks.aws\n", "eks.aws; charset\n"), "broken MIME"),
        (with_kubelet().replace("eks.aws\n", "eks.aws\nno header\n"), "broken MIME"),
    ],
)
def test_user_data_that_would_not_join_is_refused_with_the_cause(text, cause):
    with pytest.raises(CannotJoin, match=cause):
        AL2023.read_user_data(text, CLUSTER)


@pytest.mark.parametrize("system", JOINING, ids=lambda system: system.name)
def test_each_system_joins_from_its_own_format_and_address_family_alone(system):
    config = system.read_user_data(JOINING[system], CLUSTER)
    assert (config.labels, config.cluster_dns) == ({"a": "1"}, ["10.100.0.10"])
    assert config.taints == [{"key": "b", "value": "", "effect": "NoSchedule"}]
    for other in [with_kubelet(), *(JOINING[each] for each in JOINING if each != system)]:
        with pytest.raises(CannotJoin):
            system.read_user_data(other, CLUSTER)
    with pytest.raises(CannotJoin, match="wrong family"):
        system.read_user_data(JOINING[system], replace(CLUSTER, service_cidr="fd00::/108"))


@pytest.mark.parametrize(
    ("system", "good", "bad", "cause"),
    [
        (AL2, "blue", "green", "name is 'green'"),
        (AL2, "blue", '"$(id)"', "the shell would act"),
        (AL2, "bash\n", "bash\r\n", "#! line"),
        (AL2, "a=1", "a='\\''", "systemd would act"),
        (AL2, "a=1", "a=%H", "systemd would act"),
        (AL2, "--node-labels", "--labels", "does not know"),
        (AL2, "node-labels", "eviction-hard", "not key<value"),
        (BOTTLEROCKET, "node-labels", "labels", "unknown setting labels"),
        (BOTTLEROCKET, "node-labels.a", "kube-reserved.pid", "does not take"),
        (BOTTLEROCKET, "node-labels.a", "eviction-hard.'containerfs.available'", "does not take"),
        (BOTTLEROCKET, "node-labels.a = '1'", "eviction-hard.'pid.available' = '100%'", "less"),
        (BOTTLEROCKET, "node-labels.a = '1'", "eviction-max-pod-grace-period = -1", "negative"),
        (BOTTLEROCKET, "'1'", "1", "must be of type str"),
        (BOTTLEROCKET, ":NoSchedule", "NoSchedule", "not value:effect"),
        (BOTTLEROCKET, AUTHORITY, "b3RoZXI=", "not the cluster's"),
        (WINDOWS[2022], "blue", '"$(id)"', "PowerShell would act"),
        (WINDOWS[2022], "a=1", "a=\u2019", "PowerShell would act"),
        (WINDOWS[2022], "a=1", "a=%PATH%", "Windows would act"),
        (WINDOWS[2022], "-ServiceCIDR 10.100.0.0/16 ", "", "is '172.20.0.0/16'"),
        (WINDOWS[2022], "-ServiceCIDR", "-Range", "unknown or repeated"),
        (WINDOWS[2022], "\n&", "\n</powershell>\n&", "does not call"),
    ],
)
def test_a_slip_in_the_other_formats_is_refused_with_the_cause(system, good, bad, cause):
    with pytest.raises(CannotJoin, match=cause):
        system.read_user_data(JOINING[system].replace(good, bad), CLUSTER)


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
    assert allocatable["memory"] == str((7800 - 1024 - 390) * 2**20 - 6)


@pytest.mark.parametrize(("name", "pods"), [("i7ie.48xlarge", 737), ("other.48xlarge", 394)])
def test_the_pod_limit_counts_a_second_network_card_only_where_nodeadm_does(name, pods):
    network = {
        "MaximumNetworkInterfaces": 15,
        "NetworkCards": [{"MaximumNetworkInterfaces": 8}, {"MaximumNetworkInterfaces": 7}],
        "Ipv4AddressesPerInterface": 50,
    }
    assert Hardware.described_by({"InstanceType": name, "NetworkInfo": network}).eni_pods == pods


def test_a_percentage_has_single_precision():
    # As a real kubelet reports it, for a file system of exactly 20 GiB.
    machine = {
        "cpu": Decimal(2),
        "memory": Decimal(2**33),
        "ephemeral-storage": Decimal(20 * 2**30),
    }
    config = AL2023.read_user_data(with_kubelet(), CLUSTER)
    _, allocatable = kubelet_report(machine, Hardware(29, 0), AL2023, config)
    assert allocatable["ephemeral-storage"] == 17 * 2**30 - 32


def test_a_flag_replaces_a_whole_map_of_defaults():
    found = resources("--kube-reserved cpu=250m", "--eviction-hard=memory.available<1Gi")
    left = {"cpu": "1750m", "memory": f"{(7800 - 1024) * 1024}Ki"}
    assert found["allocatable"] == found["capacity"] | left


def test_reserved_cpus_replace_both_reservations():
    cgroups = {"kubeReservedCgroup": "", "systemReservedCgroup": ""}
    found = resources(reservedSystemCPUs="0", systemReserved={"cpu": "100m"}, **cgroups)
    assert found["allocatable"]["cpu"] == "1000m"
    with pytest.raises(CannotJoin, match="lacks"):
        resources(reservedSystemCPUs="1-2", **cgroups)


def test_a_node_without_isolation_reports_no_storage():
    assert "ephemeral-storage" not in resources(localStorageCapacityIsolation=False)["capacity"]


def test_a_kubelet_that_reserves_more_than_there_is_does_not_start():
    with pytest.raises(CannotJoin, match="more memory"):
        resources(kubeReserved={"memory": "1Ti"})


def test_bottlerockets_storage_is_its_second_volume():
    instance = SimpleNamespace(**vars(LARGE) | {"volumes": {"/dev/xvda": 4, "/dev/xvdb": 80}})
    config = BOTTLEROCKET.read_user_data(JOINING[BOTTLEROCKET], CLUSTER)
    found = node_resources(instance, Hardware(29, 0), BOTTLEROCKET, config, None)
    assert 79 < int(found["capacity"]["ephemeral-storage"]) / 2**30 < 80
