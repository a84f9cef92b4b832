"""Files to import that are just under the limits, or far past them. Each is gzipped, in members."""

import base64
import json
import zlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from .site import MB, NOISE, links, packed

HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: video/mp4\r\n"
DATE = "2020-06-01T00:00:00Z"


@cache
def member(content: bytes) -> bytes:
    is_noise = content[:8] != content[8:16]
    return zlib.compress(content, level=0 if is_noise else 1, wbits=31)


def record(number: int, block: list[bytes], fields: bytes = b"WARC-Type: response\r\n") -> list[bytes]:
    form = (
        b"WARC/1.1\r\n%sWARC-Date: %s\r\nWARC-Target-URI: http://site.test/%d\r\nContent-Length: %d\r\n\r\n"
    )
    return [form % (fields, DATE.encode(), number, sum(map(len, block))), *block, b"\r\n\r\n"]


def revisits(count: int) -> Iterable[bytes]:
    """Each comes before its original."""
    revisit = b"WARC-Type: revisit\r\nWARC-Profile: identical-payload-digest\r\nWARC-Payload-Digest: x:%d\r\n"
    original = b"WARC-Type: response\r\nWARC-Payload-Digest: x:%d\r\n"
    for number in range(count):
        yield b"".join(record(count + number, [HEAD + b"\r\n"], revisit % number))
    for number in range(count):
        yield b"".join(record(number, [HEAD + b"\r\n", b"%d" % number, NOISE[:100_000]], original % number))


def line(body: list[bytes]) -> list[bytes]:
    fields = json.dumps({"url": "http://site.test/", "status": 200, "fetched_at": DATE, "headers": []})
    return [fields[:-1].encode() + b', "body_base64": "', *body, b'"}\n']


def entry(body: list[bytes]) -> list[bytes]:
    start = f"""{{"log": {{"entries": [{{"startedDateTime": "{DATE}",
        "request": {{"method": "GET", "url": "http://site.test/"}},
        "response": {{"status": 200, "headers": [], "content": {{"encoding": "base64", "text": \""""
    return [start.encode(), *body, b'"}}}]}}']


def contents(name: str) -> Iterable[bytes]:
    flood, encoded = b"a" * 10 * MB, base64.b64encode(NOISE[:-1])
    match name:
        case "large.warc":
            return [piece for number in range(2) for piece in record(number, [HEAD + b"\r\n", *[NOISE] * 26])]
        case "huge.warc":
            return record(0, [HEAD + b"\r\n", *[flood] * 200])
        case "bomb.warc":
            return record(0, [HEAD + b"Content-Encoding: zstd\r\n\r\n", packed("zstd", 5000)])
        case "head.warc":
            return record(0, [HEAD, b"X-Long: ", *[flood] * 5, b"\r\n\r\n"])
        case "cookies.warc" | "lines.warc":
            count = 4900 if name == "cookies.warc" else 40_000
            return record(0, [HEAD, links(count, b"Set-Cookie: c%d=1\r\n"), b"\r\npage"])
        case "versions.warc":
            head = b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\n\r\n"
            first, second = (record(0, [head, *[line * 5 * MB] * 4]) for line in [b"a\n", b"b\n"])
            return [first[0].replace(b"2020", b"2019"), *first[1:], *second]
        case "revisits.warc":
            return revisits(2500)
        case "large.jsonl" | "huge.jsonl":
            return line([encoded] * 26 if name == "large.jsonl" else [flood] * 200)
        case "large.har" | "huge.har":
            return entry([encoded] * 26 if name == "large.har" else [flood] * 200)
        case "deep.har":
            return [b'{"log": {"entries": [{"_other": ', b"[" * 10 * MB, b"]" * 10 * MB, b"}]}}"]
        case _:
            return [b'{"log": {"entries": [{"_other": [', *[b"0," * 5 * MB] * 10, b"0]}]}}"]


def write(path: Path) -> Path:
    with path.open("wb") as file:
        file.writelines(map(member, contents(path.name)))
    member.cache_clear()
    return path
