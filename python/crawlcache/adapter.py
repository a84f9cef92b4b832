"""What the adapters share: asking the engine, and telling the caller what it said."""

from __future__ import annotations

import os
import time
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

from . import _native, errors
from ._native import Fetch, Hit, Wait
from .cache import Cache, CacheLike, as_cache, close_all_when_worker_ends

if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable, Iterator, Mapping, MutableMapping

    from typing_extensions import Unpack

    from .cache import Duration


class CacheInfo(NamedTuple):
    """Where a response came from: `outcome` is hit, revalidated, stale, miss or bypass."""

    outcome: str
    reason: str
    age: float
    key: str
    url: str


class Control(TypedDict, total=False):
    bypass: bool
    refresh: bool
    retry: bool
    ttl: Duration
    identity: str
    partition: str


_CONTROL: ContextVar[dict[str, Any] | None] = ContextVar("crawlcache control", default=None)


@contextmanager
def control(**options: Unpack[Control]) -> Iterator[None]:
    """Applies options to the requests that this thread or task makes within the block."""
    token = _CONTROL.set({**(_CONTROL.get() or {}), **options})
    try:
        yield
    finally:
        _CONTROL.reset(token)


def take_control(arguments: dict[str, Any]) -> Control:
    """Takes our options out of a call's keyword arguments."""
    taken: Any = {name: arguments.pop(name) for name in Control.__optional_keys__ & arguments.keys()}
    control: Control = taken
    return control


def open_for_client(cache: CacheLike, options: Mapping[str, Any]) -> tuple[Cache, dict[str, Any]]:
    """A client's cache, and the options for each of its requests. Clients that differ only in `identity` or
    `partition` share the `Cache` that they are given, with its files and its counts."""
    names = ("identity", "partition") if isinstance(cache, Cache) else ()
    own = {name: options[name] for name in names if isinstance(options.get(name), str)}
    return as_cache(cache, **{name: value for name, value in options.items() if name not in own}), own


class Adapter:
    """One client, with one cookie jar."""

    def __init__(
        self,
        cache: CacheLike,
        offline_miss: Callable[[str], Exception] = errors.OfflineMiss,
        defaults: Mapping[str, str] | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        """`defaults` has the library's own `Accept` and `Accept-Language`, where those are not `*/*`.
        `options` are those of `Cache`, for this client alone."""
        self.cache, self._control = open_for_client(cache, options or {})
        self.is_remote = self.cache._native.is_remote
        self._offline_miss = offline_miss
        self._defaults = defaults
        self._poll = _native.Adapter(self.cache._native, dict(defaults or {})).poll

    def __reduce__(self) -> tuple[Any, ...]:
        return Adapter, (self.cache, self._offline_miss, self._defaults, self._control)

    def poll(self, request: _native._Request, waited: Wait | None = None) -> Hit | Fetch | Wait:
        if (ambient := _CONTROL.get()) or self._control:
            request = (*request[:4], {**self._control, **(ambient or {}), **(request[4] or {})})
        try:
            return self._poll(request, waited)
        except errors.OfflineMiss as miss:
            raise self._offline_miss(str(miss)) from None

    def lookup(self, request: _native._Request) -> Hit | Fetch:
        step = self.poll(request)
        while isinstance(step, Wait):
            time.sleep(step.pause)
            step = self.poll(request, step)
        return step

    async def lookup_async(
        self,
        request: _native._Request,
        sleep: Callable[[float], Awaitable[Any]],
        in_thread: Callable[..., Awaitable[Any]],
    ) -> Hit | Fetch:
        """Takes the event loop's own ways to sleep, and to wait for a remote store."""
        close_all_when_worker_ends(os.getpid())
        waited = None
        while True:
            step = (
                await in_thread(self.poll, request, waited) if self.is_remote else self.poll(request, waited)
            )
            if not isinstance(step, Wait):
                return step
            await sleep(step.pause)
            waited = step


def amend(headers: MutableMapping[str, Any], amendments: list[tuple[str, str]]) -> None:
    for name, value in amendments:
        if value:
            headers[name] = value
        else:
            headers.pop(name, None)


def set_cache_info(response: Any, source: Hit | Fetch) -> None:
    response.cache_info = info = tuple.__new__(CacheInfo, source.info)
    response.from_cache = type(source) is Hit and info[0] != "miss"


def certificate_header(certificate: object) -> tuple[str, str]:
    """A client certificate says who is asking, so it goes into the key as a credential header would."""
    return "TLS-Authentication", str(certificate)
