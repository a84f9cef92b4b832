"""Waiting, under asyncio or any of Twisted's reactors."""

from __future__ import annotations

import asyncio
import sys
from typing import Any

from scrapy.utils.defer import maybe_deferred_to_future
from twisted.internet.defer import Deferred
from twisted.internet.task import deferLater

from .. import threads


def _twisted_reactor() -> Any:
    """The reactor, unless there is an asyncio loop to use instead."""
    reactor = sys.modules.get("twisted.internet.reactor")
    return None if "asyncio" in type(reactor).__module__ else reactor


async def sleep(seconds: float) -> None:
    reactor = _twisted_reactor()
    await (maybe_deferred_to_future(deferLater(reactor, seconds)) if reactor else asyncio.sleep(seconds))


async def in_thread(*call: Any) -> Any:
    if (reactor := _twisted_reactor()) is None:
        return await threads.in_thread(*call)
    # Twisted's own pool has ten threads, and name look-ups need those.
    done: Deferred[Any] = Deferred()
    threads.start(*call).add_done_callback(lambda future: reactor.callFromThread(done.callback, future))
    return (await maybe_deferred_to_future(done)).result()
