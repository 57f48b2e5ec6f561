"""What another cluster keeps in the same account."""

import secrets
from collections.abc import Iterator

from joiner_sandbox.aws.client import Instance
from joiner_sandbox.sandbox import Sandbox

CLUSTER_TAG = "eks:eks-cluster-name"
# All but the cluster's name are as Joiner's own would be.
TAGS = {
    CLUSTER_TAG: "sandbox-2",
    "kubernetes.io/cluster/sandbox-2": "owned",
    "karpenter.sh/nodepool": "default",
    "karpenter.k8s.aws/ec2nodeclass": "default",
}
DAY = 86_400


def tag_specifications(resource: str, tags: dict[str, str]) -> list[dict[str, object]]:
    return [{"ResourceType": resource, "Tags": [{"Key": k, "Value": v} for k, v in tags.items()]}]


def run_instance(sandbox: Sandbox, tags: dict[str, str]) -> str:
    """One that never joins the cluster."""
    [instance] = sandbox.client("ec2").run_instances(
        ImageId="ami-12345678",
        InstanceType="c6a.large",
        SubnetId=sandbox.aws.subnets()[0].id,
        MinCount=1,
        MaxCount=1,
        TagSpecifications=tag_specifications("instance", tags),
    )["Instances"]
    return str(instance["InstanceId"])


class Neighbour:
    """An old instance with no claim or node here, and an unused launch template."""

    def __init__(self, sandbox: Sandbox) -> None:
        ec2 = sandbox.client("ec2")
        self.instance_id = run_instance(sandbox, TAGS)
        sandbox.aws.backdate(self.instance_id, DAY)
        template = ec2.create_launch_template(
            LaunchTemplateName=f"karpenter.k8s.aws/{secrets.token_hex(8)}",
            LaunchTemplateData={"ImageId": "ami-12345678"},
            TagSpecifications=tag_specifications("launch-template", TAGS),
        )["LaunchTemplate"]
        self.names = self.instance_id, template["LaunchTemplateId"], template["LaunchTemplateName"]

    def named_in(self, write: bytes) -> Iterator[str]:
        """A call counts even if IAM refuses it."""
        for each in self.names:
            if each.rpartition("/")[2].encode() in write:
                yield f"a write names {each}, which is another cluster's"

    def changes(self, instances: list[Instance]) -> Iterator[str]:
        [instance] = (each for each in instances if each.id == self.instance_id)
        if not instance.alive or instance.tags != TAGS:
            yield f"another cluster's instance is {instance.state}, with the tags {instance.tags}"
