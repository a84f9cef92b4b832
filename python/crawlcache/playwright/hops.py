"""A request that the browser waits on. Playwright routes only the first URL of a redirect, so the later
ones are caught over the DevTools protocol."""

from __future__ import annotations

from base64 import b64decode, b64encode
from contextlib import suppress
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from playwright.sync_api import Error as PlaywrightError

from .calls import done

_OF_THE_WIRE = ("content-encoding", "content-length", "transfer-encoding")
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


class Answer(NamedTuple):
    status: int
    headers: list[tuple[str, str]]
    body: bytes
    age: float
    outcome: str

    @property
    def lines(self) -> list[tuple[str, str]]:
        """The headers that describe the decoded body, in lower case."""
        return [(name.lower(), value) for name, value in self.headers if name.lower() not in _OF_THE_WIRE]

    @property
    def is_redirect(self) -> bool:
        return self.status in (301, 302, 303, 307, 308) and "location" in dict(self.lines)


class Hop:
    url: str
    method: str
    kind: str
    headers: dict[str, str]
    body: bytes
    page: Any = None
    # It is for the page's own document.
    is_main: bool = False

    async def fulfill(self, answer: Answer) -> None:
        raise NotImplementedError

    async def abort(self, is_offline: bool = False) -> None:
        raise NotImplementedError

    async def leave(self) -> None:
        """Lets the browser make the request."""
        raise NotImplementedError

    @property
    def whole_body(self) -> bytes | None:
        """`None` for what streams, and for an upload, whose files the browser does not show."""
        is_stream = self.kind in ("eventsource", "media") or self.headers.get("accept") == "text/event-stream"
        is_form = self.headers.get("content-type", "").startswith("multipart/")
        is_upload = is_form and (not self.body or b'; filename="' in self.body)
        return None if is_stream or is_upload else self.body


class FirstHop(Hop):
    def __init__(self, route: Any, headers: dict[str, str]) -> None:
        request, self._route, self.headers = route.request, route, headers
        self.url, self.method, self.kind = request.url, request.method, request.resource_type
        self.body = request.post_data_buffer or b""
        # A service worker's request has no frame, and a popup's first has no page.
        with suppress(PlaywrightError):
            self.page = request.frame.page
            self.is_main = request.is_navigation_request() and request.frame.parent_frame is None

    async def fulfill(self, answer: Answer) -> None:
        headers: dict[str, str] = {}
        for name, value in answer.lines:
            separator = "\n" if name == "set-cookie" else ", "
            headers[name] = headers[name] + separator + value if name in headers else value
        await done(self._route.fulfill(status=answer.status, headers=headers, body=answer.body))

    async def abort(self, is_offline: bool = False) -> None:
        await done(self._route.abort("internetdisconnected" if is_offline else "failed"))

    async def leave(self) -> None:
        await done(self._route.fallback())


class LaterHop(Hop):
    def __init__(self, session: Any, event: dict[str, Any], before: Hop | None) -> None:
        request, self._session, self._id = event["request"], session, event["requestId"]
        self.url, self.method, self.kind = request["url"], request["method"], event["resourceType"].lower()
        self.body = b"".join(b64decode(each.get("bytes", "")) for each in request.get("postDataEntries", ()))
        self.headers = {name.lower(): value for name, value in request["headers"].items()}
        if before:
            self.page, self.is_main, self.kind = before.page, before.is_main, before.kind
            self.headers |= _carried(before, self.url)

    async def fulfill(self, answer: Answer) -> None:
        await self._send(
            "fulfillRequest",
            responseCode=answer.status,
            responsePhrase=_PHRASES.get(answer.status, "Unknown"),
            responseHeaders=[{"name": name, "value": value} for name, value in answer.lines],
            body=b64encode(answer.body).decode(),
        )

    async def abort(self, is_offline: bool = False) -> None:
        await self._send("failRequest", errorReason="InternetDisconnected" if is_offline else "Failed")

    async def leave(self) -> None:
        await self._send("continueRequest")

    async def _send(self, method: str, **parameters: Any) -> None:
        await done(self._session.send(f"Fetch.{method}", {"requestId": self._id, **parameters}))


def _carried(before: Hop, url: str) -> dict[str, str]:
    """Headers that an earlier route may have set, of which the browser knows nothing."""
    if urlsplit(before.url)[:2] != urlsplit(url)[:2]:
        return {
            name: before.headers[name] for name in ("user-agent", "accept-language") if name in before.headers
        }
    own = ("cookie", "content-length", "content-type", "origin", "referer")
    return {name: value for name, value in before.headers.items() if name not in own}
