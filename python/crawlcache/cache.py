"""`Cache`: the settings, and reading without a crawler."""

from __future__ import annotations

import atexit
import functools
import os
import sys
import weakref
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypedDict

from . import _native
from .errors import SettingError

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping
    from datetime import timedelta

    from typing_extensions import Self, Unpack

    from .changes import Changes, CrawlOptions, Diff, Names

    Duration: TypeAlias = float | str | timedelta

    class Selection(TypedDict, total=False):
        host: str
        status: int | Iterable[int]
        content_type: str
        older_than: Duration
        newer_than: Duration

    class RequestParts(TypedDict, total=False):
        method: str
        headers: Mapping[str, str]
        body: bytes | str
        identity: str
        partition: str
        proxy: str


class Stats(TypedDict):
    """What a cache holds, and the counters of all runs so far."""

    entries: int
    size: int
    stored_size: int
    hits: int
    revalidations: int
    stale: int
    misses: int
    bytes_saved: int
    time_saved: float
    snapshots: int
    renders: int
    renders_saved: int
    counters: dict[str, int]
    sites: dict[str, int]


class Explanation(NamedTuple):
    """Why a request would hit or miss. `differences` has each part in which the key differs from the
    nearest entry's, with its value in the request and in the entry."""

    verdict: str
    reason: str
    differences: dict[str, list[str | None]]
    text: str

    def __str__(self) -> str:
        return self.text


class Cache:
    """One cache, for any number of clients, threads and processes. `docs/python.md` has the options."""

    def __init__(
        self,
        location: str | os.PathLike[str] | None = None,
        *,
        mode: str = "replay",
        ttl: Duration | None = 86400,
        page_ttl: Duration | None = None,
        rules: Mapping[str, Duration | None] | Iterable[str] = (),
        methods: Iterable[str] = ("GET", "HEAD"),
        max_size: int | str | None = None,
        max_body_size: int | str = "256MiB",
        history: int = 1,
        compression: bool = False,
        ignore_params: Iterable[str] = (),
        ignore_headers: Iterable[str] = (),
        ignore_cookies: Iterable[str] = (),
        secret_params: Iterable[str] = (),
        identity: str | None = None,
        partition: str | None = None,
        detect_errors: bool = True,
        store_if: Callable[[_native.Reply], object] | None = None,
        **others: object,
    ) -> None:
        options = {
            name: value for name, value in locals().items() if name not in ("self", "location", "others")
        }
        if not isinstance(location, str | os.PathLike | None):
            raise SettingError(f"location: it must be a folder or a URL, not {type(location).__name__}")
        self._location = None if location is None else os.fspath(location)
        self._options = options | others
        multiprocessing = sys.modules.get("multiprocessing")
        is_worker = multiprocessing is not None and multiprocessing.parent_process() is not None
        self._native = _native.Cache(self._location, self._options, is_worker)
        if self._native.is_folder:
            # A copy may be opened in another working directory.
            self._location = os.path.abspath(self._native.location)
        _OPEN.add(self)

    @property
    def location(self) -> str:
        """Where it is kept, with any password masked."""
        return self._native.location

    def entries(self, pattern: str | None = None, **selection: Unpack[Selection]) -> Iterator[_native.Entry]:
        """The stored replies whose URL matches `pattern`, in which `*` is any text."""
        return self._native.entries({"pattern": pattern, **selection})

    def __iter__(self) -> Iterator[_native.Entry]:
        return self.entries()

    def get(self, url: str, **request: Unpack[RequestParts]) -> _native.Entry | None:
        """The reply stored for a request, fresh or not. Nothing is fetched."""
        return self._native.stored(_request(url, {**request}))

    def explain(self, url: str, **request: Unpack[RequestParts]) -> Explanation:
        """Why a request would hit or miss."""
        return Explanation(*self._native.explain(_request(url, {**request})))

    def changes(
        self,
        url: str | None = None,
        *,
        selector: Names = (),
        exclude: Names = (),
        ignore_fields: Names = (),
        **crawl: Unpack[CrawlOptions],
    ) -> Changes:
        """Crawls from `url`, and compares that with the crawl before. Without a URL nothing is fetched:
        the last two crawls from each start URL are compared."""
        from .changes import Changes

        view = {"selector": selector, "exclude": exclude, "ignore_fields": ignore_fields}
        return Changes.parse(_native.changes(self._native, url, view, {**crawl}))

    def diff(
        self,
        url: str,
        *,
        selector: Names = (),
        exclude: Names = (),
        ignore_fields: Names = (),
        source: bool = False,
    ) -> Diff:
        """How a stored page differs from its earlier version."""
        from .changes import Diff

        view = {"selector": selector, "exclude": exclude, "ignore_fields": ignore_fields}
        return Diff.parse(*_native.diff(self._native, url, view, source))

    def reject(self, page: Any, **request: Unpack[RequestParts]) -> bool:
        """Drops a bad page and the redirects that led to it. Takes an adapter's response, an entry or a
        URL. Returns whether it was stored."""
        if isinstance(page, str):
            return self._native.reject(_request(page, {**request}))
        named = getattr(page, "cache_info", page)
        if not hasattr(named, "key"):
            raise SettingError(f"page: this {type(page).__name__} did not come through the cache")
        return self._native.reject_entry(named.key, named.url)

    def remove(self, pattern: str | None = None, **selection: Unpack[Selection]) -> int:
        """Removes what `entries` would give, and returns how many that was."""
        if pattern is None and all(value is None for value in selection.values()):
            raise SettingError("pattern: give one, or a selection; clear() removes everything")
        return self._native.remove({"pattern": pattern, **selection})

    def clear(self, host: str | None = None) -> int:
        """Removes all that is kept about one host, or about every host."""
        return self._native.clear(host)

    def stats(self) -> Stats:
        stats: Stats = self._native.stats()
        return stats

    def counts(self) -> dict[str, int]:
        """What this object did in this process, such as `hit/fresh` and `refused/challenge`."""
        return self._native.counts()

    def gc(self, *, expired: bool = False) -> int:
        """Repairs the cache, applies `max_size` and frees unused space. Returns how many entries went."""
        return self._native.gc(expired)

    def flush(self) -> None:
        """Waits until other processes can see all that was stored."""
        self._native.flush()

    def close(self) -> None:
        """Saves what is queued and closes the files. Exit does that too; any later use opens them again."""
        self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        # The copy must see what this one has stored.
        self.flush()
        return _reopen, (self._location, self._options)

    def __repr__(self) -> str:
        return f"Cache({self.location!r})"


CacheLike: TypeAlias = Cache | str | os.PathLike[str] | None


OPTIONS = frozenset(Cache.__init__.__kwdefaults__ or ())


def as_cache(cache: CacheLike, **options: Any) -> Cache:
    """The cache at a location, or `cache` itself, with `options` in place of its own."""
    if not isinstance(cache, Cache):
        return Cache(cache, **options)
    changed = {name: value for name, value in options.items() if cache._options.get(name, ...) != value}
    if not changed:
        return cache
    if cache.location == "memory:":
        raise SettingError(f"{next(iter(changed))}: a cache in memory has one value of it; give it to Cache")
    cache.flush()
    return _reopen(cache._location, cache._options | changed)


def take_options(arguments: dict[str, Any]) -> dict[str, Any]:
    """Takes the options of `Cache` out of a call's keyword arguments."""
    return {name: arguments.pop(name) for name in OPTIONS & arguments.keys()}


def _reopen(location: str | None, options: dict[str, Any]) -> Cache:
    return Cache(location, **options)


def _request(url: str, parts: dict[str, Any]) -> _native._Request:
    method, headers, body = parts.pop("method", "GET"), parts.pop("headers", {}), parts.pop("body", b"")
    return method, url, headers.items(), body.encode() if isinstance(body, str) else body, parts


_OPEN: weakref.WeakSet[Cache] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    for cache in list(_OPEN):
        cache.close()


@functools.cache
def close_all_when_worker_ends(process: int) -> None:
    """A process that `multiprocessing` started does not run `atexit`."""
    if (util := sys.modules.get("multiprocessing.util")) is not None:
        util.Finalize(None, _close_all, exitpriority=0)
