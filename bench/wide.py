"""Each adapter beside its peer, on replies that are unlike a manual's pages."""

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import curl_cffi
import requests_cache

import crawlcache

from .clients import Row, client_rows, getting, microseconds_each, storage_rows
from .crawl import COMPRESSION, SITEONE, cold_and_warm
from .measure import CRAWLCACHE, beside, cost_of, print_table
from .proxy import WRK_SCRIPT, crawlcache_proxy, nginx_cache, warm_hits
from .workloads import WORKLOADS, Workload

THREADS = 16


def threads_row(urls: Sequence[str], scratch: Path, origin: str) -> Row:
    sessions = (
        crawlcache.requests.CachedSession(scratch / "threads"),
        requests_cache.CachedSession(str(scratch / "threads.db")),
    )
    for session in sessions:
        session.proxies = {"http": origin}
        getting(session, urls)()
    with ThreadPoolExecutor(THREADS) as pool:
        shares = [urls[start::THREADS] for start in range(THREADS)]
        passes = [
            lambda session=session: list(pool.map(lambda share: getting(session, share)(), shares))
            for session in sessions
        ]
        ours, theirs = microseconds_each(len(urls), *passes)
    return f"requests hit, {THREADS} threads", "requests-cache", ours, theirs


def curl_row(urls: Sequence[str], scratch: Path, origin: str) -> Row:
    sessions = (
        crawlcache.curl_cffi.CachedSession(scratch / "curl", proxy=origin),
        curl_cffi.Session(proxy=origin),
    )
    ours, theirs = microseconds_each(len(urls), *(getting(session, urls) for session in sessions))
    return "curl_cffi hit", "a download from loopback", ours, theirs


def proxy_row(urls: Sequence[str], scratch: Path, origin: str) -> Row:
    (scratch / "urls.lua").write_text(WRK_SCRIPT)
    (scratch / "urls").write_text("\n".join(urls))
    proxies = crawlcache_proxy(scratch, f"--proxy={origin}"), nginx_cache(scratch, origin)
    ours, theirs = warm_hits(scratch, proxies, len(urls))
    return "Proxy hit", "nginx", ours, theirs


def command_rows(urls: Sequence[str], scratch: Path, origin: str) -> list[Row]:
    (scratch / "urls").write_text("\n".join(urls))
    flags = [
        f"--url-list={scratch}/urls",
        f"--proxy={origin.removeprefix('http://')}",
        "--allowed-domain-for-crawling=*.test",
        "--single-page",
        "--disable-all-assets",
        "--ignore-robots-txt",
        "--memory-limit=8G",
        COMPRESSION,
    ]
    ours = cold_and_warm([CRAWLCACHE], urls[0], scratch / "crawl", 1, *flags[:-1])
    theirs = cold_and_warm(SITEONE, urls[0], scratch / "siteone", 1, *flags)
    return [
        (f"`crawl` {kind}", "SiteOne", own.cpu / len(urls) * 1e6, peer.cpu / len(urls) * 1e6)
        for kind, own, peer in zip(["miss", "hit"], ours, theirs, strict=True)
    ][::-1]


def rows_of(workload: Workload) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder, workload.served(Path(folder, "site")) as origin:
        measures = [storage_rows, client_rows, threads_row, curl_row, proxy_row, command_rows]
        found = [measure(workload.urls(), Path(folder), origin) for measure in measures]
    return [row for each in found for row in (each if isinstance(each, list) else [each])]


def start_up_rows() -> list[list[str]]:
    def milliseconds(*command: str) -> float:
        return min(cost_of(command).cpu for _ in range(10)) * 1000

    def importing(module: str, library: str = "sys") -> float:
        clock = f"from time import process_time as now; import {library}"
        timed = f"{clock}; start = now(); import {module}; print(now() - start)"
        return min(float(subprocess.check_output([sys.executable, "-c", timed])) for _ in range(10)) * 1000

    with tempfile.TemporaryDirectory() as folder:
        crawlcache.Cache(folder).close()
        rows = [
            (
                "`--version`",
                "curl",
                milliseconds(CRAWLCACHE, "--version"),
                milliseconds("curl", "--version"),
            ),
            (
                "`stats`",
                "`true`",
                milliseconds(CRAWLCACHE, "stats", f"--cache={folder}"),
                milliseconds("true"),
            ),
            ("`import crawlcache`", "`import sqlite3`", importing("crawlcache"), importing("sqlite3")),
            *(
                (
                    f"`crawlcache.{library}`",
                    f"`{peer}`",
                    importing(f"crawlcache.{library}", library),
                    importing(peer, library),
                )
                for library, peer in [
                    ("requests", "requests_cache"),
                    ("httpx", "hishel.httpx"),
                    ("aiohttp", "aiohttp_client_cache"),
                ]
            ),
        ]
    return [[name, peer, f"{ours:.1f}", beside(ours, theirs, 1)] for name, peer, ours, theirs in rows]


def run() -> None:
    columns = [rows_of(workload) for workload in WORKLOADS]
    print_table(
        "Other replies: CPU microseconds for each, and how many times that the peer takes",
        ["Adapter", "Peer", *(workload.name for workload in WORKLOADS)],
        [
            [*rows[0][:2], *(f"{ours:,.0f} ({theirs / ours:.2f}×)" for *_, ours, theirs in rows)]
            for rows in zip(*columns, strict=True)
        ],
    )
    print_table("Start-up: CPU milliseconds", ["Ours", "Peer", "Ours", "Peer"], start_up_rows())
