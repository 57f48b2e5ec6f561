"""Resources that the administrator makes, for Joiner to find."""

from joiner_sandbox.aws.config import NODE_ROLE
from joiner_sandbox.sandbox import Sandbox
from judges.iam.inventory import Document

Tags = dict[str, str]


def listed(tags: Tags) -> list[Document]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def tagging(tags: Tags, *kinds: str) -> list[Document]:
    return [{"ResourceType": kind, "Tags": listed(tags)} for kind in kinds if tags]


def public_image(sandbox: Sandbox) -> str:
    version = sandbox.client("eks").describe_cluster(name="sandbox")["cluster"]["version"]
    folder = f"/aws/service/eks/optimized-ami/{version}/amazon-linux-2023/x86_64/standard"
    answer = sandbox.client("ssm").get_parameter(Name=f"{folder}/recommended/image_id")
    return str(answer["Parameter"]["Value"])


def add_instance(sandbox: Sandbox, tags: Tags) -> str:
    answer = sandbox.client("ec2").run_instances(
        ImageId="ami-12345678",
        InstanceType="c6a.large",
        SubnetId=sandbox.aws.subnets()[0].id,
        MinCount=1,
        MaxCount=1,
        TagSpecifications=tagging(tags, "instance"),
    )
    return str(answer["Instances"][0]["InstanceId"])


def add_template(sandbox: Sandbox, name: str, tags: Tags, profile: str = NODE_ROLE) -> str:
    cluster = sandbox.client("eks").describe_cluster(name="sandbox")["cluster"]
    sandbox.client("ec2").create_launch_template(
        LaunchTemplateName=name,
        LaunchTemplateData={
            "ImageId": public_image(sandbox),
            "IamInstanceProfile": {"Name": profile},
            "SecurityGroupIds": [cluster["resourcesVpcConfig"]["clusterSecurityGroupId"]],
            "TagSpecifications": tagging(tags, "network-interface"),
        },
        TagSpecifications=tagging(tags, "launch-template"),
    )
    return name


def add_profile(
    sandbox: Sandbox, name: str, path: str, tags: Tags, role: str | None = NODE_ROLE
) -> str:
    iam = sandbox.client("iam")
    iam.create_instance_profile(InstanceProfileName=name, Path=path, Tags=listed(tags))
    if role:
        iam.add_role_to_instance_profile(InstanceProfileName=name, RoleName=role)
    return name


def add_role(sandbox: Sandbox, name: str) -> str:
    answer = sandbox.client("iam").create_role(RoleName=name, AssumeRolePolicyDocument="{}")
    return str(answer["Role"]["Arn"])
