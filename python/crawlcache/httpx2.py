"""The cache for httpx2: `CachedClient` and `AsyncCachedClient`, or a transport for a client of your own."""

import httpx2

from . import errors
from . import httpx_common as common

__all__ = ["AsyncCacheTransport", "AsyncCachedClient", "CacheTransport", "CachedClient", "OfflineMiss"]


class OfflineMiss(errors.OfflineMiss, httpx2.ConnectError):
    """The cache is offline and has no reply."""


class _SyncRecording(common.SyncRecording, httpx2.SyncByteStream): ...


class _AsyncRecording(common.AsyncRecording, httpx2.AsyncByteStream): ...


class _Cookies(common.QuickCookies, httpx2.Cookies): ...


class _Response(common.DecodedResponse, httpx2.Response): ...


class CacheTransport(common.SyncTransport, httpx2.BaseTransport):
    """`CacheTransport(cache, transport)` puts the cache in front of another transport."""

    _library = httpx2
    _offline_miss = OfflineMiss
    _decoded_response = _Response
    _recording = _SyncRecording
    _default_transport = httpx2.HTTPTransport


class AsyncCacheTransport(common.AsyncTransport, httpx2.AsyncBaseTransport):
    """`AsyncCacheTransport(cache, transport)` puts the cache in front of another transport."""

    _library = httpx2
    _offline_miss = OfflineMiss
    _decoded_response = _Response
    _recording = _AsyncRecording
    _default_transport = httpx2.AsyncHTTPTransport


class CachedClient(common.Client, httpx2.Client):
    """`CachedClient(cache, **options)` takes all the options of `httpx2.Client`."""

    _cache_transport = CacheTransport
    _quick_cookies = _Cookies


class AsyncCachedClient(common.Client, httpx2.AsyncClient):
    """`AsyncCachedClient(cache, **options)` takes all the options of `httpx2.AsyncClient`."""

    _cache_transport = AsyncCacheTransport
    _quick_cookies = _Cookies
