"""The cluster that the suites expect, made in the sandbox."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml
from manifests import CAPACITY_TYPE, node_class, one_of
from stored import abridge_catalog

from joiner_sandbox.aws.config import ZONE_IDS
from joiner_sandbox.cluster.kube import Object
from joiner_sandbox.sandbox import Options, Sandbox
from judges.conformance.suites import Spec

# Both architectures and three shapes. A debug build is slow to read every type.
FAMILIES = ("c6a", "c6g", "m6a", "m6g", "r6a", "r6g")
PARAMETERS = {
    # The gates that Karpenter's own runs of these suites have on.
    "NodeRepair": "on",
    "NodeOverlay": "on",
    "StaticCapacity": "on",
    "CapacityBuffer": "on",
    "RebootForRepair": "on",
    # Some specs wait for these to run out.
    "RegistrationTimeoutSeconds": 120,
    "InitializationTimeoutSeconds": 120,
}
# These specs restart Karpenter's Deployment with other settings.
RECONFIGURE = ("defaultconstraints_test.go", "terminatefirst_test.go")
SCHEDULER_FILE = "/etc/kubernetes/karpenter-scheduler-config/kube-scheduler-config.yaml"


@contextmanager
def running(directory: Path, suites: Path) -> Iterator[Sandbox]:
    # One spec spreads four pods over four zones.
    options = Options(PARAMETERS, zones=tuple(ZONE_IDS), scheduler={"profiles": _profiles(suites)})
    with Sandbox(directory, options) as sandbox:
        abridge_catalog(sandbox, FAMILIES)
        sandbox.kube.kubectl("apply", "-f", suites / "test.karpenter.sh_draconfigs.yaml")
        yield sandbox


def prepare(sandbox: Sandbox, spec: Spec) -> list[str]:
    """Empties the cluster and sets it up for the spec. Returns the suite's flags."""
    # A spec that was cut short leaves its policies.
    policies = "validatingadmissionpolicies,validatingadmissionpolicybindings"
    sandbox.kube.kubectl("delete", policies, "--selector=testing/cluster")
    sandbox.reset(**_parameters(spec))
    # The suites' image is `pause`, which answers no probe.
    sandbox.kubelet.settings.probes_fail = True
    if spec.file in RECONFIGURE:
        sandbox.kube.apply(*_stand_ins())
    files = {"nodeclass": node_class(), "nodepool": _node_pool(spec)}
    for name, manifest in files.items():
        (sandbox.directory / f"{name}.yaml").write_text(yaml.safe_dump(manifest))
    return [f"--default-{name}={sandbox.directory / name}.yaml" for name in files]


def _profiles(suites: Path) -> list[Object]:
    return yaml.safe_load((suites / "kube-scheduler-config.yaml").read_text())["profiles"]


def _parameters(spec: Spec) -> Object:
    """What the spec would set on Karpenter's Deployment."""
    if spec.file == "defaultconstraints_test.go":
        [plugin] = _profiles(spec.program.parent)[-1]["pluginConfig"]
        spread = {"defaultConstraints": plugin["args"]["defaultConstraints"]}
        return {"SchedulerConfig": json.dumps({"podTopologySpread": spread})}
    # It counts a starting node's taints, and steering adds one.
    return {"Steering": "off"} if spec.text.endswith("Start-up Taints") else {}


def _node_pool(spec: Spec) -> Object:
    requirements = [one_of("kubernetes.io/os", "linux"), one_of(CAPACITY_TYPE, "on-demand")]
    if spec.file == "capacitybuffer_test.go":
        # These count on nodes of two CPUs, but ask for them only from Karpenter's KWOK provider.
        requirements.append(one_of("karpenter.k8s.aws/instance-cpu", "2"))
    disruption = {"consolidationPolicy": "WhenEmptyOrUnderutilized", "consolidateAfter": "Never"}
    # What Karpenter's feature gates of that name ask for.
    annotations = {"joiner/terminate-first": "true"} if "terminatefirst" in spec.file else {}
    if "should pack pods" in spec.text:
        # It expects one node, where two smaller ones cost less.
        annotations["joiner/node-overhead-price"] = "0.1"
    return {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": "default", "annotations": annotations},
        "spec": {"disruption": disruption, "template": {"spec": {"requirements": requirements}}},
    }


def _stand_ins() -> list[Object]:
    """What those specs look for before they start. None of it runs, and the lease is not held."""

    def named(kind: str, version: str, name: str, labels: Object, spec: Object) -> Object:
        metadata = {"name": name, "namespace": "kube-system", "labels": labels}
        return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}

    container = {"name": "controller", "image": "none", "args": [SCHEDULER_FILE]}
    pod = {"schedulerName": "none", "containers": [container]}
    labels = {"app.kubernetes.io/instance": "karpenter"}
    template = {"metadata": {"labels": {"app": "karpenter"}}, "spec": pod}
    selector = {"matchLabels": template["metadata"]["labels"]}
    deployment = {"replicas": 0, "selector": selector, "template": template}
    lease = {"holderIdentity": "karpenter_0", "renewTime": "2020-01-01T00:00:00.000000Z"}
    return [
        named("Deployment", "apps/v1", "karpenter", {}, deployment),
        named("Pod", "v1", "karpenter", labels, pod),
        named("Pod", "v1", "kube-scheduler", {"component": "kube-scheduler"}, pod),
        named("Lease", "coordination.k8s.io/v1", "karpenter-leader-election", {}, lease),
    ]
