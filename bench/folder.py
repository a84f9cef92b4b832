"""A folder's size, growth, stalls and losses, each beside its target."""

import asyncio
import fcntl
import gzip
import os
import random
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import aiohttp

import crawlcache

from .crawl import COMPRESSION, crawl
from .measure import CRAWLCACHE, cost_of, megabytes_in, print_table
from .sites import CPPREFERENCE, POSTGRESQL, PYTHON, free_port, nginx, serve

Row = list[str]
VERSIONS = 300


def disk(scratch: Path) -> Iterator[Row]:
    for site in [POSTGRESQL, PYTHON, CPPREFERENCE]:
        with serve(site.root) as base:
            for effort, flags, target in [("default", [], "1.3×"), ("hardest", [COMPRESSION], "1.6×")]:
                folder = scratch / f"{site.name}-{effort}"
                crawl([CRAWLCACHE], base + site.start, folder, "--disable-all-assets", *flags)
                size = megabytes_in(folder)
                gzipped = sum(len(gzip.compress(entry.body, 6)) for entry in crawlcache.Cache(folder)) / 1e6
                result = f"{gzipped / size:.2f}× ({size:.2f} MB)"
                yield [f"`gzip -6` over the folder: {site.name}, {effort}", target, result]


def versions(scratch: Path) -> Iterator[Row]:
    """`$CRAWLCACHE_VERSIONS` names a clone of OpenTermsArchive/demo-snapshots."""
    if not (source := os.environ.get("CRAWLCACHE_VERSIONS")):
        return

    def git(repository: str | Path, *arguments: str) -> bytes:
        author = ["-c", "user.name=bench", "-c", "user.email=bench@example.com"]
        return subprocess.check_output(["git", "-C", repository, *author, *arguments])

    changed = Counter(git(source, "log", "--name-only", "--format=").decode().splitlines())
    by_site = {name.split("/")[0]: name for name, count in changed.most_common()[::-1] if count >= VERSIONS}
    for site, name in list(by_site.items())[-3:]:
        work = Path(tempfile.mkdtemp(dir=scratch))
        git(work, "init", "--quiet")
        commits = (
            git(source, "log", "--diff-filter=AM", "--format=%H", f"-{VERSIONS}", "--", name).decode().split()
        )
        folder = scratch / f"{site}-cache"
        with serve(work) as base, crawlcache.Cache(folder, history=VERSIONS, ttl=1e-6) as cache:
            session = crawlcache.requests.CachedSession(cache)
            for number, commit in enumerate(reversed(commits)):
                (work / "page.html").write_bytes(git(source, "show", f"{commit}:{name}"))
                os.utime(work / "page.html", (number, number))
                git(work, "add", "page.html")
                git(work, "commit", "--quiet", "--allow-empty", "--message=.")
                session.get(base + "page.html")
                cache.flush()
            [entry] = cache
            kept = 1 + len(entry.history())
        git(work, "gc", "--quiet", "--aggressive", "--prune=now")
        pack, size = megabytes_in(work / ".git/objects/pack"), megabytes_in(folder)
        yield [
            f"{kept} versions over git's pack: {site}",
            "1.5× at most",
            f"{size / pack:.2f}× ({size:.2f} MB)",
        ]


def growth(scratch: Path) -> Iterator[Row]:
    """Each page links to ten more, so the limit cuts the crawl short and its exit code is not 0."""
    port, costs = free_port(), []
    links = "".join(f"<a href=/p$1{digit}>{digit}</a>" for digit in range(10))
    page = f'location ~ ^/p(\\d*)$ {{ default_type text/html; return 200 "<h1>Page $1</h1>{links}"; }}'
    with nginx(f"server {{ listen 127.0.0.1:{port}; {page} }}", port):
        for count in [33_300, 333_000]:
            limits = [
                f"--max-visited-urls={count}",
                f"--max-queue-length={count}",
                "--max-reqs-per-sec=1000000",
            ]
            folder = f"--cache={scratch / str(count)}"
            command = [CRAWLCACHE, "crawl", f"http://127.0.0.1:{port}/p", folder, "--workers=8", *limits]
            costs.append(cost_of(["sh", "-c", '"$@" || true', "sh", *command]))
    assert crawlcache.Cache(scratch / "333000").stats()["entries"] >= 333_000
    yield ["CPU for ten times the URLs", "11×", f"{costs[1].cpu / costs[0].cpu:.1f}× ({costs[1].cpu:.0f} s)"]
    yield ["333,000 URLs: peak memory", "250 MB", f"{costs[1].peak_megabytes:.0f} MB"]
    yield ["333,000 URLs: the folder", "250 MB", f"{megabytes_in(scratch / '333000'):.0f} MB"]


def stalls(scratch: Path) -> Iterator[Row]:
    async def longest_stall(urls: list[str], middlewares: list[aiohttp.ClientMiddlewareType]) -> float:
        async def work(session: aiohttp.ClientSession) -> None:
            while urls:
                async with session.get(urls.pop()) as response:
                    await response.read()

        async with aiohttp.ClientSession(middlewares=middlewares) as session:
            crawling, longest = asyncio.gather(*(work(session) for _ in range(8))), 0.0
            while not crawling.done():
                started = time.perf_counter()
                await asyncio.sleep(0.001)
                longest = max(longest, time.perf_counter() - started)
            await crawling
        return longest * 1000

    with serve(PYTHON.root) as base:
        urls = [base + page for page in PYTHON.pages()]
        plain = asyncio.run(longest_stall(urls.copy(), []))
        for compression in [False, True]:
            with crawlcache.Cache(scratch / str(compression), compression=compression) as cache:
                stall = asyncio.run(longest_stall(urls.copy(), [crawlcache.aiohttp.middleware(cache)]))
            name = f"Longest stall of an event loop, `compression={compression}`"
            yield [name, "20 ms", f"{stall:.0f} ms ({plain:.0f} with no cache)"]


def lock_holds(scratch: Path) -> Iterator[Row]:
    (scratch / "image.jpg").write_bytes(b"")
    folder, count = scratch / "cache", 5000
    with serve(scratch) as base, crawlcache.requests.CachedSession(folder) as session:
        for number in range(count):
            (scratch / "image.jpg").write_bytes(random.randbytes(100_000))
            session.get(f"{base}image.jpg?{number}")
    session.cache.close()
    for arguments in [["gc"], ["rm", "*7"], ["gc", "--max-size=200MB"], ["rm", "--all"]]:
        command = [CRAWLCACHE, *arguments, f"--cache={folder}"]
        with (
            subprocess.Popen(command, stdout=subprocess.DEVNULL) as run,
            (folder / "crawlcache.lock").open() as lock,
        ):
            longest, free_at = 0.0, time.perf_counter()
            while run.poll() is None:
                time.sleep(0.0005)
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    longest = max(longest, time.perf_counter() - free_at)
                else:
                    fcntl.flock(lock, fcntl.LOCK_UN)
                    free_at = time.perf_counter()
        assert run.returncode == 0
        yield [
            f"Longest hold of the write lock: `{' '.join(arguments)}`, from 500 MB",
            "100 ms",
            f"{longest * 1000:.0f} ms",
        ]


def losses(scratch: Path) -> Iterator[Row]:
    """Tries every block of the index, and every fifth of the packs."""
    sound, copy = scratch / "sound", scratch / "copy"
    with serve(POSTGRESQL.root) as base, crawlcache.Cache(sound) as cache:
        urls = [base + page for page in POSTGRESQL.pages()]
        with crawlcache.requests.CachedSession(cache) as session:
            pages = {url: session.get(url).content for url in urls}
    worst = 0
    for file in [sound / "crawlcache.db", *sound.glob("*.pack")]:
        for start in range(0, file.stat().st_size, 4096 * (5 if file.suffix == ".pack" else 1)):
            shutil.rmtree(copy, ignore_errors=True)
            shutil.copytree(sound, copy)
            with (copy / file.name).open("r+b") as damaged:
                damaged.seek(start)
                damaged.write(bytes(4096))
            with crawlcache.Cache(copy, mode="offline") as cache:
                found = ((cache.get(url), body) for url, body in pages.items())
                worst = max(worst, sum(entry is None or entry.body != body for entry, body in found))
    yield [
        "Pages lost to one zeroed block",
        "5% at most",
        f"{worst / len(urls):.1%} ({worst} of {len(urls)})",
    ]


def run() -> None:
    rows = []
    for measure in [disk, versions, growth, stalls, lock_holds, losses]:
        with tempfile.TemporaryDirectory() as scratch:
            rows.extend(measure(Path(scratch)))
    print_table("The folder", ["Measure", "Target", "Result"], rows)
