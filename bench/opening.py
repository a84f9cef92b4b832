"""httpx beside hishel, for a short script: a new client for each pass, and the caller's share of a miss."""

import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import hishel
import hishel.httpx

import crawlcache

from .clients import getting, microseconds_each
from .measure import beside, print_table
from .sites import CPPREFERENCE, POSTGRESQL, serve


def rows(urls: Sequence[str], scratch: Path) -> list[list[str]]:
    # Loading the system's certificates would cost either client more than its cache does.
    def ours() -> None:
        with (
            crawlcache.Cache(scratch / "ours") as cache,
            crawlcache.httpx.CachedClient(cache, verify=False) as client,
        ):
            timed(client)

    def theirs() -> None:
        storage = hishel.SqliteStorage(database_path=scratch / "theirs.db")
        with hishel.httpx.CacheClient(storage=storage, verify=False) as client:
            timed(client)

    def timed(client: Any) -> None:
        started = time.thread_time()
        getting(client, urls)()
        on_thread.append((time.thread_time() - started) / len(urls) * 1e6)

    on_thread: list[float] = []
    passes: list[Callable[[], object]] = [ours, theirs]
    misses = microseconds_each(len(urls), *passes, rounds=1)
    hits = microseconds_each(len(urls), *passes)
    return [[f"{own:.0f}", beside(own, peer, 0)] for own, peer in (hits, misses, on_thread[:2])]


def run() -> None:
    by_site = []
    for site in [POSTGRESQL, CPPREFERENCE]:
        with serve(site.root, charset="utf-8") as base, tempfile.TemporaryDirectory() as scratch:
            by_site.append(rows([base + page for page in site.pages()[:1200]], Path(scratch)))
    names = [["Hit", "2.5×"], ["Miss", "0.8×"], ["Miss, on the caller's thread", "2×"]]
    print_table(
        "httpx: CPU microseconds for each page, opening and closing included",
        ["Measure", "Target", "PostgreSQL", "hishel", "cppreference", "hishel"],
        [[*name, *one, *other] for name, one, other in zip(names, *by_site, strict=True)],
    )
