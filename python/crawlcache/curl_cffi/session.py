from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Any

from curl_cffi import requests
from curl_cffi.requests import exceptions

from .. import errors
from .._native import Fetch, Hit
from ..adapter import Adapter, control, take_control
from ..cache import take_options
from ..catch_up import Earlier, Reply, catch_up, catch_up_async
from ..threads import in_thread
from .chain import Chain

if TYPE_CHECKING:
    from ..cache import Cache, CacheLike


class OfflineMiss(errors.OfflineMiss, exceptions.ConnectionError):
    """The cache is offline and has no reply."""


class _Cached:
    def __init__(self, cache: CacheLike = None, **options: Any) -> None:
        self._adapter = Adapter(cache, OfflineMiss, options=take_options(options))
        self.cache: Cache = self._adapter.cache
        super().__init__(**options)


class CachedSession(_Cached, requests.Session[requests.Response]):
    """Takes the options of `Cache` and of `Session`; its requests also take those of `crawlcache.control`."""

    def request(self, *args: Any, **kwargs: Any) -> Any:
        with control(**take_control(kwargs)):
            return super().request(*args, **kwargs)

    def _request_once(self, **arguments: Any) -> Any:  # type: ignore[override]
        chain = Chain(self, arguments)
        while True:
            step = self._adapter.lookup(chain.describe())
            response = chain.replay(step) if isinstance(step, Hit) else self._fetch(chain, step)
            if not chain.follow(response):
                return response

    def _fetch(self, chain: Chain, fetch: Fetch) -> Any:
        def send_earlier(earlier: Earlier) -> Reply:
            session, hop = chain.prepare_earlier(earlier)
            response = requests.Session._request_once(session, **hop)
            return response.status_code, response.headers.raw, response.content

        try:
            if failure := catch_up(fetch, send_earlier):
                return chain.replay(failure)
            session, hop = chain.prepare(fetch)
            sent = requests.Session._request_once(session, **hop)
        except BaseException as error:
            return chain.failed(fetch, error)
        response = chain.answered(fetch, sent)
        if sent._stream and (response is not sent or chain.goes_on(sent)):
            all(sent.iter_content()) if response is sent else sent.close()
        return response

    def close(self) -> None:
        super().close()
        self.cache.flush()


class AsyncCachedSession(_Cached, requests.AsyncSession[requests.Response]):
    """`CachedSession` for asyncio."""

    async def request(self, *args: Any, **kwargs: Any) -> Any:
        with control(**take_control(kwargs)):
            return await super().request(*args, **kwargs)

    async def _request_once(self, **arguments: Any) -> Any:  # type: ignore[override]
        self.acurl  # noqa: B018 (it is made on first use, and each hop's copy of the session must share it)
        chain = Chain(self, arguments)
        while True:
            step = await self._adapter.lookup_async(chain.describe(), asyncio.sleep, in_thread)
            response = chain.replay(step) if isinstance(step, Hit) else await self._fetch(chain, step)
            if not chain.follow(response):
                return response

    async def _fetch(self, chain: Chain, fetch: Fetch) -> Any:
        async def send_earlier(earlier: Earlier) -> Reply:
            session, hop = chain.prepare_earlier(earlier)
            response = await requests.AsyncSession._request_once(session, **hop)
            return response.status_code, response.headers.raw, response.content

        try:
            if failure := await catch_up_async(fetch, send_earlier, asyncio.sleep):
                return chain.replay(failure)
            session, hop = chain.prepare(fetch)
            sent = await requests.AsyncSession._request_once(session, **hop)
        except BaseException as error:
            return chain.failed(fetch, error)
        response = chain.answered(fetch, sent)
        if sent._stream and (response is not sent or chain.goes_on(sent)):
            await (sent.acontent() if response is sent else sent.aclose())
        return response
