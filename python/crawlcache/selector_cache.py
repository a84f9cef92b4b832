"""Silkweb's `SelectorCache`, and a way to apply its sets."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from . import _native
from .cache import CacheLike, as_cache
from .errors import SettingError


class SelectorCache:
    """Sets by domain and an opaque key. `path` is a cache or a location; a file name that ends in
    `.sqlite` stands for its folder."""

    def __init__(self, path: CacheLike = None, ttl_seconds: float | None = None) -> None:
        if not isinstance(ttl_seconds, int | float | None):
            raise SettingError(f"ttl_seconds: it must be a number, not {ttl_seconds!r}")
        named = os.path.expanduser(path) if isinstance(path, str | os.PathLike) else None
        is_file = named is not None and "://" not in named and named.endswith((".sqlite", ".sqlite3", ".db"))
        self._cache = as_cache(Path(named).parent if named and is_file else named or path)
        self._native = _native.SelectorSets(self._cache._native)
        self.path = named if is_file else self._cache.location
        self.ttl_seconds = ttl_seconds

    def get(self, domain: str, skeleton_hash: str) -> dict[str, list[str]] | None:
        return self._native.get_keyed(domain, skeleton_hash, self.ttl_seconds)

    def set(self, domain: str, skeleton_hash: str, selector_set: Mapping[str, Any]) -> None:
        """Adds or replaces a set, less any field that is not a list of strings."""
        fields = {
            str(name): fallbacks
            for name, fallbacks in selector_set.items()
            if isinstance(fallbacks, list | tuple) and all(isinstance(each, str) for each in fallbacks)
        }
        self._native.set_keyed(domain, skeleton_hash, fields)

    def invalidate(self, domain: str, skeleton_hash: str) -> None:
        self._native.remove_keyed(domain, skeleton_hash)

    def clear(self, domain: str | None = None) -> None:
        self._native.clear_keyed(domain)

    def stats(self) -> dict[str, Any]:
        domains = self._native.keyed_domains()
        return {"entries": len(domains), "domains": len({*domains}), "path": self.path}


def apply_selectors(
    html: str | bytes, selector_set: Mapping[str, list[str]], url: str = "file:///"
) -> list[dict[str, str | None]]:
    """The rows that a set in Silkweb's form finds. Row i has the i-th text of each field."""
    rows: list[dict[str, str | None]] = json.loads(_native.read_columns(html, [*selector_set.items()], url))
    return rows
