"""What is the proxy's alone: tunnels, chains, and clients that misbehave."""

import base64
import gzip
import os
import resource
import shutil
import socket
import socketserver
import ssl
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
import requests
from certificates import SecureOrigin
from origin import Answer, closed_port
from playwright.sync_api import sync_playwright
from proxies import Proxy
from shop import PASSWORD, Shop

import crawlcache

NODE_SCRIPT = """
const [proxyPort, url] = [process.argv[1], new URL(process.argv[2])];
require("http").request({host: "127.0.0.1", port: proxyPort, method: "CONNECT", path: url.host})
    .on("connect", (_, socket) => require("https").get(url, {socket, agent: false}, reply => reply.pipe(process.stdout)))
    .end();
"""


@pytest.fixture
def site(tmp_path):
    server = SecureOrigin(tmp_path)
    yield server
    server.stop()


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:

        def start(*flags, cache="cache"):
            trusted = (
                {"SSL_CERT_FILE": str(tmp_path / "root.pem")} if (tmp_path / "root.pem").exists() else {}
            )
            return stack.enter_context(Proxy(tmp_path / cache, tmp_path / "ca", *flags, environment=trusted))

        yield start


def get(proxy, url, password=None, **options):
    address = proxy.url.replace("//", f"//me:{password}@") if password else proxy.url
    with requests.Session() as session:
        session.trust_env = False
        return session.request(
            options.pop("method", "GET"),
            url,
            proxies={"all": address},
            timeout=20,
            **{"verify": proxy.certificate, **options},
        )


def connect(proxy):
    return socket.create_connection(("127.0.0.1", proxy.port), timeout=10)


def exchange(proxy, sent):
    with connect(proxy) as client, client.makefile("rb") as reader:
        client.sendall(sent.encode("latin-1"))
        return reader.read().decode("latin-1")


def serve(handle):
    """A TCP server that calls `handle(socket, reader)`."""

    class Handler(socketserver.StreamRequestHandler):
        rbufsize = 0

        def handle(self):
            handle(self.connection, self.rfile)

    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    return server


def read_head(reader):
    return b"".join(iter(reader.readline, b"\r\n")).decode()


@pytest.mark.parametrize("tool", ["curl", "node", "chromium"])
def test_a_tool_loads_a_site_again_with_the_origin_off(site, start, tmp_path, tool):
    script = Answer("document.body.append('from ' + 'script')", type="text/javascript")
    site.answer = lambda seen: script if seen.path == "/a.js" else "<body>from page<script src=a.js></script>"
    flags = [f"--resolve=localhost:{site.server_port}:127.0.0.1"]
    for run in range(2):
        proxy = start(*flags)
        command = {
            "curl": ["curl", "-sS", "--noproxy", "", "--proxy", proxy.url, site()],
            "node": ["node", "-e", NODE_SCRIPT, str(proxy.port), site()],
            "chromium": [
                shutil.which("chromium"), "--headless", "--dump-dom", "--disable-gpu", "--no-first-run",
                "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                *(["--no-sandbox"] if os.geteuid() == 0 else []), f"--user-data-dir={tmp_path}/profile{run}",
                # What Chromium asks of its maker bypasses the proxy, and finds no address.
                f"--proxy-server={proxy.url}", "--proxy-bypass-list=<-loopback>;*.com;*.net;*.org",
                f"--ignore-certificate-errors-spki-list={proxy.key_digest}", site(),
            ],
        }[tool]  # fmt: skip
        trust = {"CURL_CA_BUNDLE": proxy.bundle, "NODE_EXTRA_CA_CERTS": proxy.certificate}
        ran = subprocess.run(command, env=os.environ | trust, capture_output=True, text=True, timeout=60)
        assert ("from script" if tool == "chromium" else "from page") in ran.stdout, ran.stderr
        proxy.flush()
        site.stop()


def test_the_authority_is_private_lasting_and_strict(site, start, tmp_path):
    first, second = start(), start(cache="other")
    assert first.key_digest == second.key_digest
    keys = [path for path in tmp_path.glob("[co]*/*") if b"PRIVATE KEY" in path.read_bytes()]
    assert [(path.parent.name, path.stat().st_mode & 0o777) for path in keys] == [("ca", 0o600)]
    context = ssl.create_default_context(cafile=first.certificate)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    for host in ["localhost", "127.0.0.1", "[::1]"]:
        with connect(second) as client:
            client.sendall(f"CONNECT {host}:1 HTTP/1.1\r\n\r\n".encode())
            assert b" 200 " in client.recv(100)
            context.wrap_socket(client, server_hostname=host.strip("[]")).close()


def test_a_bad_certificate_is_a_502_and_nothing_is_stored(site, start, tmp_path):
    wrong_name = site().replace("localhost", "127.0.0.1")
    proxy = start()
    refused = get(proxy, wrong_name)
    assert (refused.status_code, "certificate" in refused.text) == (502, True)
    proxy.flush()
    assert (list(crawlcache.Cache(tmp_path / "cache")), site.take()) == ([], [])
    assert get(start("--accept-invalid-certs"), wrong_name).status_code == 200


def test_offline_is_a_504_that_names_the_url(origin, start):
    start().flush()
    proxy = start("--mode=offline", "--pass-through=localhost")
    missed = get(proxy, origin("/absent"))
    assert (missed.status_code, origin("/absent") in missed.text) == (504, True)
    assert " 504 " in exchange(proxy, f"CONNECT localhost:{origin.server_port} HTTP/1.1\r\n\r\n")
    assert origin.take() == []


def test_cache_status(origin, start):
    origin.answer = lambda seen: (
        Answer(status=304) if seen.headers["If-None-Match"] else Answer(headers=[("ETag", '"1"')])
    )
    proxy = start()
    told = [
        get(proxy, origin(), headers=headers).headers["Cache-Status"].split("; age=")[0]
        for headers in [
            {},
            {},
            {"Crawlcache-Refresh": "1"},
            {"Crawlcache-Ttl": "0"},
            {"Crawlcache-Ttl": "forever"},
            {"Crawlcache-Bypass": "1"},
            {"Crawlcache-Reject": "1"},
            {},
        ]
    ]
    assert [each.removeprefix("crawlcache; ") for each in told] == [
        "fwd=uri-miss; fwd-status=200; detail=absent",
        "hit; detail=fresh",
        "fwd=request; fwd-status=304; detail=not-modified",
        "fwd=stale; fwd-status=304; detail=not-modified",
        "hit; detail=fresh",
        "fwd=bypass; fwd-status=200; detail=bypass",
        "detail=rejected",
        "fwd=uri-miss; fwd-status=200; detail=absent",
    ]
    assert "crawlcache" not in "".join(str(seen.headers) for seen in origin.seen).lower()


@pytest.mark.parametrize("mode", ["replay", "rfc9111-shared"])
def test_hop_by_hop_headers_stay_behind_and_the_rest_keep_their_form(origin, start, mode):
    hops = [
        ("Connection", "X-Hop"),
        ("X-Hop", "1"),
        ("Keep-Alive", "timeout=5"),
        ("Proxy-Authenticate", "Basic"),
        ("Upgrade", "h2c"),
    ]
    origin.script(
        Answer(headers=[("b-ODD", "1"), *hops, ("Cache-Control", "max-age=2000000000"), ("b-odd", "2")])
    )
    proxy = start(f"--mode={mode}")
    sent = "z-FIRST: 1\r\nConnection: close, X-Mine\r\nX-Mine: 1\r\nTE: trailers\r\nProxy-Authorization: x\r\nProxy-Connection: close\r\nA-Last: 2"
    for outcome in ["fwd=", "hit"]:
        reply = exchange(proxy, f"GET {origin()} HTTP/1.1\r\n{sent}\r\n\r\n")
        assert "b-ODD: 1\r\nCache-Control: max-age=2000000000\r\nb-odd: 2\r\n" in reply
        assert f"crawlcache; {outcome}" in reply
    assert [seen.headers.keys() for seen in origin.seen] == [["z-FIRST", "A-Last", "Host"]]


def test_a_path_goes_out_as_written_and_poisons_no_other(origin, start):
    proxy = start()
    for target in ["/a/../b", "/b", "/q?x='{1}'&a=%7e"]:
        assert exchange(proxy, f"GET {origin(target)} HTTP/1.0\r\n\r\n").endswith(f"GET {target}")


def test_requests_in_a_row_and_bodies_of_every_framing(origin, start):
    origin.answer = lambda seen: f"<{len(seen.body)}>"
    proxy, post = start(), f"POST {origin()} HTTP/1.1\r\n"
    sent = f"{post}Content-Length: 2\r\nExpect: 100-continue\r\nConnection: Content-Length\r\n\r\nab{post}Transfer-Encoding: chunked\r\n\r\n3;x=y\r\nabc\r\n0\r\nT: 1\r\n\r\nGET {origin()} HTTP/1.0\r\n\r\n"
    reply = exchange(proxy, sent)
    assert (
        reply.startswith("HTTP/1.1 100"),
        reply.index("<2>") < reply.index("<3>") < reply.index("<0>"),
    ) == (True, True)
    large = b"x" * 9_000_000
    assert [get(proxy, origin(), method="PUT", data=data).text for data in (large, iter([large]))] == [
        "<9000000>"
    ] * 2


@pytest.mark.parametrize(("sent", "status", "cause"), [
    ("nonsense\r\n\r\n", 400, "invalid"),
    ("GET / HTTP/1.1\r\n\r\n", 400, "this is a proxy"),
    ("GET ftp://127.0.0.1/ HTTP/1.1\r\n\r\n", 400, "http://"),
    ("CONNECT nowhere HTTP/1.1\r\n\r\n", 400, "host:port"),
    ("POST URL HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab", 400, "Content-Length"),
    ("POST URL HTTP/1.1\r\nContent-Length: +1\r\n\r\na", 400, "Content-Length"),
    ("POST URL HTTP/1.1\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 400, "both"),
    ("POST URL HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nabc0\r\n\r\n", 400, "invalid"),
    ("GET URL HTTP/1.1\r\nCrawlcache-Tll: 1h\r\n\r\n", 400, "crawlcache-tll is unknown"),
    ("GET URL HTTP/1.1\r\nCrawlcache-Ttl: soon\r\n\r\n", 400, "soon"),
    pytest.param("GET URL HTTP/1.1\r\nX: " + "x" * 200_000, 431, "128 KiB", id="long"),
    ("GET URL HTTP/1.1\r\nX", 408, "timed out"),
    ("POST URL HTTP/1.1\r\nContent-Length: 9\r\n\r\nab", 408, "timed out"),
])  # fmt: skip
def test_a_bad_request_is_refused_by_name(origin, start, sent, status, cause):
    proxy = start("--timeout=1s" if status == 408 else "--timeout=20s")
    reply = exchange(proxy, sent.replace("URL", origin()))
    assert (reply.split()[1], cause in reply, origin.take()) == (str(status), True, []), reply


def test_it_does_not_loop_into_itself(origin, start):
    port = closed_port()
    proxy = start()
    assert get(proxy, proxy.url).status_code == 508
    assert get(start(f"--listen=127.0.0.1:{port}", f"--proxy=127.0.0.1:{port}"), origin()).status_code == 508


def test_a_password_guards_hits_too(origin, start, tmp_path):
    command = [sys.executable, "-m", "crawlcache", "proxy", "--listen=0.0.0.0:0", f"--ca-dir={tmp_path}"]
    refused = subprocess.run(command, capture_output=True, text=True, timeout=20, cwd=tmp_path)
    assert (refused.returncode, "needs a password" in refused.stderr) == (101, True)
    proxy = start("--password=open:sesame")
    assert [get(proxy, origin(), each).status_code for each in ["open:sesame"] * 3 + ["wrong", None]] == [
        200,
        200,
        200,
        407,
        407,
    ]
    assert " 407 " in exchange(proxy, "CONNECT localhost:1 HTTP/1.1\r\n\r\n")


def test_a_chosen_host_is_neither_decrypted_nor_cached(site, start):
    proxy = start("--pass-through=LOCAL*")
    assert ["Cache-Status" in get(proxy, site(), verify=site.authority).headers for _ in range(2)] == [
        False
    ] * 2
    assert len(site.take()) == 2


def test_it_chains_to_an_http_proxy(origin, site, start):
    second = start("--password=p@ss", "--pass-through=localhost", cache="second")
    first = start(f"--proxy=http://me:p%40ss@127.0.0.1:{second.port}")
    assert get(first, origin()).headers["Cache-Status"].count("crawlcache") == 2
    assert get(first, site()).text == "GET /"
    wrong = start(f"--proxy=http://me:secret@127.0.0.1:{second.port}")
    for refused in [get(wrong, origin("/new")), get(wrong, site("/new"))]:
        assert (refused.status_code, "407" in refused.text, "secret" in refused.text) == (502, True, False)


def test_it_chains_to_a_socks_proxy(site, start):
    told = []

    def socks(client, reader):
        def field():
            return reader.read(reader.read(1)[0])

        reader.read(1), field(), client.sendall(b"\5\2")
        reader.read(1), told.extend([field(), field()]), client.sendall(b"\1\0")
        reader.read(4), told.append(field()), reader.read(2), client.sendall(b"\5\0\0\1" + bytes(6))
        with socket.create_connection(("127.0.0.1", site.server_port)) as onward:
            threading.Thread(target=copy, args=[client, onward], daemon=True).start()
            copy(onward, client)

    def copy(source, target):
        with suppress(OSError):
            while piece := source.recv(1 << 16):
                target.sendall(piece)

    with serve(socks) as server:
        assert (
            get(start(f"--proxy=socks5h://ann:pw@127.0.0.1:{server.server_address[1]}"), site()).text
            == "GET /"
        )
        server.shutdown()
    assert told == [b"ann", b"pw", b"localhost"]


def test_a_websocket_passes_through_a_tunnel(start):
    def echo(client, reader):
        assert "Upgrade: websocket" in read_head(reader)
        client.sendall(b"HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n\x81\2hi")
        client.sendall(reader.read(4))

    with serve(echo) as server, connect(start()) as client, client.makefile("rb") as reader:
        key = base64.b64encode(bytes(16)).decode()
        client.sendall(
            f"CONNECT 127.0.0.1:{server.server_address[1]} HTTP/1.1\r\n\r\nGET / HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Key: {key}\r\n\r\n".encode()
        )
        assert (" 200 " in read_head(reader), " 101 " in read_head(reader), reader.read(4)) == (
            True,
            True,
            b"\x81\2hi",
        )
        client.sendall(b"\x81\2yo")
        assert reader.read() == b"\x81\2yo"
        server.shutdown()


@pytest.mark.parametrize("length", [999, 200_000, 1_200_000])
def test_a_reply_kept_in_memory_follows_the_store(origin, start, tmp_path, length):
    pages = [f"<p>{version}</p>" * length for version in range(3)]
    origin.script(
        *(Answer(gzip.compress(page.encode()), headers=[("Content-Encoding", "gzip")]) for page in pages)
    )
    proxy, deadline = start(), time.monotonic() + 20
    get(proxy, origin())
    while "Content-Encoding" not in (hit := get(proxy, origin())).headers and time.monotonic() < deadline:
        assert hit.text == pages[0]
    assert (hit.headers["Content-Encoding"], hit.text) == ("gzip", pages[0])
    for pause in (1, 0):
        plain = get(proxy, origin(), headers={"Accept-Encoding": "identity"})
        assert "Content-Encoding" not in plain.headers and plain.text == get(proxy, origin()).text == pages[0]
        time.sleep(pause)
    get(proxy, origin(), headers={"Crawlcache-Refresh": "1"})
    proxy.flush()
    assert get(proxy, origin()).text == pages[1]
    assert crawlcache.Cache(tmp_path / "cache").remove(origin()) == 1
    time.sleep(1)
    assert get(proxy, origin()).text == pages[2]


@pytest.mark.parametrize("renews", [False, True], ids=["same id", "new id"])
def test_clients_that_outlast_the_proxy_are_still_kept_apart(origin, start, renews):
    def page(user, path, **options):
        reply = get(proxy, origin(path), cookies=user, allow_redirects=False, **options)
        user.update(reply.cookies)
        return reply.text

    origin.answer, proxy = Shop(renews_id_at_login=renews), start()
    ann, other = {}, {}
    assert page(ann, "/") == page(other, "/") and ann != other
    proxy.flush()
    proxy = start()
    form = {"user": "ann", "password": PASSWORD, "csrf": page(ann, "/login").split('"')[-2]}
    page(ann, "/login", method="POST", data=form)
    assert ("for ann" in page(ann, "/me"), "for None" in page(other, "/me")) == (True, True)


def test_a_connection_that_logged_in_serves_nobody_else(start):
    def remember(client, reader):
        user = b"nobody"
        while client.recv(1, socket.MSG_PEEK):
            user = b"  ann " if "Negotiate" in read_head(reader) else user
            client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\n" + user)

    with serve(remember) as server:
        proxy, url = start(), f"http://127.0.0.1:{server.server_address[1]}/"
        pages = [get(proxy, url, headers=each).text for each in [{"Authorization": "Negotiate YQ=="}, {}]]
        server.shutdown()
    assert pages == ["  ann ", "nobody"]


def test_empty_lines_before_a_request_do_not_stand_for_it(origin, start):
    proxy = start()
    for path in ["/a", "/b"]:
        get(proxy, origin(path))
    with connect(proxy) as client, client.makefile("rb") as reader:
        for path in ["/a", "/b"]:
            client.sendall(b"\r\n\r\n")
            time.sleep(0.1)
            client.sendall(f"GET {origin(path)} HTTP/1.1\r\n\r\n".encode())
            assert ("; hit" in read_head(reader), reader.read(6)) == (True, f"GET {path}".encode())


def test_two_clients_follow_one_event_stream(origin, start):
    def events():
        while not ended.wait(0.05):
            yield b"data: 1\n\n"

    ended, proxy = threading.Event(), start()
    origin.answer = lambda seen: Answer(events(), type="text/event-stream")
    try:
        streams = [get(proxy, origin(), stream=True) for _ in range(2)]
        assert [next(each.iter_lines()) for each in streams] == [b"data: 1"] * 2
    finally:
        ended.set()


def test_a_thousand_connections_and_an_endless_body(origin, start):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    origin.answer = lambda seen: Answer([b"x" * 1_000_000] * 300) if seen.path == "/large" else "page"
    proxy = start()
    with ExitStack() as stack:
        clients = [stack.enter_context(connect(proxy)) for _ in range(1000)]
        for client in clients:
            client.sendall(f"GET {origin()} HTTP/1.1\r\n\r\n".encode())
        assert {client.recv(12) for client in clients} == {b"HTTP/1.1 200"}
        assert sum(map(len, get(proxy, origin("/large"), stream=True).iter_content(1 << 20))) == 300_000_000
    assert origin.take() == ["GET /", "GET /large"]
    status = Path(f"/proc/{proxy.process.pid}/status").read_text()
    assert int(status.split("VmHWM:")[1].split()[0]) < 200_000


def test_a_body_past_the_memory_for_recording_is_stored_whole(origin, start):
    pieces = [bytes([number]) * 1_000_000 for number in range(70)]
    origin.script(Answer(pieces, type="video/mp4"))
    proxy = start()
    assert [get(proxy, origin()).content == b"".join(pieces) for _ in range(2)] == [True, True]
    assert len(origin.take()) == 1


def test_chromium_gets_the_pages_that_a_crawl_stored(origin, start, tmp_path):
    files = {
        "/": "<link rel=stylesheet href=a.css><body><img src=a.svg><script src=a.js></script>",
        "/a.css": Answer("p {}", type="text/css"),
        "/a.svg": Answer("<svg xmlns='http://www.w3.org/2000/svg'/>", type="image/svg+xml"),
        "/a.js": Answer("document.body.append('from script')", type="text/javascript"),
    }
    origin.answer = lambda seen: files.get(seen.path, Answer("no", 404))
    crawl = [sys.executable, "-m", "crawlcache", "crawl", origin(), f"--cache={tmp_path / 'cache'}"]
    subprocess.run(crawl, check=True, capture_output=True)
    assert {f"GET {path}" for path in files} <= set(origin.take())
    proxy = start()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
            proxy={"server": proxy.url}
        )
        page.goto(origin())
        assert page.inner_text("body").strip() == "from script"
    assert set(origin.take()) <= {"GET /favicon.ico"}
    get(proxy, origin(), headers={"User-Agent": "Chrome/150", "Accept-Language": "de-DE,de;q=0.9"})
    assert origin.take() == ["GET /"]
