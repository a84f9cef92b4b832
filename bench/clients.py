"""CPU for a hit through each Python adapter, beside that library's usual cache."""

import asyncio
import json
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

import aiohttp
import aiohttp_client_cache
import hishel
import hishel.httpx
import requests
import requests_cache
from scrapy import Request, Spider
from scrapy.downloadermiddlewares import httpcompression
from scrapy.http import Response
from scrapy.utils.misc import load_object
from scrapy.utils.test import get_crawler

import crawlcache

from .measure import beside, cost_of, print_table
from .sites import POSTGRESQL, PYTHON, serve

ROUNDS = 4
CRAWLS = 2
STORAGES = {
    "ours": {"HTTPCACHE_STORAGE": "crawlcache.scrapy.CacheStorage"},
    "Filesystem": {"HTTPCACHE_STORAGE": "scrapy.extensions.httpcache.FilesystemCacheStorage"},
    "DBM": {
        "HTTPCACHE_STORAGE": "scrapy.extensions.httpcache.DbmCacheStorage",
        "HTTPCACHE_DBM_MODULE": "dbm.gnu",
    },
}
Row = tuple[str, str, float, float]


def microseconds_each(count: int, *passes: Callable[[], object], rounds: int = ROUNDS) -> list[float]:
    """The best CPU time of each pass. They take turns, so that a busy moment hits all of them."""
    best = [float("inf")] * len(passes)
    for _ in range(rounds):
        for index, work in enumerate(passes):
            started = time.process_time()
            work()
            best[index] = min(best[index], (time.process_time() - started) / count * 1e6)
    return best


def getting(client: Any, urls: Sequence[str]) -> Callable[[], object]:
    return lambda: sum(len(client.get(url).content) for url in urls)


def client_rows(urls: Sequence[str], scratch: Path, proxy: str | None = None) -> list[Row]:
    caches = [crawlcache.Cache(scratch / f"client{number}") for number in range(4)]

    def compare(adapter: str, peer: str, *passes: Callable[[], object]) -> list[Row]:
        """A miss includes the download and the writer thread's work."""
        stored = [lambda fill=fill: (fill(), [cache.close() for cache in caches]) for fill in passes]
        misses, hits = microseconds_each(len(urls), *stored, rounds=1), microseconds_each(len(urls), *passes)
        return [
            (adapter.format("hit"), peer, hits[0], hits[1]),
            (adapter.format("miss"), peer, misses[0], misses[1]),
        ]

    async def by_httpx(client: Any) -> None:
        for url in urls:
            len((await client.get(url)).content)

    async def by_aiohttp(session: Any) -> None:
        for url in urls:
            async with session.get(url) as response:
                await response.read()

    async def open_sessions(stack: AsyncExitStack) -> list[Any]:
        backend = aiohttp_client_cache.SQLiteBackend(str(scratch / "aiohttp.db"))
        sessions = [
            aiohttp.ClientSession(middlewares=[crawlcache.aiohttp.middleware(caches[0])], proxy=proxy),
            aiohttp_client_cache.CachedSession(cache=backend, proxy=proxy),
            crawlcache.httpx.AsyncCachedClient(caches[1], proxy=proxy),
            hishel.httpx.AsyncCacheClient(
                storage=hishel.AsyncSqliteStorage(database_path=scratch / "async.db"), proxy=proxy
            ),
        ]
        return [await stack.enter_async_context(session) for session in sessions]

    by_requests = (
        crawlcache.requests.CachedSession(caches[2]),
        requests_cache.CachedSession(str(scratch / "requests.db")),
    )
    for session in by_requests:
        session.proxies = {"http": proxy} if proxy else {}
    storage = hishel.SqliteStorage(database_path=scratch / "sync.db")
    clients = (
        crawlcache.httpx.CachedClient(caches[3], proxy=proxy),
        hishel.httpx.CacheClient(storage=storage, proxy=proxy),
    )
    rows = [
        *compare("requests {}", "requests-cache", *(getting(each, urls) for each in by_requests)),
        *compare("httpx {}", "hishel", *(getting(each, urls) for each in clients)),
    ]
    with asyncio.Runner() as runner:
        stack = AsyncExitStack()
        sessions = runner.run(open_sessions(stack))

        def looping(work: Callable[[Any], Any], pair: list[Any]) -> list[Callable[[], object]]:
            return [lambda session=session: runner.run(work(session)) for session in pair]

        rows.extend(compare("httpx {}, async", "hishel", *looping(by_httpx, sessions[2:])))
        rows.extend(compare("aiohttp {}", "aiohttp-client-cache", *looping(by_aiohttp, sessions[:2])))
        runner.run(stack.aclose())
    return rows


def downloaded(urls: Sequence[str], proxy: str | None = None) -> list[tuple[Request, Response]]:
    """The replies as Scrapy's cache gets them: still compressed."""
    pairs = []
    with requests.Session() as session:
        for url in urls:
            reply = session.get(url, stream=True, proxies={"http": proxy})
            headers = [(name, value) for name, value in reply.headers.items() if name != "Transfer-Encoding"]
            pairs.append(
                (Request(url), Response(url, headers=headers, body=reply.raw.read(decode_content=False)))
            )
    return pairs


def inline_decoder(crawler: Any) -> Any:
    """Scrapy sends larger bodies to a thread, which would add to the peers' costs alone."""
    httpcompression._THREAD_DECODE_MIN_SIZE = sys.maxsize
    return httpcompression.HttpCompressionMiddleware.from_crawler(crawler)


def storage_rows(urls: Sequence[str], scratch: Path, proxy: str | None = None) -> list[Row]:
    pairs = downloaded(urls, proxy)

    def opened(name: str, folder: str) -> tuple[Any, Spider]:
        settings = {"HTTPCACHE_DIR": str(scratch / folder / name), "TWISTED_REACTOR_ENABLED": False}
        crawler = get_crawler(Spider, STORAGES[name] | settings)
        spider = crawler.spider = crawler._create_spider("bench")
        for request, _ in pairs:
            crawler.request_fingerprinter.fingerprint(request)
        storage = load_object(crawler.settings["HTTPCACHE_STORAGE"])(crawler.settings)
        storage.open_spider(spider)
        return storage, spider

    def store_cost(name: str, folder: str) -> float:
        """On the crawl's thread only, after the lookup that precedes every store."""
        (storage, spider), spent = opened(name, folder), 0.0
        for request, response in pairs:
            storage.retrieve_response(spider, request)
            started = time.thread_time()
            storage.store_response(spider, request, response)
            spent += time.thread_time() - started
        storage.close_spider(spider)
        return spent / len(pairs) * 1e6

    def reading(name: str) -> Callable[[], object]:
        storage, spider = opened(name, "0")
        decoder = inline_decoder(spider.crawler)

        async def read() -> None:
            for request, _ in pairs:
                response = await decoder.process_response(request, storage.retrieve_response(spider, request))
                assert "Content-Encoding" not in response.headers

        return lambda: runner.run(read())

    async def measure_stores() -> list[float]:
        return [min(store_cost(name, str(number)) for number in range(3)) for name in STORAGES]

    async def open_readers() -> list[Callable[[], object]]:
        return [reading(name) for name in STORAGES]

    with asyncio.Runner() as runner:
        stores = runner.run(measure_stores())
        hits = microseconds_each(len(pairs), *runner.run(open_readers()))
    return [
        ("Scrapy hit", "Filesystem", hits[0], hits[1]),
        ("Scrapy hit", "DBM", hits[0], hits[2]),
        ("Scrapy store", "DBM", stores[0], stores[2]),
    ]


def crawl_rows(urls: Sequence[str], scratch: Path) -> list[Row]:
    (scratch / "urls").write_text("\n".join(urls))
    ways = {
        "add-on": {"ADDONS": {"crawlcache.scrapy.Addon": 100}},
        "storage": STORAGES["ours"] | {"HTTPCACHE_ENABLED": True},
        "Filesystem": STORAGES["Filesystem"] | {"HTTPCACHE_ENABLED": True},
    }
    costs: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(1 + CRAWLS):
        for name, settings in ways.items():
            spent, settings = scratch / "spent", settings | {"HTTPCACHE_DIR": str(scratch / name)}
            cost_of(
                [
                    sys.executable,
                    "-m",
                    "bench.spider",
                    str(scratch / "urls"),
                    json.dumps(settings),
                    str(spent),
                ]
            )
            costs[name].append(float(spent.read_text()) / len(urls) * 1e6)
    addon, storage, peer = (min(each[1:]) for each in costs.values())
    cache = crawlcache.Cache(scratch / "add-on")
    [reading] = microseconds_each(len(urls), lambda: sum(len(entry.body) for entry in cache.entries()))
    return [
        ("Warm Scrapy crawl, add-on", "Filesystem", addon, peer),
        ("Warm Scrapy crawl, storage", "Filesystem", storage, peer),
        ("`entries()`", "a warm Filesystem crawl", reading, peer),
    ]


def run() -> None:
    by_site = []
    for site in [POSTGRESQL, PYTHON]:
        # Without a charset, Scrapy would sniff one while it gunzips, at the peers' cost alone.
        with serve(site.root, charset="utf-8") as base, tempfile.TemporaryDirectory() as scratch:
            urls = [base + page for page in site.pages()]
            by_site.append(
                [row for rows in (storage_rows, crawl_rows, client_rows) for row in rows(urls, Path(scratch))]
            )
    cells = lambda row: [f"{row[2]:.0f}", beside(row[2], row[3], 0)]  # noqa: E731
    print_table(
        "Python: CPU microseconds for each page",
        ["Adapter", "Peer", "PostgreSQL", "Peer", "Python", "Peer"],
        [[*one[:2], *cells(one), *cells(other)] for one, other in zip(*by_site, strict=True)],
    )
