"""Silkweb's cache classes, alone and inside the real package."""

import asyncio
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partialmethod

import httpx
import pytest
import silkweb
from origin import Answer, redirect
from playwright.async_api import BrowserType
from silkweb.cache import CacheManager as SilkwebManager
from silkweb.exceptions import SilkwebConfigError
from silkweb.fetch.tiers.playwright_fetcher import shutdown_playwright_pools
from silkweb.parse.page import SilkPage

import crawlcache
from crawlcache import CacheManager, HttpCache, RenderedPageCache
from testbed.redis import Redis

TEXT = "Enough text for Silkweb to want no browser. " * 20


def run(coroutine):
    with ThreadPoolExecutor() as thread:
        return thread.submit(asyncio.run, coroutine).result()


@pytest.fixture(scope="module")
def redis():
    with Redis() as server:
        yield server


@pytest.fixture(params=["sqlite", "redis", "memory"])
def backend(request, tmp_path):
    if request.param == "redis":
        return {"backend": "redis", "redis_url": request.getfixturevalue("redis").access(tmp_path.name)[0]}
    return {"backend": request.param, "sqlite_path": str(tmp_path / "cache.sqlite")}


@pytest.fixture
def configured(tmp_path):
    silkweb.configure(cache_backend="sqlite", cache_path=str(tmp_path), respect_robots=False, max_tier=0)
    return tmp_path


def get(cache, *urls):
    async def fetch():
        async with httpx.AsyncClient(transport=cache.wrap_transport(httpx.AsyncHTTPTransport())) as client:
            return [(await client.get(url)).content for url in urls]

    return run(fetch())


def test_pages_come_back_whole_in_every_version(backend):
    pages, url = RenderedPageCache(**backend), "https://a.example/"
    first = SilkPage(f"<title>é</title><p>{TEXT}", url=f"{url}x", headers={"a": "b"}, fetch_tier=2)
    first._network_log = [{"url": "api"}]
    for name, page in [("1", first), ("2", SilkPage("<p>2")), ("3", SilkPage("<p>down", status=503))]:
        pages.set(url, name, page)
    pages.set("https://b.example/", "1", first)

    hit = pages.get(url, "1")
    assert isinstance(hit, SilkPage) and hit.markdown == first.markdown
    assert vars(hit) | {"_lxml_root": None} == vars(first) | {"_lxml_root": None}
    # Version 2 was also filed under its hash, before 3 was refused.
    assert (pages.get_latest(url).text, pages.get(url, "3"), pages.stats()["entries"]) == ("2", None, 4)
    pages.ttl_seconds = 0
    assert (pages.get_latest(url), pages.get(url, "2").html) == (None, "<p>2")
    pages.clear("a.example")
    assert pages.get(url, "1") is None and pages.get("https://b.example/", "1")


def test_replies_last_for_ever_or_are_revalidated(backend, origin):
    origin.answer = lambda seen: Answer(
        "page", 304 if "If-None-Match" in seen.headers else 200, [("ETag", '"1"')]
    )
    assert get(HttpCache(**backend), origin("/a"), origin("/a")) == [b"page"] * 2
    assert get(HttpCache(ttl_s=1e-6, **backend), origin("/b"), origin("/b")) == [b"page"] * 2
    assert [(each.path, "If-None-Match" in each.headers) for each in origin.seen] == [
        ("/a", False),
        ("/b", False),
        ("/b", True),
    ]
    transport = httpx.AsyncHTTPTransport()
    assert HttpCache(enabled=False).wrap_transport(transport) is transport


def test_the_size_limit_evicts_and_keeps_the_rest(origin, tmp_path):
    origin.answer = lambda seen: Answer(os.urandom(50_000), type="image/png")
    cache = HttpCache(max_size_bytes=1_000_000, sqlite_path=str(tmp_path / "http.sqlite"))
    get(cache, *(origin(f"/{number}") for number in range(60)))
    cache._enforce_max_size()
    assert cache.stats()["size_bytes"] <= 1_000_000
    assert 3 < cache.cache.stats()["entries"] < 20


def test_clear_takes_one_layer_or_one_domain(configured, origin):
    manager = CacheManager.from_config()
    hosts = [f"{name}:{origin.server_port}" for name in ("127.0.0.1", "localhost")]
    for host in hosts:
        get(manager.http, f"http://{host}/")
        manager.page.set(f"http://{host}/", "1", SilkPage("<p>page"))
        manager.selectors.set(host, "hash", {"title": ["h1"]})

    def held():
        stats = manager.stats()
        return manager.http.cache.stats()["entries"], stats["page"]["entries"], stats["selectors"]["entries"]

    manager.clear(domain=hosts[0])
    assert held() == (1, 1, 1) and manager.page.get_latest(f"http://{hosts[1]}/")
    manager.clear(layer="http")
    assert held() == (0, 1, 1)
    silkweb.configure(cache_backend="diskcache")
    with pytest.raises(SilkwebConfigError):
        CacheManager.from_config()


def test_install_puts_all_three_layers_into_silkweb(configured, origin):
    origin.answer = lambda seen: f"<h1>{seen.headers.get('Authorization', 'nobody')}</h1><p>{TEXT}<!-- a -->"
    crawlcache.silkweb.install()

    async def names():
        users = [
            {},
            {"headers": {"Authorization": "ann"}},
            {},
            {"headers": {"Authorization": "ann"}},
            {"no_cache": True},
        ]
        return [(await silkweb.async_fetch(origin(), **user)).css_first("h1").text for user in users]

    assert run(names()) == ["nobody", "ann", "nobody", "ann", "nobody"]
    assert origin.take().count("GET /") == 2
    SilkwebManager.from_config().selectors.set("a.example", "hash", {"title": ["h1"]})
    stats = silkweb.cache.stats()
    assert (stats["page"]["entries"], stats["selectors"]["entries"]) == (2, 1)
    assert not list(configured.glob("*.sqlite"))
    assert silkweb.llm.pipelines.heal.dom_skeleton_hash is crawlcache.dom_skeleton_hash


def test_a_page_behind_a_login_link_is_nobody_elses(configured, origin):
    session = [("Set-Cookie", "sessionid=f3a9c1d07be24856aa01; Path=/")]
    origin.answer = lambda seen: (
        redirect("/welcome", headers=session)
        if seen.path == "/login"
        else f"<h1>{len(seen.cookies)}</h1><p>{TEXT}"
    )

    async def cookies_seen(*paths):
        crawlcache.silkweb.install()
        return [(await silkweb.async_fetch(origin(path))).css_first("h1").text for path in paths]

    assert run(cookies_seen("/a", "/login?token=8c1f0e97d3a64b25cc02", "/a", "/b")) == ["0", "1", "1", "1"]
    assert run(cookies_seen("/a", "/b")) == ["0", "0"]


def test_the_browser_tier_keeps_whole_pages_for_their_own_user(configured, origin, monkeypatch):
    launch = partialmethod(BrowserType.launch, executable_path=shutil.which("chromium"))
    monkeypatch.setattr(BrowserType, "launch", launch)
    silkweb.configure(max_tier=2)
    app = """<body><script>fetch('/cart').then(() => fetch('/api')).then(reply => reply.text())
        .then(text => document.body.innerHTML = `<h1>${text}</h1>`)</script>"""
    outages = [Answer("down", 500)]

    def answer(seen):
        if seen.path == "/api":
            return outages.pop() if outages else seen.headers.get("Authorization", "nobody")
        return app if seen.path == "/" else Answer("none", 404)

    origin.answer = answer
    crawlcache.silkweb.install()

    async def names():
        ann = {"headers": {"Authorization": "ann"}}
        try:
            pages = [
                await silkweb.async_fetch(origin(), wait_for="h1", tier=2, **user)
                for user in [{}, {}, ann, {}, ann]
            ]
        finally:
            await shutdown_playwright_pools()
        return [page.css_first("h1").text for page in pages]

    assert run(names()) == ["down", "nobody", "ann", "nobody", "ann"]
    assert origin.take().count("GET /") == 3
