"""The real tools whose caches and archives are imported."""

import json
import os
import shutil
import sys
import time
from contextlib import suppress
from dbm import dumb

from archives import BAD, HERE, run
from scrapy import Request
from scrapy.utils.request import fingerprint

DBM = {"HTTPCACHE_STORAGE": "scrapy.extensions.httpcache.DbmCacheStorage"}
DUMB = DBM | {"HTTPCACHE_DBM_MODULE": "dbm.dumb"}
APIFY = {"HTTPCACHE_STORAGE": "apify.scrapy.extensions.ApifyCacheStorage"}


def write_dumb(path, responses):
    """A DBM cache with these pickles, by URL."""
    with dumb.open(str(path), "c") as database:
        for url, data in responses.items():
            key = fingerprint(Request(url)).hex()
            database[f"{key}_data"], database[f"{key}_time"] = data, str(time.time())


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
