"""Each library keeps its own features behind the cache."""

import pickle
import random
import ssl
import subprocess

import aiohttp
import clients
import curl_cffi
import httpx
import pytest
import requests
from origin import Answer, Origin, redirect
from urllib3 import Retry

import crawlcache
from crawlcache.curl_cffi import CachedSession as CurlSession
from crawlcache.requests import CachedSession


def test_requests_keeps_mounted_adapters_and_their_retries(tmp_path, origin):
    origin.script(Answer("no", 503), "good")
    session = CachedSession(tmp_path)
    session.mount("http://", requests.adapters.HTTPAdapter(max_retries=Retry(2, status_forcelist=[503])))
    assert [(got.text, got.from_cache) for got in (session.get(origin()), session.get(origin()))] == [
        ("good", False),
        ("good", True),
    ]
    origin.script(Answer("no", 503))
    assert session.get(origin(), ttl=1e-6).cache_info.outcome == "stale"


def test_requests_hits_have_hooks_raw_cookies_and_pickle(tmp_path, origin):
    origin.script(Answer("é", headers=[("Set-Cookie", "a=1")]))
    session, hooked = CachedSession(tmp_path), []
    session.hooks["response"].append(lambda response, **kwargs: hooked.append(response.from_cache))
    session.get(origin(), auth=("ann", "pw"))
    hits = [
        pickle.loads(pickle.dumps(CachedSession(session.cache))).get(
            origin(), auth=("ann", "pw"), stream=True
        )
        for _ in range(2)
    ]
    session.cookies.clear()
    session.cache.flush()
    hit = session.get(origin(), auth=("ann", "pw"))
    assert (hooked, hit.text, hit.cookies["a"], hit.request.headers["Authorization"]) == (
        [False, True],
        "é",
        "1",
        "Basic YW5uOnB3",
    )
    assert (hits[1].raw.read(), hits[1].raw.status, hit.raw.read()) == ("é".encode(), 200, b"")
    assert pickle.loads(pickle.dumps(hits[0])).from_cache


URL_PARTS = [
    ["http://"] * 4 + ["https://", "HTTP://", " http://", "http://ann:pw@"],
    ["site.test"] * 6 + ["Site.test", "127.0.0.1", "[::1]", "bücher.test", ".test", ""],
    [""] * 6 + [":80", ":0", ":080", ":65535", ":70000", ":"],
    *[["", "/", "/a", "/b.html", "/a_~-=,+:@"] * 3 + ["/.", "/..", "/%7e", "/é", "/a b", ";x", "\n"]] * 3,
    ["", "?a=1&b=/2"] * 4 + ["?", "?a=%41", "?a[]=1", "#top", "#"],
]


def test_requests_are_prepared_as_a_plain_session_would(tmp_path, monkeypatch):
    def outcome(session, settings, arguments):
        vars(session).update(settings)
        try:
            prepared = session.prepare_request(requests.Request(**arguments))
        except ValueError as error:
            return type(error)
        return vars(prepared) | {"headers": list(prepared.headers.items())}

    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("NETRC", raising=False)
    chance, sessions = random.Random(1), [CachedSession("memory:"), requests.Session()]
    jar = requests.cookies.cookiejar_from_dict
    for number in range(3000):
        if number == 1500:
            (tmp_path / ".netrc").write_text("machine site.test login bob password pw")
        options = {
            "params": [{}] * 4 + [{"q": "a b"}],
            "auth": [None] * 4 + [("cy", "pw"), ()],
            "hooks": [{"response": []}] * 2 + [{"response": [print]}, {"response": [repr]}],
            "cookies": [jar({})] * 2 + [jar({"a": "1"})],
            "headers": [{}, {"A": "1", "b": b"2"}, {"a": None, "B": "3"}] * 3 + [{"a": "\n"}, {"a": [1]}],
        }
        settings, arguments = ({name: chance.choice(all) for name, all in options.items()} for _ in "12")
        settings["headers"] = requests.structures.CaseInsensitiveDict(settings["headers"])
        settings["trust_env"] = chance.random() < 0.8
        arguments["method"] = chance.choice(["GET", "GET", "HEAD", "POST"])
        arguments["url"] = "".join(map(chance.choice, URL_PARTS))
        ours, plain = (outcome(session, settings, arguments) for session in sessions)
        assert ours == plain or {type(ours), type(plain)} == {type}, (settings, arguments)


def test_an_httpx_hit_ends_as_a_miss_does(tmp_path, origin):
    client = crawlcache.httpx.CachedClient(tmp_path)
    for response in [client.get(origin()), client.get(origin())]:
        assert response.is_closed and response.is_stream_consumed and response.elapsed
        assert (response.num_bytes_downloaded, list(response.iter_text())) == (5, ["GET /"])
        assert pickle.loads(pickle.dumps(response)).read() == b"GET /"
    with client.stream("GET", origin()) as unread:
        assert unread.from_cache
    with pytest.raises(httpx.StreamClosed):
        unread.read()


def test_requests_notices_a_change_of_proxy_variables(tmp_path, origin, monkeypatch):
    session = CachedSession(tmp_path)
    assert session.get(origin("/a")).text == "GET /a"
    for name, value in {"http_proxy": origin(), "no_proxy": "", "NO_PROXY": ""}.items():
        monkeypatch.setenv(name, value)
    assert session.get(origin("/b")).text == f"GET {origin('/b')}"


def test_proxies_are_used_and_cached(tmp_path, origin, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    by_requests = CachedSession(tmp_path)
    by_requests.proxies = {"http": origin()}
    sessions = [
        by_requests,
        crawlcache.httpx.CachedClient(tmp_path, proxy=origin()),
        CurlSession(tmp_path, proxy=origin()),
    ]
    for number, session in enumerate(sessions):
        url = origin(f"/{number}")
        assert [(got.text, got.from_cache) for got in (session.get(url), session.get(url))] == [
            (f"GET {url}", False),
            (f"GET {url}", True),
        ]


def test_tls_settings_are_kept(tmp_path):
    pem, secure = str(tmp_path / "site.pem"), Origin()
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", pem, "-out", pem], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    accept = secure.get_request
    secure.get_request = lambda: (context.wrap_socket((pair := accept())[0], server_side=True), pair[1])
    url, trusting = secure().replace("http", "https"), ssl.create_default_context(cafile=pem)
    with pytest.raises(requests.exceptions.SSLError):
        CachedSession(tmp_path / "cache").get(url)
    assert CachedSession("memory:").get(url, verify=pem).ok
    assert crawlcache.httpx.CachedClient("memory:", verify=trusting).get(url).is_success
    assert CurlSession("memory:", verify=pem).get(url).ok
    session = CachedSession("memory:")
    assert [session.get(url, verify=pem, cert=cert).from_cache for cert in (pem, None, pem)] == [
        False,
        False,
        True,
    ]
    secure.stop()


def test_httpx_keeps_hooks_auth_and_mock_transports(tmp_path):
    hooked, inner = (
        [],
        httpx.MockTransport(lambda request: httpx.Response(200, text=request.headers["Authorization"])),
    )
    hooks = {"response": [lambda response: hooked.append(response.from_cache)]}
    client = crawlcache.httpx.CachedClient(tmp_path, transport=inner, auth=("ann", "pw"), event_hooks=hooks)
    options = [{}, {}, {"auth": ("bob", "pw")}, {"extensions": {"crawlcache": {"refresh": True}}}]
    texts = [client.get("http://site.test/", **each).text for each in options]
    assert (hooked, texts[1], texts[2]) == ([False, True, False, False], "Basic YW5uOnB3", "Basic Ym9iOnB3")


def test_aiohttp_without_decompression_and_with_multipart_forms(tmp_path, origin):
    import gzip

    origin.script(Answer(gzip.compress(b"page"), headers=[("Content-Encoding", "gzip")]))
    cache = crawlcache.Cache(tmp_path, methods=["POST"])

    async def post():
        form = aiohttp.FormData({"q": "1"}, default_to_multipart=True)
        async with aiohttp.ClientSession(
            middlewares=[crawlcache.aiohttp.middleware(cache)], auto_decompress=False
        ) as session:
            response = await session.post(origin(), data=form)
            return response.from_cache, response.headers.get("Content-Encoding"), await response.read()

    assert clients.run(post())[:2] == (False, "gzip")
    assert clients.run(post()) == (True, None, b"page")


def test_curl_sends_what_it_would_without_the_cache(tmp_path, origin):
    origin.answer = lambda seen: redirect("/end?é=1") if seen.path == "/go" else "end"
    options = {
        "impersonate": "chrome",
        "base_url": origin(),
        "params": {"a": "b c"},
        "headers": {"X-One": "1"},
        "cookies": {"k": "v"},
    }
    sent = []
    for session in (curl_cffi.Session(**options), CurlSession(tmp_path, **options)):
        assert (
            session.post(
                "/go", data={"f": "1"}, auth=("ann", "pw"), cookies={"r": "1"}, referer="http://a.test/"
            ).text
            == "end"
        )
        sent.append(
            [(seen.method, seen.target, sorted(seen.headers.items()), seen.body) for seen in origin.seen]
        )
        origin.take()
    assert sent[1] == sent[0]


def test_curl_shares_a_cookie_only_after_the_cache_has_seen_it_set(tmp_path, origin, monkeypatch):
    origin.script(Answer(headers=[("Set-Cookie", "tick=5f2b9c0e7a1d4e6f8b3a")]))
    session, chain, in_jar = CurlSession(tmp_path), crawlcache.curl_cffi.chain.Chain, []
    answered = chain.answered
    monkeypatch.setattr(chain, "answered", lambda *args: in_jar.extend(session.cookies) or answered(*args))
    session.get(origin())
    assert (in_jar, list(session.cookies)) == ([], ["tick"])


def test_curl_keeps_phones_apart_and_its_limits(tmp_path, origin):
    session = CurlSession(tmp_path, raise_for_status=True)
    browsers = ["chrome", "firefox", "safari_ios", "chrome_android"]
    assert [session.get(origin(), impersonate=name).from_cache for name in browsers] == [
        False,
        True,
        False,
        True,
    ]
    origin.answer = lambda seen: redirect("/loop") if seen.path == "/loop" else Answer("no", 404)
    for _ in range(2):
        with pytest.raises(curl_cffi.requests.exceptions.TooManyRedirects):
            session.get(origin("/loop"), max_redirects=3)
        with pytest.raises(curl_cffi.requests.exceptions.HTTPError):
            session.get(origin("/gone"))


@pytest.mark.parametrize(
    ("option", "value", "is_shared"),
    [
        (curl_cffi.CurlOpt.REQUEST_TARGET, b"/other", False),
        (curl_cffi.CurlOpt.CUSTOMREQUEST, b"PUT", False),
        (curl_cffi.CurlOpt.COOKIELIST, b"Set-Cookie: user=ann", False),
        (curl_cffi.CurlOpt.USERAGENT, b"iPhone Mobile", False),
        (curl_cffi.CurlOpt.NOBODY, 1, False),
        (curl_cffi.CurlOpt.TCP_KEEPALIVE, 1, True),
        (curl_cffi.CurlOpt.LOW_SPEED_TIME, 60, True),
    ],
)
def test_curl_options_that_change_a_request_pass_the_cache_by(tmp_path, origin, option, value, is_shared):
    cache = crawlcache.Cache(tmp_path)
    tuned, plain = CurlSession(cache, curl_options={option: value}), CurlSession(cache)
    assert [each.get(origin()).from_cache for each in (tuned, plain, tuned)] == [False, is_shared, is_shared]


def test_httpx_with_a_target_gets_that_page(tmp_path, origin):
    client = crawlcache.httpx.CachedClient(tmp_path)
    asked = [{"target": b"/a"}, {}, {"target": b"/b"}]
    assert [client.get(origin(), extensions=each).text for each in asked] == ["GET /a", "GET /", "GET /b"]


def test_requests_lets_its_adapter_be_changed(tmp_path, origin):
    origin.script(Answer("no", 503), "good")
    session = CachedSession(tmp_path)
    session.get_adapter(origin()).max_retries = Retry(1, status_forcelist=[503])
    assert session.get(origin()).text == "good"


@pytest.mark.parametrize(
    "kind_of_response", [aiohttp.ClientResponse, type("Own", (aiohttp.ClientResponse,), {})]
)
def test_aiohttp_hits_keep_the_response_class_and_the_longest_line(tmp_path, origin, kind_of_response):
    line = b"x" * 1_000_000 + b"\n"
    origin.script(Answer(line * 2, headers=[("X-Name", "é".encode().decode("latin-1"))]))
    options = {"response_class": kind_of_response, "read_bufsize": len(line)}
    middlewares = [crawlcache.aiohttp.middleware(tmp_path)]

    async def get():
        async with aiohttp.ClientSession(middlewares=middlewares, **options) as session:
            response = await session.get(origin())
            assert isinstance(response, kind_of_response) and response.headers["X-Name"] == "é"
            assert [each async for each in response.content] == [line] * 2
            return response.from_cache, response.raw_headers

    miss, hit = clients.run(get()), clients.run(get())
    assert (miss[0], hit) == (False, (True, miss[1]))
