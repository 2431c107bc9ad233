import re
import socket
import socketserver
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class Relay(socketserver.ThreadingTCPServer):
    """Passes bytes to a test's own S3 server, and notes each object that is fetched through it."""

    daemon_threads = True

    def __init__(self, endpoint, stall_first_download=False):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.target, self.fetched = urlsplit(endpoint).port, []
        self.environment = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.server_address[1]}"}
        self.should_stall, self.has_stalled = stall_first_download, threading.Event()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(("127.0.0.1", self.server.target)) as upstream, suppress(OSError):
            threading.Thread(target=self._answer, args=[upstream], daemon=True).start()
            while request := self.request.recv(2**16):
                self.server.fetched += [key.decode() for key in re.findall(rb"^GET (/[^ ?]+) HTTP", request)]
                upstream.sendall(request)

    def _answer(self, upstream):
        with suppress(OSError):
            sent = 0
            while answer := upstream.recv(2**16):
                self.request.sendall(answer)
                if (sent := sent + len(answer)) > 2**17 and self.server.should_stall:
                    self.server.should_stall = False
                    self.server.has_stalled.set()
                    return
