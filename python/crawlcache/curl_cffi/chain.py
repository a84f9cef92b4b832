"""One request and its redirects, a hop at a time.

Left to itself curl would follow them all in one call, adding cookies and credentials out of sight.
"""

from __future__ import annotations

import copy
import re
from base64 import b64encode
from typing import TYPE_CHECKING, Any
from urllib.parse import urljoin, urlsplit

from curl_cffi import CurlECode, CurlOpt
from curl_cffi.requests import AsyncSession, Cookies, Headers, exceptions
from curl_cffi.requests.utils import set_curl_options

from .._native import curl_proxy
from ..adapter import amend, certificate_header, set_cache_info
from ..catch_up import Earlier
from .cookies import ChainCookies
from .responses import VERSIONS, record, replay, stream_from_memory

if TYPE_CHECKING:
    from .. import _native
    from .._native import Fetch, Hit

_BODY = ("data", "content", "json", "multipart")
# Options that only tune the connection. Any other may change the request or the reply out of our sight.
_only_tunes = re.compile(
    r"(SSL|TLS|TLS13|HTTP2|QUIC|TCP|DNS|DOH|LOW_SPEED|STREAM|SOCKS5|CA)_.*|.*(TIMEOUT|PROXY).*|MAX.*|DEBUG.*"
    r"|HTTP3_(?!HTTPHEADER$).*|.*_ORDER|CAINFO.*|CAPATH|SSLVERSION|PINNEDPUBLICKEY|ECH|HTTP_VERSION|IPRESOLVE"
    r"|INTERFACE|FRESH_CONNECT|FORBID_REUSE|PIPEWAIT|BUFFERSIZE|NOSIGNAL|NOPROGRESS|VERBOSE|CERTINFO"
).fullmatch
_TUNING = {option for option in CurlOpt if _only_tunes(option.name)}


class _Options(dict[CurlOpt, Any]):
    """Stands for a curl handle, to learn what curl_cffi makes of its arguments."""

    setopt = dict.__setitem__


def _split(line: str) -> tuple[str, str]:
    name, _, value = line.partition(":")
    return name, value.strip()


def _proxy_of(url: str, options: dict[CurlOpt, Any]) -> tuple[str, list[Any]] | None:
    """The URL and headers of the proxy that curl takes with these options."""

    def text(value: Any) -> Any:
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    proxy = curl_proxy(url, text(options.get(CurlOpt.PROXY)), text(options.get(CurlOpt.NOPROXY)))
    if proxy is None:
        return None
    lines: list[Any] = [text(line).partition(":")[::2] for line in options.get(CurlOpt.PROXYHEADER, ())]
    names = CurlOpt.PROXYUSERPWD, CurlOpt.PROXYUSERNAME, CurlOpt.PROXYPASSWORD
    if credentials := [text(options[name]) for name in names if name in options]:
        lines.append(("Proxy-Authorization", "Basic " + b64encode(":".join(credentials).encode()).decode()))
    return proxy, lines


class Chain:
    def __init__(self, session: Any, arguments: dict[str, Any]) -> None:
        def setting(name: str) -> Any:
            return getattr(session, name) if arguments.get(name) is None else arguments[name]

        self._session, self._arguments, self._setting = session, arguments, setting
        # curl keeps a request to itself if only it knows what is sent, followed or received.
        self._is_opaque = (
            not isinstance(setting("allow_redirects"), bool)
            or arguments["content_callback"] is not None
            or not _TUNING.issuperset(session.curl_options)
        )
        self._auth = arguments["auth"] or session.auth
        self._history: list[Any] = []
        self._request = self._build(
            params_list=[session.params, arguments["params"]],
            base_url=session.base_url,
            headers_list=[session.headers, arguments["headers"]],
        )
        self._cookies = ChainCookies(session, arguments, self._request)

    def describe(self) -> _native._Request:
        request, setting = self._request, self._setting
        lines: list[Any] = [_split(line.decode(errors="replace")) for line in self._lines]
        if self._auth:
            lines.append(("Authorization", "Basic " + b64encode(":".join(self._auth).encode()).decode()))
        if "user-agent" not in request.headers:
            lines.append(("User-Agent", str(setting("impersonate")).replace("_ios", " mobile")))
        if setting("cert"):
            lines.append(certificate_header(setting("cert")))
        lines += [("Referer", self._arguments["referer"]), ("Cookie", self._cookies.header(request.url))]
        has_body = any(self._arguments[name] is not None for name in _BODY)
        control = {"bypass": self._is_opaque or None, "proxy": self._proxy}
        control = {name: value for name, value in control.items() if value}
        return request.method, request.url, lines, request.body if has_body else b"", control

    def prepare(self, fetch: Fetch) -> tuple[Any, dict[str, Any]]:
        """A session, and the arguments with which it makes this hop."""
        amendments = dict(fetch.amendments)
        self._cookies.hold(amendments.pop("Cookie", None))
        session, hop = self._bare(self._request.method, fetch.url or self._request.url, self._request.headers)
        amend(session.headers, list(amendments.items()))
        session.auth, session._cookies = self._auth, self._cookies
        hop["allow_redirects"] = self._is_opaque and self._setting("allow_redirects")
        if body := fetch.body:
            session.headers.setdefault("Content-Type", "application/x-www-form-urlencoded")
            hop |= dict.fromkeys(_BODY) | {"content": body}
        return session, hop

    def prepare_earlier(self, earlier: Earlier) -> tuple[Any, dict[str, Any]]:
        """Likewise for a request of a catch-up."""
        headers = Headers(earlier.headers)
        if "user-agent" not in self._request.headers:
            # `describe` made it up, and curl sends the real one.
            headers.pop("user-agent", None)
        session, hop = self._bare(earlier.method, earlier.url, headers)
        session.auth, session._cookies = None, Cookies()
        hop |= dict.fromkeys((*_BODY, "referer", "content_callback")) | {"content": earlier.body or None}
        return session, hop | {"allow_redirects": False, "stream": False}

    def _bare(self, method: str, url: str, headers: Headers) -> tuple[Any, dict[str, Any]]:
        """A copy of the session that adds nothing of its own, and the arguments for one request."""
        session = copy.copy(self._session)
        session.headers = Headers(headers)
        session.params = session.base_url = None
        session.raise_for_status = session.discard_cookies = False
        hop = self._arguments | {"method": method, "url": url, "quote": False, "discard_cookies": False}
        return session, hop | dict.fromkeys(("params", "headers", "cookies", "auth"))

    def answered(self, fetch: Fetch, response: Any) -> Any:
        first = response.history[0] if response.history else response
        version = VERSIONS.get(response.http_version, "HTTP/1.1")
        hit = fetch.answered(first.status_code, first.reason, version, first.headers.raw)
        self._cookies.release()
        if hit is not None:
            return self.replay(hit)
        self._cookies.receive(self._request.url, fetch.owed_cookies, Cookies())
        set_cache_info(response, fetch)
        response.request = self._request
        is_decoded = self._arguments["accept_encoding"] is not None and "content-encoding" in response.headers
        record(response, fetch, is_decoded)
        return response

    def failed(self, fetch: Fetch, error: BaseException) -> Any:
        stale = fetch.failed()
        self._cookies.release()
        status = getattr(getattr(error, "response", None), "status_code", 0)
        if stale is None or not isinstance(error, exceptions.RequestException) or status >= 400:
            raise error
        return self.replay(stale)

    def replay(self, hit: Hit) -> Any:
        response = replay(hit, self._request, self._session.response_class)
        response.default_encoding = self._arguments["default_encoding"]
        if hit.sets_cookies:
            self._cookies.receive(
                self._request.url, response.headers.get_list("set-cookie"), response.cookies
            )
        if self._arguments["stream"]:
            stream_from_memory(response, isinstance(self._session, AsyncSession))
        return response

    def goes_on(self, response: Any) -> bool:
        return bool(response.redirect_url and self._setting("allow_redirects") and not self._is_opaque)

    def follow(self, response: Any) -> bool:
        """Moves on to the next hop if there is one; otherwise completes the response."""
        limit = self._setting("max_redirects")
        if not self.goes_on(response):
            if self._history:
                response.history, response.redirect_count = self._history, len(self._history)
            if self._session.raise_for_status:
                response.raise_for_status()
            return False
        if 0 <= limit <= len(self._history):
            message = f"Maximum ({limit}) redirects followed"
            raise exceptions.TooManyRedirects(message, CurlECode.TOO_MANY_REDIRECTS, response)
        self._history.append(response)
        request, url = self._request, urljoin(self._request.url, response.redirect_url)
        if urlsplit(url).scheme not in ("http", "https"):
            raise exceptions.InvalidSchema(f"Redirect to {url}", CurlECode.UNSUPPORTED_PROTOCOL, response)
        method, headers = request.method, Headers(request.headers)
        if (response.status_code == 303 and method != "HEAD") or (
            response.status_code < 303 and method == "POST"
        ):
            method = "GET"
            self._arguments = self._arguments | dict.fromkeys(_BODY)
            amend(headers, [("Content-Type", ""), ("Content-Length", "")])
        elif request.body is None and self._arguments["content"] is not None:
            raise exceptions.RequestException(
                "A streamed body cannot be sent again", CurlECode.SEND_FAIL_REWIND, response
            )
        if urlsplit(url)[:2] != urlsplit(request.url)[:2]:
            self._auth = None
            amend(headers, [("Authorization", ""), ("Cookie", ""), ("Host", "")])
        self._arguments = self._arguments | {"method": method, "url": url, "quote": False}
        self._request = self._build(params_list=[None, None], headers_list=[headers, None])
        return True

    def _build(self, **lists: Any) -> Any:
        arguments, options = self._arguments, _Options()
        if hasattr(arguments["data"], "getvalue"):
            arguments["data"] = arguments["data"].read()
        content = arguments["content"] if isinstance(arguments["content"], str | bytes | bytearray) else None
        shape = {name: arguments[name] for name in ("method", "url", "data", "json", "quote")}
        unused: dict[str, Any] = dict.fromkeys(("cookies_list", "verify_list"), (None, None))
        route = {
            "proxies_list": [self._session.proxies, arguments["proxies"]],
            "proxy": arguments["proxy"],
            "proxy_auth": arguments["proxy_auth"] or self._session.proxy_auth,
            "trust_env": self._session.trust_env,
        }
        request, _, _ = set_curl_options(options, content=content, **shape, **lists, **route, **unused)  # type: ignore[arg-type]
        self._proxy = _proxy_of(request.url, options | self._session.curl_options)
        self._lines: list[bytes] = options[CurlOpt.HTTPHEADER]
        if arguments["multipart"]:
            request.body = None
        elif request.body and not any(line.lower().startswith(b"content-type:") for line in self._lines):
            self._lines.append(b"Content-Type: application/x-www-form-urlencoded")
        return request
