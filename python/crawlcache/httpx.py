"""The cache for httpx: `CachedClient` and `AsyncCachedClient`, or a transport for a client of your own."""

import httpx

from . import errors
from . import httpx_common as common

__all__ = ["AsyncCacheTransport", "AsyncCachedClient", "CacheTransport", "CachedClient", "OfflineMiss"]


class OfflineMiss(errors.OfflineMiss, httpx.ConnectError):
    """The cache is offline and has no reply."""


class _Response(common.DecodedResponse, httpx.Response): ...


class _Names:
    _library, _offline_miss, _decoded_response = httpx, OfflineMiss, _Response


class CacheTransport(_Names, common.SyncTransport, httpx.BaseTransport):
    """`CacheTransport(cache, transport, **options)` puts the cache in front of another transport."""


class AsyncCacheTransport(_Names, common.AsyncTransport, httpx.AsyncBaseTransport):
    """`AsyncCacheTransport(cache, transport, **options)` puts the cache in front of another transport."""


class CachedClient(common.Client, httpx.Client):
    """`CachedClient(cache, **options)` takes the options of `Cache` and of `httpx.Client`."""

    _cache_transport = CacheTransport


class AsyncCachedClient(common.Client, httpx.AsyncClient):
    """`AsyncCachedClient(cache, **options)` takes the options of `Cache` and of `httpx.AsyncClient`."""

    _cache_transport = AsyncCacheTransport
