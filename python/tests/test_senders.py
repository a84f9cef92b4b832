"""Code that runs after the cache, and may add credentials."""

import gzip
import threading
from pathlib import Path
from types import SimpleNamespace

import aiohttp
import clients
import httpx
import pytest
import requests

import crawlcache


def credentials(user):
    return {"Authorization": f"Bearer {user}"} if user else {}


class Adapter(requests.adapters.HTTPAdapter):
    def __init__(self, user):
        super().__init__()
        self.user = user

    def add_headers(self, request, **kwargs):
        request.headers.update(credentials(self.user))


class QueryAdapter(Adapter):
    def add_headers(self, request, **kwargs): ...

    def send(self, request, **kwargs):
        request = request.copy()
        request.prepare_url(request.url, {"user": self.user})
        return super().send(request, **kwargs)


class Copying:
    def __init__(self, user):
        super().__init__(verify=False)
        self.user = user

    def signed(self, request):
        headers = {**request.headers, **credentials(self.user)}
        return httpx.Request(request.method, request.url, headers=headers, extensions=request.extensions)


class Transport(Copying, httpx.HTTPTransport):
    def handle_request(self, request):
        return super().handle_request(self.signed(request))


class AsyncTransport(Copying, httpx.AsyncHTTPTransport):
    async def handle_async_request(self, request):
        return await super().handle_async_request(self.signed(request))


class Middleware:
    """For aiohttp, and for Scrapy."""

    def __init__(self, user):
        self.user = user

    @classmethod
    def from_crawler(cls, crawler):
        return cls(crawler.settings["USER"])

    def process_request(self, request):
        request.headers.update(credentials(self.user))

    async def __call__(self, request, handler):
        self.process_request(request)
        return await handler(request)


def by_requests(adapter):
    def make(cache, user):
        client = clients.Requests(cache)
        client.session.mount("http://", adapter(user))
        return client

    return make


def by_httpx(kind, transport):
    def make(cache, user):
        options = {"OPTIONS": {"transport": transport(user)}}
        return type("Signing", (kind,), options)(cache)

    return make


def by_aiohttp(cache, user):
    async def session():
        return aiohttp.ClientSession(middlewares=[crawlcache.aiohttp.middleware(cache), Middleware(user)])

    client = object.__new__(clients.Aiohttp)
    client.session = clients.run(session())
    return client


def by_scrapy(kind):
    return lambda cache, user: kind(cache, DOWNLOADER_MIDDLEWARES={Middleware: 950}, USER=user)


DOORS = {
    "requests": by_requests(Adapter),
    "requests, in the URL": by_requests(QueryAdapter),
    "httpx": by_httpx(clients.Httpx, Transport),
    "async httpx": by_httpx(clients.AsyncHttpx, AsyncTransport),
    "aiohttp": by_aiohttp,
    "Scrapy's add-on": by_scrapy(clients.ScrapyAddon),
    "Scrapy's storage": by_scrapy(clients.ScrapyStorage),
}


@pytest.fixture(params=DOORS)
def site(request, origin, tmp_path):
    def answer(seen):
        return f"for {seen.headers.get('Authorization', '')[7:] or seen.fields.get('user')}"

    def visit(user, **options):
        """One run. Returns whom its pages were for."""
        with crawlcache.Cache(tmp_path, **options) as cache:
            client = DOORS[request.param](cache, user)
            pages = {client.get(origin(path)).text for path in ["/a", "/b", "/a"]}
            client.close()
        return pages

    origin.answer = answer
    return SimpleNamespace(visit=visit, take=origin.take)


def test_users_never_get_each_others_pages(site, caplog):
    for user in ["ann", None, "bob", "ann", None]:
        assert site.visit(user) == {f"for {user}"}
    assert "changed after the cache" in caplog.text


def test_code_that_adds_nothing_costs_no_hit(site):
    site.visit(None)
    assert site.take() == ["GET /a", "GET /b"]
    assert (site.visit(None), site.take()) == ({"for None"}, [])


def test_a_named_user_is_cached(site):
    for user, downloads in [("ann", 2), ("bob", 2), ("ann", 0)]:
        assert (site.visit(user, identity=user), len(site.take())) == ({f"for {user}"}, downloads)


def test_one_download_opens_the_pages_of_other_clients(origin, tmp_path):
    cache, urls = crawlcache.Cache(tmp_path), [origin(f"/{number}") for number in range(3)]
    clients.Requests(cache).get_all(urls)
    for expected in (["sender", "fresh", "fresh"], ["fresh"] * 3):
        cache.flush()
        with crawlcache.Cache(tmp_path) as again:
            client = DOORS["requests"](again, None)
            assert [client.get(url).info.reason for url in urls] == expected


class Unplugged(requests.adapters.BaseAdapter):
    def __init__(self, token):
        self.token = token

    def send(self, request, **kwargs):
        raise LookupError("it was sent")


def test_replies_of_the_first_release_wait_until_the_code_has_been_seen(tmp_path):
    stored = Path(__file__).parents[2] / "crates/crawlcache-cli/tests/cli/format-1.db.gz"
    (tmp_path / "crawlcache.db").write_bytes(gzip.decompress(stored.read_bytes()))
    cache, url = crawlcache.Cache(tmp_path, ttl=None), "http://example.test/s.css"
    assert clients.Requests(cache).get(url).text == "p { color: red }"
    for token in (None, "ann's"):
        with pytest.raises(LookupError, match="sent"):
            by_requests(Unplugged)(cache, token).get(url)


def test_a_phone_among_rotating_user_agents_costs_only_its_own_page(origin, tmp_path):
    class Rotating(requests.adapters.HTTPAdapter):
        def add_headers(self, request, **kwargs):
            request.headers["User-Agent"] = "iPhone" if request.url.endswith("/b") else "Firefox"

    client = by_requests(lambda _: Rotating())(crawlcache.Cache(tmp_path), None)
    for path in ["/a", "/b", "/a", "/b"]:
        client.get(origin(path))
    assert origin.take() == ["GET /a", "GET /b", "GET /b"]


def test_a_function_that_closes_over_a_token_is_not_one_without(origin, tmp_path):
    async def visit(user):
        async def sign(request, handler):
            request.headers.update(credentials(user))
            return await handler(request)

        with crawlcache.Cache(tmp_path) as cache:
            middlewares = [crawlcache.aiohttp.middleware(cache), sign]
            async with aiohttp.ClientSession(middlewares=middlewares) as session:
                return await (await session.get(origin())).text()

    origin.answer = lambda seen: f"for {seen.headers.get('Authorization')}"
    assert [clients.run(visit(user)) for user in (None, "ann")] == ["for None", "for Bearer ann"]


def test_pages_on_a_connection_that_logged_in_are_not_stored_as_anonymous(origin, tmp_path):
    users = {}

    def answer(seen):
        # The site has a thread for each connection.
        connection = threading.current_thread()
        users[connection] = seen.headers.get("Authorization") or users.get(connection)
        return f"for {users[connection]}"

    origin.answer, cache = answer, crawlcache.Cache(tmp_path)
    ann, visitor = clients.Requests(cache), clients.Requests(cache)
    ann.get(origin(), headers={"Authorization": "NTLM ann"})
    assert [each.get(origin("/me")).text for each in (ann, visitor)] == ["for NTLM ann", "for None"]
