"""A site on loopback whose replies are just under the limits, or far past them."""

import random
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain, cycle, repeat
from typing import Any

import brotli
from backports import zstd

MB = 1_000_000
# Its repeats are too far apart for a compressor to find.
NOISE = random.Random(1).randbytes(10 * MB)
OK, HTML = b"HTTP/1.1 200 OK\r\nConnection: close\r\n", b"Content-Type: text/html\r\n"
Reply = Iterable[bytes]


def whole(body: bytes, lines: bytes = HTML) -> Reply:
    return [OK + lines + b"Content-Length: %d\r\n\r\n" % len(body), body]


def noise(megabytes: int, is_announced: bool = True) -> Reply:
    length = b"Content-Length: %d\r\n" % (megabytes * MB) if is_announced else b""
    return chain([OK + b"Content-Type: video/mp4\r\n" + length + b"\r\n"], repeat(NOISE, megabytes // 10))


@cache
def packed(coding: str, megabytes: int) -> bytes:
    text = b"a" * 10 * MB
    if coding == "br":
        packer = brotli.Compressor(quality=2)
        return b"".join(packer.process(text) for _ in range(megabytes // 10)) + packer.finish()
    return (zlib.compress(text, wbits=31) if coding == "gzip" else zstd.compress(text)) * (megabytes // 10)


def links(count: int, form: bytes = b"<a href=/page/%d>x</a>") -> bytes:
    return b"".join(form % number for number in range(count))


def sitemap(count: int, host: bytes) -> bytes:
    return b"<urlset>%s</urlset>" % links(count, b"<url><loc>http://%s/page/%%07d</loc></url>" % host)


def redirect(target: bytes) -> Reply:
    return [b"HTTP/1.1 302 Found\r\nConnection: close\r\nContent-Length: 0\r\nLocation: %s\r\n\r\n" % target]


def titled(markup: bytes) -> Reply:
    return whole(b"<h1>Title</h1>" + markup)


IS_FIRST_VISIT = cycle([True, False])
XML = b"Content-Type: text/xml\r\n"
# By the first segment of a path. Each gets the number in the second, and the site's host.
ROUTES: dict[str, Callable[[int, bytes], Reply]] = {
    "page": lambda n, _: titled(b""),
    "noise": lambda n, _: noise(n),
    "unannounced": lambda n, _: noise(n, False),
    **{
        coding: lambda n, _, it=coding: whole(packed(it, n), b"Content-Encoding: %s\r\n" % it.encode())
        for coding in ["gzip", "br", "zstd"]
    },
    "bombs": lambda n, _: whole(links(n, b"<a href=/zstd/5000/%d>x</a>")),
    "codings": lambda n, _: whole(b"x", b"Content-Encoding: gzip%s\r\n" % (b",gzip" * n)),
    "lines": lambda n, _: whole(b"page", links(n, b"Set-Cookie: c%d=1\r\n")),
    "line": lambda n, _: whole(b"page", b"X-Long: %s\r\n" % (b"a" * n)),
    "interim": lambda n, _: chain(repeat(b"HTTP/1.1 102 Processing\r\n\r\n" * 100, n), whole(b"page")),
    "hops": lambda n, _: redirect(b"/hops/%d" % (n - 1)) if n else titled(b""),
    "passwords": lambda n, _: redirect(b"/page/0?" + links(n, b"pw=%d&")),
    "links": lambda n, _: titled(links(n)),
    "long-link": lambda n, _: titled(b"<a href=/page/0/%s>x</a>" % (b"a" * n)),
    "long-base": lambda n, _: titled(
        b"<base href=/page/0/%s/>" % (b"a" * n) + links(100_000, b"<a href=%d>")
    ),
    "moved-base": lambda n, _: titled(
        links(1)
        if next(IS_FIRST_VISIT)
        else b"<base href=//127.0.0.2/%s/>" % (b"a" * 2000) + links(n, b"<a href=%d>")
    ),
    "videos": lambda n, _: whole(links(n, b"<a href=/video/%d>x</a>")),
    "video": lambda n, _: whole(b"%d" % n + NOISE, b"Content-Type: video/mp4\r\n"),
    "robots": lambda n, _: whole(b"User-agent: *\n" + links(n, b"Disallow: /*a*e*/*x%d$\n"), b""),
    "text": lambda n, _: titled(b"<p>Some words, and <b>some</b> more of them here.." * (n * MB // 50)),
    "tags": lambda n, _: titled(b"<br>" * (n * MB // 4)),
    "deep": lambda n, _: titled(b"<div>" * n),
    "attributes": lambda n, _: titled(b"<a %s>" % links(n, b"a%d ")),
    "deep-json": lambda n, _: whole(b"[" * n + b"]" * n, b"Content-Type: application/json\r\n"),
    "wide-json": lambda n, _: whole(
        b"[%s0]" % (b"0," * (n * MB // 2)), b"Content-Type: application/json\r\n"
    ),
    "deep-ld": lambda n, _: titled(b"<script type=application/ld+json>%s</script>" % (b"[" * n)),
    "llm": lambda n, _: whole(b'{"choices": [{"message": {"content": "%s"}}]}' % (b"[" * n * MB)),
    "sitemap": lambda n, host: whole(sitemap(n, host), XML),
    "packed-sitemap": lambda n, _: whole(packed("gzip", n), b"Content-Type: application/gzip\r\n"),
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        # A crawl chooses its robots.txt by a header.
        path = self.headers.get("X-Robots", "/page/0") if self.path == "/robots.txt" else self.path
        _, route, number, *_ = [*path.partition("?")[0].split("/"), "0"]
        left = int(self.headers.get("Content-Length", 0))
        while left and (piece := self.rfile.read(min(left, MB))):
            left -= len(piece)
        with suppress(ConnectionError):
            reply = ROUTES.get(route, ROUTES["page"])(
                int(number) if number.isdigit() else 0, self.headers["Host"].encode()
            )
            self.wfile.writelines(reply)

    do_POST = do_GET

    def log_message(self, *arguments: Any) -> None:
        pass


@contextmanager
def serve() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
