"""The cache for requests: `CachedSession(cache)`, or `CacheAdapter` on a session of your own."""

from .adapter import CacheAdapter, OfflineMiss
from .replay import CachedResponse
from .session import CachedSession

__all__ = ["CacheAdapter", "CachedResponse", "CachedSession", "OfflineMiss"]
