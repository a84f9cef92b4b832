"""What clients ask of the proxy. Each returns what it was told."""

import resource
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import HTTPConnection
from urllib.parse import urlsplit

from .site import MB, NOISE


def ask(proxy: str, url: str, headers: dict[str, str] | None = None, upload: int = 0) -> str:
    connection = HTTPConnection(urlsplit(proxy).netloc, timeout=20)
    body = [NOISE[:MB]] * upload or None
    length = {"Content-Length": str(upload * MB)} if upload else {}
    connection.request("POST" if upload else "GET", url, body, (headers or {}) | length)
    with connection.getresponse() as reply:
        size = len(start := reply.read(200))
        while piece := reply.read(MB):
            size += len(piece)
    connection.close()
    return f"{reply.status} {reply.headers['Cache-Status']}, {size // MB} MB {start!r}\n"


def raw(proxy: str, url: str) -> str:
    """For interim replies and long lines, which http.client cannot read."""
    with socket.create_connection((urlsplit(proxy).hostname, urlsplit(proxy).port), timeout=20) as client:
        client.sendall(f"GET {url} HTTP/1.1\r\nConnection: close\r\n\r\n".encode())
        return client.makefile().read()


def twice(proxy: str, url: str, upload: int = 0) -> str:
    return [ask(proxy, url, upload=upload) for _ in range(2)][1]


def at_once(proxy: str, url: str, clients: int) -> str:
    with ThreadPoolExecutor(clients) as pool:
        answers = list(pool.map(lambda number: ask(proxy, f"{url}/{number}"), range(clients)))
    return f"{sum(answer.startswith('200') for answer in answers)} answered: {answers[0]}"


def crowd(proxy: str, url: str, clients: int) -> str:
    """Whether the last of so many clients has to wait, and is served once the others leave."""
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    address = urlsplit(proxy).hostname, urlsplit(proxy).port
    with ExitStack() as idle:
        for _ in range(clients - 1):
            idle.enter_context(socket.create_connection(address))
        with socket.create_connection(address, timeout=2) as last:
            last.sendall(f"GET {url} HTTP/1.1\r\n\r\n".encode())
            try:
                return f"at once {last.recv(12)!r}"
            except TimeoutError:
                idle.close()
                last.settimeout(20)
                return f"waited, then {last.recv(12)!r}"
