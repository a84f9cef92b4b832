"""Silkweb's backends as locations."""

from __future__ import annotations

import os
from typing import Any
from weakref import WeakValueDictionary

from .. import _native
from ..cache import Cache
from ..errors import SettingError

_SMALLEST_MAX_SIZE = 250_000
# Silkweb makes new cache objects for every call.
_SHARED: WeakValueDictionary[tuple[Any, ...], Cache] = WeakValueDictionary()


def open_backend(
    backend: str,
    path: str | None,
    redis_url: str | None,
    ttl: float | None = None,
    max_size: int | None = None,
) -> Cache:
    """A file name that ends in `.sqlite` stands for its folder, and no path for the default location."""
    options: dict[str, Any] = {"ttl": ttl, "max_size": max_size and max(max_size, _SMALLEST_MAX_SIZE)}
    if backend == "memory":
        return Cache("memory:", **options)
    if backend == "redis":
        location: str | None = redis_url or os.environ.get("SILKWEB_REDIS_URL") or "redis://localhost:6379/0"
    elif backend == "sqlite":
        location = os.path.expanduser(path) if path else None
        if location and "://" not in location and location.endswith((".sqlite", ".sqlite3", ".db")):
            location = os.path.dirname(os.path.abspath(location))
    else:
        raise SettingError(f"backend: use sqlite, redis or memory, not {backend!r}")
    name = (location or os.environ.get("CRAWLCACHE_DIR"), os.getcwd(), ttl, max_size)
    if (cache := _SHARED.get(name)) is None:
        cache = _SHARED[name] = Cache(location, **options)
    return cache


def pages_of(cache: Cache) -> _native.Pages:
    return _native.Pages(_native.Adapter(cache._native, {}))
