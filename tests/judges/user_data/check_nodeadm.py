"""nodeadm must take what Joiner writes, and find in it what the class and the pool say."""

import base64
import json
import re
import subprocess
from dataclasses import replace

import pytest

from joiner_sandbox.nodes.capacity import quantity
from joiner_sandbox.nodes.user_data import CannotJoin, al2023
from joiner_sandbox.sandbox import Options
from judges.user_data import nodeadm
from judges.user_data.variant import UNREGISTERED, as_set
from judges.user_data.variants import NODE_CONFIG, SLIPS, VALID

DNS = {"ipv4": "10.100.0.10", "ipv6": "fd00:5a:1::a"}


def part_of(whole, like):
    """`whole`, with only the keys that `like` has."""
    if not (isinstance(whole, dict) and isinstance(like, dict)):
        return whole
    return {key: part_of(whole.get(key), value) for key, value in like.items()}


@pytest.mark.parametrize("name", VALID)
@pytest.mark.parametrize("family", DNS)
def test_nodeadm_reads_what_was_asked_for(request, family, name):
    launched, variant = request.getfixturevalue(family), VALID[name]
    assert launched.refusals.get(name) is None
    instance, cluster = launched.instances[name], launched.cluster
    nodeadm.check(instance.user_data)

    reading = nodeadm.read(instance)
    spec, config = reading.spec, reading.spec["kubelet"]["config"]
    assert spec["cluster"] == {
        "name": cluster.name,
        "apiServerEndpoint": cluster.endpoint,
        "certificateAuthority": base64.b64encode(cluster.authority.encode()).decode(),
        "cidr": cluster.service_cidr,
    }
    assert reading.defaults["clusterDNS"] == [DNS[family]]
    assert part_of(spec, variant.keeps) == variant.keeps
    settings = variant.spec.get("kubelet", {})
    assert part_of(config, settings) == settings
    assert config["maxPods"] == int(launched.claims[name]["status"]["capacity"]["pods"])
    taints = [*variant.taints, *variant.startup_taints, UNREGISTERED]
    assert as_set(config["registerWithTaints"]) == as_set(taints)
    lists = re.findall(r"--node-labels=(\S+)", " ".join(spec["kubelet"]["flags"]))
    labels = dict(pair.split("=") for pair in ",".join(lists).split(","))
    assert labels.items() >= {**variant.labels, "karpenter.sh/nodepool": name}.items()
    is_raid = spec["instance"]["localStorage"].get("strategy") == "RAID0"
    assert is_raid == ("instanceStorePolicy" in variant.spec)


@pytest.mark.parametrize("name", SLIPS)
def test_a_slip_launches_nothing_that_nodeadm_refuses(ipv4, name):
    if name not in ipv4.refusals:
        nodeadm.check(ipv4.instances[name].user_data)


@pytest.mark.parametrize("name", VALID | SLIPS)
def test_the_stand_in_reads_as_nodeadm_does(ipv4, name):
    if name in ipv4.refusals:
        pytest.skip("Joiner wrote no user data")
    instance = ipv4.instances[name]
    try:
        real = nodeadm.read(instance).spec
    except nodeadm.Refused:
        with pytest.raises(CannotJoin):
            al2023.read(instance.user_data, ipv4.cluster)
    else:
        assert al2023.merged_spec(instance.user_data)["kubelet"] == real["kubelet"]
        al2023.read(instance.user_data, ipv4.cluster)


@pytest.mark.parametrize(
    ("good", "bad", "cause"),
    [
        ('"cidr"', '"range"', "CIDR is missing"),
        ('"name":"sandbox"', '"name":7', "cannot unmarshal number"),
        ("/v1alpha1", "/v1", "no kind"),
        (NODE_CONFIG, "Content-Type: text/plain", "could not find NodeConfig"),
        ("}\n--joiner", "}\n--other", "unexpected EOF"),
    ],
)
def test_damaged_user_data_is_refused(ipv4, good, bad, cause):
    damaged = ipv4.instances["plain"].user_data.replace(good, bad)
    with pytest.raises(nodeadm.Refused, match=cause):
        nodeadm.check(damaged)
    with pytest.raises(CannotJoin):
        al2023.read(damaged, ipv4.cluster)


def test_every_type_has_nodeadms_pod_limit_and_reservations(ipv4):
    command = [Options().binaries / "joiner", "catalog", "--output=json"]
    listed = json.loads(subprocess.run(command, env={}, capture_output=True, check=True).stdout)
    known = nodeadm.pod_limits()
    types = [each for each in listed if each["name"] in known]
    assert len(types) > len(known) / 2
    differences = {}
    for each in types:
        capacity, left = each["capacity"], each["allocatable"]
        shape = {"instance_type": each["name"], "vcpus": int(capacity["cpu"])}
        defaults = nodeadm.read(replace(ipv4.instances["plain"], **shape)).defaults
        reserved = {name: quantity(text) for name, text in defaults["kubeReserved"].items()}
        kept_free = quantity(defaults["evictionHard"]["memory.available"])
        # The VPC CNI uses one of this type's two network cards, so Joiner writes a lower limit.
        pods = 394 if each["name"] == "i7ie.48xlarge" else defaults["maxPods"]
        real = (pods, reserved["cpu"], reserved["memory"] + kept_free)
        taken = (quantity(capacity[name]) - quantity(left[name]) for name in ("cpu", "memory"))
        if (planned := (int(capacity["pods"]), *taken)) != real:
            differences[each["name"]] = {"nodeadm": real, "Joiner": planned}
    print(f"Compared {len(types)} of the catalog's {len(listed)} types")
    assert differences == {}, "pods, and the CPU and memory that pods do not get"
