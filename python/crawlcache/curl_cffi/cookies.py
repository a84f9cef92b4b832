"""What curl's cookie engine would do, for the hops that do not reach it."""

from __future__ import annotations

import time
from dataclasses import replace
from http.cookiejar import Cookie, parse_ns_headers  # type: ignore[attr-defined]
from itertools import compress
from typing import Any
from urllib.parse import urlsplit

from curl_cffi.requests import Cookies
from curl_cffi.requests.cookies import CurlMorsel

from .._native import cookies_match


class ChainCookies(Cookies):
    """The session's cookies and the request's, for one chain of redirects. Changes reach the session's."""

    def __init__(self, session: Any, arguments: dict[str, Any], request: Any) -> None:
        super().__init__()
        self._kept = None if arguments["discard_cookies"] or session.discard_cookies else session._cookies
        self._held: list[bytes] | None = None
        self._amended: str | None = None
        for cookies in (session._cookies, arguments["cookies"] and Cookies(arguments["cookies"])):
            # This binds those without a domain to the first host.
            for morsel in cookies.get_cookies_for_curl(request) if cookies else ():
                self.jar.set_cookie(morsel.to_cookiejar_cookie())

    def header(self, url: str) -> str | None:
        return "; ".join(f"{cookie.name}={cookie.value}" for cookie in self._sent_to(url)) or None

    def get_cookies_for_curl(self, request: Any) -> list[CurlMorsel]:
        morsels: list[CurlMorsel] = super().get_cookies_for_curl(request)
        if self._amended is None:
            return morsels
        host, own = urlsplit(request.url).hostname or "", {morsel.name: morsel for morsel in morsels}
        pairs = (pair.partition("=")[::2] for pair in self._amended.split("; ") if pair)
        return [replace(own.get(name) or CurlMorsel(name, "", host), value=value) for name, value in pairs]

    def update_cookies_from_curl_changes(self, changes: list[bytes]) -> None:
        super().update_cookies_from_curl_changes(changes)
        if self._held is not None:
            self._held += changes
        elif self._kept is not None:
            self._kept.update_cookies_from_curl_changes(changes)

    def hold(self, amended: str | None) -> None:
        """Other requests must not send a new cookie before the cache has seen the reply that set it. This one
        sends the `amended` header, if there is one."""
        self._held, self._amended = [], amended

    def release(self) -> None:
        changes, self._held = self._held, None
        if changes and self._kept is not None:
            self._kept.update_cookies_from_curl_changes(changes)

    def receive(self, url: str, lines: list[str], into: Cookies) -> None:
        parts, changes = urlsplit(url), []
        host = parts.hostname or ""
        for (name, value), *rest in parse_ns_headers(lines):
            attributes = dict(rest)
            domain, path = (attributes.get("domain") or "").lower().lstrip("."), attributes.get("path") or ""
            age = attributes.get("max-age") or ""
            expires = int(time.time()) + int(age) if age.lstrip("-").isdigit() else attributes.get("expires")
            if value is None or (domain and not cookies_match([(domain, True, "/", False)], url)[0]):
                continue
            morsel = CurlMorsel(
                name,
                value,
                hostname=f".{domain}" if domain else host,
                subdomains=bool(domain),
                path=path if path.startswith("/") else parts.path.rpartition("/")[0] or "/",
                secure="secure" in attributes,
                expires=int(expires or 0),
            )
            is_expired = expires is not None and expires <= time.time()
            changes.append((b"DELETE\t" if is_expired else b"SET\t") + morsel.to_curl_format().encode())  # type: ignore[no-untyped-call]
            into.set(name, value, domain=attributes.get("domain") or "", path=path or "/")
        self.update_cookies_from_curl_changes(changes)

    def _sent_to(self, url: str) -> list[Cookie]:
        live = [cookie for cookie in self.jar if not cookie.is_expired()]
        scopes = [(it.domain.lstrip("."), it.domain_specified, it.path, bool(it.secure)) for it in live]
        return list(compress(live, cookies_match(scopes, url))) if live else []
