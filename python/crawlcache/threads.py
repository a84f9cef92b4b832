"""Threads on which asyncio programs wait for a remote store."""

import asyncio
import contextvars
import os
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any

# asyncio's own executor has as few as five, and name look-ups need those.
_MOST_THREADS = 64


@cache
def _executor(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MOST_THREADS, "crawlcache")


def start(*call: Any) -> Future[Any]:
    run: Any = contextvars.copy_context().run
    return _executor(os.getpid()).submit(run, *call)


async def in_thread(*call: Any) -> Any:
    return await asyncio.wrap_future(start(*call))
