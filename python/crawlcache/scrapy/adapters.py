"""Scrapy's requests as the engine takes them, with an adapter for each cookie jar."""

from __future__ import annotations

from functools import cached_property
from itertools import dropwhile
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from scrapy.downloadermiddlewares.httpcache import HttpCacheMiddleware
from scrapy.settings import default_settings
from scrapy.utils.request import RequestFingerprinter

from .. import errors
from ..adapter import Adapter, CacheInfo

if TYPE_CHECKING:
    from scrapy.crawler import Crawler
    from scrapy.http import Request, Response

    from .. import _native
    from .._native import Fetch, Hit
    from ..cache import Cache

# Not in `meta`, which is copied to other requests and written to disk queues.
_SOURCES: WeakKeyDictionary[Request, tuple[Cache, _native._Info]] = WeakKeyDictionary()
# These change a rendered page, or whose it is, and no request shows them.
_UNSEEN_IN_BROWSER = (
    "playwright_context_kwargs",
    "playwright_page",
    "playwright_page_goto_kwargs",
    "playwright_page_init_callback",
    "playwright_page_methods",
)


class Adapters:
    def __init__(
        self, cache: Cache, crawler: Crawler, offline_miss: type[Exception] = errors.OfflineMiss
    ) -> None:
        self.cache, self._crawler = cache, crawler
        self._offline_miss = offline_miss
        self._by_jar: dict[Any, Adapter] = {}
        fingerprinter = crawler.request_fingerprinter
        self._fingerprinter = None if type(fingerprinter) is RequestFingerprinter else fingerprinter

    def open(self, request: Request, control: dict[str, Any]) -> tuple[Adapter, _native._Request]:
        """The adapter for a request, and the request as that takes it."""
        if meta := request.meta:
            self._add_control(meta, control)
        if self._fingerprinter is not None:
            control["_fingerprint"] = self._fingerprinter.fingerprint(request)
        if self._later_middlewares:
            control["_sender"] = self._later_middlewares
        jar = meta.get("cookiejar")
        if (adapter := self._by_jar.get(jar)) is None:
            adapter = self._by_jar[jar] = Adapter(
                self.cache, self._offline_miss, default_settings.DEFAULT_REQUEST_HEADERS
            )
        return adapter, (request.method, request.url, request.headers, request.body, control or None)

    def remember(self, request: Request, source: Hit | Fetch) -> str:
        """Notes where the response comes from, and returns the outcome."""
        info = source.info
        _SOURCES[request] = self.cache, info
        return info[0]

    def _add_control(self, meta: dict[str, Any], control: dict[str, Any]) -> None:
        is_retry = control.get("retry")
        control.update(meta.get("crawlcache") or ())
        if (meta.get("crawlcache") or {}).get("partition"):
            # A request's own partition takes the place of the spider's name too.
            control["_subpartition"] = None
        if proxy := meta.get("proxy"):
            control["proxy"] = proxy
        if is_retry or meta.get("retry_times"):
            control["retry"] = True
        if meta.get("dont_cache") or meta.get("body_file") or meta.get("playwright_include_page"):
            control["bypass"] = True
        # What a browser or another handler makes of a URL is not the site's own reply.
        if handler := "playwright" if meta.get("playwright") else meta.get("download_handler"):
            context = meta.get("playwright_context", "default")
            names = [control.get("_subpartition"), handler, context != "default" and context]
            control["_subpartition"] = ", ".join(filter(None, names))
            control["bypass"] = bool(control.get("bypass") or any(map(meta.get, _UNSEEN_IN_BROWSER)))

    @cached_property
    def _later_middlewares(self) -> list[Any]:
        """Those that see a request after the cache has."""

        def is_not_cache(each: Any) -> bool:
            adapters = getattr(
                each.storage if isinstance(each, HttpCacheMiddleware) else each, "_adapters", None
            )
            return adapters is not self

        engine = vars(self._crawler).get("_engine") or vars(self._crawler).get("engine")
        middlewares = engine.downloader.middleware.middlewares if engine else ()
        return [each for each in dropwhile(is_not_cache, middlewares) if hasattr(each, "process_request")][1:]


def remember(request: Request, cache: Cache, info: _native._Info) -> None:
    _SOURCES[request] = cache, info


def cache_info(response: Response) -> CacheInfo | None:
    """Where a response came from, if it came through the cache."""
    source = _SOURCES.get(response.request) if response.request else None
    return CacheInfo(*source[1]) if source else None


def reject(response: Response) -> bool:
    """Drops a bad page and the redirects that led to it. Returns whether it was stored."""
    source = _SOURCES.get(response.request) if response.request else None
    return source is not None and source[0].reject(CacheInfo(*source[1]))
