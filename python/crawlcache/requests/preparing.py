"""Prepares a GET or HEAD as `requests.Session` does, whose own way costs three times as much as a hit."""

from __future__ import annotations

import os
import re
from functools import lru_cache
from typing import Any

from requests import PreparedRequest, Request, Session
from requests.cookies import RequestsCookieJar, merge_cookies
from requests.sessions import merge_hooks, merge_setting
from requests.structures import CaseInsensitiveDict
from requests.utils import NETRC_FILES, get_netrc_auth

# A URL that requests would leave as it is: no user, escape, dot segment or fragment.
_is_settled = re.compile(
    r"https?://[a-z0-9][a-z0-9.-]*(:([1-9]\d{0,3}|[1-5]\d{4}|6[0-4]\d{3}))?"
    r"(?=/)(/[\w~-][\w.~,=+:@-]*)*/?(\?[\w.~,=+:@&/-]+)?",
    re.ASCII,
).fullmatch


def prepare(session: Session, request: Request) -> PreparedRequest | None:
    """`None` for a request that has to go the usual way."""
    has_body = request.data or request.files or request.json is not None
    if request.method not in ("GET", "HEAD") or has_body or request.cookies or type(request.url) is not str:
        return None
    try:
        headers = _merged(tuple(request.headers.items()), tuple(session.headers._store.values()))
    except (AttributeError, TypeError):
        return None

    prepared: Any = PreparedRequest()
    prepared.method = request.method
    is_settled = not (request.params or session.params) and _is_settled(request.url)
    if is_settled:
        prepared.url = request.url
    else:
        prepared.prepare_url(request.url, merge_setting(request.params, session.params))
    prepared.headers = CaseInsensitiveDict.__new__(CaseInsensitiveDict)
    prepared.headers._store = headers.copy()
    prepared._cookies = RequestsCookieJar()
    if getattr(session.cookies, "_cookies", True):
        prepared.prepare_cookies(merge_cookies(prepared._cookies, session.cookies))

    auth = request.auth
    if session.trust_env and not auth and not session.auth:
        auth = get_netrc_auth(request.url) if _has_netrc() else None
    auth = merge_setting(auth, session.auth)
    if auth or not is_settled:
        prepared.prepare_auth(auth, request.url)
    if not request.hooks == session.hooks == prepared.hooks:
        prepared.prepare_hooks(merge_hooks(request.hooks, session.hooks))
    return prepared  # type: ignore[no-any-return]


@lru_cache(maxsize=256)
def _merged(own: Any, sessions: Any) -> Any:
    checked = PreparedRequest()
    checked.prepare_headers(merge_setting(dict(own), dict(sessions), dict_class=CaseInsensitiveDict))
    return checked.headers._store


def _has_netrc() -> bool:
    home = os.environ.get("USERPROFILE" if os.name == "nt" else "HOME")
    return "NETRC" in os.environ or any(os.access(path, os.F_OK) for path in _netrc_paths(home))


@lru_cache(maxsize=1)
def _netrc_paths(home: str | None) -> list[str]:
    return [os.path.expanduser(f"~/{name}") for name in NETRC_FILES]
