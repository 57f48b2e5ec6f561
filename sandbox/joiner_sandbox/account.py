"""The local AWS account: its process, credentials and clients, and the stack's queues in it."""

import json
import sys
import threading
from pathlib import Path
from typing import Any

import boto3
import botocore.config

from joiner_sandbox.aws.client import AwsControl
from joiner_sandbox.aws.config import ADMIN_ACCESS_KEY, ADMIN_SECRET_KEY, REGION, Config, Principal
from joiner_sandbox.processes import Processes, free_ports
from joiner_sandbox.template.stack import Function, Queue, Stack

TERMINATE_BATCH = 1000


def principal(function: Function) -> Principal:
    key = f"sandbox-{function.name}"
    return Principal(function.name, key, f"{key}-secret", function.role_arn, function.policies)


class Account:
    def __init__(self) -> None:
        [self.port] = free_ports(1)
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self.control = AwsControl(self.endpoint)
        self._session = boto3.Session(region_name=REGION)
        self._clients: dict[tuple[str, str], Any] = {}
        self._lock = threading.Lock()

    def start(self, config: Config, folder: Path, processes: Processes) -> None:
        """Returns before the process is ready."""
        config.save(folder / "aws.json")
        command = [sys.executable, "-u", "-m", "joiner_sandbox.aws", str(folder / "aws.json")]
        package_root = Path(__file__).resolve().parent.parent
        variables = {**self.variables(), "PYTHONPATH": str(package_root), "HOME": str(folder)}
        processes.serve("aws", command, variables)

    def variables(self, function: Function | None = None) -> dict[str, str]:
        """What points an SDK here, as the function or else as the administrator."""
        variables = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_REGION": REGION,
            "AWS_DEFAULT_REGION": REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ACCESS_KEY_ID": ADMIN_ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": ADMIN_SECRET_KEY,
        }
        if function:
            caller = principal(function)
            variables["AWS_ACCESS_KEY_ID"] = caller.access_key
            variables["AWS_SECRET_ACCESS_KEY"] = caller.secret_key
            # Real ones hold these characters too, which a presigned URL must escape.
            variables["AWS_SESSION_TOKEN"] = "sandbox/session+token=="
        return variables

    def client(self, service: str, function: Function | None = None) -> Any:
        variables = self.variables(function)
        key = (service, variables["AWS_ACCESS_KEY_ID"])
        with self._lock:
            if key not in self._clients:
                self._clients[key] = self._session.client(
                    service,
                    endpoint_url=self.endpoint,
                    aws_access_key_id=variables["AWS_ACCESS_KEY_ID"],
                    aws_secret_access_key=variables["AWS_SECRET_ACCESS_KEY"],
                    config=botocore.config.Config(proxies={}, retries={"max_attempts": 1}),
                )
            return self._clients[key]

    def create_queues_and_rules(self, stack: Stack) -> None:
        # A dead-letter queue must exist before the queue that names it.
        for queue in sorted(stack.queues.values(), key=lambda each: bool(each.dead_letter_arn)):
            sqs = self.client("sqs")
            # The name alone, since the queue may be there with an earlier template's attributes.
            if queue.url not in sqs.list_queues(QueueNamePrefix=queue.name).get("QueueUrls", []):
                sqs.create_queue(QueueName=queue.name)
            sqs.set_queue_attributes(QueueUrl=queue.url, Attributes=queue.attributes)
        for rule in stack.rules:
            events = self.client("events")
            events.put_rule(Name=rule.name, EventPattern=json.dumps(rule.pattern))
            targets = [{"Id": str(n), "Arn": arn} for n, arn in enumerate(rule.target_arns)]
            events.put_targets(Rule=rule.name, Targets=targets)

    def create_log_streams(self, stack: Stack) -> None:
        """And their groups. Only the journal has one in the template."""
        for resource in stack.resources.values():
            if resource.type == "AWS::Logs::LogStream":
                logs, given = self.client("logs"), resource.properties
                group = {"logGroupName": given["LogGroupName"]}
                if group not in logs.describe_log_groups()["logGroups"]:
                    logs.create_log_group(**group)
                logs.create_log_stream(**group, logStreamName=given["LogStreamName"])

    def read_object(self, uri: str) -> bytes:
        """From `s3://bucket/key`."""
        bucket, _, key = uri.removeprefix("s3://").partition("/")
        return bytes(self.client("s3").get_object(Bucket=bucket, Key=key)["Body"].read())

    def messages_in(self, queue: Queue) -> int:
        """Counts those that are waiting, delayed or being handled."""
        names = [f"ApproximateNumberOfMessages{kind}" for kind in ("", "Delayed", "NotVisible")]
        reply = self.client("sqs").get_queue_attributes(QueueUrl=queue.url, AttributeNames=names)
        return sum(map(int, reply["Attributes"].values()))

    def wipe(self, stack: Stack) -> None:
        """Terminates every instance, empties the queues and undoes what tests have set."""
        ids = [each.id for each in self.control.instances() if each.state != "terminated"]
        for start in range(0, len(ids), TERMINATE_BATCH):
            self.client("ec2").terminate_instances(InstanceIds=ids[start : start + TERMINATE_BATCH])
        self.control.reset()
        for queue in stack.queues.values():
            self.client("sqs").purge_queue(QueueUrl=queue.url)
