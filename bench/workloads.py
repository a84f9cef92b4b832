"""Replies that are unlike a manual's pages: tiny, huge, incompressible, or from thousands of hosts."""

import json
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from .sites import CPPREFERENCE, OPENJDK, free_port, nginx


@dataclass(frozen=True)
class Workload:
    name: str
    count: int
    suffix: str
    content_type: str
    body: Callable[[int], bytes]
    pages_per_host: int = 1 << 30

    def path(self, number: int) -> str:
        return f"site{number // self.pages_per_host}.test/{number}.{self.suffix}"

    def numbers(self, count: int) -> list[int]:
        """Shuffled, as a broad crawl visits its hosts in turn."""
        return random.Random(count).sample(range(count), count)

    def urls(self) -> list[str]:
        return [f"http://{self.path(number)}" for number in self.numbers(self.count)]

    @contextmanager
    def served(self, root: Path) -> Iterator[str]:
        """Yields the URL of nginx, which stands in for every host as a proxy does."""
        for number in range(self.count):
            (root / self.path(number)).parent.mkdir(parents=True, exist_ok=True)
            (root / self.path(number)).write_bytes(self.body(number))
        port = free_port()
        server = f"listen 127.0.0.1:{port}; root {root}/$host; charset utf-8;"
        with nginx(f"gzip on; gzip_comp_level 1; expires 1h; server {{ {server} }}", port):
            yield f"http://127.0.0.1:{port}"


def small_json(number: int) -> bytes:
    return json.dumps({"id": number, "name": f"Item {number}", "price": number * 37 % 10_000 / 100}).encode()


@cache
def manual_pages() -> list[bytes]:
    pages = ((CPPREFERENCE.root / page).read_bytes() for page in CPPREFERENCE.pages())
    return [page for page in pages if len(page) < 30_000]


@cache
def long_text() -> bytes:
    return b"".join((OPENJDK.root / page).read_bytes() for page in OPENJDK.pages()[:2500])


def huge_page(number: int) -> bytes:
    return b"<!doctype html>" + long_text()[number * 500_000 :][:20_000_000]


def image(number: int) -> bytes:
    return b"\xff\xd8\xff" + random.Random(number).randbytes(200_000)


def own_page(number: int) -> bytes:
    return manual_pages()[number % len(manual_pages())] + b"<!-- %d -->" % number


WORKLOADS = [
    Workload("50 B of JSON", 1000, "json", "application/json", small_json),
    Workload("20 MB page", 2, "html", "text/html", huge_page),
    Workload("200 kB image", 200, "jpg", "image/jpeg", image),
    Workload("2 pages a host", 1000, "html", "text/html", own_page, pages_per_host=2),
    Workload("40 pages a host", 2000, "html", "text/html", own_page, pages_per_host=40),
]
