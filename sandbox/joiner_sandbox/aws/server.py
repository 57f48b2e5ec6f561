"""HTTP on loopback, for AWS calls and the control API alike."""

from __future__ import annotations

import contextlib
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import urljoin

from .account import Account
from .client import CONTROL_PATH
from .config import Config
from .control import Control
from .front import Front
from .wire import AwsError, Reply, Request

_LARGEST_BODY = 64 << 20


class Server(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, config: Config) -> None:
        self.front = Front(Account(config))
        self.control = Control(self.front)
        super().__init__(("127.0.0.1", config.port), _Handler)


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        # Callers get killed in mid-call.
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _serve(self) -> None:
        length = self.headers.get("content-length", "0")
        if not length.isdecimal() or int(length) > _LARGEST_BODY:
            self.send_error(413, f"A body states its length, of at most {_LARGEST_BODY} bytes")
            return
        body = self.rfile.read(int(length))
        if self.path.startswith(CONTROL_PATH):
            reply: Reply | None = self._control(self.path.removeprefix(CONTROL_PATH), body)
        else:
            headers = {name.lower(): value for name, value in self.headers.items()}
            # A client that takes this for its proxy sends the whole URL.
            url = urljoin(self.server.front.account.config.endpoint, self.path)
            reply = self.server.front.handle(Request(self.command, url, headers, body))
        if reply is None:
            self.close_connection = True
            return
        self.send_response(reply.status)
        for name, value in reply.headers.items():
            self.send_header(name, value)
        if "content-length" not in reply.headers:
            self.send_header("content-length", str(len(reply.body)))
        self.end_headers()
        self.wfile.write(reply.body)

    do_HEAD = do_GET = do_POST = do_PUT = do_DELETE = _serve

    def _control(self, name: str, body: bytes) -> Reply:
        if name.startswith("_") or not hasattr(self.server.control, name):
            return Reply(404, {}, f"there is no control named {name}".encode())
        try:
            with self.server.front.account.changed:
                result = getattr(self.server.control, name)(**json.loads(body))
        except (AwsError, KeyError, TypeError, ValueError) as error:
            return Reply(400, {}, f"{name}: {error}".encode())
        return Reply(
            200, {"content-type": "application/json"}, json.dumps(result, default=str).encode()
        )
