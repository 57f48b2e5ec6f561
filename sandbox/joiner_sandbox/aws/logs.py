"""CloudWatch Logs, as far as the journal uses it. The functions' own logs go to files."""

from __future__ import annotations

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from .config import ACCOUNT, REGION
from .wire import AwsError, Document

ARN_PREFIX = f"arn:aws:logs:{REGION}:{ACCOUNT}:log-group:"
_DAY_MS = 86_400_000
_MAX_BATCH_BYTES = 1_048_576
_MAX_EVENT_BYTES = 262_144
_BYTES_PER_EVENT = 26
_MAX_EVENTS = 10_000
_MAX_PATTERN = 1024
# AWS ends a page when it has searched for long enough, whether or not anything has matched.
_SEARCHED_PER_PAGE = 50
_TERMS = re.compile(r'(?:\?"[^"\\]+" ?)+')


@dataclass
class _Group:
    streams: set[str] = field(default_factory=set)
    events: list[Document] = field(default_factory=list)


class Logs:
    def __init__(self) -> None:
        self._groups: dict[str, _Group] = {}

    def operations(self) -> dict[str, Callable[[Document], Document]]:
        return {
            "CreateLogGroup": self._create_group,
            "CreateLogStream": self._create_stream,
            "DeleteLogGroup": self._delete_group,
            "DescribeLogGroups": self._describe_groups,
            "FilterLogEvents": self._filter,
            "PutLogEvents": self._put,
        }

    def empty(self) -> None:
        for group in self._groups.values():
            group.events.clear()

    def _group(self, given: Document) -> _Group:
        name = given.get("logGroupName") or given.get("logGroupIdentifier", "")
        if name.startswith("arn:") and not name.startswith(ARN_PREFIX):
            raise AwsError("AccessDeniedException", "The log group is another account's.")
        if not (group := self._groups.get(name.removeprefix(ARN_PREFIX))):
            raise AwsError("ResourceNotFoundException", "The specified log group does not exist.")
        return group

    def _create_group(self, given: Document) -> Document:
        if given["logGroupName"] in self._groups:
            raise AwsError("ResourceAlreadyExistsException", "The log group exists.")
        self._groups[given["logGroupName"]] = _Group()
        return {}

    def _create_stream(self, given: Document) -> Document:
        self._group(given).streams.add(given["logStreamName"])
        return {}

    def _delete_group(self, given: Document) -> Document:
        self._group(given)
        del self._groups[given["logGroupName"]]
        return {}

    def _describe_groups(self, _: Document) -> Document:
        return {"logGroups": [{"logGroupName": name} for name in self._groups]}

    def _put(self, given: Document) -> Document:
        group, events = self._group(given), given["logEvents"]
        if given["logStreamName"] not in group.streams:
            raise AwsError("ResourceNotFoundException", "The specified log stream does not exist.")
        sizes = [len(each["message"].encode()) + _BYTES_PER_EVENT for each in events]
        times = [each["timestamp"] for each in events]
        if not 1 <= len(events) <= _MAX_EVENTS or min(sizes) == _BYTES_PER_EVENT:
            raise _invalid(f"A batch has 1 to {_MAX_EVENTS} events, and none is empty.")
        if sum(sizes) > _MAX_BATCH_BYTES or max(sizes) > _MAX_EVENT_BYTES:
            raise _invalid("The batch or one of its events is too large.")
        if times != sorted(times) or times[-1] - times[0] > _DAY_MS:
            raise _invalid("A batch is in chronological order, and spans at most 24 hours.")
        now = time.time() * 1000
        too_old = sum(each < now - 14 * _DAY_MS for each in times)
        too_new = sum(each > now + _DAY_MS / 12 for each in times)
        group.events += events[too_old : len(events) - too_new]
        rejected = {"tooOldLogEventEndIndex": too_old} if too_old else {}
        rejected |= {"tooNewLogEventStartIndex": len(events) - too_new} if too_new else {}
        return {"rejectedLogEventsInfo": rejected} if rejected else {}

    def _filter(self, given: Document) -> Document:
        pattern = given.get("filterPattern", "")
        if len(pattern) > _MAX_PATTERN or (pattern and not _TERMS.fullmatch(pattern)):
            raise _invalid('The sandbox knows only patterns like ?"a" ?"b", of 1,024 characters.')
        terms = re.findall(r'\?"([^"]+)"', pattern) or [""]
        start, end = given.get("startTime", 0), given.get("endTime", float("inf"))
        if start < 0:
            raise _invalid("startTime is at least 0.")
        events, first = self._group(given).events, int(given.get("nextToken", 0))
        found = [
            each
            for each in events[first : first + _SEARCHED_PER_PAGE]
            if start <= each["timestamp"] <= end and any(term in each["message"] for term in terms)
        ]
        following = first + _SEARCHED_PER_PAGE
        return {"events": found} | (
            {"nextToken": str(following)} if following < len(events) else {}
        )


def _invalid(message: str) -> AwsError:
    return AwsError("InvalidParameterException", message)
