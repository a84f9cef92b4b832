"""A hit as a `requests.Response`."""

from __future__ import annotations

from datetime import timedelta
from http.client import HTTPMessage
from io import BytesIO
from typing import TYPE_CHECKING, Any

import requests
from requests.cookies import RequestsCookieJar, extract_cookies_to_jar
from requests.structures import CaseInsensitiveDict
from requests.utils import get_encoding_from_headers
from urllib3 import HTTPResponse

from ..adapter import CacheInfo, set_cache_info

if TYPE_CHECKING:
    from .._native import Hit

_NO_TIME = timedelta(0)
_VERSIONS = {"HTTP/1.0": 10, "HTTP/2": 20, "HTTP/3": 30}


class CachedResponse(requests.Response):
    """A response that says where it came from. A hit makes its costly parts when they are asked for."""

    __attrs__ = [*requests.Response.__attrs__, "from_cache", "cache_info"]  # noqa: RUF012

    from_cache: bool
    cache_info: CacheInfo

    def __getattr__(self, name: str) -> Any:
        if name == "cookies":
            self.cookies = RequestsCookieJar()
            extract_cookies_to_jar(self.cookies, self.request, self.raw)
        elif name == "encoding":
            self.encoding = get_encoding_from_headers(self.headers)
        return object.__getattribute__(self, name)

    @property
    def content(self) -> bytes:
        if self._content is False and type(self.raw) is _UnreadRaw:
            self._content, self.raw.is_read = self.raw.hit.body, True
        return super().content


class _Original:
    """What cookie jars read, in place of the `http.client` response."""

    def __init__(self, hit: Hit) -> None:
        self.msg = HTTPMessage()
        for name, value in hit.text_headers:
            self.msg[name] = value

    def isclosed(self) -> bool:
        return True

    def close(self) -> None:
        pass


class _UnreadRaw(HTTPResponse):
    """Turns into a real `HTTPResponse` when anything but a cookie jar looks at it."""

    is_read = False

    def __init__(self, hit: Hit, request: requests.PreparedRequest) -> None:
        self.hit, self.request = hit, request
        self._original_response = _Original(hit) if hit.sets_cookies else None  # type: ignore[assignment]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        hit, request, body = self.hit, self.request, BytesIO(b"" if self.is_read else self.hit.body)
        self.__class__ = HTTPResponse  # type: ignore[assignment]
        HTTPResponse.__init__(
            self,
            body,
            hit.text_headers,  # type: ignore[arg-type]
            hit.status,
            _VERSIONS.get(hit.version, 11),
            reason=hit.reason,
            preload_content=False,
            decode_content=False,
            original_response=_Original(hit),  # type: ignore[arg-type]
            enforce_content_length=False,
            request_method=request.method,
            request_url=request.path_url,
        )
        self.chunked = False
        return getattr(self, name)

    def __del__(self) -> None:
        """There is nothing to close."""


def replay(hit: Hit, request: requests.PreparedRequest, adapter: Any) -> CachedResponse:
    headers: CaseInsensitiveDict[str] = CaseInsensitiveDict.__new__(CaseInsensitiveDict)
    headers._store = hit.joined_headers  # type: ignore[assignment]
    response = CachedResponse.__new__(CachedResponse)
    response.__dict__ = {
        "_content": False,
        "_content_consumed": False,
        "_next": None,
        "status_code": hit.status,
        "reason": hit.reason,
        "headers": headers,
        "raw": _UnreadRaw(hit, request),
        "url": request.url,
        "history": [],
        "elapsed": _NO_TIME,
        "request": request,
        "connection": adapter,
    }
    set_cache_info(response, hit)
    return response
