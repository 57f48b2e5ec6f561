"""A real kubelet must start from Joiner's user data, and be the node that Joiner predicts."""

import json
from dataclasses import replace
from decimal import Decimal

import pytest
from command import joiner
from observe import name_of, wait_for_condition

from joiner_sandbox.nodes.capacity import Hardware, kubelet_report, quantity
from joiner_sandbox.nodes.systems import AL2023
from joiner_sandbox.nodes.user_data import CannotJoin
from judges.real_node import files
from judges.real_node.machine import KubeletEnded
from judges.real_node.variants import SLIPS, VALID
from judges.user_data.variant import UNREGISTERED, Variant, as_set, launch, refusals

RESOURCES = ("cpu", "memory", "ephemeral-storage", "pods")


def amounts(resources):
    return {name: quantity(resources[name]) for name in RESOURCES if name in resources}


def launched(sandbox, name, variant):
    if refusal := refusals(sandbox, {name: variant}).get(name):
        assert name in SLIPS, refusal
        pytest.skip(f"Joiner refuses it: {refusal}")
    return launch(sandbox, {name: variant})[name]


def first_seen(sandbox, boot, instance):
    """The node as its kubelet made it. Joiner sees it only afterwards."""
    sandbox.functions.pause("lifecycle")
    try:
        return boot(instance).registered()
    finally:
        sandbox.functions.resume("lifecycle")


def predicted(sandbox, pool):
    """For the memory that the node has shown, which is all that the catalog learns from nodes."""
    (claim,) = sandbox.kube.list("nodeclaims")
    wait_for_condition(sandbox, "nodeclaims", name_of(claim), "Registered")
    done = joiner(sandbox, "catalog", "--nodepool", pool, "--output=json")
    assert done.returncode == 0, done.stderr
    (entry,) = json.loads(done.stdout)
    return amounts(entry["allocatable"])


def stand_in(sandbox, instance):
    machine = {
        "cpu": Decimal(instance.vcpus),
        "memory": Decimal(files.memory_kib(instance) * 1024),
        "ephemeral-storage": Decimal(files.disk_bytes(instance)),
    }
    config = AL2023.read_user_data(instance.user_data, sandbox.kubelet.cluster)
    types = sandbox.client("ec2").describe_instance_types(InstanceTypes=[instance.instance_type])
    hardware = Hardware.described_by(types["InstanceTypes"][0])
    return config, kubelet_report(machine, hardware, AL2023, config)


def differences(planned, real):
    names = (name for name in RESOURCES if planned.get(name) != real.get(name))
    return {name: f"Joiner {planned.get(name)}, kubelet {real.get(name)}" for name in names}


@pytest.mark.parametrize(("name", "variant"), (VALID | SLIPS).items(), ids=VALID | SLIPS)
def test_the_node_is_as_predicted(sandbox, boot, name, variant):
    instance = launched(sandbox, name, variant)
    try:
        node = first_seen(sandbox, boot, instance)
    except KubeletEnded:
        with pytest.raises(CannotJoin):
            stand_in(sandbox, instance)
        raise
    capacity, real = (amounts(node["status"][part]) for part in ("capacity", "allocatable"))
    assert node["spec"]["providerID"] == f"aws:///{instance.zone}/{instance.id}"
    assert node["metadata"]["labels"].items() >= variant.labels.items()

    config, modelled = stand_in(sandbox, instance)
    taints = as_set(node["spec"]["taints"])
    assert modelled == (capacity, real)
    assert as_set(config.taints) == {it for it in taints if "kubernetes.io" not in it[0]}

    assert taints >= as_set([UNREGISTERED, *variant.taints, *variant.startup_taints])
    assert (wrong := differences(predicted(sandbox, name), real)) == {}, wrong


def test_a_reservation_that_joiner_did_not_write_shows_as_a_difference(sandbox, boot):
    instance = launched(sandbox, "plain", Variant())
    changed = instance.user_data.replace('"maxPods"', '"systemReserved":{"memory":"1Ki"},"maxPods"')
    node = first_seen(sandbox, boot, replace(instance, user_data=changed))
    real = amounts(node["status"]["allocatable"])
    assert predicted(sandbox, "plain")["memory"] - real["memory"] == 1024


def test_the_kubelet_refuses_a_label_that_it_may_not_set(sandbox, boot):
    instance = launched(sandbox, "plain", Variant())
    changed = instance.user_data.replace("-labels=", "-labels=node-role.kubernetes.io/a=b,")
    with pytest.raises(KubeletEnded, match="node-role"):
        boot(replace(instance, user_data=changed)).registered()
