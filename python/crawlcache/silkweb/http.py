"""Silkweb's `HttpCache`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from .backends import open_backend, pages_of

if TYPE_CHECKING:
    import httpx

    from ..cache import Cache


@dataclass
class HttpCache:
    """Replies are fresh for `ttl_s` seconds (`None` is for ever), and then revalidated."""

    enabled: bool = True
    backend: str = "sqlite"
    ttl_s: float | None = None
    max_size_bytes: int | None = None
    redis_url: str | None = None
    sqlite_path: str | None = None

    @cached_property
    def cache(self) -> Cache:
        return open_backend(self.backend, self.sqlite_path, self.redis_url, self.ttl_s, self.max_size_bytes)

    def wrap_transport(self, next_transport: httpx.AsyncBaseTransport) -> httpx.AsyncBaseTransport:
        from ..httpx import AsyncCacheTransport

        return AsyncCacheTransport(self.cache, next_transport) if self.enabled else next_transport

    def _enforce_max_size(self) -> None:
        """Silkweb calls this after each page. A folder evicts as it writes."""
        if self.enabled and self.max_size_bytes and self.backend == "sqlite":
            self.cache.flush()

    def clear(self, domain: str | None = None) -> None:
        if self.enabled:
            pages_of(self.cache).clear("http", domain)

    def stats(self) -> dict[str, Any]:
        if not self.enabled:
            return {"backend": "disabled", "ttl_s": self.ttl_s}
        stats = {"backend": self.backend, "ttl_s": self.ttl_s}
        if self.backend != "sqlite":
            return stats
        path, size = self.sqlite_path or self.cache.location, self.cache.stats()["stored_size"]
        return stats | {"path": path, "size_bytes": size, "max_size_bytes": self.max_size_bytes}
