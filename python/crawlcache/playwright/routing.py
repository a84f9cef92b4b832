"""A browser context's requests, through the HTTP layer."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from playwright.sync_api import Error as PlaywrightError

from .. import _native
from ..adapter import amend, take_control
from ..cache import CacheLike, as_cache, take_options
from ..catch_up import Earlier, Reply, catch_up_async
from ..context_proxies import PROXIES
from ..errors import OfflineMiss, SettingError
from .calls import Pace, blocking, done, is_async, run
from .contexts import CREDENTIALS_HEADER, credentials_in, proxy_control, proxy_of, settings_of
from .hops import Answer, FirstHop, Hop, LaterHop

if TYPE_CHECKING:
    from collections.abc import Callable, Coroutine

_ATTRIBUTE = "_crawlcache_router"
_REMEMBERED_REQUESTS = 1000


@dataclass
class Tab:
    """What is known of one page."""

    # The URLs of the latest requests that its DevTools session has let by, by their ids.
    urls: dict[str, str] = field(default_factory=dict)
    # The requests that we answered with a redirect, and whose targets have not come yet.
    redirected: dict[str, Hop] = field(default_factory=dict)
    # If it is being rendered for a snapshot.
    render: _native.Render | None = None
    status: int = 200


def attach(context: Any, cache: CacheLike = None, **options: Any) -> Any:
    """Sends every request of a browser context through the cache. With the async API, await this.

    `options` are those of `crawlcache.control` and of `Cache`.
    """
    if not hasattr(context, "new_page") or not hasattr(context, "route"):
        raise SettingError(f"context: it must be a BrowserContext, not a {type(context).__name__}")
    control, chosen = take_control(options), take_options(options)
    attaching = router_of(context, as_cache(cache, **chosen) if chosen else cache, {**control, **options})
    return attaching if is_async(context) else run(attaching)


async def router_of(context: Any, cache: CacheLike, control: dict[str, Any]) -> Router:
    """The context's router, which is made on the first call."""
    router: Router | None = getattr(context, _ATTRIBUTE, None)
    if router is None:
        router = Router(context, cache, control)
        setattr(context, _ATTRIBUTE, router)
        await router.start()
    return router


class Router:
    """One context, with its cookie jar."""

    def __init__(self, context: Any, cache: CacheLike, control: dict[str, Any]) -> None:
        self.context, self.cache = context, as_cache(cache)
        self.pages = _native.Pages(_native.Adapter(self.cache._native, {}))
        self.pace = Pace(is_async(context), self.cache._native.is_remote, context)
        self.settings = settings_of(context)
        self.control = control | proxy_control(proxy_of(PROXIES.get(context), context.browser))
        self.tabs: dict[Any, Tab] = {}
        self._is_offline = self.cache._options["mode"] == "offline"
        # A wrong option is an error now, rather than in every request.
        self.pages.prepare(("GET", "http://localhost/", {}, b"", control), "", None)

    @property
    def credentials(self) -> dict[str, str]:
        return credentials_in(self.settings.options)

    async def start(self) -> None:
        make_page = self.context.new_page

        # The "page" event alone would come too late for a page's first navigation.
        async def new_page() -> Any:
            page = await done(make_page())
            await self._open_tab(page)
            return page

        self.context.new_page = self._as_callback(new_page)
        await done(self.context.route("**/*", self._as_callback(self._on_route)))
        for page in self.context.pages:
            await self._open_tab(page)

    def _as_callback(self, work: Callable[..., Coroutine[Any, Any, Any]]) -> Any:
        return work if self.pace.is_async else blocking(work)

    async def _open_tab(self, page: Any) -> None:
        if page is None or page in self.tabs:
            return
        tab = self.tabs[page] = Tab()
        page.on("close", lambda _: self.tabs.pop(page, None))

        async def on_paused(event: dict[str, Any]) -> None:
            before = tab.redirected.pop(tab.urls.get(event.get("redirectedRequestId", ""), ""), None)
            hop = LaterHop(session, event, before)
            tab.urls[event["requestId"]] = hop.url
            if len(tab.urls) > _REMEMBERED_REQUESTS:
                del tab.urls[next(iter(tab.urls))]
            if before or (self._is_offline and "redirectedRequestId" in event):
                return await self._settle(hop)
            with suppress(PlaywrightError):
                await hop.leave()

        # Only Chromium has the protocol.
        with suppress(PlaywrightError):
            session = await done(self.context.new_cdp_session(page))
            session.on("Fetch.requestPaused", self._as_callback(on_paused))
            await done(session.send("Fetch.enable"))

    async def _on_route(self, route: Any) -> None:
        with suppress(PlaywrightError):
            hop = FirstHop(route, await done(route.request.all_headers()))
            await self._open_tab(hop.page)
            await (self._settle(hop) if hop.url.startswith(("http://", "https://")) else hop.leave())

    async def _settle(self, hop: Hop) -> None:
        try:
            await self._answer(hop, self.tabs.get(hop.page) or Tab())
        except PlaywrightError:
            # The page has gone, or the browser refuses the reply. A request that is not settled would hang.
            with suppress(PlaywrightError):
                await hop.abort()

    async def _answer(self, hop: Hop, tab: Tab) -> None:
        body, render = hop.whole_body, tab.render
        asked = (hop.method, hop.url, hop.headers | self.credentials, body, self.control)
        prepared = self.pages.prepare(asked, hop.kind, render)

        def note_failure(why: str) -> None:
            if render:
                render.failed(prepared, why)

        try:
            answer = await self.exchange(prepared, hop.method, body)
        except (OfflineMiss, PlaywrightError) as error:
            # The rest of Playwright's message is a log with the request's headers.
            note_failure(str(error).partition("\n")[0])
            return await hop.abort(isinstance(error, OfflineMiss))
        if answer is None:
            note_failure("it cannot go through the cache")
            return await hop.leave()
        if render:
            render.answered(prepared, answer[:4])
        if hop.is_main:
            tab.status = answer.status
        if answer.is_redirect and hop.url in tab.urls.values():
            tab.redirected[hop.url] = hop
        elif answer.is_redirect:
            note_failure("its redirect cannot go through the cache")
            if self._is_offline:
                return await hop.abort(True)
        await hop.fulfill(answer)

    async def exchange(
        self, prepared: _native.BrowserRequest, method: str, body: bytes | None
    ) -> Answer | None:
        """The reply from the cache or the origin; `None` if only the browser can make the request."""
        step = await self.pace.call(self.pages.poll, prepared, None)
        while isinstance(step, _native.Wait):
            await self.pace.sleep(step.pause)
            step = await self.pace.call(self.pages.poll, prepared, step)
        if isinstance(step, _native.Hit):
            return _replay(step)
        try:
            return None if body is None else await self._download(step, prepared, method, body)
        except PlaywrightError:
            if (stale := step.failed()) is None:
                raise
            return _replay(stale)
        finally:
            step.abandon()

    async def _download(
        self, fetch: _native.Fetch, prepared: _native.BrowserRequest, method: str, body: bytes
    ) -> Answer:
        if failure := await catch_up_async(fetch, self._send_earlier, self.pace.sleep):
            return _replay(failure)
        headers = {name.lower(): value for name, value in prepared.headers}
        amend(headers, [(name.lower(), value) for name, value in fetch.amendments])
        response = await self._send(method, fetch.url or prepared.url, headers, fetch.body or body)
        try:
            lines = [(line["name"], line["value"]) for line in response.headers_array]
            if hit := fetch.answered(response.status, response.status_text, "HTTP/1.1", lines):
                return _replay(hit)
            content = await done(response.body())
            length = response.headers.get("content-length", "")
            fetch.finish(content, int(length) if length.isdecimal() else len(content))
            return Answer(response.status, lines, content, 0, "miss")
        finally:
            await done(response.dispose())

    async def _send_earlier(self, earlier: Earlier) -> Reply:
        response = await self._send(*earlier)
        try:
            lines = [(line["name"], line["value"]) for line in response.headers_array]
            return response.status, lines, await done(response.body())
        finally:
            await done(response.dispose())

    async def _send(self, method: str, url: str, headers: dict[str, str], body: bytes) -> Any:
        """The context keeps the cookies of the reply by itself."""
        unsent = (CREDENTIALS_HEADER, "accept-encoding", "content-length")
        # Without this header Playwright would add the context's cookies, which the key has not seen.
        lines = {"cookie": ""} | {
            name.lower(): it for name, it in headers.items() if name.lower() not in unsent
        }
        send = self.context.request.fetch
        return await done(send(url, method=method, headers=lines, data=body or None, max_redirects=0))


def _replay(hit: _native.Hit) -> Answer:
    return Answer(hit.status, hit.text_headers, hit.body, hit.info[2], hit.info[0])
