"""A small site with every kind of reply, and the real tools that record it."""

import gzip
import json
import os
import random
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from origin import Answer, redirect

import crawlcache

HERE = Path(__file__).parent
# What SiteOne Crawler 2.5.1 cached of this site; the two gzipped files are from a run with compression.
SITEONE = HERE / "siteone/127.0.0.1-36923"

LONG = "".join(f"<p>Línea {number} — {number**3}</p>\n" for number in range(900)).encode()
PAGES = {
    "/plain?b=2&a=1": Answer(b"<title>plain</title>", headers=[("X-Twice", "1"), ("X-Twice", "2")]),
    "/long": Answer(LONG),
    "/latin": Answer("<title>café</title>".encode("latin-1"), type="text/html; charset=iso-8859-1"),
    "/pixel.png": Answer(random.Random(1).randbytes(3000), type="image/png"),
    "/data.json": Answer(b'{"text": "a \\"quoted\\" } brace"}', type="application/json"),
    "/zipped": Answer(gzip.compress(LONG[:999] + b"zipped"), headers=[("Content-Encoding", "gzip")]),
    "/chunked": Answer([b"<title>in ", b"chunks</title>"]),
    "/moved": redirect("/long", 301),
    "/gone": Answer(b"<title>gone</title>", 404),
}
BAD = {
    "/banned": Answer(b"slow down", 429),
    "/challenge": Answer(b"<title>Just a moment...</title>", headers=[("cf-mitigated", "challenge")]),
    "/to-challenge": redirect("/challenge"),
    "/empty": Answer(b""),
}
PAGES["/"] = Answer("".join(f'<a href="{path}">link</a>' for path in [*PAGES, *BAD]).encode())
BODIES = {path.replace("b=2&a=1", "a=1&b=2"): page.body for path, page in PAGES.items()} | {
    "/zipped": LONG[:999] + b"zipped",
    "/chunked": b"<title>in chunks</title>",
}


def site(seen):
    return (PAGES | BAD).get(seen.target, Answer(b"no", 500))


def run(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=120, **options)


def command(*arguments, code=0):
    """Runs crawlcache, and returns its JSON, or its error."""
    done = run(sys.executable, "-m", "crawlcache", *arguments, "--output=json")
    assert done.returncode == code, done.stdout + done.stderr
    return json.loads(done.stdout) if done.stdout else done.stderr


def skipped(report):
    return {reason: found["count"] for reason, found in report["skipped"].items()}


def entries(cache):
    with crawlcache.Cache(cache) as opened:
        return list(opened)


def bodies(cache):
    return {"/" + entry.url.split("/", 3)[3]: entry.body for entry in entries(cache)}


def snapshot(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime) for path in folder.rglob("*") if path.is_file()}


def spider(folder, requests, settings, older=False):
    """Makes the requests in turn with real Scrapy, and returns the body that each ends at."""
    path = [str(HERE.parent.parent / "target/tools/scrapy-2.11")] * older + [os.environ.get("PYTHONPATH", "")]
    variables = {"PYTHONPATH": os.pathsep.join(path), "APIFY_LOCAL_STORAGE_DIR": str(folder / "storage")}
    settings = {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(folder / "httpcache")} | settings
    arguments = [HERE / "errand_spider.py", json.dumps(requests), json.dumps(settings)]
    done = run(sys.executable, *arguments, env=os.environ | variables, cwd=folder)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    if "CONVERT_TO" in settings:
        convert_dbm(folder, settings["CONVERT_TO"])
    return json.loads(done.stdout)


def convert_dbm(folder, flavour):
    """Has Debian's Python, which has every flavour, write a spider's `dbm.dumb` as another."""
    script = f"import dbm.dumb as a, dbm.{flavour} as b; old = a.open('my_shop.db')\nwith b.open('my_shop.db', 'n') as new:\n for key in old: new[key] = old[key]"
    run("/usr/bin/python3", "-c", script, cwd=folder / "httpcache", check=True)
    for ending in ["dat", "dir", "bak"]:
        (folder / f"httpcache/my_shop.db.{ending}").unlink()


def wget(folder, url, *flags):
    quiet = ["--no-config", "--no-proxy", "-q", "-e", "robots=off", "--tries=1", "--delete-after"]
    run("wget", *quiet, "--warc-file=site", *flags, url, cwd=folder)
    return next(folder.glob("site.warc*"))


def chromium(path, visit):
    """Records what `visit` does with a page as a HAR."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        context = browser.new_context(record_har_path=path, locale="en-US")
        visit(context.new_page())
        context.close()
        browser.close()
    return path


def visit_site(origin):
    from playwright.sync_api import Error

    def visit(page):
        replies = []
        page.on("response", lambda reply: replies.append(reply))
        fetch = "url => fetch(url).then(reply => reply.arrayBuffer())"
        for path in ["/", "/plain?b=2&a=1", "/latin", "/moved", "/zipped", "/chunked", "/gone", *BAD]:
            page.goto(origin(path), wait_until="load")
            if path == "/":
                [page.evaluate(fetch, origin(each)) for each in ["/pixel.png", "/data.json"]]
            # Chromium forgets a body when it leaves the page, and Playwright asks for it late.
            while replies:
                with suppress(Error):
                    replies.pop().body()

    return visit
