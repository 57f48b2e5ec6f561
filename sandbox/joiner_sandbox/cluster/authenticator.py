"""EKS's side of signing in: the API server's TokenReview webhook."""

import json
import logging
from typing import Any

from joiner_sandbox.aws.client import AwsControl, ControlError
from joiner_sandbox.loopback import Handler, Server

log = logging.getLogger(__name__)


class Authenticator(Server):
    """Admits a valid EKS token whose role has an access entry, with that entry's groups."""

    def __init__(self, aws: AwsControl) -> None:
        self._aws = aws
        super().__init__(_Review)

    def review(self, token: str) -> dict[str, Any]:
        try:
            role = self._aws.verify_token(token)
        except ControlError as error:
            return _refusal(str(error))
        if (groups := self._aws.groups_of(role)) is None:
            return _refusal(f"{role} has no access entry")
        return {"authenticated": True, "user": {"username": role, "groups": groups}}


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
