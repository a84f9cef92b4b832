"""One body of code for Playwright's two APIs. With the synchronous one, a coroutine never suspends."""

from __future__ import annotations

import asyncio
import inspect
import time
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from ..threads import in_thread

if TYPE_CHECKING:
    from collections.abc import Callable, Coroutine

T = TypeVar("T")
P = ParamSpec("P")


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


def blocking(work: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    @wraps(work)
    def run_it(*arguments: P.args, **named: P.kwargs) -> T:
        return run(work(*arguments, **named))

    return run_it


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
