"""Makes NodeClaims and nodes look older, so that a test need not wait for them to age."""

import base64
import json
import re
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import urllib3

from joiner_sandbox.cluster.kube import Kube, KubeError
from joiner_sandbox.errors import SandboxError
from joiner_sandbox.waiting import wait_for

TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?=(?:\.\d+)?Z)")
CLAIMS = "/registry/karpenter.sh/nodeclaims"


def shifted(text: str, seconds: float) -> str:
    """The text with each of its RFC 3339 times that much later."""

    def shift(found: re.Match[str]) -> str:
        time = datetime.fromisoformat(found[0]) + timedelta(seconds=seconds)
        return time.isoformat(timespec="seconds")

    return TIMESTAMP.sub(shift, text)


def backdate_claim(kube: Kube, etcd: str, name: str, seconds: float) -> None:
    """Moves back every time in the claim, and in its node's annotations, unless it is gone."""
    wait_for(partial(_shift_claim, etcd, name, -seconds), f"a write to {name} in etcd")
    claim = kube.get("nodeclaims", name) or {}
    if node := claim.get("status", {}).get("nodeName"):
        wait_for(partial(_shift_annotations, kube, node, -seconds), f"a write to {node}")


def _shift_claim(etcd: str, name: str, seconds: float) -> bool:
    """In etcd itself, since the API server lets nobody change a `creationTimestamp`."""
    key = _encoded(f"{CLAIMS}/{name}")
    if not (found := _call(etcd, "range", {"key": key}).get("kvs")):
        return True
    value = _encoded(shifted(base64.b64decode(found[0]["value"]).decode(), seconds))
    unchanged = {"key": key, "target": "MOD", "mod_revision": found[0]["mod_revision"]}
    write = {"request_put": {"key": key, "value": value}}
    return bool(_call(etcd, "txn", {"compare": [unchanged], "success": [write]}).get("succeeded"))


def _shift_annotations(kube: Kube, node: str, seconds: float) -> bool:
    metadata = kube.request("GET", f"/api/v1/nodes/{node}")["metadata"]
    annotations = json.loads(shifted(json.dumps(metadata.get("annotations", {})), seconds))
    patch = {"resourceVersion": metadata["resourceVersion"], "annotations": annotations}
    try:
        kube.patch("nodes", node, {"metadata": patch})
    except KubeError as error:
        if error.status != 409:
            raise
        return False
    return True


def _call(etcd: str, method: str, body: dict[str, Any]) -> dict[str, Any]:
    reply = urllib3.request("POST", f"http://{etcd}/v3/kv/{method}", json=body, timeout=30)
    if reply.status != 200:
        raise SandboxError(f"etcd refused a {method}: {reply.data.decode()}")
    return dict(reply.json())


def _encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
