"""The default event bus. Rules are moto's, but its delivery is slow and drops `account`."""

from __future__ import annotations

import json
import logging
import time
import uuid

from .backends import Moto
from .config import ACCOUNT, REGION
from .policy import Need, allows_service
from .wire import AwsError, Document, timestamp

log = logging.getLogger(__name__)


def put_events(moto: Moto, parameters: Document) -> Document:
    """Unlike EventBridge, takes sources that start with `aws.`, so that a test can play AWS."""
    entries = parameters.get("Entries", [])
    if not 1 <= len(entries) <= 10:
        raise AwsError("ValidationException", "A call takes 1 to 10 entries.")
    results = [_put(moto, entry) for entry in entries]
    return {"Entries": results, "FailedEntryCount": sum("ErrorCode" in each for each in results)}


def _put(moto: Moto, entry: Document) -> Document:
    if not all(entry.get(name) for name in ("Source", "DetailType", "Detail")):
        return {
            "ErrorCode": "InvalidArgument",
            "ErrorMessage": "An entry needs Source, DetailType and Detail.",
        }
    if entry.get("EventBusName", "default").rpartition("/")[2] != "default":
        return {
            "ErrorCode": "InvalidArgument",
            "ErrorMessage": "The sandbox has only the default bus.",
        }
    try:
        detail = json.loads(entry["Detail"])
    except ValueError:
        detail = None
    if not isinstance(detail, dict):
        return {"ErrorCode": "MalformedDetail", "ErrorMessage": "Detail is not a JSON object."}
    resources = entry.get("Resources", [])
    return {
        "EventId": publish(
            moto, entry["Source"], entry["DetailType"], resources, detail, entry.get("Time")
        )
    }


def publish(
    moto: Moto,
    source: str,
    detail_type: str,
    resources: list[str],
    detail: Document,
    at: float | None = None,
) -> str:
    event_id = str(uuid.uuid4())
    event = {
        "version": "0",
        "id": event_id,
        "detail-type": detail_type,
        "source": source,
        "account": ACCOUNT,
        "time": timestamp(at or time.time()).replace(".000", ""),
        "region": REGION,
        "resources": resources,
        "detail": detail,
    }
    for rule in moto.events.event_buses["default"].rules.values():
        pattern = rule.event_pattern
        if rule.state == "ENABLED" and pattern.get_pattern() and pattern.matches_event(event):
            for target in rule.targets:
                _deliver(moto, rule.arn, target["Arn"], event)
    return event_id


def _deliver(moto: Moto, rule_arn: str, queue_arn: str, event: Document) -> None:
    """EventBridge drops an event that the queue's policy refuses, and does not try again."""
    queue = moto.sqs.queues.get(queue_arn.rpartition(":")[2])
    source = {"aws:SourceArn": rule_arn, "aws:SourceAccount": ACCOUNT}
    need = Need("sqs:SendMessage", queue_arn, keys=source)
    if queue and allows_service(json.loads(queue.policy or "{}"), "events.amazonaws.com", need):
        moto.sqs.send_message(queue.name, json.dumps(event))
    else:
        log.warning("%s may not send to %s, so an event is lost", rule_arn, queue_arn)
