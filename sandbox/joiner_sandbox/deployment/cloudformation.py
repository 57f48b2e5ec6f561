"""CloudFormation's API, for one stack at a time."""

import logging
import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from joiner_sandbox.account import Account
from joiner_sandbox.aws.config import ACCOUNT, REGION
from joiner_sandbox.deployment.api import Action, Document, Refusal
from joiner_sandbox.deployment.resources import ResourceFailed, Resources
from joiner_sandbox.template.intrinsics import as_text, parse
from joiner_sandbox.template.reader import read_outputs, read_text
from joiner_sandbox.template.stack import Stack

log = logging.getLogger(__name__)

ARN = f"arn:aws:cloudformation:{REGION}:{ACCOUNT}"
MAX_BODY_BYTES = 51_200
PAGE = 50
# For so long after an operation has begun, the stack is still described as it was.
STALE_SECONDS = 0.5
UPDATABLE = ("CREATE_COMPLETE", "UPDATE_COMPLETE", "UPDATE_ROLLBACK_COMPLETE")
NO_CHANGES = "The submitted information didn't contain changes."


@dataclass(frozen=True)
class Version:
    template: str
    parameters: dict[str, str]
    tags: list[Document]
    stack: Stack


@dataclass
class Record:
    name: str
    id: str
    prefix: str
    """Of its resources' names."""
    status: str = "REVIEW_IN_PROGRESS"
    version: Version | None = None
    outputs: dict[str, str] = field(default_factory=dict)
    events: list[Document] = field(default_factory=list)
    failed: str | None = None
    """The resource that could not be deleted."""
    created: float = field(default_factory=time.time)
    updated: float = 0
    stale: tuple[float, Document] = (0, {})
    """Until when an earlier description is given, and that description."""


@dataclass
class ChangeSet:
    record: Record
    version: Version
    changes: list[Document]
    on_failure: str
    is_obsolete: bool = False


class CloudFormation:
    def __init__(self, account: Account, resources: Resources) -> None:
        self.running = threading.Event()
        """While it is clear, an operation stays in progress."""
        self.running.set()
        self._account = account
        self._resources = resources
        self._records: list[Record] = []
        self._change_sets: dict[str, ChangeSet] = {}
        self._lock = threading.RLock()

    def actions(self) -> dict[str, Action]:
        actions: dict[str, Action] = {
            "CreateChangeSet": self._create_change_set,
            "DescribeChangeSet": self._describe_change_set,
            "ExecuteChangeSet": self._execute_change_set,
            "DeleteChangeSet": self._delete_change_set,
            "CreateStack": self._create_stack,
            "UpdateStack": self._update_stack,
            "DeleteStack": self._delete_stack,
            "DescribeStacks": self._describe_stacks,
            "DescribeStackEvents": lambda it: _page(it, "StackEvents", self._find(it).events[::-1]),
            "ListStackResources": self._list_resources,
            "GetTemplate": lambda it: {"TemplateBody": _deployed(self._find(it)).template},
            "GetTemplateSummary": self._summarise,
        }
        return {f"cloudformation:{name}": self._locked(each) for name, each in actions.items()}

    def adopt(
        self, name: str, prefix: str, template: str, given: dict[str, str], data: dict[str, str]
    ) -> None:
        """Lists the stack that the sandbox has started with. `data` is the installer's."""
        with self._lock:
            record = Record(name, f"{ARN}:stack/{name}/{uuid.uuid4()}", prefix, "CREATE_COMPLETE")
            record.version = self._read(record, template, given, [])
            record.outputs = self._outputs(record, record.version, data)
            self._records = [record]
            self._resources.adopt(record.version.stack)

    def _locked(self, action: Action) -> Action:
        def call(given: Document) -> Document:
            with self._lock:
                return action(given)

        return call

    def _live(self) -> list[Record]:
        return [each for each in self._records if each.status != "DELETE_COMPLETE"]

    def _find(self, given: Document) -> Record:
        name = given["StackName"]
        by_id = [each for each in self._records if each.id == name]
        for record in by_id or [each for each in self._live() if each.name == name]:
            return record
        raise Refusal(f"Stack with id {name} does not exist")

    def _new_record(self, name: str) -> Record:
        for record in self._live():
            if (record.name, record.status) == (name, "REVIEW_IN_PROGRESS"):
                return record
            code = "AlreadyExistsException" if record.name == name else "LimitExceededException"
            raise Refusal(f"Stack [{record.name}] already exists; the sandbox holds one", code)
        return Record(name, f"{ARN}:stack/{name}/{uuid.uuid4()}", name)

    def _updatable(self, given: Document) -> Record:
        record = self._find(given)
        if record.status not in UPDATABLE:
            raise Refusal(f"Stack:{record.id} is in {record.status} state and can not be updated.")
        return record

    def _version(self, record: Record, given: Document, needs: set[str]) -> Version:
        if lacking := needs - set(given.get("Capabilities", [])):
            raise Refusal(f"Requires capabilities : {lacking}", "InsufficientCapabilitiesException")
        if given.get("UsePreviousTemplate"):
            template = _deployed(record).template
        elif url := given.get("TemplateURL"):
            template = self._account.read_object(_s3_uri(url)).decode()
        elif len((template := given["TemplateBody"]).encode()) > MAX_BODY_BYTES:
            raise Refusal(f"templateBody must have length less than or equal to {MAX_BODY_BYTES}")
        before, values = record.version.parameters if record.version else {}, {}
        for each in given.get("Parameters", []):
            name, keeps = each["ParameterKey"], each.get("UsePreviousValue")
            if keeps and name not in before:
                raise Refusal(f"Invalid input for parameter key {name}. It has no previous value")
            values[name] = before[name] if keeps else each.get("ParameterValue", "")
        tags = given.get("Tags", record.version.tags if record.version else [])
        return self._read(record, template, values, tags)

    def _read(
        self, record: Record, template: str, given: dict[str, str], tags: list[Document]
    ) -> Version:
        declared = parse(template)["Parameters"].items()
        values = {name: as_text(it["Default"]) for name, it in declared if "Default" in it} | given
        stack = read_text(template, values, self._account.endpoint, record.prefix)
        return Version(template, values, tags, stack)

    def _outputs(self, record: Record, version: Version, data: dict[str, str]) -> dict[str, str]:
        endpoint = self._account.endpoint
        return read_outputs(version.template, version.parameters, endpoint, record.prefix, data)

    def _create_change_set(self, given: Document) -> Document:
        is_first = given.get("ChangeSetType") == "CREATE"
        record = self._new_record(given["StackName"]) if is_first else self._updatable(given)
        version = self._version(record, given, {"CAPABILITY_IAM"})
        if record not in self._records:
            self._records.append(record)
            self._set(record, "REVIEW_IN_PROGRESS", "User Initiated")
        arn = f"{ARN}:changeSet/{given['ChangeSetName']}/{uuid.uuid4()}"
        on_failure = given.get("OnStackFailure", "ROLLBACK")
        self._change_sets[arn] = ChangeSet(
            record, version, _changes(record.version, version), on_failure
        )
        return {"Id": arn, "StackId": record.id}

    def _change_set(self, given: Document) -> ChangeSet:
        if found := self._change_sets.get(given["ChangeSetName"]):
            return found
        raise Refusal("The change set does not exist", "ChangeSetNotFound", 404)

    def _describe_change_set(self, given: Document) -> Document:
        found = self._change_set(given)
        status = {"Status": "CREATE_COMPLETE", "ExecutionStatus": "AVAILABLE"}
        failure = {"Status": "FAILED", "StatusReason": NO_CHANGES}
        return _page(given, "Changes", found.changes) | (status if found.changes else failure)

    def _execute_change_set(self, given: Document) -> Document:
        found = self._change_set(given)
        if found.is_obsolete or not found.changes:
            raise Refusal("The change set cannot be executed", "InvalidChangeSetStatus")
        return self._start(found.record, found.version, found.on_failure)

    def _delete_change_set(self, given: Document) -> Document:
        self._change_sets.pop(given["ChangeSetName"], None)
        return {}

    def _create_stack(self, given: Document) -> Document:
        record = self._new_record(given["StackName"])
        version = self._version(record, given, {"CAPABILITY_IAM", "CAPABILITY_AUTO_EXPAND"})
        self._records.append(record)
        return self._start(record, version, given.get("OnFailure", "ROLLBACK"))

    def _update_stack(self, given: Document) -> Document:
        record = self._updatable(given)
        version = self._version(record, given, {"CAPABILITY_IAM", "CAPABILITY_AUTO_EXPAND"})
        if not _changes(record.version, version):
            raise Refusal("No updates are to be performed.")
        return self._start(record, version, "ROLLBACK")

    def _delete_stack(self, given: Document) -> Document:
        if not (found := [it for it in self._live() if given["StackName"] in (it.name, it.id)]):
            return {}
        [record], retained = found, given.get("RetainResources", [])
        if retained and record.status != "DELETE_FAILED":
            raise Refusal("Resources can be retained only by a stack in the DELETE_FAILED state.")
        record.stale = time.time() + STALE_SECONDS, _described(record)
        self._set(record, "DELETE_IN_PROGRESS", "User Initiated")
        self._later(lambda: self._delete(record, retained, "DELETE", is_first=False))
        return {}

    def _start(self, record: Record, version: Version, on_failure: str) -> Document:
        for each in self._change_sets.values():
            each.is_obsolete = True
        record.stale = time.time() + STALE_SECONDS, _described(record)
        # Answers have whole seconds here, and milliseconds on AWS.
        record.updated = max(time.time(), record.updated + 1)
        before, record.version = record.version, version
        self._set(record, f"{'UPDATE' if before else 'CREATE'}_IN_PROGRESS", "User Initiated")
        self._later(lambda: self._change(record, before, version, on_failure))
        return {"StackId": record.id}

    def _later(self, work: Callable[[], None]) -> None:
        def run() -> None:
            self.running.wait()
            work()

        threading.Thread(target=run, daemon=True).start()

    def _change(
        self, record: Record, before: Version | None, after: Version, on_failure: str
    ) -> None:
        verb = "UPDATE" if before else "CREATE"
        if self._reach(record, after, verb):
            self._set(record, f"{verb}_COMPLETE")
        elif before:
            self._set(record, "UPDATE_ROLLBACK_IN_PROGRESS")
            record.version = before
            ending = "COMPLETE" if self._reach(record, before, verb) else "FAILED"
            self._set(record, f"UPDATE_ROLLBACK_{ending}")
        else:
            self._set(record, f"{on_failure}_IN_PROGRESS")
            self._delete(record, [], on_failure, is_first=True)

    def _reach(self, record: Record, version: Version, verb: str) -> bool:
        try:
            record.outputs = self._outputs(
                record, version, self._resources.change_to(version.stack)
            )
        except ResourceFailed as error:
            self._note(record, error.logical_id, f"{verb}_FAILED", str(error))
        except Exception as error:
            log.exception("the stack's resources broke the sandbox")
            self._note(record, record.name, f"{verb}_FAILED", repr(error))
        else:
            return True
        return False

    def _delete(self, record: Record, retained: list[str], verb: str, is_first: bool) -> None:
        try:
            self._resources.delete(retained, is_first)
        except ResourceFailed as error:
            record.failed = error.logical_id
            self._note(record, error.logical_id, "DELETE_FAILED", str(error))
            self._set(record, f"{verb}_FAILED")
        else:
            self._set(record, f"{verb}_COMPLETE")

    def _set(self, record: Record, status: str, reason: str | None = None) -> None:
        self._note(record, record.name, status, reason)
        record.status = status

    @staticmethod
    def _note(record: Record, key: str, status: str, reason: str | None) -> None:
        is_stack = key == record.name
        record.events.append(
            {
                "StackId": record.id,
                "StackName": record.name,
                "EventId": str(uuid.uuid4()),
                # Answers have whole seconds, and the SAM CLI skips what predates its call.
                "Timestamp": time.time() + 1,
                "LogicalResourceId": key,
                "PhysicalResourceId": record.id if is_stack else key,
                "ResourceType": "AWS::CloudFormation::Stack" if is_stack else "AWS::Resource",
                "ResourceStatus": status,
                "ResourceStatusReason": reason,
            }
        )

    def _describe_stacks(self, given: Document) -> Document:
        records = [self._find(given)] if "StackName" in given else self._live()
        now = time.time()
        return {"Stacks": [it.stale[1] if now < it.stale[0] else _described(it) for it in records]}

    def _list_resources(self, given: Document) -> Document:
        record = self._find(given)
        summaries = [
            {
                "LogicalResourceId": key,
                "PhysicalResourceId": each.name,
                "ResourceType": each.type,
                "ResourceStatus": "DELETE_FAILED" if key == record.failed else "CREATE_COMPLETE",
            }
            for key, each in _deployed(record).stack.resources.items()
        ]
        return _page(given, "StackResourceSummaries", summaries)

    def _summarise(self, given: Document) -> Document:
        names = _deployed(self._find(given)).parameters
        return {"Parameters": [{"ParameterKey": name} for name in names]}


def _s3_uri(url: str) -> str:
    """The bucket is in the host's name, or else first in the path."""
    parts = urlsplit(url)
    bucket, is_in_host, _ = parts.netloc.partition(".s3.")
    return f"s3:/{f'/{bucket}' if is_in_host else ''}{unquote(parts.path)}"


def _deployed(record: Record) -> Version:
    if not record.version:
        raise Refusal(f"Stack {record.name} has no template yet")
    return record.version


def _described(record: Record) -> Document:
    parameters = record.version.parameters if record.version else {}
    return {
        "StackName": record.name,
        "StackId": record.id,
        "StackStatus": record.status,
        "CreationTime": record.created,
        "LastUpdatedTime": record.updated or None,
        "DisableRollback": False,
        "Capabilities": ["CAPABILITY_IAM", "CAPABILITY_AUTO_EXPAND"],
        "Parameters": [{"ParameterKey": k, "ParameterValue": v} for k, v in parameters.items()],
        "Outputs": [{"OutputKey": k, "OutputValue": v} for k, v in record.outputs.items()],
        "Tags": record.version.tags if record.version else [],
    }


def _changes(before: Version | None, after: Version) -> list[Document]:
    old, new = before.stack.resources if before else {}, after.stack.resources
    is_retagged = before is not None and before.tags != after.tags
    changes = []
    for key, resource in sorted((old | new).items()):
        if is_retagged or old.get(key) != new.get(key):
            action = "Add" if key not in old else "Modify" if key in new else "Remove"
            change = {"Action": action, "LogicalResourceId": key, "ResourceType": resource.type}
            changes.append({"Type": "Resource", "ResourceChange": change})
    return changes


def _page(given: Document, name: str, items: list[Document]) -> Document:
    start = int(given.get("NextToken", 0))
    token = str(start + PAGE) if start + PAGE < len(items) else None
    return {name: items[start : start + PAGE], "NextToken": token}
