"""Threads on which asyncio programs wait for a remote store."""

import asyncio
import contextvars
import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

# asyncio's own executor has as few as five, and name look-ups need those.
_MOST_THREADS = 64


@cache
def _executor(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MOST_THREADS, "crawlcache")


async def in_thread(*call: Any) -> Any:
    run = contextvars.copy_context().run
    return await asyncio.get_running_loop().run_in_executor(_executor(os.getpid()), run, *call)
