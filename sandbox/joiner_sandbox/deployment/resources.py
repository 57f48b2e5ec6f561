"""Makes the account hold what a template says. Alarms and dashboards are only listed."""

import hashlib
import io
import json
import platform
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from botocore.exceptions import ClientError

from joiner_sandbox.account import Account, principal
from joiner_sandbox.aws.config import Entry
from joiner_sandbox.errors import SandboxError
from joiner_sandbox.functions.fleet import Functions
from joiner_sandbox.installation import Installation
from joiner_sandbox.template.stack import Function, Resource, Stack

# The `e_machine` of an ELF file.
MACHINES = {"x86_64": 62, "arm64": 183}
NO_ANSWER = "CloudFormation did not receive a response from your Custom Resource."
EMPTY = Stack({}, {}, [], [], [], [])


class ResourceFailed(SandboxError):
    def __init__(self, logical_id: str, reason: object) -> None:
        super().__init__(str(reason))
        self.logical_id = logical_id


class Resources:
    def __init__(
        self,
        account: Account,
        cluster: str,
        functions: Functions,
        installation: Installation,
        binaries: Path,
    ) -> None:
        self._account = account
        self._cluster = {"clusterName": cluster}
        self._functions = functions
        self._installation = installation
        self._binaries = binaries
        self._made: dict[str, Resource] = {}
        """What may exist, though an operation has failed."""
        self._stack = EMPTY

    def adopt(self, stack: Stack) -> None:
        """For the stack that the sandbox has started with."""
        self._stack, self._made = stack, dict(stack.resources)

    def change_to(self, stack: Stack) -> dict[str, str]:
        """Returns what the installer last reported."""
        [installer] = stack.custom_resources
        installer = replace(installer, function=self._with_code(installer.function))
        functions = {name: self._with_code(each) for name, each in stack.functions.items()}
        stack = replace(stack, functions=functions, custom_resources=[installer])
        for key, resource in stack.resources.items():
            with _making(key):
                self._check(resource)
        before, self._stack = self._stack, stack
        self._made |= stack.resources
        for key, role in _of_type(stack.resources, "AWS::IAM::Role"):
            with _making(key):
                self._put_role(role)
        self._account.control.set_principals(
            map(principal, [installer.function, *functions.values()])
        )
        for entry in before.access_entries:
            if entry not in stack.access_entries:
                self._delete_entry(entry.role_arn)
        for entry in stack.access_entries:
            if entry not in before.access_entries:
                self._create_entry(entry)
        self._account.create_queues_and_rules(stack)
        self._account.create_log_streams(stack)
        with _making(installer.logical_id):
            self._installation.converge(installer, self._reaches_aws(installer.function))
        if functions != before.functions or not self._functions.pollers:
            self._functions.deploy(stack)
        self._remove(self._made.keys() - stack.resources.keys(), is_first=False)
        return self._installation.data

    def delete(self, retained: list[str], is_first: bool) -> None:
        """`is_first` is for a stack whose creation has failed."""
        self._functions.undeploy()
        for installer in self._stack.custom_resources:
            key = installer.logical_id
            if key not in retained and self._made[key].deletion_policy == "Delete":
                if not self._reaches_aws(installer.function):
                    raise ResourceFailed(key, NO_ANSWER)
                self._installation.request("Delete", installer)
        self._installation.forget()
        self._remove(set(self._made), is_first)
        self._account.control.set_principals([])
        self._stack = EMPTY

    def _reaches_aws(self, function: Function) -> bool:
        return all(map(self._account.control.has_way_out, function.subnet_ids))

    def _with_code(self, function: Function) -> Function:
        """Without an archive, the sandbox's own binaries serve."""
        if function.code_uri == ".":
            return function
        folder = self._binaries / hashlib.sha256(function.code_uri.encode()).hexdigest()
        with _making(function.arn.rpartition("-")[2]):
            if not folder.exists():
                _unpack(self._account.read_object(function.code_uri), folder)
            with (folder / "bootstrap").open("rb") as program:
                machine = int.from_bytes(program.read(20)[18:], "little")
            host = platform.machine().replace("aarch64", "arm64")
            if machine != MACHINES[function.architecture] or function.architecture != host:
                raise SandboxError(f"the archive or this machine is not {function.architecture}")
        return replace(function, binary=f"{folder.name}/bootstrap")

    @staticmethod
    def _check(resource: Resource) -> None:
        if resource.type == "AWS::CloudWatch::Dashboard":
            json.loads(resource.properties["DashboardBody"])

    def _put_role(self, role: Resource) -> None:
        iam, given, name = self._account.client("iam"), role.properties, {"RoleName": role.name}
        with _unless("EntityAlreadyExists"):
            trust = {"AssumeRolePolicyDocument": json.dumps(given["AssumeRolePolicyDocument"])}
            iam.create_role(**name, **trust, Path=given.get("Path", "/"))
        for policy in given.get("Policies", []):
            document = json.dumps(policy["PolicyDocument"])
            iam.put_role_policy(**name, PolicyName=policy["PolicyName"], PolicyDocument=document)
        for arn in given.get("ManagedPolicyArns", []):
            if ":iam::aws:" in arn:
                iam.attach_role_policy(**name, PolicyArn=arn)

    def _create_entry(self, entry: Entry) -> None:
        eks, who = self._account.client("eks"), self._cluster | {"principalArn": entry.role_arn}
        eks.create_access_entry(**who, type=entry.type, kubernetesGroups=entry.groups)
        for policy in entry.policies:
            eks.associate_access_policy(**who, policyArn=policy, accessScope={"type": "cluster"})

    def _delete_entry(self, role_arn: str) -> None:
        with _unless("ResourceNotFoundException"):
            self._account.client("eks").delete_access_entry(**self._cluster, principalArn=role_arn)

    def _remove(self, keys: set[str], is_first: bool) -> None:
        doomed = ("Delete", "RetainExceptOnCreate") if is_first else ("Delete",)
        for key in keys:
            if (resource := self._made.pop(key)).deletion_policy in doomed:
                with _making(key), _unless("NoSuchEntity", "NonExistentQueue", "ResourceNotFound"):
                    self._remove_one(resource)

    def _remove_one(self, resource: Resource) -> None:
        client, name = self._account.client, resource.name
        match resource.type:
            case "AWS::EKS::AccessEntry":
                self._delete_entry(resource.properties["PrincipalArn"])
            case "AWS::SQS::Queue":
                url = client("sqs").get_queue_url(QueueName=name)["QueueUrl"]
                client("sqs").delete_queue(QueueUrl=url)
            case "AWS::Logs::LogGroup":
                client("logs").delete_log_group(logGroupName=resource.properties["LogGroupName"])
            case "AWS::Events::Rule":
                targets = client("events").list_targets_by_rule(Rule=name)["Targets"]
                client("events").remove_targets(Rule=name, Ids=[each["Id"] for each in targets])
                client("events").delete_rule(Name=name)
            case "AWS::IAM::Role":
                iam, role = client("iam"), {"RoleName": name}
                for each in iam.list_attached_role_policies(**role)["AttachedPolicies"]:
                    iam.detach_role_policy(**role, PolicyArn=each["PolicyArn"])
                for each in iam.list_role_policies(**role)["PolicyNames"]:
                    iam.delete_role_policy(**role, PolicyName=each)
                iam.delete_role(**role)


def _of_type(resources: dict[str, Resource], kind: str) -> list[tuple[str, Resource]]:
    return [(key, each) for key, each in resources.items() if each.type == kind]


def _unpack(archive: bytes, folder: Path) -> None:
    with zipfile.ZipFile(io.BytesIO(archive)) as files:
        # Lambda runs it as a user who does not own it.
        mode = files.getinfo("bootstrap").external_attr >> 16
        if mode & 0o005 != 0o005:
            raise SandboxError("the archive's bootstrap is not executable")
        Path(files.extract("bootstrap", folder)).chmod(mode)


@contextmanager
def _making(logical_id: str) -> Iterator[Any]:
    try:
        yield
    except (ClientError, SandboxError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise ResourceFailed(logical_id, error) from error


@contextmanager
def _unless(*codes: str) -> Iterator[Any]:
    try:
        yield
    except ClientError as error:
        if not any(code in error.response["Error"]["Code"] for code in codes):
            raise
