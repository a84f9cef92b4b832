"""The cache for aiohttp: `ClientSession(middlewares=[middleware(cache)])`."""

from __future__ import annotations

import asyncio
from collections import deque
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import aiohttp
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from . import errors
from ._native import Fetch, Hit
from .adapter import Adapter, amend, open_for_client, set_cache_info
from .catch_up import Earlier, Reply, catch_up_async
from .threads import in_thread

if TYPE_CHECKING:
    from .cache import CacheLike

__all__ = ["OfflineMiss", "middleware"]

_LARGEST_FORM = 1 << 20
_VERSIONS = {"HTTP/1.0": aiohttp.HttpVersion10}


class OfflineMiss(errors.OfflineMiss, aiohttp.ClientConnectionError):
    """The cache is offline and has no reply."""


def middleware(cache: CacheLike = None, **options: Any) -> aiohttp.ClientMiddlewareType:
    """List it last, so that it sees the credentials that other middlewares add. It takes the options
    of `Cache`."""
    opened, own = open_for_client(cache, options)
    adapters: WeakKeyDictionary[Any, Adapter] = WeakKeyDictionary()

    async def through_cache(
        request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        jar = request.session.cookie_jar
        adapter = adapters.get(jar) or adapters.setdefault(jar, Adapter(opened, OfflineMiss, options=own))
        body = await _read_ahead(request.body) if request.body else b""
        control: Any = None
        if handler.__name__ != "_connect_and_send_request":
            control = {
                "_sender": [it for it in request.session._middlewares or () if it is not through_cache]
            }
        if request.proxy:
            control = {**(control or {}), "proxy": _proxy_of(request)}
        described = (request.method, str(request.url), request.headers.items(), body, control)
        step = await adapter.lookup_async(described, asyncio.sleep, in_thread)
        if isinstance(step, Hit):
            return _replay(step, request)
        try:
            return await _fetch(step, request, handler)
        except BaseException as error:
            stale = step.failed()
            if stale is None or not isinstance(error, aiohttp.ClientConnectionError | OSError):
                raise
            return _replay(stale, request)

    return through_cache


def _proxy_of(request: aiohttp.ClientRequest) -> tuple[str, list[tuple[str, str]]]:
    credentials = [("Proxy-Authorization", request.proxy_auth.encode())] if request.proxy_auth else []
    return str(request.proxy), [*credentials, *(request.proxy_headers or {}).items()]


async def _read_ahead(body: Any) -> bytes | None:
    is_small_form = isinstance(body, aiohttp.MultipartWriter) and (body.size or _LARGEST_FORM) < _LARGEST_FORM
    content: bytes | None = (
        await body.as_bytes() if is_small_form or isinstance(body, aiohttp.BytesPayload) else None
    )
    return content


def _like(request: aiohttp.ClientRequest, earlier: Earlier) -> aiohttp.ClientRequest:
    """A request of a catch-up, over the same kind of connection as the caller's."""
    return type(request)(
        earlier.method,
        URL(earlier.url, encoded=True),
        headers=earlier.headers,
        data=earlier.body or None,
        loop=request.loop,
        proxy=request.proxy,
        proxy_auth=request.proxy_auth,
        proxy_headers=request.proxy_headers,
        timer=request._timer,
        session=request.session,
        ssl=request.ssl,
        server_hostname=request.server_hostname,
    )


async def _fetch(
    fetch: Fetch, request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    async def send_earlier(earlier: Earlier) -> Reply:
        async with await handler(_like(request, earlier)) as response:
            return response.status, response.raw_headers, await response.read()

    if failure := await catch_up_async(fetch, send_earlier, asyncio.sleep):
        return _replay(failure, request)
    own_headers, own_url = request.headers, request.url
    if body := fetch.body:
        await request.update_body(body)
    if amendments := fetch.amendments:
        request.headers = own_headers.copy()
        amend(request.headers, amendments)
    if url := fetch.url:
        request.url = URL(url, encoded=True)
    try:
        response = await handler(request)
        sent = request.headers.items()
    finally:
        request.headers, request.url = own_headers, own_url
    version = "HTTP/{}.{}".format(*response.version or aiohttp.HttpVersion11)
    reason = (response.reason or "").encode(errors="surrogateescape")
    if (hit := fetch.answered(response.status, reason, version, response.raw_headers, sent)) is not None:
        response.release()
        return _replay(hit, request)
    if owed := fetch.owed_cookies:
        response._raw_cookie_headers = (*owed, *(response._raw_cookie_headers or ()))
    set_cache_info(response, fetch)
    if fetch.wants_body:
        _record(response.content, fetch)
        if "Location" in response.headers and fetch.wants_body and 300 <= response.status < 400:
            # The session drops a redirect without reading it.
            with suppress(Exception):
                await asyncio.wait_for(response.content.wait_eof(), 1)
    return response


class _Recording(deque[bytes]):
    """A reader's buffer, which copies what arrives to the cache."""

    fetch: Fetch

    def append(self, chunk: bytes) -> None:
        self.fetch.feed(bytes(chunk))
        super().append(chunk)


def _record(content: aiohttp.StreamReader, fetch: Fetch) -> None:
    if content is aiohttp.EMPTY_PAYLOAD:
        return fetch.finish()
    if content.exception() or content._cursor:
        return fetch.abandon()
    recording = _Recording()
    recording.fetch = fetch
    for chunk in content._buffer:
        recording.append(chunk)
    content._buffer = recording
    # The compressed size is known if, and only if, aiohttp decodes the body.
    content.on_eof(lambda: fetch.finish(None, content.total_compressed_bytes))


class _NoConnection:
    """Stands for the protocol that a reader throttles, and for the writer of a request."""

    output_size = 0
    _reading_paused = False

    def pause_reading(self, *args: Any, **kwargs: Any) -> None: ...

    resume_reading = pause_reading


_NO_CONNECTION: Any = _NoConnection()


def _text_headers(hit: Hit) -> CIMultiDictProxy[str]:
    lines = [
        (name.decode("latin-1"), value.decode("utf-8", "surrogateescape")) for name, value in hit.headers
    ]
    return CIMultiDictProxy(CIMultiDict(lines))


class _StoredResponse(aiohttp.ClientResponse):
    """Makes its headers when they are asked for."""

    _hit: Hit

    @cached_property
    def _raw_headers(self) -> tuple[tuple[bytes, bytes], ...]:  # type: ignore[override]
        return tuple(self._hit.headers)

    @cached_property
    def _headers(self) -> CIMultiDictProxy[str]:  # type: ignore[override]
        return _text_headers(self._hit)


def _replay(hit: Hit, request: aiohttp.ClientRequest) -> aiohttp.ClientResponse:
    is_plain = request.response_class is aiohttp.ClientResponse
    response: Any = (_StoredResponse if is_plain else request.response_class)(
        request.method,
        request.original_url,
        writer=None,
        continue100=None,
        timer=request._timer,
        request_info=request.request_info,
        traces=request._traces,
        loop=request.loop,
        session=request.session,
        stream_writer=_NO_CONNECTION,
    )
    response.version = _VERSIONS.get(hit.version, aiohttp.HttpVersion11)
    response.status, reason = hit.status, hit.reason
    response.reason = (
        reason if reason.isascii() else reason.encode("latin-1").decode(errors="surrogateescape")
    )
    if is_plain:
        response._hit = hit
    else:
        response._raw_headers, response._headers = tuple(hit.headers), _text_headers(hit)
    if hit.sets_cookies:
        response._raw_cookie_headers = tuple(response.headers.getall("Set-Cookie"))
    body = hit.body
    # The limit bounds a line, and the session may have raised it with `read_bufsize`.
    response.content = content = aiohttp.StreamReader(_NO_CONNECTION, len(body) + 1, loop=request.loop)
    content.feed_data(body)
    content.feed_eof()
    set_cache_info(response, hit)
    return response  # type: ignore[no-any-return]
