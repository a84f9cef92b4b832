"""One body of code for Playwright's two APIs. With the synchronous one, a coroutine never suspends."""

from __future__ import annotations

import asyncio
import inspect
import json
import time
from typing import TYPE_CHECKING, Any, TypeVar

from ..threads import in_thread

if TYPE_CHECKING:
    from collections.abc import Callable, Coroutine, Mapping

T = TypeVar("T")

# Stands in the key for credentials that Playwright adds later. Its name gets it the slow hash.
CREDENTIALS_HEADER = "context-password"
_CREDENTIALS = ("httpCredentials", "clientCertificates", "http_credentials", "client_certificates")


async def done(result: Any) -> Any:
    """The result of a call to either API."""
    return await result if inspect.isawaitable(result) else result


def run(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    coroutine.close()
    raise TypeError("this belongs to Playwright's async API; use snapshot_async")


class Pace:
    """Waits in the way that suits the API."""

    def __init__(self, is_async: bool, is_remote: bool, context: Any = None) -> None:
        self.is_async, self._is_remote, self._context = is_async, is_remote, context

    async def sleep(self, seconds: float) -> None:
        if self.is_async:
            return await asyncio.sleep(seconds)
        time.sleep(seconds if self._context is None else 0.002)
        if self._context is not None:
            # The download that we wait for may be this thread's, and moves only during a call.
            self._context.cookies()

    async def call(self, work: Callable[..., Any], *arguments: Any, is_slow: bool = False) -> Any:
        is_off_loop = self.is_async and (is_slow or self._is_remote)
        return await in_thread(work, *arguments) if is_off_loop else work(*arguments)


def is_async(context: Any) -> bool:
    return inspect.iscoroutinefunction(context.route)


def options_of(context: Any) -> Mapping[str, Any]:
    """What a context was made with, for which Playwright has no public getter."""
    options: Mapping[str, Any] = context._impl_obj._options
    return options


def credentials_in(options: Mapping[str, Any]) -> dict[str, str]:
    found = [options[name] for name in _CREDENTIALS if options.get(name)]
    return {CREDENTIALS_HEADER: json.dumps(found, sort_keys=True, default=str)} if found else {}


def without_passwords(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in (*_CREDENTIALS, "proxy")}
