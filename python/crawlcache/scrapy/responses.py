"""Scrapy's responses to and from the cache. What HTTP does not hold is kept as JSON in a note."""

from __future__ import annotations

import json
from functools import lru_cache
from ipaddress import ip_address
from typing import TYPE_CHECKING, Any

from scrapy.http import Headers, Request, Response, TextResponse
from scrapy.responsetypes import responsetypes

if TYPE_CHECKING:
    from .._native import Fetch, Hit

_NOTE = "scrapy"
_PLAIN = {Response, TextResponse, *responsetypes.classes.values()}
_OWN_ATTRIBUTES = {*TextResponse.attributes}
_INCOMPLETE = {"dataloss", "download_stopped"}
# Older releases spell every name in title case, and look names up in that.
_TITLES_NAMES = b"a" not in dict(Headers({"a": ""}))


def answered(fetch: Fetch, request: Request, response: Response) -> Hit | None:
    return fetch.answered(
        response.status, None, response.protocol or "HTTP/1.1", response.headers, request.headers
    )


def add_owed_cookies(fetch: Fetch, response: Response) -> None:
    for line in fetch.owed_cookies:
        response.headers.appendlist("Set-Cookie", line.encode("latin-1"))


def store(fetch: Fetch, request: Request, response: Response) -> None:
    flags = [flag for flag in response.flags if flag != "cached"]
    if not _INCOMPLETE.isdisjoint(flags):
        return fetch.abandon()
    extras: dict[str, Any] = {}
    if type(response) not in _PLAIN:
        extras = {
            name: getattr(response, name) for name in response.attributes if name not in _OWN_ATTRIBUTES
        }
        extras["_class"] = _name_of(type(response))
    if encoding := getattr(response, "_encoding", None):
        extras |= {"encoding": encoding, "_class": _name_of(type(response))}
    if response.url != request.url and response.url != request.url.partition("#")[0]:
        extras["url"] = response.url
    if flags:
        extras["flags"] = flags
    try:
        note = _note_of_address(response.ip_address)
        if extras:
            note = json.dumps(json.loads(note) | extras).encode()
        is_faithful = not extras or extras.items() <= json.loads(note).items()
    except (TypeError, ValueError):
        is_faithful = False
    fetch.finish(response.body, None, {_NOTE: note}) if is_faithful else fetch.abandon()


def replay(hit: Hit, request: Request) -> Response | None:
    """The response, unless its class is not one that this program has."""
    note, body = hit.note(_NOTE) or b"{}", hit.body
    extras = _extras(note) if b"," in note or b"_class" in note or b"[" in note else _unchanging_extras(note)
    headers = Headers()
    hit.group_headers(headers)
    if _TITLES_NAMES:
        headers = Headers(dict(dict.items(headers)))
    url = request.url
    cls: type[Response] | None
    if "_class" in extras:
        cls = _find_class(extras.pop("_class"), Response)
    elif (cls := _class_of_type(hit.header("content-type"))) is Response:
        cls = responsetypes.from_args(headers=headers, url=extras.get("url", url), body=body)
    if cls is None:
        return None
    response = cls(**{"url": url, "status": hit.status, "body": body, "protocol": hit.version, **extras})
    response.headers = headers
    request.meta["cache_timestamp"] = hit.checked_at
    return response


def _name_of(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def _find_class(name: str, base: type[Response]) -> type[Response] | None:
    """Looks among the classes that exist, so that a record never has anything imported."""
    if _name_of(base) == name:
        return base
    return next(filter(None, (_find_class(name, each) for each in base.__subclasses__())), None)


@lru_cache(maxsize=256)
def _class_of_type(content_type: bytes | None) -> type[Response]:
    return responsetypes.from_content_type(content_type) if content_type else Response


@lru_cache(maxsize=1024)
def _note_of_address(address: object) -> bytes:
    return json.dumps({"ip_address": str(address)} if address else {}).encode()


def _extras(note: bytes) -> dict[str, Any]:
    extras: dict[str, Any] = json.loads(note)
    if "ip_address" in extras:
        extras["ip_address"] = ip_address(extras["ip_address"])
    return extras


_unchanging_extras = lru_cache(maxsize=1024)(_extras)
