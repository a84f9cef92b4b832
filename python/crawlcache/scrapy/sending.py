"""Makes a request ready for the site: catches up on its session, and puts live cookies and tokens in it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from scrapy.http import Request
from scrapy.http.request import NO_CALLBACK
from scrapy.utils.defer import maybe_deferred_to_future

from ..adapter import amend
from ..catch_up import Earlier, Reply, catch_up_async
from .waiting import sleep

if TYPE_CHECKING:
    from scrapy.crawler import Crawler

    from .._native import Fetch, Hit

# In the meta of a request that is part of a catch-up.
CATCH_UP = "crawlcache_catch_up"
_AS_IT_IS = (
    CATCH_UP,
    "dont_cache",
    "dont_merge_cookies",
    "dont_obey_robotstxt",
    "dont_redirect",
    "allow_offsite",
)
_OF_THE_CONNECTION = (
    "proxy",
    "_auth_proxy",
    "_scheme_proxy",
    "bindaddress",
    "download_timeout",
    "impersonate",
)


async def catch_up(crawler: Crawler, fetch: Fetch, request: Request) -> Hit | None:
    """If the site fails on one of the earlier requests, returns that reply."""

    async def send(earlier: Earlier) -> Reply:
        meta = {name: request.meta[name] for name in _OF_THE_CONNECTION if name in request.meta}
        meta |= dict.fromkeys((*_AS_IT_IS, "dont_retry"), True)
        headers: Any = {name: value.encode("latin-1") for name, value in earlier.headers.items()}
        if credentials := request.headers.get("Proxy-Authorization"):
            headers["Proxy-Authorization"] = credentials
        sent = Request(earlier.url, NO_CALLBACK, earlier.method, headers, earlier.body, meta=meta)
        engine: Any = crawler.engine
        is_old = not hasattr(engine, "download_async")
        response = await (
            maybe_deferred_to_future(engine.download(sent)) if is_old else engine.download_async(sent)
        )
        return response.status, response.headers, response.body

    return await catch_up_async(fetch, send, sleep)


class Amended:
    """A request as the site gets it, until `undo`."""

    def __init__(self, fetch: Fetch, request: Request) -> None:
        amendments = fetch.amendments
        self.fetch, self._url, self._body = fetch, request.url, request.body
        self._headers: list[Any] = [(name, request.headers.get(name)) for name, _ in amendments]
        amend(request.headers, amendments)
        request._url, request._body = fetch.url or request.url, fetch.body or request.body

    def undo(self, request: Request) -> None:
        """Retries and redirects copy the request, and must not inherit our validators."""
        amend(request.headers, self._headers)
        request._url, request._body = self._url, self._body
