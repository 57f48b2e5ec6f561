"""A sandbox's life from install to uninstall, arranged so that Joiner uses each of its rights."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from manifests import NODE_POOL, deployment, node_class, node_pool
from observe import age_claims, name_of, wait_for_condition, wait_until_running
from stored import abridge_catalog

from joiner_sandbox.aws.config import (
    ACCOUNT,
    ADMIN_NAME,
    DISCOVERY_TAG,
    NODE_ROLE,
    REGION,
    WINDOWS_NODE_ROLE,
    ZONES,
)
from joiner_sandbox.errors import SandboxError
from joiner_sandbox.sandbox import Options, Sandbox
from joiner_sandbox.waiting import wait_for
from judges.iam import forbidden
from judges.iam.inventory import Document, Inventory
from judges.iam.props import add_instance, add_profile, add_template, listed, public_image
from judges.iam.recording import Recording

# Every right that depends on a parameter is granted.
PARAMETERS = {
    "EnableZonalShift": "on",
    "ImageParameterArns": f"arn:aws:ssm:{REGION}:{ACCOUNT}:parameter/golden/*",
    "NodeRepair": "on",
    "RebootForRepair": "on",
    "WarmNodes": "on",
    "SubnetIds": "subnet-1",
    "SecurityGroupIds": "sg-1",
}
HOUR = 3600


def record(folder: Path) -> Recording:
    with Sandbox(folder, Options(PARAMETERS)) as sandbox:
        abridge_catalog(sandbox)
        run = Run(sandbox)
        for step in STEPS:
            print(f"Running: {step.__name__.replace('_', ' ')}", file=sys.stderr, flush=True)
            step(run)
            run.inventory.read(sandbox)
        logged = sandbox.aws.calls()
        if logged[0].number != 1:
            raise SandboxError("the run made more calls than the sandbox's log keeps")
        run.inventory.note_profile_changes(logged)
        attempts = forbidden.attempt_all(sandbox, run.inventory)
    calls = [each for each in logged if each.caller != ADMIN_NAME]
    return Recording(calls, attempts, run.inventory.resources)


class Run:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self.inventory = Inventory()

    def add_workload(self, name: str, class_name: str, capacity: str, **labels: str) -> None:
        """One pod, in a pool of its own."""
        pool = node_pool(name, class_name=class_name, types=["c6a.large"], capacity=[capacity])
        wanted = {NODE_POOL: name, **labels}
        self.sandbox.kube.apply(pool, deployment(name, cpu="1500m", nodeSelector=wanted))

    def claim_of(self, pool: str) -> Document:
        """The pool's oldest, once it is launched."""

        def launched() -> list[Document]:
            claims = self.sandbox.kube.list("nodeclaims", labels=f"{NODE_POOL}={pool}")
            return [each for each in claims if "providerID" in each.get("status", {})]

        claims = wait_for(launched, f"a launch in {pool}", 120)
        return min(claims, key=lambda each: each["metadata"]["creationTimestamp"])

    def instance_of(self, pool: str) -> str:
        return str(self.claim_of(pool)["status"]["providerID"].rpartition("/")[2])

    def until(self, function: str, action: str, cause: Callable[[], Any]) -> None:
        """Waits for the function to make the call with success, because of `cause`."""
        before = self.sandbox.aws.calls()[-1].number
        cause()

        def is_made() -> bool:
            calls = self.sandbox.aws.calls(action, caller=function, after=before)
            return any(each.outcome == "ok" for each in calls)

        self.sweep_until(function, is_made, f"{action} by {function}")

    def sweep_until(self, function: str, is_done: Callable[[], object], what: str) -> None:
        """Sweeps in place of waiting a minute for each."""
        wait_for(lambda: self.sandbox.functions.sweep(function) and is_done(), what, 150, every=1)

    def wait_until_replaced(self, claim: Document) -> None:
        def is_gone() -> bool:
            return not self.sandbox.kube.get("nodeclaims", name_of(claim))

        self.sweep_until("disruption", is_gone, f"the end of {name_of(claim)}")
        wait_until_running(self.sandbox, app=claim["metadata"]["labels"][NODE_POOL])


def install_again(run: Run) -> None:
    run.sandbox.reinstall()


def launch_every_kind_of_node(run: Run) -> None:
    sandbox, ec2 = run.sandbox, run.sandbox.client("ec2")
    # With two in a zone, a launch reads their free addresses.
    vpc = ec2.describe_subnets(SubnetIds=[sandbox.aws.subnets()[0].id])["Subnets"][0]["VpcId"]
    spare = ec2.create_subnet(VpcId=vpc, CidrBlock="10.0.192.0/24", AvailabilityZone=ZONES[0])
    ec2.create_tags(
        Resources=[spare["Subnet"]["SubnetId"]], Tags=listed({DISCOVERY_TAG: "sandbox"})
    )
    ec2.create_placement_group(GroupName="racks", Strategy="partition")
    volume = ec2.create_volume(AvailabilityZone=ZONES[0], Size=20)["VolumeId"]
    disk = {"snapshotID": ec2.create_snapshot(VolumeId=volume)["SnapshotId"]}
    image = public_image(sandbox)
    sandbox.client("ssm").put_parameter(Name="/golden/eks", Value=image, Type="String")
    named = node_class(
        "named",
        instanceProfile=NODE_ROLE,
        amiFamily="AL2023",
        amiSelectorTerms=[{"ssmParameter": "/golden/eks"}],
        placementGroupSelector={"name": "racks"},
        blockDeviceMappings=[{"deviceName": "/dev/xvdb", "ebs": disk}],
    )
    del named["spec"]["role"]
    classes = [node_class(), named]
    windows = [{"alias": "windows2022@latest"}]
    classes.append(node_class("windows", role=WINDOWS_NODE_ROLE, amiSelectorTerms=windows))
    reserve = partial(sandbox.aws.add_reservation, "c6a.large", ZONES[0])
    for name, each in {"reserved": reserve(), "block": reserve(kind="capacity-block")}.items():
        classes.append(node_class(name, capacityReservationSelectorTerms=[{"id": each}]))
    sandbox.kube.apply(*classes)
    for each in classes:
        wait_for_condition(sandbox, "ec2nodeclasses", name_of(each), "Ready")

    # So that the inventory has the instances as they were launched.
    sandbox.functions.pause("lifecycle")
    run.add_workload("on-demand", "default", "on-demand")
    run.add_workload("spot", "default", "spot")
    run.add_workload("named", "named", "on-demand")
    run.add_workload("reserved", "reserved", "reserved")
    run.add_workload("block", "block", "reserved")
    run.add_workload("windows", "windows", "on-demand", **{"kubernetes.io/os": "windows"})
    pools = list(map(name_of, sandbox.kube.list("nodepools")))
    for pool in pools:
        run.claim_of(pool)
    run.inventory.read(sandbox)
    sandbox.functions.resume("lifecycle")
    for pool in pools:
        wait_until_running(sandbox, app=pool)
    age_claims(sandbox)


def interrupt_a_spot_node(run: Run) -> None:
    claim = run.claim_of("spot")
    run.sandbox.aws.interrupt(run.instance_of("spot"))
    run.wait_until_replaced(claim)


def keep_a_malformed_message_and_then_set_it_aside(run: Run) -> None:
    sandbox = run.sandbox
    wait_for(lambda: not sandbox.queued("interruption"), "an empty queue")
    sandbox.aws.fail_next("sqs:SendMessage", code="Refused", status=400, caller="interruption")
    sandbox.wake("interruption", "{oops")
    wait_for(lambda: sandbox.dead_letters("interruption"), "a dead letter")


def replace_a_node_that_fails_its_status_check(run: Run) -> None:
    claim = run.claim_of("on-demand")
    run.sandbox.aws.impair(run.instance_of("on-demand"), "system", since=HOUR)
    run.sandbox.functions.sweep("interruption")
    run.wait_until_replaced(claim)


def reboot_a_node_with_a_gpu_fault(run: Run) -> None:
    kube, claim = run.sandbox.kube, run.claim_of("named")

    def report(**condition: str) -> None:
        path = f"/api/v1/nodes/{claim['status']['nodeName']}/status"
        condition |= {
            "type": "AcceleratedHardwareReady",
            "lastTransitionTime": "2020-01-01T00:00:00Z",
        }
        patch = {"status": {"conditions": [condition]}}
        kube.request("PATCH", path, patch, "application/strategic-merge-patch+json")

    fault = partial(report, status="False", reason="NvidiaXID46Error")
    run.until("disruption", "ec2:RebootInstances", fault)
    report(status="True", reason="NvidiaAcceleratedHardwareIsReady")
    wait_for_condition(run.sandbox, "nodeclaims", name_of(claim), "Rebooting", "False")


def start_a_warm_node(run: Run) -> None:
    kube = run.sandbox.kube
    pool = node_pool("warm", types=["c6a.large"], capacity=["on-demand"])
    pool["metadata"]["annotations"] = {"joiner/warm-nodes": "1"}
    kube.apply(pool)

    def is_ready() -> bool:
        annotations = (kube.get("nodepools", "warm") or {})["metadata"]["annotations"]
        return '"ready":true' in annotations.get("joiner/warm-instances", "")

    run.sweep_until("provisioner", is_ready, "a warm node")
    # The simulator judges a stop by the tags that the instance had then.
    run.inventory.read(run.sandbox)
    kube.apply(deployment("warm", cpu="1500m", nodeSelector={NODE_POOL: "warm"}))
    run.claim_of("warm")
    kube.patch("nodepools", "warm", {"metadata": {"annotations": {"joiner/warm-nodes": "0"}}})


def read_the_accounts_commitments(run: Run) -> None:
    run.sandbox.aws.add_savings_plan("Compute", 0.01)
    literal = "--from-literal=file={fromAccount: true, share: 0%}"
    run.sandbox.kube.kubectl("create", "configmap", "joiner-commitments", "-n", "joiner", literal)
    run.sandbox.functions.sweep("housekeeping")


def collect_a_leaked_instance(run: Run) -> None:
    def leak() -> None:
        run.sandbox.aws.backdate(add_instance(run.sandbox, forbidden.OURS), HOUR)

    run.until("housekeeping", "ec2:TerminateInstances", leak)


def lose_a_claim_during_its_launch(run: Run) -> None:
    sandbox = run.sandbox

    def lose() -> None:
        sandbox.aws.hold_reply("ec2:CreateFleet", times=100)
        run.add_workload("lost", "default", "on-demand")
        wait_for(sandbox.aws.held_replies, "a launch")
        sandbox.functions.pause("lifecycle")
        sandbox.kube.delete("deployments", "lost")
        for claim in map(name_of, sandbox.kube.list("nodeclaims", labels=f"{NODE_POOL}=lost")):
            sandbox.kube.patch("nodeclaims", claim, {"metadata": {"finalizers": None}})
            sandbox.kube.delete("nodeclaims", claim)
        sandbox.aws.clear_faults()

    run.until("provisioner", "ec2:TerminateInstances", lose)
    sandbox.functions.resume("lifecycle")


def give_up_on_a_node_that_never_registers(run: Run) -> None:
    def launch() -> None:
        run.add_workload("absent", "default", "on-demand")
        claim = run.claim_of("absent")
        run.sandbox.kube.delete("deployments", "absent")
        run.sandbox.aws.backdate(run.instance_of("absent"), HOUR)
        run.sandbox.backdate(name_of(claim), HOUR)

    run.sandbox.kubelet.settings.never_register = True
    run.until("lifecycle", "ec2:TerminateInstances", launch)
    run.sandbox.kubelet.settings.never_register = False


def ask_why_an_instance_ended_at_once(run: Run) -> None:
    run.sandbox.aws.end_new_instances()
    launch = partial(run.add_workload, "doomed", "default", "on-demand")
    run.until("provisioner", "ec2:DescribeInstances", launch)
    run.sandbox.kube.delete("deployments", "doomed")
    run.sandbox.aws.end_new_instances(None)


def remove_a_profile_that_has_just_gone(run: Run) -> None:
    sandbox, action = run.sandbox, "iam:RemoveRoleFromInstanceProfile"
    sandbox.kube.apply(node_class("brief"))
    wait_for_condition(sandbox, "ec2nodeclasses", "brief", "Ready")
    run.inventory.read(sandbox)
    [stored] = sandbox.kube.list("ec2nodeclasses", fields="metadata.name=brief")
    sandbox.aws.hold_reply(action)
    sandbox.kube.delete("ec2nodeclasses", "brief")
    wait_for(sandbox.aws.held_replies, "the role's removal", 120)
    iam = sandbox.client("iam")
    # A second invocation may have done it already.
    with suppress(iam.exceptions.NoSuchEntityException):
        iam.delete_instance_profile(InstanceProfileName=stored["status"]["instanceProfile"])
    sandbox.aws.clear_faults()
    run.sweep_until(
        "housekeeping", lambda: not sandbox.kube.get("ec2nodeclasses", "brief"), "its end"
    )


def shift_away_from_a_zone_and_back(run: Run) -> None:
    action, shift = "arc-zonal-shift:GetManagedResource", run.sandbox.aws.shift_away_from
    run.until("housekeeping", action, lambda: shift(ZONES[2]))
    run.until("housekeeping", action, shift)


def delete_every_pool_and_class(run: Run) -> None:
    sandbox = run.sandbox
    # As an older Karpenter left them.
    add_profile(sandbox, "sandbox_11", "/", forbidden.OURS)
    add_template(sandbox, "karpenter.k8s.aws/11", forbidden.OURS)
    run.inventory.read(sandbox)
    sandbox.kube.delete_all("deployments")
    sandbox.kube.kubectl("delete", "nodeclaims,nodepools", "--all", "--wait=false")
    run.sweep_until("termination", lambda: not sandbox.kube.list("nodeclaims"), "no claims")
    sandbox.kube.kubectl("delete", "ec2nodeclasses", "--all", "--wait=false")
    run.sweep_until("housekeeping", lambda: not sandbox.kube.list("ec2nodeclasses"), "no classes")


def uninstall(run: Run) -> None:
    # So that no invocation is cut off between two of its calls.
    run.sandbox.functions.pause("housekeeping")
    wait_for(lambda: not run.sandbox.functions.running("housekeeping"), "housekeeping to rest")
    run.sandbox.functions.undeploy()
    [resource] = run.sandbox.stack.custom_resources
    if (answer := run.sandbox.installation.request("Delete", resource))["Status"] != "SUCCESS":
        raise SandboxError(f"the installer failed: {answer['Reason']}")


STEPS = (
    install_again,
    launch_every_kind_of_node,
    interrupt_a_spot_node,
    keep_a_malformed_message_and_then_set_it_aside,
    replace_a_node_that_fails_its_status_check,
    reboot_a_node_with_a_gpu_fault,
    start_a_warm_node,
    read_the_accounts_commitments,
    collect_a_leaked_instance,
    lose_a_claim_during_its_launch,
    give_up_on_a_node_that_never_registers,
    ask_why_an_instance_ended_at_once,
    remove_a_profile_that_has_just_gone,
    shift_away_from_a_zone_and_back,
    delete_every_pool_and_class,
    uninstall,
)
