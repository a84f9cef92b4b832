"""Hits as curl_cffi's responses, and its responses on their way to the cache."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from urllib.parse import urljoin

from curl_cffi import CurlHttpVersion
from curl_cffi.requests import Headers
from curl_cffi.requests.streams import _AsyncStreamBody, _StreamBody

from ..adapter import set_cache_info

if TYPE_CHECKING:
    from .._native import Fetch, Hit

VERSIONS = {CurlHttpVersion.V1_0: "HTTP/1.0", CurlHttpVersion.V2_0: "HTTP/2", CurlHttpVersion.V3: "HTTP/3"}
_NUMBERS = {name: int(number) for number, name in VERSIONS.items()}


def replay(hit: Hit, request: Any, response_class: Any) -> Any:
    response = response_class(None, request)
    response.url, response.content = request.url, hit.body
    response.status_code, response.reason, response.ok = hit.status, hit.reason, 200 <= hit.status < 400
    response.http_version = _NUMBERS.get(hit.version, int(CurlHttpVersion.V1_1))
    response.headers = Headers(hit.headers)
    if 300 <= hit.status < 400 and (location := hit.header("location")):
        response.redirect_url = urljoin(request.url, location.decode(errors="replace"))
    set_cache_info(response, hit)
    return response


def stream_from_memory(response: Any, is_async: bool) -> None:
    chunks = [response.content] if response.content else []
    response._stream, response.content = _AsyncStored(chunks) if is_async else _Stored(chunks), b""


class _Stored(_StreamBody):  # type: ignore[misc]
    def __init__(self, chunks: list[bytes]) -> None:
        self._stored = chunks

    def read(self) -> bytes | None:
        return self._stored.pop() if self._stored else None

    def close(self) -> None:
        self._stored.clear()


class _AsyncStored(_AsyncStreamBody):  # type: ignore[misc]
    def __init__(self, chunks: list[bytes]) -> None:
        self._stored = chunks

    async def read(self) -> bytes | None:
        return self._stored.pop() if self._stored else None

    def close(self) -> None:
        self._stored.clear()

    async def aclose(self) -> None:
        self.close()


def record(response: Any, fetch: Fetch, is_decoded: bool) -> None:
    """Stores the body now, or as the caller reads it."""
    wire_size = response.download_size if is_decoded else None
    stream = response._stream
    if stream is None:
        return fetch.finish(response.content, wire_size)
    read = stream.read

    def note(chunk: bytes | None) -> bytes | None:
        # A stream that the caller has closed ends as a whole one does.
        if response._stream_closed:
            fetch.abandon()
        fetch.finish(None, wire_size) if chunk is None else fetch.feed(chunk)
        return chunk

    async def read_async() -> bytes | None:
        return note(await read())

    stream.read = read_async if isinstance(stream, _AsyncStreamBody) else lambda: note(read())
