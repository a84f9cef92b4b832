"""Silkweb's `RenderedPageCache`."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any, NamedTuple
from urllib.parse import quote

from .._native import Render, Snapshot
from .backends import open_backend, pages_of

_BROWSER_TIER = 2
_ARGUMENTS = ("url", "status", "headers", "metadata", "fetch_tier")
_LOGS = ("_intercepted_requests", "_network_log")


class Failure(NamedTuple):
    method: str
    url: str
    resource_type: str
    # `None` if there was no reply.
    status: int | None


class Fetch(NamedTuple):
    """What Silkweb knows of the fetch under way, and does not pass to its page cache."""

    headers: tuple[tuple[str, str], ...] = ()
    options: str = ""
    # Its plain HTTP client has cookies for the site, and only the HTTP layer knows whose they are.
    has_cookies: Callable[[], bool] = bool
    # The requests of its browser that failed.
    failures: Sequence[Failure] = ()
    proxy: str | None = None


_NO_FETCH = Fetch()
FETCH = ContextVar("crawlcache silkweb fetch", default=_NO_FETCH)


@dataclass
class RenderedPageCache:
    """`get_latest` gives a page for `ttl_seconds`; `None` is for ever."""

    backend: str = "sqlite"
    sqlite_path: str | None = None
    ttl_seconds: float | None = None
    redis_url: str | None = None

    def __post_init__(self) -> None:
        self.cache = open_backend(self.backend, self.sqlite_path, self.redis_url)
        self._pages = pages_of(self.cache)

    @property
    def path(self) -> str:
        return self.sqlite_path or self.cache.location

    def set(self, url: str, content_hash: str, page: Any) -> None:
        """Makes this the latest version. An error, challenge or incomplete page is left out."""
        if _is_of_a_session(page):
            return
        fields = {name: getattr(page, name) for name in (*_ARGUMENTS, *_LOGS) if hasattr(page, name)}
        earlier = self._look_up(url, None, {})
        extra = json.dumps([content_hash, fields], default=str).encode()
        # The earlier version is filed first, so that the latest is also the newest entry.
        if isinstance(earlier, Snapshot):
            earlier_hash = json.loads(earlier.extra)[0]
            if earlier_hash != content_hash:
                self._store(url, earlier_hash, earlier.status, earlier.html, earlier.extra)
        failures = FETCH.get().failures if fields.get("fetch_tier") == _BROWSER_TIER else ()
        self._store(url, None, page.status, page.html, extra, failures)

    def get(self, url: str, content_hash: str) -> Any:
        """One version of a page, however old."""
        for version in (None, content_hash):
            found = self._look_up(url, version, {})
            if isinstance(found, Snapshot) and json.loads(found.extra)[0] == content_hash:
                return _page(found)
        return None

    def get_latest(self, url: str) -> Any:
        found = self._look_up(url, None, {"ttl": self.ttl_seconds})
        page = _page(found) if isinstance(found, Snapshot) else None
        return None if page is None or _is_of_a_session(page) else page

    def clear(self, domain: str | None = None) -> None:
        self._pages.clear("page", domain)

    def stats(self) -> dict[str, Any]:
        whole = self.cache.stats()
        stats = {"backend": self.backend, "entries": whole["snapshots"]}
        return stats | (
            {"path": self.path, "size_bytes": whole["stored_size"]} if self.backend == "sqlite" else {}
        )

    def _look_up(self, url: str, version: str | None, control: dict[str, Any]) -> Snapshot | Render | float:
        fetch = FETCH.get()
        request = ("GET", _as_url(url), fetch.headers, b"", control | {"proxy": fetch.proxy})
        return self._pages.look_up(request, f"silkweb {version!r} {fetch.options}")

    def _store(
        self,
        url: str,
        version: str | None,
        status: int,
        html: str,
        extra: bytes,
        failures: Sequence[Failure] = (),
    ) -> None:
        render = self._look_up(url, version, {"retry": True})
        assert isinstance(render, Render), "a retry is never a hit"
        for failure in failures:
            sent = self._pages.prepare(
                (failure.method, failure.url, (), b"", {}), failure.resource_type, render
            )
            if failure.status is None:
                render.failed(sent, "no reply")
            else:
                render.answered(sent, (failure.status, [], b"", 0))
        render.store(_as_url(url), status, html, extra=extra)


def _is_of_a_session(page: Any) -> bool:
    return FETCH.get().has_cookies() and page.fetch_tier == 0


def _as_url(name: str) -> str:
    is_url = name[:8].lower().startswith(("http://", "https://"))
    return name if is_url else f"http://silkweb.invalid/{quote(name, safe='')}"


def _page(snapshot: Snapshot) -> Any:
    return _restore(json.loads(snapshot.extra)[1] | {"html": snapshot.html})


def _restore(fields: dict[str, Any]) -> Any:
    kind = _page_class()
    page = kind.__new__(kind)
    vars(page).update(fields)
    return page


@cache
def _page_class() -> Any:
    if find_spec("silkweb") is None:
        return SimpleNamespace
    base: Any = import_module("silkweb.parse.page").SilkPage

    class SilkPage(base):  # type: ignore[misc]
        """Parses its HTML when that is first needed, which costs far more than a hit."""

        def __getattr__(self, name: str) -> Any:
            fields = dict(vars(self))
            if name not in ("_lxml_root", "text", "markdown", "metadata") or "_lxml_root" in fields:
                raise AttributeError(name)
            super().__init__(fields["html"], **{each: fields[each] for each in _ARGUMENTS if each in fields})
            self.__dict__.update(fields)
            return getattr(self, name)

    return SilkPage
