"""Rendered pages: a snapshot from the cache, or from the caller's own rendering."""

from __future__ import annotations

import asyncio
import json
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from playwright.sync_api import Error as PlaywrightError

from .. import _native
from ..adapter import take_control
from ..cache import CacheLike, as_cache, take_options
from ..errors import OfflineMiss, SettingError
from .calls import Pace, blocking, done
from .contexts import credentials_in, has_own_scripts, proxy_control, proxy_of, without_passwords
from .routing import Router, Tab, router_of

if TYPE_CHECKING:
    from collections.abc import Callable

    from .._native import Render, Snapshot

    Steps = Callable[[Any], Any]


class _Api:
    def __init__(self, is_async: bool) -> None:
        self._is_async = is_async

    async def snapshot(
        self,
        url: str,
        browser: Any,
        cache: CacheLike = None,
        *,
        render: Steps | None = None,
        key: object = None,
        screenshot: bool = False,
        **options: Any,
    ) -> Snapshot:
        """The page at `url`, rendered only if the cache lacks it or it has changed.

        `browser` is a `Browser`, a function that launches one, or a `BrowserContext`. `render(page)` takes
        the place of `page.goto(url, wait_until="networkidle")`, and `key` must then name what it does.
        `options` are those of `crawlcache.control`, of `Cache` and of `Browser.new_context`.
        """
        if render is not None and key is None:
            raise SettingError(
                "key: name what `render` does, such as key='scrolled', so that its pages stay apart"
            )
        control = {**take_control(options)}
        if chosen := take_options(options):
            cache = as_cache(cache, **chosen)
        if hasattr(browser, "route"):
            if options:
                raise SettingError(f"{next(iter(options))}: the context has its options already")
            router = await router_of(browser, cache, {})
            found = await find_in_context(router, url, [key, screenshot], control)
            if isinstance(found, _native.Snapshot):
                return found
            return await _render(router, found, url, render, screenshot, is_blank=False)

        cache = as_cache(cache)
        pace = Pace(self._is_async, cache._native.is_remote)
        headers = options.get("extra_http_headers", {}) | credentials_in(options)
        named = _name([key, screenshot, without_passwords(options)])
        proxy = proxy_of(options.get("proxy"), browser)
        request = ("GET", url, headers, b"", control | proxy_control(proxy))
        pages = _native.Pages(_native.Adapter(cache._native, {}))
        found = await _look_up(pages, pace, request, named, ([], _saved_state(options), False))
        if isinstance(found, _native.Snapshot):
            return found
        try:
            if set(proxy) <= {"server"} and not credentials_in(options):
                confirmed: Snapshot | None = await pace.call(
                    found.revalidate, headers, proxy.get("server"), is_slow=True
                )
                if confirmed:
                    return confirmed
            launched = await done(browser()) if callable(browser) else browser
            if proxy_of(options.get("proxy"), launched) != proxy:
                # The page was looked up without this proxy, which only the launch has shown.
                found.abandon()
                return await self.snapshot(
                    url, launched, cache, render=render, key=key, screenshot=screenshot, **control, **options
                )
            context = await done(launched.new_context(**{"service_workers": "block", **options}))
            try:
                router = await router_of(context, cache, control)
                return await _render(router, found, url, render, screenshot, is_blank=True)
            finally:
                await done(context.close())
        finally:
            found.abandon()


snapshot = blocking(_Api(is_async=False).snapshot)
snapshot_async = _Api(is_async=True).snapshot


def _name(parts: object) -> str:
    return json.dumps(parts, sort_keys=True, default=str)


def _saved_state(options: dict[str, Any]) -> str | None:
    """A file of cookies and storage counts by what it holds."""
    state = options.get("storage_state")
    held = state if state is None or isinstance(state, dict) else Path(state).read_text(encoding="utf-8")
    return _name(held) if held else None


async def _look_up(
    pages: _native.Pages, pace: Pace, request: _native._Request, name: str, state: _native._BrowserState
) -> Snapshot | Render:
    started = time.monotonic()
    while True:
        found: Snapshot | Render | float = await pace.call(
            pages.look_up, request, name, state, time.monotonic() - started
        )
        if not isinstance(found, float):
            return found
        await pace.sleep(found)


async def find_in_context(
    router: Router, url: str, key: object, control: dict[str, Any], headers: dict[str, str] | None = None
) -> Snapshot | Render:
    """Looks a page up for a context, whose options, cookies and storage all say who is asking."""
    context, control = router.context, router.control | control
    extra, options = await router.settings.headers(), router.settings.options
    try:
        state = await done(context.storage_state(indexed_db=True))
    except PlaywrightError:
        # A database that cannot be read is like no other.
        state, key = await done(context.storage_state()), [key, uuid4()]
    cookies = [(each["domain"], each["name"], each["value"]) for each in state["cookies"]]
    storage = sorted(
        (each["origin"], sorted(map(_name, [*each["localStorage"], *each.get("indexedDB", ())])))
        for each in state["origins"]
    )
    held, own = (
        (cookies, _name(storage) if storage else None, has_own_scripts(context)),
        extra | router.credentials,
    )
    request = ("GET", url, own | (headers or {}), b"", control)
    found = await _look_up(router.pages, router.pace, request, _name([key, without_passwords(options)]), held)
    if isinstance(found, _native.Snapshot):
        return found
    try:
        return await _check(router, found, own, held) or found
    except BaseException:
        found.abandon()
        raise


async def _check(
    router: Router, render: Render, headers: dict[str, str], state: _native._BrowserState
) -> Snapshot | None:
    """Repeats a snapshot's requests with the context's own client, and so through its proxy."""

    async def repeat(index: int, request: _native.BrowserRequest) -> None:
        with suppress(PlaywrightError, OfflineMiss):
            if answer := await router.exchange(request, "GET", b""):
                render.checked(index, answer[:4], answer.outcome == "stale")

    while requests := render.next_requests(headers, state):
        repeats = [repeat(*each) for each in enumerate(requests)]
        for each in [asyncio.gather(*repeats)] if router.pace.is_async else repeats:
            await each
    cookies, confirmed = render.cookies(), render.confirm()
    if confirmed and cookies:
        await done(router.context.add_cookies(cookies))
    return confirmed


def watch(router: Router, page: Any, render: Render, screenshot: bool) -> Tab:
    """Has the page's requests noted from now until it is closed."""
    render.start(screenshot)
    if has_own_scripts(router.context) and not render.is_named:
        render.spoil("its context has scripts that the key does not hold; name the user with identity=")
    page.on("websocket", lambda _: render.spoil("it opens a WebSocket, which cannot go through the cache"))
    tab = router.tabs[page]
    tab.render = render
    return tab


async def _render(
    router: Router,
    render: Render,
    url: str,
    steps: Steps | None,
    screenshot: bool,
    is_blank: bool,
) -> Snapshot:
    page = None
    try:
        page = await done(router.context.new_page())
        tab = watch(router, page, render, screenshot)
        await done(steps(page) if steps else page.goto(url, wait_until="networkidle"))
        if not page.url.startswith(("http://", "https://")):
            render.spoil(f"the browser is at {page.url}")
        html, picture = await done(page.content()), await done(page.screenshot()) if screenshot else None
        store = partial(render.store, page.url, tab.status, html, screenshot=picture, is_blank=is_blank)
        stored: Snapshot = await router.pace.call(store)
        return stored
    finally:
        render.abandon()
        if page is not None:
            await done(page.close())
