"""What Lambda and EventBridge do for the stack, going by its expanded template."""

from collections.abc import Iterator
from dataclasses import replace

from joiner_sandbox.aws.config import REGION
from judges.iam.deployment import Deployment
from judges.iam.inventory import Resource
from judges.iam.reference import requests
from judges.iam.simulator import Request, Simulator
from judges.iam.uses import NEW, Use

EVENTS = "events.amazonaws.com"
POLLING = ("sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes")
LOGGING = ("logs:CreateLogStream", "logs:PutLogEvents")
NETWORKING = (
    "ec2:AssignPrivateIpAddresses",
    "ec2:CreateNetworkInterface",
    "ec2:DeleteNetworkInterface",
    "ec2:DescribeNetworkInterfaces",
    "ec2:DescribeSubnets",
    "ec2:UnassignPrivateIpAddresses",
)


def needed(simulator: Simulator, deployment: Deployment) -> Iterator[Request]:
    for name in deployment.functions:
        for use in _by_lambda(deployment, name):
            yield from requests(simulator, use, name, REGION, {})
    yield from _deliveries(simulator, deployment)


def forbidden(simulator: Simulator, deployment: Deployment) -> Iterator[tuple[str, Request]]:
    def changed(request: Request, key: str, value: str) -> Request:
        return replace(request, context=tuple((dict(request.context) | {key: value}).items()))

    for each in needed(simulator, deployment):
        if each.action.startswith("sqs:"):
            yield "plain HTTP", changed(each, "aws:SecureTransport", "false")
        if each.caller == EVENTS:
            other = f"{dict(each.context)['aws:SourceArn']}-2"
            yield "another rule", changed(each, "aws:SourceArn", other)
        if each.action.startswith("logs:"):
            other = each.resource.replace(":log-stream:", "-2:log-stream:")
            yield "another log group", replace(each, resource=other)


def _by_lambda(deployment: Deployment, name: str) -> Iterator[Use]:
    function = deployment.functions[name]
    group = {"LogGroupName": function["LoggingConfig"]["LogGroup"]}
    yield from (Use(action, [Resource("log-stream", NEW, details=group)]) for action in LOGGING)
    for mapping in deployment.all("AWS::Lambda::EventSourceMapping").values():
        if function["Arn"].endswith(f":{mapping['FunctionName']}"):
            yield from (Use(action, [_queue(mapping["EventSourceArn"])]) for action in POLLING)
    if network := function.get("VpcConfig"):
        resources = [Resource("network-interface", NEW)]
        resources += [Resource("subnet", each) for each in network["SubnetIds"]]
        resources += [Resource("security-group", each) for each in network["SecurityGroupIds"]]
        yield from (Use(action, resources) for action in NETWORKING)


def _deliveries(simulator: Simulator, deployment: Deployment) -> Iterator[Request]:
    for key, rule in deployment.all("AWS::Events::Rule").items():
        for target in rule["Targets"]:
            if ":sqs:" in target["Arn"]:
                use = Use("sqs:SendMessage", [_queue(target["Arn"])])
                source = deployment.arn(key)
                yield from requests(simulator, use, EVENTS, REGION, {"aws:SourceArn": source})


def _queue(arn: str) -> Resource:
    return Resource("queue", arn.rpartition(":")[2])
