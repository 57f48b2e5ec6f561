"""An HTTPS proxy that leads to one address."""

import select
import socket

from joiner_sandbox.loopback import Handler, Server


class Tunnel(Server):
    def __init__(self, destination):
        self.destination, self.tunnels = destination, 0
        super().__init__(_Connect)


class _Connect(Handler):
    def do_CONNECT(self):
        self.close_connection = True
        if self.path != self.server.destination:
            return self.reply(403, b"")
        self.server.tunnels += 1
        host, port = self.path.split(":")
        with socket.create_connection((host, int(port))) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                other[ready].sendall(data)
