"""The cache for httpx: `CachedClient` and `AsyncCachedClient`, or a transport for a client of your own."""

import httpx

from . import errors
from . import httpx_common as common

__all__ = ["AsyncCacheTransport", "AsyncCachedClient", "CacheTransport", "CachedClient", "OfflineMiss"]


class OfflineMiss(errors.OfflineMiss, httpx.ConnectError):
    """The cache is offline and has no reply."""


class _SyncRecording(common.SyncRecording, httpx.SyncByteStream): ...


class _AsyncRecording(common.AsyncRecording, httpx.AsyncByteStream): ...


class _Cookies(common.QuickCookies, httpx.Cookies): ...


class _Response(common.DecodedResponse, httpx.Response): ...


class CacheTransport(common.SyncTransport, httpx.BaseTransport):
    """`CacheTransport(cache, transport)` puts the cache in front of another transport."""

    _library = httpx
    _offline_miss = OfflineMiss
    _decoded_response = _Response
    _recording = _SyncRecording
    _default_transport = httpx.HTTPTransport


class AsyncCacheTransport(common.AsyncTransport, httpx.AsyncBaseTransport):
    """`AsyncCacheTransport(cache, transport)` puts the cache in front of another transport."""

    _library = httpx
    _offline_miss = OfflineMiss
    _decoded_response = _Response
    _recording = _AsyncRecording
    _default_transport = httpx.AsyncHTTPTransport


class CachedClient(common.Client, httpx.Client):
    """`CachedClient(cache, **options)` takes all the options of `httpx.Client`."""

    _cache_transport = CacheTransport
    _quick_cookies = _Cookies


class AsyncCachedClient(common.Client, httpx.AsyncClient):
    """`AsyncCachedClient(cache, **options)` takes all the options of `httpx.AsyncClient`."""

    _cache_transport = AsyncCacheTransport
    _quick_cookies = _Cookies
