"""Puts our layers into Silkweb, which has no registry of backends."""

from __future__ import annotations

import json
import os
import sys
from functools import partial, wraps
from importlib import import_module
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

from .._native import dom_skeleton_hash
from .manager import CacheManager
from .pages import FETCH, Failure, Fetch

# The options of a fetch that do not change its page, or that the engine reads itself.
_INCIDENTAL = (
    "config",
    "headers",
    "http_cache",
    "no_cache",
    "proxy",
    "timeout",
    "timeout_ms",
    "use_http_cache",
)


def install(location: str | os.PathLike[str] | None = None) -> None:
    """Makes Silkweb use crawlcache from now on: as it is configured, or at `location`."""
    fetching: Any = import_module("silkweb.fetch.orchestrator")
    place = None if location is None else os.fspath(location)
    CacheManager.from_config(place)
    fetching.CacheManager.from_config = staticmethod(lambda: CacheManager.from_config(place))
    # These hold on to the caches that were in use.
    fetching._CACHE_MANAGER = None
    _clients().clear()
    _replace(import_module("silkweb.cache.selectors").dom_skeleton_hash, dom_skeleton_hash)
    if not hasattr(fetching.fetch, "__wrapped__"):
        _replace(fetching.fetch, _keyed(fetching.fetch, fetching.get_config))
        rendering: Any = import_module("silkweb.fetch.tiers.playwright_fetcher")
        rendering._get_browser = _watched(rendering._get_browser)


def _clients() -> Any:
    return import_module("silkweb.fetch.tiers.httpx_fetcher")._CLIENTS


def _has_cookies(url: str) -> bool:
    # A jar files the cookies of a host without dots under HOST.local.
    host = urlsplit(url).hostname
    domains = {
        cookie.domain.lstrip(".") for client in [*_clients().values()] for cookie in client.cookies.jar
    }
    return any(f".{host}".endswith(f".{domain}") or domain == f"{host}.local" for domain in domains)


def _replace(old: object, new: object) -> None:
    """Silkweb's modules import these by name."""
    for module in [module for name, module in sys.modules.items() if name.partition(".")[0] == "silkweb"]:
        for name in [name for name, value in vars(module).items() if value is old]:
            setattr(module, name, new)


def _keyed(fetch: Any, get_config: Any) -> Any:
    """Silkweb keys pages by URL alone, which would hand one user's page to another."""

    @wraps(fetch)
    async def keyed(url: str, tier: Any = "auto", **options: Any) -> Any:
        config = options.get("config") or get_config()
        lines = {
            "user-agent": config.user_agent or "",
            **(config.headers or {}),
            **(options.get("headers") or {}),
        }
        chosen = {name: value for name, value in options.items() if name not in _INCIDENTAL}
        name = json.dumps(chosen, sort_keys=True, default=str) if chosen else ""
        headers = {name.lower(): value for name, value in lines.items()}
        has_cookies = partial(_has_cookies, url)
        token = FETCH.set(Fetch(tuple(headers.items()), name, has_cookies, [], options.get("proxy")))
        try:
            return await fetch(url, tier, **options)
        finally:
            FETCH.reset(token)

    return keyed


def _watched(get_browser: Any) -> Any:
    """Notes the requests that fail in Silkweb's browser, whose page would otherwise pass for whole."""

    @wraps(get_browser)
    async def watched(*arguments: Any, **options: Any) -> Any:
        browser, failures = await get_browser(*arguments, **options), FETCH.get().failures
        if not isinstance(failures, list):
            return browser

        def note(request: Any, status: int | None) -> None:
            # A page may cancel a request that it no longer needs.
            has_failed = request.failure != "net::ERR_ABORTED" if status is None else status >= 400
            if has_failed and request.url.startswith(("http://", "https://")):
                failures.append(Failure(request.method, request.url, request.resource_type, status))

        async def new_context(**settings: Any) -> Any:
            context = await browser.new_context(**settings)
            context.on("response", lambda response: note(response.request, response.status))
            context.on("requestfailed", lambda request: note(request, None))
            return context

        return SimpleNamespace(new_context=new_context)

    return watched
