"""Every door behind one blocking interface. Without a cache, each is the plain client."""

import asyncio
import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from http.cookiejar import CookieJar
from types import SimpleNamespace

import aiohttp
import curl_cffi.requests
import httpx
import httpx2
import requests
import scrapy
from scrapy.crawler import AsyncCrawlerRunner
from scrapy.exceptions import DontCloseSpider

import crawlcache

LOOP = asyncio.new_event_loop()
threading.Thread(target=LOOP.run_forever, daemon=True).start()
FRAMING = {"content-length", "content-encoding", "transfer-encoding"}


def run(coroutine):
    context = contextvars.copy_context()

    async def in_context():
        return await context.run(LOOP.create_task, coroutine)

    return asyncio.run_coroutine_threadsafe(in_context(), LOOP).result(30)


@dataclass
class Got:
    status: int
    reason: str | None
    headers: list
    body: bytes
    url: str
    history: list
    response: object = field(compare=False, repr=False)

    def __post_init__(self):
        self.length = {name.lower(): value for name, value in self.headers}.get("content-length")
        self.headers = [line for line in self.headers if line[0].lower() not in FRAMING]
        self.from_cache = getattr(self.response, "from_cache", None)
        self.info = getattr(self.response, "cache_info", None)
        self.text = self.body.decode("latin-1")


def latin1(lines):
    return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in lines]


class Client:
    def get(self, url, **options):
        return self.request("GET", url, **options)

    def post(self, url, body, content_type="application/x-www-form-urlencoded", headers=()):
        return self.request("POST", url, {"Content-Type": content_type, **dict(headers)}, body.encode())

    def get_all(self, urls, at_once=16):
        with ThreadPoolExecutor(at_once) as pool:
            return list(pool.map(self.get, urls))

    def texts(self, urls):
        """All at once; `None` for one that fails."""
        with ThreadPoolExecutor(len(urls)) as pool:
            return [
                None if each.exception() else each.result().text
                for each in [pool.submit(self.get, url) for url in urls]
            ]

    def cookies(self):
        return {
            cookie.name: cookie.value for cookie in getattr(self.session.cookies, "jar", self.session.cookies)
        }

    def flush(self):
        """For a client whose cache is in another process."""

    def close(self):
        self.session.close()


class Requests(Client):
    def __init__(self, cache):
        self.session = crawlcache.requests.CachedSession(cache) if cache else requests.Session()

    def request(self, method, url, headers=None, body=None, follow=True):
        response = self.session.request(
            method, url, headers=headers, data=body, allow_redirects=follow, timeout=10
        )
        history = [(hop.status_code, hop.url) for hop in response.history]
        lines = list(response.headers.items())
        assert lines == [(name, response.raw.headers[name]) for name in response.raw.headers]
        return Got(
            response.status_code, response.reason, lines, response.content, response.url, history, response
        )

    def stream(self, url):
        with self.session.get(url, stream=True, timeout=10) as response:
            yield from response.iter_content(1 << 16)


class Httpx(Client):
    library, door = httpx, crawlcache.httpx
    # Loading the certificates for each client would take most of the tests' time.
    OPTIONS = {"verify": False, "timeout": 10}  # noqa: RUF012

    def __init__(self, cache):
        self.session = (
            self.door.CachedClient(cache, **self.OPTIONS) if cache else self.library.Client(**self.OPTIONS)
        )

    def send(self, *args, **options):
        return self.session.request(*args, **options)

    def request(self, method, url, headers=None, body=None, follow=True):
        response = self.send(method, url, headers=headers, content=body, follow_redirects=follow)
        assert response.elapsed.total_seconds() >= 0
        history = [(hop.status_code, str(hop.url)) for hop in response.history]
        lines = latin1(response.headers.raw)
        return Got(
            response.status_code,
            response.reason_phrase,
            lines,
            response.content,
            str(response.url),
            history,
            response,
        )

    def stream(self, url):
        with self.session.stream("GET", url) as response:
            yield from response.iter_bytes()


class Httpx2(Httpx):
    library, door = httpx2, crawlcache.httpx2


class HttpxTransport(Httpx):
    def __init__(self, cache):
        inner = httpx.HTTPTransport(verify=False)
        self.session = httpx.Client(
            transport=crawlcache.httpx.CacheTransport(cache, inner) if cache else inner
        )


def blocking(chunks):
    async def step():
        return await anext(chunks, None)

    try:
        while (chunk := run(step())) is not None:
            yield chunk
    finally:
        run(chunks.aclose())


class AsyncHttpx(Httpx):
    def __init__(self, cache):
        self.session = (
            self.door.AsyncCachedClient(cache, **self.OPTIONS)
            if cache
            else self.library.AsyncClient(**self.OPTIONS)
        )

    def send(self, *args, **options):
        return run(self.session.request(*args, **options))

    def stream(self, url):
        async def chunks():
            async with self.session.stream("GET", url) as response:
                async for chunk in response.aiter_bytes():
                    yield chunk

        return blocking(chunks())

    def close(self):
        run(self.session.aclose())


class AsyncHttpx2(AsyncHttpx):
    library, door = httpx2, crawlcache.httpx2


class Aiohttp(Client):
    def __init__(self, cache):
        async def make():
            middlewares = [crawlcache.aiohttp.middleware(cache)] if cache else []
            return aiohttp.ClientSession(middlewares=middlewares, cookie_jar=aiohttp.CookieJar(unsafe=True))

        self.session = run(make())

    def request(self, method, url, headers=None, body=None, follow=True):
        async def send():
            async with self.session.request(
                method, url, headers=headers, data=body, allow_redirects=follow
            ) as response:
                return response, await response.read()

        response, content = run(send())
        history = [(hop.status, str(hop.url)) for hop in response.history]
        return Got(
            response.status,
            response.reason,
            latin1(response.raw_headers),
            content,
            str(response.url),
            history,
            response,
        )

    def stream(self, url):
        async def chunks():
            async with self.session.get(url) as response:
                async for chunk in response.content.iter_any():
                    yield chunk

        return blocking(chunks())

    def cookies(self):
        return {morsel.key: morsel.value for morsel in self.session.cookie_jar}

    def close(self):
        run(self.session.close())


class Curl(Client):
    def __init__(self, cache):
        self.session = crawlcache.curl_cffi.CachedSession(cache) if cache else curl_cffi.requests.Session()

    def send(self, *args, **options):
        return self.session.request(*args, **options)

    def request(self, method, url, headers=None, body=None, follow=True):
        response = self.send(method, url, headers=headers, data=body, allow_redirects=follow)
        history = [(hop.status_code, hop.url) for hop in response.history]
        return Got(
            response.status_code,
            response.reason,
            latin1(response.headers.raw),
            response.content,
            response.url,
            history,
            response,
        )

    def stream(self, url):
        with self.session.stream("GET", url) as response:
            yield from response.iter_content()


class AsyncCurl(Curl):
    def __init__(self, cache):
        self.session = (
            crawlcache.curl_cffi.AsyncCachedSession(cache) if cache else curl_cffi.requests.AsyncSession()
        )

    def send(self, *args, **options):
        return run(self.session.request(*args, **options))

    def stream(self, url):
        async def chunks():
            async with self.session.stream("GET", url) as response:
                async for chunk in response.aiter_content():
                    yield chunk

        return blocking(chunks())

    def close(self):
        run(self.session.close())


class Idle(scrapy.Spider):
    name = "idle"


class ScrapyAddon(Client):
    """A running crawler, whose engine downloads what it is given."""

    def settings(self, cache):
        options = {
            f"CRAWLCACHE_{name.upper()}": value for name, value in cache._options.items() if value is not None
        }
        return {"ADDONS": {"crawlcache.scrapy.Addon": 100}, "CRAWLCACHE_DIR": cache._location, **options}

    def __init__(self, cache, **settings):
        self.is_cached = bool(cache)
        quiet = dict.fromkeys(
            ["TWISTED_REACTOR_ENABLED", "TELNETCONSOLE_ENABLED", "REMOTE_CONTROL_ENABLED", "RETRY_ENABLED"],
            False,
        )
        settings = (
            quiet
            | {"CONCURRENT_REQUESTS_PER_DOMAIN": 16}
            | (self.settings(cache) if cache else {})
            | settings
        )

        async def start():
            runner, idle = AsyncCrawlerRunner(settings), asyncio.Event()
            self.crawler = runner.create_crawler(Idle)

            def keep_open():
                idle.set()
                raise DontCloseSpider

            self.crawler.signals.connect(keep_open, scrapy.signals.spider_idle, weak=False)
            self.crawl = runner.crawl(self.crawler)
            waiting = asyncio.create_task(idle.wait())
            await asyncio.wait([self.crawl, waiting], return_when="FIRST_COMPLETED")
            waiting.cancel()
            if self.crawl.done():
                self.crawl.result()

        run(start())

    def request(self, method, url, headers=None, body=None, follow=True, meta=None):
        meta = {"dont_redirect": not follow, "crawlcache": crawlcache.adapter._CONTROL.get(), **(meta or {})}
        headers = dict(headers or {})
        cookies = (
            dict(pair.split("=") for pair in headers.pop("Cookie").split("; "))
            if "Cookie" in headers
            else None
        )
        request = scrapy.Request(
            url, method=method, headers=headers, body=body, cookies=cookies, meta=meta, dont_filter=True
        )
        response = run(self.crawler.engine.download_async(request))
        meta = response.request.meta
        history = list(zip(meta.get("redirect_reasons", []), meta.get("redirect_urls", []), strict=True))
        lines = latin1((name, value) for name, values in response.headers.items() for value in values)
        marks = SimpleNamespace(scrapy=response)
        if self.is_cached:
            marks.from_cache, marks.cache_info = (
                "cached" in response.flags,
                crawlcache.scrapy.cache_info(response),
            )
        return Got(
            response.status, type(response).__name__, lines, response.body, response.url, history, marks
        )

    def cookies(self):
        middlewares = self.crawler.engine.downloader.middleware.middlewares
        jars = next(each.jars for each in middlewares if hasattr(each, "jars"))
        jar: CookieJar = jars[None].jar
        return {cookie.name: cookie.value for cookie in jar}

    def close(self):
        async def stop():
            if not self.crawl.done():
                await self.crawler.stop_async()
                await self.crawl

        run(stop())


class ScrapyStorage(ScrapyAddon):
    def settings(self, cache):
        settings = super().settings(cache) | {"ADDONS": {}, "HTTPCACHE_ENABLED": True}
        settings.pop("CRAWLCACHE_TTL", None)
        return settings | {"HTTPCACHE_STORAGE": "crawlcache.scrapy.CacheStorage"}


STREAMING = [Requests, Httpx, HttpxTransport, AsyncHttpx, Httpx2, AsyncHttpx2, Aiohttp, Curl, AsyncCurl]
WHOLE_ENGINE = [*STREAMING, ScrapyAddon]
EVERY = [*WHOLE_ENGINE, ScrapyStorage]
