"""What a page costs on Redis, S3 and Apify: round trips, bytes and memory."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import crawlcache
from testbed.apify import Apify
from testbed.redis import Redis
from testbed.s3 import S3
from testbed.service import Service

from .measure import cost_of, megabytes_in, print_table
from .remote import LATENCY, memory_for, relayed
from .sites import CPPREFERENCE, OPENJDK, POSTGRESQL, PYTHON, Site, serve

COMMAND = [sys.executable, "-m", "crawlcache"]
FLAT_OUT = [
    "--workers=8",
    "--max-reqs-per-sec=100000",
    "--max-visited-urls=20000",
    "--max-queue-length=20000",
]


def crawl_command(start: str, location: object) -> list[str]:
    return [*COMMAND, start, f"--cache={location}", *FLAT_OUT]


def traffic_row(service: Service, base: str) -> list[str]:
    urls = [base + page for page in POSTGRESQL.pages()]
    with relayed(service) as (location, relay), crawlcache.Cache(location) as cache:
        session, trips = crawlcache.requests.CachedSession(cache), []
        for _ in range(2):
            relay.round_trips = relay.bytes = 0
            assert all(session.get(url).ok for url in urls)
            cache.flush()
            trips.append(f"{relay.round_trips / len(urls):.2f}")
        hit_size = relay.bytes / len(urls)
        cost_of(crawl := crawl_command(base, location))
        relay.set_delay(LATENCY)
        stats = json.loads(subprocess.check_output([*crawl, "--output=json"], stderr=subprocess.DEVNULL))[
            "stats"
        ]
    rate = stats["hits"] / stats["totalExecutionTime"]
    return [type(service).__name__, trips[1], trips[0], f"{hit_size / 1000:.1f}", f"{rate:,.0f}"]


def size_row(site: Site) -> list[str]:
    with serve(site.root) as base, Redis() as server, tempfile.TemporaryDirectory() as folder:
        location = server.access("bench")[0]
        cost_of(crawl_command(base + site.start, folder))
        memory = memory_for(server, lambda: cost_of(crawl_command(base + site.start, location)))
        stats = crawlcache.Cache(location).stats()
        sizes = [stats["size"], megabytes_in(Path(folder)) * 1e6, stats["stored_size"], memory]
        scan = min(cost_of([*COMMAND, "stats", f"--cache={location}"]) for _ in range(3))
    each = [f"{size / stats['entries'] / 1000:.1f}" for size in sizes]
    return [site.name, f"{stats['entries']:,}", *each, f"{scan.cpu:.2f} s, {scan.peak_megabytes:.0f} MB"]


def print_fleet() -> None:
    with (
        tempfile.NamedTemporaryFile() as log,
        serve(POSTGRESQL.root, Path(log.name)) as base,
        Redis() as server,
    ):
        command = crawl_command(base, server.access("bench")[0])
        quiet: Any = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        crawlers = [subprocess.Popen(command, **quiet) for _ in range(4)]
        assert [crawler.wait() for crawler in crawlers] == [0] * 4
        asked = [line.split()[6] for line in log]
    print(f"\nFour crawlers on one Redis: {len(asked):,} requests for {len(set(asked)):,} URLs.")


def run() -> None:
    with serve(POSTGRESQL.root) as base:
        print_table(
            "Traffic for each page",
            [
                "Store",
                "Round trips for a hit",
                "For a miss and its write",
                "kB for a hit",
                "Warm `crawl`, pages a second",
            ],
            [traffic_row(service(), base) for service in [Redis, S3, Apify]],
        )
    print_table(
        "kB for each page",
        ["Site", "Pages", "Body", "In a folder", "As a value", "In Redis's memory", "`stats` on Redis"],
        [size_row(site) for site in [POSTGRESQL, PYTHON, CPPREFERENCE, OPENJDK]],
    )
    print_fleet()
