"""The cache for curl_cffi: `CachedSession(cache, impersonate="chrome")` and `AsyncCachedSession`."""

from .session import AsyncCachedSession, CachedSession, OfflineMiss

__all__ = ["AsyncCachedSession", "CachedSession", "OfflineMiss"]
