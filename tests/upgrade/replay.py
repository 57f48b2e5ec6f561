"""Puts a captured cluster into an empty sandbox, with this sandbox's IDs and the present time."""

import base64
import json
import re
import time
from typing import Any

from faults.invariants import is_deleting, name
from faults.neighbour import tag_specifications
from observe import wait_for_condition

from joiner_sandbox.cluster.backdating import shifted
from joiner_sandbox.cluster.kube import MERGE_PATCH, Object
from joiner_sandbox.nodes.objects import UNINITIALIZED, condition
from joiner_sandbox.sandbox import Sandbox
from joiner_sandbox.waiting import wait_for
from upgrade.capture import surroundings
from upgrade.stages import Remainder

KINDS = {
    "ec2nodeclasses": ("karpenter.k8s.aws/v1", "EC2NodeClass"),
    "nodepools": ("karpenter.sh/v1", "NodePool"),
    "nodeclaims": ("karpenter.sh/v1", "NodeClaim"),
    "pods": ("v1", "Pod"),
    "replicasets": ("apps/v1", "ReplicaSet"),
    "deployments": ("apps/v1", "Deployment"),
    "poddisruptionbudgets": ("policy/v1", "PodDisruptionBudget"),
    "configmaps": ("v1", "ConfigMap"),
}
# The taint `joiner/kept-free-until` has its end as Unix time.
UNIX_TIME = re.compile(r'(?<="value": ")\d{10}(?=")')
KUBERNETES_TAINTS = "node.kubernetes.io/"


class Replay:
    def __init__(self, sandbox: Sandbox, fixture: dict[str, Any]) -> None:
        self._sandbox, self._kube, self._ec2 = sandbox, sandbox.kube, sandbox.client("ec2")
        self._fixture = fixture
        self._renamed: dict[str, str] = {}
        self._shift = 0

    def run(self) -> Remainder:
        """Leaves the functions undeployed."""
        self._prepare_class()
        for each in self._part("launchTemplates"):
            self._create_template(each)
        self._launch()
        self._shift = round(time.time() - self._fixture["time"])
        for resource in ("ec2nodeclasses", "nodepools", "nodeclaims", "configmaps"):
            self._create(resource)
        # A stored order names its claim's UID, which is known only now.
        for each in self._part("nodeclaims"):
            self._kube.patch("nodeclaims", name(each), {"metadata": _writable(each)})
        for each in self._part("instances"):
            tags = [{"Key": k, "Value": v} for k, v in each["tags"].items() if k[:4] != "aws:"]
            self._ec2.create_tags(Resources=[each["id"]], Tags=tags)
        for each in self._part("nodes"):
            self._mark_node(each)
        self._create_workloads()
        for resource in ("nodeclaims", "nodes"):
            for each in filter(is_deleting, self._part(resource)):
                self._kube.delete(resource, name(each))
        return Remainder(**self._part("remainder"))

    def send_messages(self) -> None:
        for function, body in self._part("messages").items():
            self._sandbox.wake(function, body)

    def _part(self, part: str) -> Any:
        text = json.dumps(self._fixture[part])
        if self._renamed:
            # In one pass, since a new name can be another's old one.
            olds = "|".join(map(re.escape, self._renamed))
            text = re.sub(olds, lambda old: self._renamed[old[0]], text)
        text = UNIX_TIME.sub(lambda old: str(int(old[0]) + self._shift), text)
        return json.loads(shifted(text, self._shift))

    def _prepare_class(self) -> None:
        """The present build makes its instance profile, which is all that it gets to write."""
        (captured,) = self._fixture["ec2nodeclasses"]
        self._kube.apply(
            _manifest("ec2nodeclasses", captured) | {"metadata": {"name": name(captured)}}
        )
        wait_for_condition(self._sandbox, "ec2nodeclasses", name(captured), "Ready")
        self._sandbox.functions.undeploy()
        now = surroundings(self._sandbox)
        self._renamed |= {old: now[key] for key, old in self._fixture["surroundings"].items()}
        bare = {"metadata": {"annotations": None}}
        self._kube.patch("ec2nodeclasses", name(captured), bare)

    def _create_template(self, template: Object) -> None:
        named = [{"Name": "launch-template-name", "Values": [template["name"]]}]
        for each in self._ec2.describe_launch_templates(Filters=named)["LaunchTemplates"]:
            self._ec2.delete_launch_template(LaunchTemplateId=each["LaunchTemplateId"])
        data = template["data"]
        data["UserData"] = base64.b64encode(data["UserData"].encode()).decode()
        # moto reports the template's own tags among those for its instances.
        specifications = data["TagSpecifications"]
        specifications[:] = (it for it in specifications if it["ResourceType"] != "launch-template")
        self._renamed[template["id"]] = self._ec2.create_launch_template(
            LaunchTemplateName=template["name"],
            LaunchTemplateData=data,
            TagSpecifications=tag_specifications("launch-template", template["tags"]),
        )["LaunchTemplate"]["LaunchTemplateId"]

    def _launch(self) -> None:
        nodes = set(map(name, self._fixture["nodes"]))
        instances = self._part("instances")
        for each in (it for it in instances if it["node"] in nodes):
            self._run_instance(each)

        def has_joined(node: Object) -> bool:
            taints = {each["key"] for each in node["spec"].get("taints", [])}
            return condition(node, "Ready") == "True" and UNINITIALIZED not in taints

        wait_for(lambda: sum(map(has_joined, self._kube.list("nodes"))) == len(nodes), "the nodes")
        self._sandbox.kubelet.settings.never_register = True
        for each in (it for it in instances if it["node"] not in nodes):
            self._run_instance(each)

    def _run_instance(self, captured: Object) -> None:
        (instance,) = self._ec2.run_instances(
            LaunchTemplate={"LaunchTemplateId": captured["tags"]["aws:ec2launchtemplate:id"]},
            InstanceType=captured["type"],
            SubnetId=captured["subnet"],
            MinCount=1,
            MaxCount=1,
            **({"InstanceMarketOptions": {"MarketType": "spot"}} if captured["isSpot"] else {}),
        )["Instances"]
        self._renamed[captured["id"]] = instance["InstanceId"]
        self._renamed[captured["node"]] = instance["PrivateDnsName"]

    def _create(self, resource: str, is_owned: bool = True) -> None:
        for each in self._part(resource):
            manifest = _manifest(resource, each)
            if not is_owned:
                manifest["metadata"].pop("ownerReferences", None)
            self._kube.apply(manifest)
            namespace = each["metadata"].get("namespace", "default")
            if status := each.get("status"):
                self._kube.patch(resource, name(each), {"status": status}, subresource="status")
            stored = self._kube.get(resource, name(each), namespace)
            self._renamed[each["metadata"]["uid"]] = stored["metadata"]["uid"]

    def _mark_node(self, node: Object) -> None:
        taints = [it for it in node["spec"].get("taints", []) if KUBERNETES_TAINTS not in it["key"]]
        spec = node["spec"] | {"taints": taints}
        # Joiner lifts only a cordon that `managedFields` shows to be its own.
        path = f"/api/v1/nodes/{name(node)}?fieldManager=joiner"
        self._kube.request("PATCH", path, {"metadata": _writable(node), "spec": spec}, MERGE_PATCH)

    def _create_workloads(self) -> None:
        """Each owner comes after what it owns and adopts that, or it would make its own."""
        for resource, owned in (
            ("pods", None),
            ("replicasets", "pods"),
            ("deployments", "replicasets"),
        ):
            self._create(resource, is_owned=False)
            if owned:
                wait_for(
                    lambda owned=owned: all(
                        "ownerReferences" in each["metadata"] for each in self._kube.list(owned)
                    ),
                    f"the {owned} to be adopted",
                )
        self._create("poddisruptionbudgets")


def _writable(item: Object) -> Object:
    return {k: v for k, v in item["metadata"].items() if k not in ("uid", "deletionTimestamp")}


def _manifest(resource: str, item: Object) -> Object:
    version, kind = KINDS[resource]
    parts = {key: value for key, value in item.items() if key != "status"}
    return parts | {"apiVersion": version, "kind": kind, "metadata": _writable(item)}
