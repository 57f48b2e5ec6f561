"""Turns the template into a `Stack`, refusing what a deployment would refuse."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from zlib import crc32

from joiner_sandbox.aws.config import ACCOUNT, REGION, Entry, access_entry_arn
from joiner_sandbox.template.intrinsics import (
    Resolver,
    TemplateError,
    as_text,
    parameter_values,
    parse,
)
from joiner_sandbox.template.stack import (
    CustomResource,
    Function,
    Queue,
    QueueMapping,
    Resource,
    Rule,
    Schedule,
    Stack,
)
from joiner_sandbox.trees import merged

STACK_NAME = "joiner"
PSEUDO_PARAMETERS = {
    "AWS::AccountId": ACCOUNT,
    "AWS::Partition": "aws",
    "AWS::Region": REGION,
    "AWS::URLSuffix": "amazonaws.com",
}
ARN_PREFIXES = {
    "AWS::CloudWatch::Alarm": f"arn:aws:cloudwatch:{REGION}:{ACCOUNT}:alarm:",
    "AWS::Events::Rule": f"arn:aws:events:{REGION}:{ACCOUNT}:rule/",
    "AWS::IAM::ManagedPolicy": f"arn:aws:iam::{ACCOUNT}:policy/",
    "AWS::IAM::Role": f"arn:aws:iam::{ACCOUNT}:role/",
    "AWS::Logs::LogGroup": f"arn:aws:logs:{REGION}:{ACCOUNT}:log-group:",
    "AWS::SQS::Queue": f"arn:aws:sqs:{REGION}:{ACCOUNT}:",
    "AWS::Serverless::Function": f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:",
}
QUEUE_ATTRIBUTES = ("DelaySeconds", "MessageRetentionPeriod", "VisibilityTimeout")
MAX_ENVIRONMENT_BYTES = 4096


def read_stack(path: Path, parameters: Mapping[str, object], endpoint: str) -> Stack:
    """`endpoint` is the local AWS's, with which queue URLs start."""
    return read_text(path.read_text(), parameters, endpoint, STACK_NAME)


def read_text(template: str, parameters: Mapping[str, object], endpoint: str, name: str) -> Stack:
    return _Reader(parse(template), parameters, endpoint, name, {}).stack()


def read_outputs(
    template: str, parameters: Mapping[str, object], endpoint: str, name: str, data: dict[str, str]
) -> dict[str, str]:
    """`data` is what the installer has answered."""
    return _Reader(parse(template), parameters, endpoint, name, data).outputs()


class _Reader:
    def __init__(
        self,
        document: dict[str, Any],
        parameters: Mapping[str, object],
        endpoint: str,
        name: str,
        data: dict[str, str],
    ) -> None:
        self._document, self._endpoint, self._name, self._data = document, endpoint, name, data
        self._globals = document.get("Globals", {}).get("Function", {})
        values = parameter_values(document.get("Parameters", {}), parameters)
        values |= PSEUDO_PARAMETERS | {"AWS::StackName": name}
        self._resolver = Resolver(document, values, self._attribute)
        self._resources = {
            key: resource
            for key, resource in document["Resources"].items()
            if "Condition" not in resource or self._resolver.condition(resource["Condition"])
        }

    def outputs(self) -> dict[str, str]:
        declared = self._document.get("Outputs", {}).items()
        return {name: self._resolver.resolve(each["Value"]) for name, each in declared}

    def stack(self) -> Stack:
        for rule in self._document.get("Rules", {}).values():
            for each in rule["Assertions"] if self._resolver.resolve(rule["RuleCondition"]) else []:
                if not self._resolver.resolve(each["Assert"]):
                    raise TemplateError(each["AssertDescription"])
        queues = [self._queue(*each) for each in self._all("AWS::SQS::Queue")]
        stack = Stack(
            functions={},
            queues={queue.arn: queue for queue in queues},
            mappings=[],
            schedules=[],
            rules=[self._rule(*each) for each in self._all("AWS::Events::Rule")],
            access_entries=[_access_entry(each) for _, each in self._all("AWS::EKS::AccessEntry")],
        )
        for key, properties in self._all("AWS::Serverless::Function"):
            function = self._function(key, properties)
            stack.functions[function.name] = function
            for name, event in properties.get("Events", {}).items():
                _add_event(stack, function, f"{self._name}-{key}{name}", event)
        for key, properties in self._all("Custom::JoinerInstallation"):
            token = properties["ServiceToken"]
            [name] = (name for name, each in stack.functions.items() if each.arn == token)
            resource = CustomResource(key, stack.functions.pop(name), _stringified(properties))
            stack.custom_resources.append(resource)
        for key, each in self._resources.items():
            policy = each.get("DeletionPolicy", "Delete")
            name = f"{self._name}-{key}"
            stack.resources[key] = Resource(each["Type"], name, self._properties(key), policy)
        return stack

    def _all(self, kind: str) -> Iterator[tuple[str, dict[str, Any]]]:
        for key, resource in self._resources.items():
            if resource["Type"] == kind:
                yield key, self._properties(key)

    def _properties(self, key: str) -> dict[str, Any]:
        resource = self._resources[key]
        own: dict[str, Any] = self._resolver.resolve(resource.get("Properties", {}))
        is_function = resource["Type"] == "AWS::Serverless::Function"
        return merged(self._resolver.resolve(self._globals), own) if is_function else own

    def _property(self, key: str, name: str, default: str = "") -> str:
        return str(self._resolver.resolve(self._resources[key]["Properties"].get(name, default)))

    def _attribute(self, key: str, attribute: str | None) -> str:
        if key not in self._resources:
            raise TemplateError(f"{key} is neither a parameter nor a resource that exists")
        kind = self._resources[key]["Type"]
        name = f"{self._name}-{key}"
        match kind, attribute:
            case "AWS::SQS::Queue", None | "QueueUrl":
                return f"{self._endpoint}/{ACCOUNT}/{name}"
            case "AWS::IAM::ManagedPolicy", None:
                return ARN_PREFIXES[kind] + name
            case "AWS::Serverless::Function", "Version":
                # SAM publishes a version for each archive.
                return (
                    f"{ARN_PREFIXES[kind]}{name}:{crc32(self._property(key, 'CodeUri').encode())}"
                )
            case "AWS::IAM::Role", "Arn":
                return f"{ARN_PREFIXES[kind]}{self._property(key, 'Path', '/')[1:]}{name}"
            case "AWS::EKS::AccessEntry", "AccessEntryArn":
                cluster, role = (self._property(key, it) for it in ("ClusterName", "PrincipalArn"))
                return access_entry_arn(cluster, role)
            case "Custom::JoinerInstallation", str(attribute) if attribute in self._data:
                return self._data[attribute]
            case "AWS::Logs::LogGroup", None:
                return self._property(key, "LogGroupName")
            case "AWS::Logs::LogGroup", "Arn":
                return f"{ARN_PREFIXES[kind]}{name}:*"
            case _, "Arn" if kind in ARN_PREFIXES:
                return ARN_PREFIXES[kind] + name
            case _, None | "QueueName":
                return name
        raise TemplateError(f"the sandbox does not know the attribute {attribute} of {kind}")

    def _queue(self, key: str, properties: dict[str, Any]) -> Queue:
        attributes = {name: str(properties[name]) for name in properties.keys() & QUEUE_ATTRIBUTES}
        if redrive := properties.get("RedrivePolicy", {}):
            attributes["RedrivePolicy"] = json.dumps(redrive)
        for _, policy in self._all("AWS::SQS::QueuePolicy"):
            if self._attribute(key, None) in policy["Queues"]:
                if "Policy" in attributes:
                    raise TemplateError(f"{key}: a second QueuePolicy would replace the first")
                attributes["Policy"] = json.dumps(policy["PolicyDocument"])
        return Queue(
            name=self._attribute(key, "QueueName"),
            arn=self._attribute(key, "Arn"),
            url=self._attribute(key, None),
            attributes=attributes,
            dead_letter_arn=redrive.get("deadLetterTargetArn"),
        )

    def _rule(self, key: str, properties: dict[str, Any]) -> Rule:
        targets = [target["Arn"] for target in properties.get("Targets", [])]
        feeds_queues = all(arn.startswith(ARN_PREFIXES["AWS::SQS::Queue"]) for arn in targets)
        if "EventPattern" not in properties or not feeds_queues:
            raise TemplateError(f"{key}: the sandbox runs only rules from a pattern to queues")
        return Rule(self._attribute(key, None), properties["EventPattern"], targets)

    def _function(self, key: str, properties: dict[str, Any]) -> Function:
        build = self._resources[key].get("Metadata", {}).get("BuildProperties")
        binary = build["Binary"] if build else f"joiner-{properties['Handler']}"
        variables = properties.get("Environment", {}).get("Variables", {})
        environment = {name: as_text(value) for name, value in variables.items()}
        if len(json.dumps(environment)) > MAX_ENVIRONMENT_BYTES:
            raise TemplateError(f"{key}: Lambda allows 4 KB of environment variables")
        reserved = properties.get("ReservedConcurrentExecutions")
        invoke_config = properties.get("EventInvokeConfig", {})
        return Function(
            name=binary.removeprefix("joiner-"),
            arn=self._attribute(key, "Arn"),
            binary=binary,
            memory_mib=int(properties.get("MemorySize", 128)),
            timeout=float(properties.get("Timeout", 3)),
            environment=environment,
            role_arn=properties["Role"],
            policies=self._policies(properties["Role"]),
            reserved_concurrency=None if reserved is None else int(reserved),
            allows_recursion=properties.get("RecursiveLoop") == "Allow",
            async_retries=int(invoke_config.get("MaximumRetryAttempts", 2)),
            max_event_age=float(invoke_config.get("MaximumEventAgeInSeconds", 21_600)),
            handler=properties.get("Handler", "bootstrap"),
            code_uri=properties.get("CodeUri", "."),
            architecture=properties.get("Architectures", ["x86_64"])[0],
            subnet_ids=properties.get("VpcConfig", {}).get("SubnetIds", []),
        )

    def _policies(self, role_arn: str) -> list[dict[str, Any]]:
        for key, role in self._all("AWS::IAM::Role"):
            if self._attribute(key, "Arn") == role_arn:
                managed = [
                    policy
                    for policy_key, policy in self._all("AWS::IAM::ManagedPolicy")
                    if self._attribute(policy_key, None) in role.get("ManagedPolicyArns", [])
                    or self._attribute(key, None) in policy.get("Roles", [])
                ]
                documents = [each["PolicyDocument"] for each in role.get("Policies", []) + managed]
                return [json.loads(each) if isinstance(each, str) else each for each in documents]
        raise TemplateError(f"the role {role_arn} is not in the template")


def _access_entry(properties: dict[str, Any]) -> Entry:
    policies = [each["PolicyArn"] for each in properties.get("AccessPolicies", [])]
    kind, groups = properties.get("Type", "STANDARD"), properties.get("KubernetesGroups", [])
    return Entry(properties["PrincipalArn"], kind, groups, policies)


def _stringified(value: Any) -> Any:
    """A custom resource gets every scalar as text."""
    if isinstance(value, dict):
        return {key: _stringified(each) for key, each in value.items()}
    return [_stringified(each) for each in value] if isinstance(value, list) else as_text(value)


def _add_event(stack: Stack, function: Function, key: str, event: dict[str, Any]) -> None:
    properties = event["Properties"]
    if as_text(properties.get("Enabled", True)) == "false":
        return
    if event["Type"] == "Schedule":
        rule_arn = f"{ARN_PREFIXES['AWS::Events::Rule']}{key}"
        stack.schedules.append(Schedule(function.name, rule_arn, _period(properties["Schedule"])))
    elif event["Type"] == "SQS":
        stack.mappings.append(_mapping(function, stack.queues[properties["Queue"]], properties))
    else:
        raise TemplateError(f"{key}: the sandbox does not run events of type {event['Type']}")


def _period(expression: str) -> float:
    found = re.fullmatch(r"rate\(([1-9]\d*) (minute|hour|day)(s?)\)", expression)
    if not found or (found[1] == "1") == bool(found[3]):
        raise TemplateError(f"{expression} is not like rate(1 minute) or rate(5 minutes)")
    return int(found[1]) * {"minute": 60, "hour": 3600, "day": 86_400}[found[2]]


def _mapping(function: Function, queue: Queue, properties: dict[str, Any]) -> QueueMapping:
    concurrency = properties.get("ScalingConfig", {}).get("MaximumConcurrency")
    responses = properties.get("FunctionResponseTypes", [])
    mapping = QueueMapping(
        function=function.name,
        queue=queue,
        batch_size=int(properties.get("BatchSize", 10)),
        batch_window=float(properties.get("MaximumBatchingWindowInSeconds", 0)),
        max_concurrency=None if concurrency is None else int(concurrency),
        reports_item_failures="ReportBatchItemFailures" in responses,
    )
    if int(queue.attributes.get("VisibilityTimeout", 30)) < function.timeout:
        raise TemplateError(f"{queue.name}: VisibilityTimeout is below the function's Timeout")
    if mapping.batch_size > 10 and mapping.batch_window < 1:
        raise TemplateError(f"{queue.name}: a BatchSize above 10 needs a batching window")
    if mapping.max_concurrency is not None and not 2 <= mapping.max_concurrency <= 1000:
        raise TemplateError(f"{queue.name}: MaximumConcurrency must be from 2 to 1000")
    return mapping
