"""`import` of the caches that Scrapy, Apify and SiteOne write."""

import os
import pickle
import shutil
import sqlite3
import time
from dbm import dumb

import pytest
from archives import (
    ANONYMOUS,
    BAD,
    BODIES,
    PAGES,
    SITEONE,
    bodies,
    cli,
    command,
    entries,
    site,
    skipped,
    snapshot,
)
from origin import Answer
from recorders import APIFY, DUMB, spider, write_dumb
from shop import PASSWORD, Shop

STORAGE = {"HTTPCACHE_STORAGE": "crawlcache.scrapy.CacheStorage"}
ADDON = {"ADDONS": {"crawlcache.scrapy.Addon": 100}}
FORM = {"method": "POST", "headers": {"Content-Type": "application/x-www-form-urlencoded"}}


@pytest.mark.parametrize(
    ("theirs", "ours", "older"),
    [
        ({}, STORAGE, False),
        ({"HTTPCACHE_GZIP": True}, ADDON, True),
        ({"HTTPCACHE_SCOPE": "none"}, STORAGE | {"HTTPCACHE_SCOPE": "none"}, False),
        (DUMB, STORAGE, True),
        (DUMB | {"CONVERT_TO": "gnu"}, ADDON, False),
        (DUMB | {"CONVERT_TO": "ndbm"}, STORAGE, False),
        (APIFY, {"HTTPCACHE_STORAGE": "crawlcache.apify.ApifyCacheStorage"}, False),
    ],
    ids=["files", "gzip-2.11", "unscoped", "dumb-2.11", "gnu", "ndbm", "apify"],
)
def test_the_spider_hits_what_it_had_cached(origin, tmp_path, monkeypatch, theirs, ours, older):
    origin.answer, source, cache = site, tmp_path / "theirs", tmp_path / "ours/httpcache"
    source.mkdir()
    urls = [origin(path) for path in [*PAGES, *BAD]]
    began = time.time()
    first = spider(source, urls, theirs, older)
    ended, before = time.time(), snapshot(source)
    origin.take()
    if theirs is APIFY:
        monkeypatch.setenv("APIFY_LOCAL_STORAGE_DIR", str(tmp_path / "ours/storage"))
        cache = "apify://httpcache-my-shop"
    flags = [f"--cache={cache}"]
    if "HTTPCACHE_STORAGE" in theirs:
        assert "--identity anonymous" in command("import", source, *flags, code=101)
        assert not (tmp_path / "ours").exists()
        flags.append(ANONYMOUS)

    report = command("import", source, *flags)
    assert report["imported"] == len(PAGES)
    assert skipped(report) == {"status": 1, "challenge": 2, "empty-page": 1}
    assert bodies(cache) == BODIES
    assert all(int(began) <= entry.stored_at <= ended for entry in entries(cache))
    again = command("import", source, *flags)
    assert (again["imported"], again["present"]) == (0, len(PAGES))
    assert snapshot(source) == before

    assert spider(tmp_path / "ours", urls, ours, older) == first
    assert {line.removeprefix("GET ") for line in origin.take()} == set(BAD)


def test_requests_keep_their_bodies_headers_and_credentials(origin, tmp_path):
    origin.answer = lambda seen: (
        f"{seen.body} {seen.headers['Authorization']} {seen.headers['Accept-Language']}"
    )
    requests = [
        {"url": origin("/search"), **FORM, "body": "q=one"},
        {"url": origin("/search"), **FORM, "body": "q=two"},
        {"url": origin("/account"), "headers": {"Authorization": "Bearer ann's-secret"}},
        {"url": origin("/it's"), "headers": {"Accept-Language": "de"}},
        {"url": origin("/own"), "cookies": {"user": "ann"}},
    ]
    first = spider(tmp_path, requests, {})
    report = command("import", tmp_path, f"--cache={tmp_path}/httpcache", ANONYMOUS)
    assert (report["imported"], report["skipped"]) == (5, {})
    origin.take()
    strangers = [origin(path) for path in ["/account", "/it's", "/own"]]
    assert spider(tmp_path, strangers + requests, STORAGE) == [*["b'' None en"] * 3, *first]
    assert origin.take() == ["GET /account", "GET /it's", "GET /own"]


def test_a_custom_fingerprint_is_kept(origin, tmp_path):
    custom = {"REQUEST_FINGERPRINTER_CLASS": "__main__.Fingerprinter"}
    spider(tmp_path, [origin("/page?nonce=1")], custom)
    command("import", tmp_path, f"--cache={tmp_path}/httpcache")
    assert spider(tmp_path, [origin("/page?nonce=2")], custom | STORAGE) == ["GET /page?nonce=1"]


@pytest.mark.parametrize("is_login_cached", [True, False])
def test_a_login_never_makes_anonymous_entries(origin, tmp_path, is_login_cached):
    origin.answer, cache = Shop(), tmp_path / "ours"
    login = {"url": origin("/login"), **FORM, "body": f"user=ann&password={PASSWORD}&csrf=CSRF"}
    errands = [
        origin("/about"),
        origin("/login"),
        login | {"meta": {"dont_cache": not is_login_cached}},
        origin("/orders"),
    ]
    assert spider(tmp_path, errands, {})[-1] == "/orders  for ann in USD"

    report = command("import", tmp_path / "httpcache", f"--cache={cache}", code=101)
    assert "--identity NAME" in report["skipped"]["unknown-caller"]["why"]
    assert all(entry.private for entry in entries(cache))

    flag, user = (ANONYMOUS, {}) if is_login_cached else ("--identity=ann", {"CRAWLCACHE_IDENTITY": "ann"})
    command("import", tmp_path / "httpcache", f"--cache={cache}", flag)
    ours = STORAGE | {"HTTPCACHE_DIR": str(cache)}
    origin.take()
    as_ann = spider(tmp_path, errands if is_login_cached else errands[::3], ours | user)
    assert as_ann[-1] == "/orders  for ann in USD"
    assert origin.take() == ["GET /about", "GET /login", "POST /login"] * is_login_cached
    stranger = spider(tmp_path, [origin("/about"), origin("/orders")], ours)
    assert stranger[-1] == "/orders  for None in USD"


def test_a_dbm_entry_counts_only_if_its_fingerprint_shows_a_plain_request(origin, tmp_path):
    odd = [
        "/a b/é?z=1&y=é&y=a+b&x",
        "/a%2fb%3B%7E%25;p=%2f?q=%26&&r=[1]#top",
        "?only=query",
        "/100%/x;",
        "/a|b^",
    ]
    urls = [origin(path) for path in odd]
    spider(tmp_path, [*urls, {"url": origin("/search"), **FORM, "body": "q=1"}], DUMB)
    report = command("import", tmp_path, f"--cache={tmp_path}/httpcache", ANONYMOUS)
    assert (report["imported"], skipped(report)) == (len(odd), {"unknown-request": 1})
    origin.take()
    assert spider(tmp_path, [*urls, origin("/search")], STORAGE)[-1] == "GET /search"
    assert origin.take() == ["GET /search"]


def test_a_body_that_broke_off_is_not_imported(origin, tmp_path):
    origin.script(Answer([b"<p>the start", None]), Answer(b"<p>the start", length=900))
    spider(tmp_path, [origin("/1"), origin("/2")], {"DOWNLOAD_FAIL_ON_DATALOSS": False})
    report = command("import", tmp_path, f"--cache={tmp_path}/ours")
    assert (report["imported"], skipped(report)) == (0, {"cut-short": 2})


def test_a_pickle_is_never_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    page = {"url": "http://site.test/1", "status": 200, "headers": {}, "body": b"one", "extra": MakesFolder()}
    pickles = {page["url"]: pickle.dumps(page, 4), "http://site.test/2": pickle.dumps(MakesFolder(), 4)}
    write_dumb(tmp_path / "shop.db", pickles)
    report = command("import", tmp_path / "shop.db", f"--cache={tmp_path}/ours", ANONYMOUS, code=1)
    assert (skipped(report), bodies(tmp_path / "ours")) == ({"damaged": 1}, {"/1": b"one"})
    assert not (tmp_path / "ran").exists()


def test_the_dbm_of_python_3_13_is_read(origin, tmp_path):
    origin.answer = site
    spider(tmp_path, [origin(path) for path in PAGES], DUMB)
    (folder := tmp_path / "sqlite").mkdir()
    # The statements of `dbm.sqlite3`, which older releases lack.
    with (
        dumb.open(str(tmp_path / "httpcache/my_shop.db")) as old,
        sqlite3.connect(folder / "my_shop.db") as new,
    ):
        new.execute("PRAGMA journal_mode = wal")
        new.execute("CREATE TABLE IF NOT EXISTS Dict (key BLOB UNIQUE NOT NULL, value BLOB NOT NULL)")
        new.executemany(
            "REPLACE INTO Dict (key, value) VALUES (CAST(? AS BLOB), CAST(? AS BLOB))", old.items()
        )
    new.close()
    before = snapshot(folder)
    command("import", folder, f"--cache={tmp_path}/ours", ANONYMOUS)
    assert (bodies(tmp_path / "ours"), snapshot(folder)) == (BODIES, before)


def test_a_crawl_hits_what_siteone_had_cached(origin, tmp_path):
    origin.answer, cache = site, tmp_path / "cache"
    shutil.copytree(SITEONE, cache / f"127.0.0.1-{origin.server_port}")
    written = time.time() - 3600
    for file in cache.glob("*/*/*"):
        os.utime(file, (written, written))
    crawl = [origin("/"), f"--cache={cache}", "-rps=1000", "-irt", "--ignore-regex=banned"]
    assert "crawlcache import" in cli(*crawl, "--rule=*=no-store").stderr
    assert "--identity anonymous" in command("import", cache, f"--cache={cache}", code=101)

    report = command("import", cache, f"--cache={cache}", ANONYMOUS)
    assert (report["imported"], bodies(cache)) == (len(PAGES), BODIES)
    assert all(abs(entry.stored_at - written) < 0.01 for entry in entries(cache))
    origin.take()
    assert command(*crawl, "--retries=0", code=4)["stats"]["hits"] == len(PAGES)
    assert {line.removeprefix("GET ") for line in origin.take()} <= set(BAD)


@pytest.mark.parametrize(
    ("port", "flags", "url"),
    [
        (443, [], "https://site.test/"),
        (80, [], "http://site.test/"),
        (8443, ["--scheme=https"], "https://site.test:8443/"),
    ],
)
def test_siteone_s_scheme_follows_the_port_unless_given(tmp_path, port, flags, url):
    shutil.copytree(SITEONE, tmp_path / f"theirs/site.test-{port}")
    command("import", tmp_path / "theirs", f"--cache={tmp_path}/ours", ANONYMOUS, *flags)
    assert entries(tmp_path / "ours")[0].url == url
