from __future__ import annotations

from typing import TYPE_CHECKING, Any

import requests
from requests.adapters import BaseAdapter, HTTPAdapter
from requests.structures import CaseInsensitiveDict
from requests.utils import select_proxy

from .. import errors
from .._native import Fetch, Hit
from ..adapter import Adapter, amend, certificate_header, set_cache_info
from ..catch_up import Earlier, Reply, catch_up
from .recording import record
from .replay import replay

if TYPE_CHECKING:
    from ..cache import CacheLike

_VERSIONS = {10: "HTTP/1.0", 20: "HTTP/2", 30: "HTTP/3"}


class OfflineMiss(errors.OfflineMiss, requests.ConnectionError):
    """The cache is offline and has no reply."""


def _header_lines(response: requests.Response) -> Any:
    """Only the first two keep repeated headers apart, and only the first keeps their order."""
    original = getattr(response.raw, "_original_response", None)
    return getattr(original, "msg", None) or getattr(response.raw, "headers", None) or response.headers


class CacheAdapter(BaseAdapter):
    """Puts the cache in front of another adapter. Mount one object for both schemes."""

    _engine: Adapter
    adapter: BaseAdapter

    def __init__(self, cache: CacheLike = None, adapter: BaseAdapter | None = None, **options: Any) -> None:
        """`options` are those of `Cache`."""
        vars(self).update(
            _engine=Adapter(cache, OfflineMiss, options=options), adapter=adapter or HTTPAdapter()
        )

    @classmethod
    def behind(cls, engine: Adapter, adapter: BaseAdapter) -> CacheAdapter:
        self = cls.__new__(cls)
        vars(self).update(_engine=engine, adapter=adapter)
        return self

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "adapter"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        """`session.get_adapter(url).max_retries = 3` has to reach the adapter that retries."""
        is_theirs = not hasattr(type(self), name) and hasattr(vars(self).get("adapter"), name)
        setattr(self.adapter, name, value) if is_theirs else super().__setattr__(name, value)

    def send(self, request: requests.PreparedRequest, *args: Any, **kwargs: Any) -> requests.Response:
        headers = list(request.headers._store.values())
        certificate = [certificate_header(kwargs["cert"])] if kwargs.get("cert") else []
        body: Any = request.body or b""
        body = (
            body.encode(errors="replace")
            if isinstance(body, str)
            else body
            if isinstance(body, bytes)
            else None
        )
        control: Any = None if type(self.adapter) is HTTPAdapter else {"_sender": (self.adapter,)}
        # `send` takes stream, timeout, verify and cert before them.
        proxies = args[4] if len(args) > 4 else kwargs.get("proxies")
        # `$NO_PROXY` alone is common, and not worth parsing each URL for.
        if (
            proxies
            and len(proxies) > ("no" in proxies)
            and (proxy := select_proxy(request.url or "", proxies))
        ):
            control = {**(control or {}), "proxy": proxy}
        step = self._engine.lookup(
            (request.method or "", request.url or "", headers + certificate, body, control)
        )
        if isinstance(step, Hit):
            return replay(step, request, self)
        try:
            return self._fetch(step, request, certificate, args, kwargs)
        except BaseException as error:
            is_failure = isinstance(error, requests.ConnectionError | requests.Timeout)
            # Retries that ran out on a server error are a failure too; on a 429 they are not.
            is_failure |= isinstance(error, requests.exceptions.RetryError) and "too many 5" in str(error)
            stale = step.failed()
            if stale is None or not is_failure:
                raise
            return replay(stale, request, self)

    def close(self) -> None:
        self.adapter.close()
        self._engine.cache.flush()

    def _fetch(
        self,
        fetch: Fetch,
        request: requests.PreparedRequest,
        certificate: list[tuple[str, str]],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> requests.Response:
        def send_earlier(earlier: Earlier) -> Reply:
            prepared = request.copy()
            prepared.method, prepared.url, prepared.body = earlier.method, earlier.url, earlier.body or None
            prepared.headers = CaseInsensitiveDict(earlier.headers)
            with self.adapter.send(prepared, *args, **kwargs) as response:
                return response.status_code, _header_lines(response).items(), response.content

        if failure := catch_up(fetch, send_earlier):
            return replay(failure, request, self)
        sent, amendments, url, body = request, fetch.amendments, fetch.url or request.url, fetch.body
        if amendments or body or url != request.url:
            sent = request.copy()
            sent.url, sent.body = url, body or request.body
            amend(sent.headers, amendments)
        response = self.adapter.send(sent, *args, **kwargs)
        raw = response.raw
        version = _VERSIONS.get(getattr(raw, "version", 11), "HTTP/1.1")
        sent = response.request or sent
        if not certificate and (added := getattr(getattr(raw, "_pool", None), "cert_file", None)):
            certificate = [certificate_header(added)]
        hit = fetch.answered(
            response.status_code,
            response.reason,
            version,
            _header_lines(response).items(),
            [*sent.headers.items(), *certificate],
            sent.url == url,
        )
        if hit is not None:
            if response.status_code == 304:
                response.content  # noqa: B018 (reading to the end frees the connection for reuse)
            response.close()
            return replay(hit, request, self)
        response.request, response.connection = request, self  # type: ignore[assignment]
        if url != request.url:
            response.url = request.url or ""
        for line in fetch.owed_cookies:
            # This adds a line, where the session's jar will find it.
            _header_lines(response)["Set-Cookie"] = line
        set_cache_info(response, fetch)
        if fetch.wants_body:
            record(response, fetch, kwargs.get("stream", False))
        return response
