"""Rendered pages: hits beside Silkweb, and renders and revalidations beside Playwright."""

import asyncio
import hashlib
import json
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from playwright.async_api import async_playwright
from silkweb.cache.page import RenderedPageCache
from silkweb.parse.page import SilkPage

import crawlcache

from .measure import CRAWLCACHE, ROOT, beside, megabytes_in, print_table
from .sites import POSTGRESQL, PYTHON, Site, serve

PAGES = 100
TABS = 3
READS = 30
CHAINED_PAGES = 30
# Two requests, each after the one before, with a short timer after each.
CHAINED = """<!doctype html><body><script>
const after = (delay, value) => new Promise(resolve => setTimeout(resolve, delay, value));
const get = async path => after(30, await (await fetch(path)).text());
get(`${location.search.slice(1)}.id`).then(id => get(`${id}.txt`))
    .then(name => document.body.innerHTML = `<${"h1"}>${name}`);
</script>"""


def hit_row(site: Site, scratch: Path) -> list[str]:
    paths = site.pages()
    # Silkweb's constructor is slow, and its cache reads these attributes only.
    blank = vars(SilkPage("<p>", headers={"content-type": "text/html"}))
    ours = crawlcache.RenderedPageCache(sqlite_path=str(scratch / "ours/pages.sqlite"))
    theirs = RenderedPageCache(sqlite_path=str(scratch / "theirs/pages.sqlite"))
    for path in paths:
        page, url = SilkPage.__new__(SilkPage), f"https://example.com/{path}"
        vars(page).update(blank, url=url, html=(site.root / path).read_text())
        for cache in (ours, theirs):
            cache.set(url, hashlib.sha256(page.html.encode()).hexdigest(), page)
    ours.cache.close()
    sizes = [megabytes_in(scratch / name) for name in ("ours", "theirs")]

    def milliseconds_each(cache: Any) -> float:
        chosen, started = paths[:: len(paths) // READS], time.process_time()
        assert all(cache.get_latest(f"https://example.com/{path}").html for path in chosen)
        return (time.process_time() - started) / len(chosen) * 1e3

    own, peer = (min(milliseconds_each(cache) for _ in range(2)) for cache in (ours, theirs))
    return [site.name, str(len(paths)), f"{own:.3f}", beside(own, peer), f"{sizes[0]:.2f}", beside(*sizes)]


async def playwright_seconds(urls: list[str], tabs: int = TABS) -> float:
    """At its fastest: one context, whose tabs are used again and again."""
    started, left = time.perf_counter(), iter(urls)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        context = await browser.new_context()

        async def tab() -> None:
            page = await context.new_page()
            for url in left:
                await page.goto(url, wait_until="networkidle")
                assert "<h1>Item" in await page.content()

        await asyncio.gather(*(tab() for _ in range(tabs)))
        await browser.close()
    return time.perf_counter() - started


def render_row(scratch: Path) -> list[str]:
    shop = shutil.copytree(ROOT / "examples/shop", scratch / "shop")
    (shop / "api").mkdir()
    for number in range(PAGES):
        (shop / f"api/{number}.json").write_text(json.dumps({"name": f"Item {number}", "price": number}))

    def crawl(summary: str, *flags: str) -> float:
        started = time.perf_counter()
        common = [f"--url-list={scratch}/urls", f"--cache={scratch}/cache", f"-w={TABS}", "-rps=100000"]
        said = subprocess.check_output(
            [CRAWLCACHE, "--browser", "--browser-wait=networkidle", *common, *flags], text=True
        )
        assert summary in said and " 0 failures" in said, said
        return time.perf_counter() - started

    with serve(shop) as base:
        urls = [f"{base}?item={number}" for number in range(PAGES)]
        (scratch / "urls").write_text("\n".join(urls))
        cold, peer = crawl(f"Rendered {PAGES} pages"), asyncio.run(playwright_seconds(urls))
        checked = crawl("Rendered 0 pages", "--mode=refresh")
    return [f"{cold:.1f}", beside(cold, peer, 1), f"{checked:.2f} ({cold / checked:.0f}× faster)"]


def chained_row(scratch: Path) -> list[str]:
    site, cache = scratch / "chained", f"--cache={scratch}/chained-cache"
    site.mkdir()
    (site / "index.html").write_text(CHAINED)
    for number in range(CHAINED_PAGES):
        (site / f"{number}.id").write_text(f"item-{number}")
        (site / f"item-{number}.txt").write_text(f"Item {number}")
    with serve(site) as base:
        urls = [f"{base}?{number}" for number in range(CHAINED_PAGES)]
        started = time.perf_counter()
        subprocess.check_output([CRAWLCACHE, "crawl", *urls, "--browser", "-w=1", "-rps=100000", cache])
        own, peer = time.perf_counter() - started, asyncio.run(playwright_seconds(urls, tabs=1))
        for number, url in enumerate(urls):
            ran = subprocess.run(
                [CRAWLCACHE, "render", url, cache], capture_output=True, text=True, check=True
            )
            assert ": hit" in ran.stderr and f"<h1>Item {number}<" in ran.stdout, ran
    return [f"{own:.1f}", beside(own, peer, 1)]


def run() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        rows = [hit_row(site, Path(scratch, site.name)) for site in (POSTGRESQL, PYTHON)]
        columns = ["Site", "Pages", "Hit, ms", "Silkweb", "Disk, MB", "Silkweb"]
        print_table("Snapshots: CPU up to the HTML string, and size", columns, rows)
        title = f"{PAGES} pages built by JavaScript, {TABS} at once: seconds"
        print_table(title, ["Rendered", "Playwright", "Expired, unchanged"], [render_row(Path(scratch))])
        title = f"{CHAINED_PAGES} pages with chained requests and short timers, one tab: seconds"
        print_table(title, ["Rendered", "Playwright"], [chained_row(Path(scratch))])
