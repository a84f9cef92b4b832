from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import requests

from ..adapter import Adapter, control, take_control
from .adapter import CacheAdapter, OfflineMiss
from .preparing import prepare

if TYPE_CHECKING:
    from requests.adapters import BaseAdapter

    from ..cache import Cache, CacheLike
    from .replay import CachedResponse

_REMEMBERED_ORIGINS = 256


class CachedSession(requests.Session):
    """A session whose adapters, whichever are mounted, work behind the cache.

    It takes the options of `Cache`. Its request methods also take the options of `crawlcache.control`.
    """

    __attrs__ = [*requests.Session.__attrs__, "_engine"]  # noqa: RUF012
    _environment: tuple[tuple[Any, ...], dict[str, Any]]

    def __init__(self, cache: CacheLike = None, **options: Any) -> None:
        super().__init__()
        self._engine = Adapter(cache, OfflineMiss, options=options)
        self._forget_environment()

    @property
    def cache(self) -> Cache:
        return self._engine.cache

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._forget_environment()

    def get_adapter(self, url: str) -> BaseAdapter:
        adapter = super().get_adapter(url)
        return adapter if isinstance(adapter, CacheAdapter) else CacheAdapter.behind(self._engine, adapter)

    def prepare_request(self, request: requests.Request) -> requests.PreparedRequest:
        return prepare(self, request) or super().prepare_request(request)

    def request(self, method: str, url: Any, *args: Any, **kwargs: Any) -> CachedResponse:
        response: Any
        if options := take_control(kwargs):
            with control(**options):
                response = super().request(method, url, *args, **kwargs)
        else:
            response = super().request(method, url, *args, **kwargs)
        return response  # type: ignore[no-any-return]

    def merge_environment_settings(self, url: str, proxies: Any, stream: Any, verify: Any, cert: Any) -> Any:
        """Searching the environment for proxies costs more than a hit, so it is done once for each origin."""
        if proxies or not self.trust_env:
            return super().merge_environment_settings(url, proxies, stream, verify, cert)
        given = (os.environ._data, self.proxies, self.stream, self.verify, self.cert, stream, verify, cert)  # type: ignore[attr-defined]
        remembered, by_origin = self._environment
        if given != remembered or len(by_origin) > _REMEMBERED_ORIGINS:
            by_origin = {}
            self._environment = (dict(given[0]), dict(self.proxies or {}), *given[2:]), by_origin
        origin = url[: url.find("/", len("https://"))]
        if origin not in by_origin:
            by_origin[origin] = super().merge_environment_settings(url, proxies, stream, verify, cert)
        settings = by_origin[origin]
        return {**settings, "proxies": settings["proxies"].copy()}

    def close(self) -> None:
        super().close()
        self._engine.cache.flush()

    def _forget_environment(self) -> None:
        self._environment = (), {}
