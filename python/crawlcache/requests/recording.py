"""Copies a body to the cache as the caller reads it, in the coding in which it was sent."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from urllib3 import HTTPResponse

if TYPE_CHECKING:
    from collections.abc import Generator

    import requests

    from .._native import Fetch


def record(response: requests.Response, fetch: Fetch, is_streamed: bool) -> None:
    raw = response.raw
    if type(raw) is HTTPResponse and hasattr(raw, "_raw_read") and raw.tell() == 0:
        raw.__class__ = _Recording
        raw._fetch = fetch  # type: ignore[attr-defined]
        if raw.length_remaining == 0:
            fetch.finish()
    elif is_streamed:
        fetch.abandon()
    else:
        # Another kind of adapter, or urllib3 1: only the decoded body can be had.
        fetch.finish(response.content, len(response.content))


class _Recording(HTTPResponse):
    _fetch: Fetch

    def _raw_read(self, amt: int | None = None, **kwargs: Any) -> bytes:
        try:
            data = super()._raw_read(amt, **kwargs)
        except BaseException:
            self._fetch.abandon()
            raise
        if self.closed:
            self._fetch.finish(data)
        else:
            self._fetch.feed(data)
        return data

    def _handle_chunk(self, amt: int | None) -> bytes:
        data = super()._handle_chunk(amt)
        self._fetch.feed(data)
        return data

    def read_chunked(self, *args: Any, **kwargs: Any) -> Generator[bytes]:
        try:
            yield from super().read_chunked(*args, **kwargs)
            self._fetch.finish()
        finally:
            self._fetch.abandon()

    def close(self) -> None:
        self._fetch.abandon()
        super().close()

    def shutdown(self) -> None:
        self._fetch.abandon()
        super().shutdown()
