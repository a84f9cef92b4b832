"""A scripted site on loopback."""

import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Seen:
    method: str
    target: str
    headers: object
    body: bytes

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def fields(self):
        return dict(parse_qsl(urlsplit(self.target).query) + parse_qsl(self.body.decode("latin-1")))

    @property
    def cookies(self):
        pairs = (pair.strip().partition("=") for pair in self.headers.get("Cookie", "").split(";"))
        return {name: value for name, _, value in pairs if name}


@dataclass
class Answer:
    """A body that is an iterable is sent in chunks; a chunk of `None` breaks the connection."""

    body: object = b"page"
    status: int = 200
    headers: list = field(default_factory=list)
    type: str | None = "text/html; charset=utf-8"
    reason: str | None = None
    length: int | None = None


def redirect(to, status=302, headers=()):
    return Answer(b"", status, [("Location", to), *headers])


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def read_body(self):
        if "chunked" not in self.headers.get("Transfer-Encoding", ""):
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            body += chunk
        return body

    def respond(self):
        seen = Seen(self.command, self.path, self.headers, self.read_body())
        self.server.seen.append(seen)
        answer = self.server.answer(seen)
        if answer is None:
            self.close_connection = True
            return
        answer = answer if isinstance(answer, Answer) else Answer(answer)
        body = answer.body.encode() if isinstance(answer.body, str) else answer.body
        self.send_response_only(answer.status, answer.reason)
        for name, value in [
            ("Content-Type", answer.type),
            ("Date", "Mon, 04 Jan 2027 00:00:00 GMT"),
            *answer.headers,
        ]:
            if value is not None:
                self.send_header(name, value)
        if answer.status in (204, 304):
            return self.end_headers()
        if isinstance(body, bytes):
            self.send_header("Content-Length", answer.length or len(body))
            self.end_headers()
            self.close_connection |= answer.length is not None
            return self.wfile.write(b"" if self.command == "HEAD" else body)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for chunk in body:
            if chunk is None:
                self.close_connection = True
                return
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = respond

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *args):
        pass


class Tunnel(Handler):
    """A proxy that answers for the site itself. Each request shows the credentials of its tunnel."""

    credentials = None

    def do_CONNECT(self):
        self.credentials = self.headers["Proxy-Authorization"]
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        self.close_connection = False

    def read_body(self):
        if self.credentials:
            self.headers["Proxy-Authorization"] = self.credentials
        return super().read_body()


class Origin(ThreadingHTTPServer):
    """Set `answer` to a function from a `Seen` to an `Answer`, a body, or `None` to hang up."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.seen = []
        self.answer = lambda seen: f"{seen.method} {seen.target}"
        self.base = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def server_bind(self):
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]

    def __call__(self, path="/"):
        return self.base + path

    def script(self, *answers):
        """Gives these answers in turn, and the last one from then on."""
        queue = list(answers)
        self.answer = lambda seen: queue.pop(0) if len(queue) > 1 else queue[0]

    def take(self):
        """The requests since the last call, as `METHOD /target`."""
        seen, self.seen = self.seen, []
        return [f"{each.method} {each.target}" for each in seen]

    def stop(self):
        self.shutdown()
        self.server_close()


def closed_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
