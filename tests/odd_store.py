"""A proxy before a test's own S3 server, which answers some requests as other stores and policies do."""

import http.client
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import s3fs


def error(status, code, message):
    return status, f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode()


class OddStore(ThreadingHTTPServer):
    """`quirk(request)` may change the request's headers, or give a status and a body in the server's place."""

    daemon_threads = True

    def __init__(self, endpoint, certificate=None):
        """`certificate` is a file with a key too, and makes it serve HTTPS."""
        super().__init__(("127.0.0.1", 0), _Request)
        self.target, self.quirk = urlsplit(endpoint).port, lambda request: None
        if certificate:
            (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.endpoint = f"http{'s' * bool(certificate)}://127.0.0.1:{self.server_address[1]}"
        s3fs.S3FileSystem.clear_instance_cache()  # a client keeps the address that it started with
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *error):
        s3fs.S3FileSystem.clear_instance_cache()
        self.shutdown()
        self.server_close()


class _Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        self.body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        if reply := self.server.quirk(self):
            status, body, headers = *reply, [("Content-Length", len(reply[1]))]
        else:
            upstream = http.client.HTTPConnection("127.0.0.1", self.server.target)
            upstream.request(self.command, self.path, self.body, dict(self.headers))
            response = upstream.getresponse()
            status, body = response.status, response.read()
            headers = [pair for pair in response.getheaders() if pair[0] != "Transfer-Encoding"]
            headers += [("Content-Length", len(body))] * (response.getheader("Content-Length") is None)
            upstream.close()
        self.send_response_only(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body * (self.command != "HEAD"))

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer

    def log_message(self, *line):
        pass
