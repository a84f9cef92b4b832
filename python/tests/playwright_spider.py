"""A scrapy-playwright spider, as a program. Arguments: the site, the cache, and launch options as JSON."""

import json
import sys

import scrapy
from scrapy.crawler import CrawlerProcess
from scrapy_playwright.page import PageMethod

site, cache, launch = sys.argv[1:]
found = {}
COOKIE = {"name": "user", "value": "ann", "url": site}
KINDS = {
    "plain": {},
    "ann": {
        "playwright_context": "ann",
        "playwright_context_kwargs": {"storage_state": {"cookies": [COOKIE]}},
    },
    "live": {"playwright_context": "live", "playwright_include_page": True},
}


class Spider(scrapy.Spider):
    name = "rendered"

    async def start(self):
        for kind, meta in KINDS.items():
            waits = {"playwright": True, "playwright_page_methods": [PageMethod("wait_for_selector", "h1")]}
            yield scrapy.Request(f"{site}old", meta=waits | meta, cb_kwargs={"kind": kind}, dont_filter=True)

    async def parse(self, response, kind):
        assert response.url == f"{site}shop/"
        page = response.meta.get("playwright_page")
        heading = await page.inner_text("h1") if kind == "live" else response.css("h1::text").get()
        found[kind] = [heading, "cached" in response.flags]


process = CrawlerProcess(
    {
        "ADDONS": {"crawlcache.scrapy.Addon": 100},
        "CRAWLCACHE_DIR": cache,
        "DOWNLOAD_HANDLERS": {"http": "scrapy_playwright.handler.ScrapyPlaywrightDownloadHandler"},
        "PLAYWRIGHT_LAUNCH_OPTIONS": json.loads(launch),
        "LOG_LEVEL": "WARNING",
        "TELNETCONSOLE_ENABLED": False,
        "REMOTE_CONTROL_ENABLED": False,
    }
)
process.crawl(Spider)
process.start()
print(json.dumps(found))
