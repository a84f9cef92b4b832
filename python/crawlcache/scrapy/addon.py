"""The whole engine, as a downloader middleware in the place of Scrapy's own."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from scrapy import signals
from scrapy.downloadermiddlewares.httpcache import HttpCacheMiddleware
from scrapy.exceptions import IgnoreRequest
from scrapy.settings import default_settings
from scrapy.utils.misc import load_object
from twisted.internet import error as network_errors

from .. import errors
from .._native import Fetch, Hit
from . import responses
from .adapters import Adapters
from .sending import CATCH_UP, Amended, catch_up
from .settings import open_cache, options, scrapys_options
from .waiting import in_thread, sleep

if TYPE_CHECKING:
    from scrapy.crawler import Crawler
    from scrapy.http import Request, Response
    from scrapy.settings import Settings
    from typing_extensions import Self

_LOGGER = logging.getLogger("crawlcache")
_FAILURES = (*HttpCacheMiddleware.DOWNLOAD_EXCEPTIONS, network_errors.DNSLookupError)
# These need no network, so they work offline.
_LOCAL = ("file:", "data:")
_PLAYWRIGHT_HANDLER = "scrapy_playwright.handler.ScrapyPlaywrightDownloadHandler"
_OUR_HANDLER = "crawlcache.scrapy.playwright.DownloadHandler"


class OfflineMiss(errors.OfflineMiss, IgnoreRequest):
    """The cache is offline and has no reply."""


class Addon:
    """`ADDONS = {"crawlcache.scrapy.Addon": 100}`"""

    def update_settings(self, settings: Settings) -> None:
        middlewares = settings["DOWNLOADER_MIDDLEWARES"]
        if not any(load_object(name) is CacheMiddleware for name in middlewares if "crawlcache" in str(name)):
            middlewares["crawlcache.scrapy.CacheMiddleware"] = 900
        handlers = settings["DOWNLOAD_HANDLERS"]
        for scheme in [scheme for scheme, name in handlers.items() if _PLAYWRIGHT_HANDLER in str(name)]:
            handlers.set(scheme, _OUR_HANDLER, handlers.getpriority(scheme))
        if "://" in str(location := settings["HTTPCACHE_DIR"]):
            # Scrapy is about to log its own settings, and this one may hold a password.
            if settings.get("CRAWLCACHE_DIR") is None:
                settings.set("CRAWLCACHE_DIR", location, "addon")
            settings.set(
                "HTTPCACHE_DIR", default_settings.HTTPCACHE_DIR, settings.getpriority("HTTPCACHE_DIR") or 0
            )
        # Two caches would store every page twice, and Scrapy's would answer first.
        settings.set("HTTPCACHE_ENABLED", False, settings.getpriority("HTTPCACHE_ENABLED") or 0)


class CacheMiddleware:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._stats: Any = crawler.stats
        self.cache = open_cache(
            crawler.settings, None, scrapys_options(crawler.settings) | options(crawler.settings)
        )
        self._adapters = Adapters(self.cache, crawler, OfflineMiss)
        self._fetches: WeakKeyDictionary[Request, Amended] = WeakKeyDictionary()
        self._handler_caches_pages = _OUR_HANDLER in crawler.settings.getdict("DOWNLOAD_HANDLERS").values()
        crawler.signals.connect(self._close, signals.spider_closed)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def process_request(self, request: Request, spider: Any = None) -> Response | None:
        is_rendered = self._handler_caches_pages and request.meta.get("playwright")
        if request.url.startswith(_LOCAL) or is_rendered or CATCH_UP in request.meta:
            return None
        step = await self._look_up(request, {})
        if isinstance(step, Hit):
            if (response := self._replay(step, request)) is not None:
                return response
            step = await self._look_up(request, {"retry": True})
            assert isinstance(step, Fetch), "a retry is never a hit"
        self._adapters.remember(request, step)
        try:
            if failure := await catch_up(self._crawler, step, request):
                step.abandon()
                return responses.replay(failure, request)
        except BaseException as error:
            if (stale := self._failed(step, request, error)) is None:
                raise
            return stale
        self._fetches[request] = Amended(step, request)
        return None

    def process_response(self, request: Request, response: Response, spider: Any = None) -> Response:
        if not self._fetches or (sent := self._fetches.pop(request, None)) is None:
            return response
        fetch = sent.fetch
        if (hit := responses.answered(fetch, request, response)) is None:
            responses.store(fetch, request, response)
        sent.undo(request)
        if hit is not None and (stored := self._replay(hit, request)) is not None:
            return stored
        self._stats.inc_value(f"crawlcache/{fetch.info[0]}")
        responses.add_owed_cookies(fetch, response)
        return response

    def process_exception(
        self, request: Request, exception: Exception, spider: Any = None
    ) -> Response | None:
        if (sent := self._fetches.pop(request, None)) is None:
            return None
        sent.undo(request)
        return self._failed(sent.fetch, request, exception)

    def _failed(self, fetch: Fetch, request: Request, exception: BaseException) -> Response | None:
        if not isinstance(exception, _FAILURES) and type(exception).__name__ != "CannotResolveHostError":
            fetch.abandon()
            return None
        stale = fetch.failed()
        return stale and self._replay(stale, request)

    async def _look_up(self, request: Request, control: dict[str, Any]) -> Hit | Fetch:
        adapter, described = self._adapters.open(request, control)
        try:
            return await adapter.lookup_async(described, sleep, in_thread)
        except OfflineMiss as miss:
            # Scrapy passes over an IgnoreRequest in silence.
            _LOGGER.warning("%s", miss)
            self._stats.inc_value("crawlcache/offline_miss")
            raise

    def _replay(self, hit: Hit, request: Request) -> Response | None:
        if (response := responses.replay(hit, request)) is not None:
            response.flags.append("cached")
            self._stats.inc_value(f"crawlcache/{self._adapters.remember(request, hit)}")
        return response

    async def _close(self) -> None:
        self._fetches.clear()
        await in_thread(self.cache.close)
        for name, count in self.cache.counts().items():
            self._stats.set_value(f"crawlcache/{name}", count)
