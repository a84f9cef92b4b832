"""A storage for Scrapy's own cache middleware, which judges freshness and revalidates."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import scrapy
from scrapy import signals
from scrapy.extensions import httpcache
from scrapy.utils.misc import load_object

from .._native import Fetch, Hit
from ..errors import Error, SettingError
from . import responses
from .adapters import Adapters
from .sending import CATCH_UP, Amended, catch_up
from .settings import open_cache, options

if TYPE_CHECKING:
    from scrapy.http import Request, Response
    from scrapy.settings import BaseSettings

    from ..cache import Cache

# Before that, an exception from the storage fails the request.
_ERRORS_ARE_MISSES = scrapy.version_info >= (2, 18)
_SCOPES = ("spider", "domain", "none")
_SCRAPYS_TO_DECIDE = {
    "mode": "HTTPCACHE_IGNORE_MISSING or HTTPCACHE_POLICY",
    "ttl": "HTTPCACHE_EXPIRATION_SECS",
}


class CacheStorage:
    def __init__(self, settings: BaseSettings) -> None:
        self.expiration_secs = settings.getint("HTTPCACHE_EXPIRATION_SECS")
        self._settings = settings
        self._scope = settings.get("HTTPCACHE_SCOPE", "spider")
        if self._scope not in _SCOPES:
            raise ValueError(f"Unsupported HTTPCACHE_SCOPE {self._scope!r}: use one of {', '.join(_SCOPES)}")
        self._fetches: WeakKeyDictionary[Request, Fetch] = WeakKeyDictionary()
        # An error here ends the crawl; Scrapy would only log one from `open_spider`.
        self.cache = self._open_cache()

    def open_spider(self, spider: scrapy.Spider) -> None:
        self._adapters = Adapters(self.cache, spider.crawler)
        self._subpartition = f"spider {spider.name}" if self._scope == "spider" else None
        self._crawler = spider.crawler
        # A storage cannot wait for a download, so the catch-up comes after the last middleware.
        if engine := vars(spider.crawler).get("_engine") or vars(spider.crawler).get("engine"):
            engine.downloader.middleware.methods["process_request"].append(self._sending)
        spider.crawler.signals.connect(self._downloaded, signals.response_downloaded)

    def close_spider(self, spider: scrapy.Spider) -> None:
        self._fetches.clear()
        self.cache.close()

    def retrieve_response(self, spider: scrapy.Spider, request: Request) -> Response | None:
        return self._retrieve(request, httpcache.time())  # type: ignore[attr-defined]

    def store_response(self, spider: scrapy.Spider, request: Request, response: Response) -> None:
        fetch = self._fetches.pop(request, None)
        # Scrapy also stores what it never looked up, and a stored reply that a 304 has confirmed.
        if fetch is None or "cached" in response.flags:
            fetch = self._begin(request)
        if owed := [line.encode("latin-1") for line in fetch.owed_cookies]:
            response = response.replace(headers=response.headers.copy())
            own = [line for line in response.headers.getlist("Set-Cookie") if line not in owed]
            response.headers["Set-Cookie"] = own
        responses.answered(fetch, request, response)
        responses.store(fetch, request, response)

    def _open_cache(self) -> Cache:
        is_dummy = issubclass(load_object(self._settings["HTTPCACHE_POLICY"]), httpcache.DummyPolicy)
        chosen = options(self._settings)
        for name, instead in _SCRAPYS_TO_DECIDE.items():
            if chosen.get(name) is not None and (name, chosen[name]) != ("mode", "replay"):
                raise SettingError(
                    f"CRAWLCACHE_{name.upper()}: only the add-on obeys it; a storage takes {instead}"
                )
        chosen |= {
            "mode": "replay",
            "ttl": max(self.expiration_secs, 0),
            "_keeps_errors": not is_dummy,
            "_replays_logins": self._settings.getbool("HTTPCACHE_IGNORE_MISSING"),
        }
        return open_cache(self._settings, self._settings["HTTPCACHE_DIR"], chosen)

    def _retrieve(self, request: Request, now: float) -> Response | None:
        step = self._poll(request, {"_now": now})
        if isinstance(step, Hit):
            return responses.replay(step, request)
        self._fetches[request] = step
        if _ERRORS_ARE_MISSES and step.info[1] == "unreadable" and not self.cache._native.is_remote:
            raise Error("the stored copy is damaged")
        return None

    def _poll(self, request: Request, control: dict[str, Any]) -> Hit | Fetch:
        control["_subpartition"] = self._subpartition
        adapter, described = self._adapters.open(request, control)
        step = adapter.lookup(described)
        self._adapters.remember(request, step)
        return step

    def _begin(self, request: Request) -> Fetch:
        step = self._poll(request, {"retry": True})
        assert isinstance(step, Fetch), "a retry is never a hit"
        return step

    async def _sending(self, request: Request, spider: Any = None) -> Response | None:
        """Every download is watched, or a login marked `dont_cache` would go unseen."""
        if CATCH_UP in request.meta:
            return None
        fetch = self._fetches.pop(request, None) or self._begin(request)
        try:
            failure = await catch_up(self._crawler, fetch, request)
        except BaseException:
            fetch.abandon()
            raise
        if failure:
            fetch.abandon()
            request.meta["_dont_cache"] = True
            return responses.replay(failure, request)
        self._fetches[request] = Amended(fetch, request).fetch
        return None

    def _downloaded(self, response: Response, request: Request) -> None:
        if (fetch := self._fetches.get(request)) is not None:
            fetch.report(response.status, response.headers, response.body)
            responses.add_owed_cookies(fetch, response)
