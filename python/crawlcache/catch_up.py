"""Sends a site the requests that it has to see before a miss, through the caller's own client."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from .adapter import certificate_header

if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable

    from ._native import Fetch, Hit

# The status, the header lines and the decoded body.
Reply: TypeAlias = tuple[int, Any, bytes]


class Earlier(NamedTuple):
    """A request to send as it is: with these cookies and no others, and without following a redirect."""

    method: str
    url: str
    headers: dict[str, str]
    body: bytes


def _next(fetch: Fetch) -> Earlier | float | None:
    step = fetch.catch_up()
    if not isinstance(step, tuple):
        return step
    headers = dict(step[2])
    headers.pop(certificate_header("")[0], None)
    return Earlier(step[0], step[1], headers, step[3])


def catch_up(fetch: Fetch, send: Callable[[Earlier], Reply]) -> Hit | None:
    """If the site fails on one of them, returns that reply, which the caller is to get."""
    while (step := _next(fetch)) is not None:
        if not isinstance(step, Earlier):
            time.sleep(step)
        elif failure := fetch.caught_up(*send(step)):
            return failure
    return None


async def catch_up_async(
    fetch: Fetch, send: Callable[[Earlier], Awaitable[Reply]], sleep: Callable[[float], Awaitable[Any]]
) -> Hit | None:
    while (step := _next(fetch)) is not None:
        if not isinstance(step, Earlier):
            await sleep(step)
        elif failure := fetch.caught_up(*await send(step)):
            return failure
    return None
