"""scrapy-playwright's download handler, with its browser's requests and its pages in the cache."""

from __future__ import annotations

import json
from functools import partial
from typing import TYPE_CHECKING, Any

from scrapy.http import Headers, HtmlResponse
from scrapy_playwright.handler import DEFAULT_CONTEXT_NAME, ScrapyPlaywrightDownloadHandler

from .._native import Render, Snapshot
from ..playwright.calls import Pace
from ..playwright.contexts import settings_of
from ..playwright.routing import router_of
from ..playwright.snapshots import find_in_context, watch
from .adapters import remember
from .settings import open_cache, options

if TYPE_CHECKING:
    from scrapy.crawler import Crawler
    from scrapy.http import Request, Response

# With any of these the spider wants more of the browser than the page's HTML.
_LIVE = (
    "playwright_include_page",
    "playwright_page",
    "playwright_page_event_handlers",
    "playwright_page_init_callback",
)


def _without_cookies(headers: Headers) -> dict[str, str]:
    lines = {
        name.decode("latin-1").lower(): b", ".join(values).decode("latin-1")
        for name, values in headers.items()
    }
    return {name: value for name, value in lines.items() if name not in ("cookie", "set-cookie")}


class _YieldingRoute:
    """Turns scrapy-playwright's `continue_`, which goes straight to the network, into a `fallback` to us."""

    def __init__(self, route: Any) -> None:
        self._route, self.abort = route, route.abort

    async def continue_(self, **overrides: Any) -> None:
        if "headers" in overrides:
            # The browser's own cookies are sent whatever the headers say.
            own = await self._route.request.all_headers()
            headers = {name.lower(): value for name, value in overrides["headers"].items()}
            headers.pop("cookie", None)
            overrides["headers"] = headers | ({"cookie": own["cookie"]} if "cookie" in own else {})
        await self._route.fallback(**overrides)


class DownloadHandler(ScrapyPlaywrightDownloadHandler):  # type: ignore[misc]
    """The add-on puts this in the place of scrapy-playwright's own."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._cache = open_cache(crawler.settings, None, options(crawler.settings))
        self._renders: dict[Request, Render] = {}

    async def _create_browser_context(self, *arguments: Any, **named: Any) -> Any:
        wrapper = await super()._create_browser_context(*arguments, **named)
        settings_of(wrapper.context, is_new=True)
        await router_of(wrapper.context, self._cache, {})
        return wrapper

    def _make_request_handler(self, *arguments: Any, **named: Any) -> Any:
        handler = super()._make_request_handler(*arguments, **named)

        async def handle(route: Any, request: Any) -> None:
            await handler(_YieldingRoute(route), request)

        return handle

    async def _create_page(self, request: Request, spider: Any) -> Any:
        page = await super()._create_page(request=request, spider=spider)
        if render := self._renders.get(request):
            watch(await router_of(page.context, self._cache, {}), page, render, False)
        return page

    async def _download_request(self, request: Request, spider: Any = None) -> Response:
        found = await self._find(request, spider or self._crawler.spider)
        response: Response
        if found is None:
            response = await super()._download_request(request, spider)
        elif isinstance(found, Snapshot):
            self._note(request, found)
            headers, body, flags = json.loads(found.extra), found.html.encode(), ["playwright", "cached"]
            response = HtmlResponse(found.url, found.status, headers, body, flags, request, encoding="utf-8")
        else:
            self._renders[request] = found
            try:
                response = await super()._download_request(request, spider)
                if isinstance(response, HtmlResponse):
                    extra = json.dumps(_without_cookies(response.headers)).encode()
                    url, status = response.url, response.status
                    store = partial(found.store, url, status, response.text, extra=extra, is_blank=False)
                    self._note(request, await Pace(True, self._cache._native.is_remote).call(store))
            finally:
                self._renders.pop(request).abandon()
        return response

    def _note(self, request: Request, page: Snapshot) -> None:
        self.stats.inc_value(f"crawlcache/page/{page.outcome}")
        remember(request, self._cache, page.info)

    async def _find(self, request: Request, spider: Any) -> Snapshot | Render | None:
        """`None` if the spider wants a live page."""
        meta = request.meta
        methods = meta.get("playwright_page_methods") or ()
        steps = [
            (getattr(each, "method", None), getattr(each, "args", None), getattr(each, "kwargs", None))
            for each in (methods.values() if isinstance(methods, dict) else methods)
        ]
        only_waits = all(isinstance(method, str) and method.startswith("wait_for") for method, *_ in steps)
        control = {**meta.get("crawlcache", {})}
        control["retry"] = control.get("retry") or bool(meta.get("retry_times"))
        control["bypass"] = control.get("bypass") or bool(meta.get("dont_cache"))
        if not only_waits or request.method != "GET" or any(map(meta.get, _LIVE)):
            if not any(control.values()):
                return None
            # A live page with options of its own stays out of the cache altogether.
            control["bypass"] = True
        name = meta.get("playwright_context", DEFAULT_CONTEXT_NAME)
        async with self.context_launch_lock:
            wrapper = self.context_wrappers.get(name) or await self._create_browser_context(
                name=name, context_kwargs=meta.get("playwright_context_kwargs"), spider=spider
            )
        key = ["scrapy", meta.get("playwright_page_goto_kwargs"), steps]
        router = await router_of(wrapper.context, self._cache, {})
        return await find_in_context(router, request.url, key, control, _without_cookies(request.headers))

    async def _close(self) -> None:
        await super()._close()
        self._cache.close()
