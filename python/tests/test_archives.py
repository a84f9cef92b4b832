"""WARC, HAR and JSON Lines, in and out, beside the tools that write and read them."""

import base64
import io
import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import requests
from archives import (
    ANONYMOUS,
    BAD,
    BODIES,
    PAGES,
    bodies,
    cli,
    command,
    entries,
    run,
    site,
    skipped,
    snapshot,
)
from origin import Answer, redirect
from recorders import chromium, visit_site, wget
from shop import PASSWORD, Shop
from stores import cache_on
from warcio import ArchiveIterator, StatusAndHeaders, WARCWriter

import crawlcache
from bench.sites import free_port, wait_for_port
from crawlcache.requests import CachedSession
from testbed.redis import Redis

PYWB = Path(__file__).parent.parent.parent / "target/tools/pywb"
FORMATS = ["warc.gz", "warc", "har", "jsonl"]


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def filled(origin, tmp_path):
    """A cache that has fetched the site."""
    origin.answer = site
    with crawlcache.Cache(tmp_path / "filled") as cache, CachedSession(cache) as session:
        for path in PAGES:
            session.get(origin(path))
    origin.take()
    return tmp_path / "filled"


def assert_crawl_hits(origin, cache):
    assert bodies(cache) == BODIES
    origin.take()
    flags = ["-rps=1000", "-irt", "--ignore-regex=banned", "--retries=0"]
    # The site's bad pages make the crawl incomplete.
    stats = command(origin("/"), f"--cache={cache}", *flags, code=4)["stats"]
    assert stats["hits"] == len(PAGES)
    assert {line.removeprefix("GET ") for line in origin.take()} <= set(BAD)


def write_warc(path, url, body, date, with_request=True):
    with path.open("wb") as file:
        writer, fields = WARCWriter(file), {"WARC-Date": date}
        head = StatusAndHeaders("200 OK", [("Content-Type", "text/html")], protocol="HTTP/1.1")
        response = writer.create_warc_record(
            url, "response", io.BytesIO(body), http_headers=head, warc_headers_dict=fields
        )
        asked = StatusAndHeaders("GET / HTTP/1.1", [], is_http_request=True)
        request = writer.create_warc_record(url, "request", http_headers=asked)
        writer.write_request_response_pair(request, response) if with_request else writer.write_record(
            response
        )
    return path


@pytest.mark.parametrize("flags", [[], ["--no-warc-compression"]], ids=["gzip", "plain"])
def test_a_crawl_hits_what_wget_archived(origin, tmp_path, cache, flags):
    origin.answer = site
    warc = wget(tmp_path, origin("/"), "-r", *flags)
    report = command("import", warc, f"--cache={cache}")
    # wget fetches the redirect's target twice, and a later second makes that a newer reply.
    assert report["imported"] - len(PAGES) in (0, 1)
    assert set(skipped(report)) == {"status", "challenge", "empty-page"}
    assert command("import", warc, f"--cache={cache}")["imported"] == 0
    assert_crawl_hits(origin, cache)


def test_wget_s_credentials_keep_a_page_private(origin, tmp_path, cache):
    origin.answer = lambda seen: f"for {seen.headers['Authorization']}"
    warc = wget(tmp_path, origin("/"), "--header=Authorization: Bearer ann's-secret")
    command("import", warc, f"--cache={cache}", ANONYMOUS)
    with CachedSession(cache) as session:
        assert session.get(origin("/"), headers={"Authorization": "Bearer ann's-secret"}).from_cache
        assert session.get(origin("/")).text == "for None"


def test_a_crawl_hits_what_chromium_recorded(origin, tmp_path, cache):
    origin.answer = site
    har = chromium(tmp_path / "site.har", visit_site(origin))
    assert command("import", har, f"--cache={cache}")["imported"] == len(PAGES)
    assert_crawl_hits(origin, cache)

    # Chrome's own tools leave cookies and credentials out.
    log = json.loads(har.read_text())
    log["log"]["creator"]["name"] = "WebInspector"
    har.write_text(json.dumps(log))
    report = command("import", har, f"--cache={tmp_path}/other", code=101)
    assert report["imported"] == 0 and "--identity" in report["skipped"]["unknown-caller"]["why"]


def test_a_login_in_chromium_stays_private(origin, tmp_path, cache):
    origin.answer = Shop()

    def visit(page):
        for path in ["/about", "/login", "/orders"]:
            page.goto(origin(path))
            page.wait_for_timeout(150)
            if path == "/login":
                form = {"user": "ann", "password": PASSWORD, "csrf": page.input_value("[name=csrf]")}
                post = "form => fetch('/login', {method: 'POST', body: new URLSearchParams(form)}).then(r => r.text())"
                assert "for ann" in page.evaluate(post, form)
                page.wait_for_timeout(150)

    command("import", chromium(tmp_path / "shop.har", visit), f"--cache={cache}")
    of_ann = [entry for entry in entries(cache) if b"for ann" in entry.body]
    assert origin("/orders") in [entry.url for entry in of_ann] and all(entry.private for entry in of_ann)
    with CachedSession(cache) as stranger:
        assert stranger.get(origin("/about")).from_cache
        assert stranger.get(origin("/orders")).text == "/orders  for None in USD"


def test_an_entry_keeps_its_age_and_never_replaces_a_newer_one(tmp_path, cache):
    def imported(body, date):
        report = command(
            "import", write_warc(tmp_path / "a.warc.gz", "http://site.test/", body, date), f"--cache={cache}"
        )
        [entry] = entries(cache)
        return report["imported"], entry.body, time.gmtime(entry.stored_at)[:3]

    assert imported(b"june", "2020-06-01T00:00:00Z") == (1, b"june", (2020, 6, 1))
    assert imported(b"may", "2020-05-01T00:00:00Z") == (0, b"june", (2020, 6, 1))
    assert imported(b"july", "2020-07-01T00:00:00Z") == (1, b"july", (2020, 7, 1))
    assert imported(b"not yet", "2999-01-01T00:00:00Z") == (0, b"july", (2020, 7, 1))


def test_a_warc_without_requests_asks_whose_pages_these_are(tmp_path, cache):
    warc = write_warc(tmp_path / "a.warc.gz", "http://site.test/", b"page", "2020-06-01T00:00:00Z", False)
    assert skipped(command("import", warc, f"--cache={cache}", code=101)) == {"unknown-caller": 1}
    command("import", warc, f"--cache={cache}", "--identity=ann")
    get = ["get", "http://site.test/", f"--cache={cache}", "--mode=offline"]
    assert (cli(*get).stdout, cli(*get, "--identity=ann").stdout) == ("", "page")


@pytest.mark.parametrize("format", FORMATS)
def test_an_export_comes_back_the_same(origin, tmp_path, filled, cache, format):
    file, before = tmp_path / f"out.{format}", snapshot(filled)[filled / "crawlcache.db"]
    assert command("export", file, f"--cache={filled}")["exported"] == len(PAGES)
    assert snapshot(filled)[filled / "crawlcache.db"] == before
    # Formats are told by their content.
    assert command("import", file.rename(tmp_path / "nameless"), f"--cache={cache}")["imported"] == len(PAGES)
    for ours, theirs in zip(entries(cache), entries(filled), strict=True):
        assert (ours.url, ours.status, ours.headers) == (theirs.url, theirs.status, theirs.headers)
        assert abs(ours.stored_at - theirs.stored_at) < 0.002
    assert command("import", tmp_path / "nameless", f"--cache={filled}")["imported"] == 0
    assert_crawl_hits(origin, cache)


@pytest.mark.parametrize("format", FORMATS)
def test_an_export_holds_no_secrets_and_keeps_users_apart(origin, tmp_path, cache, format):
    shop, file = Shop(), tmp_path / f"out.{format}"
    origin.answer = shop
    with crawlcache.Cache(tmp_path / "filled") as filled, CachedSession(filled) as session:
        CachedSession(filled).get(origin("/api?api_key=a-secret-key"))
        session.get(origin("/about"))
        session.get(origin("/enter?token=secret-of-ann"))
        session.get(origin("/orders"))

    def exported(*flags):
        command("export", file, f"--cache={tmp_path}/filled", *flags)
        content = subprocess.check_output(["gzip", "-dcf", file]).decode()
        assert not any(
            secret in content for secret in [*shop.sessions, "secret-of-ann", "a-secret-key", "cookie:"]
        )
        return content

    assert "for ann" not in exported() and "/about" in exported()
    assert "for ann" in exported("--include-private")
    command("import", file, f"--cache={cache}", ANONYMOUS)
    with CachedSession(cache) as session:
        assert session.get(origin("/api?api_key=a-secret-key")).from_cache
        assert session.get(origin("/orders")).text == "/orders  for None in USD"


def test_an_export_can_be_imported_as_one_user_s(origin, tmp_path, cache):
    origin.answer = lambda seen: Answer("page")
    file = tmp_path / "out.jsonl"
    get = ["get", origin("/"), "--header=X-Shop: 7", "--partition=de"]
    cli(*get, f"--cache={tmp_path}/filled")
    command("export", file, f"--cache={tmp_path}/filled")
    counts = [command("import", file, f"--cache={cache}", "--identity=ann")["imported"] for _ in range(2)]
    assert counts == [1, 0]
    get += [f"--cache={cache}", "--mode=offline"]
    assert (cli(*get).stdout, cli(*get, "--identity=ann").stdout) == ("", "page")
    assert command("export", file, f"--cache={cache}")["exported"] == 0


def test_a_redirect_that_lost_its_cookie_is_not_imported(origin, tmp_path, cache):
    origin.script(redirect("/", headers=[("Set-Cookie", "seen=1")]), Answer("in"))
    with crawlcache.Cache(tmp_path / "filled") as filled, CachedSession(filled) as session:
        session.get(origin("/"))
    command("export", tmp_path / "out.jsonl", f"--cache={tmp_path}/filled")
    assert skipped(command("import", tmp_path / "out.jsonl", f"--cache={cache}")) == {"redacted": 1}


def test_export_takes_the_filters_of_ls(filled):
    flags = ["/*n*", "--status=200", "--type=html", f"--cache={filled}"]
    lines = cli("export", "-", "--format=jsonl", *flags).stdout.splitlines()
    urls = [json.loads(line)["url"].split("/", 3)[3] for line in lines]
    assert urls == ["chunked", "latin", "long", "plain?a=1&b=2"]


def test_a_failed_export_leaves_the_earlier_file(tmp_path, filled):
    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (33_000, 33_000))

    (folder := tmp_path / "out").mkdir()
    (file := folder / "site.warc").write_text("earlier")
    done = cli("export", file, f"--cache={filled}", preexec_fn=fill_disk)
    assert done.returncode == 1 and f"cannot write {file}" in done.stderr
    assert (list(folder.iterdir()), file.read_text()) == ([file], "earlier")


def test_warcio_verifies_and_pywb_replays_a_warc(origin, tmp_path, filled):
    command("export", warc := tmp_path / "out.warc.gz", f"--cache={filled}")
    with warc.open("rb") as file:
        for record in ArchiveIterator(file, check_digests="raise"):
            record.content_stream().read()
            assert record.digest_checker.passed

    pywb = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(PYWB)}}
    for arguments in [["init", "site"], ["add", "site", warc]]:
        run(sys.executable, PYWB / "bin/wb-manager", *arguments, **pywb, check=True)
    port = free_port()
    with subprocess.Popen(
        [sys.executable, PYWB / "bin/wayback", "-b", "127.0.0.1", "-p", str(port)], **pywb
    ) as server:
        try:
            wait_for_port(port)
            replies = {
                path: requests.get(f"http://127.0.0.1:{port}/site/2id_/{origin(path)}", allow_redirects=False)
                for path in BODIES
            }
        finally:
            server.terminate()
    assert {path: reply.content for path, reply in replies.items()} == BODIES
    assert (replies["/moved"].status_code, replies["/gone"].status_code, origin.take()) == (301, 404, [])


def test_chromium_browses_a_har(origin, tmp_path, filled):
    command("export", har := tmp_path / "out.har", f"--cache={filled}")

    def visit(page):
        page.route_from_har(har)
        for path, title in [("/latin", "café"), ("/chunked", "in chunks")]:
            page.goto(origin(path))
            assert page.title() == title
        read = "async url => [...new Uint8Array(await (await fetch(url)).arrayBuffer())]"
        assert bytes(page.evaluate(read, "/pixel.png")) == BODIES["/pixel.png"]

    chromium(tmp_path / "unused.har", visit)
    assert origin.take() == []


def test_lines_written_by_hand_are_read_as_saved(tmp_path, cache):
    line = {
        "url": "http://site.test/1",
        "status": 200,
        "fetched_at": "2020-06-01 12:00:00+02:00",
        "headers": [],
    }
    lines = [
        line | {"body": "é"},
        line | {"url": "http://site.test/2", "body_base64": base64.b64encode(b"\xff").decode()},
    ]
    text = "\r\n\r\n".join(json.dumps(each, ensure_ascii=False) for each in lines)
    (file := tmp_path / "pages.jsonl").write_text(text, "utf-16")
    command("import", file, f"--cache={cache}", ANONYMOUS)
    assert bodies(cache) == {"/1": "é".encode(), "/2": b"\xff"}


def test_what_is_no_source_is_named_and_makes_no_cache(tmp_path, cache, filled):
    (tmp_path / "notes.txt").write_text("hello")
    for path, why in [
        ("notes.txt", "it is no WARC"),
        ("absent.warc", "No such file"),
        ("filled", "crawlcache copy"),
    ]:
        assert why in command("import", tmp_path / path, f"--cache={cache}", code=101)
    assert "--format" in command("export", tmp_path / "out.zip", f"--cache={filled}", code=101)
    assert not cache.exists()


def test_a_copy_through_redis_keeps_users_apart(origin, tmp_path, cache):
    origin.answer, first = Shop(), tmp_path / "first"
    with crawlcache.Cache(first) as filled, CachedSession(filled) as session:
        session.get(origin("/about"))
        session.get(origin("/enter?token=secret-of-ann"))
        session.get(origin("/orders"))
    with Redis() as server, cache_on(server) as redis:
        assert command("copy", first, redis.location)["copied"] == len(entries(first))
        assert command("copy", first, redis.location)["copied"] == 0
        command("copy", redis.location, cache)
        assert command("copy", redis.location, tmp_path / "part", "/about")["copied"] == 1
    described = [
        [(it.url, it.headers, it.body, it.stored_at) for it in entries(each)] for each in [first, cache]
    ]
    assert described[0] == described[1]
    for copy in [cache, tmp_path / "part"]:
        with CachedSession(copy) as stranger:
            assert stranger.get(origin("/about")).from_cache
            assert stranger.cookies["sessionid"] not in origin.answer.sessions
            assert stranger.get(origin("/orders")).text == "/orders  for None in USD"


def test_a_copy_keeps_earlier_versions(tmp_path, cache):
    for body, date in [(b"may", "2020-05-01T00:00:00Z"), (b"june", "2020-06-01T00:00:00Z")]:
        command(
            "import", write_warc(tmp_path / "a.warc.gz", "http://site.test/", body, date), f"--cache={cache}"
        )
    command("copy", cache, tmp_path / "copy")
    [shown] = command("show", "http://site.test/", f"--cache={tmp_path}/copy")
    assert [version["stored_at"][:10] for version in shown["history"]] == ["2020-05-01"]
