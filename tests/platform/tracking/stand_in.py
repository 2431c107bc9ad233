"""What may stand between a client and MLflow."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def stand_in(reply, tls=None):
    """Gives its address. `reply(method, path, headers, body)` gives a status and a body."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            request = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body = reply(self.command, self.path, dict(self.headers), request)
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
