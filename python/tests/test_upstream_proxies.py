"""Each proxy, and each country of one, has its own pages; so has each client with its own options."""

import pickle
import re
import shutil
import subprocess
import sys
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import clients
import httpx
import program
import pytest
import requests
from origin import Origin, Tunnel
from other_doors import Reqwest
from playwright import sync_api
from proxies import Proxy

import crawlcache
from crawlcache.playwright import attach, snapshot


@pytest.fixture
def gateway(origin, monkeypatch):
    """Answers with the country that its credentials name. `gateway.url(user)` is its URL."""

    def answer(seen):
        credentials = b64decode(seen.headers.get("Proxy-Authorization", "").removeprefix("Basic "))
        return re.search("country.(..)|$", credentials.decode())[1] or "anywhere"

    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    server = Origin()
    server.RequestHandlerClass, server.answer, origin.answer = Tunnel, answer, lambda seen: "home"
    server.url = lambda user, host="127.0.0.1": f"http://{user}:hunter22@{host}:{server.server_port}"
    yield server
    server.stop()


def check(get, gateway, origin, folder):
    """`get(proxy)` gives the page's text, as a new run."""
    german = gateway.url("c1-country-de-session-a1")
    ways = [german, gateway.url("c1-country-us-session-a1"), None, gateway.url("c1-country-de", "localhost")]
    assert [get(proxy) for proxy in ways] == ["de", "us", "home", "de"]
    assert (len(gateway.take()), len(origin.take())) == (3, 1)
    again = [*ways, german.replace("a1", "b2"), german.replace(str(gateway.server_port), "1")]
    assert [get(proxy) for proxy in again] == ["de", "us", "home", "de", "de", "de"]
    assert (gateway.take(), origin.take()) == ([], [])
    assert b"hunter22" not in b"".join(path.read_bytes() for path in folder.iterdir())


def by_requests(cache, url, proxy=None, **options):
    with crawlcache.requests.CachedSession(cache, **options) as session:
        return session.get(url, proxies={"http": proxy} if proxy else None).text


def by_adapter(cache, url, proxy=None, **options):
    with requests.Session() as session:
        session.mount("http://", crawlcache.requests.CacheAdapter(cache, **options))
        return session.get(url, proxies={"all": proxy}).text


def by_httpx(cache, url, proxy=None, **options):
    with crawlcache.httpx.CachedClient(cache, proxy=proxy, verify=False, **options) as client:
        return client.get(url).text


def by_httpx2(cache, url, proxy=None, **options):
    client = crawlcache.httpx2.AsyncCachedClient(cache, proxy=proxy, verify=False, **options)
    try:
        return clients.run(client.get(url)).text
    finally:
        clients.run(client.aclose())


class Wrapper(httpx.BaseTransport):
    def __init__(self, inner):
        self.inner = inner

    def handle_request(self, request):
        return self.inner.handle_request(request)


def by_transport(cache, url, proxy=None, **options):
    with httpx.HTTPTransport(proxy=proxy, verify=False) as inner:
        transport = crawlcache.httpx.CacheTransport(cache, Wrapper(inner), **options)
        with httpx.Client(transport=transport) as client:
            return client.get(url).text


def by_aiohttp(cache, url, proxy=None, **options):
    async def get():
        middlewares = [crawlcache.aiohttp.middleware(cache, **options)]
        async with aiohttp.ClientSession(middlewares=middlewares, trust_env=True) as session:
            return await (await session.get(url, proxy=proxy)).text()

    return clients.run(get())


def by_curl(cache, url, proxy=None, **options):
    with crawlcache.curl_cffi.CachedSession(cache, **options) as session:
        return session.get(url, proxy=proxy).text


def by_curl_auth(cache, url, proxy=None, **options):
    if proxy:
        user, password, address = re.match("http://(.*):(.*)@(.*)", proxy).groups()
        options |= {"proxies": {"http": f"http://{address}"}, "proxy_auth": (user, password)}
    with crawlcache.curl_cffi.CachedSession(cache, **options) as session:
        return session.get(url).text


def by_client(kind):
    def get(cache, url, proxy=None):
        client = kind(cache)
        try:
            return client.get(url, **({"meta": {"proxy": proxy}} if proxy else {})).text
        finally:
            client.close()

    get.__name__ = kind.__name__
    return get


def by_command(cache, url, proxy=None):
    command = [sys.executable, "-m", "crawlcache", "get", url, f"--cache={cache.location}"]
    return subprocess.check_output(command + [f"--proxy={proxy}"] * bool(proxy), text=True)


def by_our_proxy(cache, url, proxy=None):
    with Proxy(cache.location, f"{cache.location}-ca", *[f"--proxy={proxy}"] * bool(proxy)) as ours:
        return requests.get(url, proxies={"http": ours.url}).text


LIBRARIES = [by_requests, by_adapter, by_httpx, by_httpx2, by_transport, by_aiohttp, by_curl, by_curl_auth]
SCRAPY = [by_client(clients.ScrapyAddon), by_client(clients.ScrapyStorage)]


@pytest.mark.parametrize("way", [*LIBRARIES, *SCRAPY, by_command, by_our_proxy])
def test_each_proxy_has_its_own_pages(way, gateway, origin, tmp_path):
    def get(proxy):
        with crawlcache.Cache(tmp_path / "cache") as cache:
            return way(cache, origin(), proxy)

    check(get, gateway, origin, tmp_path / "cache")


@pytest.mark.parametrize(
    "way", [by_requests, by_httpx, by_aiohttp, by_curl, *SCRAPY, by_command, by_client(Reqwest)]
)
def test_so_has_a_proxy_from_the_environment(way, gateway, origin, tmp_path, monkeypatch):
    def get(proxy):
        with monkeypatch.context() as patch, crawlcache.Cache(tmp_path) as cache:
            patch.setenv("http_proxy", proxy or gateway.url("c1-country-fr"))
            if not proxy:
                patch.setenv("no_proxy", "127.0.0.1")
            return way(cache, origin())

    check(get, gateway, origin, tmp_path)


def test_libraries_share_the_pages_of_one_proxy(gateway, origin, tmp_path):
    cache, proxy = crawlcache.Cache(tmp_path), gateway.url("c1-country-de")
    ways = [by_requests, by_httpx, by_aiohttp, by_curl, by_curl_auth, SCRAPY[0], by_command]
    assert {way(cache, origin(), proxy) for way in ways} == {"de"}
    assert (len(gateway.take()), cache.get(origin(), proxy=proxy).text, cache.get(origin())) == (
        1,
        "de",
        None,
    )


@pytest.mark.parametrize("given_to", ["attached", "snapshot", "browser", "function"])
def test_so_has_a_browsers_proxy(given_to, gateway, origin, tmp_path, monkeypatch):
    def launch(**options):
        return playwright.chromium.launch(executable_path=shutil.which("chromium"), **options)

    def get(user):
        proxy = user and {"server": gateway(""), "username": user, "password": "hunter22"}
        if given_to == "attached":
            with browser.new_context(proxy=proxy) as context:
                attach(context, cache)
                return context.new_page().goto(origin()).text()
        if given_to == "snapshot":
            return re.sub("<.*?>", "", snapshot(origin(), browser, cache, proxy=proxy).html)
        with launch(proxy=proxy) as own:
            return re.sub(
                "<.*?>", "", snapshot(origin(), own if given_to == "browser" else lambda: own, cache).html
            )

    # Playwright's client does not read it, and neither may the key.
    monkeypatch.setenv("http_proxy", gateway.url("c1-country-fr"))
    cache = crawlcache.Cache(tmp_path)
    with sync_api.sync_playwright() as playwright, launch() as browser:
        users = ["c1-country-de-session-a1", "c1-country-us-session-a1", "c1-country-de-session-b2", None]
        assert [get(user) for user in users] == ["de", "us", "de", "home"]
    assert len([each for each in gateway.take() if each in ("GET /", f"GET {origin()}")]) == 2


def test_a_context_made_before_the_adapter_is_loaded_shows_its_proxy(gateway, origin, tmp_path):
    source = f"""
        import asyncio
        from playwright.async_api import async_playwright

        async def main():
            async with async_playwright() as playwright:
                browser = await playwright.chromium.launch(executable_path={shutil.which("chromium")!r})
                proxy = dict(server={gateway("")!r}, username="country-de", password="hunter22")
                cache = crawlcache.Cache(FOLDER)
                for page in [await browser.new_page(proxy=proxy), await browser.new_page()]:
                    await crawlcache.playwright.attach(page.context, cache)
                    print(await (await page.goto(BASE)).text())

        asyncio.run(main())
    """
    assert program.finish(program.start(tmp_path / "cache", origin, source))[0].split() == ["de", "home"]


@pytest.mark.parametrize("way", LIBRARIES)
@pytest.mark.parametrize("shares", [False, True], ids=["location", "Cache"])
def test_a_client_takes_the_options_of_a_cache(way, shares, gateway, origin, tmp_path):
    def get(*arguments, **options):
        with ThreadPoolExecutor(1) as pool:
            text = pool.submit(way, cache, *arguments, **options).result()
        for each in list(crawlcache.cache._OPEN):
            each.flush()
        return text

    cache = crawlcache.Cache(tmp_path) if shares else tmp_path
    pool = [gateway.url("c1-country-de"), gateway.url("c2-country-de", "localhost"), None]
    assert [get(origin(), proxy, partition="de") for proxy in pool] == ["de"] * 3
    assert (len(gateway.take()), origin.take()) == (1, [])
    for options in [{}, {"identity": "ann"}, {"partition": "us"}] * 2:
        assert get(origin(), **options) == "home"
    assert get(origin("/?utm_a=1"), ignore_params=["utm_*"], mode="offline") == "home"
    assert len(origin.take()) == 3
    with pytest.raises(crawlcache.SettingError, match=r"^ttl"):
        get(origin(), ttl="soon")


def test_a_request_overrides_its_client_which_overrides_its_cache(origin, tmp_path):
    cache = crawlcache.Cache(tmp_path, partition="cache")
    session = crawlcache.requests.CachedSession(cache, partition="client")
    assert session.cache is cache
    session.get(origin("/a"))
    session.get(origin("/b"), partition="request")
    assert pickle.loads(pickle.dumps(session)).get(origin("/a")).from_cache
    assert cache.get(origin("/a"), partition="client")
    assert cache.get(origin("/b"), partition="request")
    assert len(list(cache)) == 2
    with pytest.raises(crawlcache.SettingError, match=r"^ttl: a cache in memory"):
        crawlcache.requests.CachedSession(crawlcache.Cache("memory:"), ttl=5)


@pytest.mark.parametrize("verb", ["crawl", "render"])
def test_a_crawl_and_a_render_keep_to_their_proxy(verb, gateway, origin, tmp_path):
    def requests_made(user):
        flags = [f"--cache={tmp_path}", f"--proxy={gateway.url(user)}"]
        subprocess.run([sys.executable, "-m", "crawlcache", verb, origin(), *flags], check=True)
        return gateway.take().count(f"GET {origin()}")

    users = ["c1-country-de-session-a1", "c1-country-us-session-a1", "c1-country-de-session-b2"]
    assert ([requests_made(user) for user in users], origin.take()) == ([1, 1, 0], [])
    assert {entry.text for entry in crawlcache.Cache(tmp_path).entries(origin())} == {"de", "us"}
