"""Takes the calls that the AWS process passes on."""

import json
import logging
from collections.abc import Callable, Mapping
from typing import Any

from joiner_sandbox.errors import SandboxError
from joiner_sandbox.loopback import Handler, Server

log = logging.getLogger(__name__)

Document = dict[str, Any]
Action = Callable[[Document], Document]


class Refusal(SandboxError):
    def __init__(self, message: str, code: str = "ValidationError", status: int = 400) -> None:
        super().__init__(message)
        self.code = code
        self.status = status


class Api(Server):
    def __init__(self) -> None:
        self.actions: Mapping[str, Action] = {}
        """By names such as `lambda:Invoke`. Each gets the parameters, and the request's `Body`."""
        super().__init__(_Call)


class _Call(Handler):
    server: Api

    def do_POST(self) -> None:
        call = json.loads(self.body())
        try:
            if not (action := self.server.actions.get(call["action"])):
                raise Refusal(f"The sandbox does not offer {call['action']}.", "InvalidAction")
            self.reply(
                200, json.dumps(action(call["parameters"] | {"Body": call["body"]})).encode()
            )
        except Exception as error:
            if not isinstance(error, SandboxError):
                log.exception("%s broke the sandbox", call["action"])
            refusal = error if isinstance(error, Refusal) else Refusal(str(error))
            answer = {"code": refusal.code, "message": str(refusal)}
            self.reply(refusal.status, json.dumps(answer).encode())
