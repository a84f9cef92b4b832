"""Redis and Apify beside their usual clients."""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import redis
import requests_cache
from scrapy import Spider
from scrapy.utils.misc import load_object
from scrapy.utils.test import get_crawler

import crawlcache
from testbed.apify import Apify
from testbed.redis import PASSWORD, Redis
from testbed.relay import Relay
from testbed.service import HOST, Service

from .clients import downloaded, inline_decoder, microseconds_each
from .measure import ROOT, beside, print_table
from .sites import POSTGRESQL, PYTHON, serve

LATENCY = 0.02
CRAWLED_PAGES = 400
APIFY_RATE_LIMIT = 200
APIFYS_CLASS = "apify.scrapy.extensions.ApifyCacheStorage"
OUR_CLASS = "crawlcache.apify.ApifyCacheStorage"
Row = tuple[str, float, float]


@contextmanager
def relayed(service: Service) -> Iterator[tuple[str, Relay]]:
    with service, Relay(service.port) as relay:
        location, variables = service.access("bench", relay.port)
        with patch.dict(os.environ, variables):
            yield location, relay


def memory_for(server: Redis, fill: Callable[[], object]) -> int:
    def used() -> int:
        return int(server.ask(0, "INFO", "memory").split("used_memory:")[1].split()[0])

    before = used()
    fill()
    # Leases expire meanwhile, and the buffers of idle connections shrink.
    time.sleep(4)
    return used() - before


def redis_rows(urls: Sequence[str]) -> list[Row]:
    with Redis() as server, crawlcache.Cache(server.access("bench")[0]) as cache:
        backend = requests_cache.RedisCache(connection=redis.Redis(HOST, server.port, password=PASSWORD))
        sessions = crawlcache.requests.CachedSession(cache), requests_cache.CachedSession(backend=backend)
        passes = [
            lambda session=session: [session.get(url).from_cache for url in urls] for session in sessions
        ]
        our_memory, their_memory = (memory_for(server, fill) / len(urls) / 1000 for fill in passes)
        assert all(all(each()) for each in passes)
        ours, theirs = microseconds_each(len(urls), *passes)
    return [
        ("Hit through requests on Redis, CPU µs; requests-cache", ours, theirs),
        ("Redis memory for a page, kB; requests-cache", our_memory, their_memory),
    ]


def local_apify_row(name: str, urls: Sequence[str]) -> Row:
    """Each hit is decoded too, since Apify's class leaves that to Scrapy."""
    pairs = downloaded(urls)

    async def filled(storage_class: str) -> Callable[[], Any]:
        crawler = get_crawler(Spider, {"TWISTED_REACTOR_ENABLED": False})
        spider = crawler.spider = crawler._create_spider(name)
        storage = load_object(storage_class)(crawler.settings)
        storage.open_spider(spider)
        for request, response in pairs:
            storage.store_response(spider, request, response)
        storage.close_spider(spider)
        storage.open_spider(spider)
        decoder = inline_decoder(crawler)

        async def read() -> None:
            for request, _ in pairs:
                assert (
                    await decoder.process_response(request, storage.retrieve_response(spider, request))
                ).body

        return lambda: runner.run(read())

    with asyncio.Runner() as runner:
        passes = [runner.run(filled(each)) for each in (OUR_CLASS, APIFYS_CLASS)]
        ours, theirs = microseconds_each(len(urls), *passes)
    return "Scrapy hit on Apify's local storage, CPU µs; Apify's class", ours, theirs


def apify_crawl_rows(urls: Sequence[str], scratch: Path) -> list[Row]:
    (scratch / "urls").write_text("\n".join(urls))

    def crawl(settings: dict[str, Any]) -> tuple[float, int]:
        at_once = {"CONCURRENT_REQUESTS": 16, "CONCURRENT_REQUESTS_PER_DOMAIN": 16}
        spider = [
            sys.executable,
            "-m",
            "bench.remote_spider",
            str(scratch / "urls"),
            json.dumps(settings | at_once),
        ]
        seconds, hits = subprocess.check_output(spider, cwd=ROOT).split()
        return float(seconds), int(hits)

    def milliseconds_each(settings: dict[str, Any], rounds: int) -> float:
        seconds, hits = min(crawl(settings) for _ in range(rounds))
        assert hits == len(urls)
        return seconds / hits * 1000

    with relayed(server := Apify()) as (location, relay):
        # A redirect would go round the relay.
        server.largest_direct = sys.maxsize
        addon = {"ADDONS": {"crawlcache.scrapy.Addon": 100}, "CRAWLCACHE_DIR": location}
        peer = {"HTTPCACHE_ENABLED": True, "HTTPCACHE_STORAGE": APIFYS_CLASS}
        crawl(addon), crawl(peer)
        relay.set_delay(LATENCY)
        unlimited = milliseconds_each(addon, 3)
        server.limit_rate(APIFY_RATE_LIMIT)
        # One call at a time never reaches the limit.
        limited, theirs = milliseconds_each(addon, 1), milliseconds_each(peer, 1)
    return [
        ("Warm crawl through the add-on, ms a page; Apify's class", unlimited, theirs),
        (f"The same, with Apify's limit of {APIFY_RATE_LIMIT} calls a second", limited, theirs),
    ]


def run() -> None:
    by_site = []
    # Apify's SDK reads its variables once.
    with tempfile.TemporaryDirectory() as scratch, patch.dict(os.environ, APIFY_LOCAL_STORAGE_DIR=scratch):
        os.environ.pop("APIFY_IS_AT_HOME", None)
        for site in [POSTGRESQL, PYTHON]:
            with serve(site.root, charset="utf-8") as base:
                urls = [base + page for page in site.pages()]
                local = local_apify_row(site.name, urls)
                by_site.append(
                    [*redis_rows(urls), local, *apify_crawl_rows(urls[:CRAWLED_PAGES], Path(scratch))]
                )

    def cells(row: Row) -> list[str]:
        digits = 0 if row[1] > 50 else 1
        return [f"{row[1]:.{digits}f}", beside(row[1], row[2], digits)]

    print_table(
        "Remote stores beside their peers",
        ["Measure; peer", "PostgreSQL", "Peer", "Python", "Peer"],
        [[one[0], *cells(one), *cells(other)] for one, other in zip(*by_site, strict=True)],
    )
