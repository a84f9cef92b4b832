"""The transports of httpx and httpx2, which have one shape but separate classes."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, ClassVar
from urllib.parse import quote_from_bytes

from ._native import Fetch, Hit
from .adapter import Adapter, amend, certificate_header, set_cache_info
from .cache import take_options
from .catch_up import Earlier, Reply, catch_up, catch_up_async

if TYPE_CHECKING:
    from collections.abc import AsyncIterator, Iterator

    from . import _native
    from .cache import Cache, CacheLike


@functools.cache
def _joined(ours: type, theirs: type) -> type:
    """A class of the library's, with our methods."""
    return type(ours.__name__, (ours, theirs), {})


class Recording:
    """Copies a body to the cache as the caller reads it, in the coding in which it was sent."""

    def __init__(self, stream: Any, fetch: Fetch) -> None:
        self._stream, self._fetch = stream, fetch


class SyncRecording(Recording):
    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._stream:
                self._fetch.feed(bytes(chunk))
                yield chunk
            self._fetch.finish()
        finally:
            self._fetch.abandon()

    def close(self) -> None:
        self._fetch.abandon()
        self._stream.close()


class AsyncRecording(Recording):
    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._stream:
                self._fetch.feed(bytes(chunk))
                yield chunk
            self._fetch.finish()
        finally:
            self._fetch.abandon()

    async def aclose(self) -> None:
        self._fetch.abandon()
        await self._stream.aclose()


class Watch:
    """Learns what was sent from httpcore's trace, which also sees a copy that an inner transport has made."""

    def __init__(self, request: Any) -> None:
        self._url, self._own_trace, self._on_wire = request.url, request.extensions.get("trace"), None

    def trace(self, event: str, details: dict[str, Any]) -> Any:
        if event.endswith("send_request_headers.started"):
            self._on_wire = details["request"]
        return self._own_trace and self._own_trace(event, details)

    async def trace_async(self, event: str, details: dict[str, Any]) -> None:
        if tracing := self.trace(event, details):
            await tracing

    def seen(self, sent: Any) -> tuple[list[Any], bool]:
        """The headers that went out, and whether they went to the URL that was looked up."""
        wire: Any = self._on_wire
        is_same_url = sent.url == self._url and (not wire or wire.url.target.endswith(self._url.raw_path))
        return list(wire.headers if wire else sent.headers.raw), is_same_url


def _proxy_of(transport: Any, depth: int = 4) -> tuple[str, list[Any]] | None:
    """The URL and headers of the proxy in a transport's pool, or in that of a transport that it wraps."""
    pool: Any = getattr(transport, "_pool", None)
    if url := getattr(pool, "_proxy_url", None):
        user = quote_from_bytes(b":".join(getattr(pool, "_proxy_auth", None) or ()))
        host = url.host.decode()
        address = f"[{host}]" if ":" in host else host
        return f"{user}@{address}:{url.port or ''}", getattr(pool, "_proxy_headers", [])
    parts = getattr(transport, "__dict__", {}).values() if depth else ()
    inner = (it for it in parts if hasattr(it, "handle_request") or hasattr(it, "handle_async_request"))
    return next(filter(None, (_proxy_of(it, depth - 1) for it in inner)), None)


class Transport:
    _library: Any
    _decoded_response: Any
    _offline_miss: Any
    # Our class that records a body, and the library's names for its stream and its own transport.
    _kinds: ClassVar[tuple[Any, str, str]]

    def __init__(self, cache: CacheLike | Adapter = None, transport: Any = None, **options: Any) -> None:
        self._adapter = (
            cache if isinstance(cache, Adapter) else Adapter(cache, self._offline_miss, options=options)
        )
        recording, stream, stock = self._kinds
        self._recording = _joined(recording, getattr(self._library, stream))
        self._transport = transport or getattr(self._library, stock)()
        self._is_stock = type(self._transport) is getattr(self._library, stock)
        self._certificate: list[tuple[str, str]] = []
        self._proxy = _proxy_of(self._transport)

    def _has_small_form(self, request: Any) -> bool:
        """Whether the body is a multipart form that is worth reading ahead: it may be a login."""
        is_form = type(request.stream).__name__ == "MultipartStream"
        return is_form and int(request.headers.get("content-length", _LARGEST_FORM)) < _LARGEST_FORM

    def _describe(self, request: Any) -> _native._Request:
        stream = request.stream
        body = stream._stream if type(stream) is self._library.ByteStream else None
        control = request.extensions.get("crawlcache")
        if "target" in request.extensions:
            # It is sent in place of the URL's path.
            control = {**(control or {}), "bypass": True}
        if self._proxy:
            control = {**(control or {}), "proxy": self._proxy}
        if not self._is_stock:
            control = {**(control or {}), "_sender": (self._transport,)}
        return request.method, str(request.url), request.headers.raw + self._certificate, body, control

    def _earlier(self, earlier: Earlier, request: Any) -> Any:
        """A request of a catch-up, with the timeouts of the caller's."""
        headers = [
            (name.encode("latin-1"), value.encode("latin-1")) for name, value in earlier.headers.items()
        ]
        return self._library.Request(
            earlier.method, earlier.url, headers=headers, content=earlier.body, extensions=request.extensions
        )

    def _amended(self, request: Any, fetch: Fetch) -> Any:
        amendments, url, body = fetch.amendments, fetch.url, fetch.body
        if self._is_stock and not (amendments or url or body):
            return request
        sent: Any = object.__new__(type(request))
        vars(sent).update(vars(request), headers=request.headers.copy(), extensions={**request.extensions})
        amend(sent.headers, amendments)
        if url:
            sent.url = self._library.URL(url)
        if body:
            sent.stream, sent._content = self._library.ByteStream(body), body
        return sent

    def _answered(self, fetch: Fetch, sent: list[Any], is_same_url: bool, response: Any) -> Hit | None:
        reason, headers = response.extensions.get("reason_phrase"), response.headers.raw
        hit = fetch.answered(
            response.status_code,
            reason,
            response.http_version,
            headers,
            sent + self._certificate,
            is_same_url,
        )
        for line in fetch.owed_cookies:
            response.headers._list.append((b"Set-Cookie", b"set-cookie", line.encode("latin-1")))
        set_cache_info(response, fetch)
        if hasattr(response, "_content"):
            fetch.finish(response.content, len(response.content))
        elif fetch.wants_body:
            response.stream = self._recording(response.stream, fetch)
        return hit

    def _stale(self, fetch: Fetch, error: BaseException) -> Any:
        stale = fetch.failed()
        if stale is None or not isinstance(error, self._library.TransportError):
            raise error
        return self._replay(stale)

    def _replay(self, hit: Hit) -> Any:
        extensions = {"http_version": hit.version.encode(), "reason_phrase": hit.reason.encode("latin-1")}
        kind = self._library.Response if hit.header("content-encoding") else self._decoded_response
        response = kind(hit.status, stream=self._library.ByteStream(hit.body), extensions=extensions)
        response.headers._list = [(name, name.lower(), value) for name, value in hit.headers]
        set_cache_info(response, hit)
        return response


_LARGEST_FORM = 1 << 20


class SyncTransport(Transport):
    _kinds = SyncRecording, "SyncByteStream", "HTTPTransport"

    def handle_request(self, request: Any) -> Any:
        if self._has_small_form(request):
            request.read()
        step = self._adapter.lookup(self._describe(request))
        if isinstance(step, Hit):
            return self._replay(step)

        def send_earlier(earlier: Earlier) -> Reply:
            response = self._transport.handle_request(self._earlier(earlier, request))
            return response.status_code, response.headers.raw, response.read()

        try:
            if failure := catch_up(step, send_earlier):
                return self._replay(failure)
            watch = Watch(sent := self._amended(request, step))
            if sent is not request:
                sent.extensions["trace"] = watch.trace
            response = self._transport.handle_request(sent)
        except BaseException as error:
            return self._stale(step, error)
        if (hit := self._answered(step, *watch.seen(sent), response)) is None:
            return response
        if response.status_code == 304:
            response.read()
        response.close()
        return self._replay(hit)

    def close(self) -> None:
        self._transport.close()
        self._adapter.cache.flush()


class AsyncTransport(Transport):
    _kinds = AsyncRecording, "AsyncByteStream", "AsyncHTTPTransport"

    async def handle_async_request(self, request: Any) -> Any:
        if self._has_small_form(request):
            await request.aread()
        step = await self._adapter.lookup_async(self._describe(request), _sleep, _in_thread)
        if isinstance(step, Hit):
            return self._replay(step)

        async def send_earlier(earlier: Earlier) -> Reply:
            response = await self._transport.handle_async_request(self._earlier(earlier, request))
            return response.status_code, response.headers.raw, await response.aread()

        try:
            if failure := await catch_up_async(step, send_earlier, _sleep):
                return self._replay(failure)
            watch = Watch(sent := self._amended(request, step))
            if sent is not request:
                sent.extensions["trace"] = watch.trace_async
            response = await self._transport.handle_async_request(sent)
        except BaseException as error:
            return self._stale(step, error)
        if (hit := self._answered(step, *watch.seen(sent), response)) is None:
            return response
        if response.status_code == 304:
            await response.aread()
        await response.aclose()
        return self._replay(hit)

    async def aclose(self) -> None:
        await self._transport.aclose()
        await _in_thread(self._adapter.cache.flush)


async def _sleep(seconds: float) -> None:
    import anyio

    await anyio.sleep(seconds)


async def _in_thread(*call: Any) -> Any:
    import anyio.to_thread

    return await anyio.to_thread.run_sync(*call)


class Client:
    """Puts the cache in front of each of a client's transports, those for proxies included."""

    _cache_transport: ClassVar[type[Transport]]
    _transport: Any
    _mounts: Any
    _cookies: Any

    def __init__(self, cache: CacheLike = None, **options: Any) -> None:
        adapter = Adapter(cache, self._cache_transport._offline_miss, options=take_options(options))
        super().__init__(**options)
        self.cache: Cache = adapter.cache

        def behind_cache(inner: Any) -> Transport:
            transport = self._cache_transport(adapter, inner)
            transport._certificate = [certificate_header(options["cert"])] if options.get("cert") else []
            return transport

        self._transport = behind_cache(self._transport)
        self._mounts = {pattern: inner and behind_cache(inner) for pattern, inner in self._mounts.items()}
        self._cookies = _joined(QuickCookies, self._cookies.__class__)(self._cookies.jar)


class QuickCookies:
    """httpx builds a mail message for its jar from every response, which costs more than a hit."""

    def extract_cookies(self, response: Any) -> None:
        if any(line[1].startswith(b"set-cookie") for line in response.headers._list):
            super().extract_cookies(response)  # type: ignore[misc]


class DecodedResponse:
    """A hit needs none of the decoders and chunkers that httpx reads a body through."""

    stream: Any
    is_closed: bool

    def read(self) -> Any:
        if self._takes_stream():
            self._keep(b"".join(self.stream))
            self.stream.close()
        return super().read()  # type: ignore[misc]

    async def aread(self) -> Any:
        if self._takes_stream():
            self._keep(b"".join([chunk async for chunk in self.stream]))
            await self.stream.aclose()
        return await super().aread()  # type: ignore[misc]

    def _takes_stream(self) -> bool:
        return not (self.is_closed or self.is_stream_consumed)

    def _keep(self, content: bytes) -> None:
        self._content, self._num_bytes_downloaded = content, len(content)
        self.is_stream_consumed: bool = True
        self.is_closed = True
