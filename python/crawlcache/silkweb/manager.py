"""Silkweb's `CacheManager`."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

from ..errors import SettingError
from ..selector_cache import SelectorCache
from .backends import open_backend
from .http import HttpCache
from .pages import RenderedPageCache

_DEFAULTS = SimpleNamespace(
    cache_backend="sqlite",
    cache_path=None,
    redis_url=None,
    http_cache_ttl=3600,
    page_cache_ttl=1800,
    selector_cache_ttl=None,
)


@dataclass
class CacheManager:
    http: HttpCache
    page: RenderedPageCache
    selectors: SelectorCache

    @classmethod
    def from_config(cls, location: str | None = None) -> CacheManager:
        """The three layers as Silkweb is configured, or by its defaults if it is not installed. `location`
        takes the place of its backend and path."""
        config = import_module("silkweb.config").get_config() if find_spec("silkweb") else _DEFAULTS
        backend = "sqlite" if location else str(config.cache_backend or "sqlite").lower()
        if backend not in ("sqlite", "redis", "memory"):
            error = import_module("silkweb.exceptions").SilkwebConfigError
            message = f"cache_backend={backend!r} is not supported; use 'sqlite', 'redis' or 'memory'"
            raise error(message=message, key="cache_backend", value=backend)
        path, redis_url = location or config.cache_path, config.redis_url
        return cls(
            HttpCache(backend != "memory", backend, config.http_cache_ttl or None, None, redis_url, path),
            RenderedPageCache(backend, path, config.page_cache_ttl or None, redis_url),
            # Selectors cost an LLM call each, so they outlive the process whatever the backend.
            SelectorCache(
                open_backend(backend.replace("memory", "sqlite"), path, redis_url),
                config.selector_cache_ttl or None,
            ),
        )

    def clear(self, *, layer: str | None = None, domain: str | None = None) -> None:
        """Empties one layer or all, of one domain or of all."""
        layers: dict[str, Any] = {"http": self.http, "page": self.page, "selectors": self.selectors}
        if layer is not None and layer not in layers:
            raise SettingError(f"layer: use http, page or selectors, not {layer!r}")
        for name in [layer] if layer else layers:
            layers[name].clear(domain or None)

    def stats(self) -> dict[str, Any]:
        return {"http": self.http.stats(), "page": self.page.stats(), "selectors": self.selectors.stats()}
