"""`crawlcache crawl` beside SiteOne Crawler, and its folder beside Scrapy's smallest cache."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from .measure import CRAWLCACHE, ROOT, Cost, beside, cost_of, megabytes_in, print_table
from .sites import CPPREFERENCE, OPENJDK, POSTGRESQL, PYTHON, Site, serve

SITEONE = [
    str(ROOT / "target/bench/bin/siteone-crawler"),
    "--analyzer-filter-regex=/^none$/",
    *(f"--output-{report}=" for report in ["html-report", "json-file", "text-file"]),
]
FLAGS = ["--workers=8", "--max-reqs-per-sec=100000", "--max-visited-urls=20000", "--max-queue-length=20000"]
COMPRESSION = "--http-cache-compression"


def crawl(program: list[str], url: str, cache: Path, *flags: str) -> Cost:
    return cost_of([*program, f"--url={url}", f"--http-cache-dir={cache}", *FLAGS, *flags])


def cold_and_warm(program: list[str], url: str, cache: Path, rounds: int, *flags: str) -> tuple[Cost, Cost]:
    costs = []
    for _ in range(rounds):
        shutil.rmtree(cache, ignore_errors=True)
        costs.append((crawl(program, url, cache, *flags), crawl(program, url, cache, *flags)))
    return min(cold for cold, _ in costs), min(warm for _, warm in costs)


def stored_urls(cache: Path) -> list[str]:
    listing = subprocess.check_output([CRAWLCACHE, "ls", "--status=200", "--output=json", f"--cache={cache}"])
    return [entry["url"] for entry in json.loads(listing)]


def cpu_row(site: Site, url: str, scratch: Path) -> list[str]:
    rounds = 3 if site in (POSTGRESQL, PYTHON) else 1
    cold, warm = cold_and_warm([CRAWLCACHE], url, scratch / "ours", rounds)
    _, peer_warm = cold_and_warm(SITEONE, url, scratch / "peer", rounds)
    peer_cold, _ = cold_and_warm(SITEONE, url, scratch / "peer", rounds, COMPRESSION)
    return [
        site.name,
        str(len(stored_urls(scratch / "ours"))),
        f"{cold.cpu:.2f}",
        beside(cold.cpu, peer_cold.cpu),
        f"{warm.cpu:.3f}",
        beside(warm.cpu, peer_warm.cpu),
        f"{cold.peak_megabytes:.0f}",
        f"{peer_cold.peak_megabytes:.0f}",
    ]


def disk_row(site: Site, url: str, scratch: Path) -> list[str]:
    crawl([CRAWLCACHE], url, scratch / "default", "--disable-all-assets")
    crawl([CRAWLCACHE], url, scratch / "smallest", "--disable-all-assets", COMPRESSION)
    crawl(SITEONE, url, scratch / "siteone", "--disable-all-assets", COMPRESSION)
    (scratch / "urls").write_text("\n".join(stored_urls(scratch / "default")))
    settings = {
        "HTTPCACHE_ENABLED": True,
        "HTTPCACHE_STORAGE": "scrapy.extensions.httpcache.DbmCacheStorage",
    }
    for module in ["gnu", "dumb"]:
        settings |= {"HTTPCACHE_DBM_MODULE": f"dbm.{module}", "HTTPCACHE_DIR": str(scratch / module)}
        cost_of([sys.executable, "-m", "bench.spider", str(scratch / "urls"), json.dumps(settings)])
    default, smallest, siteone = (megabytes_in(scratch / name) for name in ["default", "smallest", "siteone"])
    scrapy = min(megabytes_in(scratch / module) for module in ["gnu", "dumb"])
    return [
        site.name,
        f"{default:.2f}",
        beside(default, siteone),
        beside(default, scrapy),
        f"{smallest:.2f}",
        f"{scrapy / smallest:.2f}×",
    ]


def run() -> None:
    cpu, disk = [], []
    for site in [POSTGRESQL, PYTHON, CPPREFERENCE, OPENJDK]:
        with serve(site.root) as base, tempfile.TemporaryDirectory() as scratch:
            cpu.append(cpu_row(site, base + site.start, Path(scratch)))
            disk.append(disk_row(site, base + site.start, Path(scratch)))
    print_table(
        "Crawl: CPU seconds and peak memory",
        ["Site", "URLs", "Cold", "SiteOne, compressing", "Warm", "SiteOne", "MB", "SiteOne, MB"],
        cpu,
    )
    print_table(
        "Crawl: MB on disk, pages only",
        ["Site", "Default", "SiteOne, compressing", "Scrapy DBM", f"`{COMPRESSION}`", "Scrapy DBM over that"],
        disk,
    )
