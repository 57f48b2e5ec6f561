"""EKS's side of signing in: the API server's TokenReview webhook."""

import json
import logging
from collections.abc import Callable, Sequence
from typing import Any

from joiner_sandbox.aws.client import ControlError
from joiner_sandbox.loopback import Handler, Server
from joiner_sandbox.template.stack import AccessEntry

log = logging.getLogger(__name__)


class Authenticator(Server):
    """Admits a valid EKS token whose role has an access entry, with that entry's groups."""

    def __init__(self, role_of: Callable[[str], str], entries: Sequence[AccessEntry]) -> None:
        self._role_of = role_of
        self._groups = {entry.role_arn: entry.groups for entry in entries}
        super().__init__(_Review)

    def review(self, token: str) -> dict[str, Any]:
        try:
            role = self._role_of(token)
        except ControlError as error:
            return _refusal(str(error))
        if role not in self._groups:
            return _refusal(f"{role} has no access entry")
        return {"authenticated": True, "user": {"username": role, "groups": self._groups[role]}}


def _refusal(cause: str) -> dict[str, Any]:
    log.warning("refused a token: %s", cause)
    return {"authenticated": False, "error": cause}


class _Review(Handler):
    server: Authenticator

    def do_POST(self) -> None:
        request = json.loads(self.body())
        status = self.server.review(request["spec"]["token"])
        reply = {"apiVersion": request["apiVersion"], "kind": "TokenReview", "status": status}
        self.reply(200, json.dumps(reply).encode())
