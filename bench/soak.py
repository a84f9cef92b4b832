"""Eight processes of mixed adapters on one capped cache, under `kill -9`, `gc` and `rm`.

Each page names its number, its version and the user who asked, so a worker knows every right body.
"""

import asyncio
import multiprocessing
import os
import random
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_long
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from .measure import CRAWLCACHE, megabytes_in, print_table
from .sites import free_port, nginx, wait_for_port

REPLIES = int(os.environ.get("SOAK_REPLIES", 1_000_000))
LONGEST_SECONDS = 1200
PAGES, CAP = 3000, "6MB"
USERS = ["", "Bearer ann", "Bearer bob"]
ECHO = '<!--# echo var="http_authorization" default="" -->'
Get = Callable[[str, dict[str, str]], bytes]


def page(number: int, version: int, user: str) -> bytes:
    own = random.Random(2 * number + version).randbytes(1500).hex()
    return f"<h1>{number} {version} for {user}</h1>{'<nav>menu</nav>' * 200}{own}".encode()


def publish(root: Path, number: int, version: int) -> None:
    (root / "next").write_bytes(page(number, version, ECHO))
    (root / "next").replace(root / f"{number}.html")


def open_adapter(name: str, folder: str, proxy_port: int) -> Get:
    if name == "command":
        # `kill -9` of the worker reaches the command too.
        get = ["setpriv", "--pdeathsig=KILL", CRAWLCACHE, "get", f"--cache={folder}", f"--max-size={CAP}"]

        def by_command(url: str, headers: dict[str, str]) -> bytes:
            flags = ["--ttl=20", *(f"--header={name}: {value}" for name, value in headers.items())]
            return subprocess.run([*get, *flags, url], capture_output=True, check=True).stdout

        return by_command

    import aiohttp

    import crawlcache

    cache, run = crawlcache.Cache(folder, max_size=CAP, ttl=20), asyncio.new_event_loop().run_until_complete
    if name == "proxy":
        proxy = HTTPConnection("127.0.0.1", proxy_port, timeout=60)

        def by_proxy(url: str, headers: dict[str, str]) -> bytes:
            while True:
                try:
                    proxy.request("GET", url, headers=headers)
                    return proxy.getresponse().read()
                except OSError:  # It was killed.
                    proxy.close()
                    time.sleep(0.05)

        return by_proxy
    if name == "aiohttp":

        async def make() -> aiohttp.ClientSession:
            return aiohttp.ClientSession(middlewares=[crawlcache.aiohttp.middleware(cache)])

        async def by_aiohttp(url: str, headers: dict[str, str]) -> bytes:
            async with session.get(url, headers=headers) as response:
                return await response.read()

        session = run(make())
        return lambda url, headers: run(by_aiohttp(url, headers))
    if name == "async httpx":
        waiting = crawlcache.httpx.AsyncCachedClient(cache, timeout=60)
        return lambda url, headers: run(waiting.get(url, headers=headers)).content
    client = {
        "requests": crawlcache.requests.CachedSession,
        "httpx": crawlcache.httpx.CachedClient,
        "curl_cffi": crawlcache.curl_cffi.CachedSession,
    }[name](cache)
    return lambda url, headers: client.get(url, headers=headers, timeout=60).content


@dataclass
class Probe:
    """One request, which counts its outcome in `tally`: right, wrong or failed."""

    url: str
    headers: dict[str, str]
    right_bodies: list[bytes]
    tally: Any

    def answered(self, body: bytes) -> None:
        self.tally[0 if body in self.right_bodies else 1] += 1

    def failed(self, error: object) -> None:
        self.tally[2] += 1
        print(f"{multiprocessing.current_process().name} failed: {error!r}")


def probes(origin: str, tally: Any) -> Iterator[Probe]:
    chance = random.Random()
    while True:
        # Most requests are for a few pages, as in a spider under development.
        number, user = chance.randrange(PAGES if chance.random() < 0.1 else 100), chance.choice(USERS)
        bodies = [page(number, version, user) for version in range(2)]
        yield Probe(f"{origin}{number}.html", {"Authorization": user} if user else {}, bodies, tally)


def crawl_with_scrapy(folder: str, todo: Iterator[Probe]) -> None:
    os.environ["TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS"] = ""
    import scrapy.crawler

    def request() -> scrapy.Request:
        probe = next(todo)
        return scrapy.Request(
            probe.url,
            lambda response: probe.answered(response.body) or request(),
            errback=lambda failure: probe.failed(failure) or request(),
            headers=probe.headers,
            dont_filter=True,
        )

    class Spider(scrapy.Spider):
        name = "soak"

        async def start(self) -> AsyncIterator[scrapy.Request]:
            for _ in range(16):
                yield request()

    ours = {"CRAWLCACHE_DIR": folder, "CRAWLCACHE_MAX_SIZE": CAP, "CRAWLCACHE_TTL": 20}
    quiet = {"LOG_LEVEL": "ERROR", "TELNETCONSOLE_ENABLED": False, "REMOTE_CONTROL_ENABLED": False}
    process = scrapy.crawler.CrawlerProcess({"ADDONS": {"crawlcache.scrapy.Addon": 100}} | ours | quiet)
    process.crawl(Spider)
    process.start()


def work(adapter: str, folder: str, origin: str, proxy_port: int, tally: Any) -> None:
    if adapter == "scrapy":
        return crawl_with_scrapy(folder, probes(origin, tally))
    get = open_adapter(adapter, folder, proxy_port)
    for probe in probes(origin, tally):
        try:
            probe.answered(get(probe.url, probe.headers))
        except Exception as error:
            probe.failed(error)


def run() -> None:
    adapters = ["requests", "httpx", "async httpx", "aiohttp", "curl_cffi", "scrapy", "proxy", "command"]
    context, chance = multiprocessing.get_context("spawn"), random.Random(1)
    tallies = [context.RawArray(c_long, 3) for _ in adapters]
    port, proxy_port, events = free_port(), free_port(), dict.fromkeys(["kill -9", "gc", "rm"], 0)
    with tempfile.TemporaryDirectory() as home, ThreadPoolExecutor(1) as upkeep:
        root, folder = Path(home), f"{home}/cache"
        for number in range(PAGES):
            publish(root, number, 0)
        common = [f"--cache={folder}", f"--max-size={CAP}"]

        def start_proxy() -> subprocess.Popen[bytes]:
            flags = [f"--listen={proxy_port}", f"--ca-dir={home}/ca", "--ttl=20"]
            return subprocess.Popen([CRAWLCACHE, "proxy", *common, *flags], stdout=subprocess.DEVNULL)

        def start(index: int) -> Any:
            arguments = (adapters[index], folder, f"http://127.0.0.1:{port}/", proxy_port, tallies[index])
            (worker := context.Process(target=work, name=adapters[index], args=arguments)).start()
            return worker

        def command(*arguments: str) -> int:
            return subprocess.run([CRAWLCACHE, *arguments], stdout=subprocess.DEVNULL).returncode

        with nginx(f"server {{ listen 127.0.0.1:{port}; root {root}; ssi on; }}", port):
            proxy, started, commands = start_proxy(), time.monotonic(), []
            wait_for_port(proxy_port)
            workers = [start(index) for index in range(len(adapters))]
            try:
                while (
                    sum(each[0] for each in tallies) < REPLIES
                    and time.monotonic() < started + LONGEST_SECONDS
                ):
                    time.sleep(1)
                    publish(root, chance.randrange(100), chance.randrange(2))
                    event, index = chance.choice(list(events)), chance.randrange(len(adapters) + 1)
                    events[event] += 1
                    if event == "gc":
                        commands.append(upkeep.submit(command, "gc", *common))
                    elif event == "rm":
                        commands.append(
                            upkeep.submit(command, "rm", f"*{chance.randrange(10)}.html", common[0])
                        )
                    elif index == len(adapters):
                        proxy.kill(), proxy.wait()
                        proxy = start_proxy()
                    else:
                        assert workers[index].is_alive(), f"the {adapters[index]} worker died"
                        workers[index].kill(), workers[index].join()
                        workers[index] = start(index)
            finally:
                for process in [proxy, *workers]:
                    process.kill()
        right, wrong, failed = (sum(each[column] for each in tallies) for column in range(3))
        failed_commands, is_whole = (
            sum(each.result() != 0 for each in commands),
            command("verify", common[0]) == 0,
        )
        figures = {
            "Right replies": right,
            "Wrong": wrong,
            "Failed": failed,
            **events,
            "Failed commands": failed_commands,
        }
        row = [*(f"{count:,}" for count in figures.values()), f"{megabytes_in(Path(folder)):.1f}"]
        print_table(f"Soak, under a cap of {CAP}", [*figures, "MB at the end"], [row])
        print_table("Right replies by adapter", adapters, [[f"{each[0]:,}" for each in tallies]])
        assert all(each[0] for each in tallies), "an adapter gave no reply"
        assert right >= REPLIES and not wrong and not failed and is_whole
