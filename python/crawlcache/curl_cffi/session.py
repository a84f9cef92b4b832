from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Any

from curl_cffi import requests
from curl_cffi.requests import exceptions

from .. import errors
from .._native import Fetch, Hit
from ..cache import take_options
from ..door import Door, control, take_control
from ..threads import in_thread
from .chain import Chain

if TYPE_CHECKING:
    from ..cache import Cache, CacheLike


class OfflineMiss(errors.OfflineMiss, exceptions.ConnectionError):
    """The cache is offline and has no reply."""


class _Cached:
    def __init__(self, cache: CacheLike = None, **options: Any) -> None:
        self._door = Door(cache, OfflineMiss, options=take_options(options))
        self.cache: Cache = self._door.cache
        super().__init__(**options)


class CachedSession(_Cached, requests.Session[requests.Response]):
    """Takes the options of `Cache` and of `Session`; its requests also take those of `crawlcache.control`."""

    def request(self, *args: Any, **kwargs: Any) -> Any:
        with control(**take_control(kwargs)):
            return super().request(*args, **kwargs)

    def _request_once(self, **arguments: Any) -> Any:  # type: ignore[override]
        chain = Chain(self, arguments)
        while True:
            step = self._door.lookup(chain.describe())
            if isinstance(step, Fetch):
                try:
                    session, hop = chain.prepare(step)
                    sent = requests.Session._request_once(session, **hop)
                except BaseException as error:
                    response = chain.failed(step, error)
                else:
                    response = chain.answered(step, sent)
                    if sent._stream and (response is not sent or chain.goes_on(sent)):
                        all(sent.iter_content()) if response is sent else sent.close()
            else:
                response = chain.replay(step)
            if not chain.follow(response):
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
            step = await self._door.lookup_async(chain.describe(), asyncio.sleep, in_thread)
            if isinstance(step, Hit):
                response = chain.replay(step)
            else:
                try:
                    session, hop = chain.prepare(step)
                    sent = await requests.AsyncSession._request_once(session, **hop)
                except BaseException as error:
                    response = chain.failed(step, error)
                else:
                    response = chain.answered(step, sent)
                    if sent._stream and (response is not sent or chain.goes_on(sent)):
                        await (sent.acontent() if response is sent else sent.aclose())
            if not chain.follow(response):
                return response
