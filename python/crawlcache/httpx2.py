"""The cache for httpx2: `CachedClient` and `AsyncCachedClient`, or a transport for a client of your own."""

import httpx2

from . import errors
from . import httpx_common as common

__all__ = ["AsyncCacheTransport", "AsyncCachedClient", "CacheTransport", "CachedClient", "OfflineMiss"]


class OfflineMiss(errors.OfflineMiss, httpx2.ConnectError):
    """The cache is offline and has no reply."""


class _Response(common.DecodedResponse, httpx2.Response): ...


class _Names:
    _library, _offline_miss, _decoded_response = httpx2, OfflineMiss, _Response


class CacheTransport(_Names, common.SyncTransport, httpx2.BaseTransport):
    """`CacheTransport(cache, transport, **options)` puts the cache in front of another transport."""


class AsyncCacheTransport(_Names, common.AsyncTransport, httpx2.AsyncBaseTransport):
    """`AsyncCacheTransport(cache, transport, **options)` puts the cache in front of another transport."""


class CachedClient(common.Client, httpx2.Client):
    """`CachedClient(cache, **options)` takes the options of `Cache` and of `httpx2.Client`."""

    _cache_transport = CacheTransport


class AsyncCachedClient(common.Client, httpx2.AsyncClient):
    """`AsyncCachedClient(cache, **options)` takes the options of `Cache` and of `httpx2.AsyncClient`."""

    _cache_transport = AsyncCacheTransport
